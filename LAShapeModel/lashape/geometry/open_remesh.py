"""Isotropic remeshing of a smooth open surface to a given edge length, with a lower bound on its angles.

The method is that of Botsch and Kobbelt (splits, collapses, valence-equalising flips and tangential relaxation), with
the vertex count held at the value that the edge length implies. Fine meshes are subdivided from a coarser result.
"""

import numpy as np
from scipy.spatial import KDTree

from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.edge_operations import (
    EdgeTable,
    collapse_short_edges,
    compute_edge_keys,
    flip_edges,
    flip_non_delaunay_edges,
    label_boundary_points,
    split_long_edges,
)
from lashape.geometry.geodesics import resample_curve
from lashape.geometry.mesh import Mesh, compute_dot_products, compute_norms, normalize_vectors
from lashape.geometry.remesh import MAX_LENGTH_RATIO, MIN_LENGTH_RATIO, relax_tangentially
from lashape.geometry.voxelization import cap_holes, extract_boundary_loops, find_boundary_edges

# Shorter edges come from subdivision. An atrial surface has no detail that this resolution does not capture.
_MIN_BASE_EDGE_LENGTH_MM = 0.7
# The angle distribution stops improving after about this many iterations.
_ITERATION_COUNT = 6
_RELAXATION_STEPS = 3
# The triangle count may differ from its target by this fraction, which is half as much in edge length.
_COUNT_TOLERANCE = 0.04
_MAX_COUNT_PASSES = 12
# Triangles with a smaller angle are repaired. Subdivision of a curved surface loses a few degrees.
_TARGET_MIN_ANGLE_DEGREES = 27.0
_MIN_SUBDIVIDED_ANGLE_DEGREES = 24.0
_MAX_REPAIR_PASSES = 40
# Trial positions per vertex in a repair pass, and their standard deviation relative to the edge length.
_TRIAL_COUNT = 24
_TRIAL_SD_RATIO = 0.2
# Boundary vertices snap to samples of the input boundary at this interval.
_BOUNDARY_SAMPLE_SPACING_MM = 0.02
# The Phong tessellation factor that reproduces a sphere to second order.
_PHONG_FACTOR = 0.5


def remesh_open_surface(surface: Mesh, normals: np.ndarray, edge_length_mm: float) -> Mesh:
    """Remesh a surface with boundaries, preserving its topology.

    Args:
        surface: Connected, oriented manifold mesh of N vertices. It may contain slivers.
        normals: (N, 3) unit normals of the smooth surface that the mesh samples.
        edge_length_mm: Target mean edge length.

    Returns:
        A mesh on the smooth surface. Its boundary vertices lie on the input's boundaries, so planar rims stay planar.
    """
    subdivision_count = max(int(np.ceil(np.log2(_MIN_BASE_EDGE_LENGTH_MM / edge_length_mm))), 0)
    remesher = _OpenSurfaceRemesher(surface, normals, edge_length_mm * 2**subdivision_count)
    mesh = remesher.run()
    for _ in range(subdivision_count):
        mesh = _subdivide_smoothly(mesh)
    return mesh


def subdivide_triangles(mesh: Mesh) -> tuple[Mesh, np.ndarray]:
    """Split each triangle into four at its edge midpoints.

    Returns:
        The subdivided mesh, with the midpoints after the original vertices, and the (E, 2) parents of each midpoint.
    """
    edge_keys, edge_indices = np.unique(compute_edge_keys(mesh, *mesh.get_half_edges()), return_inverse=True)
    edges = np.column_stack(np.divmod(edge_keys, len(mesh.points)))
    a, b, c = mesh.triangles.T
    ab, bc, ca = (len(mesh.points) + edge_indices.reshape(-1, 3)).T
    children = ((a, ab, ca), (b, bc, ab), (c, ca, bc), (ab, bc, ca))
    points = np.vstack([mesh.points, mesh.points[edges].mean(axis=1)])
    return Mesh(points, np.vstack([np.column_stack(corners) for corners in children])), edges


