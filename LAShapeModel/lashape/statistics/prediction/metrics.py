"""Discrimination and calibration of predicted risks, with intervals from a bootstrap over patients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit, ndtri

from lashape.statistics.least_squares import CONFIDENCE_LEVEL
from lashape.statistics.prediction.estimators import fit_penalized_model
from lashape.statistics.prediction.outcome import ClinicalOutcome, merge_repeated_rows

BOOTSTRAP_COUNT = 2000
# The values of `PerformanceRow.model`.
BASELINE_MODEL = "baseline"
SHAPE_MODEL = "shape"
MODEL_DIFFERENCE = "difference"
# The values of `PerformanceRow.metric`.
AUC = "auc"
C_INDEX = "c_index"
BRIER_SCORE = "brier"
OBSERVED_EXPECTED_RATIO = "observed_expected_ratio"
CALIBRATION_SLOPE = "calibration_slope"

_CHANCE_CONCORDANCE = 0.5
# Pairs are compared for this many cases at a time, which bounds the memory.
_CASES_PER_BATCH = 256
# Risks are clipped this far from 0 and 1 before a link function is applied.
_RISK_EPSILON = 1e-12
# Keeps the calibration slope finite for separable classes, and changes it by under 0.1% otherwise.
_CALIBRATION_PENALTY = 1e-3


@dataclass(frozen=True)
class PerformanceRow:
    """A row of performance.csv: one `metric` of one `model`, with its 95% confidence interval."""

    model: str
    metric: str
    value: float
    ci_low: float
    ci_high: float


def evaluate_risks(
    baseline_risks: np.ndarray,
    shape_risks: np.ndarray,
    outcome: ClinicalOutcome,
    patients: np.ndarray,
    groups: np.ndarray,
) -> list[PerformanceRow]:
    """Evaluate two models' predictions and their paired difference, shape minus baseline.

    Args:
        baseline_risks: (S,) the baseline model's probabilities of the event.
        shape_risks: (S,) those of the model with shape.
        outcome: The observed outcome.
        patients: (S,) non-negative patient indices. The scans of one patient have a total weight of 1.
        groups: (S,) labels of the units that the bootstrap resamples: the patients, or unions of them.

    Returns:
        The rows, starting with the AUC or C-index of the baseline, the shape model and the difference.
    """
    weights = _draw_bootstrap_weights(groups) / np.bincount(patients)[patients]
    status_weights = weights * outcome.compute_censoring_weights()
    events = outcome.events_by_horizon
    risks_by_model = {BASELINE_MODEL: baseline_risks, SHAPE_MODEL: shape_risks}
    with np.errstate(divide="ignore", invalid="ignore"):
        samples = {
            AUC if outcome.times is None else C_INDEX: [
                compute_concordance(risks, outcome, weights) for risks in risks_by_model.values()
            ],
            BRIER_SCORE: [
                status_weights @ (events - risks) ** 2 / status_weights.sum(1) for risks in risks_by_model.values()
            ],
        }
        observed_rates = status_weights @ events / status_weights.sum(1)
        ratios = {model: observed_rates * weights.sum(1) / (weights @ risks) for model, risks in risks_by_model.items()}
    rows = []
    for metric, (baseline, shape) in samples.items():
        by_model = {BASELINE_MODEL: baseline, SHAPE_MODEL: shape, MODEL_DIFFERENCE: shape - baseline}
        rows += [_summarize_bootstrap(model, metric, values) for model, values in by_model.items()]
    rows += [_summarize_bootstrap(model, OBSERVED_EXPECTED_RATIO, values) for model, values in ratios.items()]
    rows += [_fit_calibration_slope(model, risks, outcome, groups) for model, risks in risks_by_model.items()]
    return rows


def has_added_value(rows: Sequence[PerformanceRow]) -> bool:
    """Return whether the shape model discriminates significantly better than both the baseline and chance.

    The second condition matters in small samples, where an uninformative baseline cross-validates below chance.

    >>> lows = {"baseline": 0.0, "shape": 0.4, "difference": 0.1}
    >>> has_added_value([PerformanceRow(model, "auc", low + 0.3, low, low + 0.6) for model, low in lows.items()])
    False
    """
    lower_limits = {row.model: row.ci_low for row in rows if row.metric in (AUC, C_INDEX)}
    return lower_limits[MODEL_DIFFERENCE] > 0 and lower_limits[SHAPE_MODEL] > _CHANCE_CONCORDANCE


def compute_concordance(risks: np.ndarray, outcome: ClinicalOutcome, weights: np.ndarray) -> np.ndarray:
    """Compute the AUC of a binary outcome, or Harrell's C of a censored one, for B weightings at once.

    A case is comparable with every subject known to be event-free at the case's event. Tied risks count as half.

    Args:
        risks: (S,) predicted risks.
        outcome: The observed outcome.
        weights: (B, S) subject weights.

    Returns:
        (B,) the weighted fraction of comparable pairs in which the case has the higher risk.

    >>> outcome = ClinicalOutcome(np.array([True, True, False, False]))
    >>> compute_concordance(np.array([0.9, 0.4, 0.5, 0.1]), outcome, np.ones((1, 4)))
    array([0.75])
    """
    times = np.zeros(len(risks)) if outcome.times is None else outcome.times
    case_indices = np.flatnonzero(outcome.events)
    concordant, comparable = np.zeros((2, len(weights)))
    for start in range(0, len(case_indices), _CASES_PER_BATCH):
        cases = case_indices[start : start + _CASES_PER_BATCH]
        is_comparable = (times[cases, None] < times) | ((times[cases, None] == times) & ~outcome.events)
        credits = is_comparable * (1 + np.sign(risks[cases, None] - risks)) / 2
        concordant += ((weights @ credits.T) * weights[:, cases]).sum(1)
        comparable += ((weights @ is_comparable.T) * weights[:, cases]).sum(1)
    return concordant / comparable


def _draw_bootstrap_weights(groups: np.ndarray) -> np.ndarray:
    """Return (1 + BOOTSTRAP_COUNT, S) multiplicities: all ones, then each resample of the groups."""
    labels, indices = np.unique(groups, return_inverse=True)
    counts = np.random.default_rng(0).multinomial(len(labels), np.full(len(labels), 1 / len(labels)), BOOTSTRAP_COUNT)
    return np.vstack([np.ones(len(labels)), counts])[:, indices]


def _summarize_bootstrap(model: str, metric: str, values: np.ndarray) -> PerformanceRow:
    """`values[0]` is the estimate. A resample in which the metric is undefined is skipped."""
    resampled = values[1:][np.isfinite(values[1:])]
    quantiles = [(1 - CONFIDENCE_LEVEL) / 2, (1 + CONFIDENCE_LEVEL) / 2]
    low, high = np.quantile(resampled, quantiles) if len(resampled) else (np.nan, np.nan)
    return PerformanceRow(model, metric, float(values[0]), float(low), float(high))


def _fit_calibration_slope(
    model: str, risks: np.ndarray, outcome: ClinicalOutcome, groups: np.ndarray
) -> PerformanceRow:
    """Regress the outcome on the linear predictor, with a Wald interval. A slope below 1 means overconfident risks."""
    risks = np.clip(risks, _RISK_EPSILON, 1 - _RISK_EPSILON)
    linear_predictor = logit(risks) if outcome.times is None else np.log(-np.log1p(-risks))
    features, merged_outcome = merge_repeated_rows(linear_predictor[:, None], outcome, groups)
    fit = fit_penalized_model(features - features.mean(), merged_outcome, np.array([_CALIBRATION_PENALTY]))
    slope = float(fit.coefficients[0])
    margin = float(ndtri((1 + CONFIDENCE_LEVEL) / 2) * np.sqrt(fit.covariance[0, 0]))
    return PerformanceRow(model, CALIBRATION_SLOPE, slope, slope - margin, slope + margin)
