"""CPD's EM iteration, on clouds downsampled to a spacing near σ and accelerated by Nesterov momentum.

Lengths are in RMS radii of the clouds.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lashape.registration.cpd.e_step import MIN_DIVISOR, ExpectationStep, SufficientStatistics
from lashape.registration.cpd.point_cloud import MAX_GRID_SPACING, WeightedPointCloud
from lashape.registration.cpd.transforms import CpdTransform, MStepInput, SampledBasis

# At this variance the clouds coincide to five digits, and the iteration stops.
_MIN_VARIANCE = 1e-10
# Grid spacing in units of σ. The mixture blurs finer detail, and the cost falls with the square of the spacing.
_GRID_SPACING_SIGMAS = 1.6
# The clouds are downsampled again once the grid is this many times coarser than σ requires.
_REFINEMENT_RATIO = 1.25
# After k accelerated iterations the momentum is min(k / (k + _MOMENTUM_DELAY), _MAX_MOMENTUM).
_MAX_MOMENTUM = 0.85
_MOMENTUM_DELAY = 1.5
# Above this variance the source, which the first iterations shrink towards its centroid, is still expanding.
_EXPANSION_VARIANCE = 0.02
# Momentum is off during the expansion, and while an iteration retains less than this fraction of the variance.
# In those phases it can lead to a different local optimum.
_STABLE_VARIANCE_RATIO = 0.93
# Featureless clouds expand very slowly, so during the expansion the tolerance is multiplied by this factor.
_EXPANSION_TOLERANCE_FACTOR = 0.02


@dataclass(frozen=True)
class CpdProblem:
    """A registration in normalised coordinates.

    Attributes:
        source: The mixture centroids.
        target: The data points.
        source_landmarks: (L, D) points that move with the source.
        target_landmarks: (L, D) their required positions.
        landmark_weight: Total weight of the landmarks, as a fraction of the weight of the target.
        outlier_density: Density of the uniform component, relative to a Gaussian mixture of total weight 1.
    """

    source: WeightedPointCloud
    target: WeightedPointCloud
    source_landmarks: np.ndarray
    target_landmarks: np.ndarray
    landmark_weight: float
    outlier_density: float

    def compute_outlier_term(self, variance: float) -> float:
        """Return the uniform term in the denominator of the responsibilities at σ² = `variance`."""
        point_count, dimension = self.source.points.shape
        return self.outlier_density * point_count * (2 * np.pi * variance) ** (dimension / 2)


@dataclass(frozen=True)
class CpdSolution:
    """The final (rank, D) `coefficients` and σ², the number of E-steps, and whether the tolerance was met."""

    coefficients: np.ndarray
    variance: float
    iteration_count: int
    converged: bool


class _ResolutionLevel:
    """A problem downsampled to one grid spacing. In `basis`, the landmarks follow the source points."""

    def __init__(self, problem: CpdProblem, transform: CpdTransform, spacing: float) -> None:
        source = problem.source.downsample(spacing)
        target = problem.target.downsample(spacing)
        is_full_resolution = source is problem.source and target is problem.target
        self.spacing = 0.0 if is_full_resolution else spacing
        self._problem = problem
        self._weights = source.weights
        self._e_step = ExpectationStep(target)
        # Column-major order makes the per-axis sums and products faster.
        points = np.asfortranarray(np.vstack([source.points, problem.source_landmarks]))
        self.basis = SampledBasis(points, np.asfortranarray(transform.evaluate_basis(points)))
        self.source_basis = SampledBasis(points[: len(source.points)], self.basis.values[: len(source.points)])
        landmark_count = len(problem.source_landmarks)
        total_landmark_mass = problem.landmark_weight * len(problem.target.points)
        self._landmark_mass = np.full(landmark_count, total_landmark_mass / max(landmark_count, 1))

    def run_e_step(
        self, coefficients: np.ndarray, variance: float
    ) -> tuple[np.ndarray, SufficientStatistics, MStepInput]:
        """Return the transformed source points, their statistics, and the least-squares problem that those pose."""
        points = self.basis.transform_points(coefficients)
        source = WeightedPointCloud(points[: len(self._weights)], self._weights)
        statistics = self._e_step.compute_statistics(source, variance, self._problem.compute_outlier_term(variance))
        mass = np.concatenate([statistics.mass, self._landmark_mass])
        landmark_moment = self._landmark_mass[:, None] * self._problem.target_landmarks
        first_moment = np.vstack([statistics.first_moment, landmark_moment])
        residuals = first_moment - mass[:, None] * points
        return source.points, statistics, MStepInput(coefficients, mass, residuals, variance)


def run_em(
    problem: CpdProblem,
    transform: CpdTransform,
    variance: float,
    tolerance: float,
    max_iterations: int,
    progress: Callable[[float], object],
) -> CpdSolution:
    """Run EM from the identity transform.

    Args:
        problem: The clouds and landmarks.
        transform: The family to fit.
        variance: Initial σ².
        tolerance: Threshold on an iteration's RMS displacement over σ, and on its change of log σ².
        max_iterations: Maximum number of E-steps.
        progress: Called with the completed fraction after each iteration.
    """
    level = _ResolutionLevel(problem, transform, _compute_grid_spacing(variance))
    coefficients = np.zeros((level.basis.values.shape[1], problem.source.points.shape[1]))
    extrapolated = coefficients  # The coefficients after momentum, at which the next E-step is evaluated.
    accelerated_count = 0
    for iteration in range(1, max_iterations + 1):
        if level.spacing > _REFINEMENT_RATIO * _compute_grid_spacing(variance):
            level = _ResolutionLevel(problem, transform, _compute_grid_spacing(variance))
        points, statistics, m_step_input = level.run_e_step(extrapolated, variance)
        previous, previous_variance = coefficients, variance
        coefficients = transform.solve_m_step(level.basis, m_step_input)
        step = level.source_basis.compute_displacements(coefficients - extrapolated)
        variance = _estimate_variance(statistics, points + step)
        relative_step = np.sqrt((step * step).sum() / len(step) / variance)
        change = max(relative_step, abs(np.log(variance / previous_variance)))
        progress(iteration / max_iterations)
        is_expanding = variance > _EXPANSION_VARIANCE
        threshold = tolerance * _EXPANSION_TOLERANCE_FACTOR if is_expanding else tolerance
        converged = bool(change < threshold or variance <= _MIN_VARIANCE)
        if converged:
            break
        # Adaptive restart: momentum is reset when the EM step opposes it.
        is_opposed = (step * level.source_basis.compute_displacements(coefficients - previous)).sum() < 0
        is_annealing = variance < _STABLE_VARIANCE_RATIO * previous_variance
        accelerated_count = 0 if is_opposed or is_annealing or is_expanding else accelerated_count + 1
        momentum = min(accelerated_count / (accelerated_count + _MOMENTUM_DELAY), _MAX_MOMENTUM)
        extrapolated = coefficients + momentum * (coefficients - previous)
    return CpdSolution(coefficients, variance, iteration, converged)


def _compute_grid_spacing(variance: float) -> float:
    return min(_GRID_SPACING_SIGMAS * variance**0.5, MAX_GRID_SPACING)


def _estimate_variance(statistics: SufficientStatistics, points: np.ndarray) -> float:
    """Return the responsibility-weighted mean squared distance per axis between the target and the source `points`."""
    squared_error = (
        statistics.second_moment + ((statistics.mass[:, None] * points - 2 * statistics.first_moment) * points).sum()
    )
    return max(float(squared_error / (max(statistics.mass.sum(), MIN_DIVISOR) * points.shape[1])), _MIN_VARIANCE)