def _subdivide_smoothly(mesh: Mesh) -> Mesh:
    """Subdivide, and lift the interior midpoints onto the cubic curves that the vertex normals define."""
    fine, edges = subdivide_triangles(mesh)
    is_boundary = np.zeros(len(mesh.points), bool)
    is_boundary[find_boundary_edges(mesh)[0]] = True
    offsets = np.zeros((len(edges), 3))
    for near, far in (edges.T, edges.T[::-1]):
        normals = mesh.normals[near]
        offsets -= compute_dot_products(mesh.points[far] - mesh.points[near], normals)[:, None] * normals / 8
    offsets[is_boundary[edges].all(axis=1)] = 0
    offsets = np.vstack([np.zeros_like(mesh.points), offsets])
    while True:
        lifted = fine.with_points(fine.points + offsets)
        # Lifting distorts triangles at a crease. Without it they are similar to their parents.
        distorted_vertices = lifted.triangles[lifted.angles.min(axis=1) < _MIN_SUBDIVIDED_ANGLE_DEGREES]
        if not offsets[distorted_vertices].any():
            return lifted
        offsets[distorted_vertices] = 0


class _OpenSurfaceRemesher:
    """Works on the surface closed by triangle fans, with the apexes first, as `edge_operations` describes."""

    def __init__(self, surface: Mesh, normals: np.ndarray, edge_length_mm: float) -> None:
        self._surface = surface
        self._normals = normals
        self._edge_length_mm = edge_length_mm
        self._locator = SurfaceLocator(surface)
        loops = extract_boundary_loops(surface)
        self._apex_count = len(loops)
        self._boundary_tree = KDTree(
            np.vstack([resample_curve(loop, _BOUNDARY_SAMPLE_SPACING_MM, closed=True) for loop in loops])
        )
        self._target_triangle_count = surface.areas.sum() / (np.sqrt(3) / 4 * edge_length_mm**2)

    def run(self) -> Mesh:
        closed = cap_holes(self._surface)
        point_count = len(closed.points)
        mesh = Mesh(np.roll(closed.points, self._apex_count, 0), (closed.triangles + self._apex_count) % point_count)
        for _ in range(_ITERATION_COUNT):
            mesh = self._equalize_edge_lengths(mesh)
            mesh = self._equalize_valences(self._equalize_valences(mesh))
            mesh = self._relax(mesh)
        return self._remove_fans(self._repair_small_angles(mesh))

    def _remove_fans(self, mesh: Mesh) -> Mesh:
        return mesh.extract_triangles(self._find_surface_triangles(mesh))

    def _find_surface_triangles(self, mesh: Mesh) -> np.ndarray:
        a, b, c = mesh.triangles.T
        return np.minimum(np.minimum(a, b), c) >= self._apex_count

    def _split(self, mesh: Mesh, max_length_mm: float) -> Mesh:
        return split_long_edges(mesh, np.full(len(mesh.points), max_length_mm), self._apex_count)

    def _collapse(self, mesh: Mesh, min_length_mm: float) -> Mesh:
        return collapse_short_edges(mesh, np.full(len(mesh.points), min_length_mm), self._apex_count)

    def _equalize_edge_lengths(self, mesh: Mesh) -> Mesh:
        """Remove the outlying edge lengths, then split the longest or collapse the shortest edges to the count."""
        for _ in range(2):
            mesh = self._collapse(mesh, MIN_LENGTH_RATIO * self._edge_length_mm)
        mesh = self._split(mesh, MAX_LENGTH_RATIO * self._edge_length_mm)
        for _ in range(_MAX_COUNT_PASSES):
            mesh = flip_non_delaunay_edges(mesh, self._apex_count)
            excess = np.count_nonzero(self._find_surface_triangles(mesh)) - self._target_triangle_count
            if abs(excess) < _COUNT_TOLERANCE * self._target_triangle_count:
                break
            lengths = np.sort(mesh.edge_lengths[mesh.edges.min(axis=1) >= self._apex_count])
            operation_count = min(int(abs(excess) / 2), len(lengths) // 2)
            if excess > 0:
                mesh = self._collapse(mesh, lengths[operation_count])
            else:
                mesh = self._split(mesh, lengths[-1 - operation_count])
        return mesh

    def _equalize_valences(self, mesh: Mesh) -> Mesh:
        """Flip edges to bring valences closer to 6, or to 4 (5 with the apex) on a boundary."""
        edges = EdgeTable.from_mesh(mesh)
        is_boundary = label_boundary_points(mesh, self._apex_count) >= 0
        excess = np.bincount(mesh.triangles.ravel()) - np.where(is_boundary, 5, 6)
        # The flip changes the sum of squared excesses by 4 - 2 * gain.
        gains = excess[edges.a] + excess[edges.b] - excess[edges.c] - excess[edges.d]
        candidates = edges.select_sorted(gains > 2, -gains)
        a, b, c, d = (mesh.points[corner] for corner in (candidates.a, candidates.b, candidates.c, candidates.d))
        is_convex = compute_dot_products(np.cross(d - a, c - a), np.cross(c - b, d - b)) > 0
        return flip_edges(mesh, edges, candidates[is_convex], self._apex_count)

    def _relax(self, mesh: Mesh) -> Mesh:
        surface = self._remove_fans(mesh)
        start, end, _ = find_boundary_edges(surface)
        points = relax_tangentially(surface, _RELAXATION_STEPS)
        # A boundary vertex moves towards the midpoint of its two neighbours on the boundary.
        points[start] = surface.points[start] / 2 + surface.points[end] / 4
        points[end] += surface.points[start] / 4
        is_boundary = np.isin(np.arange(len(points)), start)
        return mesh.with_points(np.vstack([mesh.points[: self._apex_count], self._project(points, is_boundary)]))

    def _project(self, points: np.ndarray, is_boundary: np.ndarray) -> np.ndarray:
        """Project (P, 3) points onto the Phong tessellation of the input, or onto its boundary."""
        closest = self._locator(points)
        corners = self._surface.triangles[closest.triangles]
        normals = self._normals[corners]
        heights = compute_dot_products(closest.points[:, None] - self._surface.points[corners], normals)
        offsets = np.einsum("pc,pcd->pd", closest.compute_corner_weights() * heights, normals)
        projected = closest.points - _PHONG_FACTOR * offsets
        projected[is_boundary] = self._boundary_tree.data[self._boundary_tree.query(points[is_boundary])[1]]
        return projected

    def _repair_small_angles(self, mesh: Mesh) -> Mesh:
        """Alternate Delaunay flips with a random search for vertex positions that raise the smallest angle."""
        rng = np.random.default_rng(0)
        for pass_index in range(_MAX_REPAIR_PASSES):
            mesh = flip_non_delaunay_edges(mesh, self._apex_count)
            is_poor = self._find_surface_triangles(mesh) & (mesh.angles.min(axis=1) < _TARGET_MIN_ANGLE_DEGREES)
            if not is_poor.any():
                break
            vertices = np.unique(mesh.triangles[is_poor])
            if pass_index % 4 == 2:  # Moving vertices has not been enough, so change the connectivity.
                limits = np.zeros(len(mesh.points))
                limits[vertices] = MIN_LENGTH_RATIO * self._edge_length_mm
                mesh = collapse_short_edges(mesh, limits, self._apex_count)
            else:
                mesh = self._optimize_vertices(mesh, vertices, rng)
        return mesh

    def _optimize_vertices(self, mesh: Mesh, vertices: np.ndarray, rng: np.random.Generator) -> Mesh:
        points = mesh.points.copy()
        is_boundary = label_boundary_points(mesh, self._apex_count) >= 0
        is_surface = self._find_surface_triangles(mesh)
        for vertex in vertices:
            incident = mesh.incidence.indices[mesh.incidence.indptr[vertex] : mesh.incidence.indptr[vertex + 1]]
            triangles = mesh.triangles[incident[is_surface[incident]]]
            trials = points[vertex] + rng.normal(0, _TRIAL_SD_RATIO * self._edge_length_mm, (_TRIAL_COUNT, 3))
            trials = np.vstack([points[vertex], self._project(trials, np.full(_TRIAL_COUNT, is_boundary[vertex]))])
            corners = np.where((triangles == vertex)[..., None], trials[:, None, None], points[triangles])
            sides = np.roll(corners, -1, 2) - corners
            directions = normalize_vectors(sides)
            max_cosines = (-compute_dot_products(directions, np.roll(directions, 1, 2))).max(axis=(1, 2))
            area_vectors = np.cross(sides[:, :, 0], sides[:, :, 1])
            is_valid = (area_vectors @ area_vectors[0].sum(axis=0) > 0).all(1) & compute_norms(sides).all((1, 2))
            points[vertex] = trials[np.where(is_valid, max_cosines, np.inf).argmin()]
        return mesh.with_points(points)
