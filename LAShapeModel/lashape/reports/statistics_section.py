"""The section of a build's report that describes its groups and presents its tests."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from matplotlib.figure import Figure

from lashape.anatomy.measurements import format_measurement, get_measurement_title
from lashape.cohort.cohort import VOLUME, Cohort, add_volume_index, name_scores
from lashape.cohort.findings import (
    MAP_FAMILY,
    MEASUREMENT_FAMILY,
    MODE_FAMILY,
    SEGMENT_FAMILY,
    SHAPE_FAMILY,
    StatisticalFinding,
)
from lashape.cohort.scalar_outcomes import compute_segment_outcomes, order_repeat_scans
from lashape.reports.charts import plot_bland_altman, truncate_label
from lashape.reports.templating import ReportFigure, TextTable, format_decimal
from lashape.statistics.agreement import Agreement, group_repeated_values
from lashape.statistics.columns import CovariateColumn
from lashape.statistics.covariates import Covariates
from lashape.statistics.permutation import SIGNIFICANCE_LEVEL, format_p_value
from lashape.storage.statistics_files import SavedStatistics
from lashape.visualization.atrium_figures import (
    compute_scale_limit,
    draw_colour_map,
    draw_group_means,
    make_signed_scale,
)
from lashape.visualization.colour_scales import ColourScale
from lashape.visualization.print_style import use_print_style
from lashape.visualization.renderer import RasterizedView

# Each figure adds to the run time of every build. comparisons.vtp holds the maps that are not drawn.
MAX_MAP_FIGURES = 8
# More groups than this do not fit side by side.
_MAX_MEAN_SHAPES = 6
_MAX_EFFECT_DECIMALS = 6
# The prefixes of the measurements that get a Bland-Altman plot, of which the first three that exist are drawn.
_PLOTTED_MEASUREMENTS = (VOLUME, "fibrosis_burden", "low_voltage_burden", "sphericity", "area")


@dataclass(frozen=True)
class VariableSection:
    """The results of one tested variable.

    Attributes:
        name: The variable.
        adjusted_for: The confounds, separated by commas.
        table: Each group's measurements, and their differences.
        segment_table: The same for the segments.
        mean_shapes: Each group's mean shape, or None for a numeric variable.
    """

    name: str
    adjusted_for: str
    table: TextTable
    segment_table: TextTable
    mean_shapes: ReportFigure | None


@dataclass(frozen=True)
class StatisticsSection:
    """What statistics.html shows, apart from the comparison maps.

    Attributes:
        overall: A row per test of shape.
        variables: The results of each tested variable.
        agreement: A row per measurement that was repeated.
        bland_altman: The plots of the main repeated measurements, or None.
    """

    overall: TextTable
    variables: list[VariableSection]
    agreement: TextTable
    bland_altman: ReportFigure | None

    @classmethod
    def from_statistics(
        cls, cohort: Cohort, statistics: SavedStatistics, comparisons: Sequence[Mapping[str, Any]]
    ) -> Self:
        """Present the `statistics` of `cohort`. `comparisons` are the rows of the build's summary."""
        measurements = add_volume_index(cohort.measurements, cohort.covariates)
        agreement = {name: row for name, row in statistics.agreement.items() if name in measurements}
        values = measurements | name_scores(cohort.scores)
        if statistics.findings:
            values |= compute_segment_outcomes(cohort, statistics.thresholds)
        return cls(
            _make_overall_table(statistics.findings, comparisons),
            _make_variable_sections(cohort, values, statistics.findings),
            _make_agreement_table(agreement),
            _draw_bland_altman(cohort, agreement),
        )

    @property
    def figures(self) -> list[ReportFigure]:
        """The figures to save as files."""
        return list(filter(None, [*(variable.mean_shapes for variable in self.variables), self.bland_altman]))


