import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lashape.statistics.agreement import compute_agreement
from support.assertions import raises_diagnostic


@given(st.integers(0, 999), st.integers(2, 4))
def test_icc_and_its_interval_follow_from_the_one_way_anova(seed, scan_count):
    rng = np.random.default_rng(seed)
    values = rng.normal(100, 20, (12, 1)) + rng.normal(0, 8, (12, scan_count))
    agreement = compute_agreement(values.ravel(), np.repeat(np.arange(12), scan_count))
    f_values = stats.f_oneway(*values).statistic / np.r_[1, stats.f.ppf([0.975, 0.025], 11, 12 * (scan_count - 1))]
    expected = (f_values - 1) / (f_values + scan_count - 1)
    assert (agreement.icc, agreement.icc_low, agreement.icc_high) == pytest.approx(expected)


def test_limits_of_agreement_cover_95_percent_of_differences():
    rng = np.random.default_rng(0)
    first = rng.normal(100, 20, 4000)
    second = first + rng.normal(3, 5, 4000)
    agreement = compute_agreement([*first, *second], [*range(4000)] * 2)
    assert agreement.bias == pytest.approx(3, abs=0.3)
    differences = second - first
    is_covered = (agreement.limit_low < differences) & (differences < agreement.limit_high)
    assert is_covered.mean() == pytest.approx(0.95, abs=0.01)


def test_single_and_missing_measurements_are_ignored():
    expected = compute_agreement([10, 11, 20, 22, 30, 33], list("aabbcc"))
    assert compute_agreement([10, np.nan, 11, 20, 22, 30, 33, 500, 7, np.nan], list("aaabbccdee")) == expected
    with raises_diagnostic("statistics.too_few_repeats", count=2):
        compute_agreement([10, 11, 20, 22, 30], list("aabbc"))
