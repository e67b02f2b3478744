"""Editing a plan, and the settings and scans that it depends on."""

import numpy as np
import slicer

from Application.actions import drag_point, get_control_points, get_line_checks, run_page, segment_scan, use_mesh


def _drag_control_point(user, line_name, index, ras_offset):
    """Return the line's control points before the drag."""
    points = get_control_points(user, line_name)
    drag_point(user, points[index], ras_offset)
    return points


def drag_a_line_off_its_loop_and_undo(user, data):
    panel = user.panel
    use_mesh(user, data.get_mesh_path(1))
    user.open_page(panel.ostia)
    user.press_next("Accept")
    run_page(user, panel.plan)
    assert not panel.plan.undo_button.enabled

    # A drag in the middle moves the neighbours less and less, and leaves the ends on their loops.
    middle_index = len(get_control_points(user, "floor")) // 2
    planned_points = _drag_control_point(user, "floor", middle_index, (0, 0, 6))
    shifts_mm = np.linalg.norm(get_control_points(user, "floor") - planned_points, axis=1)
    assert shifts_mm[middle_index] > 4
    assert shifts_mm[[middle_index - 1, middle_index + 1]].min() > 0.5 * shifts_mm[middle_index]
    assert shifts_mm[[0, -1]].max() < 0.1
    assert get_line_checks(user)["Floor line"] == ""
    user.take_screenshot("smooth drag")

    bent_points = _drag_control_point(
        user, "floor", 0, 12 * np.sign(planned_points[-1] - planned_points[0]) * (1, 0, 0)
    )
    assert get_line_checks(user)["Floor line"] != ""
    assert user.tone == "ERROR"
    assert "Floor line FAILED" in user.message
    assert "ERROR" in {tone.name for tone in panel.plan.table.tones.values()}
    assert "Plan" not in panel.navigation.ticked_ids
    user.take_screenshot("failed check")
    user.press(panel.plan.save_button, data.make_directory("plan"))
    assert "Saved" in user.message
    assert user.tone == "ERROR"
    assert user.logic.patient.plan().compute_box_area_cm2() is None

    for expected_points in (bent_points, planned_points):
        user.press(panel.plan.undo_button)
        user.wait_for_success()
        assert np.allclose(get_control_points(user, "floor"), expected_points, atol=1e-3)
    assert not panel.plan.undo_button.enabled
    assert not user.logic.patient.has_edits
    assert user.logic.patient.plan().compute_box_area_cm2() > 0


def mark_results_outdated_by_their_settings(user, data):
    panel = user.panel
    use_mesh(user, data.get_mesh_path(1))
    run_page(user, panel.measure)
    run_page(user, panel.plan)
    loop_length_mm = float(panel.plan.table.rows[1][1])

    panel.plan.behind_box.value = 15
    user.wait_until_idle()
    assert user.tone == "WARNING"
    assert "outdated" in user.message
    assert not get_line_checks(user)
    assert not panel.plan.save_button.enabled
    panel.plan.behind_box.value = 8
    user.wait_until_idle()
    assert panel.plan.save_button.enabled

    lesion_count = user.patient.get_node("plan/lesions").GetNumberOfControlPoints()
    panel.plan.spacing_box.value = 2.5
    user.wait_for_success()
    assert user.patient.get_node("plan/lesions").GetNumberOfControlPoints() > 1.7 * lesion_count

    # Each patient keeps their own settings.
    use_mesh(user, data.get_mesh_path(2))
    user.open_page(panel.plan)
    panel.plan.behind_box.value = 15
    user.select_item(panel.header.patient_box, "synthetic_01")
    assert panel.plan.behind_box.value == 8
    assert panel.plan.save_button.enabled

    user.logic.plan(behind=14, lines=["floor"])  # The panel shows what the console used.
    user.wait_for_success()
    assert (panel.plan.behind_box.value, panel.plan.lines_box.currentText) == (14, "Loops, floor")
    assert float(panel.plan.table.rows[1][1]) > loop_length_mm

    user.open_page(panel.maps)
    user.wait_for_success()
    panel.maps.threshold_editor.voltage_box.value = 0.3
    user.wait_until_idle()
    assert "outdated" in user.message
    assert "Measure" not in panel.navigation.ticked_ids


def add_fibrosis_to_an_edited_plan(user, data):
    """The angiogram stands in for a late-gadolinium scan, so the doubt about that is overruled."""
    from LAShapeModelLib.scene import layouts

    panel = user.panel
    user.load_volume(data.scan).SetName("Angiogram")
    segment_scan(user, data.ras_seed)
    run_page(user, panel.plan)
    roof = user.patient.get_node("plan/roof")
    roof.SetNthControlPointPosition(3, *(get_control_points(user, "roof")[3] + (0, 1, 0)))
    user.wait_for_success()
    edited_points = get_control_points(user, "roof")

    lge = user.load_volume(data.scan)
    lge.SetName("LGE")
    user.select_item(panel.header.patient_box, "Angiogram")
    user.open_page(panel.maps)
    user.select_node(panel.maps.lge_selector, lge)
    user.wait_until_idle()
    if panel.status_bar.overrule_button.visible:
        user.press(panel.status_bar.overrule_button)
    user.wait_for_success()
    panel.maps.threshold_editor.iir_box.value = 0.9
    run_page(user, panel.maps)
    assert user.logic.patients == ["Angiogram"]
    assert user.layout == layouts.FLAT_MAP_AND_3D
    assert panel.maps.map_box.currentText.startswith("Fibrosis")
    assert "IIR 0.9" in user.message, user.message
    user.take_screenshot("fibrosis")

    user.open_page(panel.plan)
    assert panel.plan.save_button.enabled
    assert np.array_equal(get_control_points(user, "roof"), edited_points)
    assert "iir" in user.logic.patient.plan().atrium.values
    model = user.patient.get_node("plan/wall")
    assert slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(model).GetVisibility()
    assert abs(np.mean(model.GetDisplayNode().GetScalarRange()) - 0.9) < 0.01
    user.take_screenshot("plan on fibrosis")

    user.open_page(panel.maps)
    user.wait_until_idle()
    user.select_node(panel.maps.lge_selector, None)
    user.wait_for_success()
    assert user.layout == layouts.LARGE_3D_AND_SLICES
    assert not panel.maps.save_button.enabled
    assert not user.logic.patient.plan().atrium.values
    assert np.array_equal(get_control_points(user, "roof"), edited_points)
