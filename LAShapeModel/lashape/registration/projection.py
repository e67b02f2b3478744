"""The last stage of the anatomical registration: project the mesh onto the surface and remove folded triangles."""

import numpy as np
from scipy.spatial import cKDTree

from lashape.geometry.mesh import Mesh, compute_dot_products, normalize_vectors

# Cosines of the angle to the target's normal. A vertex is projected only above the first, and a triangle below the
# second counts as folded.
_MIN_PROJECTION_COSINE = 0.2
_FOLD_COSINE = 0.15
# Each unfolding attempt smooths for longer. Smoothing cannot undo a pleat, so every fourth attempt replaces the patch
# by a membrane. The patch is then dilated by one more edge, cyclically up to a limit.
_MAX_UNFOLDING_ATTEMPTS = 24
_ATTEMPTS_PER_DILATION = 4
_DILATION_CYCLE_LENGTH = 4
_INITIAL_SMOOTHING_STEPS = 2


class _ProjectionTarget:
    """Uses the plane of the triangle with the nearest centroid, which on a uniform mesh is accurate to 0.01 mm."""

    def __init__(self, surface: Mesh) -> None:
        self._tree = cKDTree(surface.centres, balanced_tree=False)
        self._normals = normalize_vectors(surface.area_vectors)

    def project_points(self, mesh: Mesh, point_indices: np.ndarray) -> Mesh:
        """Project the vertices `point_indices` of `mesh`, except those whose normal opposes the target's."""
        nearest = self._tree.query(mesh.points[point_indices])[1]
        normals = self._normals[nearest]
        distances = compute_dot_products(self._tree.data[nearest] - mesh.points[point_indices], normals)
        is_compatible = compute_dot_products(normals, mesh.normals[point_indices]) > _MIN_PROJECTION_COSINE
        points = mesh.points.copy()
        points[point_indices[is_compatible]] += distances[is_compatible, None] * normals[is_compatible]
        return mesh.with_points(points)

    def find_folded_triangles(self, mesh: Mesh, triangle_indices: np.ndarray) -> np.ndarray:
        """Return those `triangle_indices` whose normals disagree with the target's."""
        normals = self._normals[self._tree.query(mesh.centres[triangle_indices])[1]]
        cosines = compute_dot_products(normalize_vectors(mesh.area_vectors[triangle_indices]), normals)
        return triangle_indices[cosines < _FOLD_COSINE]


def project_onto_surface(mesh: Mesh, surface: Mesh) -> Mesh:
    """Project `mesh`, which must lie within about 1 mm of `surface`, onto it.

    Returns:
        The projected mesh from the unfolding attempt that left the fewest folded triangles.
    """
    target = _ProjectionTarget(surface)
    mesh = target.project_points(mesh, np.arange(len(mesh.points)))
    folded = target.find_folded_triangles(mesh, np.arange(len(mesh.triangles)))
    best_mesh, min_fold_count = mesh, len(folded)
    for attempt in range(_MAX_UNFOLDING_ATTEMPTS):
        if not len(folded):
            break
        is_free = np.zeros(len(mesh.points), bool)
        is_free[mesh.triangles[folded]] = True
        dilation_count, phase = divmod(attempt, _ATTEMPTS_PER_DILATION)
        for _ in range(dilation_count % _DILATION_CYCLE_LENGTH):
            is_free = mesh.adjacency @ is_free > 0
        if phase == _ATTEMPTS_PER_DILATION - 1 and not is_free.all():
            mesh = mesh.with_points(mesh.interpolate_membrane(is_free))
        mesh = _smooth_patch(mesh, is_free, _INITIAL_SMOOTHING_STEPS + attempt // 2)
        mesh = target.project_points(mesh, np.flatnonzero(is_free))
        folded = target.find_folded_triangles(mesh, np.flatnonzero(is_free[mesh.triangles].any(1)))
        if len(folded) < min_fold_count:
            best_mesh, min_fold_count = mesh, len(folded)
    return best_mesh


def _smooth_patch(mesh: Mesh, is_free: np.ndarray, step_count: int) -> Mesh:
    adjacency = mesh.adjacency[np.flatnonzero(is_free)]
    neighbour_counts = np.diff(adjacency.indptr)[:, None]
    points = mesh.points.copy()
    for _ in range(step_count):
        points[is_free] = adjacency @ points / neighbour_counts
    return mesh.with_points(points)