def _make_overall_table(findings: Sequence[StatisticalFinding], comparisons: Sequence[Mapping[str, Any]]) -> TextTable:
    """Make a row for each of the summary's `comparisons`. Without `findings`, only the pointwise tests are listed."""
    shape_findings = [finding for finding in findings if finding.family == SHAPE_FAMILY]
    rows = []
    for index, comparison in enumerate(comparisons):
        finding = shape_findings[index] if shape_findings else None
        patients = finding.group_sizes if finding and finding.group_sizes else str(comparison["patients"])
        rows.append(
            [
                comparison["title"],
                f"{patients}, paired" if comparison["paired"] else patients,
                (finding.adjusted_for or "nothing") if finding else "",
                _format_p_cell(finding.p) if finding else "",
                _format_p_cell(comparison["p"]),
                format_decimal(comparison["significant_percent"], 1),
                format_decimal(comparison["largest_effect_mm"], 1),
            ]
        )
    column_names = (
        "Comparison",
        "Patients",
        "Adjusted for",
        "Global p",
        "Smallest pointwise p",
        f"Area with p ≤ {SIGNIFICANCE_LEVEL} (%)",
        "Largest effect (mm)",
    )
    return TextTable(column_names, rows, text_columns=(0, 1, 2))


def draw_comparison_maps(
    views: Sequence[RasterizedView],
    arrays: Mapping[str, np.ndarray],
    comparisons: Sequence[Mapping[str, Any]],
    map_name: str | None = None,
) -> list[ReportFigure]:
    """Draw each comparison's effect on one colour scale, with its significant regions outlined.

    Args:
        views: The mean shape, from `rasterize_paired_views`.
        arrays: The (N,) arrays of comparisons.vtp.
        comparisons: The rows of the build's summary.
        map_name: The surface map whose effects are drawn, or None for the outward displacement.
    """
    effect_name, p_name = (f"{map_name}_effect", f"{map_name}_p") if map_name else ("effect_mm", "p")
    comparisons = comparisons[:MAX_MAP_FIGURES]
    if not comparisons:
        return []
    effects = np.array([arrays[f"{effect_name}_{comparison['number']}"] for comparison in comparisons])
    label = f"difference in {map_name}" if map_name else "outward (mm)"
    scale = make_signed_scale(compute_scale_limit(effects), label)
    figures = []
    for comparison, effect in zip(comparisons, effects, strict=True):
        number = comparison["number"]
        is_significant = arrays[f"{p_name}_{number}"] <= SIGNIFICANCE_LEVEL
        if is_significant.any():
            legend = f"Black lines enclose the hatched regions with a corrected p ≤ {SIGNIFICANCE_LEVEL}."
        else:
            legend = f"No point has a corrected p ≤ {SIGNIFICANCE_LEVEL}, so the pattern may be due to chance."
        if np.isnan(effect).any():
            legend += " Grey marks points at which too few subjects were measured."
        caption = f"{map_name or 'Shape'} by {comparison['title']}: the estimated effect. {legend}"
        name = f"comparison_{number}_{map_name}" if map_name else f"comparison_{number}"
        figures.append(ReportFigure.from_figure(_draw_effect(views, effect, is_significant, scale), name, caption))
    return figures


def _make_variable_sections(
    cohort: Cohort, values: Mapping[str, np.ndarray], findings: Sequence[StatisticalFinding]
) -> list[VariableSection]:
    """Make a section for each variable among the `findings` of `cohort`, whose (S,) outcomes are in `values`."""
    sections = []
    for number, variable in enumerate(dict.fromkeys(finding.variable for finding in findings), start=1):
        variable_findings = [finding for finding in findings if finding.variable == variable]
        column = cohort.covariates.columns.get(variable)
        groups = _get_level_masks(column, cohort.covariates.is_included) if column else {}
        mean_shapes = None
        if 1 < len(groups) <= _MAX_MEAN_SHAPES and number <= MAX_MAP_FIGURES:
            mean_shapes = _draw_mean_shapes(cohort, variable, groups, number)
        first_finding = variable_findings[0]
        table = _make_group_table(
            cohort, groups, values, variable_findings, (MEASUREMENT_FAMILY, MODE_FAMILY, MAP_FAMILY)
        )
        table = replace(table, rows=[*_make_confound_rows(cohort, groups, variable, len(table.headings)), *table.rows])
        segment_table = _make_group_table(cohort, groups, values, variable_findings, (SEGMENT_FAMILY,))
        segment_table = replace(segment_table, headings=["Segment", *segment_table.headings[1:]])
        adjusted_for = first_finding.adjusted_for.replace(";", ",")
        sections.append(VariableSection(variable, adjusted_for, table, segment_table, mean_shapes))
    return sections


