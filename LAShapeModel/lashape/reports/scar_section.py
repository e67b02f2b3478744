"""The section on scar that the reports of one patient share: figures, burden, gaps, segments and the method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.measurements import format_measurement, get_measurement_title
from lashape.anatomy.parts import VEINS_BY_SIDE
from lashape.geometry.closest_points import SurfaceLocator
from lashape.maps.burden import (
    IIR,
    Thresholds,
    compute_map_measurements,
    compute_segment_rows,
    describe_thresholds,
    find_gaps,
    find_scar_map_name,
    get_default_map_name,
)
from lashape.maps.fibrosis_methods import FibrosisProvenance, describe_fibrosis_method
from lashape.maps.flat_map import FlatMap, flat_map
from lashape.model.patient_fit import Fit
from lashape.reports.templating import ReportFigure, TextTable, format_decimal
from lashape.storage.map_tables import compute_fit_segment_rows
from lashape.visualization.annotated_views import AnnotatedViews
from lashape.visualization.canvas import png_bytes
from lashape.visualization.colour_scales import ColourScale
from lashape.visualization.flat_map_image import Stroke, flat_picture
from lashape.visualization.plan_drawing import get_gap_strokes
from lashape.visualization.renderer import VIEW_AXES

# Half a printed page at 200 dots per inch.
FLAT_MAP_PIXELS = 720
# A mapping system's export can hold dozens of arrays. The tables and files have them all.
_MAX_MAP_COUNT = 4

type SegmentRow = Mapping[str, str | float | None]


@dataclass(frozen=True)
class MapFigures:
    """One map on the atrium (`views`, None if another section shows it) and on the `flat_map`."""

    views: ReportFigure | None
    flat_map: ReportFigure


@dataclass(frozen=True)
class ScarSection:
    """What the macro `scar_section` of patient_parts.html shows. `figures` starts with the scar map's."""

    figures: Sequence[MapFigures]
    summary: TextTable
    gaps: TextTable
    segments: TextTable
    method: str


def make_fit_scar_section(fit: Fit, thresholds: Thresholds) -> ScarSection | None:
    """Make the section of a fit's report, with the segments of its segments.csv. None if the patient has no map."""
    subject, mean = fit.correspondence.subject, fit.model.mean
    if not subject.values:
        return None
    # The fit's correspondence carries the disc to the patient, which saves a second registration.
    mean_disc = flat_map(mean).atlas_wall
    points = SurfaceLocator(mean.wall)(mean_disc.points).interpolate(fit.correspondence.points)
    flat = FlatMap(subject, mean_disc.with_points(points))
    views = AnnotatedViews(subject, VIEW_AXES)
    return make_scar_section(flat, thresholds, views, segment_rows=compute_fit_segment_rows(fit, thresholds))


def make_scar_section(
    flat: FlatMap,
    thresholds: Thresholds,
    views: AnnotatedViews,
    plan_strokes: Sequence[Stroke] | None = None,
    segment_rows: Sequence[SegmentRow] | None = None,
) -> ScarSection | None:
    """Make the section on one patient's maps.

    Args:
        flat: The flat map of the patient's atrium.
        thresholds: Limits of scar.
        views: The same atrium, rasterised.
        plan_strokes: A plan's lines, for the flat maps. The plan's section then shows the first map on the atrium.
        segment_rows: The rows of segments.csv; computed from `flat` if None.

    Returns:
        None if the atrium has no map.
    """
    atrium = flat.atrium
    first_name = get_default_map_name(atrium.values)
    if first_name is None:
        return None
    scan_thresholds = thresholds.resolve_for_atrium(atrium)
    figures = []
    for name in list(dict.fromkeys([first_name, *atrium.values]))[:_MAX_MAP_COUNT]:
        values = atrium.values[name]
        scale = ColourScale.usual(name, values, scan_thresholds)
        gap_strokes = get_gap_strokes(atrium, thresholds) if name == first_name else []
        caption = f"{scale.label[:1].upper()}{scale.label[1:]}; grey where it was not measured."
        caption += " White bands are the gaps round the veins." if gap_strokes else ""
        views_figure = None
        if plan_strokes is None or name != first_name:
            image = views.render(scale.map_to_colours(values), gap_strokes, view_count=len(VIEW_AXES))
            views_figure = make_png_figure(image, name, caption)
        image = flat_picture(flat, values, scale, [*gap_strokes, *(plan_strokes or ())], FLAT_MAP_PIXELS)
        figures.append(MapFigures(views_figure, make_png_figure(image, f"{name}_flat", caption)))
    if segment_rows is None:
        segment_rows = compute_segment_rows(atrium.wall, flat.segments, atrium.values, scan_thresholds)
    return ScarSection(
        figures,
        _make_summary_table(atrium, thresholds),
        _make_gap_table(atrium, thresholds),
        _make_segment_table(segment_rows),
        _describe_method(atrium, thresholds),
    )


