"""The requests of the commands that work on one patient: their input files, and how their results are loaded.

A result goes to the patient that its request was made for, whoever is current when it arrives.
"""

from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from lashape import Ostia
from lashape.defaults import ATLAS
from lashape.errors import InputError
from lashape.options import COMMANDS
from lashape.toolkit import flip_ras_lps, read_image, read_ostia, read_unedited_plan, split_file_extension, write_ostia
from LAShapeModelLib.controllers.atrium_controller import AtriumController
from LAShapeModelLib.controllers.outline_controller import OutlineController
from LAShapeModelLib.controllers.patient_controller import PatientController
from LAShapeModelLib.controllers.shape_cache import get_read_options
from LAShapeModelLib.controllers.study_controller import StudyController
from LAShapeModelLib.jobs.request import JobRequest
from LAShapeModelLib.jobs.scan_prefetch import get_scan_prefetch
from LAShapeModelLib.mrml.shapes import compute_signature, write_source
from LAShapeModelLib.mrml.volumes import has_reference_geometry, write_volume_in_steps
from LAShapeModelLib.scene import visibility
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.patient_lookup import get_or_create_shape_patient
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.preconditions import NO_ATRIUM, check_result
from LAShapeModelLib.state.records import FitSummary, PlanSettings, SegmentationClicks, ThresholdSettings, View
from LAShapeModelLib.state.session import Session
from LAShapeModelLib.steps import Steps


def make_clicks(seed: Any, inside: Sequence[Any], outside: Sequence[Any]) -> SegmentationClicks:
    """Convert RAS points from any sequence type."""
    return SegmentationClicks(
        None if seed is None else np.asarray(seed, float).tolist(),
        np.asarray(inside, float).reshape(-1, 3).tolist(),
        np.asarray(outside, float).reshape(-1, 3).tolist(),
    )


def prepare_segment(session: Session, request: JobRequest, image: Any, clicks: SegmentationClicks, into: Any) -> None:
    """Complete a request to segment `image`, a volume node or a path, `into` a segmentation node or else a new one."""
    patient = session.find_owner(into) if into else None
    if isinstance(image, str | Path):
        image_path = Path(image).absolute()
    else:
        if into:
            session.find_shape_owner(into, image)
        image_path = request.scratch_directory / "image.nrrd"
        if not get_scan_prefetch().move_file(image, image_path):
            request.input_steps = write_volume_in_steps(image, image_path)
        # A node without a reference geometry takes it from the mask, which must then cover the whole scan.
        request.options["crop"] = into is None or has_reference_geometry(into)
        patient = request.patient = session.get_or_create_scan_patient(image)
        request.display_names[image_path] = patient.name
        visibility.show_patient(session, patient)

    mask_path = request.scratch_directory / "mask.nrrd"
    request.options |= {
        "image": image_path,
        "output": mask_path,
        "seed": None if clicks.seed is None else flip_ras_lps(clicks.seed),
        "inside": [flip_ras_lps(point) for point in clicks.inside],
        "outside": [flip_ras_lps(point) for point in clicks.outside],
    }
    if patient and patient.is_scan_trusted:
        request.options["trust_shapes"] = True

    def load_in_steps() -> Steps[Any]:
        mask = read_image(mask_path)
        yield
        owner = patient or session.add_patient(split_file_extension(image_path)[0])
        target_node = into if into and session.scene.IsNodePresent(into) else None
        node = OutlineController(session, owner).load_mask(mask, clicks, target_node)
        if patient is None:
            visibility.show_patient(session, owner)
        visibility.update_visibility(session)
        yield
        atrium = AtriumController(session, owner)
        yield from atrium.follow_edits_in_steps()
        yield
        if owner == session.patient and node is not into:
            atrium.show(centre_slices=True)
        return node

    request.load_result = load_in_steps


def prepare_landmarks(session: Session, request: JobRequest, study: StudyController) -> None:
    """Complete a request to detect the current patient's ostia."""
    patient = _add_shape(session, request, None)
    shape_signature = patient.shape_signature
    request.options["output"] = request.scratch_directory / "ostia.mrk.json"

    def load_ostia() -> Ostia:
        atrium = AtriumController(session, patient)
        # During a review, the patient's nodes may have been recycled for another subject.
        if patient.is_in_scene and patient.shape_signature == shape_signature:
            atrium.apply_proposals(read_ostia(request.options["output"]))
            patient.detection_shape_signature = shape_signature
            study.save(patient)
        return atrium.ostia

    request.load_result = load_ostia


def prepare_fit(session: Session, request: JobRequest, shape: Any) -> None:
    """Complete a request to fit a model to `shape`, or with None to the current patient."""
    patient = _add_patient_inputs(session, request, shape)
    options = _validate_options(request)
    model_path = None if options.model in (None, ATLAS) else str(Path(options.model).absolute())
    thresholds = _extract_thresholds(options)
    provenance = replace(patient.make_provenance(View.FIT), settings=asdict(thresholds) | {"model": model_path})
    settings_at_request = patient.thresholds, patient.model_path

    def load_fit() -> Steps[Any]:
        if settings_at_request == (patient.thresholds, patient.model_path):  # A later choice in the panel stands.
            patient.thresholds, patient.model_path = thresholds, model_path
        patient.axes = options.axes
        summary = FitSummary(model_path, thresholds.to_threshold_fields(), note=request.summary.partition("\n")[0])
        return PatientController(session, patient).load_fit_in_steps(Path(options.output), provenance, summary)

    request.load_result = load_fit


