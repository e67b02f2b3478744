"""Every migration of saved scenes. `migrate_scene` runs after each scene import, and nowhere else.

| Format | Layout |
|---|---|
| 0 | One atrium, one fit and one plan in the session's own parameter node |
| 1 | A parameter node per patient. Settings were the session's, and a result stored one list of signatures |
| 2 | Each result stores a `Provenance`, settings belong to the patient, and diagnostics are typed |

Modules that need scipy are imported where they are used, so that a scene with nothing to migrate does not load them.
"""

import json
from dataclasses import asdict, replace
from typing import Any

from lashape.diagnostics import make_error
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.parameter_node import ParameterNodeRecord
from LAShapeModelLib.state.patient_record import PATIENT_FORMAT_VERSION, PatientRecord
from LAShapeModelLib.state.provenance import Provenance
from LAShapeModelLib.state.records import (
    FitSummary,
    PlanLineRow,
    SegmentationClicks,
    StoredOstia,
    ThresholdSettings,
    View,
)
from LAShapeModelLib.state.session import Session

_FORMAT_0_KEYS = (
    *("ostia", "found rings", "shape file", "annotating", "clicks", "segmented voxels"),
    *("measurements", "fit maps", "fitted file", "plan", "plan lines"),
)
_FORMAT_0_ROLES = ("volume", "shape", "segmented", "segmented volume")
_FORMAT_0_TITLES = {
    roles.ATRIUM_SURFACE: "mesh",
    roles.FIT_SURFACE: "fitted model",
    roles.PLAN_SURFACE: "planning surface",
}
_FORMAT_1_KEYS = ("problem", "fit basis", "plan basis", "plan spacing", "plan thresholds", "checked curves")


def migrate_scene(session: Session) -> None:
    """Bring the session and every patient in the scene to the current format."""
    format_1_patients = [patient for patient in session.patients if patient.format_version == 1]
    for patient in format_1_patients:
        _migrate_format_1_patient(session, patient)
    if format_1_patients:  # Builds used the session's thresholds.
        session.build_settings = replace(session.build_settings, **asdict(session.default_thresholds))
    _migrate_format_0_session(session)


def _migrate_format_1_patient(session: Session, patient: PatientRecord) -> None:
    from LAShapeModelLib.mrml.shapes import compute_signature

    old = _pop_parameters(patient, (*_FORMAT_1_KEYS, "ostia"))
    patient.ostia = _convert_ostia(old.get("ostia"))
    if old.get("problem"):
        patient.shape_error = make_error("scene.invalid_shape", "{text}", text=old["problem"]).to_dict()
    if lge := patient.get_node(roles.LGE):
        patient.lge_signature = compute_signature(lge)

    session.apply_default_settings(patient)
    if thresholds := patient.fit_summary.thresholds or old.get("plan thresholds"):
        settings = {"iir_threshold": thresholds.get("iir"), "voltage_threshold": thresholds.get("voltage_mv")}
        patient.thresholds = ThresholdSettings(**{name: value for name, value in settings.items() if value})
    elif patient.get_surface(View.FIT):
        patient.thresholds = ThresholdSettings()
    patient.model_path = patient.fit_summary.model
    if old.get("plan spacing"):
        patient.plan_settings = replace(patient.plan_settings, spacing=old["plan spacing"])

    if lge:  # Format 1 had one estimator of fibrosis.
        patient.thresholds = replace(patient.thresholds, fibrosis_method="maximum")
    patient.plan_map_provenance = patient.make_map_provenance()
    patient.fit_provenance = _convert_basis(patient, View.FIT, old.get("fit basis", []))
    patient.plan_provenance = _convert_basis(patient, View.PLAN, old.get("plan basis", []))
    patient.measurements = [
        replace(row, name=_get_format_1_measurement_name(row.title)) for row in patient.measurements
    ]
    _retitle_plan_curves(patient)
    patient.format_version = PATIENT_FORMAT_VERSION
    patient.update_node_names()


def _get_format_1_measurement_name(title: str) -> str:
    """Invert the title of a measurement: "Volume (mL)" was made from "volume_ml"."""
    name = title.replace(" (%)", "_percent").replace(" (mL)", "_ml").replace(" (mm)", "_mm").replace(" ", "_")
    return name if name[:2].isupper() else name[0].lower() + name[1:]


def _convert_basis(patient: PatientRecord, view: View, basis: list[float]) -> Provenance:
    """A basis was the shape's signature followed by that of the ostia."""
    split_index = len(patient.shape_signature)
    return replace(patient.make_provenance(view), outline=basis[:split_index], ostia=basis[split_index:])


def _convert_ostia(old: dict[str, Any] | None) -> StoredOstia:
    from lashape.toolkit import parse_legacy_doubts

    fields = dict(old or {})
    diagnostics = parse_legacy_doubts(fields.pop("doubts", []))
    return StoredOstia(**fields, diagnostics=[diagnostic.to_dict() for diagnostic in diagnostics])


def _retitle_plan_curves(patient: PatientRecord) -> None:
    from lashape.toolkit import format_line_name

    patient.plan_lines = [replace(row, title=format_line_name(row.name)) for row in patient.plan_lines]
    for name, node in patient.get_plan_curves().items():
        if node.GetAttribute(roles.TITLE_ATTRIBUTE) == name:
            node.SetAttribute(roles.TITLE_ATTRIBUTE, format_line_name(name).lower())


