"""The curves and warnings that every rendering and export of a plan or of scar shows."""

from dataclasses import replace

from lashape.ablation.lesion_plan import Plan
from lashape.ablation.lines import format_line_name, get_line_colour
from lashape.anatomy.atrium import Atrium
from lashape.diagnostics import Diagnostic
from lashape.maps.burden import Thresholds, find_gaps
from lashape.visualization.canvas import WHITE
from lashape.visualization.flat_map_image import Stroke

# A gap lies on healthy wall, which is dark in both scar palettes.
GAP_COLOUR = WHITE
# Gaps are wider than lesion lines, so that a line which closes one leaves it visible.
_GAP_WIDTH_FACTOR = 2.0


def get_plan_strokes(plan: Plan) -> list[Stroke]:
    """Return a stroke for each of the plan's lines that has points, followed by its carried curves."""
    lines = [*plan.lines.items(), *(("carried", line) for line in plan.carried.values())]
    return [Stroke(line.points, line.closed, get_line_colour(name)) for name, line in lines if len(line.points)]


def get_gap_strokes(atrium: Atrium, thresholds: Thresholds) -> list[Stroke]:
    """Return a stroke for each gap in the scar round the atrium's veins. Empty if it has no scar map."""
    encirclements = filter(None, find_gaps(atrium, thresholds).values())
    return [Stroke(gap, False, GAP_COLOUR, _GAP_WIDTH_FACTOR) for side in encirclements for gap in side.gaps]


def collect_line_diagnostics(plan: Plan) -> list[Diagnostic]:
    """Return why each line failed or needs review, in messages that name it. The atrium's own are left out."""
    diagnostics = []
    for name, line in plan.lines.items():
        prefix = "{line_title} FAILED its check: " if line.diagnostic else "{line_title} needs review: "
        parameters = {"line": name, "line_title": format_line_name(name)}
        diagnostics += [
            replace(item, template=f"{prefix}{item.template}.", parameters={**item.parameters, **parameters})
            for item in plan.get_check(name).diagnostics
            if item not in plan.atrium.diagnostics
        ]
    return diagnostics


def collect_plan_warnings(plan: Plan) -> list[str]:
    """Return the caption lines of a plan's image: `collect_line_diagnostics`, then the atrium's doubts."""
    messages = [diagnostic.message for diagnostic in collect_line_diagnostics(plan)]
    return messages + [f"In doubt: {doubt}" for doubt in plan.atrium.doubts]
