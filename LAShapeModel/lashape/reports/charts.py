"""Charts of a build's registration errors, model quality, mode scores and repeat scans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lashape.anatomy.parts import COLOURS_BY_REGION, VEINS
from lashape.defaults import CPD
from lashape.registration.methods import METHOD_CLASSES
from lashape.statistics.agreement import Agreement
from lashape.statistics.columns import CovariateColumn
from lashape.storage.build_directory import Build
from lashape.visualization.print_style import WIDTH_INCHES, use_print_style

BLUE = "#2c6fbb"
ORANGE = "#e07b1f"
GREY = "#b9c0c8"
# Okabe and Ito's palette, which is distinguishable with any common colour vision deficiency.
GROUP_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_GROUP_MARKERS = "os^Dv"
_ERROR_BAR_STYLE = {"lw": 0.6, "ecolor": "#39424c"}
# More bars than this are too narrow to label, so larger cohorts are drawn as sorted curves.
_MAX_BAR_COUNT = 40
# With more subjects than this, full-size markers overlap.
_MAX_LARGE_MARKER_COUNT = 100
_MAX_LABEL_LENGTH = 16
_TOP_MARGIN_INCHES = 0.25


@dataclass(frozen=True)
class _ErrorSeries:
    """A `column` of errors.csv, with each subject's standard deviation in `sds` if it has error bars."""

    column: str
    colour: str | tuple[float, ...]
    label: str = ""
    sds: Sequence[float] | None = None


@use_print_style()
def plot_errors_per_subject(build: Build) -> Figure:
    """Plot each subject's errors: as bars for a small `build`, and as sorted curves for a large one."""
    rows = build.subjects
    series_by_label = {}
    if len(build.get_column("expected_error_mm")):
        series_by_label["expected\nerror (mm)"] = [_ErrorSeries("expected_error_mm", BLUE)]
    surface_sds = [row["surface_sd_mm"] for row in rows]
    series_by_label["mesh to\nmesh (mm)"] = [_ErrorSeries("surface_mean_mm", BLUE, sds=surface_sds)]
    if len(build.get_column("ostium_mm")):
        series_by_label["ostium\nerror (mm)"] = [
            _ErrorSeries("ostium_before_mm", GREY, "before", [_compute_vein_sd(row, "before_mm") for row in rows]),
            _ErrorSeries("ostium_mm", ORANGE, "after", [_compute_vein_sd(row, "mm") for row in rows]),
        ]

    has_bars = len(rows) <= _MAX_BAR_COUNT
    figure, panels = create_figure(len(series_by_label), 1, row_inches=1.15, bottom_inches=0.95 if has_bars else 0.45)
    for panel, (label, all_series) in zip(panels, series_by_label.items(), strict=True):
        for index, series in enumerate(all_series):
            style: dict[str, Any] = {"color": series.colour, "label": series.label}
            if has_bars:
                width = 0.7 / len(all_series)
                centres = np.arange(len(rows)) + (index - (len(all_series) - 1) / 2) * width
                heights = np.array([row[series.column] for row in rows], float)
                error_bars = None if series.sds is None else [np.zeros(len(rows)), series.sds]
                panel.bar(centres, heights, width, yerr=error_bars, error_kw=_ERROR_BAR_STYLE, **style)
            else:
                panel.plot(np.sort(build.get_column(series.column))[::-1], **style)
        panel.set(ylabel=label, ylim=(0, None), xlim=(-0.6, len(rows) - 0.4))
        if len(all_series) > 1:
            panel.legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 0.88))
    for panel in panels[:-1]:
        panel.set_xticks([])
    if has_bars:
        labels = [truncate_label(row["id"]) for row in rows]
        panels[-1].set_xticks(range(len(rows)), labels, rotation=50, ha="right", rotation_mode="anchor", size=6.5)
    else:
        panels[-1].set_xlabel("subjects, from the largest error to the smallest")
    return figure


@use_print_style()
def plot_errors_per_vein(build: Build) -> Figure:
    """Plot the mean and SD of each vein's ostium error in `build`, before and after registration."""
    figure, [panel] = create_figure(1, 1, row_inches=1.6, bottom_inches=0.3)
    for index, vein in enumerate(VEINS):
        before = _ErrorSeries(f"{vein}_before_mm", GREY, "before")
        after = _ErrorSeries(f"{vein}_mm", COLOURS_BY_REGION[vein], "after")
        for offset, series in ((-0.19, before), (0.19, after)):
            values = build.get_column(series.column)
            if len(values):
                error_bar = [[0], [values.std()]]
                bars = panel.bar(
                    index + offset, values.mean(), 0.36, yerr=error_bar, color=series.colour, error_kw=_ERROR_BAR_STYLE
                )
                panel.bar_label(bars, [f"{series.label} {values.mean():.1f}"])
    panel.set_xticks(range(len(VEINS)), VEINS)
    panel.set_ylabel("ostium error (mm)")
    panel.margins(y=0.12)
    return figure


