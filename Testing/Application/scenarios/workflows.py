"""Whole workflows, and the panel's guidance."""

import json
from pathlib import Path

import numpy as np
import slicer

from Application.actions import (
    assert_only_patient_visible,
    get_line_checks,
    get_mesh_volume_ml,
    get_vein_point,
    run_page,
    segment_scan,
    use_mesh,
)
from Application.scenario_data import RAS
from lashape.toolkit import VEINS


def follow_the_tutorial(user, data):
    """One patient by the Next button alone, then a model of the study."""
    _process_one_patient(user, data)
    _build_a_model(user, data)


def _process_one_patient(user, data):
    from LAShapeModelLib.scene import layouts

    panel, logic = user.panel, user.logic
    user.load_volume(data.scan)
    segment_scan(user, data.ras_seed)
    assert panel.page is panel.segment
    assert "Check the outline" in user.message
    assert not panel.navigation.ticked_ids
    assert not panel.status_bar.progress_bar.visible
    user.take_screenshot("segment")
    user.press_next("The outline is right")

    assert set(VEINS) <= set(logic.atrium.ostia.marks)
    proposed_position = logic.atrium.ostia.marks["RIPV"].position
    user.press(panel.ostia.editor.place_buttons["RIPV"])
    user.click_in_3d(get_vein_point(user, "RIPV"))
    assert panel.ostia.editor.status_labels["RIPV"].text.startswith("snapped"), user.message
    assert np.allclose(logic.atrium.ostia.marks["RIPV"].position, proposed_position, atol=0.3)
    user.take_screenshot("ostia")
    user.press_next("Accept")
    user.press_next("Measure")

    user.press_next("Fit the model")
    assert_only_patient_visible(user, user.patient.name)
    tiles = {tile.title: tile.value for tile in panel.measure.card.tiles}
    assert abs(float(tiles["Volume (mL)"].split()[0]) / get_mesh_volume_ml(user) - 1) < 0.35
    assert not panel.measure.table.widget.visible
    diameter_line = user.patient.get_node("fit/RSPV diameter")
    assert diameter_line.GetName() in user.get_visible_names()
    assert diameter_line.GetNthControlPointLabel(1) == f"RSPV {tiles['RSPV ostium']}"
    assert abs(diameter_line.GetLineLengthWorld() - float(tiles["RSPV ostium"].split()[0])) < 1.5
    user.take_screenshot("fit")
    user.press_next("Maps")

    assert panel.maps.map_box.currentText == "Wall segments"
    assert user.layout == layouts.FLAT_MAP_AND_3D
    user.press(panel.maps.save_button, data.get_path("flat"))
    assert data.get_path("flat.png").read_bytes().startswith(b"\x89PNG")
    user.press_next("Plan")

    user.press_next("Plan")
    checks = get_line_checks(user)
    assert (checks["Left antral loop"], checks["Right antral loop"]) == ("passed", "passed")
    assert len(checks) == 5
    assert user.layout == layouts.LARGE_3D_AND_SLICES
    assert_only_patient_visible(user, user.patient.name)
    camera = slicer.util.getNodesByClass("vtkMRMLCameraNode")[0].GetCamera()
    camera.Azimuth(-30)  # From behind, the left veins hide the appendage.
    camera.Elevation(35)
    camera.OrthogonalizeViewUp()
    user.take_screenshot("plan")
    user.press(panel.plan.save_button, data.make_directory("plan"))
    assert data.get_path("plan", "lines.csv").exists()
    assert user.tone == "SUCCESS"
    user.press_next("C-arm")

    user.press(panel.carm.save_button, data.get_path("no extension"))
    user.wait_for_success()
    assert data.get_path("no extension.png").exists()
    user.press_next("Report")

    panel.report.case_label_edit.text = "Case 17"
    user.press(panel.report.export_controls.button, data.make_directory("for CARTO"))
    user.wait_for_success()
    assert "PatientData" in data.get_path("for CARTO", "atrium.vtk").read_text()
    assert panel.navigation.ticked_ids == {"Segment", "Ostia", "Measure", "Plan"}
    user.open_page(panel.report)
    user.take_screenshot("report")
    user.open_page(panel.maps)
    user.wait_for_success()
    user.take_screenshot("maps")


