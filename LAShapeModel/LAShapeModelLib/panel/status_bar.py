"""The foot of the panel: the message, and either the Next button or a job's progress. Its height is fixed."""

from collections.abc import Callable

import qt

from LAShapeModelLib.jobs.job import Job
from LAShapeModelLib.panel.controls import get_line_height, load_icon
from LAShapeModelLib.panel.messages import StatusMessage, Tone
from LAShapeModelLib.panel.page import NextAction

_TEXT_LINE_COUNT = 4
_TEXT_MARGIN_PIXELS = 10
_STRIPE_WIDTH_PIXELS = 5
_BUTTON_PADDING_PIXELS = 14
# The opacity, in hexadecimal, of a warning's or an error's colour behind its text.
_BACKGROUND_ALPHA = "30"
_NEXT_BUTTON_STYLE = """
QPushButton { font-weight: bold }
QPushButton:enabled { background: #1f6fc0; color: white; border: none; border-radius: 4px }
QPushButton:enabled:hover { background: #2f8fe0 }"""


class StatusBar:
    """Each callback is the slot of the button of the same name."""

    def __init__(
        self, on_next: Callable[[], None], on_cancel: Callable[[], None], on_overrule: Callable[[], None]
    ) -> None:
        self.widget = qt.QWidget()
        self.message = StatusMessage("")
        self.text_box = qt.QPlainTextEdit()
        self.text_box.readOnly = True
        self.text_box.frameShape = qt.QFrame.NoFrame
        self.text_box.setFixedHeight(_TEXT_LINE_COUNT * get_line_height() + _TEXT_MARGIN_PIXELS)
        self._stripe = qt.QLabel()
        self._stripe.setFixedWidth(_STRIPE_WIDTH_PIXELS)

        self.progress_bar = qt.QProgressBar()
        self.progress_bar.alignment = qt.Qt.AlignCenter
        self.next_button = qt.QPushButton()
        self.next_button.styleSheet = _NEXT_BUTTON_STYLE
        self.next_button.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self.next_button.connect("clicked()", on_next)
        self.overrule_button = qt.QPushButton(load_icon("doubt"), "Overrule")
        self.overrule_button.toolTip = "Continue in spite of this doubt, for this patient only."
        self.overrule_button.connect("clicked()", on_overrule)
        self.cancel_button = qt.QPushButton(load_icon("cancel"), "Cancel")
        self.cancel_button.toolTip = "Stop, and keep the earlier results."
        self.cancel_button.connect("clicked()", on_cancel)

        text_row = qt.QHBoxLayout()
        text_row.setSpacing(0)
        text_row.addWidget(self._stripe)
        text_row.addWidget(self.text_box, 1)
        button_row = qt.QHBoxLayout()
        stretches = {self.progress_bar: 1, self.next_button: 1, self.overrule_button: 0, self.cancel_button: 0}
        for widget, stretch in stretches.items():
            widget.setFixedHeight(get_line_height() + _BUTTON_PADDING_PIXELS)
            button_row.addWidget(widget, stretch)
        layout = qt.QVBoxLayout(self.widget)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addLayout(text_row)
        layout.addLayout(button_row)

    def show_message(self, message: StatusMessage) -> None:
        """Set the text and its colour. An unchanged message keeps its scroll position."""
        if message == self.message:
            return
        self.message = message
        self.text_box.plainText = message.text
        self._stripe.styleSheet = f"background: {message.tone.value}"
        is_highlighted = message.tone in (Tone.WARNING, Tone.ERROR)
        background = f"#{_BACKGROUND_ALPHA}{message.tone.value[1:]}"
        self.text_box.styleSheet = f"QPlainTextEdit {{ background: {background} }}" if is_highlighted else ""

    def show_controls(self, job: Job | None, next_action: NextAction, is_picking: bool, can_overrule: bool) -> None:
        """Show the progress of a running `job`, or else the Next button."""
        self.progress_bar.visible = job is not None
        self.next_button.visible = job is None
        self.cancel_button.visible = job is not None or is_picking
        self.overrule_button.visible = can_overrule and job is None

        self.next_button.text = next_action.text
        self.next_button.enabled = not (next_action.unmet_precondition or is_picking)
        self.next_button.toolTip = next_action.unmet_precondition
        if job:
            self.progress_bar.maximum = max(job.total, 1)
            self.progress_bar.value = job.done
            stage_format = f"{job.stage}: %v of %m" if job.total > 1 else f"{job.stage}…"
            self.progress_bar.format = "Stopping…" if job.is_cancelled else stage_format
