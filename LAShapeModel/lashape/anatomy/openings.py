"""Sections that the ostium criterion does not define: at a predicted border, a common trunk and the mitral valve."""

from functools import lru_cache

import numpy as np

from lashape.anatomy.borders import RegionBorder
from lashape.anatomy.sections import Section, compute_sections, find_narrowest_section, sample_cone_directions
from lashape.geometry.mesh import compute_norms, normalize_vectors
from lashape.geometry.occupancy import OccupancyVolume

# Mean normal of the valve in the canonical pose: left, anterior and inferior.
MEAN_VALVE_NORMAL = normalize_vectors(np.array([0.5, -0.65, -0.57]))

# Distal offsets at which a border's section is tried, until it no longer enters the body or a neighbour.
_BORDER_OFFSETS_MM = np.arange(0, 4, 0.5)
# That holds once its area is below the border's times this factor plus this margin.
_BORDER_AREA_FACTOR = 1.2
_BORDER_AREA_MARGIN_MM2 = 10.0
# If no offset succeeds, the section is tilted by up to this angle instead.
_MAX_BORDER_TILT_DEGREES = 40

# A segment that two veins share is a trunk from the first length. A shorter one is an antrum.
_MIN_TRUNK_LENGTH_MM = 11
_MAX_TRUNK_LENGTH_MM = 40
# Length of the bifurcation proximal to the two ostia.
_BIFURCATION_LENGTH_MM = 2
# The trunk has reached the body where its diameter exceeds its minimum by this factor.
_TRUNK_WIDENING_FACTOR = 1.2
# That minimum is at least this fraction of the two veins' combined diameter, so that a constriction is passed.
_MIN_TRUNK_DIAMETER_FRACTION = 0.8
_MAX_TRUNK_TILT_DEGREES = 35
_TRUNK_NORMAL_COUNT = 20
_TRUNK_RAY_LENGTH_MM = 30
# Weight of the current direction against each new section's normal.
_TRUNK_DIRECTION_WEIGHT = 3

# The valve plane lies at the first of these depths below the cap where the section is as wide as an annulus.
CAP_DEPTHS_MM = np.arange(3.5, 10.1, 0.5)
# More than the radius of the widest annulus.
VALVE_RAY_LENGTH_MM = 45.0
# Relative to `OccupancyVolume.size`: the valve's greatest height above the centroid, and its smallest diameter.
_MAX_RELATIVE_VALVE_HEIGHT = 0.1
_MIN_RELATIVE_VALVE_DIAMETER = 0.62
_MAX_VALVE_TILT_DEGREES = 40
_VALVE_NORMAL_COUNT = 150
# Every fourth vertex suffices to measure flatness.
_VERTEX_STRIDE = 4
# A vertex's weight in a face decays with this depth, and with this concentration as its normal deviates.
_FACE_DEPTH_SCALE_MM = 6
_FACE_NORMAL_CONCENTRATION = 6
# Exponent of the prior on the normal, and the exponent and cone with which near-optimal normals are averaged.
_NORMAL_PRIOR_EXPONENT = 5
_SCORE_EXPONENT = 12
_MIN_AVERAGED_COSINE = 0.9
# On a flat face, rays extend this far beyond the face's vertices.
_FACE_RAY_MARGIN_MM = 5
# Occupancy exceeds this value away from the surface.
_INTERIOR_OCCUPANCY = 0.9


def compute_border_section(occupancy: OccupancyVolume, border: RegionBorder) -> Section:
    """Section `occupancy` at `border`, displaced distally just enough to exclude the body and its neighbours."""
    points = border.centre + _BORDER_OFFSETS_MM[:, None] * border.normal
    for section in compute_sections(occupancy, points, border.normal):
        if section.closed and section.area < _BORDER_AREA_FACTOR * border.area + _BORDER_AREA_MARGIN_MM2:
            return section
    return find_narrowest_section(occupancy, border.centre, border.normal, _MAX_BORDER_TILT_DEGREES)


