"""Tables with one point per row: which columns are coordinates, in which frame, and which are measurements."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lashape.errors import InputError
from lashape.io.carto import CARTO_MISSING_VALUE
from lashape.io.paths import make_file_error
from lashape.io.tables import InputTable, normalize_column_name, parse_number, read_table

# The LPS axis and sign of each anatomical direction. A column can also be named by the first letter.
_DIRECTIONS = {
    "left": (0, 1),
    "right": (0, -1),
    "posterior": (1, 1),
    "anterior": (1, -1),
    "superior": (2, 1),
    "inferior": (2, -1),
}
_MM_PER_UNIT = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 1e-3, "µm": 1e-3, "μm": 1e-3}
# Tokens around the axis in a column name, as in pos_x, "X coordinate (cm)" or RAS_x.
_AFFIX = r"(?:position|pos|coordinates?|coords?|location|loc|points?|pt|world|cent(?:er|re|roid)|surface|roving|axis)*"
_COORDINATE_KEY = re.compile(
    rf"(?P<prefix>(?:ras|lps)?{_AFFIX}(?:ras|lps)?|p)(?P<axis>[xyz]|{'|'.join(_DIRECTIONS)}|[lrpasi])"
    rf"(?P<suffix>{_AFFIX}(?:ras|lps)?)(?P<unit>{'|'.join(_MM_PER_UNIT)})"
)
_PARAVIEW_KEYS = {"points0": "x", "points1": "y", "points2": "z"}
# First cells of rows that are not points: totals added in a spreadsheet, and EnSite's end marker.
_FOOTER_KEYS = ("total", "totals", "grandtotal", "sum", "mean", "average", "median", "sd", "min", "max", "eof")
# Slicer marks unplaced points, and EnSite points that the map does not use, with 0 in these columns.
_VALIDITY_KEYS = ("defined", "utilized")
_REQUIRED_COLUMNS = "columns x, y and z (or l, p and s; or r, a and s)"

# Keys of columns that identify a point or a person, or that hold a state or a second set of coordinates.
_NON_MEASUREMENT_KEY = re.compile(
    r"id|ids|.*(?<!val)id|.*(index|idx|number|stamp)|(point|pt|map|seq|row)?(no|nr|num)?|n|label|name|tag|"
    r"(patient|subject|case|hospital|study|session|birth|catheter|electrode|unnamed).*|mrn|dob|nhs|ssn|age|sex|.*date|"
    r"time|t|defined|selected|visible|locked|utilized|displayed|.*valid|freezegrp|(surface|roving|normal)[xyz]"
)
# Larger integers are dates, clock times or record numbers, not measurements.
_MAX_INTEGER_MEASUREMENT = 99_999


@dataclass(frozen=True, eq=False)
class PointTable:
    """A table with its coordinates parsed.

    Attributes:
        coordinate_columns: Indices of the columns that `positions` come from.
        positions: (rows, 3) in LPS mm, and zero where `is_defined` is false.
        is_defined: (rows,) whether the point is placed and in use.
        declared_frame: "LPS" or "RAS" if the column names state it, and otherwise None.
    """

    table: InputTable
    coordinate_columns: tuple[int, ...]
    positions: np.ndarray
    is_defined: np.ndarray
    declared_frame: str | None

    def get_texts(self, *keys: str) -> list[str]:
        """Return each row's cell in the first column that has one of `keys`, or "" if there is no such column."""
        column = self.table.find_column(*keys)
        return ["" if column is None else cells[column] for cells in self.table.rows.values()]

    def parse_measurements(self) -> dict[str, np.ndarray]:
        """Return the (rows,) values of the other numeric columns by name, with NaN for missing or undefined points."""
        measurements = {}
        defined_table = _select_rows(self.table, self.is_defined)
        for column, name in enumerate(self.table.column_names):
            if column in self.coordinate_columns or _NON_MEASUREMENT_KEY.fullmatch(normalize_column_name(name)):
                continue
            cells = defined_table.parse_column(column)
            if not cells or any(isinstance(cell, str) for cell in cells.values()):
                continue
            values = np.array([cells.get(line, np.nan) for line in self.table.rows], float)
            values[values == CARTO_MISSING_VALUE] = np.nan
            if not _is_identifier_column(values[np.isfinite(values)]):
                measurements[name] = values
        return measurements


@dataclass(frozen=True)
class _CoordinateColumns:
    """The indices of the columns for LPS x, y and z, and the signed factors that convert them to mm."""

    indices: tuple[int, ...]
    factors: tuple[float, ...]
    declared_frame: str | None


_HEADERLESS_COLUMNS = _CoordinateColumns((0, 1, 2), (1, 1, 1), None)


