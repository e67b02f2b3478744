"""The directory that stores a plan: curves that Slicer opens, the surface, tables, and plan.json."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from lashape.ablation.lesion_plan import Plan, is_same_surface
from lashape.ablation.lines import Line, get_line_colour, is_planned_line
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.ostia import PROPOSED, Landmark, Ostia
from lashape.anatomy.summary import compute_fingerprint
from lashape.diagnostics import Diagnostic, join_codes
from lashape.errors import InputError, add_error_source
from lashape.io.markups import CLOSED_CURVE, OPEN_CURVE, POINT_LIST, ControlPoint, Markup, read_markups, write_markups
from lashape.io.meshes import read_mesh, read_mesh_with_arrays, write_vtp
from lashape.io.ostia import read_ostia, write_ostia
from lashape.io.tables import write_table
from lashape.maps.burden import Thresholds
from lashape.migrations import migrate_plan_summary
from lashape.runtime.arrays import add_key_prefix
from lashape.runtime.atomic import PathLike, write_text
from lashape.storage.manifest import Manifest, get_manifest_path
from lashape.storage.map_tables import write_patient_gaps
from lashape.storage.output import ManagedOutput
from lashape.storage.summary_file import read_summary

FORMAT_VERSION = 1
WALL_FILE = "wall.vtp"
OSTIA_FILE = "ostia.mrk.json"
LESIONS_FILE = "lesions.mrk.json"
LINES_FILE = "lines.csv"
SUMMARY = "plan.json"
# The files that every plan has.
PLAN_FILES = (WALL_FILE, OSTIA_FILE, LESIONS_FILE, LINES_FILE, SUMMARY)
_MARKUPS_EXTENSION = ".mrk.json"
_CARRIED_PATTERN = f"carried_*{_MARKUPS_EXTENSION}"
_LINE_COLUMNS = ("line", "length_mm", "lesions", "check", "enclosed_cm2", "doubts", "check_codes", "doubt_codes")


@dataclass(frozen=True)
class PlanSummary:
    """The content of plan.json that the plan's other files do not hold.

    Attributes:
        line_diagnostics: By planned line, why it failed when it was written, or None.
        spacing: The maximum distance between lesions, in mm.
        thresholds: Limits of scar.
        maps: The names of the surface's arrays that are maps.
        labels: `Atrium.to_label_arrays` as JSON values, without the regions, rings and maps.
        case_label: The user's label for the patient, or "".
    """

    line_diagnostics: Mapping[str, Diagnostic | None]
    spacing: float
    thresholds: Thresholds
    maps: Sequence[str]
    labels: Mapping[str, Any]
    case_label: str

    @classmethod
    def from_plan(cls, plan: Plan) -> Self:
        labels = {
            name: array.tolist()
            for name, array in plan.atrium.to_label_arrays().items()
            if name != "regions" and not name.startswith(("ring/", "value/"))
        }
        diagnostics = {name: line.diagnostic for name, line in plan.lines.items() if is_planned_line(name)}
        return cls(diagnostics, plan.spacing, plan.thresholds, list(plan.atrium.values), labels, plan.case_label)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a plan.json of this or any earlier release."""
        content = migrate_plan_summary(read_summary(path, "plan", FORMAT_VERSION))
        return cls(
            {name: item and Diagnostic.from_dict(item) for name, item in content["line_diagnostics"].items()},
            content["spacing"],
            Thresholds(**content["thresholds"]),
            content["maps"],
            {**content["labels"], "pose": content["pose"]},
            content["case_label"],
        )

    def write(self, path: Path, note: str) -> None:
        """Write plan.json. It repeats the anatomy's `note` and the faults as text, for other programs."""
        content = {
            "format_version": FORMAT_VERSION,
            "pose": self.labels["pose"],
            "faults": {name: item.message if item else "" for name, item in self.line_diagnostics.items()},
            "line_diagnostics": {name: item and item.to_dict() for name, item in self.line_diagnostics.items()},
            "note": note,
            "case_label": self.case_label,
            "spacing": self.spacing,
            "thresholds": asdict(self.thresholds),
            "maps": self.maps,
            "labels": {name: value for name, value in self.labels.items() if name != "pose"},
        }
        write_text(path, json.dumps(content, indent=1))


