"""Delimited text and workbooks as users save them."""

import csv
import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lashape import InputError
from lashape.io.paths import read_text
from lashape.io.tables import read_table, write_table
from support.assertions import raises_diagnostic


def read_id_table(path):
    return read_table(path, lambda keys: "id" in keys, "a column id")


def parse_cells(directory, cells, delimiter=";"):
    rows = [f'{index}{delimiter}"{cell}"' for index, cell in enumerate(cells)]
    (directory / "a.csv").write_text("\n".join([f"id{delimiter}x", *rows]), "utf-8")
    return list(read_id_table(directory / "a.csv").parse_column(1).values())


@pytest.fixture
def workbook():
    return pytest.importorskip("openpyxl").Workbook()


@pytest.mark.parametrize(
    "text",
    [
        "id,age\na,61.5\nb,70\n",
        "\ufeffCohort 2026;;\n\n ID ;age\r\na;61,5\r\n;;\r\nb;70\r\n",
        '# comment\nid\tage\n"a"\t61.5 y\nid\tage\nb\t70\n',
    ],
)
def test_spreadsheet_dialects_give_the_same_table(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    table = read_id_table(tmp_path / "a.csv")
    assert list(table.parse_column(table.find_column("id")).values()) == ["a", "b"]
    assert list(table.parse_column(table.find_column("age")).values()) == [61.5, 70]


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1.200", "400,5", "3"], ";", [1200, 400.5, 3]),
        (["1,200", "400.5", "1,000,000"], ",", [1200, 400.5, 1e6]),
        (["1.200", "0.950", "3"], ";", [1.2, 0.95, 3]),
        (["1,200", "2", "3"], ";", [1.2, 2, 3]),
        (["1 200,5", "1'300", "−4e-1"], ";", [1200.5, 1300, -0.4]),
        (["55%", "60,5 %", "40", "-"], ";", [55, 60.5, 40]),
        (["６１．５", "7\0"], ";", [61.5, 7]),
        (["++", "-", "+"], ";", ["++", "+", "-"]),
        (["AF", "-", "control"], ";", ["AF", "control"]),
    ],
)
def test_cells_are_parsed_by_the_convention_of_their_column(tmp_path, cells, delimiter, expected):
    assert sorted(parse_cells(tmp_path, cells, delimiter)) == sorted(expected)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("name,age\na,1\n", "table.no_header"),
        ("id,age,Age\na,1,2\n", "table.duplicate_column"),
        ("id,age\na,1,5\n", "table.too_many_cells"),
        ("id,age\na,1\nb,2\nc,3\nd,old\n", "table.not_a_number"),
        ('id,age\na,"1,234"\nb,20\nc,3\n', "table.ambiguous_separator"),
        ("id;age\na;1.234\nb;950\nc;3\n", "table.ambiguous_separator"),
        ("id;age\na;1.234\nb;9,5\nc;3.5\n", "table.ambiguous_separator"),
        ("id,age\na,55%\nb,0.6\nc,3%\n", "table.ambiguous_percentage"),
    ],
)
def test_ambiguous_table_is_rejected(tmp_path, text, code):
    (tmp_path / "a.csv").write_text(text)
    with raises_diagnostic(code, match="a.csv"):
        read_id_table(tmp_path / "a.csv").parse_column(1)


@given(st.lists(st.text("0123456789.,-+% ae'", max_size=6), min_size=3, max_size=6))
def test_any_cells_give_values_of_one_type_or_an_input_error(tmp_path, cells):
    try:
        value_types = set(map(type, parse_cells(tmp_path, cells)))
    except InputError as error:
        value_types = set() if error.diagnostic.topic == "table" else {error.code}
    assert value_types in (set(), {float}, {str})


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(["Müller", "contrôle", "Größe", "µV", "Ø 5", "à côté", "€", "°", "1,5"]), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["", "id;group\n"]),
)
def test_short_western_text_is_decoded_in_any_spreadsheet_encoding(tmp_path, cells, encoding, header):
    text = header + ";".join(cells) + "\n"
    (tmp_path / "a.csv").write_text(text, encoding, newline="\r\n")
    assert read_text(tmp_path / "a.csv") == text


def test_workbook_cells_are_read_as_displayed(tmp_path, workbook):
    workbook.active.append(["Notes about the cohort"])
    sheet = workbook.create_sheet("Data")
    for row in (
        ["Cohort 2026"],
        [],
        ["ID", "group", "bsa", "scar", "date"],
        [7, "AF", 1.875, 0.55, datetime.date(2024, 4, 3)],
        ["b", None, "2,5", 0.005, None],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    sheet["D4"].number_format = sheet["D5"].number_format = "0.0%"
    sheet.merge_cells("B4:B5")
    workbook.save(tmp_path / "a.xlsx")
    table = read_id_table(tmp_path / "a.xlsx")
    assert [cells[:2] for cells in table.rows.values()] == [["007", "AF"], ["b", "AF"]]
    assert table.parse_column(2) == {4: 1.875, 5: 2.5}
    assert table.parse_column(3) == {4: 55, 5: 0.5}
    assert table.parse_column(4) == {4: "2024-04-03"}


def test_workbook_with_two_tables_or_an_uncalculated_formula_is_rejected(tmp_path, workbook):
    path = tmp_path / "a.xlsx"
    for sheet in (workbook.active, workbook.create_sheet("Old")):
        sheet.append(["id", "age"])
        sheet.append(["a", 61])
    workbook.save(path)
    with raises_diagnostic("table.ambiguous_sheet", sheet_names=["Sheet", "Old"]):
        read_id_table(path)
    workbook["Old"].sheet_state = "hidden"
    workbook.active["B2"] = "=60+1"
    workbook.save(path)
    with raises_diagnostic("table.uncalculated_formula", cell="B2"):
        read_id_table(path)
    path.write_bytes(path.read_bytes()[:2000])
    with raises_diagnostic("file.corrupt"):
        read_id_table(path)


def test_legacy_workbook_is_named(tmp_path):
    (tmp_path / "a.xls").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(500))
    with raises_diagnostic("file.wrong_type", actual="a legacy or password-protected Office document"):
        read_id_table(tmp_path / "a.xls")


def test_real_workbook_is_read(data):
    pytest.importorskip("openpyxl")
    table = read_id_table(data / "failing" / "subjects.xlsx")
    assert set(table.parse_column(table.find_column("group")).values()) == {"AF", "control"}


def test_formula_like_text_is_escaped(tmp_path):
    write_table(tmp_path / "a.csv", [{"id": name, "=x": -1.0} for name in ("=1+1", "@a", 'a,"b"')])
    assert list(csv.reader((tmp_path / "a.csv").read_text().splitlines())) == [
        ["id", "'=x"],
        ["'=1+1", "-1.0000"],
        ["'@a", "-1.0000"],
        ['a,"b"', "-1.0000"],
    ]
