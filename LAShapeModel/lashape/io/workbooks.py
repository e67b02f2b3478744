"""Excel workbooks as rows of text, equivalent to a CSV export with decimal points and ISO dates."""

import datetime
import re
import unicodedata
import warnings
import zipfile
from pathlib import Path
from typing import Any

from lashape.io.paths import check_file_size, make_corrupt_file_error, make_file_error
from lashape.limits import MAX_TEXT_BYTES
from lashape.runtime.packages import require_packages

# The XML of a sheet is up to this many times as long as the same table in CSV.
_XML_OVERHEAD_FACTOR = 4


def read_worksheets(path: Path) -> dict[str, dict[int, list[str]]]:
    """Read the visible sheets of an .xlsx file.

    Returns:
        By sheet name, the cells of each non-empty row by its 1-based row number.
    """
    require_packages("openpyxl")
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
    check_file_size(path, unpacked_bytes, _XML_OVERHEAD_FACTOR * MAX_TEXT_BYTES)
    try:
        # openpyxl warns about styles and extensions that do not affect values.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            values = openpyxl.load_workbook(file, data_only=True)
            formulas = openpyxl.load_workbook(file)
    except Exception as error:  # It raises the exceptions of zipfile, the XML parser and its own validators.
        raise make_corrupt_file_error(path, "an Excel workbook", type(error).__name__) from None
    sheets = [sheet for sheet in values.worksheets if sheet.sheet_state == "visible"]
    return {sheet.title: _read_sheet(path, sheet, formulas[sheet.title]) for sheet in sheets}


def _read_sheet(path: Path, sheet: Any, formula_sheet: Any) -> dict[int, list[str]]:
    texts_by_row: dict[int, dict[int, str]] = {}
    # `iter_rows` would create every cell up to the last formatted one, which can be in row 1,048,576.
    for (row, column), cell in sorted(sheet._cells.items()):
        if cell.value is not None:
            texts_by_row.setdefault(row, {})[column] = _format_cell(cell)
        elif cell.data_type == "n" and formula_sheet.cell(row, column).data_type == "f":
            raise make_file_error(
                path,
                "table.uncalculated_formula",
                "Cell {cell} has a formula without a stored result.",
                action="Open the workbook in a spreadsheet program and save it.",
                cell=cell.coordinate,
            )
    for merged in sheet.merged_cells.ranges:  # A value merged down a column, such as a group, applies to each row.
        text = texts_by_row.get(merged.min_row, {}).get(merged.min_col, "")
        for row in texts_by_row.keys() & range(merged.min_row + 1, merged.max_row + 1):
            texts_by_row[row][merged.min_col] = text
    return {row: [texts.get(column, "") for column in range(1, max(texts) + 1)] for row, texts in texts_by_row.items()}


def _format_cell(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if not isinstance(value, int | float):
        return unicodedata.normalize("NFC", str(value))
    if re.fullmatch("0{2,}", cell.number_format) and value == int(value):
        return f"{int(value):0{len(cell.number_format)}}"  # An ID that is displayed as 007.
    is_percentage = "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format)  # A quoted sign does not scale the value.
    text = f"{100 * value if is_percentage else value:.15g}"
    # A trailing zero keeps the point in 1.234 from being read as a thousands separator.
    return re.sub(r"\.\d{3}$", r"\g<0>0", text) + ("%" if is_percentage else "")