def save_plan(plan: Plan, folder: PathLike, edited: bool = False) -> None:
    """Check a plan's lines again and write its directory. An earlier report there is removed, since it is out of date.

    Args:
        plan: The plan to store.
        folder: The directory, which may hold an earlier plan of the same patient.
        edited: Mark the curves as edited by a user, so that no unedited plan replaces them.

    Raises:
        InputError: If the directory holds another patient's plan, or edits that would be lost. Nothing is changed.
    """
    directory = Path(folder)
    output = open_plan_output(directory, plan.atrium, replaces_edits=edited)
    with output.open_transaction() as draft:
        write_plan(draft, plan.checked(), edited)
        # Stored carried files may also hold point lists, which a `Plan` does not.
        stored_paths = list(directory.glob(_CARRIED_PATTERN)) if read_recorded_subject(directory) else []
        for path in stored_paths:
            shutil.copyfile(path, draft / path.name)
        if not stored_paths:
            for name, line in plan.carried.items():
                file_name = f"carried_{name.removeprefix('carried_')}{_MARKUPS_EXTENSION}"
                write_markups(draft / file_name, [_make_curve(name, line)])


def open_plan_output(
    directory: Path, atrium: Atrium, inputs: Iterable[PathLike] = (), replaces_edits: bool = False
) -> ManagedOutput:
    """Return the managed output for a plan of `atrium` in `directory`, once it is certain that no work would be lost.

    Args:
        directory: Where the plan is to be written.
        atrium: The plan's atrium.
        inputs: Files that must not be overwritten.
        replaces_edits: Whether the same patient's edited curves may be replaced.

    Raises:
        InputError: If the directory holds another patient's plan, or edited curves that may not be replaced.
    """
    output = ManagedOutput(directory, "plan", subject=compute_fingerprint(atrium), inputs=inputs)
    output.recover()
    # The surfaces are compared because correcting an outline changes the fingerprint.
    is_other_shape = read_recorded_subject(directory) != compute_fingerprint(atrium)
    has_plan = (directory / SUMMARY).is_file() and (directory / WALL_FILE).is_file()
    if has_plan and is_other_shape and not is_same_surface(read_mesh(directory / WALL_FILE), atrium.wall):
        with add_error_source(directory):
            raise InputError(
                "plan.directory_of_another_patient",
                "This directory holds the plan of another patient, which would be lost.",
                action="Choose another directory.",
            )
    if not replaces_edits:
        _check_no_edited_curves(directory)
    return output


def read_recorded_subject(directory: Path) -> str:
    """Return the fingerprint of the atrium whose plan was written in `directory`, or "" if there is no manifest."""
    manifest = Manifest.load(get_manifest_path(directory, "plan"))
    return manifest.subject if manifest else ""


def write_plan(directory: Path, plan: Plan, edited: bool = False) -> None:
    """Write the files of a checked `plan` into the empty `directory`, marking its curves as `edited` or not."""
    atrium = plan.atrium
    write_vtp(directory / WALL_FILE, atrium.wall, **{**atrium.values, "region": atrium.regions.astype(np.int32)})
    write_ostia(directory / OSTIA_FILE, _make_ostia(atrium))
    for name, line in plan.lines.items():
        curve = replace(_make_curve(name, line), notes={"edited": edited})
        write_markups(directory / f"{name}{_MARKUPS_EXTENSION}", [curve])
    lesions = plan.lesions()
    points = [
        ControlPoint(f"{name} {number}", position)
        for name, positions in lesions.items()
        for number, position in enumerate(positions, start=1)
    ]
    write_markups(directory / LESIONS_FILE, [Markup(POINT_LIST, "lesions", points)])
    if plan.lines:
        write_table(directory / LINES_FILE, _make_line_rows(plan, lesions))
    else:
        write_text(directory / LINES_FILE, ",".join(_LINE_COLUMNS) + "\n")
    write_patient_gaps(directory, atrium, plan.thresholds)
    PlanSummary.from_plan(plan).write(directory / SUMMARY, plan.note)