def make_png_figure(pixels: np.ndarray, name: str, caption: str) -> ReportFigure:
    """Make a figure of opaque (rows, columns, 3 or 4) `pixels` from 0 to 1. `name` is its file's stem."""
    return ReportFigure(f"{name}.png", png_bytes(pixels[..., :3]), caption)


def _make_summary_table(atrium: Atrium, thresholds: Thresholds) -> TextTable:
    side_prefixes = tuple(f"{side}_" for side in VEINS_BY_SIDE)
    rows = [
        (get_measurement_title(name), format_measurement(name, value))
        for name, value in compute_map_measurements(atrium, thresholds).items()
        if not name.startswith(side_prefixes)
    ]
    return TextTable(("Body", "Value"), rows)


def _make_gap_table(atrium: Atrium, thresholds: Thresholds) -> TextTable:
    rows = []
    for side, encirclement in find_gaps(atrium, thresholds).items():
        if encirclement is None:
            rows.append((side.capitalize(), "not measured", "", "", ""))
            continue
        unmeasured_percent = round(encirclement.path_unmeasured_percent)
        rows.append(
            (
                side.capitalize(),
                str(encirclement.gap_count),
                format_decimal(encirclement.gap_length_mm, 0),
                format_decimal(encirclement.relative_gap, 2),
                str(unmeasured_percent or ""),
            )
        )
    return TextTable(("Veins", "Gaps", "Gap length (mm)", "Relative gap", "Path unmeasured (%)"), rows)


def _make_segment_table(segment_rows: Sequence[SegmentRow]) -> TextTable:
    """The columns are the area, and the burden and coverage of each scar map."""
    columns = {"area_cm2": "Area (cm²)"}
    for column in segment_rows[0]:
        if (name := column.removesuffix("_burden_percent")) != column:
            columns[column] = "Fibrosis (%)" if name == IIR else "Low voltage (%)"
            columns[f"{name}_measured_percent"] = "Measured (%)"
    rows = [
        [f"{row['segment']} {row['name']}", *(_format_cell(row[column]) for column in columns)] for row in segment_rows
    ]
    return TextTable(("Segment", *columns.values()), rows)


def _format_cell(value: str | float | None) -> str:
    return value if isinstance(value, str) else format_decimal(value, 0)


def _describe_method(atrium: Atrium, thresholds: Thresholds) -> str:
    name = find_scar_map_name(atrium.values)
    if name is None:
        return ""
    sentences = [describe_thresholds(thresholds, name == IIR)]
    if name == IIR:
        provenance = FibrosisProvenance.from_map_provenance(atrium.map_provenance)
        if thresholds.blood_sd is not None and provenance.snr is not None:
            sentences.append(f"In this scan that is a ratio of {thresholds.resolve_for_scan(provenance.snr).iir:.2f}.")
        sentences.append(describe_fibrosis_method(provenance.method))
        if provenance.shift_mm is not None and provenance.shading_per_100_mm is not None:
            sentences.append(
                f"The scan was shifted by {provenance.shift_mm:.1f} mm, and its shading was "
                f"×{provenance.shading_per_100_mm:.2f} per 100 mm."
            )
    return " ".join(sentences)
