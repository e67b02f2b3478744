"""Which patient a shape or a result belongs to."""

from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from lashape import Mesh
from lashape.toolkit import SurfaceLocator, split_file_extension
from LAShapeModelLib.mrml.models import get_model_mesh
from LAShapeModelLib.mrml.volumes import is_scan_node
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.records import StoredOstia, View
from LAShapeModelLib.state.session import Session

# A fit or plan has a median distance under 0.3 mm from its own patient's surface, and several mm from any other.
_MAX_MEDIAN_DISTANCE_MM = 1.0
_SAMPLE_POINT_COUNT = 300


def get_or_create_shape_patient(session: Session, shape: Any, scan: Any = None) -> PatientRecord:
    """Return the patient of a shape, assigning a new shape to one.

    Args:
        session: The session.
        shape: A node or an absolute path. A node that the module derived for a patient identifies that patient.
        scan: The volume that a new shape belongs to. By default it is a segmentation's reference volume, and without
            one the shape becomes a new patient.
    """
    if isinstance(shape, Path):
        return _get_or_create_file_patient(session, shape)

    if owner := session.find_owner(shape):
        for role in owner.get_roles(roles.ARCHIVED_PREFIX):
            if owner.get_node(role) is shape and not shape.IsA("vtkMRMLMarkupsNode"):
                owner.set_node(role, None)
                replace_shape(owner, shape)
        return owner

    if shape.GetAttribute(roles.ROLE_ATTRIBUTE) and shape.IsA("vtkMRMLModelNode"):
        shape = _copy_model(shape)  # The build's model nodes are reused for other subjects.
    scan = scan or get_reference_volume(shape)
    if scan and is_scan_node(scan):
        patient = session.get_or_create_scan_patient(scan)
    else:
        patient = session.add_patient(shape.GetName())
    replace_shape(patient, shape)
    return patient


def get_reference_volume(shape: Any) -> Any:
    """Return the volume that Slicer records a segmentation node as drawn on, or None."""
    if not shape.IsA("vtkMRMLSegmentationNode"):
        return None
    return shape.GetNodeReference(shape.GetReferenceImageGeometryReferenceRole())


def replace_shape(patient: PatientRecord, shape: Any) -> None:
    """Give a patient another shape node, and archive the previous one."""
    if patient.get_node(roles.SHAPE) is shape:
        return
    if patient.get_node(roles.SHAPE):
        patient.archive_node(roles.SHAPE, "earlier")
    if not patient.get_node(roles.ATRIUM_SURFACE):  # The user deleted the derived nodes in order to start again.
        patient.ostia = StoredOstia()
    patient.clicks = None
    patient.automatic_mask = None
    if shape.GetAttribute(roles.ROLE_ATTRIBUTE):
        patient.adopt_node(roles.SHAPE, shape, "segmentation")
    else:
        patient.set_node(roles.SHAPE, shape)
        patient.move_to_hierarchy_folder(shape)


def get_or_create_result_patient(session: Session, surface: Mesh, name: str) -> PatientRecord:
    """Return the patient whose atrium coincides with a result's `surface`, or else a new patient called `name`."""
    sample_points = surface.points[:: max(len(surface.points) // _SAMPLE_POINT_COUNT, 1)]
    for patient in session.patients:
        model = patient.get_node(roles.ATRIUM_SURFACE)
        if model and not patient.shape_error:
            distances = SurfaceLocator(get_model_mesh(model))(sample_points).distances
            if np.median(distances) < _MAX_MEDIAN_DISTANCE_MM:
                return patient
    return session.add_patient(name)


def recycle_study_patient(session: Session, path: Path) -> None:
    """Reassign the nodes of a previously reviewed subject to the shape at `path`, if that loses nothing.

    Reviewing a study of a thousand subjects must not leave a thousand patients in the scene.
    """
    patients = session.patients
    patient = next(filter(_is_fully_saved_in_study, patients), None)
    if patient is None or any(other.shape_file == str(path) for other in patients):
        return
    for node in map(patient.get_node, patient.get_roles()):
        if node.IsA("vtkMRMLMarkupsNode"):
            node.RemoveAllControlPoints()
        else:
            node.SetAndObservePolyData(vtk.vtkPolyData())
    patient.clear_values()
    patient.shape_file = str(path)
    session.apply_default_settings(patient)
    session.rename_patient(patient, split_file_extension(path)[0])


def _get_or_create_file_patient(session: Session, path: Path) -> PatientRecord:
    for patient in session.patients:
        if patient.shape_file == str(path):
            return patient
    patient = session.add_patient(split_file_extension(path)[0])
    patient.shape_file = str(path)
    return patient


def _is_fully_saved_in_study(patient: PatientRecord) -> bool:
    has_only_atrium = all(role.startswith(f"{View.ATRIUM}/") for role in patient.get_roles())
    return bool(patient.subject_id and patient.shape_file and Path(patient.shape_file).exists() and has_only_atrium)


def _copy_model(model: Any) -> Any:
    polydata = vtk.vtkPolyData()
    polydata.DeepCopy(model.GetPolyData())
    copy = slicer.modules.models.logic().AddModel(polydata)
    copy.SetName(f"{model.GetName()} copy")
    return copy
