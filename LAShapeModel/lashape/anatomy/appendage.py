"""The appendage's centreline, cross-sections, depth and bend, as used to plan its closure.

A blood-pool mask does not show the circumflex artery, which defines the clinical ostium, so the neck stands in for it.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.ndimage import gaussian_filter1d

from lashape.anatomy.body_geometry import extract_region_mesh
from lashape.anatomy.diagnostics import APPENDAGE_INCOMPLETE
from lashape.anatomy.parts import APPENDAGE
from lashape.anatomy.sections import Section
from lashape.geometry.geodesics import GeodesicSolver, compute_curve_length, extract_isocontours, resample_curve
from lashape.geometry.mesh import Mesh, compute_dot_products, compute_norms, normalize_vectors
from lashape.geometry.voxelization import cap_holes

if TYPE_CHECKING:
    from lashape.anatomy.atrium import Atrium

# Distance along the centreline from the ostium to the landing zone. Published protocols use 10 to 12 mm.
LANDING_ZONE_DISTANCE_MM = 10.0
# An appendage with a shorter centreline or a smaller volume is a stump. It has no room for a landing zone and a lobe.
MIN_APPENDAGE_LENGTH_MM = 20.0
MIN_APPENDAGE_VOLUME_ML = 1.5

# An appendage that reaches this far from its neck in a straight line is long enough, whatever its centreline.
_CLEARLY_LONG_MM = 27.0
_SECTION_SPACING_MM = 2.0
# Standard deviation of the centreline's smoothing, in samples. It suppresses the steps where lobes branch off.
_SMOOTHING_SAMPLES = 1.2
_REFINEMENT_ITERATIONS = 2
# Near the tip, sections are too small to give a direction. The last part of this length is extrapolated instead.
_TIP_LENGTH_MM = 6.0
# A section's centre may move the centreline by this much per iteration. One further off includes another lobe.
_MAX_RECENTRING_MM = 3.0
# Length of the proximal and distal chords between which the bend is measured.
_BEND_CHORD_MM = 10.0


@dataclass(frozen=True, eq=False)
class AppendageGeometry:
    """The geometry of a whole appendage, in LPS mm.

    Attributes:
        centreline: (n, 3) curve from the centre of the ostium to the tip of the longest lobe.
        ostium: Section of the neck.
        landing_zone: Section perpendicular to the centreline at `LANDING_ZONE_DISTANCE_MM`, or None if that plane does
            not cut a closed ring from the appendage.
        sections: Sections perpendicular to the centreline, proximal first.
        section_distances_mm: (len(sections),) their distances from the ostium along the centreline.
        depth_mm: Distance from the centre of the ostium to the surface, perpendicular to the ostium's plane.
        bend_degrees: Angle between the proximal and the distal 10 mm of the centreline.
        volume_ml: Volume beyond the neck.
    """

    centreline: np.ndarray
    ostium: Section
    landing_zone: Section | None
    sections: tuple[Section, ...]
    section_distances_mm: np.ndarray
    depth_mm: float
    bend_degrees: float
    volume_ml: float

    @property
    def length_mm(self) -> float:
        """Length of the centreline."""
        return compute_curve_length(self.centreline)


def has_whole_appendage(atrium: "Atrium") -> bool:
    """Return whether `analyze_appendage` would give a geometry. It is faster for an appendage that is clearly long."""
    if (surfaces := _extract_appendage(atrium)) is None:
        return False
    reach_mm = compute_norms(surfaces[0].points - atrium.openings[APPENDAGE].centre).max()
    return bool(reach_mm > _CLEARLY_LONG_MM) or analyze_appendage(atrium) is not None


def analyze_appendage(atrium: "Atrium") -> AppendageGeometry | None:
    """Compute the geometry of the appendage of `atrium`, or None if it is absent, truncated or only a stump."""
    if (surfaces := _extract_appendage(atrium)) is None:
        return None
    open_surface, surface = surfaces
    ostium = atrium.openings[APPENDAGE]
    centreline = _compute_centreline(open_surface, surface, ostium)
    length_mm = compute_curve_length(centreline)
    if length_mm < MIN_APPENDAGE_LENGTH_MM:
        return None

    distances_mm = np.arange(_SECTION_SPACING_MM, length_mm - _SECTION_SPACING_MM, _SECTION_SPACING_MM)
    sections = {
        float(distance_mm): section
        for distance_mm in distances_mm
        if (section := _cut_across(surface, centreline, distance_mm)) and _is_distal_to(section, ostium)
    }
    start, proximal, distal, tip = _interpolate_curve(
        centreline, np.array([0, _BEND_CHORD_MM, length_mm - _BEND_CHORD_MM, length_mm])
    )
    bend_cosine = normalize_vectors(proximal - start) @ normalize_vectors(tip - distal)
    return AppendageGeometry(
        centreline,
        ostium,
        sections.get(LANDING_ZONE_DISTANCE_MM),
        tuple(sections.values()),
        np.array(list(sections)),
        depth_mm=_cast_ray(atrium.wall, ostium.centre, ostium.normal),
        bend_degrees=float(np.degrees(np.arccos(np.clip(bend_cosine, -1, 1)))),
        volume_ml=surface.volume / 1000,
    )


def _extract_appendage(atrium: "Atrium") -> tuple[Mesh, Mesh] | None:
    """Return the appendage's surface, open and capped, or None if it is absent, truncated or too small."""
    is_appendage = atrium.get_region_mask(APPENDAGE)
    is_truncated = APPENDAGE in atrium.cut_off or APPENDAGE_INCOMPLETE in atrium.diagnostics
    if not atrium.has_appendage or is_truncated or not is_appendage[atrium.wall.triangles].all(1).any():
        return None
    open_surface = extract_region_mesh(atrium.wall, is_appendage)
    surface = cap_holes(open_surface)
    return (open_surface, surface) if surface.volume / 1000 >= MIN_APPENDAGE_VOLUME_ML else None


