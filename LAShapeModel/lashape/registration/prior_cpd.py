"""CPD under a statistical deformation prior, which brings a template to within about 1 mm of a subject's surface.

The E-step is CPD's on oriented points, so only surfaces with similar normals match. The M-step minimises
point-to-plane residuals under the Gaussian prior. Tangential motion is therefore determined by the prior and the ring
constraints, which are more repeatable between segmentations than surface detail.
"""

from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import solve

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import VALVE
from lashape.geometry.mesh import Mesh, compute_dot_products, normalize_vectors
from lashape.registration.cpd.e_step import MIN_DIVISOR, ExpectationStep
from lashape.registration.cpd.point_cloud import WeightedPointCloud
from lashape.registration.deformation_prior import DeformationPrior, compute_relative_size
from lashape.registration.ring_constraints import POINTS_PER_RING, RingConstraints

# All lengths are for the reference size; see `compute_relative_size`.
# σ in each iteration. It ends above the difference between two segmentations; surface fitting adds the finer detail.
_SIGMA_SCHEDULE_MM = (6.0, 5.0, 4.0, 3.0, 3.0, 2.5, 2.5, 2.5, 2.5)
# All residuals are large in the first iterations, so robust weights start after this many.
_NON_ROBUST_ITERATION_COUNT = 2
# Length to which unit normals are scaled in the 6D matching space.
_NORMAL_WEIGHT_MM = 8.0
# Sampling distance on both surfaces, below twice the final σ.
_SAMPLE_SPACING_MM = 4.5
# The mixture's uniform term, as an area: a subject point with less template area within range is an outlier.
_OUTLIER_AREA_MM2 = 0.5
# Cauchy scale of the surface residuals, so that a lobe or a bulge does not displace the surface around it.
_ROBUST_SCALE_MM = 3.0
# The mitral boundary of a mask is arbitrary, so both mitral caps are down-weighted by these factors.
_SUBJECT_CAP_WEIGHT = 0.03
_TEMPLATE_CAP_WEIGHT = 0.3
# The rings' influence is measured by continuing for some iterations with their weight multiplied by this factor.
_RELAXED_RING_FACTOR = 0.1
_RELAXED_ITERATION_COUNT = 2


