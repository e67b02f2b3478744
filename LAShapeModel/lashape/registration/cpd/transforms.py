"""The transform families that CPD can fit, each with its M-step.

Every family is linear in its coefficients: a point is displaced by `evaluate_basis(point) @ coefficients`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import override

import numpy as np

from lashape.geometry.procrustes import fit_procrustes_transform
from lashape.registration.cpd.e_step import MIN_DIVISOR, MIN_FLOAT32_VARIANCE
from lashape.registration.cpd.kernel import KernelBasis
from lashape.registration.cpd.point_cloud import MAX_GRID_SPACING, WeightedPointCloud

# Density of the grid from which the kernel's pivots are chosen. Pivots never need to lie closer.
_SUPPORT_POINTS_PER_KERNEL_WIDTH = 12
# Relative inflation of the normal equations' diagonal, in machine epsilons, which keeps them positive definite.
_DIAGONAL_INFLATION_EPSILONS = 20
# Minimum ridge as a fraction of the trace, so that the affine problem of a planar cloud is still solvable.
_MIN_RIDGE_FRACTION = 1e-13


@dataclass(frozen=True)
class SampledBasis:
    """The (n, rank) `values` of a transform's basis functions at (n, D) `points`."""

    points: np.ndarray
    values: np.ndarray

    @cached_property
    def float32_values(self) -> np.ndarray:
        """`values` in single precision."""
        return self.values.astype(np.float32)

    def transform_points(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the (n, D) `points` displaced by (rank, D) `coefficients`."""
        return self.points + self.compute_displacements(coefficients)

    def compute_displacements(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the (n, D) displacements for (rank, D) `coefficients`."""
        return (coefficients.T @ self.values.T).T  # Faster for column-major `values`.


@dataclass(frozen=True)
class MStepInput:
    """The weighted least-squares problem that an E-step poses for n points.

    Attributes:
        coefficients: (rank, D) coefficients at which the E-step was evaluated.
        mass: (n,) total responsibility of each point.
        weighted_residuals: (n, D) offset from each point to the mean of its matches, times `mass`.
        variance: σ² at which the E-step was evaluated.
    """

    coefficients: np.ndarray
    mass: np.ndarray
    weighted_residuals: np.ndarray
    variance: float


class CpdTransform(ABC):
    """A transform family. `regularization` is CPD's λ, the weight of the coefficients' squared norm."""

    regularization = 0.0

    @abstractmethod
    def evaluate_basis(self, points: np.ndarray) -> np.ndarray:
        """Return the (n, rank) values of the basis functions at (n, D) `points`."""

    def compute_displacements(self, points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return the (n, D) displacements of (n, D) `points` for (rank, D) `coefficients`."""
        return self.evaluate_basis(points) @ coefficients

    def solve_m_step(self, basis: SampledBasis, problem: MStepInput) -> np.ndarray:
        """Return the new (rank, D) coefficients.

        The system is solved for an update with a float64 gradient, so the float32 Gram matrix does not shift the
        fixed point of EM.
        """
        ridge = self.regularization * problem.variance
        gradient = basis.values.T @ problem.weighted_residuals - ridge * problem.coefficients
        values = basis.float32_values if problem.variance > MIN_FLOAT32_VARIANCE else basis.values
        weighted_values = values * np.sqrt(problem.mass).astype(values.dtype)[:, None]
        gram = (weighted_values.T @ weighted_values).astype(float)
        diagonal = gram.diagonal() * (1 + _DIAGONAL_INFLATION_EPSILONS * float(np.finfo(values.dtype).eps))
        np.fill_diagonal(gram, diagonal + max(ridge, _MIN_RIDGE_FRACTION * diagonal.sum(), MIN_DIVISOR))
        return problem.coefficients + np.linalg.solve(gram, gradient)


class CpdAffineTransform(CpdTransform):
    """A linear map and a translation."""

    @override
    def evaluate_basis(self, points: np.ndarray) -> np.ndarray:
        return np.c_[points, np.ones(len(points))]


class CpdRigidTransform(CpdAffineTransform):
    """A rotation and a translation, and an isotropic scale if `estimate_scale` is set."""

    def __init__(self, estimate_scale: bool) -> None:
        self._estimate_scale = estimate_scale

    @override
    def solve_m_step(self, basis: SampledBasis, problem: MStepInput) -> np.ndarray:
        residuals = problem.weighted_residuals / np.maximum(problem.mass, MIN_DIVISOR)[:, None]
        targets = basis.transform_points(problem.coefficients) + residuals
        linear, translation = fit_procrustes_transform(basis.points, targets, problem.mass, self._estimate_scale)
        return np.vstack([linear.T - np.eye(len(linear)), translation])


class CpdNonrigidTransform(CpdTransform):
    """A displacement field with a Gaussian-kernel prior of width `beta`, in a basis of at most `max_rank` functions."""

    def __init__(
        self, source: WeightedPointCloud, landmarks: np.ndarray, beta: float, regularization: float, max_rank: int
    ) -> None:
        support = source.downsample(min(beta / _SUPPORT_POINTS_PER_KERNEL_WIDTH, MAX_GRID_SPACING)).points
        self._kernel = KernelBasis(np.vstack([support, landmarks]), beta, max_rank)
        self.regularization = regularization

    @override
    def evaluate_basis(self, points: np.ndarray) -> np.ndarray:
        return self._kernel.evaluate(points)

    @override
    def compute_displacements(self, points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        return self._kernel.evaluate_combination(points, coefficients)