def read_point_table(path: Path) -> PointTable:
    """Read a .csv or .xlsx table of points. Three numbers per row without any header are x, y and z."""
    try:
        table = read_table(path, lambda keys: _find_coordinate_columns(keys) is not None, _REQUIRED_COLUMNS)
    except InputError as error:
        if error.code != "table.no_header":
            raise
        table = _read_headerless_table(path)
    if table.column_names[0] == "#" and table.delimiter == " " and not any(cells[-1] for cells in table.rows.values()):
        # numpy.savetxt starts its header with a comment marker, which is not a column.
        rows = {line: cells[:-1] for line, cells in table.rows.items()}
        table = replace(table, column_names=table.column_names[1:], rows=rows)
    table = _select_rows(table, [normalize_column_name(cells[0]) not in _FOOTER_KEYS for cells in table.rows.values()])
    columns = _find_coordinate_columns([normalize_column_name(name) for name in table.column_names])
    assert columns is not None

    flag_columns = [column for column in map(table.find_column, _VALIDITY_KEYS) if column is not None]
    is_defined = np.array(
        [not any(_is_false(cells[column]) for column in flag_columns) for cells in table.rows.values()], bool
    )
    positions = np.zeros((len(table.rows), 3))
    positions[is_defined] = _select_rows(table, is_defined).parse_points(columns.indices) * columns.factors
    return PointTable(table, columns.indices, positions, is_defined, columns.declared_frame)


def _is_false(cell: str) -> bool:
    return cell.lower() in ("false", "no") or parse_number(cell) == 0


def _select_rows(table: InputTable, is_selected: np.ndarray | list[bool]) -> InputTable:
    rows = {line: cells for (line, cells), selected in zip(table.rows.items(), is_selected, strict=True) if selected}
    return replace(table, rows=rows)


def _read_headerless_table(path: Path) -> InputTable:
    """Read three columns of numbers, unless a row above them names columns that are not x, y and z in that order."""
    table = read_table(path, lambda keys: False, _REQUIRED_COLUMNS, ("x", "y", "z"))
    for cells in table.preamble:
        keys = [key for key in map(normalize_column_name, cells) if key]
        if len(keys) >= 3 and _find_coordinate_columns(keys) != _HEADERLESS_COLUMNS:
            raise make_file_error(
                path,
                "table.unknown_axes",
                "The column names ({column_names}) do not identify the axes.",
                action="Use {required_columns}.",
                column_names=cells,
                required_columns=_REQUIRED_COLUMNS,
            )
    return table


def _find_coordinate_columns(keys: list[str]) -> _CoordinateColumns | None:
    """Find three columns whose `keys` differ only in the axis.

    Plain names take precedence. Next are EnSite's "surface x/y/z", which are its roving positions projected onto the
    map. Otherwise x, y and z precede anatomical directions.
    """
    candidates: dict[tuple[str, bool], dict[int, tuple[int, float]]] = {}
    for column, key in enumerate(keys):
        match = _COORDINATE_KEY.fullmatch(_PARAVIEW_KEYS.get(key, key))
        if match is None:
            continue
        stem = match["prefix"] + match["suffix"]
        is_direction = match["axis"] not in ("x", "y", "z")
        if is_direction:
            axis, sign = next(value for name, value in _DIRECTIONS.items() if name.startswith(match["axis"]))
        else:
            axis = "xyz".index(match["axis"])
            sign = -1 if "ras" in stem and axis < 2 else 1
        candidates.setdefault((stem, is_direction), {}).setdefault(axis, (column, sign * _MM_PER_UNIT[match["unit"]]))
    for stem, is_direction in sorted(candidates, key=lambda key: (key[0] != "", key[0] != "surface", key[1])):
        columns_by_axis = candidates[stem, is_direction]
        if len(columns_by_axis) == 3:
            indices, factors = zip(*(columns_by_axis[axis] for axis in range(3)), strict=True)
            is_declared = is_direction or "ras" in stem or "lps" in stem
            return _CoordinateColumns(indices, factors, ("RAS" if factors[0] < 0 else "LPS") if is_declared else None)
    return None


def _is_identifier_column(values: np.ndarray) -> bool:
    """Return whether `values` are integers that are constant, number the rows, or are too large for a measurement."""
    if not len(values):
        return True
    if (values != np.round(values)).any():
        return False
    is_row_counter = len(np.unique(values)) == len(values) and np.median(np.diff(np.sort(values), prepend=0)) == 1
    return bool(np.ptp(values) == 0 or is_row_counter or np.abs(values).max() > _MAX_INTEGER_MEASUREMENT)
