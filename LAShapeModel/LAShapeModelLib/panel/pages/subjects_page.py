"""The study directory and its subjects."""

from pathlib import Path
from typing import TYPE_CHECKING, override

from lashape.defaults import MIN_SUBJECT_COUNT
from lashape.errors import Doubt, InputError
from LAShapeModelLib.panel.controls import ReadOnlyTable
from LAShapeModelLib.panel.messages import StatusMessage, Tone, format_count, render_diagnostic
from LAShapeModelLib.panel.page import NextAction, make_button_action, require
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.panel.pages.study_page import StudyPage
from LAShapeModelLib.steps import Steps

if TYPE_CHECKING:
    from LAShapeModelLib.controllers.study_entries import StudyEntry


class SubjectsPage(StudyPage):
    page_id = PageId.SUBJECTS
    icon_name = "subjects"

    @override
    def create_widgets(self) -> None:
        # The selection follows the current subject, unless it is a subject that cannot be displayed.
        self._selected_id: str | None = None
        self._last_current_id: str | None = None
        self._last_errors: dict[str, InputError] = {}
        self.open_button = self.create_button(
            "Open a study…", self._ask_study, "A directory with one mask, mesh or scan per subject.", "open"
        )
        self.table = ReadOnlyTable(("Subject", "State"), self.context.make_user_slot(self._select_subject))
        self.exclude_button = self.create_button(
            "Leave out", self._toggle_excluded, "Leaves this subject out of builds, or takes it back in.", "remove"
        )
        self.reflect_button = self.create_button(
            "Reflect", self._toggle_reflected, "Mirrors this subject left to right in builds, or stops that.", "reflect"
        )
        self.overrule_button = self.create_button(
            "Overrule", self._toggle_trusted, "Uses this subject in spite of the doubt, or withdraws that.", "doubt"
        )
        self.add_row("", self.open_button)
        self.add_row("", self.table.widget, is_stretched=True)
        self.add_row("", self.exclude_button, self.reflect_button, self.overrule_button)

    @override
    def refresh(self) -> None:
        entries = self.entries
        subject_ids = [entry.subject.id for entry in entries]
        current_id = self.logic.study.current_id if entries else None
        errors = self.context.subject_errors
        if current_id != self._last_current_id or self._selected_id not in subject_ids:
            self._selected_id = self._last_current_id = current_id
        if errors is not self._last_errors:
            self._last_errors = errors
            self._selected_id = next(iter(errors), self._selected_id)
        selected_id = self._selected_id

        flags = self._get_flags() if entries else {}
        rows = [(entry.subject.id, self._describe_entry(entry, flags)) for entry in entries]
        tones = {index: Tone.ERROR for index, entry in enumerate(entries) if entry.error or entry.subject.id in errors}
        self.table.set_rows(rows, subject_ids.index(selected_id) if selected_id in subject_ids else None, tones)

        no_subject = self.check_study() or require(selected_id in subject_ids, "Select a subject in the table.")
        is_trusted = selected_id in self.session.trusted_ids
        is_doubted = is_trusted or isinstance(errors.get(selected_id or ""), Doubt)
        self.enable_button(self.open_button)
        self.enable_button(self.exclude_button, no_subject)
        self.enable_button(self.reflect_button, no_subject)
        self.enable_button(self.overrule_button, no_subject, require(is_doubted, "No doubt has stopped this subject."))
        self.exclude_button.text = "Take back in" if selected_id in self.session.excluded_ids else "Leave out"
        self.reflect_button.text = "Unreflect" if selected_id in self.session.reflected_ids else "Reflect"
        self.overrule_button.text = "Doubt again" if is_trusted else "Overrule"

    @property
    @override
    def is_complete(self) -> bool:
        return len(self.entries) >= MIN_SUBJECT_COUNT

    @override
    def get_hint(self) -> StatusMessage:
        if no_study := self.check_study():
            return StatusMessage(no_study)
        error = self.context.subject_errors.get(self._selected_id or "")
        if error and self._selected_id not in self.session.trusted_ids:
            return StatusMessage(f"{self._selected_id}: {self.render_subject_error(error)}", Tone.WARNING)
        directory_name = Path(self.session.study_directory).name
        summary = f"The directory “{directory_name}” has {format_count(len(self.entries), 'subject')}."
        return StatusMessage(
            " ".join([summary, "Select a row to see one.", *map(render_diagnostic, self.logic.study.diagnostics)])
        )

    @override
    def get_next_action(self) -> NextAction | None:
        return make_button_action(self.open_button) if self.check_study() else None

    def open_study(self, directory: str | Path) -> None:
        """Open a study without blocking the event loop."""

        def open_in_steps() -> Steps[None]:
            yield from self.logic.study.open_in_steps(directory)
            self.context.subject_errors = {}
            self._selected_id = None
            if self.is_visible:
                self.enter()

        self.context.run_blocking_steps(open_in_steps(), f"Reading {Path(directory).name}…")

    def _get_flags(self) -> dict[str, set[str]]:
        """Return the IDs of the subjects that each remark applies to."""
        return {
            "left out": set(self.session.excluded_ids),
            "doubt overruled": set(self.session.trusted_ids),
            "reflected": set(self.session.reflected_ids),
            "outline edited": set(self.logic.study.find_unsaved_outlines()),
        }

    def _describe_entry(self, entry: "StudyEntry", flags: dict[str, set[str]]) -> str:
        remarks = [remark for remark, subject_ids in flags.items() if entry.subject.id in subject_ids]
        error = self.context.subject_errors.get(entry.subject.id)
        if error and not remarks:
            return f"{'in doubt' if isinstance(error, Doubt) else 'rejected'}: {self.render_subject_error(error)}"
        return "; ".join([*remarks, render_diagnostic(entry.error) or entry.state])

    def _ask_study(self) -> None:
        if directory := self.ask_directory("Select a study directory"):
            self.open_study(directory)

    def _select_subject(self) -> None:
        def show_in_steps(subject_id: str) -> Steps[None]:
            yield from self.logic.study.annotate_in_steps(subject_id)
            self.enter()

        if self.table.selected_index is not None:
            self._selected_id = self.table.rows[self.table.selected_index][0]
            self.context.subject_loader.start(show_in_steps(self._selected_id))

    def _toggle_excluded(self) -> None:
        self.session.excluded_ids = sorted(set(self.session.excluded_ids) ^ {str(self._selected_id)})

    def _toggle_reflected(self) -> None:
        self.session.reflected_ids = sorted(set(self.session.reflected_ids) ^ {str(self._selected_id)})

    def _toggle_trusted(self) -> None:
        self.logic.study.trust(str(self._selected_id), self._selected_id not in self.session.trusted_ids)
