"""Readers of tables with a row per subject: the subject table of groups and covariates, and the table of seeds."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lashape.diagnostics import make_warning
from lashape.errors import InputError, add_error_source
from lashape.io.markups import read_markups
from lashape.io.paths import make_file_error, split_file_extension
from lashape.io.tables import MISSING_VALUE_TOKENS, InputTable, normalize_column_name, read_table, strip_text_marker
from lashape.runtime.atomic import PathLike
from lashape.statistics.covariates import Covariates
from lashape.statistics.subject_table import (
    ID_COLUMN_KEYS,
    PATIENT_COLUMN_KEYS,
    Cell,
    Columns,
    SubjectTable,
    describe_missing_rows,
    find_column_by_key,
    make_id_matcher,
    normalize_id,
)

# The accepted names of a seed's three columns, as returned by `normalize_column_name`.
_SEED_COLUMN_KEYS = (("seedx", "seedy", "seedz"), ("x", "y", "z"))


def read_subject_table(source: PathLike | Columns, ids: Sequence[str]) -> SubjectTable:
    """Join a subject table to subjects by ID.

    Args:
        source: The path of a CSV or Excel file, or in-memory columns such as a pandas DataFrame.
        ids: The subject IDs.

    Raises:
        InputError: If the table has no ID column, no matching row, or two different rows for one subject.
    """
    if not isinstance(source, str | os.PathLike):
        return SubjectTable.from_columns(ids, source)
    table = _read_table_with_ids(Path(source))
    lines = _match_lines(table, ids)
    with add_error_source(source):
        diagnostics = describe_missing_rows(ids, lines)
    if unmatched_lines := _find_unmatched_lines(table, lines):
        template = "These lines of the subject table match no subject: {lines}."
        diagnostics.append(make_warning("table.unmatched_rows", template, lines=unmatched_lines))
    matched_table = replace(table, rows={line: table.rows[line] for line in sorted(lines.values())})
    column_names = _get_variable_columns(table)

    def read_cells(name: str) -> list[Cell]:
        column = table.column_names.index(name)
        is_patient_column = name == find_column_by_key(column_names, PATIENT_COLUMN_KEYS)
        cells = (
            _parse_patient_column(matched_table, column) if is_patient_column else matched_table.parse_column(column)
        )
        return [cells.get(lines[subject_id]) if subject_id in lines else None for subject_id in ids]

    row_labels = tuple(f"line {lines.get(subject_id)}" for subject_id in ids)
    return SubjectTable(tuple(ids), tuple(column_names), read_cells, row_labels, str(source), tuple(diagnostics))


def read_subjects(
    source: PathLike | Columns,
    ids: Sequence[str],
    test: Sequence[str] = (),
    adjust: Sequence[str] | None = None,
    reference_levels: Sequence[str] = (),
) -> Covariates:
    """Read the selected columns of the subject table `source`. See `Covariates.from_columns` for the arguments."""
    return Covariates.from_table(read_subject_table(source, ids), test, adjust, reference_levels)


def read_column_names(path: PathLike) -> list[str]:
    """Return the columns of the subject table at `path` that can be tested or adjusted for."""
    column_names = _get_variable_columns(_read_table_with_ids(Path(path)))
    return [name for name in column_names if name != find_column_by_key(column_names, PATIENT_COLUMN_KEYS)]


def read_seed(path: Path) -> tuple[float, ...]:
    """Read the only defined point of a markups file, in LPS mm."""
    positions = [position for markup in read_markups(path) for position in markup.positions]
    if len(positions) != 1:
        raise make_file_error(
            path,
            "study.invalid_seed_file",
            "The file has {point_count} placed points.",
            action="Place exactly one point, in the atrium.",
            point_count=len(positions),
        )
    return tuple(positions[0].tolist())


def read_seeds(path: Path, ids: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the (3,) LPS seed in mm of each of `ids` that has one in the table at `path`."""
    table, coordinate_columns = _read_seed_rows(path)
    lines = _match_lines(table, ids)
    matched_table = replace(table, rows={line: table.rows[line] for line in lines.values()})
    return dict(zip(lines, matched_table.parse_points(coordinate_columns), strict=True))


def find_unmatched_seeds(path: Path, ids: Sequence[str]) -> dict[int, str]:
    """Return the seeds' IDs that match none of `ids`, by line. They may be names, so they must not be stored."""
    table, _ = _read_seed_rows(path)
    unmatched_lines = _find_unmatched_lines(table, _match_lines(table, ids))
    return {line: table.rows[line][_get_id_column(table)] for line in unmatched_lines}


def _read_seed_rows(path: Path) -> tuple[InputTable, list[int]]:
    """Return the rows that hold a seed, and the indices of its x, y and z columns."""

    def find_seed_keys(keys: list[str]) -> tuple[str, ...] | None:
        return next((seed_keys for seed_keys in _SEED_COLUMN_KEYS if set(seed_keys) <= set(keys)), None)

    table = _read_table_with_ids(path, find_seed_keys, "a column called id, and seed_x, seed_y and seed_z")
    keys = [normalize_column_name(name) for name in table.column_names]
    columns = [keys.index(key) for key in find_seed_keys(keys) or ()]
    rows = {
        line: row
        for line, row in table.rows.items()
        if any(row[column].lower() not in MISSING_VALUE_TOKENS for column in columns)
    }
    return replace(table, rows=rows), columns


def _read_table_with_ids(
    path: Path, has_other_columns: Callable[[list[str]], object] = bool, description: str = "a column called id"
) -> InputTable:
    return read_table(path, lambda keys: bool(set(keys) & set(ID_COLUMN_KEYS) and has_other_columns(keys)), description)


def _get_id_column(table: InputTable) -> int:
    return table.find_column(*ID_COLUMN_KEYS) or 0


def _get_variable_columns(table: InputTable) -> list[str]:
    return [
        name
        for index, name in enumerate(table.column_names)
        if name and index != _get_id_column(table) and normalize_column_name(name) not in _SEED_COLUMN_KEYS[0]
    ]


def _match_lines(table: InputTable, ids: Sequence[str]) -> dict[str, int]:
    """Return the line of each subject that has one. The table may give a subject's file name instead of its ID."""
    match_id = make_id_matcher(ids)
    id_column = _get_id_column(table)
    lines: dict[str, int] = {}
    for line, cells in table.rows.items():
        text = strip_text_marker(cells[id_column])
        subject_id = match_id(text) or match_id(split_file_extension(Path(text))[0])
        if subject_id is None:
            continue
        if subject_id in lines and table.rows[lines[subject_id]] != cells:
            with add_error_source(table.path):
                raise InputError(
                    "table.duplicate_id",
                    "Lines {first_line} and {second_line} are both for {id}.",
                    action="Delete one.",
                    first_line=lines[subject_id],
                    second_line=line,
                    id=subject_id,
                )
        lines[subject_id] = line
    return lines


def _find_unmatched_lines(table: InputTable, matched_lines: dict[str, int]) -> list[int]:
    """Return the lines that are neither among `matched_lines` nor a duplicate of one."""
    matched_rows = {tuple(table.rows[line]) for line in matched_lines.values()}
    return [line for line, cells in table.rows.items() if tuple(cells) not in matched_rows]


def _parse_patient_column(table: InputTable, column: int) -> dict[int, float | str]:
    """Return the cells by line. They remain text, because a long hospital number would lose digits as a float."""
    return {
        line: normalize_id(strip_text_marker(row[column]))
        for line, row in table.rows.items()
        if row[column].lower() not in MISSING_VALUE_TOKENS
    }