def get_first_grouping(covariates: Covariates) -> CovariateColumn | None:
    """Return the first tested column of `covariates` that is categorical, or None."""
    columns = (covariates.columns[name] for term in covariates.tested for name in term)
    return next((column for column in columns if column.levels), None)


def make_cohort_table(cohort: Cohort) -> TextTable:
    """Make a row of descriptive statistics for each measurement of `cohort`, over all its scans."""
    rows = []
    for name, values in add_volume_index(cohort.measurements, cohort.covariates).items():
        known = values[np.isfinite(values)]
        if len(known):
            value_range = f"{format_measurement(name, known.min())} to {format_measurement(name, known.max())}"
            rows.append([get_measurement_title(name), str(len(known)), _format_mean_and_sd(name, known), value_range])
    return TextTable(("Measurement", "Subjects", "Mean ± SD", "Range"), rows)


@use_print_style()
def _draw_effect(
    views: Sequence[RasterizedView], effect: np.ndarray, is_significant: np.ndarray, scale: ColourScale
) -> Figure:
    figure = draw_colour_map(views, effect, scale)
    for panel, view in zip(figure.axes, views, strict=False):  # The last axes are the colour bar's.
        mask = np.zeros(view.coverage_mask.shape)
        columns, rows = view.find_pixels(is_significant).T
        mask[rows, columns] = 1
        if mask.any():
            panel.contour(mask, [0.5], colors="black", linewidths=1.0)
            panel.contourf(mask, [0.5, 1.5], colors="none", hatches=["//"]).set_hatch_linewidth(0.3)
    return figure


def _get_level_masks(column: CovariateColumn, is_included: np.ndarray) -> dict[str, np.ndarray]:
    """Return the (S,) mask of each level that has included scans. A numeric column has none."""
    masks = {level: (column.values == index) & is_included for index, level in enumerate(column.levels)}
    return {level: mask for level, mask in masks.items() if mask.any()}


def _draw_mean_shapes(cohort: Cohort, variable: str, groups: Mapping[str, np.ndarray], number: int) -> ReportFigure:
    patients = cohort.covariates.patients
    shapes = []
    for mask in groups.values():
        weights = mask / np.maximum(np.bincount(patients, mask)[patients], 1)  # Each patient counts once.
        shapes.append(np.tensordot(weights / weights.sum(), cohort.shapes, 1))
    figure = draw_group_means(cohort.model.mean.wall, list(map(truncate_label, groups)), np.array(shapes))
    caption = f"The unadjusted mean shape by {variable} ({', '.join(groups)}). The outline is the cohort's mean."
    return ReportFigure.from_figure(figure, f"group_means_{number}", caption)


def _make_confound_rows(
    cohort: Cohort, groups: Mapping[str, np.ndarray], variable: str, column_count: int
) -> list[list[str]]:
    covariates = cohort.covariates
    rows = [
        [name, *(_describe_confound(covariates.columns[name], covariates.patients, mask) for mask in groups.values())]
        for name in covariates.adjusted
        if groups and name != variable
    ]
    return [row + [""] * (column_count - len(row)) for row in rows]


