"""Messages about the lines of a plan that have not passed their checks."""

from lashape.diagnostics import Diagnostic, Severity
from LAShapeModelLib.panel.context import PanelContext
from LAShapeModelLib.panel.messages import PANEL_STYLE, StatusMessage, Tone
from LAShapeModelLib.state.patient_record import PatientRecord


def get_plan_problems(patient: PatientRecord) -> StatusMessage | None:
    """Return the failed checks as an error, or else the doubts about the anatomy as a warning, or None."""
    if failed_rows := [row for row in patient.plan_lines if row.severity == Severity.ERROR]:
        return StatusMessage(" ".join(f"{row.title} FAILED its check: {row.check}." for row in failed_rows), Tone.ERROR)
    doubts = [Diagnostic.from_dict(row.diagnostic) for row in patient.plan_lines if row.diagnostic]
    if sentences := dict.fromkeys(doubt.render_message(PANEL_STYLE) for doubt in doubts):
        advice = [] if patient.ostia.reviewed else ["Review and accept the ostia, under Ostia."]
        return StatusMessage(" ".join([*sentences, *advice]), Tone.WARNING)
    return None


def show_plan_written(context: PanelContext) -> None:
    """Prefix the plan's problems to the message about a file made from it, so that it does not read as a success."""
    problems = get_plan_problems(context.session.patient) if context.session.patient else None
    if problems and context.outcome:
        context.show_message(f"{problems.text} {context.outcome.message.text}", problems.tone)
