"""What the Measure and Maps pages share: both display the patient's fit."""

from dataclasses import asdict
from typing import Any, ClassVar

from LAShapeModelLib.panel.messages import StatusMessage, Tone
from LAShapeModelLib.panel.page import PanelPage
from LAShapeModelLib.state.records import View


class FitPage(PanelPage):
    views: ClassVar[tuple[View, ...]] = (View.FIT, View.ATRIUM)

    @property
    def has_fit(self) -> bool:
        """Whether the current patient has a fit that is not outdated."""
        patient = self.session.patient
        return patient is not None and patient.has_current_result(View.FIT)

    def make_fit_hint(self, text: str) -> StatusMessage:
        """Return `text` as a warning if the current patient's fit is in doubt."""
        patient = self.session.patient
        return StatusMessage(text.strip(), Tone.WARNING if patient and patient.fit_summary.has_doubts else Tone.HINT)

    def start_fit(self, **options: Any) -> None:
        """Fit the current patient with their own settings. `options` are passed to `PanelContext.start_job`."""
        if patient := self.session.patient:
            options = {"model": patient.model_path, "axes": patient.axes, **asdict(patient.thresholds), **options}
        self.context.start_job(self.logic.fit, **options)
