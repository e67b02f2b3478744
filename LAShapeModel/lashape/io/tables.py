"""CSV and Excel tables as users save them, and CSV output that is safe to open in a spreadsheet."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from lashape.errors import InputError
from lashape.io.file_types import EXCEL_WORKBOOK, ZIP_ARCHIVE, detect_file_type, make_file_type_error
from lashape.io.paths import (
    WORKBOOK_EXTENSION,
    get_file_extension,
    make_corrupt_file_error,
    make_file_error,
    read_text,
    require_file,
)
from lashape.io.workbooks import read_worksheets
from lashape.limits import MAX_TEXT_BYTES
from lashape.runtime.atomic import PathLike, replace_atomically, write_text

_DASHES = ("-", "–", "—", "−")
# Cell contents that denote a missing value, in lower case.
MISSING_VALUE_TOKENS = ("", "na", "n/a", "n.a.", "#n/a", "nan", "null", "unknown", "missing", "?", ".", *_DASHES)
_DELIMITERS = ";\t,| "
# Rows searched for the header. EnSite exports start with a preamble of over 200 lines.
_MAX_PREAMBLE_ROWS = 400
# Rows above a table without a header. More than this are data of another form, not a title.
_MAX_TITLE_ROWS = 50
# Fixed-width exports pad with NUL, and East Asian input methods type full-width digits, signs and separators.
_CHARACTER_REPLACEMENTS = str.maketrans("０１２３４５６７８９＋－．％", "0123456789+-.%", "\0\u200b")
_FORMULA_PREFIXES = ("=", "+", "-", "@")
# By decimal separator. Thousands can be separated by the other mark, a space or an apostrophe.
_NUMBER_PATTERNS = {
    ".": re.compile(r"[+-]?(([1-9]\d{0,2}([, '’]\d{3})+|\d+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(([1-9]\d{0,2}([. '’]\d{3})+|\d+)(,\d*)?|,\d+)([eE][+-]?\d+)?"),
}
_NUMBER_WITH_UNIT = re.compile(r"(.*\d) ?(%|[^\W\d_][\w/ .]*)")

type _Rows = dict[int, list[str]]


def normalize_column_name(name: str) -> str:
    """Return the lookup key of a column: its `name` without case, punctuation or a unit of mm.

    >>> normalize_column_name(" Seed X (mm)")
    'seedx'
    """
    return re.sub(r"[\W_]", "", re.sub(r"[\W_]mm\W*$", "", name.strip().lower()))


def parse_number(text: str) -> float | None:
    """Parse a number with a decimal point or comma, or return None. A single separator is taken as the decimal one.

    >>> parse_number("1,250"), parse_number("1.250"), parse_number("1.250,5"), parse_number("two")
    (1.25, 1.25, 1250.5, None)
    """
    return min(_parse_number_candidates(text).values(), key=abs, default=None)


def strip_text_marker(cell: str) -> str:
    """Remove the spreadsheet syntax that forces a cell to be text: a leading apostrophe, or ="007"."""
    return re.sub(r"""^'|^="(.*)"$""", r"\1", cell)


