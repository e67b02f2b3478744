"""A simulated user at the panel. Subclasses supply what differs between the test host and Slicer."""

import time
from abc import ABC, abstractmethod

import qt
import slicer

from LAShapeModelLib.scene import layouts

# Only a hang takes this long, even on a busy machine.
_TIMEOUT_SECONDS = 600
_POLL_INTERVAL_SECONDS = 0.02


class PanelUser(ABC):
    def __init__(self, widget):
        self.widget, self.panel, self.logic = widget, widget.panel, widget.logic
        self.scene = slicer.mrmlScene

    @property
    def patient(self):
        return self.logic.session.patient

    @property
    def message(self):
        return self.panel.status_bar.text_box.plainText

    @property
    def tone(self):
        return self.panel.status_bar.message.tone.name

    @property
    def layout_node(self):
        return self.scene.GetFirstNodeByClass("vtkMRMLLayoutNode")

    @property
    def layout(self):
        return self.layout_node.GetViewArrangement()

    def get_visible_scan(self):
        return layouts.get_visible_volume(self.scene.GetNodeByID("vtkMRMLSliceCompositeNodeRed"))

    def get_visible_names(self):
        """Return the names of the visible models, markups and segmentations."""
        return {
            node.GetName()
            for class_name in ("vtkMRMLModelNode", "vtkMRMLMarkupsNode", "vtkMRMLSegmentationNode")
            for node in slicer.util.getNodesByClass(class_name)
            if node.GetDisplayVisibility() and not node.GetHideFromEditors()
        }

    def process_events(self):
        """Run the event loop a few times, and until any subject has been loaded."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        for _ in range(4):
            slicer.app.processEvents()
            while self.panel.context.subject_loader.is_running:
                assert time.monotonic() < deadline, "timed out loading a subject"
                slicer.app.processEvents()

    def wait_until(self, predicate):
        """Wait until `predicate` holds both before and after the pending events, such as the refresh after a job."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while True:
            held_before = predicate()
            self.process_events()
            if held_before and predicate():
                return
            assert not self.logged_errors, self.logged_errors[0]
            assert time.monotonic() < deadline, f"timed out at: {self.message}"
            time.sleep(_POLL_INTERVAL_SECONDS)

    def wait_until_idle(self):
        """Wait until the panel has done everything that follows from the user's actions."""
        self.wait_until(lambda: self.panel.is_idle)

    def wait_for_success(self):
        """As `wait_until_idle`, and assert that no error is shown."""
        self.wait_until_idle()
        assert self.tone != "ERROR", self.message

    def open_page(self, page):
        navigation = self.panel.navigation
        navigation.widget.currentIndex = navigation.get_tab_index(page.page_id)
        self.press(navigation.step_buttons[page.page_id])
        assert self.panel.page is page

    def press(self, button, *dialog_responses):
        """Click a button, and select `dialog_responses` in the file dialogs that it opens."""
        self.process_events()
        assert button.visible, f"{button.text} is not visible"
        assert button.enabled, f"{button.text} is disabled: {button.toolTip}"
        self.set_dialog_responses([str(response) for response in dialog_responses])
        button.click()
        self.process_events()

    def press_next(self, expected_text, *dialog_responses):
        """Press the Next button, whose text must contain `expected_text`, and wait for what follows."""
        self.wait_until_idle()
        button = self.panel.status_bar.next_button
        assert expected_text in button.text, button.text
        self.press(button, *dialog_responses)
        self.wait_for_success()

    def select_item(self, combo_box, text):
        self.process_events()
        assert combo_box.visible
        assert combo_box.enabled
        assert combo_box.findText(text) >= 0, [combo_box.itemText(index) for index in range(combo_box.count)]
        combo_box.currentIndex = combo_box.findText(text)
        self.emit_activated(combo_box)
        self.process_events()

    def select_node(self, selector, node):
        self.process_events()
        assert selector.visible
        assert selector.enabled
        selector.setCurrentNode(node)
        self.process_events()

    def select_row(self, table, first_cell):
        self.process_events()
        assert table.widget.visible
        table.widget.selectRow([row[0] for row in table.rows].index(first_cell))
        self.process_events()

    def click_in_slice(self, ras):
        self.scene.GetNodeByID("vtkMRMLSliceNodeRed").JumpSliceByCentering(*ras)
        self.drag_mouse("slice", [ras])

    def click_in_3d(self, ras):
        self.drag_mouse("3D", [ras])

    def drag_mouse(self, view, ras_points):
        """Press the left button at the first point, move through the others, and release."""
        self.process_events()
        interactor, to_display = self.render_view(view)
        events = [("MouseMove", ras_points[0]), ("LeftButtonPress", ras_points[0])]
        events += [("MouseMove", point) for point in ras_points[1:]] + [("LeftButtonRelease", ras_points[-1])]
        for event, position in [(event, to_display(point)) for event, point in events]:
            interactor.SetEventInformation(round(position[0]), round(position[1]))
            interactor.InvokeEvent(f"{event}Event")
        self.process_events()

    def is_fully_visible(self, widget):
        """Return whether all of a widget can be seen without scrolling."""
        if not widget.visible:
            return False
        parent = widget.parentWidget()
        while parent:
            corner = widget.mapTo(parent, qt.QPoint(0, 0))
            right, bottom = corner.x() + widget.width, corner.y() + widget.height
            if min(corner.x(), corner.y(), parent.width - right, parent.height - bottom) < 0:
                return False
            parent = parent.parentWidget()
        return True

    def take_screenshot(self, name):  # noqa: B027 (only Slicer itself takes screenshots)
        """Mark a moment that the tutorial shows."""

    @property
    @abstractmethod
    def logged_errors(self):
        """The list of errors and warnings logged so far."""

    @abstractmethod
    def render_view(self, view):
        """Render the red "slice" view or the "3D" view. Returns its interactor, and a function from RAS to pixels."""

    @abstractmethod
    def set_dialog_responses(self, responses):
        """Set the paths to select in the next file dialogs."""

    @abstractmethod
    def emit_activated(self, combo_box):
        """Signal that the user has picked a combo box's current item."""

    @abstractmethod
    def press_keys(self, keys):
        """Press a key sequence, such as "Ctrl+Return"."""

    @abstractmethod
    def load_volume(self, path):
        """Load a volume and show it in the slice views, as dropping the file on Slicer does. Returns its node."""

    @abstractmethod
    def save_scene(self, path):
        """Save the scene as a bundle."""

    @abstractmethod
    def load_scene(self, path):
        """Import a bundle into the scene."""

    @abstractmethod
    def list_save_dialog_names(self):
        """Return the file name that the Save dialog offers for each node."""

    @abstractmethod
    def cut_with_scissors(self, ras_corners):
        """In Segment Editor, erase inside a polygon as the red slice view shows it."""

    @abstractmethod
    def undo_segment_edit(self):
        """Press Undo in Segment Editor."""

    def return_to_module(self):
        slicer.util.selectModule("LAShapeModel")
        self.process_events()
