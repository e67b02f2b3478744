"""The report of a fit to one patient, and the index of a fit to a study."""

import math
from dataclasses import dataclass
from urllib.parse import quote

import numpy as np

from lashape.anatomy.measurements import (
    MEASUREMENT_NAMES,
    format_measurement,
    format_patient_measurement,
    get_measurement_title,
)
from lashape.diagnostics import Severity, join_messages
from lashape.maps.burden import Thresholds
from lashape.model.patient_fit import REPORTED_MODE_COUNT, Fit
from lashape.model.study_fit import StudyFit
from lashape.reports.case_header import make_case_header
from lashape.reports.scar_section import make_fit_scar_section, make_png_figure
from lashape.reports.templating import ReportFigure, TextTable, format_decimal, render_page
from lashape.storage.file_names import REPORT_FILE
from lashape.storage.fit_directory import SUBJECTS_DIRECTORY
from lashape.visualization.annotated_views import AnnotatedViews
from lashape.visualization.colour_scales import BLUE_TO_RED, ColourScale
from lashape.visualization.renderer import REGION_COLOURS, VIEW_AXES

# Colour scales are fixed, so that reports are comparable. Each covers nearly all values of a typical fit.
_DEVIATION_SCALE = ColourScale("standard deviations", -3.0, 3.0, BLUE_TO_RED)
_EXPECTED_ERROR_SCALE = ColourScale("expected error (mm)", 0.0, 6.0, BLUE_TO_RED)
# By array name, the label and caption of the error map that is shown if there is no expected error.
_FALLBACK_ERROR_MAPS = {
    "uncertainty_mm": ("standard deviation (mm)", "The uncertainty of the estimated surface."),
    "two_way_error_mm": ("distance (mm)", "The distance between the registered template and the patient's surface."),
}


@dataclass(frozen=True)
class _ScaledFigure:
    """A rendering of a map, and the scale from which the page draws its colour bar."""

    figure: ReportFigure
    scale: ColourScale

    @property
    def css_colours(self) -> str:
        return ", ".join("rgb({:.0%} {:.0%} {:.0%})".format(*colour) for colour in self.scale.palette)


def render_fit_report(fit: Fit, thresholds: Thresholds, case_label: str = "") -> str:
    """Render one patient's fit as a self-contained HTML page.

    Args:
        fit: The result.
        thresholds: The limits that define scar on its maps.
        case_label: The text that heads the page, which holds no other name and no path.
    """
    subject, views = fit.correspondence.subject, AnnotatedViews(fit.atrium, VIEW_AXES)

    def render_map(name: str, scale: ColourScale, caption: str) -> _ScaledFigure:
        return _ScaledFigure(make_png_figure(views.render(scale.map_to_colours(fit.maps[name])), name, caption), scale)

    if "expected_error_mm" in fit.maps:
        caption = "How far each point is expected to move if the scan is segmented again."
        error_figure = render_map("expected_error_mm", _EXPECTED_ERROR_SCALE, caption)
    else:
        name = next(name for name in _FALLBACK_ERROR_MAPS if name in fit.maps)
        label, caption = _FALLBACK_ERROR_MAPS[name]
        error_figure = render_map(name, ColourScale(label, 0, math.ceil(np.max(fit.maps[name])), BLUE_TO_RED), caption)
    regions = AnnotatedViews(subject, VIEW_AXES).render(REGION_COLOURS[subject.regions])
    caption = "How far the surface lies outside (red) or inside (blue) the cohort's mean, in local standard deviations."
    return render_page(
        "fit.html",
        header=make_case_header(subject, case_label),
        variant=subject.variant,
        warnings=[diagnostic for diagnostic in fit.diagnostics if diagnostic.severity != Severity.INFO],
        notes=[diagnostic.message for diagnostic in fit.diagnostics if diagnostic.severity == Severity.INFO],
        cohort=fit.cohort_name,
        regions=make_png_figure(regions, "regions", "The regions and their rings. A question mark means unsure."),
        measurements=_make_measurement_table(fit),
        unmeasured=[get_measurement_title(row["measurement"]) for row in fit.measurements if row["value"] is None],
        scar=make_fit_scar_section(fit, thresholds),
        deviation=render_map("unusual_sd", _DEVIATION_SCALE, caption),
        expected_error_mm=fit.correspondence.mean_expected_error_mm,
        error=error_figure,
    )


def render_study_fit_report(study_fit: StudyFit) -> str:
    """Render an HTML table of a study's subjects, each linked to its own report."""
    scores = study_fit.scores[:, :REPORTED_MODE_COUNT]
    rows = [
        {
            "id": subject_id,
            "link": quote(f"{SUBJECTS_DIRECTORY}/{subject_id}/{REPORT_FILE}"),
            "numbers": [
                format_decimal(subject.measurements["volume_ml"], 0),
                *(format_decimal(score if subject.is_complete else None, 1) for score in subject_scores),
                format_decimal(subject.expected_error_mm, 1),
            ],
            "variant": subject.variant,
            "warnings": join_messages(subject.warnings),
        }
        for (subject_id, subject), subject_scores in zip(study_fit.subjects.items(), scores, strict=True)
    ]
    mode_headings = [f"Mode {number}" for number in range(1, scores.shape[1] + 1)]
    return render_page(
        "study_fit.html",
        cohort=study_fit.model.cohort_name,
        headings=["Volume (mL)", *mode_headings, "Expected error (mm)"],
        rows=rows,
        flagged_count=len(study_fit.flagged_ids),
    )


def _make_measurement_table(fit: Fit) -> TextTable:
    rows = []
    for row in fit.measurements:
        name = row["measurement"]
        is_map_measurement = name in fit.values and name not in MEASUREMENT_NAMES  # The scar section shows these.
        if row["value"] is None or is_map_measurement:
            continue
        norm = percentile = ""
        if row["percentile"] is not None:
            norm = f"{format_measurement(name, row['cohort_mean'])} ± {format_measurement(name, row['cohort_sd'])}"
            percentile = _format_percentile(row["percentile"])
        rows.append([get_measurement_title(name), format_patient_measurement(name, row["value"]), norm, percentile])
    return TextTable(("Measurement", "Value", "Cohort's mean ± SD", "Percentile"), rows)


def _format_percentile(percentile: float) -> str:
    if percentile < 1:
        return "< 1"
    return "> 99" if percentile > 99 else f"{percentile:.0f}"
