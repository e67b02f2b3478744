"""Nothing of one patient is ever shown, saved or measured as another's."""

import datetime

import slicer

from Application.actions import (
    assert_only_patient_visible,
    get_line_checks,
    get_mesh_volume_ml,
    run_page,
    segment_scan,
    use_mesh,
)


def keep_two_patients_apart(user, data):
    panel = user.panel
    first_scan = user.load_volume(data.scan)
    first_scan.SetName("MRI")
    segment_scan(user, data.ras_seed)
    first_volume_ml = get_mesh_volume_ml(user)
    run_page(user, panel.measure)
    first_rows = panel.measure.table.rows
    user.open_page(panel.plan)
    user.press(panel.plan.run_button)

    # The second scan is loaded while the first patient's plan is being computed, and gets the same name.
    second_scan = user.load_volume(data.scans[1])
    second_scan.SetName("MRI")
    user.wait_for_success()
    assert_only_patient_visible(user, "MRI (2)")
    assert user.get_visible_scan() is second_scan
    assert not user.get_visible_names()
    segment_scan(user, data.ras_seed)
    assert_only_patient_visible(user, "MRI (2)")
    assert 0.65 < get_mesh_volume_ml(user) / first_volume_ml < 0.8
    user.open_page(panel.measure)
    assert not panel.measure.card.tiles
    assert not panel.measure.save_button.enabled
    user.open_page(panel.plan)
    assert not get_line_checks(user)
    assert not panel.plan.save_button.enabled

    user.select_item(panel.header.patient_box, "MRI")
    assert_only_patient_visible(user, "MRI")
    assert user.get_visible_scan() is first_scan
    assert "MRI left antral loop" in user.get_visible_names()
    assert len(get_line_checks(user)) == 5
    hierarchy = user.scene.GetSubjectHierarchyNode()
    for patient in user.logic.session.patients:
        items = [hierarchy.GetItemByDataNode(patient.get_node(role)) for role in patient.get_derived_roles()]
        parent_names = {hierarchy.GetItemName(hierarchy.GetItemParent(item)) for item in items}
        assert parent_names == {f"{patient.name} left atrium"}

    second_scan.SetName("CT")
    user.wait_until_idle()
    file_names = user.list_save_dialog_names()
    assert len(file_names) == len(set(file_names)) > 20, file_names
    assert "CT segmentation.seg.nrrd" in file_names

    bundle = data.get_path("both.mrb")
    user.save_scene(bundle)
    user.scene.Clear(0)
    user.wait_for_success()
    assert user.patient is None
    assert not get_line_checks(user)
    user.load_scene(bundle)
    user.wait_for_success()
    assert_only_patient_visible(user, "MRI")
    assert panel.page is panel.plan
    assert panel.plan.save_button.enabled
    user.open_page(panel.measure)
    assert panel.measure.table.rows == first_rows
    slicer.util.setSliceViewerLayers(background=slicer.util.getNode("CT"))
    user.wait_for_success()
    assert_only_patient_visible(user, "CT")
    assert "CT mesh" in user.get_visible_names()
    assert not panel.measure.table.rows

    user.load_scene(bundle)  # On top of itself.
    user.wait_for_success()
    assert len(set(user.logic.patients)) == 4
    assert_only_patient_visible(user, user.patient.name)


def reject_the_mask_of_another_patient(user, data):
    """The other patient's outline lies in the middle of the scan, so only the image's content can tell."""
    page = user.panel.segment
    scan = user.load_volume(data.scan)
    segment_scan(user, data.ras_seed)
    own_model = slicer.modules.models.logic().AddModel(user.patient.get_node("atrium/wall").GetPolyData())
    other_model = slicer.modules.models.logic().AddModel(str(data.get_mesh_path(2)))
    offset = slicer.util.arrayFromModelPoints(own_model).mean(0) - slicer.util.arrayFromModelPoints(other_model).mean(0)
    slicer.util.arrayFromModelPoints(other_model)[:] += offset
    slicer.util.arrayFromModelPointsModified(other_model)
    segmentation = user.patient.shape

    user.select_node(page.shape_selector, other_model)
    user.press(page.attach_button)
    assert user.tone == "ERROR"
    assert "another patient's" in user.message
    assert user.panel.status_bar.overrule_button.visible
    assert user.patient.shape is segmentation
    user.press(page.new_patient_button)
    user.wait_for_success()
    assert user.patient.shape is other_model
    assert user.patient.scan is None

    user.select_item(user.panel.header.patient_box, scan.GetName())
    user.select_node(page.shape_selector, own_model)
    user.press(page.attach_button)
    user.wait_for_success()
    assert user.patient.shape is own_model
    assert user.patient.scan is scan


def keep_plans_ids_and_reports_of_two_patients_apart(user, data):
    panel = user.panel
    first_directory, second_directory = data.make_directory("A"), data.make_directory("B")
    use_mesh(user, data.get_mesh_path(1))
    user.open_page(panel.ostia)
    panel.ostia.id_edit.text = "A"
    run_page(user, panel.plan)
    user.open_page(panel.report)
    panel.report.case_label_edit.text = "Case <A>"
    user.press_next("Write the report", first_directory)
    assert "Report" in panel.navigation.ticked_ids
    first_report = (first_directory / "report.html").read_text("utf-8")
    assert "Case &lt;A&gt;" in first_report
    assert datetime.date.today().isoformat() in first_report
    assert "synthetic_01" not in first_report
    first_files = {path: path.read_bytes() for path in first_directory.iterdir() if path.is_file()}

    use_mesh(user, data.get_mesh_path(2))
    user.open_page(panel.ostia)
    assert panel.ostia.id_edit.text == ""
    assert not panel.ostia.add_button.enabled
    user.open_page(panel.report)
    assert panel.report.case_label_edit.text == ""
    user.press(panel.report.report_button, first_directory)  # Without a plan, the report comes from a fit.
    user.wait_until_idle()
    assert user.tone == "ERROR", user.message
    user.press_next("Write the report", second_directory)
    assert "Case &lt;A&gt;" not in (second_directory / "report.html").read_text("utf-8")

    run_page(user, panel.plan)
    user.press(panel.plan.save_button, first_directory)
    assert user.tone == "ERROR", user.message
    assert {path: path.read_bytes() for path in first_directory.iterdir() if path.is_file()} == first_files

    user.select_item(panel.header.patient_box, "synthetic_01")
    user.open_page(panel.ostia)
    assert panel.ostia.id_edit.text == "A"
