"""Steps and observations that the scenarios share. `user` is a `user.PanelUser`."""

from pathlib import Path

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from Application.scenario_data import RAS


def segment_scan(user, ras_seed):
    """Segment the visible scan with one click."""
    user.open_page(user.panel.segment)
    user.press(user.panel.segment.seed_button)
    user.click_in_slice(ras_seed)
    user.wait_for_success()


def run_page(user, page):
    """Open a page, and press its main button."""
    user.open_page(page)
    user.press(page.run_button)
    user.wait_for_success()


def use_mesh(user, path):
    """Load a mesh as a model node, and make it a patient."""
    model = slicer.modules.models.logic().AddModel(str(path))
    user.process_events()
    # Slicer logs this for any mesh file with active scalars, even without the module.
    user.logged_errors[:] = [text for text in user.logged_errors if "Bad table range" not in text]
    user.open_page(user.panel.segment)
    user.select_node(user.panel.segment.shape_selector, model)
    user.press(user.panel.segment.new_patient_button)
    user.wait_for_success()


def drag_point(user, ras_start, ras_offset):
    """Drag whatever lies at a point in the 3D view, and return the target."""
    ras_offset = np.asarray(ras_offset, float)
    user.drag_mouse("3D", [ras_start, ras_start + ras_offset / 2, ras_start + ras_offset])
    user.wait_until_idle()
    return ras_start + ras_offset


def drag_ostium(user, vein, ras_offset):
    return drag_point(user, RAS * user.logic.atrium.ostia.marks[vein].position, ras_offset)


def get_control_points(user, line_name):
    """Return the (n, 3) RAS control points of a line of the plan."""
    return slicer.util.arrayFromMarkupsControlPoints(user.patient.get_node(f"plan/{line_name}"))


def erase_right_side(user, ras_seed, offset_mm):
    """In Segment Editor, erase everything more than `offset_mm` to the patient's right of the seed."""
    user.open_page(user.panel.segment)
    user.press(user.panel.segment.edit_button)
    user.scene.GetNodeByID("vtkMRMLSliceNodeRed").JumpSliceByCentering(*ras_seed)
    corners = np.array([(offset_mm, -45, 0), (offset_mm, 45, 0), (70, 45, 0), (70, -45, 0), (offset_mm, -45, 0)])
    user.cut_with_scissors(list(ras_seed + corners))
    user.wait_until_idle()


def cancel_on_first_progress(user):
    """Press Cancel as soon as the next job reports progress, however slowly the screen renders."""

    def press_cancel():
        job = user.logic.job
        if job and job.running and job.total:
            user.logic.session.listeners.remove(press_cancel)
            user.panel.refresh()
            assert user.panel.status_bar.cancel_button.visible
            user.panel.status_bar.cancel_button.click()

    user.logic.session.listeners.append(press_cancel)


def get_vein_point(user, vein, distance_mm=3):
    """Return a RAS point just distal to an ostium. A click there in the 3D view lands on the vein's surface."""
    from lashape.anatomy.sections import Section

    ostium = Section.from_ring(np.array(user.patient.detected_rings[vein]))
    return RAS * (ostium.centre + distance_mm * ostium.normal)


def get_mesh_volume_ml(user):
    from LAShapeModelLib.mrml.models import get_model_mesh

    model = user.patient.get_node("atrium/wall")
    return get_model_mesh(model).volume / 1000 if model.GetPolyData().GetNumberOfPoints() else 0


def get_line_checks(user):
    """Return the plan table's check by line title."""
    return {row[0]: row[2] for row in user.panel.plan.table.rows}


def get_displayed_colours(model):
    """Return the (N, 3) colours, from 0 to 1, that a model's display node maps its active scalars to."""
    display_node = model.GetDisplayNode()
    lookup_table = display_node.GetColorNode().GetLookupTable().NewInstance()
    lookup_table.DeepCopy(display_node.GetColorNode().GetLookupTable())
    lookup_table.SetRange(display_node.GetScalarRange())
    scalars = model.GetPolyData().GetPointData().GetArray(display_node.GetActiveScalarName())
    return vtk_to_numpy(lookup_table.MapScalars(scalars, vtk.VTK_COLOR_MODE_MAP_SCALARS, 0))[:, :3] / 255


def assert_only_patient_visible(user, name):
    """Assert that the panel, the slice views and every visible node are of one patient."""
    assert user.panel.header.patient_box.currentText == name
    assert user.patient.name == name
    assert user.get_visible_scan() is user.patient.scan
    owned_names = {user.patient.get_node(role).GetName() for role in user.patient.get_roles()}
    assert user.get_visible_names() <= owned_names, user.get_visible_names() - owned_names


def list_temporary_files():
    return [path for path in Path(slicer.app.temporaryPath).glob("LAShapeModel-*/**/*") if path.is_file()]
