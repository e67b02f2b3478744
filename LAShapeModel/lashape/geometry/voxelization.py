"""Mesh cleaning, hole capping and voxelization, for meshes that may be open, unwelded or inconsistently oriented."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, depth_first_order

from lashape.geometry.edge_operations import compute_edge_keys
from lashape.geometry.mesh import Mesh, compute_dot_products, compute_norms
from lashape.geometry.occupancy import OccupancyVolume
from lashape.geometry.rasterization import rasterize_triangles

# Half the spacing of an occupancy volume.
VOXEL_SIZE_MM = 0.5
# The smallest Gaussian standard deviation that removes the staircase artefact at that voxel size.
_SMOOTHING_SIGMA_MM = 0.65
# Vertices are merged on a grid of this size, which is well above float32 rounding error.
_WELD_TOLERANCE_MM = 1e-3
# Offsets the rays so that they miss the vertices and edges of meshes that were generated on a grid.
_GRID_JITTER_MM = np.array([0.012345, 0.017321, 0.014142])


def weld_points(mesh: Mesh) -> Mesh:
    """Merge coincident vertices, and remove duplicate and degenerate triangles."""
    cells = np.round((mesh.points - mesh.points.min(0)) / _WELD_TOLERANCE_MM).astype(np.int64)
    keys = cells @ [1 << 42, 1 << 21, 1]  # 21 bits per axis cover 2 m.
    _, representatives, new_indices = np.unique(keys, return_index=True, return_inverse=True)
    triangles = new_indices[mesh.triangles]
    corners = np.sort(triangles, axis=1)
    order = np.lexsort(corners.T)
    is_unique = np.r_[True, np.diff(corners[order], axis=0).any(1)]
    has_distinct_corners = np.diff(corners[order], axis=1).all(1)
    return Mesh(mesh.points[representatives], triangles[order[is_unique & has_distinct_corners]])


def clean_mesh(mesh: Mesh) -> Mesh:
    """Weld the mesh and return its largest connected component."""
    return weld_points(mesh).extract_largest_component()


def count_edge_triangles(mesh: Mesh) -> np.ndarray:
    """Count the triangles on each of the (3F,) half-edges: 1 on a boundary, more than 2 on a non-manifold edge."""
    keys = compute_edge_keys(mesh, *mesh.get_half_edges())
    _, edge_indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[edge_indices]


def cap_holes(mesh: Mesh) -> Mesh:
    """Close each hole with a triangle fan around its centroid. The new vertices and triangles are appended."""
    start, end, holes = find_boundary_edges(mesh)
    if not len(start):
        return mesh
    midpoints = (mesh.points[start] + mesh.points[end]) / 2
    weights = compute_norms(mesh.points[start] - mesh.points[end]) + 1e-12
    moments = np.column_stack([np.bincount(holes, weights * values) for values in midpoints.T])
    apexes = moments / np.bincount(holes, weights)[:, None]
    fans = np.column_stack([end, start, len(mesh.points) + holes])
    return Mesh(np.vstack([mesh.points, apexes]), np.vstack([mesh.triangles, fans]))


def find_boundary_edges(mesh: Mesh) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the B boundary half-edges: their (B,) start vertices, end vertices and zero-based hole indices."""
    is_boundary = count_edge_triangles(mesh) == 1
    start, end = (vertices[is_boundary] for vertices in mesh.get_half_edges())
    labels = connected_components(_build_graph(start, end, len(mesh.points)), directed=False)[1]
    return start, end, np.unique(labels[start], return_inverse=True)[1]


def trace_boundary_loops(mesh: Mesh) -> list[np.ndarray]:
    """List the vertex indices around each hole in order, in either direction."""
    start, end, holes = find_boundary_edges(mesh)
    if not len(start):
        return []
    # One depth-first search from a virtual root, linked to one vertex of each hole, traverses every loop.
    root = len(mesh.points)
    entries = start[np.unique(holes, return_index=True)[1]]
    graph = _build_graph(np.r_[start, np.full(len(entries), root)], np.r_[end, entries], root + 1)
    order, predecessors = depth_first_order(graph, root, directed=False)
    order = order[1:]
    return np.split(order, np.flatnonzero(predecessors[order] == root)[1:])


