"""A linear model with permutation inference, corrected for multiple testing across a family of outcomes.

The residuals of the model without the tested variable are resampled (Freedman-Lane) in two ways. Permuting patients is
valid for exchangeable errors, however skewed. Flipping signs is valid for symmetric errors, however heteroscedastic.
Each p is the larger of the two, so it is valid if either assumption holds. Outcomes with missing values are also
bootstrapped if their residuals show that neither holds, as those of voltage maps may.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lashape.errors import InputError
from lashape.statistics.contrasts import Contrast, build_contrasts
from lashape.statistics.covariates import Covariates
from lashape.statistics.least_squares import CoefficientEstimate, estimate_coefficient
from lashape.statistics.null_distribution import (
    TIE_TOLERANCE,
    NullDistribution,
    ResamplingScheme,
    compute_null_distribution,
    is_skewed_and_heteroscedastic,
)

if TYPE_CHECKING:
    import pandas as pd

# With the observed data, this makes 2,000 resamples, so p has a resolution of 0.0005.
DEFAULT_PERMUTATION_COUNT = 1999
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class ContrastInference:
    """One contrast's effect on each of N outcomes. The arrays are (N,), and NaN where too few rows were measured.

    Attributes:
        contrast: What was compared, in which patients.
        effect: In the outcome's unit, for a level against the reference or for one unit of a numeric variable.
        low, high: The effect's 95% confidence interval, not corrected for multiple testing.
        t: The effect divided by its standard error.
        p: Corrected across the outcomes and across the contrasts of the same variable.
        p_uncorrected: For each outcome and contrast alone.
        p_overall: Of the global test that any outcome differs, sensitive to both focal and diffuse effects.
    """

    contrast: Contrast
    effect: np.ndarray
    low: np.ndarray
    high: np.ndarray
    t: np.ndarray
    p: np.ndarray
    p_uncorrected: np.ndarray
    p_overall: float

    def to_frame(self) -> "pd.DataFrame":
        """Return the arrays as columns, with a row per outcome."""
        import pandas as pd

        return pd.DataFrame(
            {name: getattr(self, name) for name in ("effect", "low", "high", "t", "p", "p_uncorrected")}
        )

    def __repr__(self) -> str:
        return f"ContrastInference({self.contrast.label!r}, {len(self.p)} outcomes, p_overall={self.p_overall:.3g})"


def permuted_regression(
    tested: ArrayLike,
    outcomes: ArrayLike,
    confounds: ArrayLike | None = None,
    *,
    patients: Sequence[Hashable] | None = None,
    by: ArrayLike | None = None,
    permutations: int = DEFAULT_PERMUTATION_COUNT,
    seed: int = 0,
) -> list[ContrastInference]:
    """Test one variable against many outcomes. The rows of all arguments must be in the same order.

    Args:
        tested: (S,) numbers or group labels. NaN or None omits a scan.
        outcomes: (S, N) or (S,) values, NaN where not measured.
        confounds: (S, C) or (S,) numbers to adjust for. An intercept is always included.
        patients: (S,) labels that the scans of one patient share.
        by: (S,) a second variable, such as time. Its interaction with `tested` is then tested.
        permutations: The number of permutations, and of sign flips.
        seed: Seed of the random number generator.

    Returns:
        One result for each level after the reference level, or one for a numeric variable.

    >>> group = ["control"] * 5 + ["case"] * 5
    >>> [result] = permuted_regression(group, [1, 2, 3, 2, 2, 6, 7, 8, 7, 7])
    >>> result.contrast.label, result.effect.round(6), bool(result.p[0] < 0.05)
    ('case minus control', array([5.]), True)
    """
    _check_row_order(tested, outcomes, confounds, patients, by)
    values = _to_float_matrix("outcomes", outcomes)
    columns = {"tested": np.asarray(tested, object)}
    if by is not None:
        columns["by"] = np.asarray(by, object)
    term = list(columns)
    if confounds is not None:
        for number, confound in enumerate(_to_float_matrix("confounds", confounds).T, start=1):
            columns[f"confound {number}"] = confound
    adjusted = [name for name in columns if name not in term]
    if patients is not None:
        columns["patient"] = np.asarray(patients, object)
    ids = [f"row {index}" for index in range(len(values))]
    contrasts, diagnostics = build_contrasts(Covariates.from_columns(ids, columns, [":".join(term)], adjusted), term)
    if not contrasts:
        error = InputError("statistics.nothing_testable", "No contrast of `tested` is estimable.")
        raise InputError.from_diagnostic(replace(error.diagnostic, causes=tuple(diagnostics)))
    return infer_contrasts(contrasts, values, permutations=permutations, seed=seed)


def infer_contrasts(
    contrasts: Sequence[Contrast],
    outcomes: np.ndarray,
    *,
    outcome_weights: np.ndarray | None = None,
    resolution: float = 0.0,
    permutations: int = DEFAULT_PERMUTATION_COUNT,
    seed: int = 0,
) -> list[ContrastInference]:
    """Test the contrasts of one variable on a family of outcomes.

    Args:
        contrasts: The contrasts, over S scans.
        outcomes: (S, N) values, NaN where not measured.
        outcome_weights: (N,) weights in the global test, equal by default.
        resolution: A standard deviation in the outcomes' unit that is added in quadrature to the observed one, so that
            a consistent effect below the measurement's resolution is not significant.
        permutations: The number of permutations, and of sign flips.
        seed: Seed of the random number generator.

    Returns:
        One result per contrast.
    """
    weights = np.ones(outcomes.shape[1]) if outcome_weights is None else outcome_weights
    estimates = [estimate_coefficient(contrast.design, contrast.reduce_scans(outcomes)) for contrast in contrasts]
    equalize_tails = any(len(estimate.patterns) > 1 for estimate in estimates)
    # One random number per patient, so that contrasts on different subsets of patients are resampled consistently.
    patient_count = 1 + max(contrast.patients.max() for contrast in contrasts)
    uniforms = np.random.default_rng(seed).random((permutations, patient_count))
    p_values_by_scheme = []
    for scheme in _select_schemes(contrasts, estimates):
        distributions = [
            compute_null_distribution(
                contrast,
                estimate.patterns,
                uniforms,
                weights,
                scheme=scheme,
                resolution=resolution,
                equalize_tails=equalize_tails,
            )
            for contrast, estimate in zip(contrasts, estimates, strict=True)
        ]
        p_values_by_scheme.append(_compute_p_values(distributions))
    corrected, uncorrected, overall = (np.max(kind, axis=0) for kind in zip(*p_values_by_scheme, strict=True))

    results = []
    for index, (contrast, estimate) in enumerate(zip(contrasts, estimates, strict=True)):
        min_p = np.where(np.isnan(estimate.effect), np.nan, contrast.min_p_value)
        with np.errstate(divide="ignore", invalid="ignore"):
            t = estimate.effect / estimate.standard_error
        p, p_uncorrected = np.maximum(corrected[index], min_p), np.maximum(uncorrected[index], min_p)
        p_overall = max(float(overall[index]), contrast.min_p_value) if estimate.patterns else np.nan
        results.append(
            ContrastInference(contrast, estimate.effect, estimate.low, estimate.high, t, p, p_uncorrected, p_overall)
        )
    return results


def format_p_value(p: float) -> str:
    """Format `p` with its relational operator, to follow "p" in a sentence.

    >>> format_p_value(0.0005), format_p_value(0.0462), format_p_value(0.31)
    ('< 0.001', '= 0.046', '= 0.31')
    """
    if np.isnan(p):
        return "unknown"
    if p < 0.001:
        return "< 0.001"
    if p > 0.99:
        return "> 0.99"
    return f"= {p:.3f}" if p < 0.1 else f"= {p:.2f}"


def _select_schemes(contrasts: Sequence[Contrast], estimates: Sequence[CoefficientEstimate]) -> list[ResamplingScheme]:
    if not all(contrast.is_permutable for contrast in contrasts):
        return [ResamplingScheme.SIGN_FLIP]
    needs_bootstrap = any(
        is_skewed_and_heteroscedastic(contrast, estimate.patterns)
        for contrast, estimate in zip(contrasts, estimates, strict=True)
    )
    return list(ResamplingScheme) if needs_bootstrap else [ResamplingScheme.SIGN_FLIP, ResamplingScheme.PERMUTATION]


def _check_row_order(*arguments: object) -> None:
    """Reject pandas arguments that have the same index labels in different orders."""
    indices = [list(argument.index) for argument in arguments if hasattr(argument, "iloc")]  # type: ignore[attr-defined]
    if any(index != indices[0] and set(index) == set(indices[0]) for index in indices):
        raise InputError(
            "statistics.row_order_mismatch",
            "The pandas arguments have their index labels in different orders, but rows are matched by position.",
            action="Reindex them to one order.",
        )


def _to_float_matrix(name: str, values: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(values, float)
        return array.reshape(len(array), -1)
    except (TypeError, ValueError):
        template = "`{name}` must be an array of numbers with one row per scan, not this {type_name}."
        raise InputError("statistics.not_numeric", template, name=name, type_name=type(values).__name__) from None


def _compute_p_values(distributions: Sequence[NullDistribution]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the max-statistic p (C, N), the uncorrected p (C, N) and the global p (C,) of C contrasts.

    The global statistic is the smaller of the p values of the maximum and of the mean, calibrated by its own null
    distribution.
    """
    maximum = np.max([distribution.maximum for distribution in distributions], axis=0)
    mean = np.max([distribution.mean for distribution in distributions], axis=0)
    null_min_p = np.minimum(_compute_exceedance(maximum, maximum), _compute_exceedance(mean, mean))
    corrected, uncorrected, overall = [], [], []
    for distribution in distributions:
        corrected.append(_compute_exceedance(maximum, distribution.observed))
        uncorrected.append(distribution.exceedance_counts / len(maximum))
        maximum_p = _compute_exceedance(maximum, distribution.maximum[:1])[0]
        mean_p = _compute_exceedance(mean, distribution.mean[:1])[0]
        overall.append(np.mean(null_min_p <= min(maximum_p, mean_p)))
    return np.array(corrected), np.array(uncorrected), np.array(overall)


def _compute_exceedance(samples: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the fraction of `samples` that reach each of `values`, and at least one sample's worth."""
    below_counts = np.searchsorted(np.sort(samples), values * (1 - TIE_TOLERANCE))
    return np.maximum(len(samples) - below_counts, 1) / len(samples)
