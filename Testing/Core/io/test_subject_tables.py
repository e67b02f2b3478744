import numpy as np
import pytest

from lashape.io.subject_tables import find_unmatched_seeds, read_column_names, read_seeds, read_subjects
from support.assertions import raises_diagnostic

IDS = list("abcdef")


@pytest.fixture
def write_csv(tmp_path):
    def write(text):
        (tmp_path / "subjects.csv").write_text(text, "utf-8")
        return tmp_path / "subjects.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "id,group,age,patient\n007,AF,61.5,p\nb,AF,70,p\nc,control,55,\nd,control,,q\n",
        "\ufeffCohort 2026;;;\n\n ID ;group;age;Patient\r\n7;AF;61,5;p\r\n;;;\r\nB;af.;70;P\r\n"
        "c.nrrd;control;55;\r\nd;control;NA;q\r\n",
        'id\tgroup\tage\tpatient\nd\tcontrol\t-\tq\nc\tcontrol\t55 y\nb\tAF\t70\tp\n"007"\tAF\t61.5\tp\n',
    ],
)
def test_spreadsheet_dialects_give_the_same_covariates(write_csv, text):
    covariates = read_subjects(write_csv(text), ["007", "b", "c", "d"])
    assert covariates.columns["group"].levels == ("control", "AF")
    assert covariates.columns["group"].values.tolist() == [1, 1, 0, 0]
    assert covariates.columns["age"].cells == [61.5, 70, 55, None]
    assert covariates.patients.tolist() == [0, 0, 1, 2]
    assert (covariates.tested, covariates.adjusted, covariates.diagnostics) == ((("group",),), ("age",), ())


def test_only_selected_columns_are_read(write_csv):
    path = write_csv(
        "id,name,dob,patient,group,Age (years),sex,smoker\n"
        "a,Jane Doe,1950-01-02,H4711,AF,70,F,yes\nb,Jane Doe,1950-01-02,H4711,AF,71,female,yes\n"
        "c,John Roe,1960-03-04,H4712,control,60,M,no\nd,John Roe,1960-03-04,H4712,control,61,m,no\n"
        "Ann Poe,Ann Poe,,,,,,\n"
    )
    covariates = read_subjects(path, list("abcde"))
    assert list(covariates.columns) == ["group", "Age (years)", "sex"]
    assert len(covariates.columns["sex"].levels) == 2
    for private_text in ("doe", "roe", "poe", "1950", "4711", "yes", str(path.parent).lower()):
        assert private_text not in repr(vars(covariates)).lower()
    assert {diagnostic.code: diagnostic.parameters for diagnostic in covariates.diagnostics} == {
        "table.missing_rows": {"ids": ["e"]},
        "table.unmatched_rows": {"lines": [6]},
        "table.columns_not_read": {"columns": ["name", "dob", "smoker"]},
    }
    assert list(read_subjects(path, list("abcd"), ["Smoker"], []).columns) == ["smoker"]
    assert read_column_names(path) == ["name", "dob", "group", "Age (years)", "sex", "smoker"]
    with raises_diagnostic("table.patient_column_selected", match="subjects.csv"):
        read_subjects(path, list("abcd"), ["patient"])
    with raises_diagnostic("table.unknown_column", match="subjects.csv", choices=read_column_names(path)):
        read_subjects(path, list("abcd"), ["smokes"])


@pytest.mark.parametrize(
    ("cells", "levels", "values"),
    [
        (["++", "-", "+", "-"], ("-", "+", "++"), [2, 0, 1, 0]),
        (["AF", "-", "control", "AF"], ("control", "AF"), [1, np.nan, 0, 1]),
        (["after", "before", "after"], ("before", "after"), [1, 0, 1]),
        (["post", "pre-ablation", "post"], ("pre-ablation", "post"), [1, 0, 1]),
        (["week 10", "week 2", "Week 2"], ("Week 2", "week 10"), [1, 0, 0]),
        (["1", "0", "1,0"], ("0", "1"), [1, 0, 1]),
    ],
)
def test_levels_are_sorted_with_the_reference_first(write_csv, cells, levels, values):
    rows = [f'{subject_id};"{cell}"' for subject_id, cell in zip(IDS, cells, strict=False)]
    column = read_subjects(write_csv("\n".join(["id;x", *rows])), IDS[: len(cells)], ["x"]).columns["x"]
    assert column.levels == levels
    np.testing.assert_array_equal(column.values, values)


@pytest.mark.parametrize(
    ("text", "code", "parameters"),
    [
        ("id,age\na,1\na,2\n", "table.duplicate_id", {"first_line": 2, "second_line": 3}),
        ("id,age\nx,1\n", "table.no_matching_ids", {}),
        ("id,bsa\na,18000\n", "table.invalid_body_surface", {"location": "line 2"}),
        ("id,age\nc,60\na,999\nb,70\n", "table.impossible_age", {"location": "line 3", "value": "999"}),
    ],
)
def test_invalid_table_is_rejected_with_its_line(write_csv, text, code, parameters):
    with raises_diagnostic(code, match="subjects.csv", **parameters):
        read_subjects(write_csv(text), IDS)


def test_real_table_with_an_age_of_999_is_rejected(data):
    path = data / "failing" / "age_999.csv"
    ids = [line.partition(",")[0] for line in path.read_text("utf-8").splitlines()[1:]]
    with raises_diagnostic("table.impossible_age", value="999"):
        read_subjects(path, ids)


def test_seed_rows_are_matched_by_id(write_csv):
    path = write_csv("id,seed_x,seed_y,seed_z\nA,1,2,3\nb,,,\nz,4,5,6\n")
    assert {subject_id: seed.tolist() for subject_id, seed in read_seeds(path, IDS).items()} == {"a": [1, 2, 3]}
    assert find_unmatched_seeds(path, IDS) == {4: "z"}