def extract_boundary_loops(mesh: Mesh) -> tuple[np.ndarray, ...]:
    """Return the ordered (P, 3) vertex positions around each hole."""
    return tuple(mesh.points[loop] for loop in trace_boundary_loops(mesh))


def voxelize_mesh(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Voxelize a closed mesh by ray parity along the last axis, so triangle orientation does not matter.

    Returns:
        The (I, J, K) interior mask on an axis-aligned grid of `VOXEL_SIZE_MM`, and the (3,) origin in mm.
    """
    mask = np.cumsum(_count_crossings(mesh, axis=2), axis=2, dtype=np.uint8) % 2 == 1
    has_odd_crossings = mask[..., -1:]
    return mask & ~has_odd_crossings, _compute_grid_origin(mesh)


def label_compartments(mesh: Mesh) -> np.ndarray:
    """Label the spaces that closed surfaces enclose. The surfaces may overlap or share triangles.

    Returns:
        (I, J, K) labels on the grid of `voxelize_mesh`; 0 is the exterior.
    """
    # The graph's nodes are runs of voxels along the last axis that no triangle interrupts.
    is_run_start = _count_crossings(mesh, axis=2) > 0
    is_run_start[..., 0] = True
    run_indices = np.cumsum(is_run_start, dtype=np.int32).reshape(is_run_start.shape) - 1
    sources, targets = [], []
    for axis in (0, 1):
        volumes = (run_indices, is_run_start, _count_crossings(mesh, axis) == 0)
        runs, is_start, is_open = (np.moveaxis(volume, axis, 0) for volume in volumes)
        # A link duplicates its predecessor along the last axis unless a run starts or a triangle ends there.
        is_new = is_start[1:] | is_start[:-1] | ~np.roll(is_open[1:], 1, axis=2)
        is_linked = is_open[1:] & is_new
        sources.append(runs[1:][is_linked])
        targets.append(runs[:-1][is_linked])
    graph = _build_graph(np.concatenate(sources), np.concatenate(targets), run_indices.max() + 1)
    return connected_components(graph, directed=False)[1][run_indices]


def convert_voxels_to_occupancy(mask: np.ndarray, origin: np.ndarray) -> OccupancyVolume:
    """Smooth the `mask` and `origin` that `voxelize_mesh` returns into an occupancy volume."""
    return OccupancyVolume.from_voxels(mask, origin, VOXEL_SIZE_MM * np.eye(3), _SMOOTHING_SIGMA_MM)


def convert_mesh_to_occupancy(mesh: Mesh) -> OccupancyVolume:
    """Compute the occupancy volume of a closed mesh."""
    return convert_voxels_to_occupancy(*voxelize_mesh(mesh))


def _build_graph(start: np.ndarray, end: np.ndarray, node_count: int) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(start)), (start, end)), (node_count, node_count))


def _compute_grid_origin(mesh: Mesh) -> np.ndarray:
    return mesh.points.min(0) - VOXEL_SIZE_MM - _GRID_JITTER_MM


def _count_crossings(mesh: Mesh, axis: int) -> np.ndarray:
    """Count the triangles between each voxel and its predecessor along `axis`, as an (I, J, K) array."""
    axis_order = [other for other in range(3) if other != axis] + [axis]
    points = ((mesh.points - _compute_grid_origin(mesh)) / VOXEL_SIZE_MM)[:, axis_order]
    counts = np.zeros(np.ceil(points.max(0)).astype(int) + 2, np.uint8)
    triangle_indices, rays, weights = rasterize_triangles(points[:, :2], mesh.triangles)
    depths = np.ceil(compute_dot_products(weights, points[mesh.triangles[triangle_indices], 2])).astype(int)
    np.add.at(counts, (*rays.T, depths), 1)
    return np.moveaxis(counts, 2, axis)
