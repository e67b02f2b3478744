"""The ablation plan."""

from dataclasses import asdict
from typing import Any, override

from lashape.diagnostics import Severity
from LAShapeModelLib.panel.controls import ReadOnlyTable, create_option_spin_box, set_combo_items
from LAShapeModelLib.panel.messages import SEVERITY_TONES, StatusMessage, Tone
from LAShapeModelLib.panel.page import NextAction, PanelPage, make_button_action, require
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.panel.plan_checks import get_plan_problems, show_plan_written
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.provenance import ResultInput
from LAShapeModelLib.state.records import PlanLineRow, PlanSettings, View

_DRAWING_CLASSES = ("vtkMRMLMarkupsCurveNode", "vtkMRMLMarkupsClosedCurveNode", "vtkMRMLMarkupsFiducialNode")
_LINE_SETS = {
    "Loops, box, mitral": ["box", "mitral"],
    "Loops alone": ["isolation"],
    "Loops and roof": ["roof"],
    "Loops and box": ["box"],
    "Loops and mitral": ["mitral"],
    "Close scar gaps": ["gaps"],
}
_DISCLAIMER = "For research, not for guiding treatment."


class PlanPage(PanelPage):
    page_id = PageId.PLAN
    icon_name = "plan"
    views = (View.PLAN, View.ATRIUM)

    @override
    def create_widgets(self) -> None:
        self._last_automatic_job: object = None
        self.lines_box = self.create_choice(list(_LINE_SETS), self._store_settings)
        self.front_box = create_option_spin_box("plan", "distance", " mm in front", decimals=1)
        self.behind_box = create_option_spin_box("plan", "distance", " mm behind", decimals=1)
        self.spacing_box = create_option_spin_box("plan", "spacing", " mm apart", decimals=1)
        for spin_box in (self.front_box, self.behind_box, self.spacing_box):
            spin_box.connect("valueChanged(double)", self.context.make_user_slot(self._store_settings))
        self.drawing_selector = self.create_node_selector(
            _DRAWING_CLASSES, "A curve or points that you drew on the model's mean, under Modes.", self._store_settings
        )
        self.run_button = self.create_button("Plan", self._start_plan, "Draws the loops and lines.", "run")
        self.undo_button = self.create_button(
            "Undo", lambda: self.logic.patient.undo_curve_edit(), "Reverts the last drag of a line.", "undo"
        )
        self.save_button = self.create_button("Save…", self._save, "Writes the surface, lines and lesions.", "save")
        self.table = ReadOnlyTable(("Line", "mm", "Check"))
        self.add_row("Lines", self.lines_box, self.spacing_box, stretches=(5, 4))
        self.add_row("From ostia", self.front_box, self.behind_box)
        self.add_row("Carry over", self.drawing_selector)
        self.add_row("", self.run_button, self.undo_button, self.save_button)
        self.add_row("", self.table.widget, is_stretched=True)

    @override
    def refresh(self) -> None:
        patient = self.session.patient
        settings = patient.plan_settings if patient else self.session.default_plan_settings
        line_sets = self._list_line_sets()
        set_combo_items(self.lines_box, list(line_sets))
        self.lines_box.currentIndex = list(line_sets.values()).index(settings.lines)
        self.front_box.value = settings.front
        self.behind_box.value = settings.behind
        self.spacing_box.value = settings.spacing
        self.drawing_selector.setCurrentNode(patient.get_node(roles.CARRY_SOURCE) if patient else None)
        for widget in (self.lines_box, self.front_box, self.behind_box, self.spacing_box, self.drawing_selector):
            widget.enabled = patient is not None

        no_plan = self.check_result(View.PLAN)
        rows = patient.plan_lines if patient and not no_plan else []
        tones = {index: _get_row_tone(row) for index, row in enumerate(rows) if row.check}
        self.table.set_rows([(row.title, f"{row.length_mm:.0f}", row.check) for row in rows], tones=tones)
        self.enable_button(self.run_button, self.check_mesh())
        self.enable_button(self.undo_button, no_plan or require(self.logic.patient.can_undo, "Nothing to undo."))
        self.enable_button(self.save_button, no_plan)

    @property
    @override
    def is_complete(self) -> bool:
        patient = self.session.patient
        return bool(patient and patient.has_current_result(View.PLAN) and not get_plan_problems(patient))

    @override
    def get_hint(self) -> StatusMessage:
        patient = self.session.patient
        if patient is None or not patient.has_current_result(View.PLAN):
            return self.get_missing_result_hint(View.PLAN, f"Press Plan to draw the loops and lines. {_DISCLAIMER}")
        if problems := get_plan_problems(patient):
            return problems
        advice = "Drag a line or an ostium to change the plan."
        if not patient.are_plan_settings_known:
            advice = f"This plan does not record its settings, so those above may not be its own. {advice}"
        tone = Tone.WARNING if patient.has_plan_doubts else Tone.HINT
        return StatusMessage(f"{patient.plan_note} {advice} {_DISCLAIMER}".strip(), tone)

    @override
    def get_next_action(self) -> NextAction | None:
        return make_button_action(self.run_button) if self.check_result(View.PLAN) else None

    @override
    def start_automatic_job(self) -> None:
        """Plan again after the ostia change, unless a line was edited. Measure fibrosis again after the LGE does."""
        patient = self.session.patient
        if patient is None or not patient.has_mesh or not patient.get_surface(View.PLAN):
            return
        ostia = self.logic.atrium.ostia
        attempt = patient, patient.make_provenance(View.PLAN), patient.make_map_provenance(), ostia.reviewed
        if attempt == self._last_automatic_job:  # A job that failed is not repeated.
            return
        changed_inputs = patient.find_changed_inputs(View.PLAN)
        awaits_review = any(row.severity == Severity.WARNING for row in patient.plan_lines)
        is_newly_reviewed = awaits_review and ostia.reviewed and not patient.plan_labels.get("reviewed")
        follows_ostia = changed_inputs == [ResultInput.OSTIA] or (is_newly_reviewed and not changed_inputs)
        if follows_ostia and ostia.is_complete and not self.logic.patient.has_edits:
            self._last_automatic_job = attempt
            self._start_plan(show=False)
        elif not changed_inputs and (is_newly_reviewed or self.logic.patient.has_outdated_plan_maps):
            self._last_automatic_job = attempt
            self.context.start_job(self.logic.update_plan_maps)

    def _list_line_sets(self) -> dict[str, list[str]]:
        """Return the usual sets of lines by title, with the patient's own if it was chosen in the console."""
        patient = self.session.patient
        lines = (patient.plan_settings if patient else self.session.default_plan_settings).lines
        return _LINE_SETS if lines in _LINE_SETS.values() else _LINE_SETS | {f"Loops, {', '.join(lines)}": lines}

    def _store_settings(self) -> None:
        patient = self.session.patient
        if patient is None:
            return
        drawing = self.drawing_selector.currentNode()
        is_same_drawing = drawing is patient.get_node(roles.CARRY_SOURCE)
        carried_names = patient.plan_settings.carry if is_same_drawing else [drawing.GetName()] if drawing else []
        patient.set_node(roles.CARRY_SOURCE, drawing)
        lines = self._list_line_sets()[self.lines_box.currentText]
        self.logic.patient.set_plan_settings(
            PlanSettings(lines, self.front_box.value, self.behind_box.value, self.spacing_box.value, carried_names)
        )

    def _start_plan(self, show: bool = True) -> None:
        patient: Any = self.session.patient
        options: dict[str, Any] = asdict(patient.plan_settings) | {"carry": []}
        if drawing := patient.get_node(roles.CARRY_SOURCE):  # It was drawn on the mean that the Modes page shows.
            options |= {"carry": [drawing], "model": None if self.check_build() else self.session.build_directory}
        self.context.start_job(self.logic.plan, show=show, **options)

    def _save(self) -> None:
        if directory := self.ask_directory("Save the plan into"):
            self.logic.patient.save_plan(directory)
            self.context.show_message(f"Saved the plan of {self.logic.patient.name} in {directory}.")
            show_plan_written(self.context)


def _get_row_tone(row: PlanLineRow) -> Tone:
    return SEVERITY_TONES[row.severity] if row.severity else Tone.SUCCESS
