"""The section of a build's report on registration error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lashape.anatomy.parts import VEINS
from lashape.diagnostics import join_messages
from lashape.reports import charts
from lashape.reports.templating import ReportFigure, TextTable, format_decimal
from lashape.storage.build_directory import Build
from lashape.storage.build_summary import BuildSummary, SubjectRecord
from lashape.visualization.atrium_figures import (
    EXPECTED_ERROR_MAX_MM,
    draw_colour_map,
    make_error_scale,
    rasterize_paired_views,
)
from lashape.visualization.renderer import RasterizedView

# The title and the decimal places of each summarised column of errors.csv.
_SUMMARISED_COLUMNS = {
    "expected_error_mm": ("Expected error (mm)", 1),
    "surface_mean_mm": ("Mesh-to-mesh distance, mean (mm)", 2),
    "surface_p95_mm": ("Mesh-to-mesh distance, 95th percentile (mm)", 2),
    "ostium_before_mm": ("Ostium offset before registration (mm)", 1),
    "ostium_mm": ("Ostium offset after registration (mm)", 1),
    "flipped_percent": ("Flipped triangles (%)", 2),
}
_DISTANCE_COLUMNS = ("surface_mean_mm", "surface_sd_mm", "surface_p95_mm")


@dataclass(frozen=True)
class ErrorSection:
    """The section's content.

    Attributes:
        overall: Each error's mean, SD and maximum over the subjects.
        by_subject: Each subject's errors and diagnostics.
        figures: Charts, and colour maps of the worst subject.
        has_expected_error: Whether the method estimates an expected error.
        click_count: The number of the user's ostia that score the registration.
        snapped_count: How many of those were snapped to the centre of an ostium.
        is_guided: Whether any of the user's ostia constrained the registration.
    """

    overall: TextTable
    by_subject: TextTable
    figures: list[ReportFigure]
    has_expected_error: bool
    click_count: int
    snapped_count: int
    is_guided: bool

    @classmethod
    def from_build(cls, build: Build) -> Self:
        """Draw the figures and format the tables of `build`."""
        summary = build.record
        click_count, snapped_count = summary.count_scoring_clicks()
        caption = "Each subject's errors: flagged subjects first, then from the worst. Whiskers are one SD."
        chart = charts.plot_errors_per_subject(build)
        figures = [ReportFigure.from_figure(chart, "errors_per_subject", caption, vector=True)]
        if click_count:
            caption = "Distance from the template's ostia to the user's, before and after registration: mean and SD."
            chart = charts.plot_errors_per_vein(build)
            figures.append(ReportFigure.from_figure(chart, "errors_per_vein", caption, vector=True))

        worst = next(filter(summary.is_registered, summary.subjects_worst_first))
        surface, arrays = build.registered_with_arrays(worst.id)
        views = rasterize_paired_views(surface.with_points(surface.points @ np.transpose(worst.pose)))
        figures += draw_error_maps(views, arrays, f"the worst subject ({worst.id})", build.error_scale_mm)
        return cls(
            _make_overall_table(summary),
            _make_subject_table(summary),
            figures,
            has_expected_error=len(summary.get_error_column("expected_error_mm")) > 0,
            click_count=click_count,
            snapped_count=snapped_count,
            is_guided=any(subject.guiding_veins for subject in summary.subjects),
        )


def draw_error_maps(
    views: Sequence[RasterizedView], arrays: Mapping[str, np.ndarray], subject_label: str, max_distance_mm: float
) -> list[ReportFigure]:
    """Draw the expected error and the mesh-to-mesh distance of a registered template, each if it is in `arrays`.

    Args:
        views: The registered template with N vertices, from `rasterize_paired_views`.
        arrays: Its (N,) arrays by name.
        subject_label: How the captions refer to the subject.
        max_distance_mm: The upper limit of the distance's colour scale.
    """
    figures = []
    if "expected_error_mm" in arrays:
        scale = make_error_scale(EXPECTED_ERROR_MAX_MM, "expected error (mm)")
        caption = f"How far each point of {subject_label} is expected to move if the scan is segmented again."
        figure = draw_colour_map(views, arrays["expected_error_mm"], scale)
        figures.append(ReportFigure.from_figure(figure, "expected_error", caption))
    if "two_way_error_mm" in arrays:
        scale = make_error_scale(max_distance_mm, "mesh to mesh (mm)")
        caption = f"Two-way distance between the registered template and the surface of {subject_label}."
        figure = draw_colour_map(views, arrays["two_way_error_mm"], scale)
        figures.append(ReportFigure.from_figure(figure, "mesh_to_mesh", caption))
    return figures


def _make_overall_table(summary: BuildSummary) -> TextTable:
    rows = []
    for column, (title, decimals) in _SUMMARISED_COLUMNS.items():
        values = summary.get_error_column(column)
        if len(values):
            statistics = (values.mean(), values.std(), values.max())
            rows.append([title, *(format_decimal(value, decimals) for value in statistics)])
    return TextTable(("Over the subjects", "Mean", "SD", "Worst"), rows)


def _make_subject_table(summary: BuildSummary) -> TextTable:
    headings = ("Subject", "Expected error", "Mesh to mesh", "SD", "95th percentile", *VEINS, "Anatomy", "Flags")
    rows = []
    for subject in summary.subjects_worst_first:
        cells = [
            format_decimal(subject.expected_error_mm, 1),
            *(format_decimal(subject.errors[column], 2) for column in _DISTANCE_COLUMNS),
            *(_format_offset(subject, vein) for vein in VEINS),
        ]
        label = f"{subject.id} (reference)" if subject.is_reference else subject.id
        cells = cells if summary.is_registered(subject) else [""] * len(cells)
        rows.append([label, *cells, subject.variant, join_messages(subject.warnings)])
    return TextTable(headings, rows, text_columns=(0, len(headings) - 2, len(headings) - 1))


def _format_offset(subject: SubjectRecord, vein: str) -> str:
    residual_mm = subject.errors[f"{vein}_guided_residual_mm"]
    return format_decimal(subject.errors[f"{vein}_mm"], 1) if residual_mm is None else f"guided ({residual_mm:.1f})"
