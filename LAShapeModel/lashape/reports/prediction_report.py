"""The report of `train` and of `predict`."""

import math
from pathlib import Path

import numpy as np

from lashape.cohort.prediction_result import Evaluation, PredictionResult, format_interval
from lashape.cohort.predictor import RISK_GROUPS, Predictor
from lashape.diagnostics import join_messages
from lashape.reports import prediction_charts
from lashape.reports.report_files import FIGURES_DIRECTORY
from lashape.reports.templating import ReportFigure, TextTable, format_decimal, render_page, save_figures
from lashape.runtime.atomic import write_text
from lashape.statistics.permutation import format_p_value
from lashape.statistics.prediction import metrics
from lashape.statistics.prediction.cross_validation import FOLD_COUNT, REPEAT_COUNT
from lashape.statistics.prediction.outcome import compute_log_rank_p
from lashape.storage.file_names import REPORT_FILE
from lashape.visualization.atrium_figures import (
    compute_scale_limit,
    draw_colour_map,
    make_signed_scale,
    rasterize_paired_views,
)

# The title and the number of decimals of each metric.
_METRIC_FORMATS = {
    metrics.AUC: ("AUC", 2),
    metrics.C_INDEX: ("Harrell's C-index", 2),
    metrics.BRIER_SCORE: ("Brier score (lower is better)", 3),
    metrics.OBSERVED_EXPECTED_RATIO: ("Observed / expected events (ideally 1)", 2),
    metrics.CALIBRATION_SLOPE: ("Calibration slope (ideally 1)", 2),
}
_MODELS = (metrics.BASELINE_MODEL, metrics.SHAPE_MODEL, metrics.MODEL_DIFFERENCE)


def write_prediction_report(directory: Path, result: PredictionResult) -> None:
    """Write report.html and its figures in `directory`. The report of training names no subject."""
    predictor, evaluation = result.predictor, result.evaluation
    performance_figures = _draw_performance(predictor, evaluation) if evaluation else []
    shape_figures = _draw_risk_shapes(predictor)
    save_figures(directory / FIGURES_DIRECTORY, [*performance_figures, *shape_figures])
    training_rows = [row for row in predictor.training_performance if row.metric in (metrics.AUC, metrics.C_INDEX)]
    page = render_page(
        "prediction.html",
        result=result,
        predictor=predictor,
        evaluation=evaluation,
        performance_table=_make_performance_table(evaluation) if evaluation else None,
        performance_figures=performance_figures,
        shape_figures=shape_figures,
        training_metric=_METRIC_FORMATS[training_rows[0].metric][0],
        training_discrimination=format_interval(training_rows[_MODELS.index(metrics.SHAPE_MODEL)]),
        shape_adds_value=metrics.has_added_value(training_rows),
        model_table=_make_model_table(predictor),
        subject_table=None if result.is_cross_validated else _make_subject_table(result),
        fold_count=FOLD_COUNT,
        repeat_count=REPEAT_COUNT,
        bootstrap_count=metrics.BOOTSTRAP_COUNT,
    )
    write_text(directory / REPORT_FILE, page)


def _make_performance_table(evaluation: Evaluation) -> TextTable:
    cells = {
        (row.metric, row.model): format_interval(row, _METRIC_FORMATS[row.metric][1])
        for row in evaluation.rows
        if math.isfinite(row.value)
    }
    rows = [
        [_METRIC_FORMATS[metric][0], *(cells.get((metric, model), "") for model in _MODELS)]
        for metric in dict.fromkeys(metric for metric, _ in cells)
    ]
    return TextTable(("Estimate (95% CI)", "Baseline", "Baseline with shape", "Difference"), rows)


def _make_model_table(predictor: Predictor) -> TextTable:
    model = predictor.shape_model
    names = ["size (cube root of the volume, mm)", *predictor.features.baseline_names[1:]]
    rows = [
        [name, f"{ratio:.3g} per unit"] for name, ratio in zip(names, np.exp(model.baseline_coefficients), strict=True)
    ]
    for name, term in model.terms.items():
        rows.append(
            [f"{name} ({len(term.coefficients)} principal components)", f"{math.exp(term.contribution_sd):.3g} per SD"]
        )
    return TextTable(("Input", "Hazard ratio" if model.is_survival else "Odds ratio"), rows)


def _make_subject_table(result: PredictionResult) -> TextTable:
    risk_groups = result.predictor.assign_risk_groups(result.risks)
    rows = []
    for index in np.argsort(-result.risks):
        subject_id = result.ids[index]
        risks = (100 * result.risks[index], 100 * result.baseline_risks[index])
        risk_cells = [format_decimal(risk if np.isfinite(risk) else None, 0) for risk in risks]
        rows.append(
            [subject_id, *risk_cells, risk_groups[index], join_messages(result.subject_diagnostics[subject_id])]
        )
    return TextTable(("Subject", "Risk (%)", "Baseline risk (%)", "Risk group", "Check"), rows, text_columns=(0, 3, 4))


def _draw_performance(predictor: Predictor, evaluation: Evaluation) -> list[ReportFigure]:
    outcome = evaluation.outcome
    if outcome.times is None:
        chart, name = prediction_charts.plot_roc_curves(evaluation), "roc"
        caption = "Receiver operating characteristic curves of the baseline model and of the model with shape."
    else:
        risk_groups = predictor.assign_risk_groups(evaluation.risks)
        masks = {group: risk_groups == group for group in RISK_GROUPS if group in risk_groups}
        chart = prediction_charts.plot_kaplan_meier_curves(evaluation, masks, predictor.outcome.time_column or "")
        name = "kaplan_meier"
        low_limit, high_limit = predictor.risk_group_limits
        caption = (
            "Kaplan-Meier curves by risk group, with the numbers at risk. Ticks mark censoring. The groups are divided "
            f"at predicted risks of {low_limit:.0%} and {high_limit:.0%}, the tertiles in training."
        )
        if len(masks) > 1 and evaluation.sample_size.patients == evaluation.sample_size.scans:
            caption += f" Log-rank p {format_p_value(compute_log_rank_p(outcome, risk_groups))}."
    calibration_caption = (
        f"Calibration: the observed frequency of {predictor.risk_description} against the mean predicted risk, in "
        "groups of equal size, with 95% intervals. Ticks mark the individual risks."
    )
    calibration = prediction_charts.plot_calibration(evaluation)
    return [
        ReportFigure.from_figure(chart, name, caption, vector=True),
        ReportFigure.from_figure(calibration, "calibration", calibration_caption, vector=True),
    ]


def _draw_risk_shapes(predictor: Predictor) -> list[ReportFigure]:
    mean, difference_mm = predictor.model.mean.wall, predictor.risk_difference_mm
    shapes = prediction_charts.draw_risk_shapes(mean, *predictor.risk_shapes)
    shape_caption = (
        "Typical shapes at equal size, 2 SD below and above the mean of the risk that the model adds to the baseline. "
        "The outline is the training cohort's mean."
    )
    scale = make_signed_scale(compute_scale_limit(difference_mm), "high minus low risk, outward (mm)")
    difference = draw_colour_map(rasterize_paired_views(mean), difference_mm, scale)
    difference_caption = "Where the high-risk shape lies outside (red) or inside (blue) the low-risk shape."
    return [
        ReportFigure.from_figure(shapes, "risk_shapes", shape_caption),
        ReportFigure.from_figure(difference, "risk_difference", difference_caption),
    ]