def _migrate_format_0_session(session: Session) -> None:
    """The fit and plan may be of other patients than the atrium, so each goes to the patient that it coincides with."""
    for role in session.get_roles():
        if "/" in role and not session.get_node(role).GetAttribute(roles.ROLE_ATTRIBUTE):
            session.get_node(role).SetAttribute(roles.ROLE_ATTRIBUTE, role)
    old = _pop_parameters(session, _FORMAT_0_KEYS)
    if not old and not any(map(session.get_node, _FORMAT_0_ROLES)):
        return

    patients = {View.ATRIUM: _migrate_format_0_atrium(session, old)}
    if session.get_node(roles.FIT_SURFACE):
        patients[View.FIT] = _migrate_format_0_fit(session, old)
    if session.get_node(roles.PLAN_SURFACE):
        patients[View.PLAN] = _migrate_format_0_plan(session, old)
    for role in _FORMAT_0_ROLES:
        session.set_node(role, None)
    session.patient = patients.get(View(session.view)) or patients[View.ATRIUM]


def _migrate_format_0_atrium(session: Session, old: dict[str, Any]) -> PatientRecord | None:
    from LAShapeModelLib.mrml.shapes import compute_signature
    from LAShapeModelLib.state.ostia import compute_ostia_digest, read_scene_ostia, store_ostia
    from LAShapeModelLib.state.patient_lookup import get_or_create_shape_patient

    shape = session.get_node("shape")
    was_segmented = shape is not None and shape is session.get_node("segmented")
    if was_segmented:
        shape.SetAttribute(roles.ROLE_ATTRIBUTE, roles.SHAPE)
    if shape:
        scan = session.get_node("segmented volume") if was_segmented else None
        patient = get_or_create_shape_patient(session, shape, scan)
    elif model := session.get_node(roles.ATRIUM_SURFACE):
        patient = session.add_patient(model.GetName().removesuffix(" mesh"))
        patient.shape_file = old.get("shape file") or ""
    else:
        volume = session.get_node("volume")
        return session.get_or_create_scan_patient(volume) if volume else None

    _move_nodes_to_patient(session, patient, View.ATRIUM)
    patient.ostia = _convert_ostia(old.get("ostia"))
    patient.detected_rings = old.get("found rings") or {}
    if patient.shape and patient.shape is not patient.get_surface(View.ATRIUM):
        signature = compute_signature(patient.shape)
        patient.shape_signature = patient.detection_shape_signature = patient.saved_shape_signature = signature
    if was_segmented and old.get("clicks") and patient.scan:
        is_unedited = old.get("segmented voxels") == patient.shape_signature[0]
        patient.clicks = SegmentationClicks(**old["clicks"], signature=patient.shape_signature if is_unedited else [])

    ostia = read_scene_ostia(patient)
    store_ostia(patient, ostia)
    if old.get("annotating"):
        patient.study_directory = session.study_directory
        patient.subject_id = old["annotating"]
        patient.saved_ostia_digest = compute_ostia_digest(ostia)
    return patient


def _migrate_format_0_fit(session: Session, old: dict[str, Any]) -> PatientRecord:
    from LAShapeModelLib.state.measurement_rows import convert_measurement_row

    patient = _find_result_patient(session, roles.FIT_SURFACE, "Earlier fit")
    patient.fit_provenance = patient.make_provenance(View.FIT)
    patient.measurements = [convert_measurement_row(row) for row in old["measurements"]]
    patient.fit_summary = FitSummary(cohort=old["measurements"][0]["cohort"])
    _move_nodes_to_patient(session, patient, View.FIT)
    return patient


def _migrate_format_0_plan(session: Session, old: dict[str, Any]) -> PatientRecord:
    from LAShapeModelLib.mrml.markups import SURFACE_SEARCH_TOLERANCE

    patient = _find_result_patient(session, roles.PLAN_SURFACE, "Earlier plan")
    # Only the note records a doubt: "Anatomy: typical. Check the ostia of RSPV, LIPV."
    unsure_veins = old["plan"]["note"].partition("Check the ostia of ")[2].rstrip(".")
    patient.plan_labels = old["plan"]["labels"] | {"doubts": [f"unsure of {unsure_veins}"] if unsure_veins else []}
    patient.plan_note = old["plan"]["note"]
    patient.plan_settings = replace(patient.plan_settings, spacing=old["plan"]["spacing"])
    patient.plan_provenance = patient.make_provenance(View.PLAN)
    patient.plan_lines = [PlanLineRow(name, float(length), check) for name, length, check in old["plan lines"]]
    _move_nodes_to_patient(session, patient, View.PLAN)
    _retitle_plan_curves(patient)
    patient.update_node_names()
    for curve in patient.get_plan_curves().values():
        curve.SetSurfaceConstraintMaximumSearchRadiusTolerance(SURFACE_SEARCH_TOLERANCE)
    return patient


def _find_result_patient(session: Session, role: str, name: str) -> PatientRecord:
    from LAShapeModelLib.mrml.models import get_model_mesh
    from LAShapeModelLib.state.patient_lookup import get_or_create_result_patient

    return get_or_create_result_patient(session, get_model_mesh(session.get_node(role)), name)


def _move_nodes_to_patient(session: Session, patient: PatientRecord, view: View) -> None:
    for role in session.get_roles(f"{view}/"):
        node = session.get_node(role)
        title = _FORMAT_0_TITLES.get(role, role.partition("/")[2])
        if "/carried_" in role:
            title = f"{view} {title.replace('_', ' ')} {node.GetName()}"
        session.set_node(role, None)
        patient.adopt_node(role, node, title)


def _pop_parameters(record: ParameterNodeRecord, keys: tuple[str, ...]) -> dict[str, Any]:
    """Remove those of the `keys` that a record has, and return their values."""
    node = record.get_parameter_node()
    values = {key: json.loads(node.GetParameter(key)) for key in keys if node and node.HasParameter(key)}
    for key in values:
        node.UnsetParameter(key)
    return values
