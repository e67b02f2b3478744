"""The null distribution of the squared HC2 t statistic, under sign flips, permutations or a bootstrap.

Every outcome is resampled within the rows in which it was measured, so its pattern of missing values, its group sizes
and its design are the same in each resample as in the data. All outcomes share one set of random numbers, which
preserves their correlation for the maximum statistic.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from lashape.statistics.contrasts import Contrast
from lashape.statistics.least_squares import MissingnessPattern

# Statistics are computed in single precision, so two within this relative difference are a tie.
TIE_TOLERANCE = 1e-4
# A variance below this fraction of the outcome's own is single-precision rounding error.
_MIN_RELATIVE_VARIANCE = 1e-6
# Resamples are processed in batches of about this many statistics, which fit in the CPU cache.
_BATCH_SIZE = 200_000
# Beyond both limits, averaged over the outcomes, sign flips and permutations each understate the tail of t.
_MAX_SKEWNESS = 0.5
_MAX_VARIANCE_RATIO = 1.25
# With fewer degrees of freedom, many bootstrap samples have almost no variance, and their t is meaningless.
_MIN_BOOTSTRAP_DEGREES_OF_FREEDOM = 5


class ResamplingScheme(Enum):
    """How the null distribution is sampled, by what it assumes of the errors."""

    SIGN_FLIP = auto()  # Symmetric.
    PERMUTATION = auto()  # Exchangeable.
    BOOTSTRAP = auto()  # Neither, but it is only approximate, and conservative in small samples.


@dataclass(frozen=True, eq=False)
class NullDistribution:
    """Summary of a statistic for N outcomes over B resamples, of which the first is the observed data.

    Attributes:
        observed: (N,) the observed statistic, 0 for an outcome that is not estimable.
        exceedance_counts: (N,) the number of resamples that reach `observed`.
        maximum: (B,) the maximum over the outcomes.
        mean: (B,) the weighted mean over the outcomes.
    """

    observed: np.ndarray
    exceedance_counts: np.ndarray
    maximum: np.ndarray
    mean: np.ndarray


def compute_null_distribution(
    contrast: Contrast,
    patterns: list[MissingnessPattern],
    uniforms: np.ndarray,
    outcome_weights: np.ndarray,
    *,
    scheme: ResamplingScheme,
    resolution: float,
    equalize_tails: bool,
) -> NullDistribution:
    """Resample the residuals of one contrast.

    Args:
        contrast: The contrast, with P rows.
        patterns: Its estimable outcomes.
        uniforms: (B - 1, number of patients) uniform random numbers that determine the resamples.
        outcome_weights: (N,) weights of the outcomes in the mean statistic.
        scheme: How the rows are resampled.
        resolution: Standard deviation of one scan's measurement error, added to the observed one.
        equalize_tails: Whether to convert each t² to an approximate z² by its degrees of freedom. Without this, the
            heavy tails of outcomes with few measured rows would dominate the maximum.
    """
    resamples = _Resamples(uniforms[:, contrast.patients], contrast.design[:, 0])
    # A row is a weighted sum of scans, which scales the variance of their measurement error.
    added_variance = resolution**2 * float(contrast.weights.power(2).sum(1).mean())
    fractions = (outcome_weights / outcome_weights.sum()).astype(np.float32)
    observed = np.zeros(len(fractions), np.float32)
    exceedance_counts = np.zeros(len(fractions), int)
    maximum, mean = np.zeros((2, len(uniforms) + 1))
    for pattern in patterns:
        statistic = _SquaredT(pattern, added_variance)
        columns = pattern.columns
        resample = {
            ResamplingScheme.SIGN_FLIP: statistic.flip_signs,
            ResamplingScheme.PERMUTATION: statistic.permute_rows,
            ResamplingScheme.BOOTSTRAP: statistic.bootstrap_rows,
        }[scheme]
        for batch, values in resample(resamples):
            if equalize_tails:
                values = _convert_to_squared_z(values, pattern.design.degrees_of_freedom)
            if batch.start == 0:
                observed[columns] = values[0]
            exceedance_counts[columns] += np.count_nonzero(values >= observed[columns] * (1 - TIE_TOLERANCE), axis=0)
            np.maximum(maximum[batch], values.max(1), out=maximum[batch])
            mean[batch] += values @ fractions[columns]
    return NullDistribution(observed, np.maximum(exceedance_counts, 1), maximum, mean)


def is_skewed_and_heteroscedastic(contrast: Contrast, patterns: list[MissingnessPattern]) -> bool:
    """Return whether the residuals of `patterns` are skewed and also vary more at one end of the tested column."""
    is_upper = _split_at_mean(contrast.design[:, 0])
    skewnesses, log_variance_ratios = [], []
    for pattern in patterns:
        residuals, is_upper_row = pattern.residuals, is_upper[pattern.rows]
        if min(is_upper_row.sum(), (~is_upper_row).sum()) > _MIN_BOOTSTRAP_DEGREES_OF_FREEDOM:
            with np.errstate(divide="ignore", invalid="ignore"):
                skewnesses.append((residuals**3).mean(0) / (residuals**2).mean(0) ** 1.5)
                log_variance_ratios.append(np.log(residuals[is_upper_row].var(0) / residuals[~is_upper_row].var(0)))
    if not skewnesses:
        return False
    moments = np.array([np.concatenate(skewnesses), np.concatenate(log_variance_ratios)])
    skewness, log_variance_ratio = np.abs(np.nan_to_num(moments, posinf=0, neginf=0).mean(1))
    return bool(skewness > _MAX_SKEWNESS and log_variance_ratio > np.log(_MAX_VARIANCE_RATIO))


def _split_at_mean(tested: np.ndarray) -> np.ndarray:
    """Return the (P,) mask of the rows above the mean of `tested`, which for two groups is the second."""
    return tested > tested.mean()


def _convert_to_squared_z(squared_t: np.ndarray, degrees_of_freedom: float) -> np.ndarray:
    """Wallace's lower bound on the normal deviate that has the same tail probability as Student's t."""
    return np.float32(max(degrees_of_freedom - 0.5, 0.5)) * np.log1p(squared_t / np.float32(degrees_of_freedom))


@dataclass(frozen=True, eq=False)
class _Resamples:
    """B resamples of P rows from (B - 1, P) `uniforms`, after the identity. `tested` is the (P,) tested column."""

    uniforms: np.ndarray
    tested: np.ndarray

    @cached_property
    def tested_order(self) -> np.ndarray:
        """(P,) the indices that sort the rows by the tested column."""
        return np.argsort(self.tested, kind="stable")

    @cached_property
    def multiplicities(self) -> np.ndarray:
        """(B, P) how often each row is drawn, with replacement from its own half of the tested column."""
        counts = np.zeros(self.uniforms.shape, np.float32)
        is_upper = _split_at_mean(self.tested)
        for rows in (np.flatnonzero(is_upper), np.flatnonzero(~is_upper)):
            draws = rows[(self.uniforms[:, rows] * len(rows)).astype(int)]
            np.add.at(counts, (np.arange(len(counts))[:, None], draws), 1)
        return np.vstack([np.ones(len(self.tested), np.float32), counts])

    @cached_property
    def signs(self) -> np.ndarray:
        """(B, P) factors of +1 or -1."""
        return np.vstack([np.ones(self.uniforms.shape[1]), np.where(self.uniforms < 0.5, -1, 1)]).astype(np.float32)

    @cached_property
    def permutations(self) -> np.ndarray:
        """(B, P) the design row that each residual is assigned to."""
        return np.vstack([np.arange(self.uniforms.shape[1]), self.uniforms.argsort(1)])

    @cached_property
    def _sorted_sources(self) -> np.ndarray:
        """(B, P) the residual that is assigned to each design row, with the design rows in `tested_order`."""
        return self.permutations.argsort(1)[:, self.tested_order]

    def restrict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Restrict the permutations to m `rows`.

        The residuals keep their relative order along the sorted design. Two outcomes that differ in a few missing
        rows are then permuted almost alike.

        Returns:
            (m,) design rows and the (B, m) residuals assigned to them, both as indices into `rows`.
        """
        local_indices = np.full(len(self.tested_order), -1, np.int32)
        local_indices[rows] = np.arange(len(rows))
        targets = local_indices[self.tested_order]
        sources = local_indices.take(self._sorted_sources).ravel()
        return targets[targets >= 0], sources.compress(sources >= 0).reshape(-1, len(rows))