def _make_group_table(
    cohort: Cohort,
    groups: Mapping[str, np.ndarray],
    values: Mapping[str, np.ndarray],
    findings: Sequence[StatisticalFinding],
    families: Sequence[str],
) -> TextTable:
    """Make a row per outcome in `families`, with each group's mean and SD over patients and each contrast's test."""
    patients = cohort.covariates.patients
    contrasts = list(dict.fromkeys(finding.contrast for finding in findings))
    column_names = ["", *(f"{level} (n = {len(set(patients[mask]))})" for level, mask in groups.items())]
    for contrast in contrasts:
        column_names += [f"{contrast} (95% CI)", "p"]
    rows = []
    tests = {(finding.outcome, finding.contrast): finding for finding in findings if finding.family in families}
    for outcome in dict.fromkeys(outcome for outcome, _ in tests):
        if tests[outcome, contrasts[0]].family == MAP_FAMILY:
            row = [f"{outcome}, over the surface", *[""] * len(groups)]
        else:
            means = [_average_by_patient(values[outcome], patients, mask) for mask in groups.values()]
            row = [get_measurement_title(outcome), *(_format_mean_and_sd(outcome, group) for group in means)]
        for contrast in contrasts:
            row += [_format_effect(tests[outcome, contrast]), _format_p_cell(tests[outcome, contrast].p)]
        rows.append(row)
    return TextTable(column_names, rows)


def _make_agreement_table(agreement: Mapping[str, Agreement]) -> TextTable:
    rows = []
    for name, row in agreement.items():
        sd, bias, low, high = (
            format_measurement(name, value, 1)
            for value in (row.within_patient_sd, row.bias, row.limit_low, row.limit_high)
        )
        icc = "" if math.isnan(row.icc) else f"{row.icc:z.2f} ({row.icc_low:z.2f} to {row.icc_high:z.2f})"
        rows.append([get_measurement_title(name), str(row.patients), icc, sd, bias, f"{low} to {high}"])
    return TextTable(("Measurement", "Patients", "ICC (95% CI)", "Within-patient SD", "Bias", "95% limits"), rows)


def _draw_bland_altman(cohort: Cohort, agreement: Mapping[str, Agreement]) -> ReportFigure | None:
    names = [name for prefix in _PLOTTED_MEASUREMENTS for name in agreement if name.startswith(prefix)][:3]
    if not names:
        return None
    order = order_repeat_scans(cohort.covariates)
    plots = {}
    for name in names:
        groups = group_repeated_values(cohort.measurements[name][order], cohort.covariates.patients[order])
        plots[get_measurement_title(name)] = (np.array([group[:2] for group in groups]), agreement[name])
    caption = "Bland-Altman plots of each patient's first two scans, with the bias and the 95% limits of agreement."
    return ReportFigure.from_figure(plot_bland_altman(plots), "bland_altman", caption, vector=True)


def _average_by_patient(values: np.ndarray, patients: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return each patient's mean of the finite (S,) `values` in `mask`."""
    is_known = mask & np.isfinite(values)
    patient_indices = np.unique(patients[is_known], return_inverse=True)[1]
    return np.bincount(patient_indices, values[is_known]) / np.bincount(patient_indices)


def _describe_confound(column: CovariateColumn, patients: np.ndarray, mask: np.ndarray) -> str:
    """Format a numeric column's mean and SD in a group, or the group's number of patients at each level."""
    if not column.levels:
        return _format_mean_and_sd("", _average_by_patient(column.values, patients, mask), extra_digits=0)
    level_masks = _get_level_masks(column, mask)
    return ", ".join(f"{len(set(patients[level_mask]))} {level}" for level, level_mask in level_masks.items())


def _format_mean_and_sd(name: str, values: np.ndarray, extra_digits: int = 1) -> str:
    if len(values) < 2:
        return format_measurement(name, values[0] if len(values) else None)
    mean, sd = (format_measurement(name, value, extra_digits) for value in (values.mean(), values.std(ddof=1)))
    return f"{mean} ± {sd}"


def _format_effect(finding: StatisticalFinding) -> str:
    """Format the effect and its interval, with two significant digits of the interval's width."""
    if math.isnan(finding.effect):
        return "too few measured"
    width = finding.ci_high - finding.ci_low
    decimals = min(max(1 - math.floor(math.log10(width)), 0), _MAX_EFFECT_DECIMALS) if width > 0 else 1
    effect, low, high = (format_decimal(value, decimals) for value in (finding.effect, finding.ci_low, finding.ci_high))
    return f"{effect} ({low} to {high})"


def _format_p_cell(p: float) -> str:
    return "" if math.isnan(p) else format_p_value(p).removeprefix("= ")
