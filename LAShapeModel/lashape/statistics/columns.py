"""Typing and validation of one column of a subject table: numeric, date or categorical."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np

from lashape.errors import InputError
from lashape.statistics.subject_table import Cell, SubjectTable, get_column_key

# Column names with a fixed meaning, as returned by `get_column_key`.
GROUP_COLUMN_KEYS = ("group",)
AGE_COLUMN_KEYS = ("age", "ageyears")
SEX_COLUMN_KEYS = ("sex",)

_SEX_SYNONYMS = {"f": "female", "woman": "female", "m": "male", "man": "male"}
# A level that starts with one of these words is the default reference level.
_REFERENCE_LEVEL = re.compile(
    r"([ck]ontr[oô]l\w*|ctrl|ctl|healthy|normal|reference|sham|placebo|untreated|sinus|sr|before|pre(op|ablation)?|baseline"
    r"|no|non|none|not|never|without|absent|false|neg|negative)\b|-$"
)
# Numbers in level names are zero-padded to this width, so that "week 2" sorts before "week 10".
_NATURAL_SORT_DIGITS = 12

_MAX_AGE_YEARS = 120
# In a cohort whose other subjects are all adults, an age of 0 is a missing-value code.
_ADULT_AGE_YEARS = 18
_SHORT_AGE_UNIT = re.compile(r"\b(d|days?|wk?s?|weeks?|mo|months?)\b", re.IGNORECASE)
# The missing-value codes of SPSS, REDCap and clinical registries: -1, -9, 99, -99, 999, 888, 777, 9999 and so on.
_MISSING_VALUE_CODE = re.compile(r"-1|-9|-?9{2,}|-?8{3,}|-?7{3,}")
# Such a value is a code if it lies outside the range of the others by more than this multiple of that range.
_MAX_CODE_DISTANCE_RANGES = 2.0
# These are codes in any column that is otherwise non-negative.
_NEGATIVE_CODE = re.compile(r"-9{2,}")

_YEAR, _DAY, _MONTH = r"(?P<year>(19|20)\d\d)", r"(?P<day>\d\d?)", r"(?P<month>\d\d?|[a-z]{3,9})"
_LAST_YEAR = r"(?P<year>(19|20)?\d\d)"
_DATE_SEPARATOR, _TIME_OF_DAY = r"[-/., ]+", r"([t ]\d\d?:.*)?"
# Year first, yyyymmdd or yyyymm, day first, and month first. A month is a number or an English name.
_DATE_PATTERNS = (
    re.compile(_DATE_SEPARATOR.join([_YEAR, _MONTH, _DAY]) + _TIME_OF_DAY),
    re.compile(_YEAR + r"(?P<month>\d\d)(?P<day>\d\d)?"),
    re.compile(_DATE_SEPARATOR.join([_DAY, _MONTH, _LAST_YEAR]) + _TIME_OF_DAY),
    re.compile(_DATE_SEPARATOR.join([_MONTH, _DAY, _LAST_YEAR]) + _TIME_OF_DAY),
)
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Two-digit years are read as spreadsheets read them: from 1930 to 2029.
_FIRST_TWO_DIGIT_YEAR = 1930
# A column holds dates if at least this fraction of its values are valid dates. The rest are then typing errors.
_MIN_DATE_FRACTION = 0.75


@dataclass(frozen=True, eq=False)
class CovariateColumn:
    """A numeric or categorical variable of S subjects.

    Attributes:
        name: The column's name in the table.
        values: (S,) numbers, or indices into `levels`. NaN where missing.
        levels: The category names, reference level first. Empty for a numeric variable.
        is_date: Whether `values` are days since the earliest date in the column.
    """

    name: str
    values: np.ndarray
    levels: tuple[str, ...] = ()
    is_date: bool = False

    @classmethod
    def from_labels(cls, name: str, cells: Sequence[Cell]) -> Self:
        """Make the categorical column `name`, with one level for all spellings of a label among `cells`."""
        labels = [_format_cell(cell) for cell in cells]
        keys = [get_level_key(name, label) if label else None for label in labels]
        sorted_keys = sorted({key for key in keys if key is not None}, key=_get_level_sort_key)
        levels = []
        for level_key in sorted_keys:
            spellings = Counter(sorted(label for label, key in zip(labels, keys, strict=True) if key == level_key))
            levels.append(spellings.most_common(1)[0][0])
        values = [np.nan if key is None else sorted_keys.index(key) for key in keys]
        return cls(name, np.array(values, float), tuple(levels))

    @property
    def cells(self) -> list[Cell]:
        """Each subject's number or level name, or None where missing."""
        if self.levels:
            return [None if math.isnan(value) else self.levels[int(value)] for value in self.values.tolist()]
        return [None if math.isnan(value) else value for value in self.values.tolist()]

    @property
    def distinct_count(self) -> int:
        """The number of distinct values, not counting missing ones."""
        return len(np.unique(self.values[np.isfinite(self.values)]))

    def encode(self) -> np.ndarray:
        """Return the (S, 1) values of a numeric variable, or the (S, L) one-hot encoding of L levels."""
        if self.levels:
            return (self.values[:, None] == np.arange(len(self.levels))).astype(float)
        return self.values[:, None]

    def find_level(self, label: str) -> int | None:
        """Return the index of the level that `label` spells, or None."""
        keys = [get_level_key(self.name, level) for level in self.levels]
        key = get_level_key(self.name, label)
        return keys.index(key) if key in keys else None

    def with_reference_level(self, reference_index: int) -> "CovariateColumn":
        """Return the same variable with `levels[reference_index]` moved to the front."""
        order = [reference_index, *(index for index in range(len(self.levels)) if index != reference_index)]
        values = [np.nan if np.isnan(value) else order.index(int(value)) for value in self.values]
        return CovariateColumn(self.name, np.array(values, float), tuple(self.levels[index] for index in order))