class _SquaredT:
    """The squared HC2 t statistic of one pattern's n outcomes in m rows, for any resample, by matrix products.

    With z a column of residuals, Q the design's basis and W the variance weights, the fit has the coordinates u = Q'z,
    of which the first is the effect. Its variance is z'Wz - u'(2 Q'W - Q'WQ Q')z.
    """

    def __init__(self, pattern: MissingnessPattern, added_variance: float) -> None:
        design = pattern.design
        basis = design.basis.astype(np.float32)
        weights = (design.variance_weights * (design.tested_residual @ design.tested_residual)).astype(np.float32)
        cross_terms = 2 * basis * weights[:, None] - basis @ ((basis.T * weights) @ basis)
        scales = np.sqrt((pattern.null_residuals**2).mean(0))
        scales[scales == 0] = 1
        self._pattern, self._scales = pattern, scales
        self._rows = pattern.rows
        self._weights = weights
        self._projections = np.hstack([basis, cross_terms]).T
        self._residuals = (pattern.null_residuals / scales).astype(np.float32)
        self._squared_residuals = self._residuals**2
        self._min_variance = (added_variance / scales**2 + _MIN_RELATIVE_VARIANCE).astype(np.float32)

    def flip_signs(self, resamples: _Resamples) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each batch of resamples with its (b, n) statistics."""
        signs = resamples.signs
        weighted_squares = self._weights @ self._squared_residuals
        if self._has_few_outcomes:
            projected = np.zeros((len(self._projections), signs.shape[1], self._residuals.shape[1]), np.float32)
            projected[:, self._rows] = self._projections[:, :, None] * self._residuals
            products = signs @ np.hstack(list(projected))
            products = products.reshape(len(signs), len(projected), -1).transpose(1, 0, 2)
            yield slice(0, len(signs)), self._compute(products, weighted_squares)
            return
        for batch in self._split(len(signs)):
            products = self._multiply(self._projections[:, None] * signs[batch, self._rows])
            yield batch, self._compute(products, weighted_squares)

    def permute_rows(self, resamples: _Resamples) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each batch of resamples with its (b, n) statistics."""
        permutations = resamples.permutations
        if len(self._rows) < permutations.shape[1]:
            targets, sources = resamples.restrict(self._rows)
            if self._has_few_outcomes:
                permuted = self._residuals.T.take(sources, axis=1)
                products = (permuted @ self._projections.T[targets]).T
                yield slice(0, len(sources)), self._compute(products, (permuted**2 @ self._weights[targets]).T)
                return
            permutations = np.empty_like(sources)
            np.put_along_axis(permutations, sources, targets, axis=1)
        for batch in self._split(len(permutations)):
            products = self._multiply(self._projections[:, permutations[batch]])
            yield batch, self._compute(products, self._weights[permutations[batch]] @ self._squared_residuals)

    def bootstrap_rows(self, resamples: _Resamples) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each batch of resamples with its (b, n) statistics, from the residuals of the full model."""
        yield (
            slice(0, 1),
            self._compute(self._multiply(self._projections[:, None]), self._weights @ self._squared_residuals),
        )
        if self._pattern.design.degrees_of_freedom < _MIN_BOOTSTRAP_DEGREES_OF_FREEDOM:
            return
        residuals = (self._pattern.residuals / self._scales).astype(np.float32)
        for batch in self._split(len(resamples.multiplicities), start=1):
            counts = resamples.multiplicities[batch, self._rows]
            products = (self._projections[:, None] * counts) @ residuals
            yield batch, self._compute(products, (counts * self._weights) @ residuals**2)

    @property
    def _has_few_outcomes(self) -> bool:
        """Whether resampling the residuals is cheaper than the equivalent resampling of the design."""
        return self._residuals.shape[1] <= len(self._projections)

    def _split(self, resample_count: int, start: int = 0) -> list[slice]:
        step = max(_BATCH_SIZE // max(self._residuals.shape), 1)
        return [slice(first, first + step) for first in range(start, resample_count, step)]

    def _multiply(self, projections: np.ndarray) -> np.ndarray:
        """Apply (2R, b, m) resampled projections to the residuals, giving (2R, b, n)."""
        return (projections.reshape(-1, len(self._rows)) @ self._residuals).reshape(*projections.shape[:2], -1)

    def _compute(self, products: np.ndarray, weighted_squares: np.ndarray) -> np.ndarray:
        coordinates, cross_terms = np.split(products, 2)
        variance = weighted_squares - np.einsum("kbn,kbn->bn", coordinates, cross_terms)
        return coordinates[0] ** 2 / (np.maximum(variance, 0) + self._min_variance)
