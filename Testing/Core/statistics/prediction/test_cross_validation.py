from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from lashape.statistics.prediction.cross_validation import cross_validate, split_by_group
from lashape.statistics.prediction.features import BlockTransform, FeatureBlock, PredictorInputs
from lashape.statistics.prediction.outcome import ClinicalOutcome
from lashape.statistics.prediction.risk_model import RiskModel


def make_inputs(rng, count=40):
    blocks = {
        "field": FeatureBlock(rng.normal(size=(count, 15)), is_field=True),
        "table": FeatureBlock(np.where(rng.random((count, 4)) < 0.05, np.nan, rng.normal(size=(count, 4))), False),
    }
    return PredictorInputs(rng.normal(45, 4, (count, 1)), blocks)


@given(st.lists(st.integers(1, 4), min_size=10, max_size=30))
def test_folds_partition_the_groups_and_balance_the_events(scan_counts):
    groups = 7 * np.repeat(np.arange(len(scan_counts)), scan_counts)
    folds = np.array(list(split_by_group(groups, ClinicalOutcome(groups % 2 == 0), repeat_count=1)))
    assert (folds.sum(0) == 1).all()
    for is_test in folds:
        assert set(groups[is_test]).isdisjoint(groups[~is_test])
    assert np.ptp([len(set(groups[is_test & (groups % 2 == 0)])) for is_test in folds]) <= 1


def test_prediction_does_not_depend_on_the_other_subjects_of_its_test_fold():
    rng = np.random.default_rng(0)
    inputs, outcome, groups = make_inputs(rng), ClinicalOutcome(np.arange(40) % 2 == 0), np.arange(40)
    inputs.blocks["field"].values[:, :5] += outcome.events[:, None]
    _, expected = cross_validate(inputs, outcome, groups, repeat_count=1)
    subject, *others = np.flatnonzero(next(split_by_group(groups, outcome)))
    for values in (inputs.baseline, *(block.values for block in inputs.blocks.values())):
        values[others] = 100 * rng.normal(size=values[others].shape)
    _, actual = cross_validate(inputs, outcome, groups, repeat_count=1)
    assert actual[subject] == pytest.approx(expected[subject], rel=1e-9)
    assert np.abs(actual - expected).max() > 0.05


def test_grouping_prevents_leakage_between_repeat_scans():
    grouped_aucs, ungrouped_aucs = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        patients = np.repeat(np.arange(24), 3)
        inputs = PredictorInputs(rng.normal(size=(24, 1)), {"table": FeatureBlock(rng.normal(size=(24, 30)), False)})
        outcome = ClinicalOutcome(patients % 2 == 0)
        for aucs, groups in ((grouped_aucs, patients), (ungrouped_aucs, np.arange(72))):
            aucs.append(roc_auc_score(outcome.events, cross_validate(inputs.select(patients), outcome, groups, 1)[1]))
    assert np.mean(grouped_aucs) < 0.6
    assert np.mean(ungrouped_aucs) > np.mean(grouped_aucs) + 0.15


def test_size_is_removed_from_features_with_missing_values():
    rng = np.random.default_rng(0)
    size = rng.normal(45, 4, 50)
    values = np.outer(size, [2, -3]) + rng.normal(size=(50, 2))
    values[size > 50, 1] = np.nan
    transform = BlockTransform.fit(FeatureBlock(values, is_field=False), size)
    assert (size - size.mean()) @ transform.compute_residuals(values, size) == pytest.approx([0, 0], abs=1e-8)


def test_constant_and_mostly_missing_features_are_ignored():
    rng = np.random.default_rng(0)
    inputs, outcome = make_inputs(rng), ClinicalOutcome(np.arange(40) % 2 == 0)
    expected = RiskModel.fit(inputs, outcome, np.arange(40)).predict_risks(inputs)
    useless = np.column_stack([np.full(40, 3.0), np.where(np.arange(40) < 20, outcome.events, np.nan)])
    blocks = {name: FeatureBlock(useless, is_field) for name, is_field in (("a", True), ("b", False))}
    extended = replace(inputs, baseline=np.c_[inputs.baseline, np.ones(40)], blocks=inputs.blocks | blocks)
    assert RiskModel.fit(extended, outcome, np.arange(40)).predict_risks(extended) == pytest.approx(expected)
