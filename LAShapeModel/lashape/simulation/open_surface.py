"""Opening a closed atrial surface at its veins and mitral valve, along planar rims."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import ALL_VEINS, BODY, REGIONS, VALVE
from lashape.anatomy.sections import Section, sample_cone_directions
from lashape.defaults import TRIM_MM
from lashape.errors import InputError
from lashape.geometry.clipping import clip_mesh
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.geodesics import extract_isocontours
from lashape.geometry.mesh import Mesh, compute_norms, normalize_vectors
from lashape.geometry.open_remesh import remesh_open_surface
from lashape.geometry.voxelization import trace_boundary_loops

# A vein's cap is rounded over about this depth, so the cut is at least this far below its top.
_CAP_DEPTH_MM = 1.5
_HEIGHT_STEP_MM = 0.5
# The lowest cut of a vein, relative to its ostium. It is negative so that a vein that ends flush can be opened.
_MIN_VEIN_HEIGHT_MM = -3.5
# Offsets of the valve's cut from the mitral plane, in order of preference; positive towards the ventricle.
_VALVE_HEIGHTS_MM = (0, 0.5, 1, 1.5, 2, -0.5, -1, 3, -2, 4, -3, 5, 6, 8)
# A cut may remove body surface up to this far outside a 45° cone on the ostium's ring.
_MAX_RADIAL_OFFSET_MM = 2.0
# If no cut parallel to the opening is adequate, this many directions in a cone are tried, at a few heights each.
_MAX_TILT_DEGREES = 70.0
_TILT_COUNT = 24
_CUTS_PER_TILT = 6
# A smaller rim, relative to the area of the opening, cuts only the tip of a branch or of a rounded end.
_MIN_AREA_RATIO = 0.5
# A smaller rim cannot be meshed at the longest edge length allowed.
_MIN_RIM_AREA_MM2 = 6.0
# Smoothing steps applied to the region indicator functions, which removes the voxel staircase from their borders.
_LABEL_SMOOTHING_STEPS = 2


@dataclass(frozen=True, eq=False)
class OpenSurface:
    """An endocardial surface of N vertices with one planar boundary loop per opening.

    Attributes:
        mesh: The surface in LPS mm.
        regions: (N,) indices into `REGIONS`. No vertex belongs to the valve.
        rims: The ordered vertex indices of each boundary loop, by opening name.
        rim_normals: The (3,) unit normal of each rim's plane, pointing out of the atrium.
    """

    mesh: Mesh
    regions: np.ndarray
    rims: dict[str, np.ndarray]
    rim_normals: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class _PlanarCut:
    """(N,) `heights` above a plane, the (N,) mask of the piece removed, and the `rim` that remains.

    The cut is not complete if another branch of the vein also crosses the plane.
    """

    heights: np.ndarray
    is_removed: np.ndarray
    rim: Section
    is_complete: bool


@dataclass(frozen=True, eq=False)
class ClippedAtrium:
    """An atrium's surface clipped at its openings. It has slivers along the rims, so use `remesh`.

    Attributes:
        atrium: The closed atrium.
        mesh: The clipped surface of N vertices.
        normals: (N, 3) normals of the closed surface at those vertices.
        region_weights: (N, len(REGIONS)) smoothed indicator function of each region.
        rims: The cross-section at each cut, by opening name.
    """

    atrium: Atrium
    mesh: Mesh
    normals: np.ndarray
    region_weights: np.ndarray
    rims: dict[str, Section]

    @classmethod
    def from_atrium(cls, atrium: Atrium) -> Self:
        """Cut each vein parallel to its ostium, as far out as it is one tube, and the valve at the mitral plane."""
        mesh, normals = atrium.wall, atrium.wall.normals
        is_available = np.ones(len(mesh.points), bool)
        cuts = {}
        for name in (*ALL_VEINS, VALVE):
            if name == VALVE or (name in atrium.openings and atrium.get_region_mask(name).any()):
                cuts[name] = cut = _find_cut(atrium, name, is_available)
                is_available &= ~_dilate_mask(mesh, cut.is_removed)
        # The removed pieces share no triangle, so one signed field describes all the cuts.
        heights = np.zeros(len(mesh.points))
        for cut in cuts.values():
            heights = np.where(_dilate_mask(mesh, cut.is_removed), cut.heights, heights)
        clipped, weights = clip_mesh(mesh, heights, np.any([cut.is_removed for cut in cuts.values()], axis=0))
        regions = np.where(atrium.get_region_mask(VALVE), BODY, atrium.regions)
        indicators = mesh.smooth_values(np.eye(len(REGIONS))[regions], _LABEL_SMOOTHING_STEPS)
        rims = {name: cut.rim for name, cut in cuts.items()}
        return cls(atrium, clipped, normalize_vectors(weights @ normals), weights @ indicators, rims)

    def remesh(self, edge_length_mm: float) -> OpenSurface:
        """Remesh the clipped surface with the given mean edge length."""
        mesh = remesh_open_surface(self.mesh, self.normals, edge_length_mm)
        regions = SurfaceLocator(self.mesh)(mesh.points).interpolate(self.region_weights).argmax(axis=1)
        loops = trace_boundary_loops(mesh)
        centres = np.array([Section.from_ring(mesh.points[loop]).centre for loop in loops])
        rims = {name: loops[compute_norms(centres - rim.centre).argmin()] for name, rim in self.rims.items()}
        for name, loop in rims.items():
            regions[loop] = BODY if name == VALVE else REGIONS.index(name)
        return OpenSurface(mesh, regions, rims, {name: rim.normal for name, rim in self.rims.items()})


def _dilate_mask(mesh: Mesh, mask: np.ndarray) -> np.ndarray:
    return mask | (mesh.adjacency @ mask > 0)


def _find_cut(atrium: Atrium, name: str, is_available: np.ndarray) -> _PlanarCut:
    """Find the first cut that opens the whole lumen, or failing that the valid cut with the largest rim."""
    opening = atrium.openings[name]
    cuts = []
    for cut in _generate_cuts(atrium, name, opening.normal, is_available):
        if cut.is_complete and cut.rim.area >= _MIN_AREA_RATIO * opening.area:
            return cut
        cuts.append(cut)
    if all(cut.rim.area < _MIN_AREA_RATIO**2 * opening.area for cut in cuts):
        # The vein bends, or the plane of its ostium runs along the body.
        for normal in sample_cone_directions(opening.normal, _MAX_TILT_DEGREES, _TILT_COUNT):
            cuts += islice(_generate_cuts(atrium, name, normal, is_available), _CUTS_PER_TILT)
    if not cuts:
        raise InputError(
            "export.opening_not_clipped",
            "No plane cuts across the {opening} opening without also cutting a neighbouring structure.",
            action="Check the position of that opening, correct it in a landmarks file and repeat the fit or plan.",
            opening=name,
        )
    return max(cuts, key=lambda cut: min(cut.rim.area, opening.area))


def _generate_cuts(atrium: Atrium, name: str, normal: np.ndarray, is_available: np.ndarray) -> Iterator[_PlanarCut]:
    """Yield the cuts with the given (3,) `normal` that remove only this opening's cap, in order of preference."""
    mesh, opening = atrium.wall, atrium.openings[name]
    is_own = atrium.get_region_mask(name)
    heights = (mesh.points - opening.centre) @ normal
    is_removable = is_own | (atrium.regions == BODY)
    if name == VALVE:
        offsets = np.array(_VALVE_HEIGHTS_MM)
    else:
        is_removable &= is_own | (opening.compute_radial_offsets(mesh.points) < _MAX_RADIAL_OFFSET_MM + heights.clip(0))
        max_height = min(heights[is_own].max(), atrium.trim_mm or TRIM_MM) - _CAP_DEPTH_MM
        offsets = np.arange(max_height, _MIN_VEIN_HEIGHT_MM, -_HEIGHT_STEP_MM)
    for offset in offsets:
        labels = mesh.label_components(heights > offset)
        areas = np.bincount(labels[is_own] + 1, mesh.point_areas[is_own], minlength=2)[1:]
        is_removed = labels == areas.argmax()
        if not areas.any() or not is_removable[is_removed].all():
            continue
        if not is_available[_dilate_mask(mesh, is_removed)].all():
            continue
        # A concave cap dips below the plane, which adds loops inside the rim. Clipping discards what they enclose.
        loop = extract_isocontours(mesh, np.where(is_removed, -1, 1) * np.abs(heights - offset))[0]
        if (rim := Section.from_ring(loop)).area >= _MIN_RIM_AREA_MM2:
            yield _PlanarCut(heights - offset, is_removed, rim, areas.sum() - areas.max() < _MIN_RIM_AREA_MM2)
