"""The variables of an analysis: each subject's patient, and the columns to test and to adjust for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from lashape.diagnostics import Diagnostic, make_info, make_warning
from lashape.errors import InputError
from lashape.statistics.columns import (
    AGE_COLUMN_KEYS,
    GROUP_COLUMN_KEYS,
    SEX_COLUMN_KEYS,
    CovariateColumn,
    make_cell_error,
    read_column,
)
from lashape.statistics.subject_table import (
    PATIENT_COLUMN_KEYS,
    Cell,
    Columns,
    SubjectTable,
    abbreviate_ids,
    find_column_by_key,
    get_column_key,
)

# One column name, or two for their interaction.
type Term = tuple[str, ...]

_BODY_SURFACE_COLUMN_KEYS = ("bsa", "bsam2", "bodysurfacearea", "bodysurfaceaream2")
# From a newborn to the largest adult. A value outside this range is in another unit.
_BODY_SURFACE_RANGE_M2 = (0.1, 4.0)
# A column with more levels is free text or an identifier, whose values must not appear in the output.
MAX_LEVEL_COUNT = 12
_INTERACTION_SEPARATOR = re.compile(r"\s*[:*×]\s*")


@dataclass(frozen=True, eq=False, repr=False)
class Covariates:
    """The selected columns of a subject table, for S subjects.

    Attributes:
        ids: The subject IDs, in the order of every array.
        patients: (S,) anonymous indices from 0, which the scans of one patient share.
        columns: The tested and adjusted columns, by name.
        tested: The terms to test: one column name each, or two for their interaction.
        adjusted: The columns that every test is adjusted for.
        body_surface_m2: (S,) body surface areas, NaN where missing, or None if the table has no such column.
        diagnostics: Rows and columns that were not used. They hold no cell values, so they may appear in a report.
        excluded: The IDs of the subjects that no test uses.
    """

    ids: tuple[str, ...]
    patients: np.ndarray
    columns: Mapping[str, CovariateColumn] = field(default_factory=dict)
    tested: tuple[Term, ...] = ()
    adjusted: tuple[str, ...] = ()
    body_surface_m2: np.ndarray | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    excluded: tuple[str, ...] = ()

    @classmethod
    def none(cls, ids: Sequence[str]) -> Self:
        """Make the covariates of a study without a table: one patient per subject, and nothing to test."""
        return cls(tuple(ids), np.arange(len(ids)))

    @classmethod
    def from_columns(
        cls,
        ids: Sequence[str],
        columns: Columns,
        test: Sequence[str] = (),
        adjust: Sequence[str] | None = None,
        reference_levels: Sequence[str] = (),
    ) -> Self:
        """Select covariates from a pandas DataFrame or a dictionary of columns.

        Rows are joined to `ids` by an `id` column or by an index of IDs, and by position only if there is neither.
        Text is categorical, as are two distinct numbers and a column called `group`. None, NaN and "" are missing.
        A column `patient` links repeat scans, and `bsa` is the body surface area in m².

        Args:
            ids: The S subject IDs.
            columns: The values, by column name.
            test: The columns to test, by default `group`. "group:time" is an interaction.
            adjust: The columns to adjust for. None selects `age` and `sex` where they exist.
            reference_levels: The levels to compare the others with, each as "level" or "column=level".

        >>> table = {"group": ["AF", "control", "AF"], "age": [61, 70, None], "name": ["x", "y", "z"]}
        >>> covariates = Covariates.from_columns(["a", "b", "c"], table)
        >>> list(covariates.columns), covariates.columns["group"].levels
        (['group', 'age'], ('control', 'AF'))
        """
        return cls.from_table(SubjectTable.from_columns(ids, columns), test, adjust, reference_levels)

    @classmethod
    def from_table(
        cls,
        table: SubjectTable,
        test: Sequence[str] = (),
        adjust: Sequence[str] | None = None,
        reference_levels: Sequence[str] = (),
    ) -> Self:
        """Select covariates from `table`. The other arguments are those of `from_columns`."""
        terms = [_parse_term(table, name) for name in _to_name_list(test)]
        terms = list(dict.fromkeys(terms or [(name,) for name in get_default_columns(table.column_names)[0]]))
        adjusted = select_adjusted_columns(table, adjust)
        names = dict.fromkeys([*(name for term in terms for name in term), *adjusted])
        columns = {name: read_column(table, name) for name in names}
        for choice in _to_name_list(reference_levels):
            columns |= _apply_reference_level(columns, choice)

        body_surface_column = find_column_by_key(table.column_names, _BODY_SURFACE_COLUMN_KEYS)
        diagnostics = list(table.diagnostics)
        if table.source:
            diagnostics += table.describe_unread_columns(
                [*names, table.patient_column or "", body_surface_column or ""]
            )
        tested = []
        for term in terms:
            problem = next(filter(None, (_check_testable(columns[name]) for name in term)), None)
            if problem and test:
                action = "Correct it, or test another column."
                raise table.make_error(problem.code, problem.template, action=action, **problem.parameters)
            if problem:
                diagnostics.append(problem)
            else:
                tested.append(term)
        used_names = {name for term in tested for name in term} | set(adjusted)
        columns = {name: column for name, column in columns.items() if name in used_names}
        diagnostics += [
            make_info("table.date_column", "Column {column!r} holds dates, read as days since the first.", column=name)
            for name, column in columns.items()
            if column.is_date
        ]
        body_surface_m2 = _read_body_surface(table, body_surface_column) if body_surface_column else None
        patients = table.read_patient_indices()
        return cls(table.ids, patients, columns, tuple(tested), adjusted, body_surface_m2, tuple(diagnostics))

    @property
    def notes(self) -> tuple[str, ...]:
        """The `diagnostics` as text."""
        return tuple(map(str, self.diagnostics))

    @property
    def is_included(self) -> np.ndarray:
        """The (S,) mask of the subjects that are not `excluded`."""
        return ~np.isin(self.ids, self.excluded)

    def describe_subjects(self, mask: np.ndarray) -> dict[str, Any]:
        """Return the diagnostic parameters `count`, `subject_count` and `ids` for the subjects in an (S,) `mask`."""
        ids = [self.ids[index] for index in np.flatnonzero(mask)]
        return {"count": len(ids), "subject_count": len(mask), "ids": abbreviate_ids(ids)}

    def reorder(self, ids: Sequence[str]) -> Self:
        """Return the same covariates with the subjects in the order of `ids`."""
        indices = {subject_id: index for index, subject_id in enumerate(self.ids)}
        order = [indices[subject_id] for subject_id in ids]
        return replace(
            self,
            ids=tuple(ids),
            patients=self.patients[order],
            columns={name: replace(column, values=column.values[order]) for name, column in self.columns.items()},
            body_surface_m2=None if self.body_surface_m2 is None else self.body_surface_m2[order],
        )

    def to_columns(self) -> dict[str, list[Cell]]:
        """Return the columns from which `from_columns` would read these covariates."""
        columns = {name: column.cells for name, column in self.columns.items()}
        columns[PATIENT_COLUMN_KEYS[0]] = self.patients.tolist()
        if self.body_surface_m2 is not None:
            columns[_BODY_SURFACE_COLUMN_KEYS[0]] = CovariateColumn("", self.body_surface_m2).cells
        return columns

    def __repr__(self) -> str:
        tested = [":".join(term) for term in self.tested]
        return f"Covariates({len(self.ids)} subjects, tested={tested}, adjusted={list(self.adjusted)})"


def get_default_columns(column_names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return those of `column_names` that are tested by default, and those that are adjusted for by default.

    >>> get_default_columns(["Age (years)", "BMI", "Group"])
    (['Group'], ['Age (years)'])
    """
    group, age, sex = (
        find_column_by_key(column_names, keys) for keys in (GROUP_COLUMN_KEYS, AGE_COLUMN_KEYS, SEX_COLUMN_KEYS)
    )
    return [group] if group else [], [name for name in (age, sex) if name]


