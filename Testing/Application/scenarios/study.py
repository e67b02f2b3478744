"""Reviewing, building and testing a study."""

import re
import shutil
from pathlib import Path

import numpy as np
import slicer

from Application.actions import (
    assert_only_patient_visible,
    cancel_on_first_progress,
    drag_ostium,
    erase_right_side,
    get_line_checks,
    get_mesh_volume_ml,
    get_vein_point,
    list_temporary_files,
    segment_scan,
)
from Application.scenario_data import RAS
from lashape.toolkit import VEINS


def _open_study(user, directory):
    user.open_page(user.panel.subjects)
    user.press(user.panel.subjects.open_button, directory)
    user.wait_for_success()


def cancel_without_leaving_files(user, data):
    panel, logic = user.panel, user.logic
    user.load_volume(data.scan)
    user.press(panel.segment.seed_button)
    assert len(list_temporary_files()) == 1  # The scan is written for the worker while the user aims.
    user.press(panel.status_bar.cancel_button)
    assert list_temporary_files() == []

    cancel_on_first_progress(user)
    user.press(panel.segment.seed_button)
    user.click_in_slice(data.ras_seed)
    user.wait_until_idle()
    assert user.message.startswith("Cancelled"), user.message
    assert user.patient.shape is None
    assert list_temporary_files() == []

    # The worker finishes another job before the directory is inspected, so a late write would be seen.
    job = logic.fit(data.get_mesh_path(1), data.get_path("fit"), wait=False)
    job.cancel()
    user.wait_until_idle()
    logic.landmarks(data.get_mesh_path(1))
    assert job.message.startswith("Cancelled")
    assert not data.get_path("fit", "measurements.csv").exists()

    _open_study(user, data.study)
    user.open_page(panel.build)
    cancel_on_first_progress(user)
    user.press(panel.build.run_button)
    user.wait_until_idle()
    assert user.message.startswith("Cancelled")
    assert not Path(data.study, "results", "model.npz").exists()
    assert list_temporary_files() == []


def review_a_study_and_overrule_a_doubt(user, data):
    from lashape.toolkit import read_ostia

    panel, study = user.panel, Path(data.study)
    path = study / "synthetic_03.mrk.json"
    path.unlink()
    _open_study(user, study)
    user.press_next("Review")
    user.press_next("Start")
    assert_only_patient_visible(user, "synthetic_03")

    editor = panel.review.editor
    user.press(editor.place_all_button)
    user.click_in_3d(RAS * (user.logic.atrium.occupancy.centroid + np.array([48, 0, -45])))
    assert user.tone == "ERROR"
    assert read_ostia(path).has_only_proposals
    for vein in VEINS:
        assert vein in user.message
        user.click_in_3d(get_vein_point(user, vein))
    assert not panel.context.picker.prompt
    assert {read_ostia(path).marks[vein].source for vein in VEINS} == {"snapped"}
    target = drag_ostium(user, "RIPV", (0, 0, -2))
    assert np.allclose(RAS * read_ostia(path).marks["RIPV"].position, target, atol=1)
    user.take_screenshot("review")

    user.press_keys("Ctrl+Return")
    assert read_ostia(path).reviewed
    assert_only_patient_visible(user, "synthetic_01")
    assert len(user.logic.patients) == 1
    user.press_keys("PgUp")
    assert user.logic.study.current_id == "synthetic_03"
    assert editor.status_labels["RIPV"].text == "accepted"

    # Two subjects have their right veins swapped. Overruling one leaves the doubt about the other.
    for path in (study / "synthetic_01.mrk.json", study / "synthetic_02.mrk.json"):
        text = re.sub("RSPV|RIPV", lambda match: "RIPV" if match[0] == "RSPV" else "RSPV", path.read_text("utf-8"))
        path.write_text(text, "utf-8")
    user.open_page(panel.build)
    user.press(panel.build.run_button)
    user.wait_until_idle()
    assert panel.page is panel.subjects
    assert list(panel.context.subject_errors) == ["synthetic_01", "synthetic_02"]
    assert "“Overrule”" in user.message
    user.select_row(panel.subjects.table, "synthetic_01")
    user.press(panel.subjects.overrule_button)
    user.open_page(panel.build)
    user.press(panel.build.run_button)
    user.wait_until_idle()
    assert list(panel.context.subject_errors) == ["synthetic_02"]

    # For one patient, the doubt is overruled in the status bar.
    user.select_row(panel.subjects.table, "synthetic_02")
    user.open_page(panel.plan)
    user.press(panel.plan.run_button)
    user.wait_until_idle()
    assert "“Overrule”" in user.message
    assert slicer.app.temporaryPath not in user.message
    user.take_screenshot("doubt")
    user.press(panel.status_bar.overrule_button)
    user.wait_until_idle()
    assert get_line_checks(user)
    assert user.logic.session.trusted_ids == ["synthetic_01", "synthetic_02"]


