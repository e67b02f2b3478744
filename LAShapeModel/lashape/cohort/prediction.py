"""Training of an outcome predictor on a cohort, and its application to and validation on another."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lashape.anatomy.measurements import MEASUREMENT_NAMES
from lashape.cohort.cohort import SIZE, VOLUME, Cohort, add_size
from lashape.cohort.prediction_result import Evaluation, PredictionResult
from lashape.cohort.predictor import FeatureSelection, Predictor, SampleSize
from lashape.cohort.screening import group_repeat_scans
from lashape.diagnostics import Diagnostic, make_info, make_warning
from lashape.errors import InputError
from lashape.maps.fibrosis import MapSettings
from lashape.model.atrial_model import TEMPLATE_PREFIX, AtrialModel
from lashape.runtime.progress import ProgressCallback, ignore_progress
from lashape.statistics.covariates import select_adjusted_columns
from lashape.statistics.prediction.cross_validation import FOLD_COUNT, cross_validate
from lashape.statistics.prediction.features import MIN_MEASURED_FRACTION, PredictorInputs
from lashape.statistics.prediction.metrics import evaluate_risks
from lashape.statistics.prediction.outcome import ClinicalOutcome
from lashape.statistics.prediction.risk_model import RiskModel
from lashape.statistics.prediction.table_encoding import CovariateEncoding, OutcomeEncoding
from lashape.statistics.subject_table import SubjectTable, abbreviate_ids, match_column_names

# Each fold needs a patient with an event, and for a binary outcome one without.
MIN_EVENT_COUNT = FOLD_COUNT
# The conventional minimum for developing a prediction model, here per effective parameter.
_EVENTS_PER_PARAMETER = 10
# The conventional minimum for a precise external validation.
_MIN_VALIDATION_EVENT_COUNT = 100
# The frozen shape model keeps one mode per this many subjects, up to a maximum. A full-rank model would span every
# training shape exactly, and so reveal whether a given patient was among them.
_SUBJECTS_PER_FROZEN_MODE = 5
_MAX_FROZEN_MODE_COUNT = 10
# The low-risk and high-risk shapes lie this many standard deviations from the mean of the added linear predictor.
_RISK_SHAPE_SD = 2
_HORIZON_SIGNIFICANT_DIGITS = 3


def select_features(
    cohort: Cohort, table: SubjectTable, adjust: Sequence[str], groups: Collection[str]
) -> FeatureSelection:
    """Select the inputs of a predictor, without reference to the outcome.

    Args:
        cohort: The training subjects.
        table: Their subject table.
        adjust: The columns of `table`, or measurements, that the baseline holds besides size.
        groups: Any of "shape", "measurements" and "maps". A map that too few subjects have is skipped.
    """
    table = replace(table, derived_columns=add_size(cohort.measurements))
    names = [name for name in select_adjusted_columns(table, adjust) if name != SIZE or name in table.column_names]
    measurement_names = [name for name in MEASUREMENT_NAMES if name in cohort.measurements and name != VOLUME]
    map_names = [
        name for name, values in cohort.maps.items() if (np.isfinite(values).mean(0) >= MIN_MEASURED_FRACTION).any()
    ]
    features = FeatureSelection(
        tuple(CovariateEncoding.from_table(table, name) for name in names),
        "shape" in groups,
        tuple(name for name in measurement_names if "measurements" in groups and name not in names),
        tuple(map_names if "maps" in groups else ()),
    )
    if not (features.uses_shape or features.measurement_names or features.map_names):
        raise InputError(
            "prediction.no_features",
            "The build has none of the selected features for at least {min_fraction:.0%} of its subjects.",
            action="Select others in {option.features}.",
            min_fraction=MIN_MEASURED_FRACTION,
        )
    return features


def train_predictor(
    cohort: Cohort,
    table: SubjectTable,
    encoding: OutcomeEncoding,
    features: FeatureSelection,
    horizon: float | None = None,
    map_settings: MapSettings | None = None,
    progress: ProgressCallback = ignore_progress,
) -> PredictionResult:
    """Cross-validate the baseline and shape models, and then fit both to all subjects.

    Args:
        cohort: The training subjects, with their patient links and exclusions in `covariates`.
        table: Their subject table.
        encoding: The outcome's columns.
        features: The inputs.
        horizon: For a censored outcome, the time by which the risk applies. By default it is the median follow-up.
        map_settings: How the scar of `cohort` was measured, if not with the defaults.
        progress: Called before each fold.

    Raises:
        InputError: If there are too few events, or the outcome is also an input.
    """
    _check_outcome_is_no_input(encoding, features)
    inputs = features.extract_inputs(cohort, table)
    events, times = encoding.read_events(table), encoding.read_times(table)
    omissions = {
        "are excluded": ~cohort.covariates.is_included,
        "extend beyond their scan": cohort.is_truncated,
        "have no outcome": np.isnan(events if times is None else events + times),
        "lack a baseline covariate": np.isnan(inputs.baseline).any(1),
    }
    is_used, diagnostics = _apply_omissions(cohort.ids, omissions)
    inputs = inputs.select(is_used)
    patients, groups = cohort.covariates.patients[is_used], group_repeat_scans(cohort)[is_used]
    outcome = ClinicalOutcome(events[is_used] == 1, None if times is None else times[is_used])
    _check_event_count(outcome, groups)
    if outcome.times is not None:
        horizon = _select_horizon(outcome.events, outcome.times, groups, horizon)
        outcome = replace(outcome, horizon=horizon)

    baseline_risks, risks = cross_validate(inputs, outcome, groups, progress=progress)
    evaluation = _evaluate(baseline_risks, risks, outcome, patients, groups)
    shape_model = RiskModel.fit(inputs, outcome, groups)
    low_limit, high_limit = np.quantile(risks, [1 / 3, 2 / 3]).tolist()
    predictor = Predictor(
        model=_freeze_shape_model(cohort.model, len(cohort.ids)),
        outcome=encoding,
        horizon=horizon,
        features=features,
        baseline_model=RiskModel.fit(PredictorInputs(inputs.baseline), outcome, groups),
        shape_model=shape_model,
        risk_group_limits=(low_limit, high_limit),
        risk_displacement=_compute_risk_displacement(cohort.shapes, is_used, inputs, shape_model),
        map_settings=map_settings or MapSettings(),
        training_size=evaluation.sample_size,
        training_performance=evaluation.rows,
    )
    diagnostics += _describe_training(predictor, len(set(groups.tolist())))
    ids = tuple(np.array(cohort.ids)[is_used].tolist())
    return PredictionResult(predictor, True, ids, risks, baseline_risks, evaluation, diagnostics, {})


def apply_predictor(
    predictor: Predictor, cohort: Cohort, table: SubjectTable, fit_diagnostics: Mapping[str, Sequence[Diagnostic]]
) -> PredictionResult:
    """Predict the risks of new subjects, and validate them if `table` holds the outcome.

    Args:
        predictor: The frozen predictor.
        cohort: The subjects, registered with `predictor.model`.
        table: Their subject table.
        fit_diagnostics: The warnings from each subject's registration, by ID.

    Raises:
        InputError: If no subject has all inputs.
    """
    baseline_risks, risks, input_diagnostics = predictor.predict_risks(predictor.features.extract_inputs(cohort, table))
    if np.isnan(risks).all():
        error = InputError(
            "prediction.no_complete_subject",
            "No subject has all of the predictor's inputs.",
            action="For a fibrosis map, give the scans with {option.images} or {option.lge}.",
        )
        raise InputError.from_diagnostic(replace(error.diagnostic, causes=tuple(input_diagnostics[0])))
    subject_diagnostics = {
        subject_id: (*own_diagnostics, *fit_diagnostics.get(subject_id, ()))
        for subject_id, own_diagnostics in zip(cohort.ids, input_diagnostics, strict=True)
    }
    evaluation, diagnostics = _validate(predictor, cohort, table, baseline_risks, risks)
    return PredictionResult(
        predictor, False, cohort.ids, risks, baseline_risks, evaluation, diagnostics, subject_diagnostics
    )


def check_table(predictor: Predictor, table: SubjectTable) -> None:
    """Raise `InputError` unless `table` has valid values of what `predictor` reads. Call it before registering."""
    covariates = [covariate for covariate in predictor.features.covariates if not covariate.is_derived]
    if missing_names := [own.name for own in covariates if not match_column_names(table.column_names, own.name)]:
        raise table.make_error(
            "prediction.missing_columns",
            "The predictor needs these columns: {columns}.",
            action="Give a subject table with them in {option.subjects}.",
            columns=missing_names,
        )
    for covariate in covariates:
        covariate.encode(table)
    if has_outcome(table, predictor.outcome):
        predictor.outcome.read_events(table)
        predictor.outcome.read_times(table)


def has_outcome(table: SubjectTable, encoding: OutcomeEncoding) -> bool:
    """Return whether `table` has the outcome column of `encoding`."""
    return bool(match_column_names(table.column_names, encoding.column))


def _validate(
    predictor: Predictor, cohort: Cohort, table: SubjectTable, baseline_risks: np.ndarray, risks: np.ndarray
) -> tuple[Evaluation | None, list[Diagnostic]]:
    encoding = predictor.outcome
    if not has_outcome(table, encoding):
        template = "The risks were not validated, because no subject table has the column {column!r}."
        return None, [make_info("prediction.no_outcomes", template, column=encoding.column)]
    events, times = encoding.read_events(table), encoding.read_times(table)
    omissions = {
        "have no risk": np.isnan(risks),
        "have no outcome": np.isnan(events if times is None else events + times),
    }
    is_used, diagnostics = _apply_omissions(cohort.ids, omissions)
    outcome = ClinicalOutcome(events == 1, times, predictor.horizon or math.inf).select(is_used)
    patients, groups = cohort.covariates.patients[is_used], group_repeat_scans(cohort)[is_used]
    event_count = _count_limiting_events(outcome, patients)
    if event_count < _MIN_VALIDATION_EVENT_COUNT:
        template = (
            "There are too few events for a precise validation: {event_count}, where {min_count} are recommended."
        )
        diagnostics.append(
            make_warning(
                "prediction.few_events", template, event_count=event_count, min_count=_MIN_VALIDATION_EVENT_COUNT
            )
        )
    if not event_count:
        return None, diagnostics
    return _evaluate(baseline_risks[is_used], risks[is_used], outcome, patients, groups), diagnostics


def _evaluate(
    baseline_risks: np.ndarray, risks: np.ndarray, outcome: ClinicalOutcome, patients: np.ndarray, groups: np.ndarray
) -> Evaluation:
    counts = (len(np.unique(patients[mask])) for mask in (slice(None), outcome.events, ~outcome.events))
    rows = evaluate_risks(baseline_risks, risks, outcome, patients, groups)
    return Evaluation(baseline_risks, risks, outcome, patients, SampleSize(len(patients), *counts), rows)


def _apply_omissions(ids: Sequence[str], omissions: Mapping[str, np.ndarray]) -> tuple[np.ndarray, list[Diagnostic]]:
    """Return the (S,) mask of the subjects in none of `omissions`, and a diagnostic for each reason that applies."""
    is_used = np.ones(len(ids), bool)
    diagnostics = []
    for reason, mask in omissions.items():
        if omitted_ids := np.array(ids)[mask & is_used].tolist():
            diagnostics.append(
                make_warning(
                    "prediction.subjects_omitted",
                    "The analysis omits {count} of {subject_count} subjects: those that {reason}.",
                    action="They are: {ids}.",
                    count=len(omitted_ids),
                    subject_count=len(ids),
                    reason=reason,
                    ids=abbreviate_ids(omitted_ids),
                )
            )
        is_used &= ~mask
    return is_used, diagnostics


def _check_outcome_is_no_input(encoding: OutcomeEncoding, features: FeatureSelection) -> None:
    names = [encoding.column, encoding.time_column, *(covariate.name for covariate in features.covariates)]
    if repeated_names := [name for name in names[:2] if names.count(name) > 1]:
        raise InputError(
            "prediction.outcome_as_input",
            "Column {column!r} is part of the outcome, and cannot be used twice.",
            action="Select different columns in {option.outcome}, {option.time} and {option.adjust}.",
            column=repeated_names[0],
        )


def _count_limiting_events(outcome: ClinicalOutcome, groups: np.ndarray) -> int:
    """Count the groups with an event, or for a binary outcome those in the rarer class."""
    masks = [outcome.events, ~outcome.events] if outcome.times is None else [outcome.events]
    return min(len(np.unique(groups[mask])) for mask in masks)


def _check_event_count(outcome: ClinicalOutcome, groups: np.ndarray) -> None:
    if (event_count := _count_limiting_events(outcome, groups)) < MIN_EVENT_COUNT:
        raise InputError(
            "prediction.too_few_events",
            "There are too few events: cross-validation needs {min_count} independent patients with the event, and as "
            "many without it unless times are given, but has {event_count}.",
            action="Add patients. Linked and suspected repeat scans count as one patient.",
            event_count=event_count,
            min_count=MIN_EVENT_COUNT,
        )


def _select_horizon(events: np.ndarray, times: np.ndarray, groups: np.ndarray, horizon: float | None) -> float:
    """Validate `horizon`, or choose the median follow-up. Every training fold must have an event by then."""
    first_event_times = [times[events & (groups == group)].min() for group in np.unique(groups[events])]
    min_horizon, max_horizon = float(np.sort(first_event_times)[MIN_EVENT_COUNT - 1]), float(times.max())
    if horizon is None:
        rounded_median = float(f"{np.median(times):.{_HORIZON_SIGNIFICANT_DIGITS}g}")
        return float(np.clip(rounded_median, min_horizon, max_horizon))
    if not min_horizon <= horizon <= max_horizon:
        raise InputError(
            "prediction.horizon_out_of_range",
            "{option.horizon} is {horizon:g}, but the data supports {min_horizon:g} to {max_horizon:g}.",
            action="Give it in the unit of the time column.",
            horizon=horizon,
            min_horizon=min_horizon,
            max_horizon=max_horizon,
        )
    return horizon


def _describe_training(predictor: Predictor, group_count: int) -> list[Diagnostic]:
    size = predictor.training_size
    diagnostics = []
    event_count = size.events if predictor.horizon is not None else min(size.events, size.non_events)
    parameter_count = predictor.shape_model.effective_parameter_count
    # The intercept, or the baseline hazard, is one more parameter.
    if event_count < (min_count := math.ceil(_EVENTS_PER_PARAMETER * (parameter_count + 1))):
        diagnostics.append(
            make_warning(
                "prediction.few_events",
                "There are too few events for a stable model: {event_count}, where {min_count} are recommended for "
                "{parameter_count:.1f} effective parameters and the intercept. Treat it as exploratory.",
                event_count=event_count,
                min_count=min_count,
                parameter_count=parameter_count,
            )
        )
    if group_count < size.patients:
        diagnostics.append(
            make_warning(
                "prediction.suspected_repeat_scans",
                "Suspected repeat scans were kept in one fold, so {patient_count} patients form {group_count} groups.",
                action="Link any repeats with a patient column in the subject table.",
                patient_count=size.patients,
                group_count=group_count,
            )
        )
    if not predictor.model.settings.method.uses_anatomy:
        template = (
            "The build's template is one patient's surface, so the predictor registers new subjects with the mean "
            "shape instead. Their risks may differ from those that the build would give."
        )
        diagnostics.append(make_warning("prediction.template_replaced", template, action="Prefer an anatomical build."))
    return diagnostics


def _freeze_shape_model(model: AtrialModel, subject_count: int) -> AtrialModel:
    """Reduce `model` to aggregate data: its leading modes, and a template that is no single subject."""
    model = model.truncate(min(subject_count // _SUBJECTS_PER_FROZEN_MODE, _MAX_FROZEN_MODE_COUNT))
    if model.settings.method.uses_anatomy:
        return model
    arrays = {name: array for name, array in model.pca.arrays.items() if not name.startswith(TEMPLATE_PREFIX)}
    return AtrialModel(replace(model.pca, arrays=arrays))


def _compute_risk_displacement(
    shapes: np.ndarray, is_used: np.ndarray, inputs: PredictorInputs, model: RiskModel
) -> np.ndarray:
    """Regress the (S, N, 3) `shapes` on the standardised linear predictor of the blocks, at constant size."""
    added_risks = np.sum(list(model.compute_block_contributions(inputs).values()), axis=0)
    scale = added_risks.std() or 1.0
    design = np.column_stack([added_risks / scale, inputs.size, np.ones(len(added_risks))])
    weights = np.zeros(len(shapes))
    weights[is_used] = np.linalg.pinv(design)[0]
    return _RISK_SHAPE_SD * np.tensordot(weights, shapes, 1)
