"""Non-rigid ICP that fits a nearly aligned mesh to the lobes and bulges of a surface with little tangential motion.

Matches are bidirectional and use position, normal and region. Displacements are smoothed over the mesh and not
through space, so a vein and the adjacent appendage can move apart.
"""

import numpy as np
from scipy.spatial import cKDTree

from lashape.anatomy.parts import BODY
from lashape.geometry.mesh import Mesh, compute_dot_products, compute_norms, normalize_vectors
from lashape.registration.parameters import AnatomicalParameters
from lashape.registration.ring_constraints import POINTS_PER_RING, RingConstraints

# Length to which unit normals are scaled in the matching space.
_NORMAL_WEIGHT_MM = 3.0
# Regions are embedded in two more coordinates, on a circle of this radius around the body. The angle separates regions
# with consecutive labels, which are adjacent on the atrium. The embedding is smoothed over a few edges.
_REGION_RADIUS_MM = 3.0
_REGION_ANGLE_RADIANS = 0.4 * 2 * np.pi
_REGION_SMOOTHING_STEPS = 4
# Relative error allowed in the nearest-neighbour search, which halves its time.
_SEARCH_TOLERANCE = 0.3
# Tangential offsets up to about one edge length reflect only the sampling, and are ignored.
_TANGENTIAL_DEAD_ZONE_MM = 1.2
# Added to a total weight that may be zero.
_WEIGHT_EPSILON = 1e-6
# Tangential relaxation after each iteration. A larger step overshoots and leaves triangles of uneven size.
_RELAXATION_STEPS = 3
_RELAXATION_STEP_SIZE = 0.6
# Smoothing steps of the initial triangle areas, against which stretch is measured.
_AREA_SMOOTHING_STEPS = 2
# In iterations with more smoothing steps than this, relaxation also moves along the normal, which fairs the surface.
_FAIRING_THRESHOLD_STEPS = 2
_FAIRING_STEP_SIZE = 0.1
# A vertex is on a crease if the norm of its triangles' summed area vectors is below this fraction of their area.
_CREASE_THRESHOLD = 0.8


def fit_surface(
    mesh: Mesh,
    regions: np.ndarray,
    target: Mesh,
    target_regions: np.ndarray,
    rings: RingConstraints,
    parameters: AnatomicalParameters,
) -> Mesh:
    """Deform `mesh` to within a fraction of a millimetre of `target`.

    Args:
        mesh: The template, with N points, within a few mm of `target`.
        regions: (N,) region labels of `mesh`.
        target: The subject's surface, with M points.
        target_regions: (M,) region labels of `target`.
        rings: The ring constraints between the two.
        parameters: The ring weight and the schedule.

    Returns:
        `mesh` with new points.
    """
    reference_areas = _compute_smoothed_areas(mesh)
    embedding = _embed_regions(mesh, regions)
    target_tree = cKDTree(_stack_features(target, _embed_regions(target, target_regions)), balanced_tree=False)
    robust_weights = rings.compute_robust_weights(mesh.points)
    ring_weights = parameters.fitting_ring_weight * rings.compute_weights(parameters) * robust_weights**2
    ring_weights = np.repeat(ring_weights, POINTS_PER_RING)
    for iteration, (smoothing_steps, stride) in enumerate(parameters.fitting_schedule):
        subset = slice(iteration % stride, None, stride)
        sums = stride * _accumulate_matches(mesh, embedding, target, target_tree, subset)
        sums += rings.template_weights.T @ (ring_weights[:, None] * _append_ones(rings.compute_residuals(mesh.points)))
        sums = mesh.smooth_values(sums, smoothing_steps)
        mesh = mesh.with_points(mesh.points + sums[:, :3] / (sums[:, 3:] + _WEIGHT_EPSILON))
        fairing_step_size = _FAIRING_STEP_SIZE if smoothing_steps > _FAIRING_THRESHOLD_STEPS else 0.0
        for _ in range(_RELAXATION_STEPS):
            mesh = _relax_mesh(mesh, reference_areas, fairing_step_size)
    return mesh


def _compute_smoothed_areas(mesh: Mesh) -> np.ndarray:
    """Return the (F,) mean triangle area in the neighbourhood of each triangle."""
    vertex_means = mesh.incidence @ mesh.areas / np.diff(mesh.incidence.indptr)
    return mesh.smooth_values(vertex_means, _AREA_SMOOTHING_STEPS)[mesh.triangles].mean(1)


def _embed_regions(mesh: Mesh, regions: np.ndarray) -> np.ndarray:
    angles = regions * _REGION_ANGLE_RADIANS
    embedding = _REGION_RADIUS_MM * np.c_[np.cos(angles), np.sin(angles)]
    embedding[regions == BODY] = 0
    for _ in range(_REGION_SMOOTHING_STEPS):
        embedding = mesh.average_neighbours(embedding)
    return embedding


def _stack_features(mesh: Mesh, embedding: np.ndarray) -> np.ndarray:
    return np.c_[mesh.points, _NORMAL_WEIGHT_MM * mesh.normals, embedding]


def _append_ones(vectors: np.ndarray) -> np.ndarray:
    return np.c_[vectors, np.ones(len(vectors))]


def _accumulate_matches(
    mesh: Mesh, embedding: np.ndarray, target: Mesh, target_tree: cKDTree, subset: slice
) -> np.ndarray:
    """Return (N, 4): per vertex of `mesh`, the sum of the offsets to its matches, and their count."""
    features = _stack_features(mesh, embedding)
    forward = target_tree.query(features[subset], eps=_SEARCH_TOLERANCE)[1]
    backward = cKDTree(features, balanced_tree=False).query(target_tree.data[subset], eps=_SEARCH_TOLERANCE)[1]
    mesh_indices = np.r_[np.arange(len(mesh.points))[subset], backward]
    target_indices = np.r_[forward, np.arange(len(target.points))[subset]]
    offsets = target.points[target_indices] - mesh.points[mesh_indices]
    normals = target.normals[target_indices]
    normal_offsets = compute_dot_products(offsets, normals)[:, None] * normals
    tangential_offsets = offsets - normal_offsets
    tangential_lengths = np.maximum(compute_norms(tangential_offsets) - _TANGENTIAL_DEAD_ZONE_MM, 0)
    offsets = normal_offsets + normalize_vectors(tangential_offsets) * tangential_lengths[:, None]
    return np.column_stack([np.bincount(mesh_indices, column, len(mesh.points)) for column in _append_ones(offsets).T])


def _relax_mesh(mesh: Mesh, reference_areas: np.ndarray, fairing_step_size: float) -> Mesh:
    """Move vertices tangentially towards their most stretched triangles, and smooth creases."""
    weights = (mesh.areas / reference_areas) ** 2 + _WEIGHT_EPSILON
    offsets = mesh.incidence @ (mesh.centres * weights[:, None]) / (mesh.incidence @ weights)[:, None] - mesh.points
    normal_offsets = compute_dot_products(offsets, mesh.normals)[:, None] * mesh.normals
    is_crease = compute_norms(mesh.incidence @ mesh.area_vectors) < _CREASE_THRESHOLD * 3 * mesh.point_areas
    steps = _RELAXATION_STEP_SIZE * (offsets - normal_offsets) + fairing_step_size * normal_offsets
    return mesh.with_points(mesh.points + np.where(is_crease[:, None], offsets, steps))
