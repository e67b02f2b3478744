"""Repeated, stratified cross-validation with folds grouped by patient."""

from collections.abc import Iterator

import numpy as np

from lashape.runtime.progress import ProgressCallback, ignore_progress
from lashape.statistics.prediction.features import PredictorInputs
from lashape.statistics.prediction.outcome import ClinicalOutcome
from lashape.statistics.prediction.risk_model import RiskModel

FOLD_COUNT = 5
# Averaging over this many partitions removes most of the dependence on the random seed.
REPEAT_COUNT = 5


def split_by_group(
    groups: np.ndarray, outcome: ClinicalOutcome, repeat_count: int = REPEAT_COUNT
) -> Iterator[np.ndarray]:
    """Yield the (S,) test mask of each fold of each repeat. The scans of one group are never separated.

    Folds are stratified by each group's events, because a fold's event rate is negatively correlated with that of its
    training set, which biases a pooled metric downwards.

    Args:
        groups: (S,) integer labels.
        outcome: The outcome of the S scans.
        repeat_count: The number of partitions into `FOLD_COUNT` folds.
    """
    labels, group_indices = np.unique(groups, return_inverse=True)
    strata = np.bincount(group_indices, 1.0 * outcome.events + outcome.events_by_horizon) / np.bincount(group_indices)
    rng = np.random.default_rng(0)
    for _ in range(repeat_count):
        # Dealing the groups to the folds in order of stratum balances strata of any size, even below FOLD_COUNT.
        folds = np.empty(len(labels), int)
        folds[np.lexsort((rng.random(len(labels)), strata))] = np.arange(len(labels)) % FOLD_COUNT
        for fold in range(FOLD_COUNT):
            yield folds[group_indices] == fold


def cross_validate(
    inputs: PredictorInputs,
    outcome: ClinicalOutcome,
    groups: np.ndarray,
    repeat_count: int = REPEAT_COUNT,
    progress: ProgressCallback = ignore_progress,
) -> tuple[np.ndarray, np.ndarray]:
    """Predict each scan from models that were fitted, with all their preprocessing, without its group.

    Args:
        inputs: The features of S scans.
        outcome: Their outcome.
        groups: (S,) integer labels that the scans of one patient share.
        repeat_count: The number of partitions to average over.
        progress: Called before each fold.

    Returns:
        The (S,) out-of-fold risks of the baseline model, and those of the model with the feature blocks.
    """
    risks = np.zeros((2, len(groups)))
    for fold, is_test in enumerate(split_by_group(groups, outcome, repeat_count)):
        progress("Cross-validating", fold, repeat_count * FOLD_COUNT)
        for model_risks, model_inputs in zip(risks, (PredictorInputs(inputs.baseline), inputs), strict=True):
            model = RiskModel.fit(model_inputs.select(~is_test), outcome.select(~is_test), groups[~is_test])
            model_risks[is_test] += model.predict_risks(model_inputs.select(is_test)) / repeat_count
    return risks[0], risks[1]
