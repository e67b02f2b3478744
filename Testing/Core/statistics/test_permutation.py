import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from benchmarks.simulated_studies import sample_incomplete_outcomes
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lashape import permuted_regression
from support.assertions import get_codes, raises_diagnostic

generators = st.integers(0, 999).map(np.random.default_rng)


def fit_reference_model(outcome, *columns):
    """Fit statsmodels' OLS with HC2 errors, with the intercept after `columns`."""
    return sm.OLS(outcome, np.column_stack([*columns, np.ones(len(outcome))]), missing="drop").fit(cov_type="HC2")


def assert_matches_reference(result, outcome_index, reference, coefficient_index=0):
    assert result.effect[outcome_index] == pytest.approx(reference.params[coefficient_index])
    assert result.t[outcome_index] == pytest.approx(reference.tvalues[coefficient_index])


@given(generators)
def test_numeric_effect_matches_statsmodels_on_measured_rows(rng):
    confounds = rng.normal(size=(30, 2)) * (1e4, 1e-3) + (1e5, 0)
    tested = rng.normal(size=30) + confounds[:, 1] * 500
    outcomes = rng.normal(size=(30, 3)) * np.exp(tested)[:, None] + tested[:, None]
    outcomes[rng.choice(30, 8), 1] = np.nan
    [result] = permuted_regression(tested, outcomes, confounds, permutations=19)
    for index in range(3):
        assert_matches_reference(result, index, fit_reference_model(outcomes[:, index], tested, confounds))


def test_each_level_is_compared_with_the_reference_in_one_model():
    rng = np.random.default_rng(0)
    group = np.repeat(["a", "control", "b"], [8, 15, 10])
    age = rng.normal(60, 8, 33)
    outcome = rng.normal(size=33) + 4 * (group == "b") + 0.1 * age
    first, second = permuted_regression(group, outcome, age)
    assert (first.contrast.label, second.contrast.label) == ("a minus control", "b minus control")
    for index, result in enumerate((first, second)):
        assert_matches_reference(result, 0, fit_reference_model(outcome, group == "a", group == "b", age), index)
    assert second.p[0] < 0.01 < first.p_uncorrected[0] < first.p[0]


def test_two_equal_groups_match_students_t_test():
    rng = np.random.default_rng(1)
    control, case = rng.normal(0, 1, 20), rng.normal(0.5, 1.1, 20)
    [result] = permuted_regression(np.repeat([0, 1], 20), np.r_[control, case], permutations=9999)
    expected = stats.ttest_ind(case, control)
    assert (result.low[0], result.high[0]) == pytest.approx(tuple(expected.confidence_interval()))
    assert 0.01 < expected.pvalue < 0.3
    assert result.p[0] == pytest.approx(expected.pvalue, rel=0.2)


def test_within_patient_variable_matches_the_paired_test():
    rng = np.random.default_rng(2)
    before = rng.normal(100, 30, 10)
    after = before + rng.normal(2, 3, 10)
    time = ["after"] * 10 + ["before"] * 11
    [result] = permuted_regression(time, [*after, *before, 500], patients=[*range(10), *range(11)], permutations=9999)
    assert result.contrast.paired
    assert result.contrast.label == "after minus before"
    assert (result.low[0], result.high[0]) == pytest.approx(stats.ttest_rel(after, before).confidence_interval())
    exact = stats.permutation_test([after - before], np.mean, permutation_type="samples", n_resamples=np.inf)
    assert result.p[0] == pytest.approx(exact.pvalue, abs=0.01)


@given(generators)
def test_group_by_time_is_the_difference_between_the_groups_changes(rng):
    group = np.arange(16) % 2
    age = rng.normal(60, 8, 16) + 10 * group
    before, after = rng.normal(size=(2, 16))
    [result] = permuted_regression(
        np.tile(group, 2),
        np.r_[before, after],
        np.tile(age, 2),
        by=np.repeat(["pre", "post"], 16),
        patients=[*range(16)] * 2,
        permutations=19,
    )
    assert_matches_reference(result, 0, fit_reference_model(after - before, group, age))


def test_between_patient_interaction_is_the_product_term():
    rng = np.random.default_rng(0)
    group, dose, outcome = np.arange(24) % 2, rng.normal(size=24), rng.normal(size=24)
    [result] = permuted_regression(group, outcome, by=dose, permutations=19)
    assert_matches_reference(result, 0, fit_reference_model(outcome, group * dose, group, dose))


