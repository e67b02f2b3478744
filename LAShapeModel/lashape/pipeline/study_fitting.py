"""Fitting an existing model to every subject of a study, in parallel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import SimpleITK as sitk

from lashape.errors import InputError
from lashape.io.study import Study, Subject, read_study, require_subjects
from lashape.maps.fibrosis import MapSettings
from lashape.maps.model_segments import add_wall_segments
from lashape.model.atrial_model import AtrialModel
from lashape.model.patient_fit import REPORTED_MODE_COUNT, Fit
from lashape.model.shape_model import ShapeModel
from lashape.model.study_fit import FittedSubject, StudyFit
from lashape.options.fit import StudyInputOptions
from lashape.pipeline.fitting import check_model_networks, fit_source
from lashape.pipeline.load_atrium import ReadSettings, select_paths
from lashape.pipeline.subject_input import find_lge_scans, load_subject_input
from lashape.pipeline.subjects import resolve_subject_ids
from lashape.runtime.atomic import PathLike
from lashape.runtime.cache import ArrayCache
from lashape.runtime.workers import open_subject_executor

# Called on a worker with a subject's ID, its fit, and its mask if it was segmented. It must be picklable.
type FitCallback = Callable[[str, Fit, sitk.Image | None], object]


@dataclass(frozen=True, eq=False)
class _SharedTaskInput:
    """What every subject's task needs. `pca` holds only the modes that a patient's own files report."""

    pca: ShapeModel
    segments: tuple[str, ...]
    series: str | None
    map_settings: MapSettings
    cache: ArrayCache
    on_fit: FitCallback | None


def read_study_to_fit(directory: PathLike, options: StudyInputOptions) -> Study:
    """List the subjects of the study `directory`, of which there must be at least one."""
    landmarks = next(iter(select_paths(options.landmarks)), None)
    if options.landmarks is not None and landmarks is None:
        raise InputError("fit.invalid_landmarks", "For a study, {option.landmarks} must be a directory of ostia files.")
    study = read_study(directory, landmarks, options.exclude, options.seeds)
    require_subjects(study, 1)
    return study


def fit_study(
    model: AtrialModel,
    study: Study,
    options: StudyInputOptions,
    map_settings: MapSettings,
    on_fit: FitCallback | None = None,
    cache_directory: Path | None = None,
) -> StudyFit:
    """Read, segment if necessary, and register each subject exactly as the build of `model` did.

    Args:
        model: The model to fit.
        study: The subjects, from `read_study_to_fit`.
        options: How they are read, and on which workers.
        map_settings: How scar is measured.
        on_fit: Called on the worker with each result, for example to write it.
        cache_directory: Where segmentations are kept, so that a failed run can be resumed. By default nowhere.

    Raises:
        BadSubjects: Some subjects cannot be used. All are tried first.
    """
    ids = [subject.id for subject in study.subjects]
    trusted_ids = resolve_subject_ids(options.trust, ids, "trust", options.exclude)
    lge_paths = find_lge_scans(study, options.images, options.lge)
    shared = _SharedTaskInput(
        add_wall_segments(model).truncate(REPORTED_MODE_COUNT).pca,
        tuple(options.segments),
        options.series,
        map_settings,
        ArrayCache(cache_directory),
        on_fit,
    )
    tasks = {
        subject.id: (subject, lge_paths.get(subject.id), options.trust_shapes or subject.id in trusted_ids, shared)
        for subject in study.subjects
    }
    with open_subject_executor(options.jobs, options.executor, options.scheduler, options.progress) as executor:
        subjects = executor.map_subjects("Fitting the subjects", _fit_subject, tasks)
    return StudyFit(model, subjects, (*study.diagnostics, *check_model_networks(model)))


def _fit_subject(subject: Subject, lge_path: Path | None, trust: bool, shared: _SharedTaskInput) -> FittedSubject:
    model = AtrialModel(shared.pca)
    subject_input = load_subject_input(subject, lge_path, shared.segments, shared.series, trust, shared.cache)
    source = replace(subject_input.source, map_settings=shared.map_settings)
    fit = fit_source(model, source, ReadSettings.for_model(model.settings, trust))
    if shared.on_fit:
        shared.on_fit(subject.id, fit, subject_input.mask)
    return FittedSubject.from_fit(fit)
