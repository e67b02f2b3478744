"""The examples in the README and the docs run as written, on synthetic subjects."""

import re
import shlex
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from benchmarks.cohorts import read_csv_rows

import lashape
from lashape.cli.main import main
from lashape.cli.parser import make_parser
from lashape.options import COMMANDS
from support.paths import REPOSITORY_ROOT

DOCS = REPOSITORY_ROOT / "docs"
PAGES = [REPOSITORY_ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


def read_code_blocks(path):
    """Return the language and the code of each fenced block."""
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", path.read_text("utf-8"))


def split_commands(code):
    lines = code.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("lashape ")]


def run_page(path):
    """Run a page's commands and Python blocks in order, and return the namespace of each Python block."""
    namespaces = []
    for language, code in read_code_blocks(path):
        if language == "python":
            exec(code, namespace := {})
            namespaces.append(namespace)
        elif language == "sh":
            for arguments in split_commands(code):
                assert main(arguments) == 0, arguments
    return namespaces


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "work").mkdir()
    monkeypatch.chdir(directory)
    return directory


def test_the_readme_goes_from_a_scan_to_a_model_and_a_plan(demo, study, working_directory):
    sitk.WriteImage(sitk.ReadImage(demo.folder / "scan" / "synthetic.nrrd"), "scan.nii.gz")
    shutil.copytree(study, "study", ignore=shutil.ignore_patterns("synthetic_0[34].*"))
    run_page(REPOSITORY_ROOT / "README.md")
    assert lashape.Build("model").record.ids == ("001", "synthetic_01", "synthetic_02")
    assert {"left_antrum", "right_antrum"} <= set(lashape.load_plan("plan").lines)


def test_the_cohort_guide_ends_with_predictions(working_directory):
    study = lashape.demo(".", subjects=14, study_only=True)
    (new_study := working_directory / "new_study").mkdir()
    rows = ["id,group,age,sex,recurrence,months"]
    for index, path in enumerate(sorted(study.glob("*.vtp"))):
        rows.append(
            f"{path.stem},g{index % 2},{50 + 7 * index % 25},{'FM'[index % 4 // 2]},{int(index % 3 > 0)},{index + 3}"
        )
    for path in list(study.glob("synthetic_1[34].*")):
        path.rename(new_study / path.name)
    (study / "subjects.csv").write_text("\n".join(rows[:-2]))
    (new_study / "subjects.csv").write_text("id,age\nsynthetic_13,60\nsynthetic_14,65")
    [namespace] = run_page(DOCS / "guide" / "cohort-study.md")
    assert len(namespace["table"]) == 12
    predictions = read_csv_rows(working_directory / "validation" / "predictions.csv")
    assert [row["id"] for row in predictions] == ["synthetic_13", "synthetic_14"]
    assert all(0 <= float(row["risk"]) <= 1 for row in predictions)


def test_the_cpd_guide_writes_the_figures_that_it_names(working_directory):
    page = DOCS / "guide" / "cpd-experiment.md"
    run_page(page)
    figure_names = set(re.findall(r"`(\w+\.(?:png|svg))`", page.read_text("utf-8")))
    assert len(figure_names) == 4
    assert figure_names <= {path.name for path in (working_directory / "cpd_model" / "figures").iterdir()}
    plain, anatomical = (
        lashape.Build(name).get_column("ostium_mm").mean() for name in ("cpd_model", "anatomical_model")
    )
    assert anatomical < plain


def test_the_api_examples_give_their_stated_results_and_write_nothing(working_directory):
    cohort_example, cpd_example = run_page(DOCS / "reference" / "api.md")
    assert np.allclose(cohort_example["again"].scores, cohort_example["cohort"].scores[0], atol=1e-3)
    error_before = np.abs(cpd_example["source"] - cpd_example["target"]).mean()
    assert np.abs(cpd_example["fit"].points - cpd_example["target"]).mean() < 0.01 * error_before
    assert not list(working_directory.iterdir())


def test_the_diagnostics_example_prints_the_limit(capsys):
    run_page(DOCS / "reference" / "diagnostics.md")
    assert capsys.readouterr().out == "100\n"


def test_every_command_in_the_docs_parses():
    commands = [command for page in PAGES for _, code in read_code_blocks(page) for command in split_commands(code)]
    assert {make_parser().parse_args(arguments).command for arguments in commands} >= {"build", "export", "train"}


def test_every_command_and_public_name_is_documented():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in COMMANDS if f"<!-- options: {name} -->" not in manual] == []
    assert [name for name in lashape.__all__ if not re.search(rf"[`. ]{name}\b", manual)] == []
