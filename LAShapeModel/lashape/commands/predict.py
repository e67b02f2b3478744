"""The `predict` command: apply a frozen predictor to a study, and validate it if the outcomes are known."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from lashape.cohort.cohort import Cohort, stack_values_by_name
from lashape.cohort.prediction import apply_predictor, check_table, has_outcome
from lashape.cohort.prediction_result import PredictionResult
from lashape.cohort.predictor import Predictor
from lashape.errors import InputError
from lashape.io.subject_tables import read_subject_table
from lashape.model.study_fit import StudyFit
from lashape.options.declaration import command
from lashape.options.predict import PredictOptions
from lashape.pipeline.load_atrium import select_paths
from lashape.pipeline.study_fitting import fit_study, read_study_to_fit
from lashape.reports.report_files import require_report_packages
from lashape.runtime.packages import require_packages
from lashape.statistics.covariates import Covariates
from lashape.storage import predictor_directory


@command(PredictOptions)
def predict(options: PredictOptions) -> PredictionResult:
    """Register each subject of the directory `study` with a frozen predictor's model, and predict its risk.

    `subjects` is a file or a pandas DataFrame, by default the study's own table. If it has the predictor's outcome, the
    result includes the external validation. Files are written only if there is an `output`.
    """
    writes_report = options.report and options.output is not None
    options.progress("Reading the study", 0, 1)
    predictor = _load_predictor(options.predictor)
    study = read_study_to_fit(options.study, options)
    source = study.table_path if options.subjects is None else options.subjects
    table = read_subject_table({} if source is None else source, [subject.id for subject in study.subjects])
    check_table(predictor, table)
    if writes_report:
        require_report_packages()
    if has_outcome(table, predictor.outcome):
        require_packages("sklearn", "statsmodels")
    output = None
    if options.output is not None:
        output = predictor_directory.open_output(options.output, "predict", select_paths(source), writes_report)

    study_fit = fit_study(predictor.model, study, options, predictor.map_settings)
    cohort = _make_cohort(study_fit, Covariates(table.ids, table.read_patient_indices()))
    warnings = {subject_id: subject.warnings for subject_id, subject in study_fit.subjects.items()}
    result = apply_predictor(predictor, cohort, table, warnings)
    if output:
        with output.open_transaction(options.progress) as draft:
            predictor_directory.write_prediction_tables(draft, result)
            if writes_report:
                from lashape.reports.prediction_report import write_prediction_report

                options.progress("Writing the report", 0, 1)
                write_prediction_report(draft, result)
    # A study's own diagnostics may name files, so they are shown but not stored.
    diagnostics = [*result.diagnostics, *study_fit.diagnostics]
    return replace(result, diagnostics=diagnostics, directory=output.directory if output else None)


def _load_predictor(source: object) -> Predictor:
    if isinstance(source, PredictionResult):
        return source.predictor
    if isinstance(source, Predictor):
        return source
    if isinstance(source, str | os.PathLike):
        return predictor_directory.load_predictor(Path(source))
    template = "{option.predictor} must be a directory or the result of {command.train}, not a {type_name}."
    raise InputError("options.wrong_type", template, name="predictor", type_name=type(source).__name__)


def _make_cohort(study_fit: StudyFit, covariates: Covariates) -> Cohort:
    subjects = study_fit.subjects.values()
    return Cohort(
        study_fit.ids,
        study_fit.model,
        np.array([subject.aligned_points for subject in subjects]),
        stack_values_by_name([subject.maps for subject in subjects]),
        stack_values_by_name([subject.measurements for subject in subjects]),
        covariates,
    )
