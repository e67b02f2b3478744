"""The base class of the panel's pages."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import qt
import slicer

from lashape.errors import InputError
from LAShapeModelLib.panel.context import PanelContext
from LAShapeModelLib.panel.controls import create_combo_box, create_row, load_icon
from LAShapeModelLib.panel.dispatcher import Action
from LAShapeModelLib.panel.messages import StatusMessage, Tone, render_diagnostic
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.scene import visibility
from LAShapeModelLib.state.preconditions import NO_BUILD, NO_STUDY, check_mesh, check_result, check_shape
from LAShapeModelLib.state.records import View

_ICON_SIZE_PIXELS = 16
_BUSY_TOOLTIP = "Wait for the running job, or cancel it."


@dataclass(frozen=True)
class NextAction:
    """What the panel's Next button says and does. A non-empty `unmet_precondition` disables it, and is its tooltip."""

    text: str
    action: Action
    unmet_precondition: str = ""


class PanelPage(ABC):
    """One step of a workflow. The `check_` methods return an unmet precondition as text, or "" if it is met.

    Attributes:
        page_id: Its identifier and title.
        icon_name: Its icon.
        views: The views that are consistent with this page. Entering the page shows the first.
    """

    page_id: ClassVar[PageId]
    icon_name: ClassVar[str]
    views: ClassVar[tuple[View, ...]] = (View.ATRIUM,)

    def __init__(self, context: PanelContext) -> None:
        self.context = context
        self.logic = context.logic
        self.session = context.session
        self.widget = qt.QWidget()
        self._grid = qt.QGridLayout(self.widget)
        self._grid.setContentsMargins(4, 4, 4, 4)
        self._grid.setSpacing(4)
        self._grid.setColumnStretch(1, 1)
        self._row_count = 0
        self._has_stretch_row = False
        self._tooltips: dict[int, str] = {}
        self.create_widgets()
        if not self._has_stretch_row:
            self._grid.setRowStretch(self._row_count, 1)

    @abstractmethod
    def create_widgets(self) -> None:
        """Create the page's widgets, and add them with `add_row`."""

    @abstractmethod
    def refresh(self) -> None:
        """Update the widgets from the session."""

    @abstractmethod
    def get_hint(self) -> StatusMessage:
        """Return the state of this step and what to do, for the status bar."""

    @property
    def is_complete(self) -> bool:
        """Whether the step's button shows a tick."""
        return False

    @property
    def is_visible(self) -> bool:
        return self.context.page_id == self.page_id

    def get_next_action(self) -> NextAction | None:
        """Return what completes this step, or None if the user should go on to the next one."""
        return None

    def enter(self) -> None:
        """Display what this page works on, in the layout that suits it."""
        visibility.show_patient(self.session, self.session.patient, self.views[0])

    def start_automatic_job(self) -> None:  # noqa: B027 (optional hook)
        """Start a job that follows from the user's edits, if one is due. It is called for hidden pages too."""

    def add_row(self, label: str, *widgets: Any, is_stretched: bool = False, stretches: Sequence[int] = ()) -> None:
        """Add widgets side by side, with relative widths `stretches`. A stretched row takes the spare height."""
        content = widgets[0] if len(widgets) == 1 else create_row(widgets, stretches)
        if label:
            self._grid.addWidget(qt.QLabel(label), self._row_count, 0)
            self._grid.addWidget(content, self._row_count, 1)
        else:
            self._grid.addWidget(content, self._row_count, 0, 1, 2)
        if is_stretched:
            self._grid.setRowStretch(self._row_count, 1)
            self._has_stretch_row = True
        self._row_count += 1

    def create_button(self, text: str, action: Action, tooltip: str, icon_name: str = "") -> Any:
        """Create a push button, for use with `enable_button`."""
        button = qt.QPushButton(text)
        button.toolTip = self._tooltips[id(button)] = tooltip
        button.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        if icon_name:
            button.icon = load_icon(icon_name)
            button.iconSize = qt.QSize(_ICON_SIZE_PIXELS, _ICON_SIZE_PIXELS)
        button.connect("clicked()", self.context.make_user_slot(action))
        return button

    def create_check_box(self, text: str, action: Action, tooltip: str = "") -> Any:
        """Create a check box that runs `action` when the user clicks it."""
        check_box = qt.QCheckBox(text)
        check_box.toolTip = tooltip
        check_box.connect("clicked()", self.context.make_user_slot(action))
        return check_box

    def create_choice(self, items: Sequence[str] = (), action: Action | None = None, tooltip: str = "") -> Any:
        """Create a combo box that runs `action` when the user selects an item."""
        combo_box = create_combo_box(items, self.context.make_user_slot(action) if action else None)
        combo_box.toolTip = tooltip
        return combo_box

    def create_node_selector(self, class_names: Sequence[str], tooltip: str, action: Action | None = None) -> Any:
        """Create a selector of nodes of some MRML classes, or None, that runs `action` when the user selects one."""

        def run_action() -> None:
            # A selector also moves by itself, to a neighbour, when its node is deleted.
            if action and self.is_visible and not self.context.observer.has_removed_node:
                self.context.make_user_slot(action)()
            self.context.dispatcher.schedule_refresh()

        selector = slicer.qMRMLNodeComboBox()
        selector.nodeTypes = list(class_names)
        selector.addEnabled = selector.removeEnabled = selector.showChildNodeTypes = False
        selector.noneEnabled = True
        selector.toolTip = tooltip
        selector.setMRMLScene(self.session.scene)
        selector.connect("currentNodeChanged(vtkMRMLNode*)", run_action)
        return selector

    def enable_button(self, button: Any, *unmet_preconditions: str, during_job: bool = False) -> None:
        """Enable a button, or disable it with the first non-empty precondition as its tooltip."""
        if self.logic.is_busy and not during_job:
            unmet_preconditions = (_BUSY_TOOLTIP, *unmet_preconditions)
        reason = next(filter(None, unmet_preconditions), "")
        button.enabled = not reason
        button.toolTip = reason or self._tooltips[id(button)]

    def check_shape(self) -> str:
        return render_diagnostic(check_shape(self.session.patient))

    def check_mesh(self) -> str:
        return render_diagnostic(check_mesh(self.session.patient))

    def check_result(self, view: View) -> str:
        return render_diagnostic(check_result(self.session.patient, view))

    def check_study(self) -> str:
        directory = self.session.study_directory
        if not directory:
            return render_diagnostic(NO_STUDY)
        return require(Path(directory).is_dir(), f"{directory} no longer exists. Open the study again.")

    def check_build(self) -> str:
        return require(self.session.build_directory and self.logic.results.build, render_diagnostic(NO_BUILD))

    def check_build_is_current(self) -> str:
        """Only a build that the panel made from the open study can be found outdated."""
        provenance = self.session.build_provenance
        if provenance is None or self.check_study():
            return ""
        changed_inputs = ", ".join(provenance.find_changed_inputs(self.logic.study.make_build_provenance()))
        return require(not changed_inputs, f"The build is outdated. Changed since it was made: {changed_inputs}.")

    def get_missing_result_hint(self, view: View, advice: str) -> StatusMessage:
        """Return the hint for a patient without a current fit or plan. `advice` applies if there never was one."""
        patient = self.session.patient
        if patient and patient.shape_error:
            return StatusMessage(self.check_shape(), Tone.WARNING)
        if patient and patient.find_changed_inputs(view):
            return StatusMessage(self.check_result(view), Tone.WARNING)
        return StatusMessage(self.check_shape() or advice)

    def ask_directory(self, title: str) -> str:
        """Show a directory dialog. Returns "" if it is cancelled."""
        return qt.QFileDialog.getExistingDirectory(self.widget, title, self.session.study_directory)

    def ask_input_file(self, title: str, name_filter: str = "") -> str:
        """Show a dialog for an existing file. Returns "" if it is cancelled."""
        return qt.QFileDialog.getOpenFileName(self.widget, title, "", name_filter)

    def ask_output_file(self, title: str, default_name: str, format_name: str) -> str:
        """Show a save dialog, and append the extension of `default_name` if the user omits it."""
        extension = Path(default_name).suffix
        path = qt.QFileDialog.getSaveFileName(self.widget, title, default_name, f"{format_name} (*{extension})")
        if not path or path.lower().endswith(extension):
            return path
        if Path(path + extension).exists():  # The dialog has not asked about replacing this file.
            raise InputError(
                "scene.output_exists",
                "{path} already exists.",
                action="Select it by its whole name to replace it.",
                path=path + extension,
            )
        return path + extension


def make_button_action(button: Any, text: str = "") -> NextAction:
    """Return the action that presses one of a refreshed page's buttons. `text` defaults to the button's."""
    return NextAction(text or button.text, button.click, "" if button.enabled else button.toolTip)


def open_in_browser(path: Path) -> None:
    """Open a file with the desktop's default program."""
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))


def require(condition: object, unmet_precondition: str) -> str:
    """Return `unmet_precondition`, or "" if `condition` is true."""
    return "" if condition else unmet_precondition
