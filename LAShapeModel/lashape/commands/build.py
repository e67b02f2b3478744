"""The `build` command: from a study directory to a shape model, its errors, its statistics and its report."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from lashape.anatomy.pose import MAX_POSE_ANGLE_DEGREES, compute_rotation_degrees
from lashape.cohort.method_quality import MethodQuality, prefetch_baseline
from lashape.cohort.registered_cohort import RegisteredCohort, register_members
from lashape.cohort.registrar import Registrar
from lashape.defaults import MIN_SUBJECT_COUNT
from lashape.diagnostics import Diagnostic, make_info, make_warning
from lashape.errors import InputError
from lashape.io.study import Study, read_study, require_subjects
from lashape.io.subject_tables import read_subjects
from lashape.maps.burden import IIR
from lashape.maps.model_segments import get_template_label_arrays
from lashape.model.atrial_model import MODEL_FILE_NAME
from lashape.options.build import BuildOptions
from lashape.options.declaration import command
from lashape.pipeline.build_fingerprint import compute_build_fingerprint, is_build_current, record_build_fingerprint
from lashape.pipeline.cohort_settings import make_model_settings, make_subject_settings, resolve_reference_id
from lashape.pipeline.load_atrium import select_paths
from lashape.pipeline.subject_input import find_lge_scans
from lashape.pipeline.subjects import prepare_subject
from lashape.pipeline.surface_maps import get_map_settings
from lashape.reports.report_files import require_report_packages
from lashape.runtime.atomic import check_inputs_preserved
from lashape.runtime.cache import ArrayCache
from lashape.runtime.workers import open_subject_executor
from lashape.statistics.covariates import Covariates
from lashape.storage import build_directory, build_tables
from lashape.storage.build_directory import Build
from lashape.storage.build_summary import BuildSummary
from lashape.storage.file_names import REPORT_FILE
from lashape.storage.map_tables import write_cohort_map_tables
from lashape.storage.output import ManagedOutput
from lashape.storage.statistics_files import record_table_location, write_cohort_arrays, write_statistics

SYNTHETIC_MARKER = "SYNTHETIC.txt"


@command(BuildOptions)
def build(options: BuildOptions) -> Build:
    """Build a shape model of the directory `study`, and write it to the directory `output`.

    Subjects run on `executor` if one is given: any `concurrent.futures` executor whose workers see the same files.
    """
    options.progress("Reading the study", 0, 1)
    study = read_study(options.study, options.landmarks, options.exclude, options.seeds)
    require_subjects(study, MIN_SUBJECT_COUNT)
    covariates = _load_covariates(study, options)
    if options.report:
        require_report_packages()
    output = _open_output(study, options)
    is_synthetic = (study.directory / SYNTHETIC_MARKER).exists()
    lge_scans = find_lge_scans(study, options.images, options.lge)
    fingerprint = compute_build_fingerprint(study, lge_scans, options, is_synthetic)
    with output.acquire_lock():
        is_current = is_build_current(output.directory, fingerprint)
    if is_current:
        record_table_location(output.directory, study.table_path)
        return Build(output.directory, study.diagnostics)

    cache = ArrayCache(build_directory.get_cache_directory(options.output))
    with (
        output.open_transaction(options.progress) as draft,
        open_subject_executor(options.jobs, options.executor, options.scheduler, options.progress) as executor,
    ):
        registrar = Registrar(executor, cache)
        cohort = _register_study(study, lge_scans, is_synthetic, covariates, options, registrar, draft)
        summary = _write_results(draft, cohort, cohort.compute_quality(registrar), options)
        del cohort  # Frees the shapes of a large cohort. The report reads what it needs from the files.
        build_directory.write_summary(draft, summary)
        if options.report:
            from lashape.reports.build_report import write_build_report

            write_build_report(Build(draft), options.progress, executor=executor.local_pool)
            build_directory.write_summary(draft, summary)
        cache.evict_all_except(registrar.used_cache_keys)
    record_table_location(output.directory, study.table_path)
    record_build_fingerprint(output.directory, fingerprint)
    return Build(output.directory, [*study.diagnostics, *_describe_backups(output)])


def _load_covariates(study: Study, options: BuildOptions) -> Covariates:
    ids = [subject.id for subject in study.subjects]
    if study.table_path:
        return read_subjects(study.table_path, ids, options.test, options.adjust, options.reference_levels)
    if options.test or [name for name in options.adjust or () if name.casefold() != "none"]:
        raise InputError(
            "study.no_subject_table",
            "{directory} has no subjects.csv, so there are no columns to test or adjust for.",
            action="Add the table, or leave out {option.test} and {option.adjust}.",
            directory=study.directory,
        )
    return Covariates.none(ids)


def _open_output(study: Study, options: BuildOptions) -> ManagedOutput:
    """Return the build's output, after checking that writing it would replace no input and no file of the user's."""
    inputs = select_paths(options.seeds, study.table_path)
    for subject in study.subjects:
        inputs += select_paths(subject.path, subject.ostia, subject.correction_path)
    check_inputs_preserved([Path(options.output, name) for name in build_directory.PER_SUBJECT_DIRECTORIES], inputs)
    output = build_directory.get_build_output(options.output, inputs)
    skipped_files = () if options.report else (REPORT_FILE,)
    output.check_writable(name for name in build_directory.TOP_LEVEL_FILES if name not in skipped_files)
    return output


def _register_study(
    study: Study,
    lge_scans: Mapping[str, Path],
    is_synthetic: bool,
    covariates: Covariates,
    options: BuildOptions,
    registrar: Registrar,
    draft: Path,
) -> RegisteredCohort:
    """Prepare and register every subject, and write the per-subject files into `draft`."""
    ids = [subject.id for subject in study.subjects]
    settings = make_subject_settings(options, ids, options.exclude, options.series)
    reference = resolve_reference_id(options, ids)
    arguments = {
        subject.id: (subject, lge_scans.get(subject.id), settings[subject.id], registrar.cache, draft)
        for subject in study.subjects
    }
    prepared = registrar.workers.map_subjects("Reading shapes and finding the veins", prepare_subject, arguments)
    registrar.used_cache_keys.update(key for subject in prepared.values() for key in subject.cache_keys)
    members, model_settings = [subject.member for subject in prepared.values()], make_model_settings(options)
    with prefetch_baseline(registrar, members, model_settings):
        return register_members(
            registrar,
            members,
            model_settings,
            covariates,
            reference=reference,
            name=options.cohort_name,
            synthetic=is_synthetic,
            make_result_callback=lambda model: partial(
                build_directory.write_registered, draft, get_template_label_arrays(model)
            ),
        )


def _write_results(
    draft: Path, cohort: RegisteredCohort, quality: dict[str, MethodQuality], options: BuildOptions
) -> BuildSummary:
    """Write the model, the tables and the tests into `draft`, and return the build's summary."""
    summary = BuildSummary.from_cohort(cohort, quality, get_map_settings(options))
    cohort.model.save(draft / MODEL_FILE_NAME)
    build_tables.write_error_table(draft, summary)
    build_tables.write_score_table(draft, cohort)
    write_cohort_map_tables(draft, cohort, summary.map_settings)
    write_cohort_arrays(draft, cohort, quality)
    statistics = write_statistics(draft, cohort, summary.flagged_ids, summary.thresholds, options.progress)
    return replace(
        summary,
        comparisons=tuple(comparison.to_dict() for comparison in statistics.comparisons),
        diagnostics=(*_collect_cohort_warnings(cohort, options), *statistics.diagnostics),
    )


