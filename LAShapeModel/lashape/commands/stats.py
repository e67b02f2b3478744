"""The `stats` command: test a finished build against groups and covariates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lashape.cohort.cohort import Cohort, add_size
from lashape.cohort.screening import screen_subjects, update_screening
from lashape.diagnostics import Diagnostic, join_messages, make_info
from lashape.errors import InputError, add_error_source
from lashape.io.subject_tables import read_subject_table
from lashape.maps.burden import Thresholds, find_scar_map_name
from lashape.options.declaration import command
from lashape.options.stats import StatsOptions
from lashape.pipeline.load_atrium import select_paths
from lashape.pipeline.subjects import resolve_subject_ids
from lashape.reports.report_files import list_report_files, require_report_packages
from lashape.statistics.covariates import Covariates
from lashape.statistics.subject_table import SubjectTable
from lashape.storage import statistics_files
from lashape.storage.build_directory import ALIGNED_FILE, Build, get_build_output, write_summary
from lashape.storage.build_summary import BuildSummary
from lashape.storage.build_tables import write_error_table, write_score_table
from lashape.storage.remeasurement import remeasure_maps
from lashape.storage.statistics_files import SavedStatistics

_GIVE_TABLE_ACTION = "Give the subject table in {option.subjects}."


@command(StatsOptions)
def stats(options: StatsOptions) -> SavedStatistics:
    """Test the build in the directory `output`, and replace its tests and its report.

    `subjects` is a file or a pandas DataFrame, and by default the table that was last used. If no columns are selected
    either, the last run's columns are tested again. Exclusions and thresholds apply to this run only.
    """
    options.progress("Reading the build", 0, 1)
    directory = Build(options.output).folder
    if options.report:
        require_report_packages()
    source = statistics_files.find_recorded_table(directory) if options.subjects is None else options.subjects
    table_paths = select_paths(source)
    output = get_build_output(directory, table_paths)
    # The report is removed even if it is not rewritten, because it would show the previous tests.
    outdated_files = [*statistics_files.RESULT_FILES, *list_report_files(directory)]
    with output.open_transaction(options.progress, replaces=outdated_files) as draft:
        build = Build(directory)
        summary, previous = build.record, SavedStatistics.of(build)
        cohort = build.cohort()
        thresholds = _select_thresholds(summary.thresholds, cohort, options)
        cohort = remeasure_maps(build, cohort, thresholds)
        table = read_subject_table(previous.covariates.to_columns() if source is None else source, cohort.ids)
        table = replace(table, derived_columns=add_size(cohort.measurements))
        if source is None:
            with add_error_source(directory):
                covariates = _select_saved_columns(table, previous.covariates, options)
        else:
            covariates = Covariates.from_table(table, *_select_columns(previous.covariates, options))
        excluded_ids = sorted(resolve_subject_ids(options.exclude, cohort.ids, "exclude"))
        cohort = replace(cohort, covariates=replace(covariates, excluded=tuple(excluded_ids)))

        summary = _screen_again(summary, cohort)
        result = statistics_files.write_statistics(draft, cohort, summary.flagged_ids, thresholds, options.progress)
        if not result.findings and (covariates.tested or not result.agreement):
            raise _make_nothing_tested_error(table, covariates, result.diagnostics)
        if thresholds != summary.thresholds:
            write_score_table(draft, cohort, statistics_files.REMEASURED_FILE)
        if not np.array_equal(covariates.patients, previous.covariates.patients):
            curves = statistics_files.recompute_quality_curves(directory, cohort)
            summary = replace(summary, quality={name: {**summary.quality[name], **curves[name]} for name in curves})
        if summary.subjects != build.record.subjects:
            write_error_table(draft, summary)
        if not (directory / ALIGNED_FILE).exists():
            statistics_files.write_cohort_arrays(draft, cohort)
        build_diagnostics = [diagnostic for diagnostic in summary.diagnostics if diagnostic not in previous.diagnostics]
        summary = replace(
            summary,
            comparisons=tuple(record.to_dict() for record in result.comparisons),
            diagnostics=(*build_diagnostics, *result.diagnostics),
        )
        if options.report:
            from lashape.reports.build_report import write_build_report

            write_build_report(build.with_record(summary), options.progress, draft, retested=cohort)
        write_summary(draft, summary, outdated_files)
    if options.subjects is not None:
        statistics_files.record_table_location(directory, next(iter(table_paths), None))
    return replace(result, diagnostics=[*result.diagnostics, *output.describe_backups()])


def _select_thresholds(build_thresholds: Thresholds, cohort: Cohort, options: StatsOptions) -> Thresholds:
    """Return `build_thresholds`, with those replaced that `options` set."""
    thresholds = build_thresholds
    if options.iir_threshold is not None:
        thresholds = replace(thresholds, iir=options.iir_threshold, blood_sd=None)
    if options.blood_sd is not None:
        thresholds = replace(thresholds, blood_sd=options.blood_sd)
    if options.voltage_threshold is not None:
        thresholds = replace(thresholds, voltage_mv=options.voltage_threshold)
    if thresholds != build_thresholds and find_scar_map_name(cohort.maps) is None:
        raise InputError(
            "statistics.no_scar_map",
            "The build has no fibrosis or voltage map to apply a threshold to.",
            action="Run {command.build} with {option.images} or {option.lge}.",
        )
    return thresholds


def _select_columns(
    previous: Covariates, options: StatsOptions
) -> tuple[Sequence[str], Sequence[str] | None, Sequence[str]]:
    """Return `test`, `adjust` and `reference_levels`, completed from the `previous` run unless the table is new."""
    test, adjust, reference_levels = options.test, options.adjust, options.reference_levels
    if options.subjects is not None or not previous.tested:
        return test, adjust, reference_levels
    if not test and adjust is None and not reference_levels:
        tested_columns = [previous.columns[name] for term in previous.tested for name in term]
        adjust = previous.adjusted
        reference_levels = [f"{column.name}={column.levels[0]}" for column in tested_columns if column.levels]
    return test or [":".join(term) for term in previous.tested], adjust, reference_levels


def _select_saved_columns(table: SubjectTable, previous: Covariates, options: StatsOptions) -> Covariates:
    """Select the columns from `table`, which holds those of the `previous` run, and retain the others."""
    try:
        covariates = Covariates.from_table(table, *_select_columns(previous, options))
    except InputError as error:
        template = "The build holds only the columns that it has used."
        summary = InputError("statistics.column_not_saved", template, action=_GIVE_TABLE_ACTION).diagnostic
        raise InputError.from_diagnostic(replace(summary, causes=(error.diagnostic,))) from None
    template = "The columns are those saved with the build."
    notice = make_info("statistics.saved_columns_used", template, action=_GIVE_TABLE_ACTION)
    diagnostics = tuple(dict.fromkeys([*previous.diagnostics, notice])) if previous.columns else ()
    return replace(covariates, columns={**previous.columns, **covariates.columns}, diagnostics=diagnostics)


def _make_nothing_tested_error(
    table: SubjectTable, covariates: Covariates, diagnostics: Sequence[Diagnostic]
) -> InputError:
    if covariates.tested:
        error = table.make_error("statistics.nothing_testable", "Nothing could be tested.")
    else:
        action = "Name the columns to test in {option.test}, and their table in {option.subjects}."
        error = table.make_error("statistics.no_group_column", "There is no testable column `group`.", action=action)
    return InputError.from_diagnostic(replace(error.diagnostic, causes=tuple(diagnostics)))


def _screen_again(summary: BuildSummary, cohort: Cohort) -> BuildSummary:
    """Update the subjects' outlier and repeat-scan diagnostics for the patient links of `cohort`."""
    screening = screen_subjects(cohort)
    subjects = []
    for subject in summary.subjects:
        diagnostics = update_screening(subject.diagnostics, screening[subject.id])
        # The saved shapes are in single precision, so unchanged diagnostics differ in their last digits.
        is_changed = join_messages(diagnostics) != join_messages(subject.diagnostics)
        subjects.append(replace(subject, diagnostics=diagnostics) if is_changed else subject)
    return replace(summary, subjects=tuple(subjects))