def read_column(table: SubjectTable, name: str, is_numeric: bool = False) -> CovariateColumn:
    """Read one column and infer its type.

    Text is categorical, as are a column called `group` and a column with at most two distinct numbers. Dates become
    days since the earliest one.

    Args:
        table: The subject table.
        name: One of its `column_names` or `derived_columns`.
        is_numeric: Whether to require numbers instead of inferring the type.

    Raises:
        InputError: If a cell is a missing-value code, an impossible age or an invalid date.
    """
    if name not in table.column_names:
        return CovariateColumn(name, np.asarray(table.derived_columns[name], float))
    cells = table.read_cells(name)
    distinct_cells = {cell for cell in cells if cell is not None}
    may_be_numeric = is_numeric or (len(distinct_cells) > 2 and get_column_key(name) not in GROUP_COLUMN_KEYS)
    if may_be_numeric and (days := _parse_dates(table, name, cells)) is not None:
        return CovariateColumn(name, days - np.nanmin(days), is_date=True)
    if all(isinstance(cell, float) for cell in distinct_cells):
        values = np.array(cells, float)
        _check_numbers(table, name, values)
        if may_be_numeric or is_age_column(name):
            return CovariateColumn(name, values)
    elif is_numeric:
        row = next(row for row, cell in enumerate(cells) if isinstance(cell, str))
        raise make_cell_error(table, name, row, "table.not_a_number", "is not a number.", "Correct or empty it.")
    return CovariateColumn.from_labels(name, cells)


def is_age_column(name: str) -> bool:
    """Return whether a column called `name` holds the subjects' ages."""
    return get_column_key(name) in AGE_COLUMN_KEYS


def get_level_key(column_name: str, label: str) -> str:
    """Return what all spellings of a level have in common.

    >>> get_level_key("Sex", "F"), get_level_key("group", "Control.")
    ('female', 'control')
    """
    key = unicodedata.normalize("NFKC", label).casefold().replace("−", "-").rstrip(".")
    return _SEX_SYNONYMS.get(key, key) if get_column_key(column_name) in SEX_COLUMN_KEYS else key


def is_reference_label(label: str) -> bool:
    """Return whether `label` names a conventional reference level, such as "control", "no" or "before"."""
    return _REFERENCE_LEVEL.match(label.casefold().replace("_", " ")) is not None


def make_cell_error(
    table: SubjectTable, name: str, row: int, code: str, problem: str, action: str, **parameters: object
) -> InputError:
    """Make the error for the cell of subject index `row` in column `name`. `problem` completes "<value> ..."."""
    return table.make_error(
        code,
        "{location}: {value} under {column!r} " + problem,
        action=action,
        location=table.row_labels[row],
        value=_format_cell(table.read_cells(name)[row]),
        column=name,
        **parameters,
    )


def _format_cell(cell: Cell) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else cell or ""


