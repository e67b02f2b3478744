"""Lesion lines: the antral loops, the roof, floor and mitral lines, and lines that close gaps in earlier scar."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

import numpy as np
from scipy.spatial import cKDTree

from lashape.ablation.loop_check import TRACING_STEP_MM, check_curve, check_loop
from lashape.ablation.planner import CONTROL_SPACING_MM as CONTROL_SPACING_MM
from lashape.ablation.planner import LinePlanner, trace_annulus
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.diagnostics import format_doubts
from lashape.anatomy.parts import VALVE
from lashape.anatomy.protrusions import compute_protrusion_lengths
from lashape.defaults import ALL_LINES, ANTRAL_DISTANCE_MM, LESION_SPACING_MM, LINE_CHOICES
from lashape.diagnostics import Diagnostic, join_messages, make_error, make_warning
from lashape.errors import InputError
from lashape.geometry.geodesics import GeodesicSolver, compute_curve_length, resample_curve
from lashape.maps.burden import Thresholds, find_gaps
from lashape.runtime.threads import run_with_prefetch

LOOP_SIDES = {"left_antrum": "left", "right_antrum": "right"}
# The choice of `lines` that closes the gaps in a scar map, in place of new loops.
GAP_CHOICE = "gaps"
# Neither the blue-to-red scale of fibrosis nor the regions' colours hold this green.
_ISOLATION_COLOUR = (0.1, 1.0, 0.2)
_LINE_COLOURS = {
    "left_antrum": _ISOLATION_COLOUR,
    "right_antrum": _ISOLATION_COLOUR,
    "roof": (1.0, 0.9, 0.0),
    "floor": (1.0, 0.45, 1.0),
    "mitral": (0.0, 0.95, 0.95),
}
_CARRIED_COLOUR = (1.0, 0.5, 0.0)
_LINE_TITLES = {
    "left_antrum": "Left antral loop",
    "right_antrum": "Right antral loop",
    "roof": "Roof line",
    "floor": "Floor line",
    "mitral": "Mitral line",
}
_GAP_LINE_NAME = re.compile(r"(left|right)_gap_\d+")
_DISTANCE_RANGE_MM = (1, 25)
# A line joins another if it comes this near: the radius of a small lesion, so the two lesions overlap.
_MAX_JUNCTION_DISTANCE_MM = 2.0
# A gap-closing line runs this far into the scar at each end, which allows for the scar border's uncertainty.
_GAP_OVERLAP_MM = 3.0
# A path with more gap than this follows no earlier ring. It hugs the ostia, where ablation risks stenosis, so its side
# gets a whole antral loop.
_MAX_CLOSABLE_RELATIVE_GAP = 0.6


@dataclass(frozen=True, eq=False)
class Line:
    """A lesion line.

    Attributes:
        points: (n, 3) control points on the surface, in LPS mm.
        closed: Whether it is a loop.
        diagnostic: Why it failed its check, or None.
        enclosed_cm2: For a loop that encircles its veins, the area of the body inside it, without the veins.
    """

    points: np.ndarray
    closed: bool = False
    diagnostic: Diagnostic | None = None
    enclosed_cm2: float | None = None

    @property
    def fault(self) -> str:
        """The message of `diagnostic`, or "" if the line did not fail."""
        return self.diagnostic.message if self.diagnostic else ""

    @property
    def length(self) -> float:
        """In mm."""
        return compute_curve_length(self.points, self.closed) if len(self.points) else 0.0

    def lesions(self, spacing: float = LESION_SPACING_MM) -> np.ndarray:
        """Return (m, 3) evenly spaced points along the line, at most `spacing` mm apart."""
        return resample_curve(self.points, spacing, self.closed) if len(self.points) else self.points


class CheckStatus(StrEnum):
    """The outcome of a line's check. Only a loop can be shown to isolate, so an open line is at best VALID."""

    PASSED = "passed"
    VALID = "valid"
    REVIEW = "review"
    FAILED = "failed"


@dataclass(frozen=True)
class LineCheck:
    """A line's `status`, and the `diagnostics` that explain a status of REVIEW or FAILED."""

    status: CheckStatus
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def text(self) -> str:
        """The column `check` of lines.csv: "passed", "review the anatomy: …", the fault, or ""."""
        if self.status == CheckStatus.REVIEW:
            return f"review the anatomy: {'; '.join(format_doubts(self.diagnostics))}"
        return "passed" if self.status == CheckStatus.PASSED else join_messages(self.diagnostics)


def is_gap_line(name: str) -> bool:
    """Return whether `name` is that of a gap-closing line, such as "left_gap_1"."""
    return bool(_GAP_LINE_NAME.fullmatch(name))


