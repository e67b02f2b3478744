"""The report of a build: report.html, its figures as files, and the quality-control sheet."""

from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from lashape.cohort.cohort import Cohort
from lashape.cohort.displacement import SURFACE_RESOLUTION_MM
from lashape.io.meshes import read_mesh_with_arrays
from lashape.maps.burden import IIR, Thresholds, describe_thresholds, find_voltage_map_name
from lashape.maps.fibrosis_methods import describe_fibrosis_method
from lashape.maps.flat_map import flat_map
from lashape.registration.methods import METHOD_CLASSES
from lashape.reports import charts, statistics_section
from lashape.reports.error_section import ErrorSection
from lashape.reports.map_figures import draw_cohort_map, make_cohort_scar_section
from lashape.reports.quality_sheet import load_subject_atrium, make_sheet_entries
from lashape.reports.report_files import FIGURES_DIRECTORY, QUALITY_SHEET_FILE
from lashape.reports.templating import ReportFigure, TextTable, format_decimal, render_page, save_figures
from lashape.runtime.atomic import write_text
from lashape.runtime.progress import ProgressCallback, ignore_progress
from lashape.statistics.permutation import DEFAULT_PERMUTATION_COUNT, SIGNIFICANCE_LEVEL
from lashape.storage.build_directory import COMPARISONS_FILE, Build
from lashape.storage.build_summary import BuildSummary
from lashape.storage.file_names import REPORT_FILE
from lashape.storage.remeasurement import remeasure_maps
from lashape.storage.statistics_files import SavedStatistics
from lashape.visualization import atrium_figures

_STAGE = "Writing the report"
_STEP_COUNT = 5
# Four renderings side by side are still legible in print.
_EXAMPLE_COUNT = 4
# Thumbnails embedded in the report, which keeps it to a few megabytes. The quality sheet lazily loads all of them.
_MAX_EMBEDDED_THUMBNAIL_COUNT = 40


def write_build_report(
    build: Build,
    progress: ProgressCallback = ignore_progress,
    draft: Path | None = None,
    retested: Cohort | None = None,
    executor: Executor | None = None,
) -> Path:
    """Write the report, its figures and the quality-control sheet, and return the report's path.

    Args:
        build: The build to describe.
        progress: Called before each section.
        draft: The output directory, by default the build's own.
        retested: The build's cohort, if new tests of it are in `draft` and supersede those of the build.
        executor: Draws the per-subject figures in parallel with this process.
    """
    draft, summary = draft or build.folder, build.record
    tests_directory = draft if retested else build.folder
    progress(_STAGE, 0, _STEP_COUNT)
    subject_figures = executor.submit(_draw_subject_figures, Build(build.folder)) if executor else None
    statistics = SavedStatistics.of(build, tests_directory)
    cohort = retested or remeasure_maps(build, build.cohort(statistics.covariates), statistics.thresholds)
    entries = make_sheet_entries(build, draft, progress)
    progress(_STAGE, 1, _STEP_COUNT)
    model = _ModelSection.from_build(build, cohort)
    progress(_STAGE, 2, _STEP_COUNT)
    tests = statistics_section.StatisticsSection.from_statistics(cohort, statistics, build.record.comparisons)
    comparison_maps, surface_maps = _draw_maps_on_mean(build.record, cohort, tests_directory)
    progress(_STAGE, 3, _STEP_COUNT)
    examples, errors = subject_figures.result() if subject_figures else _draw_subject_figures(build)
    progress(_STAGE, 4, _STEP_COUNT)

    figures = [examples, *errors.figures, *model.figures, *comparison_maps, *surface_maps, *tests.figures]
    save_figures(draft / FIGURES_DIRECTORY, figures)
    write_text(draft / QUALITY_SHEET_FILE, render_page("quality_sheet.html", entries=entries))
    report = render_page(
        "build.html",
        summary=build.summary,
        patient_count=len(set(cohort.covariates.patients.tolist())),
        flagged_count=len(build.record.flagged_ids),
        diagnostics=build.record.diagnostics,
        entries=entries[:_MAX_EMBEDDED_THUMBNAIL_COUNT],
        sheet=QUALITY_SHEET_FILE,
        segmented_count=sum((build.folder / "segmented" / f"{subject}.nrrd").is_file() for subject in cohort.ids),
        point_count=len(build.model.mean),
        examples=examples,
        errors=errors,
        model=model,
        cohort_table=statistics_section.make_cohort_table(cohort),
        tests=tests,
        scar=make_cohort_scar_section(build.folder, summary.thresholds, summary.fibrosis_method),
        scar_methods=_describe_scar_methods(cohort, summary, statistics.thresholds),
        comparison_maps=comparison_maps,
        surface_maps=surface_maps,
        permutations=DEFAULT_PERMUTATION_COUNT,
        significant=SIGNIFICANCE_LEVEL,
        resolution_mm=SURFACE_RESOLUTION_MM,
        is_paired=any(row.paired for row in statistics.findings),
    )
    write_text(draft / REPORT_FILE, report)
    progress(_STAGE, _STEP_COUNT, _STEP_COUNT)
    return draft / REPORT_FILE


