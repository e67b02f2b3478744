"""A cohort's maps in the build report: mean and SD figures, and the tables of segments and gaps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lashape.cohort.map_summary import summarise_map
from lashape.maps.burden import IIR, Thresholds, describe_thresholds
from lashape.maps.fibrosis_methods import describe_fibrosis_method
from lashape.maps.flat_map import FlatMap
from lashape.reports.scar_section import make_png_figure
from lashape.reports.templating import ReportFigure, TextTable, format_decimal
from lashape.storage.map_tables import GAPS_FILE, SEGMENTS_FILE, read_generated_table
from lashape.visualization.atrium_figures import compute_scale_limit, draw_colour_map, make_error_scale
from lashape.visualization.colour_scales import ColourScale
from lashape.visualization.flat_map_image import flat_picture
from lashape.visualization.renderer import RasterizedView

# Half a printed page at 300 dots per inch.
_FLAT_MAP_PIXELS = 1080


@dataclass(frozen=True)
class CohortScarSection:
    """What the macro `cohort_scar_section` of patient_parts.html shows. Cells are the subjects' mean ± SD."""

    segments: TextTable
    gaps: TextTable
    method: str


def make_cohort_scar_section(directory: Path, thresholds: Thresholds, fibrosis_method: str) -> CohortScarSection:
    """Summarise a build's segments.csv and gaps.csv over its subjects.

    Args:
        directory: The build's directory. A missing table gives no rows.
        thresholds: The build's limits of scar.
        fibrosis_method: The estimator that made the build's intensity ratios.
    """
    segment_rows = read_generated_table(directory / SEGMENTS_FILE)
    burden_columns = [column for row in segment_rows[:1] for column in row if column.endswith("_burden_percent")]
    is_fibrosis = {column: column == f"{IIR}_burden_percent" for column in burden_columns}
    segment_columns = {"area_cm2": ("Area (cm²)", 1)}
    segment_columns |= {
        column: ("Fibrosis (%)" if own else "Low voltage (%)", 1) for column, own in is_fibrosis.items()
    }
    gap_columns = {
        "gap_count": ("Gaps", 1),
        "gap_length_mm": ("Gap length (mm)", 1),
        "relative_gap": ("Relative gap", 2),
    }
    sentences = [describe_thresholds(thresholds, own) for own in dict.fromkeys(is_fibrosis.values())]
    if any(is_fibrosis.values()):
        sentences.append(describe_fibrosis_method(fibrosis_method))
    return CohortScarSection(
        _summarise_groups(segment_rows, "Segment", lambda row: f"{row['segment']} {row['name']}", segment_columns),
        _summarise_groups(
            read_generated_table(directory / GAPS_FILE), "Veins", lambda row: row["side"].capitalize(), gap_columns
        ),
        " ".join(sentences),
    )


def draw_cohort_map(
    sides: Sequence[RasterizedView], flat: FlatMap, name: str, values: np.ndarray, thresholds: Thresholds
) -> list[ReportFigure]:
    """Draw a map's mean on the mean shape, and its mean and SD on the flat map.

    Args:
        sides: The posterior and anterior views of the model's mean, with N vertices.
        flat: The flat map of that mean.
        name: The map's name.
        values: (S, N) values of S subjects, NaN where unmeasured.
        thresholds: Limits of scar, which centre the colour scale.
    """
    summary = summarise_map(values)
    mean_scale = ColourScale.usual(name, summary.mean, thresholds)
    sd_scale = make_error_scale(compute_scale_limit(summary.sd), f"SD of {mean_scale.label}")
    subject_count = int(np.isfinite(values).any(axis=1).sum())
    caption = f"Mean {mean_scale.label} of {subject_count} subjects. Grey where none was measured."
    flat_caption = f"The mean and the standard deviation of {mean_scale.label} on the flat map."
    flat_maps = [
        flat_picture(flat, summary.mean, mean_scale, width=_FLAT_MAP_PIXELS),
        flat_picture(flat, summary.sd, sd_scale, width=_FLAT_MAP_PIXELS),
    ]
    return [
        ReportFigure.from_figure(draw_colour_map(sides, summary.mean, mean_scale), f"{name}_mean", caption),
        make_png_figure(np.hstack(flat_maps), f"{name}_flat", flat_caption),
    ]


def _summarise_groups(
    rows: Sequence[Mapping[str, str]],
    heading: str,
    get_group: Callable[[Mapping[str, str]], str],
    columns: Mapping[str, tuple[str, int]],
) -> TextTable:
    """Tabulate each group's mean ± SD. `columns` gives each column's title and its number of decimals."""
    groups: dict[str, list[Mapping[str, str]]] = {}
    for row in rows:
        groups.setdefault(get_group(row), []).append(row)
    table_rows = []
    for group, members in groups.items():
        cells = [group]
        for column, (_, decimal_count) in columns.items():
            values = np.array([float(member[column]) for member in members if member[column]])
            statistics = [values.mean(), values.std(ddof=1)] if len(values) > 1 else values
            cells.append(" ± ".join(format_decimal(float(value), decimal_count) for value in statistics))
        table_rows.append(cells)
    return TextTable((heading, *(title for title, _ in columns.values())), table_rows)
