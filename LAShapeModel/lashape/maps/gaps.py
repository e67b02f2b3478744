"""Gaps in the scar round one side's pulmonary veins (Nuñez-Garcia et al., Med Image Anal 2019).

Within a band round the veins, the encircling path that crosses the least healthy wall is found. Its stretches outside
scar are the gaps. Encircling is a constraint on the path's homology, which Dijkstra's algorithm enforces on a
two-sheeted cover of the band: crossing a cut from the veins to the rest of the atrium changes sheet, so a path from a
vertex to its copy on the other sheet goes round the veins.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import APPENDAGE, VALVE, VEINS_BY_SIDE
from lashape.geometry.closest_points import interpolate_measured
from lashape.geometry.geodesics import GeodesicSolver, compute_curve_length, resample_curve
from lashape.geometry.mesh import Mesh, compute_norms

# The band reaches this far from the ostia, which holds any antral lesion set...
_BAND_WIDTH_MM = 25.0
# ...and at most this fraction of the way to the other side's veins, whose own ring it must not borrow.
_MAX_FRACTION_TO_OTHER_SIDE = 0.6
# The path may follow scar this far into a vein, since ostial lesions straddle the labelled border.
_MAX_VEIN_DEPTH_MM = 2.5
# Costs per mm of path; healthy wall costs 1. Scar's small cost selects the shortest of equal paths. Unmeasured wall
# costs nearly as much as healthy wall, or the path would bypass real gaps through it.
_SCAR_COST = 0.01
_UNMEASURED_COST = 0.8
# Where there is a choice, a gap is traced on the ridge and not across the thin-walled appendage.
_APPENDAGE_COST = 2.0
# The path is classified at points this far apart, well below the mesh's edge length.
_SAMPLE_SPACING_MM = 0.25
# A shorter interruption is below the resolution of the scan and of the mesh.
_MIN_GAP_MM = 1.0
# With more of the path unmeasured, nothing can be said about its encirclement.
_MAX_UNMEASURED_FRACTION = 0.5


@dataclass(frozen=True, eq=False)
class Encirclement:
    """The path round one side's veins that crosses the least healthy wall.

    Attributes:
        path: (n, 3) evenly spaced points of the closed path on the surface, in LPS mm.
        is_measured: (n,) mask of the points at which the scar map has a value.
        gap_indices: For each gap, longest first, the indices of its consecutive points in `path`.
    """

    path: np.ndarray
    is_measured: np.ndarray
    gap_indices: tuple[np.ndarray, ...]

    @property
    def path_length_mm(self) -> float:
        return compute_curve_length(self.path, closed=True)

    @property
    def spacing_mm(self) -> float:
        """The distance between consecutive points of `path`."""
        return self.path_length_mm / len(self.path)

    @property
    def gaps(self) -> list[np.ndarray]:
        """Each gap as an (m, 3) curve in LPS mm, longest first."""
        return [self.path[indices] for indices in self.gap_indices]

    @property
    def gap_count(self) -> int:
        return len(self.gap_indices)

    @property
    def gap_length_mm(self) -> float:
        """The total length of the gaps."""
        return self.spacing_mm * sum(map(len, self.gap_indices))

    @property
    def relative_gap(self) -> float:
        """The gaps' length over the path's measured length: 0 is complete encirclement, and 1 is no scar."""
        return sum(map(len, self.gap_indices)) / int(self.is_measured.sum())

    @property
    def path_unmeasured_percent(self) -> float:
        """The percentage of the path that is neither scar nor gap, since it has no value."""
        return float(100 * (1 - self.is_measured.mean()))


def find_encirclement(atrium: Atrium, side: str, scar_margin: np.ndarray) -> Encirclement | None:
    """Find the path round one side's veins that crosses the least healthy wall, and its gaps.

    Args:
        atrium: Labelled surface with N vertices.
        side: "left" or "right".
        scar_margin: (N,) values that are positive on scar and NaN where unmeasured.

    Returns:
        None if the side has no vein, no path encircles its veins, or most of the path is unmeasured.
    """
    vein_masks = [mask for name in VEINS_BY_SIDE[side] if (mask := atrium.get_region_mask(name)).any()]
    if not vein_masks:
        return None
    wall = atrium.wall
    solver = GeodesicSolver(wall)
    band_mask, inner_mask, outer_mask = _select_band(atrium, solver, side, vein_masks, scar_margin > 0)
    vertex_costs = np.select([scar_margin > 0, np.isnan(scar_margin)], [_SCAR_COST, _UNMEASURED_COST], 1.0)
    vertex_costs[atrium.get_region_mask(APPENDAGE)] *= _APPENDAGE_COST
    cycle = _find_cheapest_cycle(wall, band_mask, _find_cut_edges(wall, inner_mask, outer_mask), vertex_costs)
    if cycle is None:
        return None

    closest = solver.locator(resample_curve(wall.points[cycle], _SAMPLE_SPACING_MM, closed=True))
    path_margin = interpolate_measured(closest.compute_barycentric_weights(), _binarise_margin(scar_margin))
    is_measured = np.isfinite(path_margin)
    if 1 - is_measured.mean() > _MAX_UNMEASURED_FRACTION:
        return None
    gaps = [run for run in _find_cyclic_runs(path_margin <= 0) if len(run) * _SAMPLE_SPACING_MM >= _MIN_GAP_MM]
    return Encirclement(closest.points, is_measured, tuple(sorted(gaps, key=len, reverse=True)))


def _binarise_margin(scar_margin: np.ndarray) -> np.ndarray:
    """Reduce (N,) margins to their signs, so that a scar's border lies midway between two vertices.

    Voltages are piecewise constant and far from symmetric about their threshold, so interpolating them would move it.
    """
    return np.where(np.isnan(scar_margin), np.nan, np.where(scar_margin > 0, 1.0, -1.0))


def _select_band(
    atrium: Atrium, solver: GeodesicSolver, side: str, vein_masks: list[np.ndarray], is_scar: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (N,) masks of the band, of the core that it surrounds, and of the far region that it must leave out."""
    veins = np.any(vein_masks, axis=0)
    inner_mask = veins & ~(is_scar & (solver.compute_distances(~veins) <= _MAX_VEIN_DEPTH_MM))
    if not inner_mask.any():
        inner_mask = veins
    # Joining the veins across the carina keeps the path from passing between them.
    cores = [core for mask in vein_masks if (core := mask & inner_mask).any()]
    for core in cores[1:]:
        carina = solver.find_shortest_path(cores[0], core, atrium.get_region_mask(APPENDAGE))
        inner_mask = inner_mask | _mark_path(atrium.wall, carina)

    distances = solver.compute_distances(veins | atrium.compute_trunk_mask() if side == "left" else veins)
    other_names = [name for other, names in VEINS_BY_SIDE.items() if other != side for name in names]
    outer_mask = np.any([atrium.get_region_mask(name) for name in other_names], axis=0)
    band_mask = (distances <= _BAND_WIDTH_MM) & ~inner_mask & ~atrium.get_region_mask(VALVE)
    if outer_mask.any():
        band_mask &= distances <= _MAX_FRACTION_TO_OTHER_SIDE * (distances + solver.compute_distances(outer_mask))
    else:
        outer_mask = distances == distances[~atrium.get_region_mask(APPENDAGE)].max()
    return band_mask, inner_mask, outer_mask