def prepare_plan(session: Session, request: JobRequest, shape: Any, show: bool) -> None:
    """Complete a request to plan on `shape`, or with None on the current patient. `show` switches the views to it."""
    drawings = request.options.get("carry", ())
    patient = _add_patient_inputs(session, request, shape)
    request.options = asdict(patient.thresholds) | request.options
    options = _validate_options(request)
    settings = PlanSettings(
        list(options.lines),
        options.front or options.distance,
        options.behind or options.distance,
        options.spacing,
        [_get_source_name(drawing) for drawing in drawings],
    )
    thresholds = _extract_thresholds(options)
    provenance = patient.make_plan_provenance(settings, thresholds)
    map_provenance = patient.make_map_provenance(thresholds)
    settings_at_request = patient.plan_settings, patient.thresholds

    def load_in_steps() -> Steps[dict[str, Any]]:
        if settings_at_request == (patient.plan_settings, patient.thresholds):  # A later choice in the panel stands.
            patient.plan_settings, patient.thresholds = settings, thresholds
            patient.set_node(roles.CARRY_SOURCE, next(filter(_is_node, drawings), None))
        patient.are_plan_settings_known = True
        patient.plan_map_provenance = map_provenance
        directory = Path(options.output)
        controller = PatientController(session, patient)
        return controller.load_plan_in_steps(read_unedited_plan(directory), directory, provenance, show)

    request.load_result = load_in_steps


def prepare_plan_maps(session: Session, request: JobRequest) -> None:
    """Complete a request to measure the maps of the current patient's plan again, keeping its curves."""
    request.options |= {"lines": ["isolation"], "report": False, "output": None}
    patient = _add_patient_inputs(session, request, None)
    if diagnostic := check_result(patient, View.PLAN):
        raise InputError.from_diagnostic(diagnostic)
    request.options |= asdict(patient.thresholds)
    map_provenance = patient.make_map_provenance()
    provenance = patient.plan_provenance

    def load_maps() -> None:
        if not provenance.find_changed_inputs(patient.make_provenance(View.PLAN)):
            atrium = read_unedited_plan(request.options["output"]).atrium
            PatientController(session, patient).load_plan_maps(atrium, map_provenance)

    request.load_result = load_maps


def _validate_options(request: JobRequest) -> Any:
    """Return the command's options dataclass, which has the defaults filled in."""
    return COMMANDS[request.command](**request.options)


def _extract_thresholds(options: Any) -> ThresholdSettings:
    return ThresholdSettings(**{field.name: getattr(options, field.name) for field in fields(ThresholdSettings)})


def _add_shape(session: Session, request: JobRequest, shape: Any) -> PatientRecord:
    """Add a shape, by default the current patient's, to the request. Returns its patient, who becomes current."""
    patient = session.patient
    if shape is not None:
        shape = Path(shape).absolute() if isinstance(shape, str | Path) else shape
        compute_signature(shape)  # A missing file must raise before it becomes a patient.
        patient = get_or_create_shape_patient(session, shape)
        visibility.show_patient(session, patient)
    if patient is None or not patient.shape:
        raise InputError.from_diagnostic(NO_ATRIUM)

    if patient.has_mesh or (patient.shape_error and shape is None):
        atrium = AtriumController(session, patient)
        atrium.follow_edits()
        atrium.follow_drags()
    else:  # Only the worker can tell whether it is points or a partial surface.
        patient.shape_signature = compute_signature(patient.shape)
    request.patient = patient
    request.options = get_read_options(session, patient.shape) | request.options
    request.options["shape"] = _write_input(request, patient.shape, "shape", patient.name)
    if patient.is_shape_trusted:
        request.options["trust_shapes"] = True
    return patient


def _add_patient_inputs(session: Session, request: JobRequest, shape: Any) -> PatientRecord:
    """As `_add_shape`, with the ostia, the late-gadolinium scan, the drawings to carry over and the output."""
    patient = _add_shape(session, request, shape)
    options = request.options
    ostia = AtriumController(session, patient).ostia
    if options.get("landmarks"):
        options["landmarks"] = _write_input(request, options["landmarks"], "landmarks")
    elif ostia.get_confirmed_positions() or ostia.absent or patient.subject_id:
        options["landmarks"] = request.scratch_directory / "marked.mrk.json"
        request.display_names[options["landmarks"]] = f"The ostia of {patient.name}"
        write_ostia(options["landmarks"], ostia)

    PatientController(session, patient).follow_lge_edits()
    image = options.get("image") or patient.get_node(roles.LGE)
    if _is_node(image):
        options["image"] = request.scratch_directory / "lge.nrrd"
        request.display_names[options["image"]] = image.GetName()
        request.input_steps = write_volume_in_steps(image, options["image"])

    options["carry"] = [
        _write_input(request, drawing, f"drawn/drawing_{number}")
        for number, drawing in enumerate(options.get("carry", ()), start=1)
    ]
    options.setdefault("case_label", patient.case_label)
    options["output"] = options["output"] or request.scratch_directory / request.command
    return patient


def _write_input(request: JobRequest, source: Any, stem: str, display_name: str = "") -> Path:
    path = write_source(source, request.scratch_directory / stem)
    if _is_node(source):
        request.display_names[path] = display_name or source.GetName()
    return path


def _get_source_name(source: Any) -> str:
    return source.GetName() if _is_node(source) else Path(source).name


def _is_node(source: Any) -> bool:
    return isinstance(source, slicer.vtkMRMLNode)