def _get_level_sort_key(key: str) -> tuple[bool, str]:
    return not is_reference_label(key), re.sub(r"\d+", lambda digits: digits[0].zfill(_NATURAL_SORT_DIGITS), key)


def _check_numbers(table: SubjectTable, name: str, values: np.ndarray) -> None:
    if is_age_column(name) and not _SHORT_AGE_UNIT.search(name):
        is_invalid = _find_impossible_ages(values)
        code, problem = "table.impossible_age", "is not a plausible age in years."
    else:
        is_invalid = _find_missing_value_codes(values)
        code, problem = "table.missing_value_code", "is far from the other values and looks like a missing-value code."
    if is_invalid.any():
        action = "Correct the cell, or empty it if the value is unknown."
        raise make_cell_error(table, name, int(is_invalid.argmax()), code, problem, action)


def _find_impossible_ages(ages: np.ndarray) -> np.ndarray:
    """Return the (S,) mask of impossible ages. Negative values are valid in a column that was centred on its mean."""
    known_ages = ages[np.isfinite(ages)]
    if not (known_ages > 0).any():
        return _find_missing_value_codes(ages)
    is_uncentred = np.median(known_ages[known_ages > 0]) >= _ADULT_AGE_YEARS
    is_adult_cohort = known_ages[known_ages > 0].min() >= _ADULT_AGE_YEARS
    is_negative_code = (ages < 0) & (is_uncentred | _find_missing_value_codes(ages))
    return (ages > _MAX_AGE_YEARS) | is_negative_code | ((ages == 0) & is_adult_cohort)


def _find_missing_value_codes(values: np.ndarray) -> np.ndarray:
    """Return the (S,) mask of conventional missing-value codes that are also far from all other values."""
    texts = [_format_cell(value) for value in values.tolist()]
    is_candidate = np.array([bool(_MISSING_VALUE_CODE.fullmatch(text)) for text in texts])
    other_values = values[np.isfinite(values) & ~is_candidate]
    if len(np.unique(other_values)) < 2:
        return np.zeros(len(values), bool)
    low, high = other_values.min(), other_values.max()
    distances = np.maximum(low - values, values - high)
    is_negative_code = np.array([bool(_NEGATIVE_CODE.fullmatch(text)) for text in texts]) & (low >= 0)
    is_below_range = (values < 0) & (distances > high - low)
    return is_candidate & (is_negative_code | is_below_range | (distances > _MAX_CODE_DISTANCE_RANGES * (high - low)))


def _parse_dates(table: SubjectTable, name: str, cells: Sequence[Cell]) -> np.ndarray | None:
    """Return (S,) day numbers by the format that fits most cells, or None if the column does not hold dates."""
    texts = {row: _format_cell(cell).casefold() for row, cell in enumerate(cells) if cell is not None}
    readings = [
        {row: day for row, text in texts.items() if (day := _parse_date(pattern, text))} for pattern in _DATE_PATTERNS
    ]
    days, runner_up, *_ = sorted(readings, key=len, reverse=True)
    if len(days) < max(_MIN_DATE_FRACTION * len(texts), 1):
        return None
    if invalid_rows := [row for row in texts if row not in days]:
        problem = "is not a date in the format of the other values."
        raise make_cell_error(table, name, invalid_rows[0], "table.invalid_date", problem, "Correct or empty it.")
    if len(runner_up) == len(days) and (ambiguous_rows := [row for row in days if days[row] != runner_up[row]]):
        problem = "is a date whose day and month cannot be told apart."
        raise make_cell_error(table, name, ambiguous_rows[0], "table.ambiguous_date", problem, "Write yyyy-mm-dd.")
    return np.array([days.get(row) for row in range(len(cells))], float)


def _parse_date(pattern: re.Pattern[str], text: str) -> int | None:
    """Return the proleptic Gregorian ordinal of the date that `text` spells in the format `pattern`, or None."""
    fields = pattern.fullmatch(text)
    if fields is None:
        return None
    year = int(fields["year"])
    if len(fields["year"]) == 2:
        year = _FIRST_TWO_DIGIT_YEAR + (year - _FIRST_TWO_DIGIT_YEAR) % 100
    try:
        month = int(fields["month"]) if fields["month"].isdigit() else _MONTH_NAMES.index(fields["month"][:3]) + 1
        return date(year, month, int(fields["day"] or 1)).toordinal()
    except ValueError:
        return None