@given(generators)
def test_duplicate_scans_add_no_evidence(rng):
    group, outcomes = np.arange(12) % 2, rng.normal(size=(12, 4))
    scans = np.repeat(np.arange(12), rng.integers(1, 4, 12))
    [expected] = permuted_regression(group, outcomes, permutations=99)
    [actual] = permuted_regression(group[scans], outcomes[scans], patients=scans, permutations=99)
    assert actual.low == pytest.approx(expected.low)
    assert actual.p.tolist() == expected.p.tolist()


@pytest.mark.parametrize(
    "scenario",
    [
        "confounded",
        "unequal variances",
        "same rows missing",
        "missing by outcome",
        "missing and skewed",
        "none missing and skewed",
    ],
)
def test_family_wise_error_is_controlled(scenario):
    rng = np.random.default_rng(0)
    # Complete data is cheap to test, so its rate is estimated more precisely.
    study_count = 800 if "none" in scenario else 150
    group = np.repeat([1, 0], [30, 30] if "missing" in scenario else [10, 40])
    rejection_count = 0
    for seed in range(study_count):
        age = rng.normal(size=len(group)) + 2 * group if scenario == "confounded" else None
        if "missing" in scenario:
            is_shared = scenario == "same rows missing"
            outcomes = 100 + sample_incomplete_outcomes(
                rng,
                (0 if "none" in scenario else 0.6) * group,
                1 + 2 * group,
                8,
                is_shared=is_shared,
                is_skewed="skewed" in scenario,
            )
        else:
            outcomes = rng.normal(size=(50, 8)) @ rng.normal(size=(8, 30))
            outcomes = outcomes * (1 + group[:, None]) if age is None else outcomes + 3 * age[:, None]
        [result] = permuted_regression(group, outcomes, age, permutations=99, seed=seed)
        rejection_count += result.p.min() <= 0.05
    assert 0 < rejection_count / study_count <= 0.07


@pytest.mark.parametrize("outcome_count", [1, 20])
def test_missing_rows_give_the_p_of_deleting_them(outcome_count):
    rng = np.random.default_rng(3)
    group, age = np.arange(60) % 2, rng.normal(size=60)
    outcomes = rng.normal(size=(60, outcome_count)) * (1 + 2 * group[:, None]) + 1.5 * group[:, None]
    is_measured = (group == 0) | (np.arange(60) < 24)
    incomplete = np.where(is_measured[:, None], outcomes, np.nan)
    [expected] = permuted_regression(group[is_measured], outcomes[is_measured], age[is_measured], permutations=4999)
    [actual] = permuted_regression(group, incomplete, age, permutations=4999)
    assert actual.p_uncorrected == pytest.approx(expected.p_uncorrected, abs=0.03)
    assert actual.p == pytest.approx(expected.p, abs=0.03)


def test_sparsely_measured_outcomes_do_not_mask_a_real_effect():
    rng = np.random.default_rng(0)
    group = np.arange(40) % 2
    outcomes = rng.normal(size=(40, 100))
    outcomes[:, 0] += 2 * group
    outcomes[4:, 1:] = np.nan
    [result] = permuted_regression(group, outcomes)
    assert np.flatnonzero(result.p <= 0.05).tolist() == [0]


def test_inestimable_design_is_rejected_with_its_cause():
    with raises_diagnostic("statistics.nothing_testable") as caught:
        permuted_regression([1.0, 2, 4], [1, 2, 3], [5, 1, 2])
    assert get_codes(caught.value.diagnostic.causes) == {"statistics.too_few_patients"}


def test_wrong_argument_types_and_misaligned_series_are_rejected():
    table = pd.DataFrame({"group": [0, 1] * 4, "volume": np.arange(8.0)})
    with raises_diagnostic("statistics.row_order_mismatch"):
        permuted_regression(table["group"], table["volume"][::-1])
    with raises_diagnostic("statistics.not_numeric", name="outcomes", type_name="str"):
        permuted_regression(table["group"], "volume")
    [result] = permuted_regression(table["group"], table["volume"])
    assert result.to_frame()["effect"].tolist() == pytest.approx([1])