def select_adjusted_columns(table: SubjectTable, adjust: Sequence[str] | None) -> tuple[str, ...]:
    """Resolve the names in `adjust`. None selects the default columns, and the name "none" is ignored."""
    if adjust is None:
        return tuple(get_default_columns(table.column_names)[1])
    return tuple(dict.fromkeys(table.find_column(name) for name in _to_name_list(adjust) if name.casefold() != "none"))


def _to_name_list(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _parse_term(table: SubjectTable, text: str) -> Term:
    names = _INTERACTION_SEPARATOR.split(text)
    if len(names) != 2 or text in table.column_names:
        names = [text]
    return tuple(dict.fromkeys(map(table.find_column, names)))


def _apply_reference_level(columns: Mapping[str, CovariateColumn], choice: str) -> dict[str, CovariateColumn]:
    """Return the columns that have the level `choice` ("level" or "column=level"), with that level first."""
    column_name, _, named_level = choice.partition("=")
    reordered_columns = {}
    for name, column in columns.items():
        level = named_level if named_level and get_column_key(column_name) == get_column_key(name) else choice
        if (index := column.find_level(level)) is not None:
            reordered_columns[name] = column.with_reference_level(index)
    if not reordered_columns:
        levels = [level for column in columns.values() if not _check_testable(column) for level in column.levels]
        raise InputError(
            "table.unknown_level",
            "No selected column has the level {level!r}.",
            action="Choose from: {levels}.",
            level=choice,
            levels=levels or ["none"],
        )
    return reordered_columns


def _check_testable(column: CovariateColumn) -> Diagnostic | None:
    if column.distinct_count < 2:
        template = "Column {column!r} cannot be tested, because it is the same for all subjects."
        return make_warning("table.constant_column", template, column=column.name)
    if len(column.levels) > MAX_LEVEL_COUNT or len(column.levels) == np.isfinite(column.values).sum():
        template = "Column {column!r} cannot be tested: it is not numeric, and has {level_count} different labels."
        return make_warning("table.too_many_levels", template, column=column.name, level_count=len(column.levels))
    return None


def _read_body_surface(table: SubjectTable, name: str) -> np.ndarray:
    low, high = _BODY_SURFACE_RANGE_M2
    cells = table.read_cells(name)
    for row, cell in enumerate(cells):
        if cell is not None and not (isinstance(cell, float) and low <= cell <= high):
            problem = "is not a body surface area in m²."
            raise make_cell_error(table, name, row, "table.invalid_body_surface", problem, "Correct or empty it.")
    return np.array(cells, float)
