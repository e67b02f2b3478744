"""One coefficient of a linear model, with a heteroscedasticity-consistent confidence interval."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import stdtrit

CONFIDENCE_LEVEL = 0.95
# A relative singular value, residual or 1 - leverage below this is rounding error.
_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class FactoredDesign:
    """The outcome-independent part of the least-squares estimate of a (P, K) design's first coefficient.

    Attributes:
        confound_basis: (P, R - 1) orthonormal basis of the other columns, for a design of rank R.
        tested_residual: (P,) the first column, orthogonalised against the others.
        variance_weights: (P,) weights on the squared residuals that give the coefficient's HC2 sandwich variance,
            which for two groups is Welch's.
    """

    confound_basis: np.ndarray
    tested_residual: np.ndarray
    variance_weights: np.ndarray

    @classmethod
    def from_matrix(cls, design: np.ndarray) -> Self | None:
        """Factor a (P, K) `design`. Return None if its first coefficient, or the variance of that, is not estimable."""
        if len(design) < 2:
            return None
        confound_basis = compute_orthonormal_basis(design[:, 1:])
        tested_residual = design[:, 0] - confound_basis @ (confound_basis.T @ design[:, 0])
        sum_of_squares = tested_residual @ tested_residual
        if sum_of_squares <= _TOLERANCE**2 * (design[:, 0] @ design[:, 0]):
            return None
        tested_leverage = tested_residual**2 / sum_of_squares
        residual_leverage = 1 - tested_leverage - (confound_basis**2).sum(1)
        if np.any((residual_leverage < _TOLERANCE) & (tested_leverage > _TOLERANCE)):
            return None
        variance_weights = tested_leverage / sum_of_squares / np.maximum(residual_leverage, _TOLERANCE)
        return cls(confound_basis, tested_residual, variance_weights)

    @cached_property
    def basis(self) -> np.ndarray:
        """(P, R) orthonormal basis of the design, starting with the normalised `tested_residual`."""
        return np.column_stack([self.tested_residual / np.linalg.norm(self.tested_residual), self.confound_basis])

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite degrees of freedom of the variance estimate."""
        basis, weights = self.basis, self.variance_weights
        leverage = (basis**2).sum(1)
        variance = weights**2 @ (1 - 2 * leverage) + (((basis.T * weights) @ basis) ** 2).sum()
        return float((weights @ (1 - leverage)) ** 2 / variance)


@dataclass(frozen=True, eq=False)
class MissingnessPattern:
    """The n outcomes that were measured in the same m rows.

    Attributes:
        rows: (m,) row indices.
        columns: (n,) outcome indices.
        design: The design restricted to `rows`.
        null_residuals: (m, n) residuals of the model without the tested column.
    """

    rows: np.ndarray
    columns: np.ndarray
    design: FactoredDesign
    null_residuals: np.ndarray

    @property
    def residuals(self) -> np.ndarray:
        """(m, n) residuals of the full model."""
        tested = self.design.basis[:, :1]
        return self.null_residuals - tested @ (tested.T @ self.null_residuals)


@dataclass(frozen=True, eq=False)
class CoefficientEstimate:
    """The tested coefficient for each of N outcomes.

    Attributes:
        effect, standard_error, low, high: (N,) in the outcome's unit, NaN where not estimable. `low` and `high` bound
            the 95% confidence interval.
        patterns: The estimable outcomes, grouped by the rows in which they were measured.
    """

    effect: np.ndarray
    standard_error: np.ndarray
    low: np.ndarray
    high: np.ndarray
    patterns: list[MissingnessPattern]


def estimate_coefficient(design: np.ndarray, outcomes: np.ndarray) -> CoefficientEstimate:
    """Fit each outcome by least squares, on the rows where it is not NaN.

    Args:
        design: (P, K) matrix whose first column is tested.
        outcomes: (P, N) values.

    >>> design = np.array([[0.0, 1], [0, 1], [1, 1], [1, 1]])
    >>> estimate_coefficient(design, np.array([[1.0], [3], [6], [8]])).effect
    array([5.])
    """
    effect, standard_error, margin = np.full((3, outcomes.shape[1]), np.nan)
    patterns = []
    for rows, columns in _group_by_missingness(outcomes):
        factored = FactoredDesign.from_matrix(design[rows])
        if factored is None:
            continue
        tested, confound_basis = factored.tested_residual, factored.confound_basis
        null_residuals = outcomes[np.ix_(rows, columns)]
        magnitudes = np.abs(null_residuals).max(0)
        null_residuals -= confound_basis @ (confound_basis.T @ null_residuals)
        null_residuals[:, np.abs(null_residuals).max(0) < _TOLERANCE * magnitudes] = 0
        patterns.append(MissingnessPattern(rows, columns, factored, null_residuals))
        effect[columns] = tested @ null_residuals / (tested @ tested)
        standard_error[columns] = np.sqrt(factored.variance_weights @ patterns[-1].residuals ** 2)
        margin[columns] = stdtrit(factored.degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2) * standard_error[columns]
    return CoefficientEstimate(effect, standard_error, effect - margin, effect + margin, patterns)


def compute_orthonormal_basis(columns: np.ndarray) -> np.ndarray:
    """Return a (P, rank) orthonormal basis of the span of (P, K) `columns`, independent of their units."""
    norms = np.linalg.norm(columns, axis=0)
    if not norms.any():
        return np.zeros((len(columns), 0))
    basis, singular_values, _ = np.linalg.svd(columns[:, norms > 0] / norms[norms > 0], full_matrices=False)
    return basis[:, singular_values > _TOLERANCE]


def _group_by_missingness(outcomes: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the row indices and column indices of each distinct pattern of finite values."""
    is_measured = np.isfinite(outcomes)
    groups: dict[bytes, list[int]] = {}
    for column, pattern in enumerate(np.packbits(is_measured, axis=0).T):
        groups.setdefault(pattern.tobytes(), []).append(column)
    return [(np.flatnonzero(is_measured[:, columns[0]]), np.array(columns)) for columns in groups.values()]
