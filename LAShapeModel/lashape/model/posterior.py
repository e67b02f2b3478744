"""Reconstruction of a whole atrium from points on its surface, by Gaussian-process regression on a shape model.

The prior consists of the model's modes, free pose and scale, and Gaussian kernels for detail that the modes lack.
As in ICP, each point is matched to the nearest vertex of the current surface and contributes a point-to-plane residual.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import Mesh, compute_dot_products, normalize_vectors
from lashape.geometry.procrustes import align_points
from lashape.model.shape_model import ShapeModel
from lashape.registration.cpd.point_cloud import WeightedPointCloud
from lashape.registration.deformation_prior import compute_similarity_fields

# The cost is cubic in the number of points, so larger clouds are downsampled on an increasingly coarse grid.
_MAX_POINT_COUNT = 900
_INITIAL_GRID_SPACING_MM = 2.0
_GRID_GROWTH_FACTOR = 1.15
# Later modes hold little variance, and the kernels replace them.
_MAX_MODE_COUNT = 60
# Standard deviation and width of the coarse and the fine kernel.
_KERNELS_MM = ((2.5, 12.0), (0.8, 5.0))
# Lower kernel exponents would give subnormal numbers, which are slow.
_MIN_EXPONENT = -30
# Detail that neither modes nor kernels resolve is modelled as noise with this standard deviation.
_UNRESOLVED_SD_MM = 0.35
# Extra noise in each iteration, so that early mismatches do not deform the surface. Kernels join once it is small.
_ANNEALING_SCHEDULE_MM = (12, 12, 8, 8, 6, 6, 4, 4, 3, 3, 2, 2, 1.5, 1, 1, 0.5, 0, 0, 0, 0)
_MAX_KERNEL_ANNEALING_MM = 6
# The modes alone converge in fewer iterations, so they take every n-th of the schedule.
_MODES_ONLY_STRIDE = 2
# At this tangential offset a residual is measured equally along the offset and along the normal.
_NORMAL_WEIGHT_MM = 3
# Cauchy scale of the residuals, in addition to their noise.
_ROBUST_SCALE_MM = 2
# The initial translation aligns the midpoints between these percentiles, which are robust to outliers.
_EXTENT_PERCENTILES = (5, 95)
# The number of points that `compute_model_misfit` samples.
_MISFIT_POINT_COUNT = 300


@dataclass(frozen=True)
class ShapePosterior:
    """The surface that a set of points implies, in mm.

    Attributes:
        points: (N, 3) the model's points on the most probable surface.
        uncertainty: (N,) posterior standard deviation of each point along the normal.
        misfit: (n,) distances from the input points, after any downsampling, to that surface.
    """

    points: np.ndarray
    uncertainty: np.ndarray
    misfit: np.ndarray


def compute_posterior(
    model: ShapeModel, observed: np.ndarray, noise_mm: float = 1.0, use_kernels: bool = True
) -> ShapePosterior:
    """Fit a shape model to points.

    Args:
        model: A model of N points.
        observed: (n, 3) points on the surface, in LPS mm.
        noise_mm: Their standard deviation.
        use_kernels: If False, the surface is restricted to the model's modes and `uncertainty` is zero.
    """
    cloud = _downsample_points(observed)
    mean = Mesh(model.mean - model.mean.mean(0), model.triangles)
    basis = _build_linear_basis(model, mean.points)
    prior_mean = mean.points + _compute_robust_centre(cloud.points) - _compute_robust_centre(mean.points)
    surface = mean.with_points(prior_mean)
    for annealing_mm in _ANNEALING_SCHEDULE_MM[:: 1 if use_kernels else _MODES_ONLY_STRIDE]:
        nearest, directions, residuals = _match_points(surface, cloud.points)
        variance = noise_mm**2 / cloud.weights + _UNRESOLVED_SD_MM**2 + annealing_mm**2
        variance *= 1 + residuals**2 / (2 * variance + _ROBUST_SCALE_MM**2)
        jacobian = np.einsum("nkd,nd->nk", basis[nearest], directions)
        covariance = jacobian @ jacobian.T + np.diag(variance)
        has_kernels = use_kernels and annealing_mm <= _MAX_KERNEL_ANNEALING_MM
        if has_kernels:
            kernel = _compute_kernel_covariance(mean, nearest)
            covariance += kernel[nearest] * (directions @ directions.T)
        factor = cho_factor(covariance, lower=True, check_finite=False)
        observations = compute_dot_products(cloud.points - prior_mean[nearest], directions)
        weights = cho_solve(factor, observations, check_finite=False)
        points = prior_mean + (jacobian.T @ weights) @ basis
        if has_kernels:
            points += kernel @ (weights[:, None] * directions).astype(np.float32)
        surface = mean.with_points(points)
    misfit = SurfaceLocator(surface)(cloud.points).distances
    if not use_kernels:
        return ShapePosterior(surface.points, np.zeros(len(prior_mean)), misfit)
    normal_basis = np.einsum("nkd,nd->nk", basis, surface.normals)
    prior_variance = compute_dot_products(normal_basis, normal_basis) + sum(sd_mm**2 for sd_mm, _ in _KERNELS_MM)
    cross_covariance = normal_basis @ jacobian.T + kernel * (surface.normals @ directions.T)
    whitened = solve_triangular(factor[0], cross_covariance.T, lower=True).T
    variance = np.maximum(prior_variance - compute_dot_products(whitened, whitened), 0) + _UNRESOLVED_SD_MM**2
    return ShapePosterior(surface.points, np.sqrt(variance), misfit)


def compute_model_misfit(model: ShapeModel, points: np.ndarray) -> tuple[float, float]:
    """Measure how well the modes of `model` alone explain (n, 3) surface `points` in LPS mm.

    Returns:
        The median residual in mm, and the RMS mode score in standard deviations.
    """
    sample = np.random.default_rng(0).permutation(points)[:_MISFIT_POINT_COUNT]
    estimate = compute_posterior(model, sample, use_kernels=False)
    scores = model.truncate(_MAX_MODE_COUNT).project(align_points(estimate.points, model.mean, scale=True))
    return float(np.median(estimate.misfit)), float(np.sqrt(np.mean(scores**2)))


def _downsample_points(points: np.ndarray) -> WeightedPointCloud:
    original = cloud = WeightedPointCloud.from_points(points)
    spacing_mm = _INITIAL_GRID_SPACING_MM
    while len(cloud.points) > _MAX_POINT_COUNT:
        cloud = original.downsample(spacing_mm)
        spacing_mm *= _GRID_GROWTH_FACTOR
    return cloud


def _compute_robust_centre(points: np.ndarray) -> np.ndarray:
    return np.percentile(points, _EXTENT_PERCENTILES, axis=0).mean(0)


def _match_points(surface: Mesh, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return, per point, the nearest vertex, the unit direction of its residual, and the residual's length."""
    nearest = cKDTree(surface.points, balanced_tree=False).query(points)[1]
    offsets = points - surface.points[nearest]
    signs = np.where(compute_dot_products(offsets, surface.normals[nearest]) < 0, -1.0, 1.0)
    directions = normalize_vectors(_NORMAL_WEIGHT_MM * signs[:, None] * surface.normals[nearest] + offsets)
    return nearest, directions, compute_dot_products(offsets, directions)


def _build_linear_basis(model: ShapeModel, points: np.ndarray) -> np.ndarray:
    """Return (N, k, 3) displacements for one standard deviation of each mode and of each pose parameter."""
    leading = model.truncate(_MAX_MODE_COUNT)
    modes = leading.modes * np.sqrt(leading.variances)[:, None, None]
    return np.concatenate([modes, compute_similarity_fields(points)]).transpose(1, 0, 2).copy()


def _compute_kernel_covariance(mean: Mesh, indices: np.ndarray) -> np.ndarray:
    """Return the (N, n) covariance in mm² between all points of `mean` and those at `indices`."""
    squared_distances = cdist(mean.points, mean.points[indices], "sqeuclidean").astype(np.float32)
    covariance = np.zeros_like(squared_distances)
    for sd_mm, width_mm in _KERNELS_MM:
        covariance += sd_mm**2 * np.exp(np.maximum(squared_distances / (-2 * width_mm**2), _MIN_EXPONENT))
    return covariance