def is_planned_line(name: str) -> bool:
    """Return whether `plan_lines` can produce a line of this `name`."""
    return name in _LINE_TITLES or is_gap_line(name)


def get_line_colour(name: str) -> tuple[float, float, float]:
    """Return the RGB colour, from 0 to 1, of the line `name`. A line carried over from a drawing is orange."""
    return _ISOLATION_COLOUR if is_gap_line(name) else _LINE_COLOURS.get(name, _CARRIED_COLOUR)


def format_line_name(name: str) -> str:
    """Return the title of the line `name`.

    >>> format_line_name("left_antrum"), format_line_name("right_gap_2")
    ('Left antral loop', 'Right gap 2')
    """
    return _LINE_TITLES.get(name) or name.replace("_", " ").capitalize()


def plan_lines(
    atrium: Atrium,
    distance: float = ANTRAL_DISTANCE_MM,
    *,
    lines: Sequence[str] = ALL_LINES,
    front: float | None = None,
    behind: float | None = None,
    thresholds: Thresholds | None = None,
) -> dict[str, Line]:
    """Plan and check lesion lines.

    Args:
        atrium: The patient's labelled, trimmed surface.
        distance: Geodesic distance in mm from the ostia to the loops, wherever there is room.
        lines: Keys of `LINE_CHOICES`. The two loops are always planned, unless "gaps" is the only choice: then
            only a side without a ring of scar gets one.
        front: The distance in front of the veins, if it differs from `distance`.
        behind: The distance behind the veins, if it differs from `distance`.
        thresholds: Limits of scar for the choice "gaps"; the defaults if None.

    Returns:
        The checked lines by name.

    Raises:
        InputError: If an argument is out of range, a side has no vein, or gaps cannot be measured.
    """
    front = distance if front is None else front
    behind = distance if behind is None else behind
    _validate_distances(distance=distance, front=front, behind=behind)
    choices = {lines} if isinstance(lines, str) else set(lines)
    if unknown := sorted(choices - LINE_CHOICES.keys()):
        raise InputError(
            "plan.unknown_line",
            "{option.lines} has no choice {unknown}.",
            action="Choose among {choices}.",
            unknown=unknown,
            choices=list(LINE_CHOICES),
        )

    gap_lines: dict[str, Line] = {}
    unablated_sides: set[str] = set()
    if GAP_CHOICE in choices:
        gap_lines, unablated_sides = _plan_gap_lines(atrium, thresholds or Thresholds())
    loop_sides = unablated_sides if choices == {GAP_CHOICE} else set(LOOP_SIDES.values())
    planned: dict[str, Line] = {}
    if loop_sides:
        names = {name for choice in choices for name in LINE_CHOICES[choice]}
        planner = run_with_prefetch(
            partial(LinePlanner, atrium, front, behind), partial(compute_protrusion_lengths, atrium.wall)
        )
        planned |= {
            name: Line(planner.loops[side], closed=True) for name, side in LOOP_SIDES.items() if side in loop_sides
        }
        planned |= {name: Line(planner.plan_box_line(name)) for name in ("roof", "floor") if name in names}
        if "mitral" in names:
            planned["mitral"] = Line(planner.plan_mitral_line())
    return check_lines(atrium, planned | gap_lines)


def check_lines(atrium: Atrium, lines: Mapping[str, Line]) -> dict[str, Line]:
    """Check each of the named `lines` on `atrium`, and that the open lines still join what they connect.

    Returns:
        The lines with their `diagnostic` and `enclosed_cm2` recomputed.
    """
    checked = {name: check_line(atrium, name, line) for name, line in lines.items()}
    return {
        name: line if line.diagnostic else replace(line, diagnostic=check_junctions(atrium, name, checked))
        for name, line in checked.items()
    }


def check_line(atrium: Atrium, name: str, line: Line) -> Line:
    """Return the `line` called `name` with its `diagnostic` and `enclosed_cm2` recomputed, ignoring other lines."""
    if name == "mitral" and not atrium.get_region_mask(VALVE).any():
        return Line(line.points, line.closed, make_error("line.no_mitral_cap", "no mitral cap was found"))
    if name not in LOOP_SIDES:
        return Line(line.points, line.closed, check_curve(atrium, line.points, line.closed))
    if not line.closed:
        return Line(line.points, line.closed, make_error("line.not_closed", "it is not closed"))
    result = check_loop(atrium, line.points, LOOP_SIDES[name])
    return Line(line.points, line.closed, result.diagnostic, result.enclosed_cm2)