def build_from_an_outline_edited_after_adding(user, data):
    panel = user.panel
    for path in Path(data.study).glob("synthetic_0[34].*"):
        path.unlink()
    user.load_volume(data.scan)
    segment_scan(user, data.ras_seed)
    user.open_page(panel.ostia)
    panel.ostia.id_edit.text = "edited"
    user.press(panel.ostia.add_button, data.study)
    added_volume_ml = get_mesh_volume_ml(user)
    erase_right_side(user, data.ras_seed, 38)
    user.return_to_module()
    user.wait_until_idle()
    edited_volume_ml = get_mesh_volume_ml(user)
    assert edited_volume_ml < added_volume_ml - 1

    user.open_page(panel.subjects)
    user.select_row(panel.subjects.table, "synthetic_01")  # Another patient is current during the build.
    assert "outline edited" in dict(panel.subjects.table.rows)["edited"]
    user.open_page(panel.build)
    assert user.tone == "WARNING"
    assert "edited" in user.message
    user.select_item(panel.build.method_box, "Plain CPD")
    user.press_next("Build the model")
    assert abs(user.logic.results.build.read_surface("edited").volume / 1000 - edited_volume_ml) < 0.5

    # The build is outdated by a change to its settings, and current again once that is undone.
    user.open_page(panel.build)
    assert "Build" in panel.navigation.ticked_ids
    user.press(panel.build.remove_size_box)
    assert "outdated" in user.message
    user.press(panel.build.remove_size_box)
    assert "Build" in panel.navigation.ticked_ids


def compare_groups(user, data):
    def get_volume_effect_ml():
        return float(next(row for row in panel.groups.table.rows if row[0] == "Volume (mL)")[2].split()[0])

    panel = user.panel
    build = shutil.copytree(data.build, data.get_path("build"), ignore=shutil.ignore_patterns(".*"))
    table = data.get_path("clinic.csv")
    ages = (61, 48, 55, 70, 66, 52)
    rows = [
        f"synthetic_0{number},{('no', 'yes')[number % 2]},{age},{number}" for number, age in enumerate(ages, start=1)
    ]
    table.write_text("\n".join(["id,recurrence,Age (years),site", *rows]))
    user.open_page(panel.errors)
    user.press(panel.errors.open_button, build)
    user.open_page(panel.groups)
    assert panel.groups.map_box.currentText == "Shape: group: dilated minus control"

    user.press(panel.groups.table_chooser.button, table)
    assert panel.groups.covariate_list.checked_names == ["Age (years)"]
    user.select_item(panel.groups.variable_box, "recurrence")
    user.press(panel.groups.run_button)
    user.wait_for_success()
    assert "recurrence" in panel.groups.map_box.currentText
    assert "adjusted for Age (years)" in user.message
    assert get_volume_effect_ml() < -30  # The odd-numbered subjects are those that were not enlarged.

    panel.groups.reference_level_edit.text = "yes"
    user.press(panel.groups.run_button)
    user.wait_for_success()
    assert get_volume_effect_ml() > 30
    user.press(panel.groups.flat_box)
    user.wait_for_success()
    assert user.get_visible_names() == {"Comparison"}
    assert user.logic.session.is_flat_map_visible
    user.take_screenshot("groups")