def _compute_centreline(open_surface: Mesh, surface: Mesh, ostium: Section) -> np.ndarray:
    """Start from the centroids of geodesic level sets, then recentre on sections of the closed `surface`."""
    centreline = _trace_level_sets(open_surface, ostium)
    for _ in range(_REFINEMENT_ITERATIONS):
        length_mm = compute_curve_length(centreline)
        distances_mm = np.arange(0, max(length_mm - _TIP_LENGTH_MM, 2 * _SECTION_SPACING_MM), _SECTION_SPACING_MM)
        points = _interpolate_curve(centreline, distances_mm)
        for index, distance_mm in enumerate(distances_mm[1:], start=1):
            section = _cut_across(surface, centreline, distance_mm)
            if section and _is_distal_to(section, ostium):
                offset = section.centre - points[index]
                points[index] += offset * (_MAX_RECENTRING_MM / max(float(compute_norms(offset)), _MAX_RECENTRING_MM))
        points = _smooth_curve(points)
        direction = normalize_vectors(points[-1] - points[max(len(points) - 4, 0)])
        centreline = np.vstack([points, points[-1] + _cast_ray(surface, points[-1], direction) * direction])
    return resample_curve(centreline, 1.0)


def _trace_level_sets(surface: Mesh, ostium: Section) -> np.ndarray:
    """Join the centroids of bands of equal geodesic distance from the neck, along the lobe that reaches furthest."""
    solver = GeodesicSolver(surface)
    # A bent appendage can cross the plane of its neck again, so the sources are also required to be near the ring.
    ring_distances = np.hypot(ostium.compute_heights(surface.points), ostium.compute_radial_offsets(surface.points))
    is_source = ring_distances < ring_distances.min() + _SECTION_SPACING_MM
    distances_mm = solver.compute_distances(is_source)
    is_tip = distances_mm == distances_mm.max()
    centres = [ostium.centre]
    for level_mm in np.arange(_SECTION_SPACING_MM, distances_mm.max(), _SECTION_SPACING_MM):
        is_lobe = surface.find_connected_points(is_tip, distances_mm >= level_mm)
        is_band = is_lobe & (distances_mm < level_mm + _SECTION_SPACING_MM)
        if is_band.any():
            centres.append(np.average(surface.points[is_band], axis=0, weights=surface.point_areas[is_band]))
    return _smooth_curve(np.vstack([*centres, surface.points[is_tip][0]]))


def _smooth_curve(points: np.ndarray) -> np.ndarray:
    """Smooth the (n, 3) `points`, keeping both ends and reproducing a straight line exactly."""
    padded = np.pad(points, ((len(points), len(points)), (0, 0)), "reflect", reflect_type="odd")
    return gaussian_filter1d(padded, _SMOOTHING_SAMPLES, axis=0)[len(points) : -len(points)]


def _interpolate_curve(curve: np.ndarray, distances_mm: np.ndarray) -> np.ndarray:
    arc_lengths = np.r_[0, np.cumsum(compute_norms(np.diff(curve, axis=0)))]
    return np.column_stack([np.interp(distances_mm, arc_lengths, coordinate) for coordinate in curve.T])


def _cut_across(surface: Mesh, centreline: np.ndarray, distance_mm: float) -> Section | None:
    """Cut the closed `surface` perpendicular to `centreline` at `distance_mm`, and select the ring around it."""
    before, point, after = _interpolate_curve(centreline, distance_mm + _SECTION_SPACING_MM * np.array([-1, 0, 1]))
    tangent = normalize_vectors(after - before)
    for ring in extract_isocontours(surface, (surface.points - point) @ tangent):
        section = Section.from_ring(ring)
        if section.normal @ tangent < 0:
            section = Section.from_ring(ring[::-1])
        offsets = ring - point
        next_offsets = np.roll(offsets, -1, axis=0)
        angles = np.arctan2(np.cross(offsets, next_offsets) @ tangent, compute_dot_products(offsets, next_offsets))
        if abs(angles.sum()) > np.pi:  # The winding number about `point` is not zero.
            return section
    return None


def _is_distal_to(section: Section, ostium: Section) -> bool:
    """Return whether the ring of `section` stays clear of the cap that closes the appendage at `ostium`."""
    is_on_cap = (np.abs(ostium.compute_heights(section.ring)) < 0.5) & (
        ostium.compute_radial_offsets(section.ring) < -1
    )
    return not is_on_cap.any()


def _cast_ray(surface: Mesh, origin: np.ndarray, direction: np.ndarray) -> float:
    """Return the distance in mm from `origin` along `direction` to the first exit from `surface`, or 0 if none."""
    a, b, c = (surface.points[corner] - origin for corner in surface.triangles.T)
    is_hit = np.all([np.cross(first, second) @ direction >= 0 for first, second in ((a, b), (b, c), (c, a))], axis=0)
    is_hit &= surface.area_vectors @ direction > 0
    normals = surface.area_vectors[is_hit]
    distances_mm = compute_dot_products(a[is_hit], normals) / (normals @ direction)
    return float(min(distances_mm[distances_mm > 0], default=0.0))