@dataclass(frozen=True)
class InputTable:
    """The text of a table that was read from `path`.

    Attributes:
        rows: The cells by 1-based line or row number, one per column name.
        delimiter: The CSV delimiter, which hints at the decimal separator.
        preamble: The cells of the title and comment rows above a table that has no header.
    """

    path: Path
    column_names: list[str]
    rows: _Rows
    delimiter: str = ","
    preamble: tuple[list[str], ...] = ()

    def find_column(self, *keys: str) -> int | None:
        """Return the index of the column whose normalised name is the first of `keys` that occurs, or None."""
        column_keys = [normalize_column_name(name) for name in self.column_names]
        return next((column_keys.index(key) for key in keys if key in column_keys), None)

    def parse_points(self, columns: Iterable[int | None]) -> np.ndarray:
        """Parse the three columns with the indices `columns` as (rows, 3) coordinates."""
        indices = [column for column in columns if column is not None]
        coordinates = []
        for line, cells in self.rows.items():
            for column in indices:
                number = parse_number(strip_text_marker(cells[column]).removesuffix("mm").strip())
                if number is None:
                    raise self._make_cell_error(
                        "table.invalid_coordinate", line, column, "is not a coordinate.", "Correct or delete that line."
                    )
                coordinates.append(number)
        return np.array(coordinates, float).reshape(-1, 3)

    def parse_column(self, column: int) -> dict[int, float | str]:
        """Parse the column with the index `column`, either all as numbers or all as text.

        Numbers can share a unit, as in `55%`. A column that is mostly numeric must be entirely numeric.

        Returns:
            The values that are not missing, by line number.
        """
        cells = {line: strip_text_marker(row[column]) for line, row in self.rows.items()}
        present = {line: cell for line, cell in cells.items() if cell.lower() not in MISSING_VALUE_TOKENS}
        unitless = self._strip_common_unit(column, present)
        texts = {line: cell for line, cell in present.items() if not _parse_number_candidates(unitless[line])}
        if not texts:
            return dict(self._parse_numbers(column, unitless))

        distinct_numbers = set(present.values()) - set(texts.values())
        if len(distinct_numbers) > max(2, len(set(texts.values()))):
            raise self._make_cell_error(
                "table.not_a_number", min(texts), column, "is not a number, unlike the others.", "Correct or clear it."
            )
        # A dash is a grade among "+" and "++", and the second level of a column that has only one other.
        if len(set(present.values())) == 1 or any("+" in text for text in texts.values()):
            present |= {line: "-" for line, cell in cells.items() if cell in _DASHES}
        return dict(present)

    def _strip_common_unit(self, column: int, cells: dict[int, str]) -> dict[int, str]:
        """Remove the unit from `cells` if they use exactly one."""
        matches = {
            line: match
            for line, cell in cells.items()
            if not _parse_number_candidates(cell) and (match := _NUMBER_WITH_UNIT.fullmatch(cell))
        }
        units = {match[2].casefold() for match in matches.values()}
        if len(units) != 1:
            return cells
        for line, cell in cells.items():
            if units == {"%"} and line not in matches and 0 < (parse_number(cell) or 0) < 1:
                raise self._make_cell_error(
                    "table.ambiguous_percentage", line, column, "can be a fraction or a percentage.", "Add a % sign."
                )
        return cells | {line: match[1] for line, match in matches.items()}

    def _parse_numbers(self, column: int, cells: dict[int, str]) -> dict[int, float]:
        """Resolve an ambiguous number such as 1.200 by its column, else by the table, else by the delimiter."""
        separators = (
            _find_decimal_separators(cells.values())
            or self._decimal_separators
            or self._infer_decimal_separators(list(cells.values()))
        )
        numbers = {}
        for line, cell in cells.items():
            candidates = _parse_number_candidates(cell)
            if len(set(candidates.values())) == 1:
                numbers[line] = next(iter(candidates.values()))
            elif len(separators) == 1:
                numbers[line] = candidates[next(iter(separators))]
            else:
                raise self._make_cell_error(
                    "table.ambiguous_separator",
                    line,
                    column,
                    "can have a thousands separator or a decimal separator.",
                    "Write thousands without a separator.",
                )
        return numbers

    @cached_property
    def _decimal_separators(self) -> set[str]:
        return _find_decimal_separators(cell for cells in self.rows.values() for cell in cells)

    def _infer_decimal_separators(self, cells: list[str]) -> set[str]:
        """Return the separator that the delimiter implies, or an empty set if it remains ambiguous."""
        if any("," in cell for cell in cells):
            return {","} if self.delimiter == ";" else set()
        # In a semicolon-delimited table, 1.200 next to 950 can equally mean 1200.
        if self.delimiter == ";" and any(re.fullmatch(r"\d{3}", cell) for cell in cells):
            return set()
        return {"."}

    def _make_cell_error(self, code: str, line: int, column: int, predicate: str, action: str) -> InputError:
        return make_file_error(
            self.path,
            code,
            "On line {line}, {value!r} in column {column!r} " + predicate,
            action=action,
            line=line,
            value=self.rows[line][column],
            column=self.column_names[column],
        )


def read_table(
    path: PathLike,
    is_header: Callable[[list[str]], bool],
    required_columns: str,
    default_column_names: tuple[str, ...] = (),
) -> InputTable:
    """Read a delimited text file or an .xlsx workbook. Title rows, comments and empty rows are skipped.

    Args:
        path: The file. In a workbook, exactly one visible sheet must have the header.
        is_header: Tests whether a row is the header, given its cells as `normalize_column_name` returns them.
        required_columns: Describes that header in the error message.
        default_column_names: If not empty, a table of that many numbers per row needs no header and gets these names.
    """
    path = Path(path)
    require_file(path, MAX_TEXT_BYTES)
    file_type = detect_file_type(path)
    if file_type is EXCEL_WORKBOOK:
        tables = {
            name: table
            for name, rows in read_worksheets(path).items()
            if (table := _find_table(path, _clean_rows(rows.items()), ",", is_header, default_column_names))
        }
        if len(tables) > 1:
            raise make_file_error(
                path,
                "table.ambiguous_sheet",
                "Several sheets have {required_columns}: {sheet_names}.",
                action="Hide or delete all but one.",
                required_columns=required_columns,
                sheet_names=list(tables),
            )
        if tables:
            return next(iter(tables.values()))
    elif file_type is ZIP_ARCHIVE and get_file_extension(path) == WORKBOOK_EXTENSION:
        raise make_corrupt_file_error(path, "an Excel workbook", "no workbook in the archive")
    elif file_type:
        raise make_file_type_error(path, "a table", "Provide a .csv or .xlsx file.")
    else:
        text = unicodedata.normalize("NFC", read_text(path))
        for delimiter in _DELIMITERS:
            if table := _find_table(
                path, _parse_csv(path, text, delimiter), delimiter, is_header, default_column_names
            ):
                return table
    raise make_file_error(
        path,
        "table.no_header",
        "The table has no header row with {required_columns}.",
        action="Add one.",
        required_columns=required_columns,
    )


