"""CPD's E-step in linear memory. Each block of target points is evaluated against nearby source points only."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from lashape.registration.cpd.point_cloud import WeightedPointCloud, partition_into_blocks

# Below this variance, in squared RMS radii, float32 cannot resolve the exponents.
MIN_FLOAT32_VARIANCE = 2e-4
# Lower bound of a divisor that may be zero.
MIN_DIVISOR = 1e-300
# Target points per block. Smaller blocks skip more source points, but each block has a fixed numpy overhead.
_MIN_BLOCK_SIZE = 128
# Blocks whose neighbours are found in one product, which keeps memory linear.
_BLOCK_CHUNK_SIZE = 32
# A source point is skipped if its term is below exp(-cutoff) times the nearest one's for every point of the block.
_EXPONENT_CUTOFF = 2.0
# Exponents are clamped to this magnitude, which avoids both overflow and slow subnormal numbers in float32.
_MAX_EXPONENT = 60.0
# A target point's sum of Gaussian terms outside this range has been affected by clamping or overflow.
_MIN_TERM_SUM = 1e-18
_MAX_TERM_SUM = 1e24
# Schraudolph's exponential (1999): the integer `a x + b`, read as the bits of a float32, is within 3% of exp(x). It is
# faster than np.exp, and its error averages out over the terms of a cloud with at least this many points.
_MIN_APPROXIMATED_POINT_COUNT = 300
_BITS_PER_EXPONENT = 2**23 / math.log(2)
_FLOAT32_ONE_BITS = 2**23 * (127 - 0.057)
_BIT_RANGE = tuple(np.float32(_FLOAT32_ONE_BITS + sign * _MAX_EXPONENT * _BITS_PER_EXPONENT) for sign in (-1, 1))


@dataclass(frozen=True)
class SufficientStatistics:
    """Sums of the responsibilities P over the target points x, for M source points.

    Attributes:
        mass: (M,) Σn P, which is P1 in the paper.
        first_moment: (M, D) Σn P x, which is PX.
        second_moment: Σmn P |x|².
    """

    mass: np.ndarray
    first_moment: np.ndarray
    second_moment: float


class ExpectationStep:
    """The E-step against a fixed `target`.

    Each target point's squared distance to the source is carried from one call to the next. It normalises the
    exponents and bounds the search radius, so that a k-d tree is needed only on the first call or after a large step.
    """

    def __init__(self, target: WeightedPointCloud) -> None:
        blocks = partition_into_blocks(target.points, max(_MIN_BLOCK_SIZE, int(len(target.points) ** 0.5)))
        order = np.concatenate(blocks)
        sizes = np.array([len(block) for block in blocks])
        self._points = target.points[order]
        self._weights = target.weights[order]
        self._block_starts = np.cumsum(sizes) - sizes
        self._blocks = [slice(start, start + size) for start, size in zip(self._block_starts, sizes, strict=True)]
        self._block_centres = np.add.reduceat(self._points, self._block_starts) / sizes[:, None]
        self._centre_distances = np.linalg.norm(self._points - np.repeat(self._block_centres, sizes, axis=0), axis=1)
        self._squared_norms = (self._points**2).sum(1)
        self._weighted_points = np.vstack([self._points.T * self._weights, self._weights])
        self._squared_distances: np.ndarray | None = None

    def compute_statistics(
        self, source: WeightedPointCloud, variance: float, outlier_term: float
    ) -> SufficientStatistics:
        """Compute the sums of responsibilities that the M-step needs.

        Args:
            source: The M mixture centroids at their current positions.
            variance: σ² of each mixture component.
            outlier_term: The uniform term in the denominator of the responsibilities.
        """
        if self._squared_distances is not None:
            with np.errstate(all="ignore"):
                statistics = self._accumulate(source, variance, outlier_term, self._squared_distances)
            if statistics:
                return statistics
        exact_squared_distances = cKDTree(source.points, balanced_tree=False).query(self._points)[0] ** 2
        statistics = self._accumulate(source, variance, outlier_term, exact_squared_distances)
        assert statistics, "exact distances keep every exponent in range"
        return statistics

    def _accumulate(
        self, source: WeightedPointCloud, variance: float, outlier_term: float, squared_distances: np.ndarray
    ) -> SufficientStatistics | None:
        """Return None if the estimated `squared_distances` are too inaccurate to keep the exponents in range."""
        dtype: Any = np.float32 if variance > MIN_FLOAT32_VARIANCE else np.float64
        # A source point y is lifted to (y, -|y|²/2), so that its product with (x, 1) is (|x|² - |x - y|²)/2.
        lifted = np.vstack([source.points.T, np.einsum("ij,ij->i", source.points, source.points) / -2])
        rows, columns = self._factor_exponents(lifted, source.weights, variance, squared_distances, dtype)
        exponentiate = _compute_exp
        if dtype is np.float32 and len(rows) >= _MIN_APPROXIMATED_POINT_COUNT:
            exponentiate = _interpret_as_float_bits
            columns[:, -2] += _FLOAT32_ONE_BITS / _BITS_PER_EXPONENT
            columns *= _BITS_PER_EXPONENT
        outlier_terms = np.zeros(len(rows), dtype)
        if outlier_term:
            exponents = np.log(outlier_term / source.weights.mean()) + squared_distances / (2 * variance)
            outlier_terms[:] = np.exp(np.minimum(exponents, _MAX_EXPONENT))
        weighted_points = self._weighted_points.astype(dtype)
        term_sums = np.empty(len(rows), dtype)
        ones = np.ones(len(columns), dtype)
        neighbours = self._find_block_neighbours(lifted.astype(dtype), variance, squared_distances)
        block_moments = []
        for block, source_indices in zip(self._blocks, neighbours, strict=True):
            terms = exponentiate(rows[block] @ columns.take(source_indices, 0).T)
            block_sums = np.matmul(terms, ones[: len(source_indices)], out=term_sums[block])
            block_moments.append((weighted_points[:, block] / (block_sums + outlier_terms[block])) @ terms)
        if not _MIN_TERM_SUM < term_sums.min() <= term_sums.max() < _MAX_TERM_SUM:
            return None
        self._squared_distances = np.maximum(squared_distances - 2 * variance * np.log(term_sums), 0)
        indices = np.concatenate(neighbours)
        moments = np.array([np.bincount(indices, row, len(columns)) for row in np.concatenate(block_moments, axis=1)])
        second_moment = float(self._weights * term_sums / (term_sums + outlier_terms) @ self._squared_norms)
        return SufficientStatistics(moments[-1], moments[:-1].T, second_moment)

    def _factor_exponents(
        self, lifted: np.ndarray, weights: np.ndarray, variance: float, squared_distances: np.ndarray, dtype: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `rows` and `columns` such that `rows @ columns.T` holds the exponents of the weighted Gaussians.

        Each row is offset by its squared distance to the source, so that its largest term is near 1.
        """
        dimension = len(lifted) - 1
        rows = np.ones((dimension + 2, len(squared_distances)), dtype)
        rows[:dimension] = self._points.T
        rows[-1] = (squared_distances - self._squared_norms) / (2 * variance)
        columns = np.ones((dimension + 2, len(weights)), dtype)
        columns[:dimension] = lifted[:dimension] / variance
        columns[-2] = np.log(weights / weights.mean()) + lifted[-1] / variance
        return rows.T, np.ascontiguousarray(columns.T)

    def _find_block_neighbours(
        self, lifted: np.ndarray, variance: float, squared_distances: np.ndarray
    ) -> list[np.ndarray]:
        """Return, per block, the indices of the source points within the cutoff of any of its points."""
        point_radii = self._centre_distances + np.sqrt(squared_distances + 2 * _EXPONENT_CUTOFF * variance)
        radii = np.maximum.reduceat(point_radii, self._block_starts)
        thresholds = (((self._block_centres**2).sum(1) - radii**2) / 2).astype(lifted.dtype)
        chunks = (slice(start, start + _BLOCK_CHUNK_SIZE) for start in range(0, len(radii), _BLOCK_CHUNK_SIZE))
        centres = np.column_stack([self._block_centres, np.ones(len(radii))]).astype(lifted.dtype)
        return [row.nonzero()[0] for chunk in chunks for row in centres[chunk] @ lifted >= thresholds[chunk, None]]


def _compute_exp(values: np.ndarray) -> np.ndarray:
    return np.exp(values.clip(-_MAX_EXPONENT, _MAX_EXPONENT, out=values), out=values)


def _interpret_as_float_bits(values: np.ndarray) -> np.ndarray:
    return values.clip(*_BIT_RANGE, out=values).astype(np.int32).view(np.float32)
