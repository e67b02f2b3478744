"""Correcting the outline and the ostia."""

import numpy as np
import slicer

from Application.actions import (
    drag_ostium,
    erase_right_side,
    get_line_checks,
    get_mesh_volume_ml,
    get_vein_point,
    run_page,
    segment_scan,
    use_mesh,
)
from Application.scenario_data import RAS
from lashape.toolkit import VEINS


def follow_and_undo_manual_edits(user, data):
    panel = user.panel
    user.load_volume(data.scan).SetName("MRI")
    user.press_next("Find the atrium")
    whole_volume_ml = get_mesh_volume_ml(user)
    segmentation = user.patient.shape

    user.open_page(panel.modes)
    mean_points = slicer.util.arrayFromModelPoints(user.logic.session.get_node("modes/wall"))
    drawing = user.scene.AddNewNodeByClass("vtkMRMLMarkupsCurveNode", "My line")
    slicer.util.updateMarkupsControlPointsFromArray(drawing, mean_points[np.argsort(mean_points[:, 1])[[0, 40, 80]]])
    user.open_page(panel.plan)
    user.select_node(panel.plan.drawing_selector, drawing)
    run_page(user, panel.plan)
    assert len(get_line_checks(user)) == 6
    assert user.patient.get_node("plan/carried_1").GetName() != drawing.GetName()
    user.select_node(panel.plan.drawing_selector, None)
    run_page(user, panel.plan)

    # The plan follows a dragged ostium.
    provenance = user.patient.plan_provenance
    target = drag_ostium(user, "RIPV", (0, 0, -2))
    assert np.allclose(RAS * user.logic.atrium.ostia.get_user_positions()["RIPV"], target, atol=1.5)
    assert user.patient.plan_provenance != provenance
    assert panel.plan.save_button.enabled
    assert len(get_line_checks(user)) == 5

    erase_right_side(user, data.ras_seed, 12)
    assert 0.4 < get_mesh_volume_ml(user) / whole_volume_ml < 0.9
    assert user.patient.get_node("plan/roof").GetName().endswith("(outdated)")
    user.undo_segment_edit()
    user.wait_until_idle()
    assert get_mesh_volume_ml(user) == whole_volume_ml
    assert not user.patient.get_node("plan/roof").GetName().endswith("(outdated)")
    segmentation.CreateClosedSurfaceRepresentation()  # Show 3D.
    user.wait_until_idle()
    assert segmentation.GetDisplayNode().GetVisibility3D()
    assert "MRI mesh" not in user.get_visible_names()
    segmentation.RemoveClosedSurfaceRepresentation()
    user.return_to_module()
    user.wait_for_success()

    # The module's own mesh identifies its patient.
    user.select_node(panel.segment.shape_selector, user.patient.get_node("atrium/wall"))
    user.press(panel.segment.new_patient_button)
    user.wait_for_success()
    assert user.patient.shape is segmentation
    assert user.logic.patients == ["MRI"]

    user.open_page(panel.ostia)
    user.patient.get_node("atrium/LSPV").RemoveNthControlPoint(0)
    user.scene.RemoveNode(user.patient.get_node("atrium/RSPV"))
    user.wait_for_success()
    statuses = [panel.ostia.editor.status_labels[vein].text for vein in VEINS]
    assert statuses[:3] == ["not placed", "placed", "not placed"]
    assert not panel.ostia.accept_button.enabled

    segmentation.GetSegmentation().RemoveAllSegments()
    user.open_page(panel.plan)
    user.wait_until_idle()
    assert get_mesh_volume_ml(user) == 0
    assert user.patient.shape_error["code"] == "scene.empty_segmentation"
    assert not get_line_checks(user)
    assert not panel.plan.run_button.enabled


def preserve_manual_edits_through_corrections(user, data):
    def correct_outline(button, ras):
        user.open_page(page)
        user.press(button)
        user.click_in_slice(ras)
        user.wait_for_success()

    def is_inside(ras):
        return user.logic.atrium.occupancy(RAS * ras) > 0.5

    page = user.panel.segment
    user.load_volume(data.scan)
    segment_scan(user, data.ras_seed)
    segmentation = user.patient.shape
    erased_point = RAS * user.logic.atrium.ostia.marks["RSPV"].position
    # The manual edit erases the right veins, so the correction must leave both left ones.
    appendage_point = get_vein_point(user, "LAA", distance_mm=10)
    assert is_inside(erased_point)
    assert is_inside(appendage_point)
    erase_right_side(user, data.ras_seed, 20)
    user.return_to_module()
    user.wait_until_idle()
    edited_volume_ml = get_mesh_volume_ml(user)
    assert not is_inside(erased_point)
    assert not page.undo_button.enabled

    correct_outline(page.remove_button, appendage_point)
    assert not is_inside(appendage_point)
    assert not is_inside(erased_point)
    reduced_volume_ml = get_mesh_volume_ml(user)
    correct_outline(page.add_button, data.ras_seed + np.array([5, 0, 0]))
    assert user.patient.shape is segmentation
    assert not is_inside(erased_point)

    for expected_volume_ml in (reduced_volume_ml, edited_volume_ml):
        user.press(page.undo_button)
        user.wait_until_idle()
        assert abs(get_mesh_volume_ml(user) - expected_volume_ml) < 1e-3
    assert not page.undo_button.enabled
    assert not user.patient.clicks.outside

    # Segmenting from a new seed starts again, and keeps the edited outline, hidden.
    segment_scan(user, data.ras_seed)
    assert is_inside(erased_point)
    assert segmentation.GetName().endswith("segmentation (earlier)")
    assert segmentation.GetName() not in user.get_visible_names()


def check_dragged_ostia(user, data):
    use_mesh(user, data.get_mesh_path(1))
    user.open_page(user.panel.ostia)
    before = user.logic.atrium.ostia
    position = RAS * before.marks["RIPV"].position
    inward = RAS * user.logic.atrium.occupancy.centroid - position
    inward[1] = 0  # A drag stays in the plane of the posterior view.
    inward /= np.linalg.norm(inward)

    drag_ostium(user, "RIPV", 25 * inward)
    assert user.tone == "ERROR", user.message
    assert np.allclose(RAS * user.logic.atrium.ostia.marks["RIPV"].position, position)
    assert np.allclose(user.logic.atrium.ostia.rings["RIPV"], before.rings["RIPV"])

    user.open_page(user.panel.ostia)
    target = drag_ostium(user, "RIPV", -3 * inward)
    assert user.tone != "ERROR", user.message
    after = user.logic.atrium.ostia
    assert np.allclose(RAS * after.get_user_positions()["RIPV"], target, atol=1)
    assert 0.5 < np.linalg.norm(after.rings["RIPV"].mean(axis=0) - before.rings["RIPV"].mean(axis=0)) < 5


def reflect_a_shape(user, data):
    use_mesh(user, data.get_mesh_path(1))
    original_points = slicer.util.arrayFromModelPoints(user.patient.get_node("atrium/wall")).copy()
    volume_ml = get_mesh_volume_ml(user)
    user.press(user.panel.segment.reflect_button)
    user.wait_until_idle()
    assert user.logic.patients == ["synthetic_01", "synthetic_01 reflected"]
    assert abs(get_mesh_volume_ml(user) / volume_ml - 1) < 0.01
    points = slicer.util.arrayFromModelPoints(user.patient.get_node("atrium/wall"))
    original_covariance, covariance = np.cov(original_points.T), np.cov(points.T)
    assert abs(original_covariance[0, 2]) > 5
    assert abs(covariance[0, 2] / original_covariance[0, 2] + 1) < 0.2
