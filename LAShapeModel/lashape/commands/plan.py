"""`lashape plan`: lesion lines on one patient's atrium."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from lashape.ablation.lesion_plan import Plan
from lashape.ablation.lines import plan_lines
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.summary import compute_fingerprint
from lashape.diagnostics import log_diagnostic, make_warning
from lashape.errors import add_error_source
from lashape.io.shapes import get_shape_name
from lashape.model.atrial_model import AtrialModel
from lashape.options.declaration import command
from lashape.options.plan import PlanOptions
from lashape.pipeline.drawings import carry_drawings, read_drawings, write_drawings
from lashape.pipeline.load_atrium import ReadSettings, select_paths
from lashape.pipeline.patient import find_ostia_input, read_source
from lashape.pipeline.surface_maps import get_thresholds
from lashape.runtime.atomic import write_text
from lashape.runtime.progress import ProgressCallback, ignore_progress
from lashape.runtime.threads import run_with_prefetch
from lashape.storage.file_names import REPORT_FILE
from lashape.storage.output import ManagedOutput
from lashape.storage.plan_directory import (
    PLAN_FILES,
    extract_carried_curves,
    load_plan,
    open_plan_output,
    read_recorded_subject,
    write_plan,
)

_STEP_COUNT = 4


@command(PlanOptions)
def plan(options: PlanOptions) -> Plan:
    """Plan the antral loops and the lines between them, or lines that close gaps, on a mask, a mesh or an `Atrium`.

    Veins are trimmed as in the model. Files are written only if there is an `output`.
    """
    options.progress("Reading the shape", 0, _STEP_COUNT)
    model = AtrialModel.load(options.model)
    drawings = read_drawings(options.carry, model.mean.wall)
    atrium = options.shape
    if not isinstance(atrium, Atrium):
        source = read_source(atrium, options)
        options.progress("Finding the veins", 1, _STEP_COUNT)
        needs_patient_axes = bool(drawings) and not model.settings.method.uses_anatomy
        settings = ReadSettings(model.settings.trim_mm, options.trust_shapes, needs_patient_axes=needs_patient_axes)
        has_report = options.report and options.output is not None
        atrium = run_with_prefetch(partial(source.build_atrium, settings), _prefetch_report if has_report else None)
    elif options.image is not None:
        log_diagnostic(
            make_warning(
                "plan.image_ignored",
                "An Atrium holds its own maps, so {option.image} was not measured.",
                action="Give the scan to {command.read_atrium}.",
            )
        )
    output = None
    if options.output is not None:
        inputs = select_paths(options.shape, find_ostia_input(options.shape, options), options.image, *options.carry)
        output = open_plan_output(Path(options.output), atrium, inputs)
        output.check_writable([*PLAN_FILES, *drawings])

    options.progress("Planning the lines", 2, _STEP_COUNT)
    thresholds = get_thresholds(options)
    with add_error_source(get_shape_name(options.shape)):
        lines = plan_lines(
            atrium,
            options.distance,
            lines=options.lines,
            front=options.front,
            behind=options.behind,
            thresholds=thresholds,
        )
    if drawings:
        drawings = carry_drawings(drawings, model.mean.wall, model.fit(atrium))
    result = Plan(atrium, lines, options.spacing, thresholds, extract_carried_curves(drawings), options.case_label)

    options.progress("Writing the plan", 3, _STEP_COUNT)
    if output:
        with output.open_transaction(options.progress) as draft:
            write_plan(draft, result)
            write_drawings(draft, drawings)
            if options.report:
                _write_report_if_possible(draft / output.get_unique_name(REPORT_FILE), result)
    return result


def rewrite_plan_report(directory: Path, progress: ProgressCallback = ignore_progress, case_label: str = "") -> Path:
    """Write the report of a stored plan, with any edits to its curves.

    Args:
        directory: The plan's directory.
        progress: Progress callback.
        case_label: The report's label; "" keeps the one that the plan was stored with.

    Returns:
        The report's path.
    """
    from lashape.reports.patient_report import render_plan_report

    progress("Drawing the patient's report", 0, 1)
    stored_plan = load_plan(directory)
    subject = read_recorded_subject(directory) or compute_fingerprint(stored_plan.atrium)
    output = ManagedOutput(directory, "plan", subject=subject, keep_edits=True)
    file_name = output.get_unique_name(REPORT_FILE)
    with output.open_transaction(progress, replaces=[file_name]) as draft:
        labelled_plan = replace(stored_plan, case_label=case_label or stored_plan.case_label)
        write_text(draft / file_name, render_plan_report(labelled_plan))
    return directory / file_name


def _prefetch_report() -> None:
    from lashape.reports.patient_report import prefetch_flat_map

    prefetch_flat_map()


def _write_report_if_possible(path: Path, result: Plan) -> None:
    """Planning needs only what Slicer bundles, so a missing package costs the report and not the plan."""
    try:
        from lashape.reports.patient_report import render_plan_report
    except ModuleNotFoundError as error:
        template = "The plan has no report, since {package} is not installed."
        log_diagnostic(make_warning("plan.report_skipped", template, package=error.name))
    else:
        write_text(path, render_plan_report(result))
