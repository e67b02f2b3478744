"""How the outcome and the baseline covariates are read from a subject table, identically in training and prediction."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from lashape.errors import InputError
from lashape.statistics.columns import CovariateColumn, is_reference_label, make_cell_error, read_column
from lashape.statistics.covariates import MAX_LEVEL_COUNT
from lashape.statistics.subject_table import SubjectTable

# Labels whose meaning as an outcome is unambiguous, besides the reference labels such as "no" and "control".
_NON_EVENT_LABEL = re.compile(r"0|n|alive|surviv\w*|censored|success\w*|.*\bfree\b.*")
_EVENT_LABEL = re.compile(r"1|y|yes|true|event|dead|death|died|fail\w*|recur\w*|relapse\w*")


@dataclass(frozen=True)
class OutcomeEncoding:
    """The columns that hold an outcome.

    Attributes:
        column: The column with two levels.
        non_event_level, event_level: Those levels.
        time_column: The column of times to the event or to censoring, or None for a binary outcome.
    """

    column: str
    non_event_level: str
    event_level: str
    time_column: str | None

    @classmethod
    def from_table(cls, table: SubjectTable, column: str, time_column: str | None, event_level: str | None) -> Self:
        """Identify the event among the levels of an outcome column.

        Args:
            table: The training subjects.
            column: The user's name for the outcome column.
            time_column: The user's name for the time column, or None.
            event_level: The level that is the event, or None to infer it.

        Raises:
            InputError: If the column does not have two levels, or the event of a censored outcome is ambiguous.
        """
        outcome = read_column(table, table.find_column(column))
        if len(outcome.levels) != 2:
            raise table.make_error(
                "prediction.outcome_not_binary",
                "The outcome {column!r} must have two different values, but has {value_count}.",
                action="Code it as 1 for an event and 0 otherwise, and leave unknown outcomes empty.",
                column=outcome.name,
                value_count=outcome.distinct_count,
            )
        event_index = _infer_event_index(outcome.levels) if event_level is None else outcome.find_level(event_level)
        # Swapping the levels of a binary outcome only mirrors the risk, but it invalidates a censored one.
        if event_index is None and (event_level is not None or time_column):
            raise table.make_error(
                "prediction.unknown_event_level",
                "It is not known which value of {column!r} is the event.",
                action="Give one of these in {option.event}: {levels}.",
                column=outcome.name,
                levels=outcome.levels,
            )
        non_event, event = outcome.levels[::-1] if event_index == 0 else outcome.levels
        return cls(outcome.name, non_event, event, table.find_column(time_column) if time_column else None)

    def read_events(self, table: SubjectTable) -> np.ndarray:
        """Return (S,) 1 for an event, 0 for none and NaN where unknown. "yes" and "1" are interchangeable."""
        outcome = read_column(table, table.find_column(self.column))
        if not outcome.levels and outcome.distinct_count:
            outcome = CovariateColumn.from_labels(outcome.name, outcome.cells)
        codes = {outcome.find_level(self.non_event_level): 0.0, outcome.find_level(self.event_level): 1.0}
        is_conventional = _infer_event_index((self.non_event_level, self.event_level)) == 1
        events = np.full(len(outcome.values), np.nan)
        for index, level in enumerate(outcome.levels):
            is_level = outcome.values == index
            meaning = _classify_label(level) if is_conventional else None
            if index not in codes and meaning is None:
                raise _make_unknown_level_error(table, outcome.name, is_level, (self.non_event_level, self.event_level))
            events[is_level] = codes.get(index, meaning)
        return events

    def read_times(self, table: SubjectTable) -> np.ndarray | None:
        """Return the (S,) times, NaN where unknown, or None for a binary outcome."""
        if self.time_column is None:
            return None
        column = _read_numeric_column(table, self.time_column)
        if (is_negative := column.values < 0).any():
            row, problem = int(is_negative.argmax()), "is a negative time."
            raise make_cell_error(table, column.name, row, "prediction.negative_time", problem, "Correct or empty it.")
        return column.values


@dataclass(frozen=True)
class CovariateEncoding:
    """A baseline covariate.

    Attributes:
        name: The column's name.
        levels: Its categories, of which all but the first become indicator columns. Empty if it is numeric.
        is_derived: Whether it is one of `SubjectTable.derived_columns`, and so not read from the user's table.
    """

    name: str
    levels: tuple[str, ...] = ()
    is_derived: bool = False

    @classmethod
    def from_table(cls, table: SubjectTable, name: str) -> Self:
        """Infer the encoding of the column `name` of the training `table`."""
        column = read_column(table, name)
        if len(column.levels) > MAX_LEVEL_COUNT or column.distinct_count < 2:
            raise table.make_error(
                "prediction.unusable_covariate",
                "Column {column!r} has {value_count} different values, and is neither numeric nor a few groups.",
                action="Leave it out of {option.adjust}.",
                column=name,
                value_count=column.distinct_count,
            )
        if name not in table.column_names:
            return cls(name, is_derived=True)
        # Two distinct numbers stay numeric, so that a new subject may have a third.
        is_numeric = not any(isinstance(cell, str) for cell in table.read_cells(name))
        return cls(name, () if is_numeric and column.distinct_count == 2 else column.levels)

    @property
    def feature_names(self) -> list[str]:
        """A label for each column of `encode`."""
        return [f"{self.name}: {level} against {self.levels[0]}" for level in self.levels[1:]] or [self.name]

    def encode(self, table: SubjectTable) -> np.ndarray:
        """Return this covariate's (S, len(feature_names)) columns for the subjects of `table`, NaN where unknown."""
        if self.is_derived:
            return table.derived_columns.get(self.name, np.full(len(table.ids), np.nan))[:, None]
        if not self.levels:
            return _read_numeric_column(table, self.name).encode()
        name = table.find_column(self.name)
        column = CovariateColumn.from_labels(name, table.read_cells(name))
        indices = [column.find_level(level) for level in self.levels]
        indicators = column.values[:, None] == np.array([math.nan if index is None else index for index in indices])
        if (is_unknown := np.isfinite(column.values) & ~indicators.any(1)).any():
            raise _make_unknown_level_error(table, name, is_unknown, self.levels)
        return np.where(np.isnan(column.values)[:, None], np.nan, indicators[:, 1:])


def _classify_label(label: str) -> bool | None:
    """Return whether `label` denotes an event, or None if it does not say."""
    key = label.casefold().replace("_", " ")
    if is_reference_label(key) or _NON_EVENT_LABEL.fullmatch(key):
        return False
    return True if _EVENT_LABEL.fullmatch(key) else None


def _infer_event_index(levels: tuple[str, ...]) -> int | None:
    if levels == ("1", "2"):  # Both R's coding of censored and dead, and SPSS's of yes and no.
        return None
    first, second = map(_classify_label, levels)
    if first == second:
        return None
    return 1 if first is False or second is True else 0


def _read_numeric_column(table: SubjectTable, name: str) -> CovariateColumn:
    column = read_column(table, table.find_column(name), is_numeric=True)
    if column.is_date:
        raise table.make_error(
            "prediction.date_column",
            "Column {column!r} holds dates, but a predictor needs durations.",
            action="Use the time since the scan or the procedure, or the age.",
            column=column.name,
        )
    return column


def _make_unknown_level_error(table: SubjectTable, name: str, mask: np.ndarray, levels: tuple[str, ...]) -> InputError:
    problem, action = "is not a value that the predictor was trained on.", "Use one of: {levels}."
    return make_cell_error(table, name, int(mask.argmax()), "prediction.unknown_level", problem, action, levels=levels)
