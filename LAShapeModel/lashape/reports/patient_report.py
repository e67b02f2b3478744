"""One patient's report: anatomy, plan, scar and measurements on one dated page. It needs jinja2, not matplotlib."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lashape.ablation.lesion_plan import Plan
from lashape.ablation.lines import CheckStatus, format_line_name, get_line_colour
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.measurements import (
    compute_interval,
    compute_measurements,
    format_patient_measurement,
    get_measurement_title,
)
from lashape.maps.burden import Thresholds, get_default_map_name
from lashape.maps.flat_map import flat_map, get_atlas_mean
from lashape.registration.prior import build_deformation_prior
from lashape.reports.case_header import make_case_header
from lashape.reports.scar_section import FLAT_MAP_PIXELS, make_png_figure, make_scar_section
from lashape.reports.templating import ReportFigure, TextTable, format_decimal, render_page
from lashape.runtime.atomic import PathLike, write_text
from lashape.runtime.threads import run_with_prefetch
from lashape.storage.output import ManagedOutput
from lashape.visualization.annotated_views import ALL_VIEW_AXES, AnnotatedViews
from lashape.visualization.colour_scales import ColourScale
from lashape.visualization.flat_map_image import flat_picture, rasterize_disc
from lashape.visualization.plan_drawing import collect_line_diagnostics, get_gap_strokes, get_plan_strokes
from lashape.visualization.renderer import REGION_COLOURS, VIEW_AXES

# The warnings at the top of the page give the reasons.
_STATUS_TEXTS = {
    CheckStatus.PASSED: "passed",
    CheckStatus.VALID: "",
    CheckStatus.REVIEW: "review the anatomy",
    CheckStatus.FAILED: "FAILED",
}


@dataclass(frozen=True)
class _LineRow:
    """One line in the plan's table. `colour` is CSS, and the other cells are text."""

    title: str
    colour: str
    length_mm: str
    lesion_count: int
    enclosed_cm2: str
    check: str


@dataclass(frozen=True)
class _PlanSection:
    """The plan's part of the page. `flat_map` is None if the scar section draws the lines on its own."""

    spacing_mm: float
    views: ReportFigure
    flat_map: ReportFigure | None
    lines: list[_LineRow]
    box_cm2: float | None


def write_patient_report(
    path: PathLike, atrium: Atrium, thresholds: Thresholds, plan: Plan | None = None, case_label: str = ""
) -> Path:
    """Write `render_patient_report` to the file `path`, and return it. A file that lashape did not write is kept."""
    path = Path(path)
    with ManagedOutput.for_file(path).open_transaction() as draft:
        write_text(draft / path.name, render_patient_report(atrium, thresholds, plan, case_label))
    return path


def prefetch_flat_map() -> None:
    """Compute and cache what the flat map of every patient needs."""
    build_deformation_prior(get_atlas_mean())
    rasterize_disc(FLAT_MAP_PIXELS)


def render_plan_report(plan: Plan) -> str:
    """Return the HTML report of a checked `plan`, with its atrium, thresholds and case label."""
    return render_patient_report(plan.atrium, plan.thresholds, plan, plan.case_label)


def render_patient_report(
    atrium: Atrium, thresholds: Thresholds, plan: Plan | None = None, case_label: str = ""
) -> str:
    """Render one patient's report as a self-contained HTML page.

    Args:
        atrium: The patient's labelled surface, with any maps.
        thresholds: Limits of scar.
        plan: Checked lines on `atrium`, or None.
        case_label: The text that heads the page. The page holds no other name, and no path.
    """
    views, measurements = run_with_prefetch(
        lambda: (AnnotatedViews(atrium, VIEW_AXES if plan is None else ALL_VIEW_AXES), compute_measurements(atrium)),
        partial(flat_map, atrium) if plan or atrium.values else None,
    )
    regions_figure = scar = None
    if plan is None or atrium.values:  # Otherwise the plan is drawn on the regions.
        image = views.render(REGION_COLOURS[atrium.regions], view_count=len(VIEW_AXES))
        regions_figure = make_png_figure(image, "regions", "The regions and their rings. A question mark means unsure.")
    if atrium.values:
        scar = make_scar_section(flat_map(atrium), thresholds, views, None if plan is None else get_plan_strokes(plan))
    rows = [
        (get_measurement_title(name), format_patient_measurement(name, value))
        for name, value in measurements.items()
        if value is not None
    ]
    half_count = (len(rows) + 1) // 2
    return render_page(
        "patient.html",
        header=make_case_header(atrium, case_label),
        variant=atrium.variant,
        diagnostics=[*(collect_line_diagnostics(plan) if plan else ()), *atrium.diagnostics],
        regions=regions_figure,
        plan=None if plan is None else _make_plan_section(plan, atrium, thresholds, views),
        scar=scar,
        measurements=[TextTable(("Measurement", "Value"), half) for half in (rows[:half_count], rows[half_count:])],
        has_intervals=any(compute_interval(name, value) for name, value in measurements.items()),
        unmeasured=[get_measurement_title(name) for name, value in measurements.items() if value is None],
    )


def _make_plan_section(plan: Plan, atrium: Atrium, thresholds: Thresholds, views: AnnotatedViews) -> _PlanSection:
    strokes = get_plan_strokes(plan)
    lesions = plan.lesions()
    name = get_default_map_name(atrium.values)
    flat_figure = None
    if name is None:
        colours, caption = REGION_COLOURS[atrium.regions], "The lines and their lesions, on the atrium's regions."
        image = flat_picture(flat_map(atrium), strokes=strokes, width=FLAT_MAP_PIXELS)
        flat_figure = make_png_figure(image, "flat_map", "The lines on the flat map of the wall segments.")
    else:
        scale = ColourScale.usual(name, atrium.values[name], thresholds.resolve_for_atrium(atrium))
        colours = scale.map_to_colours(atrium.values[name])
        caption = f"The lines and their lesions on the {scale.label}, whose scale is under the flat map."
    image = views.render(
        colours, [*get_gap_strokes(atrium, thresholds), *strokes], np.vstack([np.empty((0, 3)), *lesions.values()])
    )
    rows = [
        _LineRow(
            format_line_name(line_name),
            "rgb({:.0%} {:.0%} {:.0%})".format(*get_line_colour(line_name)),
            format_decimal(line.length, 0),
            len(lesions[line_name]),
            format_decimal(line.enclosed_cm2, 1),
            _STATUS_TEXTS[plan.get_check(line_name).status],
        )
        for line_name, line in plan.lines.items()
    ]
    views_figure = make_png_figure(image, "views", caption)
    return _PlanSection(plan.spacing, views_figure, flat_figure, rows, plan.compute_box_area_cm2())