def load_plan(folder: PathLike) -> Plan:
    """Read the plan in the directory `folder`, and check each line again, since its curves may have been edited."""
    return read_unedited_plan(folder).checked()


def read_unedited_plan(directory: PathLike) -> Plan:
    """Read a plan that was only just written, with its recorded diagnostics and without enclosed areas."""
    directory = Path(directory)
    ManagedOutput(directory, "plan").recover()
    summary = PlanSummary.read(directory / SUMMARY)
    wall, arrays = read_mesh_with_arrays(directory / WALL_FILE)
    labels = {name: np.array(value) for name, value in summary.labels.items()} | {"regions": arrays["region"]}
    labels |= add_key_prefix("ring/", read_ostia(directory / OSTIA_FILE).rings)
    labels |= add_key_prefix("value/", {name: arrays[name] for name in summary.maps if name in arrays})
    drawings = {path.name: read_markups(path) for path in sorted(directory.glob(_CARRIED_PATTERN))}
    return Plan(
        Atrium.from_label_arrays(wall, labels),
        dict(_read_lines(directory, summary.line_diagnostics)),
        summary.spacing,
        summary.thresholds,
        extract_carried_curves(drawings),
        summary.case_label,
    )


def extract_carried_curves(drawings: Mapping[str, Sequence[Markup]]) -> dict[str, Line]:
    """Return the curves among `drawings`, the markups by file name. Several in one file are numbered."""
    lines = {}
    for file_name, markups in drawings.items():
        stem = file_name.removesuffix(_MARKUPS_EXTENSION)
        curves = [markup for markup in markups if markup.kind in (OPEN_CURVE, CLOSED_CURVE)]
        for number, curve in enumerate(curves, start=1):
            lines[stem if len(curves) == 1 else f"{stem}_{number}"] = Line(curve.positions, curve.kind == CLOSED_CURVE)
    return lines


def _check_no_edited_curves(directory: Path) -> None:
    """Curves that a user dragged in Slicer are generated files by their checksums, yet hold the user's work."""
    for path in sorted(directory.glob(f"*{_MARKUPS_EXTENSION}")):
        is_line = is_planned_line(path.name.removesuffix(_MARKUPS_EXTENSION))
        if is_line and any(markup.notes.get("edited") for markup in read_markups(path)):
            with add_error_source(path):
                raise InputError(
                    "plan.edited_curves",
                    "This curve holds a user's edits, which a new plan would replace.",
                    action="Choose another directory.",
                )


def _make_curve(name: str, line: Line) -> Markup:
    return Markup.from_positions(CLOSED_CURVE if line.closed else OPEN_CURVE, name, line.points, get_line_colour(name))


def _read_lines(directory: Path, diagnostics: Mapping[str, Diagnostic | None]) -> Iterator[tuple[str, Line]]:
    """A line whose file was deleted is omitted. One that could not be planned has no points."""
    for name, diagnostic in diagnostics.items():
        path = directory / f"{name}{_MARKUPS_EXTENSION}"
        if not is_planned_line(name) or not path.exists():
            continue
        if markups := read_markups(path):
            yield name, Line(markups[0].positions, markups[0].kind == CLOSED_CURVE, diagnostic)
        else:
            yield name, Line(np.empty((0, 3)), diagnostic=diagnostic)


def _make_ostia(atrium: Atrium) -> Ostia:
    landmarks = {
        name: Landmark(opening.centre, PROPOSED, name in atrium.unsure) for name, opening in atrium.openings.items()
    }
    rings = {name: opening.ring for name, opening in atrium.openings.items()}
    return Ostia(landmarks, rings=rings, variant=atrium.variant, diagnostics=atrium.diagnostics)


def _make_line_rows(plan: Plan, lesions: Mapping[str, np.ndarray]) -> Iterator[dict[str, object]]:
    doubts, doubt_codes = "; ".join(plan.atrium.doubts), join_codes(plan.atrium.diagnostics)
    for name, line in plan.lines.items():
        check = plan.get_check(name)
        check_codes = join_codes(check.diagnostics)
        cells = (name, line.length, len(lesions[name]), check.text, line.enclosed_cm2, doubts, check_codes, doubt_codes)
        yield dict(zip(_LINE_COLUMNS, cells, strict=True))