def _build_a_model(user, data):
    from LAShapeModelLib.scene import layouts

    panel, logic = user.panel, user.logic
    user.open_page(panel.ostia)
    panel.ostia.id_edit.text = "new 01"
    user.press(panel.ostia.add_button, data.study)
    assert Path(data.study, "new 01.nrrd").exists()
    assert Path(data.study, "new 01.mrk.json").exists()
    user.open_page(panel.subjects)
    assert user.layout == layouts.ONLY_3D
    assert dict(panel.subjects.table.rows)["new 01"].startswith("reviewed")
    user.take_screenshot("study")

    user.open_page(panel.build)
    user.press(panel.build.blind_box)
    user.press_next("Build the model")
    build = logic.results.build
    assert panel.page is panel.errors
    assert len(panel.errors.table.rows) == len(logic.study.entries)
    subject_id = build.subjects[1]["id"]
    user.select_row(panel.errors.table, subject_id)
    model = logic.session.get_node("errors/wall")
    assert model.GetName() == f"{subject_id} error"
    assert model.GetName() in user.get_visible_names()
    assert slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(model).GetVisibility()
    assert model.GetDisplayNode().GetActiveScalarName() == "expected_error_mm"
    assert panel.header.patient_box.currentText == f"The model, on {subject_id}"

    user.select_item(panel.errors.chart_box, "Error per subject")
    user.render_view("3D")
    axis = slicer.app.layoutManager().viewWidget(layouts.get_plot_view_node(user.scene)).plotView().chart().GetAxis(1)
    axis.Update()
    tick_labels = [axis.GetTickLabels().GetValue(index) for index in range(axis.GetTickLabels().GetNumberOfValues())]
    assert tick_labels == [row["id"] for row in build.subjects]
    user.take_screenshot("errors")

    user.open_page(panel.modes)
    panel.modes.sliders[0].value = 20
    points = RAS * slicer.util.arrayFromModelPoints(logic.session.get_node("modes/wall"))
    assert np.allclose(points, build.model.shape([2.0]))
    assert user.layout == layouts.ONLY_3D
    user.take_screenshot("modes")


def annotate_scans_and_save(user, data):
    """The published workflow up to the build: segment each scan, click its four veins, and add it to a new study."""
    panel = user.panel
    study_directory = data.make_directory("clicked")
    volumes_ml = {}
    for number, (scan, seed) in enumerate(zip(data.scans, data.seeds, strict=True), start=1):
        user.load_volume(scan).SetName(f"Scan {number}")
        segment_scan(user, RAS * seed)
        user.press_next("The outline is right")
        user.press(panel.ostia.editor.place_all_button)
        for vein in VEINS:
            assert vein in user.message, user.message
            user.click_in_3d(get_vein_point(user, vein))
        user.press_next("Accept")
        assert panel.ostia.id_edit.text == ""
        panel.ostia.id_edit.text = f"P{number}"
        user.press(panel.ostia.add_button, study_directory)
        assert f"has {number} subject{'s' if number > 1 else ''}." in user.message, user.message
        volumes_ml[user.patient.name] = get_mesh_volume_ml(user)
    data.get_path("volumes.json").write_text(json.dumps(volumes_ml))
    user.save_scene(data.get_path("patients.mrb"))