def write_table(path: PathLike, rows: Iterable[Mapping[str, object]], number_format: str = ".4f") -> None:
    """Write a CSV file atomically.

    Args:
        path: The output file.
        rows: The values of each row, with the keys of the first row in the same order. NaN and None give empty cells.
        number_format: Format specification for floats.
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for index, row in enumerate(rows):
        if index == 0:
            writer.writerow(map(_escape_formula, row))
        writer.writerow(_format_cell(value, number_format) for value in row.values())
    write_text(path, text.getvalue())


def write_wide_table(path: PathLike, column_names: Sequence[str], ids: Sequence[str], values: np.ndarray) -> None:
    """Stream a CSV file with a column `id` and the finite (ids, column_names) `values`, to three decimals."""
    row_format = ",%.3f" * len(column_names) + "\n"
    with replace_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(["id", *column_names])
        for subject_id, row in zip(ids, values, strict=True):
            csv.writer(file, lineterminator="").writerow([_escape_formula(subject_id)])
            file.write(row_format % tuple(row.tolist()))


def _format_cell(value: object, number_format: str) -> object:
    if isinstance(value, float):
        return format(value, number_format) if math.isfinite(value) else None
    return _escape_formula(value) if isinstance(value, str) else value


def _escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text


def _parse_number_candidates(text: str) -> dict[str, float]:
    """Return the value of `text` for each decimal separator with which it is a valid number."""
    text = " ".join(text.replace("−", "-").split())
    candidates = {}
    for separator, pattern in _NUMBER_PATTERNS.items():
        if pattern.fullmatch(text):
            number = float(re.sub(rf"[^\deE+\-{separator}]", "", text).replace(",", "."))
            if math.isfinite(number):
                candidates[separator] = number
    return candidates


def _find_decimal_separators(cells: Iterable[str]) -> set[str]:
    """Return the decimal separators of the `cells` that are valid with only one."""
    all_candidates = map(_parse_number_candidates, cells)
    return {separator for candidates in all_candidates if len(candidates) == 1 for separator in candidates}


def _parse_csv(path: Path, text: str, delimiter: str) -> _Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        return _clean_rows((reader.line_num, cells) for cells in reader)
    except csv.Error as error:
        raise make_corrupt_file_error(path, "CSV", f"line {reader.line_num}: {error}") from None


def _clean_rows(numbered_rows: Iterable[tuple[int, list[str]]]) -> _Rows:
    """Strip the cells, and drop empty rows and trailing empty cells."""
    rows = {}
    for line, raw_cells in numbered_rows:
        cells = [cell.translate(_CHARACTER_REPLACEMENTS).strip() for cell in raw_cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[line] = cells
    return rows


def _find_table(
    path: Path, all_rows: _Rows, delimiter: str, is_header: Callable[[list[str]], bool], default_names: tuple[str, ...]
) -> InputTable | None:
    rows = {line: cells for line, cells in all_rows.items() if not cells[0].startswith("# ")}
    for index, line in enumerate(list(rows)[:_MAX_PREAMBLE_ROWS]):
        cells = rows[line]
        if len(cells) > 1 and is_header([normalize_column_name(cell) for cell in cells]):
            body = {number: row for number, row in rows.items() if number > line and row != cells}
            return _make_table(path, cells, body, delimiter)
        if index < _MAX_TITLE_ROWS and len(cells) == len(default_names) and None not in map(parse_number, cells):
            body = {number: row for number, row in rows.items() if number >= line}
            preamble = tuple(row for number, row in all_rows.items() if number < line)
            return replace(_make_table(path, list(default_names), body, delimiter), preamble=preamble)
    return None


def _make_table(path: Path, column_names: list[str], rows: _Rows, delimiter: str) -> InputTable:
    keys = [key for key in map(normalize_column_name, column_names) if key]
    if duplicates := sorted({key for key in keys if keys.count(key) > 1}):
        raise make_file_error(
            path,
            "table.duplicate_column",
            "The table has two columns named {column!r}.",
            action="Rename or delete one.",
            column=duplicates[0],
        )
    for line, cells in rows.items():
        if len(cells) > len(column_names):
            raise make_file_error(
                path,
                "table.too_many_cells",
                "Line {line} has {cell_count} cells, but the header has {column_count}.",
                action="Name every column. If numbers have decimal commas, delimit the cells with semicolons.",
                line=line,
                cell_count=len(cells),
                column_count=len(column_names),
            )
    padded_rows = {line: cells + [""] * (len(column_names) - len(cells)) for line, cells in rows.items()}
    return InputTable(path, column_names, padded_rows, delimiter)
