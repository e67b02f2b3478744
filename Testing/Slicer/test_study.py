"""What the annotation tool writes to a study, and what it must leave unchanged."""

import shutil

import numpy as np
import pytest

from lashape import InputError
from lashape.toolkit import read_ostia, read_shape
from support.shapes import make_mask, make_synthetic_atrium


def test_unsure_subjects_come_first_and_foreign_files_are_preserved(logic, study):
    (study / "synthetic_01.mrk.json").write_text("damaged")
    rspv = read_ostia(study / "synthetic_04.mrk.json").marks["RSPV"].position
    (study / "synthetic_04.mrk.json").unlink()
    (study / "synthetic_04.csv").write_text(f"label,x,y,z\nRSPV,{','.join(map(str, rspv))}\nmy note,0,0,0\n")
    logic.study.open(study)
    assert [entry.subject.id[-1] for entry in logic.study.entries] == ["4", "2", "3", "1"]
    assert logic.study.resume() == "synthetic_04"
    logic.atrium.set_absent("LIPV")
    logic.study.save()
    assert "my note" in (study / "synthetic_04.csv.bak").read_text()
    assert "RSPV" in read_ostia(study / "synthetic_04.mrk.json").get_user_positions()
    with pytest.raises(InputError, match="synthetic_01"):
        logic.study.annotate("synthetic_01")
    assert (study / "synthetic_01.mrk.json").read_text() == "damaged"


def test_deleting_nodes_or_closing_the_scene_loses_no_saved_ostia(host, user, study):
    user.logic.study.open(study)
    user.logic.study.annotate("synthetic_01")
    user.wait_until_idle()
    saved_text = (study / "synthetic_01.mrk.json").read_text()
    user.patient.remove_nodes(*user.patient.get_roles())
    user.wait_until_idle()
    user.logic.study.step(1)
    user.wait_until_idle()
    assert user.logic.atrium.ostia.is_complete
    assert "synthetic_02 mesh" in user.get_visible_names()
    host.scene.Clear(0)
    user.wait_until_idle()
    assert (study / "synthetic_01.mrk.json").read_text() == saved_text


def test_ostia_are_not_saved_to_the_same_id_in_another_study(logic, study, tmp_path):
    other_study = shutil.copytree(study, tmp_path / "other")
    saved_text = (other_study / "synthetic_01.mrk.json").read_text()
    logic.study.open(study)
    logic.study.annotate("synthetic_01")
    logic.study.open(other_study)
    logic.atrium.set_absent("LIPV")
    logic.study.save()
    assert logic.study.current_id is None
    assert (other_study / "synthetic_01.mrk.json").read_text() == saved_text


def test_edited_outline_replaces_the_subjects_file(host, logic, study):
    from LAShapeModelLib.mrml.volumes import set_segment_mask

    mask = make_mask(make_synthetic_atrium()[1])
    node = host.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "mine")
    set_segment_mask(node, mask)
    logic.atrium.use(node)
    logic.study.open(study)
    path = logic.study.add_current("new")
    whole_volume = read_shape(path).volume
    with pytest.raises(InputError, match="already"):
        logic.study.add_current("new")

    mask[:, :, :12] = 0
    set_segment_mask(node, mask)
    logic.study.save_outlines()  # No panel has noticed the edit.
    assert read_shape(path).volume < 0.97 * whole_volume
    assert logic.study.find_unsaved_outlines() == {}


def test_saved_scene_reopens_with_the_study_and_the_build(host, user, study, demo, tmp_path):
    panel, logic = user.panel, user.logic
    logic.study.open(study)
    logic.study.annotate("synthetic_02")
    logic.atrium.set_absent("LIPV")
    user.open_page(panel.build)
    user.press(panel.build.blind_box)
    logic.results.open(demo.folder)
    logic.results.show_shape([1.5])
    expected_position = logic.atrium.ostia.marks["RSPV"].position
    user.save_scene(tmp_path / "scene.mrb")
    host.scene.Clear(0)
    user.open_page(panel.subjects)
    assert not panel.subjects.table.rows

    user.load_scene(tmp_path / "scene.mrb")
    user.wait_for_success()
    assert logic.atrium.ostia.absent == {"LIPV"}
    assert np.allclose(logic.atrium.ostia.marks["RSPV"].position, expected_position)
    assert panel.page is panel.modes
    assert panel.modes.sliders[0].value == 15
    assert user.get_visible_names() == {"Shape model"}
    assert logic.study.current_id == "synthetic_02"
    assert logic.session.build_settings.blind


def test_rejected_subject_is_selected_and_can_be_left_out(user, study):
    panel = user.panel
    (study / "synthetic_04.vtp").write_text("<b>nothing</b>")
    user.logic.study.open(study)
    user.open_page(panel.build)
    user.select_item(panel.build.method_box, "Plain CPD")
    user.press(panel.build.run_button)
    user.wait_until_idle()
    assert panel.page is panel.subjects
    assert "synthetic_04" in user.message
    assert not panel.subjects.overrule_button.enabled

    user.press(panel.subjects.exclude_button)
    user.open_page(panel.build)
    user.press(panel.build.run_button)
    user.wait_for_success()
    settings = user.logic.results.build.summary["settings"]
    assert len(panel.errors.table.rows) == 3
    assert (settings["method"], settings["trim_mm"]) == ("cpd", None)


def test_reflect_and_series_controls_reach_the_build(user, study, monkeypatch):
    build_options = {}
    monkeypatch.setattr(user.panel.context, "start_job", lambda command, **options: build_options.update(options))
    user.logic.study.open(study)
    user.open_page(user.panel.subjects)
    user.select_row(user.panel.subjects.table, "synthetic_02")
    user.press(user.panel.subjects.reflect_button)
    user.open_page(user.panel.build)
    user.panel.build.series_edit.text = "7"
    user.press(user.panel.build.run_button)
    assert (build_options["reflect"], build_options["series"]) == (["synthetic_02"], "7")


def test_shape_opened_after_a_subject_gets_none_of_its_ostia(logic, study):
    logic.study.open(study)
    logic.study.annotate("synthetic_01")
    (study / "synthetic_02.mrk.json").unlink()
    logic.study.annotate("synthetic_02")
    assert not logic.atrium.ostia.marks
    assert logic.patients == ["synthetic_02"]
    logic.study.annotate("synthetic_01")
    logic.atrium.use(study / "synthetic_03.vtp")
    assert not logic.atrium.ostia.marks
    assert logic.study.current_id is None


def test_next_action_cancels_a_subject_that_is_still_loading(user, study):
    panel = user.panel
    user.logic.study.open(study)
    user.open_page(panel.review)
    user.press(panel.review.start_button)
    first_id = user.logic.study.current_id
    panel.review.next_button.click()
    assert not panel.is_idle
    panel.open_page(panel.ostia.page_id)
    user.wait_until_idle()
    assert user.logic.study.current_id == first_id

    user.open_page(panel.review)
    user.press(panel.review.next_button)
    assert user.logic.study.current_id != first_id
