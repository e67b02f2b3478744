"""The panel's messages, and how it renders diagnostics."""

from dataclasses import dataclass
from enum import Enum

from lashape.diagnostics import Diagnostic, DiagnosticStyle, Severity
from lashape.errors import DiagnosticError

# The control for each option whose label is not the option's own name.
CONTROL_LABELS = {
    "adjust": "Adjust for",
    "carry": "Carry over",
    "exclude": "Leave out",
    "image": "LGE scan",
    "images": "Fibrosis",
    "iir_threshold": "Thresholds",
    "inside": "Add a part",
    "landmarks": "Ostia",
    "lge": "Fibrosis",
    "outside": "Remove a part",
    "primary": "Angles",
    "reference_levels": "Reference level",
    "secondary": "Angles",
    "seed": "Click in the atrium",
    "segments": "Segment",
    "source_to_detector": "Source",
    "source_to_isocentre": "Source",
    "subjects": "Table",
    "test": "Variable",
    "translation": "Shift",
    "trim": "Trim veins",
    "trust": "Overrule",
    "trust_shapes": "Overrule",
    "voltage_threshold": "Thresholds",
}
# The step for each command whose title is not the command's own name.
_STEP_TITLES = {"carm": "C-arm", "fit": "Measure", "landmarks": "Ostia", "stats": "Groups", "train": "Outcome"}


class Tone(Enum):
    """The kind of a message. The value is its colour, which is legible on the light and the dark theme."""

    HINT = "#8a96a3"
    PROMPT = "#2f8fe0"
    SUCCESS = "#3aa655"
    WARNING = "#d98a00"
    ERROR = "#e5533d"


SEVERITY_TONES = {Severity.INFO: Tone.HINT, Severity.WARNING: Tone.WARNING, Severity.ERROR: Tone.ERROR}


@dataclass(frozen=True)
class StatusMessage:
    """Text for the status bar."""

    text: str
    tone: Tone = Tone.HINT


def _quote_label(name: str, labels: dict[str, str]) -> str:
    return f"“{labels.get(name, name.replace('_', ' ').strip().capitalize())}”"


PANEL_STYLE = DiagnosticStyle(
    format_option=lambda name: _quote_label(name, CONTROL_LABELS),
    format_command=lambda name: _quote_label(name, _STEP_TITLES),
)


def render_diagnostic(diagnostic: Diagnostic | None) -> str:
    """Render a diagnostic with the panel's names for options and commands. None gives ""."""
    return diagnostic.render(PANEL_STYLE) if diagnostic else ""


def render_error(error: Exception) -> str:
    """Render an exception's diagnostic if it has one, and otherwise its text."""
    return render_diagnostic(error.diagnostic) if isinstance(error, DiagnosticError) else str(error)


def format_count(count: int, noun: str) -> str:
    """Return "1 subject" or "2 subjects"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