@use_print_style()
def plot_model_quality(quality: Mapping[str, Any]) -> Figure:
    """Plot compactness, generalisation and specificity from a build's `summary["quality"]`."""
    units = {"compactness": "fraction of variance", "generalisation": "mm", "specificity": "mm"}
    figure, panels = create_figure(1, len(units), row_inches=1.6)
    for panel, (name, unit) in zip(panels, units.items(), strict=True):
        for method, curves in quality.items():
            mode_counts = np.arange(1, len(curves[name]) + 1)
            colour = ORANGE if method == CPD else BLUE
            panel.plot(mode_counts, curves[name], ".-", label=METHOD_CLASSES[method].title, color=colour)
        panel.set(title=name.capitalize(), xlabel="modes", ylabel=unit, ylim=(0, None))
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    panels[0].legend(loc="lower right")
    return figure


@use_print_style()
def plot_scores(scores: np.ndarray, variance_fractions: np.ndarray, grouping: CovariateColumn | None) -> Figure:
    """Plot the first mode's scores against those of the next two.

    Args:
        scores: (S, K) scores in standard deviations.
        variance_fractions: (K,) each mode's fraction of the total variance.
        grouping: The categorical column that colours the markers, or None.
    """
    modes = range(1, min(scores.shape[1], 3))
    figure, panels = create_figure(1, len(modes), row_inches=2.6)
    masks = {"": np.ones(len(scores), bool)}
    if grouping:
        masks = {level: grouping.values == index for index, level in enumerate(grouping.levels)}
        masks["missing"] = np.isnan(grouping.values)
    for panel, mode in zip(panels, modes, strict=True):
        panel.axhline(0, color=GREY, linewidth=0.5, zorder=0)
        panel.axvline(0, color=GREY, linewidth=0.5, zorder=0)
        for index, (level, mask) in enumerate(masks.items()):
            if mask.any():
                panel.plot(
                    *scores[mask][:, (0, mode)].T,
                    _GROUP_MARKERS[index % len(_GROUP_MARKERS)],
                    color=GROUP_COLOURS[index % len(GROUP_COLOURS)],
                    markersize=4 if len(scores) <= _MAX_LARGE_MARKER_COUNT else 2,
                    alpha=0.8,
                    label=f" {truncate_label(level)}",  # Matplotlib omits a label that starts with an underscore.
                )
        x_label, y_label = (f"Mode {index + 1}, {variance_fractions[index]:.0%} (SD)" for index in (0, mode))
        panel.set(xlabel=x_label, ylabel=y_label)
    if grouping:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="upper center", ncols=6, borderaxespad=0)
    return figure


@use_print_style()
def plot_bland_altman(plots: Mapping[str, tuple[np.ndarray, Agreement]]) -> Figure:
    """Draw a Bland-Altman plot for each title in `plots`, from the (P, 2) paired values and their agreement."""
    figure, panels = create_figure(1, len(plots), row_inches=1.8)
    for panel, (title, (pairs, agreement)) in zip(panels, plots.items(), strict=True):
        panel.plot(pairs.mean(1), pairs[:, 1] - pairs[:, 0], "o", color=BLUE, markersize=3.5, alpha=0.8)
        panel.axhline(agreement.bias, color=ORANGE)
        for limit in (agreement.limit_low, agreement.limit_high):
            panel.axhline(limit, color=ORANGE, linestyle="--")
        panel.set(title=title, xlabel="mean of the two scans")
    panels[0].set_ylabel("second minus first")
    return figure


def truncate_label(text: str) -> str:
    """Return `text`, with an ellipsis in the middle if it is too long for a figure."""
    half = _MAX_LABEL_LENGTH // 2
    return text if len(text) <= _MAX_LABEL_LENGTH else f"{text[:half]}…{text[1 - half :]}"


def create_figure(
    row_count: int, column_count: int, row_inches: float, bottom_inches: float = 0.45
) -> tuple[Figure, list[Axes]]:
    """Create a full-width grid of panels. The margins are fixed, because a layout engine draws the figure twice."""
    height = row_count * row_inches + _TOP_MARGIN_INCHES + bottom_inches
    figure = Figure((WIDTH_INCHES, height))
    margins = {"left": 0.1, "right": 0.99, "top": 1 - _TOP_MARGIN_INCHES / height, "bottom": bottom_inches / height}
    layout = {**margins, "wspace": 0.3, "hspace": 0.25}
    return figure, list(figure.subplots(row_count, column_count, squeeze=False, gridspec_kw=layout).flat)


def _compute_vein_sd(row: Mapping[str, Any], suffix: str) -> float:
    """Return the SD of the columns `<vein>_<suffix>`, over the veins that did not guide the registration."""
    values = [row[f"{vein}_{suffix}"] for vein in VEINS if row[f"{vein}_mm"] is not None]
    return float(np.std(values)) if values else 0.0
