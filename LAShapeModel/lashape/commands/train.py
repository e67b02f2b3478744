"""The `train` command: from a finished build and its outcomes to a cross-validated, frozen predictor."""

import os
from dataclasses import replace
from pathlib import Path

from lashape.cohort.cohort import Cohort
from lashape.cohort.prediction import select_features, train_predictor
from lashape.cohort.prediction_result import PredictionResult
from lashape.diagnostics import Diagnostic, make_info
from lashape.errors import InputError
from lashape.io.subject_tables import read_subject_table
from lashape.maps.fibrosis import MapSettings
from lashape.options.declaration import command
from lashape.options.train import TrainOptions
from lashape.pipeline.load_atrium import select_paths
from lashape.pipeline.subjects import resolve_subject_ids
from lashape.reports.report_files import require_report_packages
from lashape.runtime.packages import require_packages
from lashape.statistics.covariates import get_default_columns
from lashape.statistics.prediction.table_encoding import OutcomeEncoding
from lashape.statistics.subject_table import SubjectTable
from lashape.storage import predictor_directory
from lashape.storage.build_directory import Build
from lashape.storage.statistics_files import SavedStatistics, find_recorded_table


@command(TrainOptions)
def train(options: TrainOptions) -> PredictionResult:
    """Train a predictor of `outcome` on a build, and cross-validate what shape adds to the baseline.

    `build` is a build's directory, a `Build` or a `Cohort`, and `subjects` a file or a pandas DataFrame. Files are
    written only if there is an `output`. Its subdirectory `predictor` holds no patient data, and may be shared.
    """
    writes_report = options.report and options.output is not None
    require_packages("sklearn", "statsmodels")
    if writes_report:
        require_report_packages()
    options.progress("Reading the build", 0, 1)
    cohort, map_settings, default_source = _load_cohort(options.build)
    source = default_source if options.subjects is None else options.subjects
    table = read_subject_table(cohort.covariates.to_columns() if source is None else source, cohort.ids)
    output = None
    if options.output is not None:
        output = predictor_directory.open_output(options.output, "train", select_paths(source), writes_report)

    patients = table.read_patient_indices() if table.patient_column else cohort.covariates.patients
    excluded_ids = tuple(resolve_subject_ids(options.exclude, cohort.ids, "exclude"))
    cohort = replace(cohort, covariates=replace(cohort.covariates, patients=patients, excluded=excluded_ids))
    encoding = OutcomeEncoding.from_table(table, options.outcome, options.time, options.event)
    if options.horizon is not None and options.time is None:
        raise InputError("prediction.horizon_without_time", "{option.horizon} applies only with {option.time}.")
    features = select_features(cohort, table, options.adjust, options.features)
    result = train_predictor(cohort, table, encoding, features, options.horizon, map_settings, options.progress)
    result = replace(result, diagnostics=[*result.diagnostics, *_suggest_adjustments(table, options)])
    if output is None:
        return result

    with output.open_transaction(options.progress) as draft:
        predictor_directory.save_predictor(draft / predictor_directory.FROZEN_DIRECTORY, result.predictor)
        predictor_directory.write_prediction_tables(draft, result)
        predictor_directory.write_risk_shapes(draft, result.predictor)
        if writes_report:
            from lashape.reports.prediction_report import write_prediction_report

            options.progress("Writing the report", 0, 1)
            write_prediction_report(draft, result)
    sharing_note = make_info(
        "prediction.shareable_directory",
        "To share the predictor, send only {directory}. Unlike {predictions_file}, it holds no patient data.",
        directory=output.directory / predictor_directory.FROZEN_DIRECTORY,
        predictions_file=predictor_directory.PREDICTIONS_FILE,
    )
    return replace(result, diagnostics=[*result.diagnostics, sharing_note], directory=output.directory)


def _load_cohort(source: object) -> tuple[Cohort, MapSettings, Path | None]:
    """Return the cohort in `source`, how its maps were measured, and its subject table if that is known."""
    if isinstance(source, Cohort):
        return source, MapSettings(), None
    if not isinstance(source, Build | str | os.PathLike):
        template = "{option.build} must be a directory, a Build or a Cohort, not a {type_name}."
        raise InputError("options.wrong_type", template, name="build", type_name=type(source).__name__)
    build = Build(source.folder if isinstance(source, Build) else Path(source))
    cohort = build.cohort(SavedStatistics.of(build).covariates)
    return cohort, build.record.map_settings, find_recorded_table(build.folder)


def _suggest_adjustments(table: SubjectTable, options: TrainOptions) -> list[Diagnostic]:
    columns = get_default_columns(table.column_names)[1]
    if options.adjust or not columns:
        return []
    action = "For a clinical baseline, name them in {option.adjust}."
    return [make_info("prediction.size_only_baseline", "The baseline omits {columns}.", action=action, columns=columns)]