def check_junctions(atrium: Atrium, name: str, lines: Mapping[str, Line]) -> Diagnostic | None:
    """Check that the roof, floor or mitral line `name` among `lines` joins its loops or the annulus.

    Returns:
        Why it does not, or None. Other lines have no junctions.
    """
    loop_names = {"roof": LOOP_SIDES, "floor": LOOP_SIDES, "mitral": ["left_antrum"]}.get(name, ())
    if not loop_names:
        return None
    targets = {
        format_line_name(loop).lower(): lines[loop].points if loop in lines else np.empty((0, 3)) for loop in loop_names
    }
    if name == "mitral":
        targets["mitral annulus"] = trace_annulus(atrium)
    tree = cKDTree(resample_curve(lines[name].points, TRACING_STEP_MM, lines[name].closed))
    for target, loop in targets.items():
        if not len(loop) or not np.isfinite(loop).all():
            return make_error("line.target_missing", "there is no {target} for it to join", target=target)
        # Each side of the loop is subdivided equally, which bounds the work however far a point was dragged.
        fractions = np.linspace(0, 1, round(CONTROL_SPACING_MM / TRACING_STEP_MM), endpoint=False)[:, None, None]
        distance_mm = tree.query(loop + fractions * (np.roll(loop, -1, axis=0) - loop))[0].min()
        if distance_mm > _MAX_JUNCTION_DISTANCE_MM:
            return make_error(
                "line.not_joined",
                "it ends {distance_mm:.0f} mm from the {target}",
                action="Drag its end onto the {target}.",
                distance_mm=distance_mm,
                target=target,
            )
    return None


def evaluate_line(atrium: Atrium, name: str, line: Line) -> LineCheck:
    """Combine the check of the `line` called `name` with the reliability of the anatomy that it rests on."""
    if line.diagnostic:
        return LineCheck(CheckStatus.FAILED, (line.diagnostic,))
    if name not in LOOP_SIDES:
        return LineCheck(CheckStatus.VALID)
    diagnostics = [] if atrium.is_reliable else list(atrium.anatomy_diagnostics)
    # A review of the veins does not locate the ridge, so it does not lift this.
    if LOOP_SIDES[name] == "left" and not atrium.has_appendage:
        diagnostics.append(
            make_warning(
                "line.ridge_unknown",
                "the ridge is unknown, since the surface has no appendage",
                action="Add the appendage to the segmentation, or check the loop's front against the scan.",
            )
        )
    return LineCheck(CheckStatus.REVIEW, tuple(diagnostics)) if diagnostics else LineCheck(CheckStatus.PASSED)


def _validate_distances(**distances_mm: float) -> None:
    minimum, maximum = _DISTANCE_RANGE_MM
    for name, value in distances_mm.items():
        if not minimum <= value <= maximum:
            raise InputError(
                "plan.distance_out_of_range",
                "The loops' {name} must be from {minimum} to {maximum} mm, not {value}.",
                name=name,
                minimum=minimum,
                maximum=maximum,
                value=value,
            )


def _plan_gap_lines(atrium: Atrium, thresholds: Thresholds) -> tuple[dict[str, Line], set[str]]:
    """Return a line across each gap, longest first, and the sides with too little scar to have a ring."""
    encirclements = find_gaps(atrium, thresholds)
    if not encirclements:
        raise InputError(
            "plan.no_scar_map",
            "Closing gaps needs a fibrosis or voltage map, and this atrium has none.",
            action="Give the late-gadolinium scan as {option.image}, or a mesh with a bipolar voltage.",
        )
    solver = GeodesicSolver(atrium.wall)
    lines, unablated_sides = {}, set()
    for side, encirclement in encirclements.items():
        if encirclement is None:
            raise InputError(
                "plan.gaps_not_measured",
                "The gaps round the {side} veins cannot be measured: the veins are missing, or mostly unmapped.",
                action="Give a map that covers both antra, or plan whole loops.",
                side=side,
            )
        if encirclement.relative_gap > _MAX_CLOSABLE_RELATIVE_GAP:
            unablated_sides.add(side)
            continue
        overlap_count = round(_GAP_OVERLAP_MM / encirclement.spacing_mm)
        for number, indices in enumerate(encirclement.gap_indices, start=1):
            extended = np.arange(indices[0] - overlap_count, indices[0] + len(indices) + overlap_count)
            curve = encirclement.path.take(extended, axis=0, mode="wrap")
            lines[f"{side}_gap_{number}"] = Line(solver.smooth_curve(curve, CONTROL_SPACING_MM, iteration_count=2))
    return lines, unablated_sides