def reopen_and_build(user, data):
    """Every patient is as saved, and a plain CPD build gives the ostium error of the snapped clicks."""
    panel = user.panel
    user.load_scene(data.get_path("patients.mrb"))
    user.wait_for_success()
    volumes_ml = json.loads(data.get_path("volumes.json").read_text())
    assert user.logic.patients == list(volumes_ml)
    for number, (name, volume_ml) in enumerate(volumes_ml.items(), start=1):
        user.select_item(panel.header.patient_box, name)
        user.open_page(panel.ostia)
        user.wait_for_success()
        assert_only_patient_visible(user, name)
        assert abs(get_mesh_volume_ml(user) - volume_ml) < 0.01
        assert panel.ostia.id_edit.text == f"P{number}"
        assert panel.navigation.ticked_ids == {"Segment", "Ostia"}

    user.open_page(panel.build)
    user.select_item(panel.build.method_box, "Plain CPD")
    user.press_next("Build the model")
    scored_rows = [row for row in panel.errors.table.rows if "reference" not in row[3]]
    assert len(scored_rows) >= len(data.scans) - 1
    for subject_id, _, ostium_error, remarks in reversed(scored_rows):  # The first is selected already.
        assert min(map(float, ostium_error.split(" → "))) > 0
        assert "snapped" in remarks
        user.select_row(panel.errors.table, subject_id)
        assert all(f"{vein} " in user.message for vein in VEINS), user.message
    user.select_item(panel.errors.chart_box, "Error per vein")
    user.wait_for_success()
    user.take_screenshot("ostium-error")


def change_views_and_restore_the_layout(user, data):
    panel = user.panel
    use_mesh(user, data.get_mesh_path(1))
    camera = user.scene.GetFirstNodeByClass("vtkMRMLCameraNode").GetCamera()
    # The RAS direction in which the camera looks. LAO looks from the patient's left and front.
    expected_directions = {"AP": (0, -1, 0), "LAO": (0.643, -0.766, 0), "RAO": (-0.5, -0.866, 0), "PA": (0, 1, 0)}
    for name, direction in expected_directions.items():
        user.press(panel.header.view_buttons[name])
        assert np.allclose(camera.GetDirectionOfProjection(), direction, atol=1e-3), name
    view_node = user.scene.GetFirstNodeByClass("vtkMRMLViewNode")
    assert view_node.GetOrientationMarkerType() != view_node.OrientationMarkerTypeNone

    user.load_volume(data.scan)
    user.layout_node.AddMaximizedViewNode(user.scene.GetNodeByID("vtkMRMLSliceNodeRed"))
    user.open_page(panel.ostia)
    assert user.layout_node.GetNumberOfMaximizedViewNodes() == 0


def check_that_the_panel_fits(user, data):
    """On a 1366 × 768 screen."""
    import qt

    panel = user.panel
    pages = panel.navigation.pages.values()
    for page in pages:
        user.open_page(page)
        buttons = page.widget.findChildren(qt.QPushButton)
        assert [button.text for button in buttons if not button.enabled and "." not in button.toolTip] == []
        assert user.message, page.page_id

    user.logic.study.open(data.study)
    user.logic.study.annotate("synthetic_01")
    user.logic.results.open(data.build)
    run_page(user, panel.measure)
    for page in pages:
        user.open_page(page)
        user.wait_until_idle()
        user.take_screenshot(f"page {page.page_id}")
        status_bar = panel.status_bar
        fixed_widgets = (panel.header.patient_box, status_bar.text_box, status_bar.next_button)
        assert all(map(user.is_fully_visible, fixed_widgets)), page.page_id
        assert user.is_fully_visible(panel.navigation.step_buttons[page.page_id]), page.page_id
        buttons = [button for button in page.widget.findChildren(qt.QPushButton) if button.visible]
        assert [button.text for button in buttons if not user.is_fully_visible(button)] == [], page.page_id
        assert [button.text for button in buttons if button.width < button.sizeHint.width() - 8] == [], page.page_id
        texts = [user.message, *(button.text + button.toolTip for button in buttons)]
        assert [text for text in texts if "--" in text or "`" in text] == [], page.page_id

    def get_geometry():
        return panel.status_bar.next_button.mapTo(panel.widget, qt.QPoint(0, 0)).y(), panel.navigation.widget.height

    geometry = get_geometry()
    panel.context.show_message("A long message.\n" * 30)
    panel.refresh()
    user.process_events()
    assert get_geometry() == geometry
