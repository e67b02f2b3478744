"""The controls that place, move or rule out the four ostia. The Ostia and Review pages share them."""

from functools import partial
from typing import TYPE_CHECKING

from lashape.diagnostics import Severity
from lashape.errors import InputError
from lashape.toolkit import COLOURS_BY_REGION, OPENING_FULL_NAMES, VEINS
from LAShapeModelLib.panel.controls import create_plain_label
from LAShapeModelLib.panel.messages import PANEL_STYLE, StatusMessage, Tone
from LAShapeModelLib.panel.page import PanelPage
from LAShapeModelLib.scene.contrast import is_light_colour

if TYPE_CHECKING:
    from lashape import Ostia


class OstiaEditor:
    """Adds its rows to `page`."""

    def __init__(self, page: PanelPage) -> None:
        self._page = page
        self._context = page.context
        self._logic = page.logic
        self.detect_button = page.create_button(
            "Find", self.detect_ostia, "Points that you have set or accepted are kept.", "find"
        )
        self.place_all_button = page.create_button(
            "Click all four", partial(self._request_clicks, list(VEINS)), "RSPV, RIPV, LSPV and LIPV in turn.", "click"
        )
        self.frame_button = page.create_button(
            "From behind", lambda: self._logic.atrium.show(), "Frames the atrium, facing its posterior wall.", "view"
        )
        page.add_row("", self.detect_button, self.place_all_button, self.frame_button)

        self.place_buttons = {}
        self.status_labels = {}
        self.absent_boxes = {}
        for vein in VEINS:
            tooltip = f"Click the {OPENING_FULL_NAMES[vein]} again."
            self.place_buttons[vein] = page.create_button(vein, partial(self._request_clicks, [vein]), tooltip)
            self.place_buttons[vein].styleSheet = _make_button_style(COLOURS_BY_REGION[vein])
            self.status_labels[vein] = create_plain_label()
            self.absent_boxes[vein] = page.create_check_box(
                "Absent", partial(self._set_absent, vein), "The patient has no such vein."
            )
            page.add_row("", self.place_buttons[vein], self.status_labels[vein], self.absent_boxes[vein])

    @property
    def ostia(self) -> "Ostia | None":
        """The current patient's ostia, or None without a mesh."""
        return None if self._page.check_mesh() else self._logic.atrium.ostia

    def refresh(self, unmet_precondition: str) -> None:
        """Update the controls, and disable them if there is an `unmet_precondition`."""
        ostia = None if unmet_precondition else self.ostia
        for button in (self.detect_button, self.place_all_button, *self.place_buttons.values()):
            self._page.enable_button(button, unmet_precondition)
        self._page.enable_button(self.frame_button, unmet_precondition, during_job=True)
        for vein in VEINS:
            self.status_labels[vein].text = _describe_landmark(ostia, vein)
            self.absent_boxes[vein].checked = ostia is not None and vein in ostia.absent
            self.absent_boxes[vein].enabled = not (unmet_precondition or self._logic.is_busy)

    def make_hint(self, advice: str) -> StatusMessage:
        """Return the anatomical variant and any unreviewed doubts, followed by `advice`."""
        ostia = self.ostia
        patient = self._logic.session.patient
        if ostia is None or patient is None or not ostia.variant:
            return StatusMessage(advice)
        doubts = [] if ostia.reviewed else [entry for entry in ostia.diagnostics if entry.severity != Severity.INFO]
        sentences = [f"Anatomy: {ostia.variant}.", *(doubt.render_message(PANEL_STYLE) for doubt in doubts)]
        if patient.is_shape_trusted:
            sentences.append("You have overruled a doubt about this patient.")
        return StatusMessage(" ".join([*sentences, advice]), Tone.WARNING if doubts else Tone.HINT)

    def detect_ostia(self) -> None:
        """Start the job that proposes the ostia."""
        self._context.start_job(self._logic.landmarks)

    def accept_ostia(self) -> None:
        """Mark the ostia as reviewed, and save them if the patient is in the study."""
        self._logic.atrium.accept()
        self._logic.study.save()

    def _request_clicks(self, veins: list[str]) -> None:
        vein, *remaining_veins = veins

        def on_click(position: list[float]) -> None:
            try:
                self._logic.atrium.click(vein, position)
            except InputError:
                self._request_clicks(veins)
                raise
            self._logic.study.save()
            if remaining_veins:
                self._request_clicks(remaining_veins)

        prompt = f"Click the {OPENING_FULL_NAMES[vein]} ({vein})."
        self._context.picker.request_point(prompt, vein, COLOURS_BY_REGION[vein], on_click)

    def _set_absent(self, vein: str) -> None:
        self._logic.atrium.set_absent(vein, self.absent_boxes[vein].checked)
        self._logic.study.save()


def _describe_landmark(ostia: "Ostia | None", vein: str) -> str:
    if ostia and vein in ostia.absent:
        return "absent"
    if ostia is None or vein not in ostia.marks:
        return "not placed"
    if ostia.reviewed:
        return "accepted"
    mark = ostia.marks[vein]
    return f"{mark.source}, unsure" if mark.unsure else str(mark.source)


def _make_button_style(colour: tuple[float, ...]) -> str:
    background = ", ".join(str(round(255 * channel)) for channel in colour)
    text_colour = "black" if is_light_colour(colour) else "white"
    return f"QPushButton:enabled {{ background: rgb({background}); color: {text_colour} }}"
