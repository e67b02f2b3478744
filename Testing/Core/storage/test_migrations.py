"""Stored results open completely. Each archive holds synthetic subjects, written by the commit in its name."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from benchmarks.cohorts import read_csv_rows

import lashape
from lashape.anatomy.parts import VEINS
from lashape.io.ostia import read_ostia
from support.assertions import get_codes
from support.shapes import make_synthetic_atrium


def extract_archive(name, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stored")
    with zipfile.ZipFile(Path(__file__).with_name(name)) as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A build, a plan and an ostium file in the first layout of format version 1."""
    return extract_archive("stored_by_a0cd175.zip", tmp_path_factory)


@pytest.fixture(scope="module")
def stored_with_text_doubts(tmp_path_factory):
    """A build, two of its subjects and a plan, from before diagnostics had codes and models held their prior."""
    return extract_archive("stored_by_6aad828.zip", tmp_path_factory)


def test_a_model_opens_and_fits_a_new_patient(stored):
    model = lashape.ShapeModel.load(stored / "build" / "model.npz")
    assert model.modes.shape == (3, 7500, 3)
    assert model.variance_shares.sum() == pytest.approx(1)
    fit = lashape.fit(make_synthetic_atrium()[0].wall, model=stored / "build")
    assert fit.maps["error_mm"].mean() < 0.3
    assert set(fit.maps["wall_segment"]) == set(range(9))
    assert fit.measurements[0]["cohort_mean"] == pytest.approx(model.info["norms"]["volume_ml"][0])


def test_a_build_gives_its_subjects_scores_and_comparison(stored):
    build, rows = lashape.Build(stored / "build"), read_csv_rows(stored / "build" / "scores.csv")
    cohort = build.cohort()
    assert cohort.ids == tuple(row["id"] for row in rows)
    assert "4 synthetic subjects" in str(build)
    assert np.allclose(cohort.scores, [[float(row[f"mode_{n}"]) for n in (1, 2, 3)] for row in rows], atol=1e-3)
    assert cohort.measurements["volume_ml"][0] == pytest.approx(85.0849, abs=1e-4)
    mean, effect, _ = build.comparison(build.summary["comparisons"][0]["number"])
    assert np.average(effect, weights=mean.point_areas) > 1


def test_a_build_gets_a_report_and_can_be_built_over_with_nothing_lost(stored, study, tmp_path):
    output_directory = shutil.copytree(stored / "build", tmp_path / "output")
    assert "synthetic_04" in lashape.report(output_directory).read_text("utf-8")
    with (output_directory / "scores.csv").open("a") as table:
        table.write("my own row\n")
    lashape.build(study, output_directory, method="cpd", report=False, exclude=["synthetic_04"])
    assert "my own row" in next(output_directory.glob("edited * scores.csv")).read_text("utf-8")
    assert sorted(path.stem[-2:] for path in (output_directory / "registered").iterdir()) == ["01", "02", "03"]


def test_a_plan_opens_with_its_lines_and_checks(stored, tmp_path):
    plan = lashape.load_plan(stored / "plan")
    for row in read_csv_rows(stored / "plan" / "lines.csv"):
        assert plan.lines[row["line"]].length == pytest.approx(float(row["length_mm"]), abs=0.01)
        assert plan.verdict(row["line"]) == row["check"]
    assert plan.atrium.variant == "typical"
    assert set(VEINS) <= set(plan.atrium.openings)
    assert lashape.carm(stored / "plan", tmp_path / "view.png").stat().st_size > 1000


def test_an_ostia_file_keeps_its_proposals_and_rings(stored):
    ostia = read_ostia(stored / "proposed.mrk.json")
    assert ostia.has_only_proposals
    assert ostia.is_complete
    assert ostia.variant == "typical"
    assert all(np.allclose(ostia.rings[vein].mean(0), ostia.marks[vein].position, atol=1) for vein in VEINS)


def test_a_build_with_text_notes_keeps_its_values_notes_and_tests(stored_with_text_doubts):
    directory = stored_with_text_doubts / "build"
    build, original = lashape.Build(directory), json.loads((directory / "build.json").read_text("utf-8"))
    for row, original_row in zip(build.summary["subjects"], original["subjects"], strict=True):
        assert original_row.items() <= row.items()
    assert build.notes == original["notes"]
    assert build.summary["comparisons"] == original["comparisons"]
    findings = lashape.SavedStatistics.of(build).findings
    assert len(findings) == len(read_csv_rows(directory / "tests.csv"))


def test_text_flags_become_diagnostics(stored_with_text_doubts, tmp_path):
    summary = json.loads((stored_with_text_doubts / "build" / "build.json").read_text("utf-8"))
    summary["subjects"][2] |= {"flag": "folded; unsure of LSPV", "doubts": "unsure of LSPV"}
    (tmp_path / "build.json").write_text(json.dumps(summary))
    worst = lashape.Build(tmp_path).subjects[0]
    assert (worst["id"], worst["codes"]) == ("synthetic_03", "legacy.flag anatomy.uncertain_opening")


@pytest.mark.parametrize("subject_id", ["synthetic_01", "synthetic_03"])
def test_a_model_without_its_prior_still_fits_its_own_subjects(stored_with_text_doubts, subject_id):
    build = lashape.Build(stored_with_text_doubts / "build")
    fit = lashape.fit(stored_with_text_doubts / "study" / f"{subject_id}.vtp", model=build.folder)
    distances_mm = np.linalg.norm(fit.correspondence.points - build.registered(subject_id)[0].points, axis=1)
    assert distances_mm.mean() < 1.5


def test_a_stored_build_can_be_tested_and_reported_again(stored_with_text_doubts, tmp_path):
    directory = shutil.copytree(stored_with_text_doubts / "build", tmp_path / "build")
    result = lashape.stats(directory, subjects=stored_with_text_doubts / "study" / "subjects.csv")
    assert result.finding("group", "shape").p == pytest.approx(1 / 3)
    assert "synthetic_04" in (directory / "report.html").read_text("utf-8")


def test_a_plan_with_a_text_doubt_keeps_it_and_its_lengths(stored_with_text_doubts):
    plan = lashape.load_plan(stored_with_text_doubts / "plan")
    assert "anatomy.reflected" in get_codes(plan.atrium.diagnostics)
    for row in read_csv_rows(stored_with_text_doubts / "plan" / "lines.csv"):
        assert plan.lines[row["line"]].length == pytest.approx(float(row["length_mm"]), abs=0.01)
    assert plan.verdict("left_antrum") != "passed"
