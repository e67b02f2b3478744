"""What the pages of the Study tab share."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, override

from lashape.errors import InputError
from LAShapeModelLib.jobs.job import Job
from LAShapeModelLib.panel.messages import Tone, render_diagnostic
from LAShapeModelLib.panel.page import PanelPage
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.scene import visibility
from LAShapeModelLib.state.records import View

if TYPE_CHECKING:
    from LAShapeModelLib.controllers.study_entries import StudyEntry


class StudyPage(PanelPage):
    views = (View.STUDY, View.ATRIUM)

    @property
    def entries(self) -> list["StudyEntry"]:
        """The open study's subjects, or none if no study is open."""
        return [] if self.check_study() else self.logic.study.entries

    @override
    def enter(self) -> None:
        visibility.show_cohort(self.session, View.STUDY)

    def show_subject_errors(self, job: Job) -> None:
        """Go to the subjects that stopped a job, where each can be left out or have its doubt overruled."""
        self.context.subject_errors = job.subject_errors
        if not job.subject_errors:
            return
        with suppress(InputError):  # The subject's own error says the same.
            self.logic.study.annotate(next(iter(job.subject_errors)))
        self.context.open_page(PageId.SUBJECTS)
        causes = [
            f"{subject_id}: {self.render_subject_error(error)}" for subject_id, error in job.subject_errors.items()
        ]
        advice = "Correct or leave out each rejected subject, or overrule its doubt."
        self.context.show_message("\n".join([advice, *causes]), Tone.ERROR)

    def render_subject_error(self, error: InputError) -> str:
        """Render an error without its source, which is a path in the study."""
        return render_diagnostic(replace(error.diagnostic, source=""))