def _mark_path(wall: Mesh, path_indices: np.ndarray) -> np.ndarray:
    """Return an edge-connected (N,) mask of a path whose consecutive vertices are up to two edges apart."""
    mask = np.zeros(len(wall.points), bool)
    mask[path_indices] = True
    shared_neighbours = sparse.csr_array(wall.adjacency[path_indices[:-1]] * wall.adjacency[path_indices[1:]])
    mask[shared_neighbours.indices[shared_neighbours.indptr[:-1][np.diff(shared_neighbours.indptr) > 0]]] = True
    return mask


def _find_cut_edges(wall: Mesh, inner_mask: np.ndarray, outer_mask: np.ndarray) -> np.ndarray:
    """Return the (K, 2) edges that the shortest strip of triangles between two (N,) masks crosses."""
    shared_vertex_counts = wall.incidence.T @ wall.incidence
    start_triangles, end_triangles = (
        np.flatnonzero(mask[wall.triangles].any(axis=1)) for mask in (inner_mask, outer_mask)
    )
    step_counts, predecessors, _ = dijkstra(
        shared_vertex_counts == 2, indices=start_triangles, min_only=True, return_predecessors=True, unweighted=True
    )
    triangle = end_triangles[step_counts[end_triangles].argmin()]
    edges = []
    while (previous := predecessors[triangle]) >= 0:
        edges.append(np.intersect1d(wall.triangles[triangle], wall.triangles[previous]))
        triangle = previous
    return np.array(edges, int).reshape(-1, 2)


