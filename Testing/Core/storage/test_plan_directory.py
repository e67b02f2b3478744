import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import lashape
from lashape import Plan, load_plan, save_plan
from lashape.anatomy.sections import Section
from lashape.maps.burden import Thresholds
from lashape.storage.plan_directory import read_unedited_plan
from support.assertions import raises_diagnostic
from support.plans import make_failing_plan, make_plan, make_scarred_atrium, paint_rings
from support.shapes import make_synthetic_atrium


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_plan_round_trips_with_label_thresholds_provenance_and_diagnostics(tmp_path):
    plan = make_failing_plan()
    atrium = replace(plan.atrium, map_provenance={"iir": {"method": "mean", "snr": 8.0}})
    save_plan(replace(plan, atrium=atrium, thresholds=Thresholds(blood_sd=3.3), case_label="Müller <7>"), tmp_path)
    stored = read_unedited_plan(tmp_path)
    assert (stored.case_label, stored.thresholds) == ("Müller <7>", Thresholds(blood_sd=3.3))
    assert stored.atrium.map_provenance == atrium.map_provenance
    assert stored.lines["left_antrum"].diagnostic.code == "line.encloses_region"
    assert read_rows(tmp_path / "lines.csv")[0]["check_codes"] == "line.encloses_region"


def test_map_of_an_earlier_release_keeps_its_values_and_names_its_estimator(tmp_path):
    save_plan(make_plan(), tmp_path)
    summary = json.loads((tmp_path / "plan.json").read_text("utf-8"))
    del summary["line_diagnostics"], summary["case_label"], summary["thresholds"]["blood_sd"]
    (tmp_path / "plan.json").write_text(json.dumps(summary), "utf-8")
    atrium = load_plan(tmp_path).atrium
    assert atrium.map_provenance["iir"]["method"] == "maximum"
    assert np.array_equal(atrium.values["iir"], make_plan().atrium.values["iir"], equal_nan=True)


@pytest.mark.parametrize("has_manifest", [True, False])
def test_another_patients_plan_is_refused_and_nothing_is_lost(tmp_path, has_manifest):
    save_plan(make_plan(), tmp_path)
    (tmp_path / "report.html").write_text("the first patient's report")
    if not has_manifest:
        shutil.rmtree(tmp_path / ".lashape")
    expected = read_files(tmp_path)
    other_atrium = make_synthetic_atrium(2)[0]
    with raises_diagnostic("plan.directory_of_another_patient"):
        save_plan(Plan(other_atrium, {}), tmp_path, edited=True)
    with raises_diagnostic("plan.directory_of_another_patient"):
        lashape.plan(other_atrium, tmp_path)
    assert read_files(tmp_path) == expected


def test_same_patient_can_be_saved_again_after_a_correction_and_keeps_carried_curves(tmp_path):
    plan = make_plan()
    save_plan(replace(plan, carried={"carried_mine": plan.lines["roof"]}), tmp_path)
    openings = plan.atrium.openings | {"MV": Section.from_ring(plan.atrium.openings["MV"].ring + 0.5)}
    save_plan(replace(plan, atrium=replace(plan.atrium, openings=openings), spacing=4), tmp_path, edited=True)
    stored = load_plan(tmp_path)
    assert stored.spacing == 4
    assert np.allclose(stored.carried["carried_mine"].points, plan.lines["roof"].points, atol=1e-3)
    with raises_diagnostic("plan.edited_curves"):
        save_plan(plan, tmp_path)


@pytest.mark.parametrize(("gap_mm", "expected_lines"), [(20, ["right_gap_1"]), (0, [])])
def test_gap_closing_plan_is_stored_with_its_gaps(tmp_path, gap_mm, expected_lines):
    lashape.plan(make_scarred_atrium(paint_rings(gap_mm)), tmp_path, lines=["gaps"], report=not gap_mm)
    assert list(load_plan(tmp_path).lines) == expected_lines
    left, right = read_rows(tmp_path / "gaps.csv")
    assert (left["side"], left["gap_count"], float(left["relative_gap"])) == ("left", "0", 0)
    assert float(right["gap_length_mm"]) == pytest.approx(gap_mm, abs=4)
    assert (right["map"], float(right["threshold"]), right["method"]) == ("iir", 1.2, "unrecorded")
