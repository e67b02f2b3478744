import numpy as np
import pytest

from lashape.statistics.prediction.table_encoding import CovariateEncoding, OutcomeEncoding
from lashape.statistics.subject_table import SubjectTable
from support.assertions import raises_diagnostic


def make_table(**columns):
    return SubjectTable.from_columns([f"s{index}" for index in range(len(next(iter(columns.values()))))], columns)


@pytest.mark.parametrize(
    ("event", "non_event"),
    [(1, 0), (True, False), ("Yes", "no"), ("died", "survived"), ("AF", "sinus"), ("AF", "AF-free"), ("dead", "alive")],
)
def test_event_level_is_inferred_from_conventional_labels(event, non_event):
    table = make_table(outcome=[event, non_event, None, event], days=[1, 2, 3, 4])
    encoding = OutcomeEncoding.from_table(table, "Outcome", "days", None)
    np.testing.assert_array_equal(encoding.read_events(table), [1, 0, np.nan, 1])
    assert encoding.read_events(make_table(outcome=["no", "1", "0", "yes"])).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("levels", [["a", "b"], [1, 2]])
def test_ambiguous_censoring_indicator_needs_the_event_level(levels):
    table = make_table(status=levels * 2, days=[1, 2, 3, 4])
    with raises_diagnostic("prediction.unknown_event_level"):
        OutcomeEncoding.from_table(table, "status", "days", None)
    encoding = OutcomeEncoding.from_table(table, "status", "days", str(levels[0]))
    assert encoding.read_events(table).tolist() == [1, 0, 1, 0]
    with raises_diagnostic("prediction.unknown_level", value="3"):
        encoding.read_events(make_table(status=[3, 3]))


@pytest.mark.parametrize(
    ("days", "code"),
    [
        ([5, -2, 7], "prediction.negative_time"),
        ([20200101, 20200301, 20210101], "prediction.date_column"),
        ([5, "lost", 7], "table.not_a_number"),
    ],
)
def test_invalid_times_are_rejected(days, code):
    table = make_table(event=[0, 1, 1], days=days)
    with raises_diagnostic(code):
        OutcomeEncoding.from_table(table, "event", "days", None).read_times(table)


def test_outcome_with_three_values_is_rejected():
    with raises_diagnostic("prediction.outcome_not_binary", value_count=3):
        OutcomeEncoding.from_table(make_table(event=[0, 1, 2]), "event", None, None)


def test_new_table_is_encoded_with_the_training_levels():
    sex = CovariateEncoding.from_table(make_table(sex=["F", "M", "M"]), "sex")
    np.testing.assert_array_equal(sex.encode(make_table(Sex=["male", None, "male"])), [[1], [np.nan], [1]])
    with raises_diagnostic("prediction.unknown_level", value="1", levels=["F", "M"]):
        sex.encode(make_table(sex=[1, 0]))
    score = CovariateEncoding.from_table(make_table(score=[0, 1, 1]), "score")
    assert score.encode(make_table(score=[2])).tolist() == [[2]]