def _find_cheapest_cycle(
    wall: Mesh, band_mask: np.ndarray, cut_edges: np.ndarray, vertex_costs: np.ndarray
) -> np.ndarray | None:
    """Return the vertex indices of the cheapest cycle in the band that crosses `cut_edges` an odd number of times."""
    band_indices = np.flatnonzero(band_mask)
    vertex_count = len(band_indices)
    points, costs = wall.points[band_indices], vertex_costs[band_indices]
    cut = sparse.csr_array((np.ones(len(cut_edges)), tuple(cut_edges.T)), wall.adjacency.shape)
    cut = (cut + cut.T)[band_indices][:, band_indices]
    if not cut.nnz:
        return None
    adjacency = wall.adjacency[band_indices][:, band_indices]
    signs = adjacency - 2 * cut

    # Steps reach two edges ahead, which removes most of the zigzag of paths along edges. Such a step is charged for
    # the vertices that it passes, so that it cannot jump over a gap.
    start, end = (adjacency @ adjacency + adjacency).nonzero()
    is_edge = adjacency[start, end] > 0
    end_costs = (costs[start] + costs[end]) / 2
    route_counts = np.maximum((adjacency @ adjacency)[start, end], 1)
    middle_costs = (adjacency @ sparse.diags_array(costs) @ adjacency)[start, end] / route_counts
    step_costs = compute_norms(points[start] - points[end]) * np.where(
        is_edge, end_costs, (end_costs + middle_costs) / 2
    )
    changes_sheet = np.where(is_edge, signs[start, end], (signs @ signs)[start, end]) < 0
    rows = np.concatenate([start, start + vertex_count])
    columns = np.concatenate([end + vertex_count * changes_sheet, end + vertex_count * ~changes_sheet])
    cover = sparse.csr_matrix((np.tile(step_costs, 2), (rows, columns)), (2 * vertex_count,) * 2)

    sources = np.unique(cut.indices)
    totals, predecessors = dijkstra(cover, indices=sources, return_predecessors=True)
    cycle_costs = totals[np.arange(len(sources)), sources + vertex_count]
    best = cycle_costs.argmin()
    if np.isinf(cycle_costs[best]):
        return None
    cycle = [sources[best] + vertex_count]
    while (previous := predecessors[best, cycle[-1]]) != sources[best]:
        cycle.append(previous)
    return band_indices[np.array(cycle) % vertex_count]


def _find_cyclic_runs(mask: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each run of True in a cyclic (n,) mask.

    >>> [run.tolist() for run in _find_cyclic_runs(np.array([True, False, True, False, True]))]
    [[2], [4, 0]]
    """
    order = np.roll(np.arange(len(mask)), -int(mask.argmin()))
    return [run for run in np.split(order, np.flatnonzero(np.diff(mask[order])) + 1) if mask[run[0]]]
