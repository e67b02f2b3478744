"""Low-rank approximation of CPD's Gaussian kernel by pivoted Cholesky factorisation."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

# Factorisation stops once the residual diagonal of the kernel matrix, initially 1, is below this everywhere.
_RESIDUAL_TOLERANCE = 3e-6


class KernelBasis:
    """Basis functions f with f(a) · f(b) ≈ exp(-|a - b|² / 2β²), defined everywhere by the Nyström extension.

    Args:
        points: (n, D) points on which the approximation must hold.
        beta: Kernel width, in the unit of `points`.
        max_rank: Maximum number of basis functions.
    """

    def __init__(self, points: np.ndarray, beta: float, max_rank: int) -> None:
        self._beta = beta
        factor = np.zeros((min(max_rank, len(points)), len(points)))
        residual = np.ones(len(points))
        pivots: list[int] = []
        coordinates = np.ascontiguousarray(points.T)
        pivot = int(np.argmin((points**2).sum(1)))
        while len(pivots) < len(factor) and residual[pivot] > _RESIDUAL_TOLERANCE:
            rank = len(pivots)
            kernel = np.exp(((coordinates - coordinates[:, [pivot]]) ** 2).sum(0) / (-2 * beta**2))
            factor[rank] = (kernel - factor[:rank, pivot] @ factor[:rank]) / np.sqrt(residual[pivot])
            residual -= factor[rank] ** 2
            pivots.append(pivot)
            pivot = int(residual.argmax())
        self._pivot_points = points[pivots]
        self._inverse_factor = solve_triangular(factor[: len(pivots), pivots], np.eye(len(pivots)), check_finite=False)

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """Return the (n, rank) values of the basis functions at (n, D) `points`."""
        return (self._inverse_factor.T @ self._compute_kernel(points)).T

    def evaluate_combination(self, points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return `evaluate(points) @ coefficients` for (rank, D) `coefficients`, without forming the basis."""
        return self._compute_kernel(points).T @ (self._inverse_factor @ coefficients)

    def _compute_kernel(self, points: np.ndarray) -> np.ndarray:
        kernel = cdist(self._pivot_points, points, "sqeuclidean")
        kernel /= -2 * self._beta**2
        return np.exp(kernel, out=kernel)
