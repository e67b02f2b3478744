"""The annotation tool: each subject's ostia in turn, the unsure first."""

from functools import partial
from typing import override

import qt

from LAShapeModelLib.jobs.job import Job
from LAShapeModelLib.panel.messages import StatusMessage
from LAShapeModelLib.panel.ostia_editor import OstiaEditor
from LAShapeModelLib.panel.page import NextAction, make_button_action, require
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.panel.pages.study_page import StudyPage
from LAShapeModelLib.scene import visibility


class ReviewPage(StudyPage):
    page_id = PageId.REVIEW
    icon_name = "ostia"

    @override
    def create_widgets(self) -> None:
        self.start_button = self.create_button(
            "Start with the unsure",
            self._start_review,
            "Proposes any missing ostia, then goes to the first unfinished subject.",
            "run",
        )
        self.add_row("", self.start_button)
        self.editor = OstiaEditor(self)
        self.previous_button = self.create_button("Previous", partial(self._step, -1), "Page Up.", "previous")
        self.accept_button = self.create_button("Accept, next", self._accept, "Ctrl+Return.", "accept")
        self.next_button = self.create_button("Skip", partial(self._step, 1), "Page Down.", "next")
        self.add_row("", self.previous_button, self.accept_button, self.next_button)
        self._shortcuts = []
        buttons = {"PgUp": self.previous_button, "Ctrl+Return": self.accept_button, "PgDown": self.next_button}
        for keys, button in buttons.items():
            self._shortcuts.append(qt.QShortcut(qt.QKeySequence(keys), self.widget))
            self._shortcuts[-1].connect("activated()", button, "click()")

    @override
    def enter(self) -> None:
        if self._check_subject():
            super().enter()
        else:
            visibility.show_patient(self.session, self.session.patient)

    @override
    def refresh(self) -> None:
        no_subject = self._check_subject()
        self.editor.refresh(no_subject or self.check_mesh())
        self.enable_button(self.start_button, self.check_study(), require(self.entries, "The study has no subjects."))
        for button in (self.previous_button, self.accept_button, self.next_button):
            self.enable_button(button, no_subject)

    @property
    @override
    def is_complete(self) -> bool:
        entries = self.entries
        excluded_ids = set(self.session.excluded_ids)
        return bool(entries) and not any(
            entry.needs_review and entry.subject.id not in excluded_ids for entry in entries
        )

    @override
    def get_hint(self) -> StatusMessage:
        if no_subject := self._check_subject():
            return StatusMessage(no_subject)
        entries = self.entries
        reviewed_count = sum(entry.ostia is not None and entry.ostia.reviewed for entry in entries)
        return self.editor.make_hint(f"Reviewed: {reviewed_count} of {len(entries)}. Every change is saved at once.")

    @override
    def get_next_action(self) -> NextAction | None:
        if self.is_complete:
            return None
        return make_button_action(self.start_button if self._check_subject() else self.accept_button)

    def _check_subject(self) -> str:
        return self.check_study() or require(self.logic.study.current_id, "Press Start, or select one of the Subjects.")

    def _start_review(self) -> None:
        from LAShapeModelLib.controllers.study_entries import ReviewStage

        def resume() -> None:
            study.reload()
            self._step(0)

        def on_input_error(job: Job) -> None:
            study.reload()
            self.show_subject_errors(job)

        study = self.logic.study
        study.reload()
        options = study.get_subject_options()
        unmarked_ids = {entry.subject.id for entry in study.entries if entry.stage == ReviewStage.UNMARKED}
        if not unmarked_ids - set(options["exclude"]):
            self._step(0)
            return
        self.context.subject_errors = {}
        self.context.start_job(
            self.logic.landmarks,
            study.directory,
            study.directory,
            missing_only=True,
            # A reflected subject's ostia are detected by the build, after it has been mirrored.
            exclude=sorted({*options["exclude"], *options["reflect"]}),
            trust=options["trust"],
            segments=self.session.build_settings.segments,
            series=self.session.build_settings.series,
            on_success=resume,
            on_input_error=on_input_error,
        )

    def _step(self, offset: int) -> None:
        self.context.picker.stop()
        study = self.logic.study
        self.context.subject_loader.start(study.annotate_in_steps(study.get_neighbour_id(offset)))

    def _accept(self) -> None:
        self.editor.accept_ostia()
        study = self.logic.study
        if study.current_id != [entry.subject.id for entry in study.entries if entry.is_reviewable][-1]:
            self._step(1)
