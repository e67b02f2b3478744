from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lashape import Covariates
from support.assertions import get_codes, raises_diagnostic

IDS = ["007", "b", "c", "d", "e", "f"]
AGES = [50.0, 61, 72, 55, 66, 70]
TABLE = pd.DataFrame({"id": IDS, "group": ["AF", "control"] * 3, "age": AGES, "patient": list("ppqrst")})
LAYOUTS = {
    "id column": lambda table: table,
    "id column and reset index": lambda table: table.reset_index(drop=True),
    "named index": lambda table: table.set_index("id"),
    "unnamed index": lambda table: table.set_index("id").rename_axis(None),
    "multi-index": lambda table: table.set_index("id", append=True),
    "dictionary of lists": lambda table: table.rename(columns={"id": "Subject ID"}).to_dict("list"),
    "dictionary of dictionaries": lambda table: table.set_index("id").to_dict(),
    "dictionary of series": lambda table: {name: own.sort_values() for name, own in table.set_index("id").items()},
    "ids as a spreadsheet rewrites them": lambda table: table.replace({"id": {"007": 7, "b": "B"}}),
}


def read_values(cells, name="x"):
    ids = [f"s{index}" for index in range(len(cells))]
    return Covariates.from_columns(ids, {name: cells}, [name]).columns[name].values.tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
@given(order=st.permutations(range(6)))
def test_rows_are_joined_by_id_in_any_order(layout, order):
    covariates = Covariates.from_columns(IDS, LAYOUTS[layout](TABLE.iloc[order]))
    assert covariates.columns["age"].values.tolist() == AGES
    assert covariates.columns["group"].values.tolist() == [1, 0] * 3
    assert covariates.patients.tolist() == [0, 0, 1, 2, 3, 4]


def test_integer_index_is_joined_only_if_it_holds_the_ids():
    table = pd.DataFrame({"age": [72, 50, 61]}, index=[3, 1, 2])
    assert Covariates.from_columns(["1", "2", "3"], table).columns["age"].values.tolist() == [50, 61, 72]
    assert Covariates.from_columns(["a", "b", "c"], table).columns["age"].values.tolist() == [72, 50, 61]


def test_missing_and_extra_rows_are_tolerated():
    covariates = Covariates.from_columns(["z", *IDS[:4]], TABLE)
    assert covariates.columns["age"].cells == [None, *AGES[:4]]
    assert [diagnostic.parameters for diagnostic in covariates.diagnostics] == [{"ids": ["z"]}]


def test_column_called_case_is_a_variable_unless_it_holds_ids():
    assert Covariates.from_columns(IDS, {"case": [0, 1] * 3}, ["case"]).tested == (("case",),)


@pytest.mark.parametrize(
    ("columns", "code"),
    [
        (pd.concat([TABLE, TABLE[:1]]), "table.duplicate_id"),
        (TABLE.assign(id=list("uvwxyz")), "table.no_matching_ids"),
        (TABLE.drop(columns="id").set_axis(list("uvwxyz")), "table.no_matching_ids"),
        ({"group": [0, 1]}, "table.wrong_length"),
        ({"group": "AF"}, "table.wrong_type"),
        ([0, 1] * 3, "table.wrong_type"),
    ],
)
def test_unjoinable_table_is_rejected(columns, code):
    with raises_diagnostic(code):
        Covariates.from_columns(IDS, columns)


@pytest.mark.parametrize(
    ("name", "cells", "code"),
    [
        *(("age", [*AGES, value], "table.impossible_age") for value in (999, -99, -1, 0, 150)),
        *(("ef", [55, 60, 41, 68, value], "table.missing_value_code") for value in (999, -99, -9, -1, 888, 9999)),
        ("smoker", [0, 1, 1, 0, 99], "table.missing_value_code"),
        ("group", [0, 1, 1, 0, 999], "table.missing_value_code"),
        ("days", [3, 700, 1800, -99], "table.missing_value_code"),
        ("scanned", [20201230, 20210102, 20210301, 20211332], "table.invalid_date"),
        ("scanned", ["01/02/2020", "03/02/2020", "05/06/2021"], "table.ambiguous_date"),
    ],
)
def test_missing_value_codes_and_bad_dates_are_rejected(name, cells, code):
    with raises_diagnostic(code, column=name):
        read_values(cells, name)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("age", [61, 70, 99]),
        ("age", [0, 2, 11]),
        ("age", [-1, -0.5, 1.5]),
        ("Age (months)", [130, 200, 96]),
        ("days", [120, 999, 1400]),
        ("change", [-9, 4, -1, -12]),
        ("saturation", [95, 97, 99, 96]),
    ],
)
def test_plausible_values_are_kept(name, cells):
    assert read_values(cells, name) == cells


@pytest.mark.parametrize(
    "format_date",
    [
        lambda day: int(f"{day:%Y%m%d}"),
        date.isoformat,
        lambda day: f"{day:%Y/%m/%d} 08:30",
        pd.Timestamp,
        *(("{:%" + text + "}").format for text in ("d %b %Y", "d-%b-%y", "B %d, %Y", "d.%m.%Y", "m/%d/%y")),
    ],
)
@given(offsets=st.sets(st.integers(1, 2000), min_size=2, max_size=5))
def test_dates_become_days_since_the_first(format_date, offsets):
    offsets = [0, *offsets]
    assert read_values([format_date(date(2020, 12, 31) + timedelta(offset)) for offset in offsets]) == offsets


def test_two_long_numbers_remain_distinct_levels():
    assert read_values([20201230, 20201231, 20201230]) == [0, 1, 0]


@pytest.mark.parametrize("choice", ["C", "group=c"])
def test_reference_level_can_be_selected(choice):
    group = Covariates.from_columns(IDS[:5], {"group": ["a", "b", "c", None, "c"]}, reference_levels=[choice])
    assert group.columns["group"].levels == ("c", "a", "b")
    np.testing.assert_array_equal(group.columns["group"].values, [1, 2, 0, np.nan, 0])


def test_unknown_reference_level_lists_the_levels():
    with raises_diagnostic("table.unknown_level", level="d", levels=["control", "AF"]):
        Covariates.from_columns(IDS, TABLE, reference_levels=["d"])


def test_unique_labels_never_become_levels():
    names = ["Doe", "Roe", "Poe"]
    covariates = Covariates.from_columns(IDS[:3], {"group": names})
    assert not covariates.columns
    assert get_codes(covariates.diagnostics) == {"table.too_many_levels"}
    with raises_diagnostic("table.too_many_levels"):
        Covariates.from_columns(IDS[:3], {"name": names}, test=["name"])
