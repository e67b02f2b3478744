"""What the views display: one patient or the open build, never parts of two, in a layout that suits it."""

from typing import Any

import slicer

from lashape.toolkit import VEINS
from LAShapeModelLib.scene import camera, layouts, plots
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.records import PATIENT_VIEWS, View
from LAShapeModelLib.state.session import Session

UNMEASURED_COLOUR = (0.78, 0.78, 0.78)
_CLOSED_SURFACE_REPRESENTATION = "Closed surface"


def show_patient(session: Session, patient: PatientRecord | None, view: View = View.ATRIUM, flat: bool = False) -> None:
    """Make a patient current, with their scan in the slice views and no other patient's nodes visible.

    The layout and camera are kept for as long as the patient and the view are.

    Args:
        session: The session.
        patient: The patient, or None to display nobody.
        view: One of `PATIENT_VIEWS`.
        flat: Whether the flat map replaces the slice views.
    """
    needs_framing = (
        patient != session.patient or get_patient_view(session) is None or flat != session.is_flat_map_visible
    )
    needs_layout = needs_framing or view != session.view
    session.patient = patient
    session.view = view
    session.is_flat_map_visible = flat

    owned_nodes = [patient.get_node(role) for role in patient.get_roles()] if patient else []
    layouts.show_scan_in_slices(session.scene, patient.scan if patient else None, owned_nodes)
    if needs_layout:
        apply_layout(session)
    if patient and needs_framing:
        camera.frame_model(session, patient.get_surface(view) or patient.get_surface(View.ATRIUM))
    update_visibility(session)


def show_cohort(session: Session, view: View, flat: bool = False) -> None:
    """Display the study or one view of the open build, with the flat map beside it if `flat`."""
    needs_framing = get_patient_view(session) is None or session.is_flat_map_visible
    session.view = view
    session.is_flat_map_visible = flat
    if session.patient and needs_framing and get_patient_view(session):
        camera.frame_model(session, session.patient.get_surface(View.ATRIUM))
    apply_layout(session)
    update_visibility(session)


def apply_layout(session: Session) -> None:
    """Set the layout for the session's view. Slice views appear only with the displayed patient's scan."""
    patient = session.patient
    if session.is_flat_map_visible:
        layouts.set_layout(session.scene, layouts.FLAT_MAP_AND_3D)
    elif session.view in PATIENT_VIEWS and (patient is None or patient.scan):
        is_outline_view = session.view == View.ATRIUM
        layouts.set_layout(session.scene, layouts.SLICES_AND_3D if is_outline_view else layouts.LARGE_3D_AND_SLICES)
    elif session.view == View.ERRORS and session.visible_chart:
        layouts.set_layout(session.scene, layouts.CHART_AND_3D)
        plots.show_chart_in_view(session)
    else:
        layouts.set_layout(session.scene, layouts.ONLY_3D)


def get_patient_view(session: Session) -> View | None:
    """Return what is displayed of the current patient, if anything. The atrium replaces an unusable result."""
    patient = session.patient
    view = View(session.view)
    if patient is None:
        return None
    if view == View.STUDY and patient.subject_id and patient.study_directory == session.study_directory:
        return View.ATRIUM
    if view not in PATIENT_VIEWS:
        return None
    return view if patient.has_current_result(view) else View.ATRIUM


def update_visibility(session: Session) -> None:
    """Show the nodes of the session's view, and hide all the module's others, including those of imported scenes."""
    current_patient = session.patient
    view = get_patient_view(session)
    if session.is_flat_map_visible and view == View.ATRIUM:  # The flat map is of an outdated fit or another patient.
        session.is_flat_map_visible = False
        apply_layout(session)
    if current_patient and view:
        visible_nodes = _get_view_nodes(current_patient, view, session.is_flat_map_visible)
    else:
        visible_nodes = [session.get_node(role) for role in session.get_roles(f"{session.view}/")]

    for node in slicer.util.getNodesByClass("vtkMRMLDisplayableNode", session.scene):
        role = node.GetAttribute(roles.ROLE_ATTRIBUTE)
        if role and role != roles.SHAPE and not role.startswith(roles.ARCHIVED_PREFIX):
            _set_node_visibility(node, node in visible_nodes)
    for patient in session.patients:
        patient_view = view if patient == current_patient else None
        _update_shape_visibility(session, patient, patient_view)
        if patient_view is None:
            for role in patient.get_roles(roles.ARCHIVED_PREFIX):
                patient.get_node(role).SetDisplayVisibility(False)
    session.notify_listeners()


def restore_nan_colours(scene: Any) -> None:
    """Make NaN grey in the module's colour tables. Scenes do not save it, and older ones display arrays with NaN."""
    for table in slicer.util.getNodesByClass("vtkMRMLColorTableNode", scene):
        if (table.GetAttribute(roles.ROLE_ATTRIBUTE) or "").startswith(roles.COLOUR_SCALE_PREFIX):
            table.GetLookupTable().SetNanColor(*UNMEASURED_COLOUR, 1.0)
            table.Modified()


def _get_view_nodes(patient: PatientRecord, view: View, is_flat_map_visible: bool) -> list[Any]:
    view_roles = patient.get_roles(f"{view}/")
    if view == View.PLAN:  # Dragging an ostium updates the plan.
        view_roles += map(roles.get_ostium_role, VEINS)
    elif view == View.FIT and is_flat_map_visible:  # Their labels would cover the map.
        view_roles = list(set(view_roles) - set(map(roles.get_diameter_role, VEINS)))
    elif view == View.ATRIUM and patient.shape_error:
        view_roles = []
    elif view == View.ATRIUM and _has_closed_surface(patient.get_node(roles.SHAPE)):
        view_roles = [role for role in view_roles if role != roles.ATRIUM_SURFACE]
    return [patient.get_node(role) for role in view_roles]


def _update_shape_visibility(session: Session, patient: PatientRecord, view: View | None) -> None:
    """`view` is None unless the patient is displayed. In 3D, the module's mesh replaces the shape node."""
    shape = patient.get_node(roles.SHAPE)
    if shape is None or shape.GetDisplayNode() is None:
        return
    if shape.IsA("vtkMRMLLabelMapVolumeNode"):
        for composite_node in layouts.get_scan_composite_nodes(session.scene):
            if view:
                composite_node.SetLabelVolumeID(shape.GetID())
            elif composite_node.GetLabelVolumeID() == shape.GetID():
                composite_node.SetLabelVolumeID(None)
    elif shape.IsA("vtkMRMLModelNode"):
        shape.SetDisplayVisibility(view is not None and not patient.has_mesh)
    else:
        shape.SetDisplayVisibility(view is not None)
        shape.GetDisplayNode().SetVisibility3D(view == View.ATRIUM or not _has_closed_surface(shape))


def _has_closed_surface(shape: Any) -> bool:
    """Return whether `shape` is a segmentation with Show 3D on."""
    is_segmentation = shape is not None and shape.IsA("vtkMRMLSegmentationNode")
    return is_segmentation and shape.GetSegmentation().ContainsRepresentation(_CLOSED_SURFACE_REPRESENTATION)


def _set_node_visibility(node: Any, is_visible: bool) -> None:
    if node.GetDisplayNode():
        node.GetDisplayNode().SetVisibility(is_visible)
    if legend := slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(node):
        legend.SetVisibility(is_visible and node.GetAttribute(roles.LEGEND_ATTRIBUTE) == "yes")