class PriorCpd:
    """One registration of a prior's template to a subject, computed on first access.

    Args:
        prior: The template of N points and its deformation basis.
        subject: The fixed atrium, in canonical pose.
        rings: The ring constraints between the two.
        prior_weight: Weight of the prior relative to the data.
    """

    def __init__(
        self, prior: DeformationPrior, subject: Atrium, rings: RingConstraints, prior_weight: float = 1.0
    ) -> None:
        template = prior.template
        self._prior = prior
        self._rings = rings
        self._prior_weight = prior_weight
        self._subject_size = compute_relative_size(subject.wall)
        self._e_step = ExpectationStep(_sample_subject(subject, self._subject_size))
        indices, areas_mm2 = _sample_template(prior)
        is_matched = ~rings.get_unmatched_mask(template)[indices]
        self._sample_indices = indices[is_matched]
        self._sample_areas_mm2 = areas_mm2[is_matched]
        self._sample_basis = prior.basis[self._sample_indices] / np.float32(prior.relative_size)
        is_cap = template.get_region_mask(VALVE)[self._sample_indices]
        self._sample_weights = np.where(is_cap, _TEMPLATE_CAP_WEIGHT, 1.0) / prior.parameters.correlation_area_mm2
        self._ring_weights = rings.compute_weights(prior.parameters) / (
            POINTS_PER_RING * prior.parameters.ring_sd_mm**2
        )
        rank = prior.basis.shape[2]
        ring_indices = np.unique(rings.template_weights.indices)
        ring_basis = rings.template_weights[:, ring_indices] @ prior.basis[ring_indices].reshape(-1, 3 * rank)
        self._ring_jacobian = ring_basis.reshape(-1, rank) / prior.relative_size

    @cached_property
    def points(self) -> np.ndarray:
        """(N, 3) the deformed template in mm."""
        return self._deform_template(self._coefficients).points * self._subject_size

    @cached_property
    def points_with_relaxed_rings(self) -> np.ndarray:
        """(N, 3) the result with weak ring constraints. It differs from `points` where rings and surface disagree."""
        coefficients = self._coefficients
        for _ in range(_RELAXED_ITERATION_COUNT):
            coefficients = self._run_iteration(coefficients, _SIGMA_SCHEDULE_MM[-1], True, _RELAXED_RING_FACTOR)
        return self._deform_template(coefficients).points * self._subject_size

    @cached_property
    def _coefficients(self) -> np.ndarray:
        coefficients = np.zeros(self._prior.basis.shape[2])
        for iteration, sigma_mm in enumerate(_SIGMA_SCHEDULE_MM):
            coefficients = self._run_iteration(coefficients, sigma_mm, iteration >= _NON_ROBUST_ITERATION_COUNT)
        return coefficients

    def _deform_template(self, coefficients: np.ndarray) -> Mesh:
        """Return the deformed template at the reference size."""
        surface = self._prior.template.wall
        points = surface.points + self._prior.compute_displacements(coefficients)
        return surface.with_points(points / self._prior.relative_size)

    def _run_iteration(
        self, coefficients: np.ndarray, sigma_mm: float, is_robust: bool, ring_factor: float = 1.0
    ) -> np.ndarray:
        surface = self._deform_template(coefficients)
        normals = surface.normals[self._sample_indices]
        matched_areas_mm2, residuals = self._run_e_step(surface.points[self._sample_indices], normals, sigma_mm)
        surface_weights = matched_areas_mm2 * self._sample_weights
        ring_weights = ring_factor * self._ring_weights
        points_mm = surface.points * self._subject_size
        if is_robust:
            surface_weights /= 1 + (residuals / _ROBUST_SCALE_MM) ** 2
            ring_weights *= self._rings.compute_robust_weights(points_mm)
        surface_jacobian = np.einsum("ndk,nd->nk", self._sample_basis, normals.astype(np.float32))
        return _solve_m_step(
            np.vstack([surface_jacobian, self._ring_jacobian], dtype=np.float32),
            np.r_[residuals, self._rings.compute_residuals(points_mm).ravel() / self._subject_size],
            np.r_[surface_weights, np.repeat(ring_weights, 3 * POINTS_PER_RING)] / self._prior_weight,
            coefficients,
        )

    def _run_e_step(self, points: np.ndarray, normals: np.ndarray, sigma_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the subject area in mm² that each sample matches, and its signed outward distance to that area."""
        source = WeightedPointCloud(_append_normals(points, normals), self._sample_areas_mm2)
        statistics = self._e_step.compute_statistics(source, sigma_mm**2, _OUTLIER_AREA_MM2)
        matches = statistics.first_moment / np.maximum(statistics.mass, MIN_DIVISOR)[:, None]
        # The symmetric point-to-plane residual, along the mean of both normals, is not biased by curvature.
        directions = normalize_vectors(normals + normalize_vectors(matches[:, 3:]))
        return statistics.mass, compute_dot_products(matches[:, :3] - points, directions)


def _append_normals(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    return np.c_[points, _NORMAL_WEIGHT_MM * normals]


@lru_cache(maxsize=2)
def _sample_template(prior: DeformationPrior) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of evenly spaced template points, and the area in mm² that each represents."""
    surface, size = prior.template.wall, prior.relative_size
    cloud = WeightedPointCloud(_append_normals(surface.points / size, surface.normals), surface.point_areas / size**2)
    return cloud.select_representatives(_SAMPLE_SPACING_MM)


def _sample_subject(subject: Atrium, size: float) -> WeightedPointCloud:
    surface = subject.wall
    weights = surface.point_areas / size**2 * np.where(subject.get_region_mask(VALVE), _SUBJECT_CAP_WEIGHT, 1.0)
    cloud = WeightedPointCloud(_append_normals(surface.points / size, surface.normals), weights)
    return cloud.downsample(_SAMPLE_SPACING_MM)


def _solve_m_step(
    jacobian: np.ndarray, residuals: np.ndarray, weights: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Take one Gauss-Newton step on the weighted `residuals`, under a standard normal prior on the coefficients."""
    weighted_jacobian = jacobian * np.sqrt(weights).astype(jacobian.dtype)[:, None]
    precision = weighted_jacobian.T @ weighted_jacobian + np.eye(len(coefficients))
    gradient = (weights * residuals).astype(jacobian.dtype) @ jacobian - coefficients
    return coefficients + solve(precision, gradient, assume_a="pos", check_finite=False)