def _collect_cohort_warnings(cohort: RegisteredCohort, options: BuildOptions) -> list[Diagnostic]:
    warnings = []
    rotated_ids = [
        subject_id
        for subject_id, member in cohort.members.items()
        if compute_rotation_degrees(member.pose) >= MAX_POSE_ANGLE_DEGREES
    ]
    if rotated_ids:
        template = "No extents for {ids}: the header's axes are far from the patient's."
        warnings.append(make_warning("build.extents_withheld", template, ids=rotated_ids))
    if options.images or options.lge:
        is_measured = np.isfinite(cohort.maps[IIR]).any(1) if IIR in cohort.maps else np.zeros(len(cohort.ids), bool)
        if not is_measured.all():
            template = "No fibrosis for {ids}: they have no scan."
            warnings.append(make_warning("build.missing_lge_scans", template, ids=np.array(cohort.ids)[~is_measured]))
    return warnings


def _describe_backups(output: ManagedOutput) -> list[Diagnostic]:
    diagnostics = output.describe_backups()
    if any(name.startswith(("segmented/", "proposed_ostia/")) for name in output.backup_names):
        action = "Put a corrected mask in the study's directory `corrected`, and corrected ostia beside the shape."
        diagnostics.append(make_info("build.edits_not_used", "Edits in a build's output are not read.", action=action))
    return diagnostics