@dataclass(frozen=True)
class _ModelSection:
    figures: list[ReportFigure]
    ostium_errors: TextTable

    @classmethod
    def from_build(cls, build: Build, cohort: Cohort) -> Self:
        """A model without modes has no figures."""
        model = build.model
        quality = build.record.quality
        ostium_rows = [
            [METHOD_CLASSES[method].title, format_decimal(curves["ostium_mm"], 1)]
            for method, curves in quality.items()
            if curves["ostium_mm"] is not None
        ]
        figures = []
        if len(model.variances):
            caption = "The leading modes at ±2 standard deviations (SD), each with its share of the variance."
            figures.append(ReportFigure.from_figure(atrium_figures.draw_leading_modes(model), "modes", caption))
        if len(model.variances) > 1:
            grouping = statistics_section.get_first_grouping(cohort.covariates)
            caption = "Each subject's scores on the leading modes" + (f", by {grouping.name}." if grouping else ".")
            scatter = charts.plot_scores(cohort.scores, model.variance_shares, grouping)
            figures.append(ReportFigure.from_figure(scatter, "scores", caption, vector=True))
        if len(model.variances):
            caption = (
                f"The model's quality on {next(iter(quality.values()))['subjects']} subjects. Compactness is the "
                "cumulative share of variance. Generalisation is the mean error per point when a patient is left out. "
                "Specificity is the mean distance from random shapes to the nearest subject."
            )
            figures.append(
                ReportFigure.from_figure(charts.plot_model_quality(quality), "model_quality", caption, vector=True)
            )
        return cls(figures, TextTable(("Method", "Unguided ostium error (mm)"), ostium_rows))


def _describe_scar_methods(cohort: Cohort, summary: BuildSummary, thresholds: Thresholds) -> list[str]:
    """Return the sentences of the methods paragraph on the tested burdens, which were measured at `thresholds`."""
    sentences = []
    if IIR in cohort.maps:
        sentences += [describe_fibrosis_method(summary.fibrosis_method), describe_thresholds(thresholds, True)]
    if find_voltage_map_name(cohort.maps):
        sentences.append(describe_thresholds(thresholds, False))
    return sentences


def _draw_subject_figures(build: Build) -> tuple[ReportFigure, ErrorSection]:
    return _draw_example_subjects(build), ErrorSection.from_build(build)


def _draw_example_subjects(build: Build) -> ReportFigure:
    """Draw a few subjects that span the range of volumes, preferring those that are not flagged."""
    subjects = build.record.subjects_worst_first
    unflagged = [subject for subject in subjects if not subject.warnings]
    candidates = unflagged if len(unflagged) >= _EXAMPLE_COUNT else subjects
    by_volume = sorted(candidates, key=lambda subject: subject.measurements["volume_ml"] or 0)
    quantile_groups = np.array_split(np.arange(len(by_volume)), min(_EXAMPLE_COUNT, len(by_volume)))
    examples = [by_volume[group[len(group) // 2]] for group in quantile_groups]
    atria = [load_subject_atrium(build, subject).to_canonical_pose() for subject in examples]
    caption = (
        f"Posterior views of {len(examples)} subjects at one scale, with their ostia: right superior (dark green), "
        "right inferior (light green), left superior (dark blue) and left inferior (light blue)."
    )
    figure = atrium_figures.draw_atria_with_ostia([charts.truncate_label(subject.id) for subject in examples], atria)
    return ReportFigure.from_figure(figure, "meshes_with_ostia", caption)


def _draw_maps_on_mean(
    summary: BuildSummary, cohort: Cohort, tests_directory: Path
) -> tuple[list[ReportFigure], list[ReportFigure]]:
    """Return the figures of the tests of shape, and those of the surface maps and their tests."""
    comparisons = summary.comparisons
    if not comparisons and not cohort.maps:
        return [], []
    mean = cohort.model.mean
    views = atrium_figures.rasterize_paired_views(mean.wall)
    arrays = read_mesh_with_arrays(tests_directory / COMPARISONS_FILE)[1] if comparisons else {}
    map_figures = []
    for name, values in list(cohort.maps.items())[: statistics_section.MAX_MAP_FIGURES]:
        map_figures += draw_cohort_map(views, flat_map(mean), name, values, summary.thresholds)
        map_figures += statistics_section.draw_comparison_maps(views, arrays, comparisons, name)
    return statistics_section.draw_comparison_maps(views, arrays, comparisons), map_figures
