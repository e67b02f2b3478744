"""Figures of a predictor's discrimination, calibration and risk shapes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lashape.anatomy.parts import COLOURS_BY_REGION
from lashape.cohort.prediction_result import Evaluation, format_interval
from lashape.cohort.predictor import RISK_GROUPS
from lashape.geometry.mesh import Mesh
from lashape.reports.charts import BLUE, GREY, GROUP_COLOURS, ORANGE, create_figure, truncate_label
from lashape.statistics.prediction.metrics import BASELINE_MODEL, SHAPE_MODEL
from lashape.statistics.prediction.outcome import estimate_event_frequency, estimate_kaplan_meier
from lashape.visualization.atrium_figures import FigureGrid
from lashape.visualization.print_style import use_print_style
from lashape.visualization.renderer import VIEW_AXES, OrthographicCamera, RasterizedView

_MODEL_STYLES = {BASELINE_MODEL: ("Baseline", ORANGE), SHAPE_MODEL: ("Baseline with shape", BLUE)}
_RISK_GROUP_COLOURS = dict(zip(RISK_GROUPS, (GROUP_COLOURS[0], GROUP_COLOURS[4], GROUP_COLOURS[1]), strict=True))
# A calibration plot has one point per this many scans, within `_CALIBRATION_BIN_RANGE`.
_SCANS_PER_CALIBRATION_BIN = 20
_CALIBRATION_BIN_RANGE = (3, 10)


@use_print_style()
def plot_roc_curves(evaluation: Evaluation) -> Figure:
    """Plot both models' ROC curves for the binary outcome of `evaluation`."""
    from sklearn.metrics import roc_curve

    figure, [panel] = create_figure(1, 1, row_inches=2.8)
    weights = 1 / np.bincount(evaluation.patients)[evaluation.patients]
    for model, risks in _get_risks_by_model(evaluation).items():
        title, colour = _MODEL_STYLES[model]
        false_positive_rates, sensitivities, _ = roc_curve(evaluation.outcome.events, risks, sample_weight=weights)
        label = f"{title}\nAUC {format_interval(evaluation.get_discrimination(model))}"
        panel.plot(false_positive_rates, sensitivities, color=colour, label=label, linewidth=1.4)
    _format_unit_square(panel, "1 − specificity", "sensitivity")
    panel.legend(loc="lower left", bbox_to_anchor=(1.02, 0), labelspacing=1)
    return figure


@use_print_style()
def plot_kaplan_meier_curves(evaluation: Evaluation, masks: Mapping[str, np.ndarray], time_label: str) -> Figure:
    """Plot event-free survival for each risk group's (E,) mask in `masks`, above a table of the numbers at risk."""
    all_times, events = evaluation.outcome.times, evaluation.outcome.events
    assert all_times is not None
    figure, [panel] = create_figure(1, 1, row_inches=2.4, bottom_inches=1.15)
    panel.set_position(panel.get_position().shrunk(0.92, 1).translated(0.07, 0))
    ticks = np.array(MaxNLocator(6).tick_values(0, all_times.max()))
    ticks = ticks[ticks <= all_times.max()]
    for row, (name, mask) in enumerate(masks.items()):
        times, colour = all_times[mask], _RISK_GROUP_COLOURS[name]
        step_times, survival = estimate_kaplan_meier(times, events[mask])
        curve = np.r_[step_times, times.max()], np.r_[survival, survival[-1]]
        panel.step(*curve, where="post", color=colour, label=f"{name} risk", linewidth=1.4)
        censoring_times = times[~events[mask]]
        heights = survival[np.searchsorted(step_times, censoring_times, "right") - 1]
        panel.plot(censoring_times, heights, "|", color=colour, markersize=5)
        height = -0.27 - 0.07 * row
        panel.text(-0.03, height, name, transform=panel.transAxes, ha="right", color=colour)
        for tick in ticks:
            count = str((times >= tick).sum())
            panel.text(tick, height, count, transform=panel.get_xaxis_transform(), ha="center", color=colour)
    panel.text(-0.03, -0.2, "At risk", transform=panel.transAxes, ha="right")
    panel.set(xlabel=truncate_label(time_label), ylabel="event-free fraction", xticks=ticks, ylim=(0, 1.03))
    panel.set_xlim(left=0)
    panel.legend(ncols=len(masks), loc="lower right", bbox_to_anchor=(1, 0.98), borderaxespad=0)
    return figure


@use_print_style()
def plot_calibration(evaluation: Evaluation) -> Figure:
    """Plot the observed against the predicted frequency of the event, for both models of `evaluation`."""
    figure, panels = create_figure(1, 2, row_inches=2.6)
    for panel, (model, risks) in zip(panels, _get_risks_by_model(evaluation).items(), strict=True):
        title, colour = _MODEL_STYLES[model]
        bin_count = min(int(np.clip(len(risks) // _SCANS_PER_CALIBRATION_BIN, *_CALIBRATION_BIN_RANGE)), len(risks))
        for rows in np.array_split(np.argsort(risks), bin_count):
            frequency, low, high = estimate_event_frequency(evaluation.outcome.select(rows), evaluation.patients[rows])
            panel.vlines(risks[rows].mean(), low, high, color=colour, linewidth=0.8)
            panel.plot(risks[rows].mean(), frequency, "o", color=colour, markersize=4, clip_on=False)
        panel.plot(risks, np.full(len(risks), -0.005), "|", color="#39424c", markersize=4, alpha=0.5)
        _format_unit_square(panel, "predicted risk", "observed frequency")
        panel.set_title(title)
    return figure


@use_print_style()
def draw_risk_shapes(mean: Mesh, low_risk: Mesh, high_risk: Mesh) -> Figure:
    """Draw the `low_risk` and `high_risk` shapes from three sides at one scale, with the silhouette of `mean`."""
    grid = FigureGrid(list(VIEW_AXES), ("Low risk", "High risk"))
    points = np.vstack([low_risk.points, high_risk.points])
    cameras = [OrthographicCamera.frame_points(points, axes, grid.pixels) for axes in VIEW_AXES.values()]
    for column, camera in enumerate(cameras):
        camera = replace(camera, span=max(other.span for other in cameras))
        silhouette = RasterizedView(camera, mean).coverage_mask
        for row, shape in enumerate((low_risk, high_risk)):
            panel = grid.draw_view(row, column, RasterizedView(camera, shape), COLOURS_BY_REGION["body"])
            panel.contour(silhouette, [0.5], colors="#111", linewidths=0.5)
    return grid.figure


def _get_risks_by_model(evaluation: Evaluation) -> dict[str, np.ndarray]:
    return {BASELINE_MODEL: evaluation.baseline_risks, SHAPE_MODEL: evaluation.risks}


def _format_unit_square(panel: Axes, x_label: str, y_label: str) -> None:
    panel.plot([0, 1], [0, 1], color=GREY, linestyle="--", zorder=0)
    panel.set(xlabel=x_label, ylabel=y_label, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
