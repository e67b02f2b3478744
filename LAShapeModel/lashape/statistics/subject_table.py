"""Per-subject data in named columns, joined to a list of subjects by ID."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from numbers import Real
from typing import Any, Self

import numpy as np

from lashape.diagnostics import Diagnostic, Severity, make_info, make_warning
from lashape.errors import InputError

type Cell = float | str | None
# A pandas DataFrame, or a mapping from column name to a sequence, a pandas Series or a mapping from ID to value.
type Columns = Any

# Column names with a fixed meaning, as returned by `get_column_key`, in order of precedence.
ID_COLUMN_KEYS = ("id", "subject", "subjectid", "case", "caseid", "scan", "scanid")
PATIENT_COLUMN_KEYS = ("patient", "patientid")
# `str` of an empty cell and of pandas' missing values.
_MISSING_TEXTS = ("", "<NA>", "NaT")
# A longer list of subject IDs would make a diagnostic unreadable.
_MAX_LISTED_IDS = 20


@dataclass(frozen=True, eq=False)
class SubjectTable:
    """The rows of a table that belong to S subjects, in the subjects' order.

    Cells are read on request, because a clinical table often holds names and dates of birth that must not be retained.

    Attributes:
        ids: The S subject IDs.
        column_names: The columns other than the ID.
        read_cells: Returns the S cells of a named column, with None for a missing value or row.
        row_labels: Where each subject's row is, such as "line 4", for error messages.
        source: The file's path for error messages, or "".
        diagnostics: Subjects without a row, and rows without a subject.
        derived_columns: (S,) numeric columns that the program computed. A column of the table hides one of these.
    """

    ids: tuple[str, ...]
    column_names: tuple[str, ...]
    read_cells: Callable[[str], list[Cell]]
    row_labels: tuple[str, ...]
    source: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()
    derived_columns: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_columns(cls, ids: Sequence[str], columns: Columns) -> Self:
        """Join in-memory columns to subjects.

        Rows are matched by an ID column, or else by an index of IDs. Only data with neither is matched by position.

        Args:
            ids: The S subject IDs.
            columns: See `Columns`.

        Raises:
            InputError: If `columns` has another type, or its IDs or length do not match `ids`.

        >>> SubjectTable.from_columns(["a", "b"], {"id": ["b", "a"], "age": [70, 61]}).read_cells("age")
        [61.0, 70.0]
        """
        if not hasattr(columns, "keys"):
            raise InputError(
                "table.wrong_type",
                "The subject table must be a DataFrame or a mapping from column name to values, not {type_name}.",
                type_name=type(columns).__name__,
            )
        ids = tuple(map(str, ids))
        columns_by_name = {str(name): columns[name] for name in columns.keys()}  # noqa: SIM118
        id_column = _find_id_column(columns_by_name, ids)
        row_ids = _get_values(columns_by_name.pop(id_column)) if id_column else None

        def read_cells(name: str) -> list[Cell]:
            column = columns_by_name[name]
            cells = [_to_cell(value) for value in _get_values(column)]
            labels = _get_id_index(column, ids) if row_ids is None else row_ids
            if len(cells) != len(ids if labels is None else labels):
                raise InputError(
                    "table.wrong_length",
                    "Column {column!r} has {value_count} values for {subject_count} subjects.",
                    action="Give one value per subject, or add a column called id.",
                    column=name,
                    value_count=len(cells),
                    subject_count=len(ids if labels is None else labels),
                )
            if labels is None:
                return cells
            rows = _join_rows(labels, ids)
            return [cells[rows[subject_id]] if subject_id in rows else None for subject_id in ids]

        table_ids = row_ids
        if table_ids is None and columns_by_name:
            table_ids = _get_id_index(next(iter(columns_by_name.values())), ids)
        diagnostics = [] if table_ids is None else describe_missing_rows(ids, _join_rows(table_ids, ids))
        row_labels = tuple(f"subject {subject_id}" for subject_id in ids)
        return cls(ids, tuple(columns_by_name), read_cells, row_labels, diagnostics=tuple(diagnostics))

    @property
    def patient_column(self) -> str | None:
        """The column that links the scans of one patient, if there is one."""
        return find_column_by_key(self.column_names, PATIENT_COLUMN_KEYS)

    def find_column(self, name: str) -> str:
        """Return the column that `name` refers to, ignoring case, punctuation and a unit in brackets.

        Raises:
            InputError: If no single column matches, or the match is the patient column.
        """
        matches = match_column_names(self.column_names, name) or match_column_names(list(self.derived_columns), name)
        if len(matches) != 1:
            choices = [column for column in matches or self.column_names if column != self.patient_column]
            raise self.make_error(
                "table.unknown_column",
                "No single column is called {column!r}.",
                action="Choose from: {choices}.",
                column=name,
                choices=[*choices, *self.derived_columns] or ["none"],
            )
        if matches[0] == self.patient_column:
            raise self.make_error(
                "table.patient_column_selected",
                "Column {column!r} links repeat scans, which every analysis already accounts for.",
                action="Do not select it.",
                column=matches[0],
            )
        return matches[0]

    def make_error(self, code: str, template: str, /, *, action: str = "", **parameters: object) -> InputError:
        """Make an `InputError` from the same arguments, with this table as its source."""
        diagnostic = Diagnostic(code, Severity.ERROR, template, parameters, action, self.source)
        return InputError.from_diagnostic(diagnostic)

    def read_patient_indices(self) -> np.ndarray:
        """Return (S,) anonymous indices from 0, which the scans of one patient share."""
        cells = self.read_cells(self.patient_column) if self.patient_column else [None] * len(self.ids)
        keys = [row if cell is None else str(cell).casefold() for row, cell in enumerate(cells)]
        indices = {key: index for index, key in enumerate(dict.fromkeys(keys))}
        return np.array([indices[key] for key in keys])

    def describe_unread_columns(self, read_columns: Iterable[str]) -> list[Diagnostic]:
        """Return a diagnostic that names the columns other than `read_columns`, if there are any."""
        unread_columns = [name for name in self.column_names if name not in set(read_columns)]
        if not unread_columns:
            return []
        return [
            make_info(
                "table.columns_not_read",
                "These columns were not read: {columns}.",
                action="To use one, name it in {option.test} or {option.adjust}.",
                columns=unread_columns,
            )
        ]


def get_column_key(column_name: str) -> str:
    """Return `column_name` without case, punctuation or a unit in brackets.

    >>> get_column_key(" Age (years)"), get_column_key("Patient ID")
    ('age', 'patientid')
    """
    column_name = unicodedata.normalize("NFKC", column_name).casefold()
    return re.sub(r"[\W_]", "", re.sub(r"[(\[].*[)\]]\s*$", "", column_name))


def find_column_by_key(column_names: Sequence[str], keys: Sequence[str]) -> str | None:
    """Return the column that has the earliest of `keys` as its `get_column_key`, or None."""
    return next((name for key in keys for name in column_names if get_column_key(name) == key), None)


def match_column_names(column_names: Sequence[str], name: str) -> list[str]:
    """Return the columns that equal `name` apart from case, or failing that those with the same key."""
    folded_name = unicodedata.normalize("NFC", name).casefold()
    exact_matches = [column for column in column_names if column.casefold() == folded_name]
    return exact_matches or [column for column in column_names if get_column_key(column) == get_column_key(name)]


def normalize_id(text: str) -> str:
    """Remove what a spreadsheet may change in an ID: letter case, leading zeros and a trailing ".0".

    >>> normalize_id("007"), normalize_id("7.0"), normalize_id("LA_1")
    ('7', '7', 'la_1')
    """
    text = unicodedata.normalize("NFC", text).strip().casefold()
    integer_match = re.fullmatch(r"0*(\d+)([.,]0)?", text)
    return integer_match[1] if integer_match else text


def make_id_matcher(ids: Sequence[str]) -> Callable[[str], str | None]:
    """Return a function from a table's ID to the subject's: the equal one, or the only one with its `normalize_id`."""
    counts = Counter(map(normalize_id, ids))
    by_key = {key: subject_id for subject_id in ids if counts[key := normalize_id(subject_id)] == 1}
    exact_ids = set(ids)
    return lambda text: text if text in exact_ids else by_key.get(normalize_id(text))


def describe_missing_rows(ids: Sequence[str], matched_ids: Mapping[str, object]) -> list[Diagnostic]:
    """Return a diagnostic for the `ids` that are not keys of `matched_ids`, if there are any.

    Raises:
        InputError: If no subject has a row.
    """
    if not matched_ids:
        raise InputError(
            "table.no_matching_ids",
            "No ID in the subject table matches a subject, such as {example_id!r}.",
            action="Use the subjects' file names as IDs.",
            example_id=ids[0],
        )
    missing_ids = [subject_id for subject_id in ids if subject_id not in matched_ids]
    if not missing_ids:
        return []
    template = "The subject table has no row for {ids}, so their columns are missing."
    return [make_warning("table.missing_rows", template, ids=abbreviate_ids(missing_ids))]


def abbreviate_ids(ids: Sequence[str]) -> list[str]:
    """Return as many of `ids` as a diagnostic should list, followed by "and others" if some were dropped."""
    return list(ids) if len(ids) <= _MAX_LISTED_IDS else [*ids[:_MAX_LISTED_IDS], "and others"]


def _get_values(column: Any) -> list[Any]:
    if isinstance(column, str) or not isinstance(column, Iterable):
        raise InputError(
            "table.wrong_type",
            "Each column of the subject table must hold one value per subject, not a single {type_name}.",
            type_name=type(column).__name__,
        )
    return list(column.values() if isinstance(column, Mapping) else column)


def _find_id_column(columns: Mapping[str, Any], ids: Sequence[str]) -> str | None:
    """Return the column called `id`, or else a synonym such as `case` if it holds IDs and so is not a variable."""
    name = find_column_by_key(list(columns), ID_COLUMN_KEYS)
    if name is None or get_column_key(name) == ID_COLUMN_KEYS[0]:
        return name
    match_id = make_id_matcher(ids)
    return name if any(match_id(str(value)) for value in _get_values(columns[name])) else None


def _get_id_index(column: Any, ids: Sequence[str]) -> list[Any] | None:
    """Return the labels of a mapping or pandas Series if they are subject IDs, and None if they are row numbers."""
    if isinstance(column, Mapping):
        labels, index_name = list(column), None
    elif hasattr(column, "iloc"):
        id_level = find_column_by_key(list(map(str, column.index.names)), ID_COLUMN_KEYS)
        labels = list(column.index.get_level_values(id_level) if id_level else column.index)
        index_name = column.index.name or id_level
    else:
        return None
    if index_name is None and all(isinstance(label, Real) for label in labels):
        match_id = make_id_matcher(ids)
        is_default_index = labels == list(range(len(labels)))
        if is_default_index or not set(ids) <= {match_id(str(label)) for label in labels}:
            return None
    return labels


def _join_rows(row_ids: Sequence[Any], ids: Sequence[str]) -> dict[str, int]:
    """Return the row index of each subject that has a row."""
    match_id = make_id_matcher(ids)
    rows: dict[str, int] = {}
    for row, row_id in enumerate(row_ids):
        subject_id = match_id(str(row_id))
        if subject_id is not None and rows.setdefault(subject_id, row) != row:
            raise InputError(
                "table.duplicate_id",
                "The subject table has more than one row for {id}.",
                action="Keep one.",
                id=subject_id,
            )
    return rows


def _to_cell(value: Any) -> Cell:
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value) if math.isfinite(value) else None
    if value is None or str(value).strip() in _MISSING_TEXTS:
        return None
    if isinstance(value, date | np.datetime64):
        return str(value)[: len("yyyy-mm-dd")]
    return " ".join(str(value).split())
