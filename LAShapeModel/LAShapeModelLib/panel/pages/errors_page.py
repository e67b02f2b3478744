"""A build's registration errors: each subject in colour, and the charts."""

from typing import TYPE_CHECKING, override

from lashape.diagnostics import join_messages
from lashape.toolkit import VEINS
from LAShapeModelLib.panel.controls import ReadOnlyTable, set_combo_items
from LAShapeModelLib.panel.messages import StatusMessage, Tone
from LAShapeModelLib.panel.page import PanelPage
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.scene import visibility
from LAShapeModelLib.scene.plots import CHART_NAMES
from LAShapeModelLib.state.records import View

if TYPE_CHECKING:
    from lashape.toolkit import SubjectRecord

_NO_CHART = "No chart"


class ErrorsPage(PanelPage):
    page_id = PageId.ERRORS
    icon_name = "errors"
    views = (View.ERRORS,)

    @override
    def create_widgets(self) -> None:
        self.table = ReadOnlyTable(
            ("Subject", "Error (mm)", "Ostia (mm)", "Remarks"), self.context.make_user_slot(self._show_subject)
        )
        self.map_box = self.create_choice(action=self._show_map)
        self.chart_box = self.create_choice([_NO_CHART, *CHART_NAMES], self._show_chart)
        self.open_button = self.create_button(
            "Open a build…", self._open_build, "An earlier build's directory.", "open"
        )
        self.add_row("", self.table.widget, is_stretched=True)
        self.add_row("Colour by", self.map_box)
        self.add_row("", self.chart_box, self.open_button)

    @override
    def enter(self) -> None:
        if self.check_build():
            self.session.remove_nodes(*self.session.get_roles(f"{View.ERRORS}/"))
            visibility.show_cohort(self.session, View.ERRORS)
        else:
            self.logic.results.show_errors()

    @override
    def refresh(self) -> None:
        records = self._get_records()
        subject_ids = [record.id for record in records]
        visible_id = self.session.visible_subject_id
        selected_index = subject_ids.index(visible_id) if visible_id in subject_ids else None
        tones = {index: Tone.WARNING for index, record in enumerate(records) if record.warnings}
        self.table.set_rows([_format_cells(record) for record in records], selected_index, tones)
        titles = self.logic.results.error_maps() if records else {}
        set_combo_items(self.map_box, list(titles.values()))
        if self.session.visible_map in titles:
            self.map_box.currentIndex = list(titles).index(self.session.visible_map)
        self.chart_box.enabled = bool(records)
        self.chart_box.currentIndex = max(self.chart_box.findText(self.session.visible_chart), 0)
        self.enable_button(self.open_button)

    @override
    def get_hint(self) -> StatusMessage:
        if no_build := self.check_build():
            return StatusMessage(no_build)
        if outdated := self.check_build_is_current():
            return StatusMessage(outdated, Tone.WARNING)
        visible_id = self.session.visible_subject_id
        record = next((record for record in self._get_records() if record.id == visible_id), None)
        return StatusMessage(_describe_ostium_errors(record) if record else "Select a row to see that subject.")

    def _get_records(self) -> list["SubjectRecord"]:
        build = None if self.check_build() else self.logic.results.build
        return list(build.record.subjects_worst_first) if build else []

    def _show_subject(self) -> None:
        if self.table.selected_index is not None:
            self.logic.results.show_errors(self.table.rows[self.table.selected_index][0])

    def _show_map(self) -> None:
        self.logic.results.show_errors(map=list(self.logic.results.error_maps())[self.map_box.currentIndex])

    def _show_chart(self) -> None:
        if self.chart_box.currentText == _NO_CHART:
            self.logic.results.close_chart()
        else:
            self.logic.results.show_chart(self.chart_box.currentText)

    def _open_build(self) -> None:
        if directory := self.ask_directory("Select the directory of a build"):
            self.logic.results.open(directory)


def _format_before_and_after(record: "SubjectRecord", prefix: str) -> str:
    return f"{record.errors[f'{prefix}_before_mm']:.1f} → {record.errors[f'{prefix}_mm']:.1f}"


def _format_cells(record: "SubjectRecord") -> tuple[str, ...]:
    error = f"{record.expected_error_mm:.1f}" if record.expected_error_mm else f"{record.errors['surface_mean_mm']:.2f}"
    ostium_error = "guided" if record.guiding_veins else ""
    if record.errors["ostium_mm"] is not None:
        ostium_error = _format_before_and_after(record, "ostium")
    remarks = [f"Check: {join_messages(record.warnings)}"] if record.warnings else []
    remarks += ["reference"] * record.is_reference + ["snapped"] * bool(record.snapped_veins)
    return record.id, error, ostium_error, "; ".join(filter(None, [*remarks, record.variant]))


def _describe_ostium_errors(record: "SubjectRecord") -> str:
    if record.errors["ostium_mm"] is None:
        if record.guiding_veins:
            cause = "its ostia guided the registration. Build with Blind to measure it"
        else:
            cause = "the others are registered from it" if record.user_ostia else "none of its ostia was clicked"
        return f"Subjects are listed worst first. {record.id} has no ostium error: {cause}."
    veins = [vein for vein in VEINS if record.errors.get(f"{vein}_mm") is not None]
    errors = ", ".join(f"{vein} {_format_before_and_after(record, vein)}" for vein in veins)
    snapped_veins = ", ".join(record.snapped_veins) or "none"
    return f"Ostium error of {record.id} in mm, before → after registration: {errors}. Snapped clicks: {snapped_veins}."