@lru_cache(maxsize=1)  # Each correction of another opening asks again.
def find_trunk_ostium(occupancy: OccupancyVolume, superior: Section, inferior: Section) -> Section | None:
    """Track the segment shared by the ostia `superior` and `inferior` towards the body.

    Returns:
        The section where it opens into the body, or None if it is too short to be a common trunk.
    """
    direction = normalize_vectors(superior.normal + inferior.normal)
    normals = sample_cone_directions(direction, _MAX_TRUNK_TILT_DEGREES, _TRUNK_NORMAL_COUNT)
    diameter_floor_mm = _MIN_TRUNK_DIAMETER_FRACTION * np.hypot(superior.diameter, inferior.diameter)
    min_diameter_mm = np.inf
    tracked: list[Section] = []
    ostium_centres = np.array([superior.centre, inferior.centre])
    point = ostium_centres.mean(0) - _BIFURCATION_LENGTH_MM * direction
    for _ in range(_BIFURCATION_LENGTH_MM, _MAX_TRUNK_LENGTH_MM):
        shared_sections = [
            section
            for section in compute_sections(occupancy, point - direction, normals, _TRUNK_RAY_LENGTH_MM, bool(tracked))
            if section.closed and section.compute_heights(ostium_centres).min() > -_BIFURCATION_LENGTH_MM
        ]
        section = min(shared_sections, key=lambda shared: shared.area, default=None)
        if section is None or section.diameter > _TRUNK_WIDENING_FACTOR * min_diameter_mm:
            break
        min_diameter_mm = min(min_diameter_mm, max(section.diameter, diameter_floor_mm))
        point = section.centre
        direction = normalize_vectors(_TRUNK_DIRECTION_WEIGHT * direction + section.normal)
        tracked.append(section)
    return tracked[-1] if _BIFURCATION_LENGTH_MM + len(tracked) >= _MIN_TRUNK_LENGTH_MM else None


def estimate_valve_section(occupancy: OccupancyVolume, pose: np.ndarray) -> Section:
    """Estimate the valve from geometry alone, as a section just inside the flattest face opposite the veins.

    Args:
        occupancy: The blood pool.
        pose: (3, 3) rotation to the canonical pose.
    """
    surface = occupancy.contour
    # The appendage can overhang the valve, and a supporting plane would then touch both.
    is_inferior = (surface.points - occupancy.centroid) @ pose[2] < _MAX_RELATIVE_VALVE_HEIGHT * occupancy.size
    surface = surface.extract_triangles(is_inferior[surface.triangles].all(1)).extract_largest_component()

    expected_normal = MEAN_VALVE_NORMAL @ pose
    normals = sample_cone_directions(expected_normal, _MAX_VALVE_TILT_DEGREES, _VALVE_NORMAL_COUNT)
    heights = surface.points[::_VERTEX_STRIDE] @ normals.T
    cosines = surface.normals[::_VERTEX_STRIDE] @ normals.T
    weights = np.exp((heights - heights.max(0)) / _FACE_DEPTH_SCALE_MM + _FACE_NORMAL_CONCENTRATION * (cosines - 1))
    scores = surface.point_areas[::_VERTEX_STRIDE] @ weights * (normals @ expected_normal) ** _NORMAL_PRIOR_EXPONENT
    is_near_best = normals @ normals[scores.argmax()] > _MIN_AVERAGED_COSINE
    normal = normalize_vectors((scores / scores.max()) ** _SCORE_EXPONENT * is_near_best @ normals)

    heights = surface.points @ normal
    for depth_mm in CAP_DEPTHS_MM:
        level = heights.max() - depth_mm
        face = surface.extract_triangles((heights > level)[surface.triangles].any(1)).extract_largest_component().points
        origin = face.mean(0) + (level - face.mean(0) @ normal) * normal
        ray_length_mm = float(compute_norms(face - origin).max()) + _FACE_RAY_MARGIN_MM
        section = compute_sections(occupancy, origin, normal, ray_length_mm)[0]
        is_filled = occupancy((section.ring + 2 * section.centre) / 3).min() > _INTERIOR_OCCUPANCY
        if section.diameter > _MIN_RELATIVE_VALVE_DIAMETER * occupancy.size and is_filled:
            break
    return section
