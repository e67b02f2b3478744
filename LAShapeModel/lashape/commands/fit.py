"""`fit`: apply a model to one patient's scan, shape or surface points, or to every subject of a study."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.summary import compute_fingerprint
from lashape.errors import InputError, add_error_source
from lashape.io.markups import Markup
from lashape.io.masks import is_mask
from lashape.io.shapes import Shape, get_shape_name, load_shape
from lashape.io.study import is_study_directory
from lashape.maps.burden import Thresholds
from lashape.maps.model_segments import get_model_segments
from lashape.model.atrial_model import AtrialModel
from lashape.model.patient_fit import Fit
from lashape.model.study_fit import FittedSubject, StudyFit
from lashape.options.declaration import command, get_declared_options
from lashape.options.fit import FitOptions
from lashape.pipeline.drawings import carry_drawings, read_drawings, write_drawings
from lashape.pipeline.fitting import fit_atrium, fit_source, fit_surface_points
from lashape.pipeline.load_atrium import AtriumSource, ReadSettings, is_surface, select_paths
from lashape.pipeline.patient import find_ostia_input, read_source
from lashape.pipeline.study_fitting import fit_study, read_study_to_fit
from lashape.pipeline.subject_input import segment_scan
from lashape.pipeline.surface_maps import get_map_settings, get_thresholds
from lashape.pipeline.surface_points import read_surface_points
from lashape.runtime.atomic import write_text
from lashape.runtime.cache import ArrayCache
from lashape.runtime.packages import require_packages
from lashape.runtime.threads import run_with_prefetch
from lashape.storage.build_directory import SUMMARY_FILE
from lashape.storage.file_names import REPORT_FILE, SCORES_FILE
from lashape.storage.fit_directory import SUBJECTS_DIRECTORY, write_patient_fit, write_scores
from lashape.storage.manifest import STATE_DIRECTORY
from lashape.storage.map_tables import write_study_gaps
from lashape.storage.output import ManagedOutput

_STEP_COUNT = 4
# The ID in one patient's scores.csv. The input's file name could identify the patient.
_PATIENT_ID = "patient"
# Stands in for a patient's fingerprint, so that a study's output is not mixed with one patient's plan.
_STUDY_FINGERPRINT = "study"
_PATIENT_ONLY_OPTIONS = ("seed", "image", "axes", "reflect", "partial", "case_label")
_STUDY_ONLY_OPTIONS = ("seeds", "images", "exclude", "trust")
_SCAN_ONLY_OPTIONS = ("seed", "lge")
_SHAPE_ONLY_OPTIONS = ("segments", "axes")


@dataclass(frozen=True, eq=False)
class _PatientWriter:
    """Writes one patient's files. `drawings` are markups on the model's mean, by output file name."""

    drawings: Mapping[str, Sequence[Markup]]
    thresholds: Thresholds
    has_report: bool
    case_label: str

    def write_files(self, directory: Path, result: Fit, mask: sitk.Image | None, report_name: str) -> None:
        write_patient_fit(directory, result, mask, self.thresholds)
        write_drawings(directory, carry_drawings(self.drawings, result.model.mean.wall, result.correspondence))
        if self.has_report:
            from lashape.reports.fit_report import render_fit_report

            write_text(directory / report_name, render_fit_report(result, self.thresholds, self.case_label))

    def write_subject(self, root: Path, subject_id: str, result: Fit, mask: sitk.Image | None) -> None:
        replace(self, case_label=subject_id).write_files(
            root / SUBJECTS_DIRECTORY / subject_id, result, mask, REPORT_FILE
        )


@command(FitOptions)
def fit(options: FitOptions) -> Fit | StudyFit:
    """Fit a model, by default the atlas, to one patient or to a study.

    One patient is a scan, a mask, a mesh, an `Atrium` or (n, 3) surface points in LPS mm, and gives a `Fit`. A mesh
    that lacks much of its surface counts as points. A study directory is read as by `build`, and gives a `StudyFit`.
    Files are written only if there is an `output`.
    """
    options.progress("Reading the shape", 0, _STEP_COUNT)
    model = AtrialModel.load(options.model)
    drawings = read_drawings(options.carry, model.mean.wall)
    writer = _PatientWriter(drawings, get_thresholds(options), options.report, options.case_label)
    output_directory = None if options.output is None else Path(options.output)
    if output_directory and (output_directory / SUMMARY_FILE).exists():
        raise InputError(
            "fit.output_holds_build",
            "{directory} holds a build, whose files a fit would replace.",
            action="Choose another {option.output}.",
            directory=output_directory,
        )
    if output_directory and options.report:
        require_packages("jinja2")
    for path in select_paths(options.shape):
        if is_study_directory(path):
            return _run_for_study(model, path, output_directory, writer, options)
    return _run_for_patient(model, output_directory, writer, options)


def _run_for_study(
    model: AtrialModel, directory: Path, output_directory: Path | None, writer: _PatientWriter, options: FitOptions
) -> StudyFit:
    _reject_options(options, _PATIENT_ONLY_OPTIONS, "a study")
    study = read_study_to_fit(directory, options)
    map_settings = get_map_settings(options)
    if output_directory is None:
        return fit_study(model, study, options, map_settings)
    inputs = select_paths(options.seeds, study.table_path, *options.carry)
    for subject in study.subjects:
        inputs += select_paths(subject.path, subject.ostia, subject.correction_path)
    output = ManagedOutput(output_directory, "fit", subject=_STUDY_FINGERPRINT, inputs=inputs)
    output.check_writable([SCORES_FILE, *([REPORT_FILE] if options.report else [])])
    cache_directory = output.directory / STATE_DIRECTORY / "fit_cache"
    with output.open_transaction(options.progress) as draft:
        result = fit_study(model, study, options, map_settings, partial(writer.write_subject, draft), cache_directory)
        write_scores(draft, result)
        write_study_gaps(draft, {name: own.measurements for name, own in result.subjects.items()}, map_settings)
        if options.report:
            from lashape.reports.fit_report import render_study_fit_report

            write_text(draft / REPORT_FILE, render_study_fit_report(result))
    shutil.rmtree(cache_directory, ignore_errors=True)  # It is needed only to resume a failed run.
    return result


def _run_for_patient(
    model: AtrialModel, output_directory: Path | None, writer: _PatientWriter, options: FitOptions
) -> Fit:
    _reject_options(options, _STUDY_ONLY_OPTIONS, "one patient")

    def prefetch() -> None:
        model.settings.method.prefetch(model.template)
        get_model_segments(model)
        if output_directory and options.report:
            import_module("lashape.reports.fit_report")

    result, mask = run_with_prefetch(partial(_fit_patient, model, options), prefetch)
    options.progress("Writing the results", 3, _STEP_COUNT)
    if output_directory:
        inputs = select_paths(options.shape, find_ostia_input(options.shape, options), options.image, *options.carry)
        fingerprint = compute_fingerprint(result.correspondence.subject)
        output = ManagedOutput(output_directory, "fit", subject=fingerprint, inputs=inputs)
        with output.open_transaction(options.progress) as draft:
            writer.write_files(draft, result, mask, output.get_unique_name(REPORT_FILE))
            write_scores(draft, StudyFit(model, {_PATIENT_ID: FittedSubject.from_fit(result)}))
    return result


def _fit_patient(model: AtrialModel, options: FitOptions) -> tuple[Fit, sitk.Image | None]:
    """Return the fit, and our mask if the input is a scan."""
    shape, thresholds = options.shape, get_thresholds(options)
    if isinstance(shape, Atrium):
        options.progress("Registering", 2, _STEP_COUNT)
        return fit_atrium(model, shape, thresholds), None
    if (points := read_surface_points(shape, options)) is not None:
        options.progress("Fitting the points", 1, _STEP_COUNT)
        with add_error_source("The points" if isinstance(shape, np.ndarray) else get_shape_name(shape)):
            return fit_surface_points(model, points, options.noise, options.trust_shapes, thresholds), None

    source, mask = _read_or_segment(shape, options)
    options.progress("Finding the veins and registering", 1, _STEP_COUNT)
    settings = ReadSettings.for_model(model.settings, options.trust_shapes)
    if options.landmarks is not None:  # Ostia named for this fit apply even if the model was built blind.
        settings = replace(settings, follow_ostia=model.settings.method.uses_anatomy)
    return fit_source(model, source, settings), mask


def _read_or_segment(shape: Shape, options: FitOptions) -> tuple[AtriumSource, sitk.Image | None]:
    image = None if is_surface(shape) else load_shape(shape, options.series, tuple(options.segments))
    if not isinstance(image, sitk.Image) or is_mask(image):
        _reject_options(options, _SCAN_ONLY_OPTIONS, "a mask or a mesh")
        return read_source(shape, options), None
    _reject_options(options, _SHAPE_ONLY_OPTIONS, "a scan")
    seed = None if options.seed is None else tuple(np.asarray(options.seed).tolist())
    segmented = segment_scan(image, get_shape_name(shape), seed, options.trust_shapes, ArrayCache(), options.progress)
    source = replace(segmented.source, map_settings=get_map_settings(options))
    source = source.with_ostia(find_ostia_input(shape, options))
    source = source.with_scan(image if options.lge and options.image is None else options.image, options.series)
    return source.reflect() if options.reflect else source, segmented.mask


def _reject_options(options: FitOptions, names: Iterable[str], input_kind: str) -> None:
    """Raise `InputError` if any of the options `names`, which do not apply to `input_kind`, was set."""
    for name in names:
        if getattr(options, name) != get_declared_options(FitOptions)[name].default:
            template = "{option." + name + "} does not apply to {input_kind}."
            raise InputError("fit.inapplicable_option", template, action="Omit it.", name=name, input_kind=input_kind)
