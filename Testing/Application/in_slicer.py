"""Runs one session of a scenario in 3D Slicer, which exits with 0 if it passes.

Slicer --additional-module-paths MODULE --python-script in_slicer.py NAME SESSION_INDEX SCENARIO_DATA_JSON
"""

import json
import logging
import os
import sys
import traceback
from pathlib import Path

import ctk
import numpy as np
import qt
import slicer

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[2]))

from Application.scenario_data import ScenarioData
from Application.scenarios import SCENARIOS
from Application.user import PanelUser

# A small laptop's screen.
WINDOW_SIZE = (1366, 768)
# Warnings caused by a virtual screen, by having no web browser, and by closing any scene with a segmentation.
_UNRELATED_WARNINGS = (
    "QXcbConnection",
    "Unable to detect a launcher",
    "GetSegmentForSegmentSubjectHierarchyItem: Invalid MRML scene",
)


class SlicerUser(PanelUser):
    def __init__(self, screenshot_directory=None):
        qt.QCoreApplication.setAttribute(qt.Qt.AA_DontUseNativeDialogs)
        window = slicer.util.mainWindow()
        window.showNormal()
        window.resize(*WINDOW_SIZE)
        window.activateWindow()
        slicer.util.setPythonConsoleVisible(False)
        self._logged_errors = []
        slicer.app.errorLogModel().connect("entryAdded(ctkErrorLogLevel::LogLevel)", self._on_log_entry)
        logging.warning("This warning verifies that the log is observed.")
        slicer.app.processEvents()
        assert self._logged_errors.pop()
        slicer.util.selectModule("LAShapeModel")
        super().__init__(slicer.util.getModuleWidget("LAShapeModel"))
        self._screenshot_directory = screenshot_directory
        self._dialog_handlers = []
        self._dialog_timer = qt.QTimer()
        self._dialog_timer.connect("timeout()", self._handle_dialog)
        self._dialog_timer.start(100)

    def _on_log_entry(self, level):
        log = slicer.app.errorLogModel()
        text = log.logEntryDescription(log.logEntryCount() - 1)
        if level >= ctk.ctkErrorLogLevel.Warning and not any(fragment in text for fragment in _UNRELATED_WARNINGS):
            self._logged_errors.append(text)

    @property
    def logged_errors(self):
        return self._logged_errors

    def take_screenshot(self, name):
        if self._screenshot_directory:
            self.wait_until_idle()
            # Viewing the log clears its icon, which Slicer's start-up warnings have set.
            slicer.util.mainWindow().errorLogWidget().userViewed()
            self.process_events()
            slicer.util.forceRenderAllViews()
            self.process_events()
            ctk.ctkWidgetsUtils.grabWidget(slicer.util.mainWindow()).save(
                str(Path(self._screenshot_directory, f"{name}.png"))
            )

    def render_view(self, view):
        manager = slicer.app.layoutManager()
        widget = manager.sliceWidget("Red").sliceView() if view == "slice" else manager.threeDWidget(0).threeDView()
        assert widget.visible, f"the layout has no {view} view"
        widget.forceRender()

        def project_to_slice(ras):
            to_ras = manager.sliceWidget("Red").mrmlSliceNode().GetXYToRAS()
            return np.linalg.solve(slicer.util.arrayFromVTKMatrix(to_ras), [*ras, 1])

        def project_to_3d(ras):
            renderer = widget.renderWindow().GetRenderers().GetFirstRenderer()
            renderer.SetWorldPoint(*ras, 1)
            renderer.WorldToDisplay()
            return renderer.GetDisplayPoint()

        return widget.interactor(), project_to_slice if view == "slice" else project_to_3d

    def set_dialog_responses(self, responses):
        def enter_path(dialog, text):
            slicer.util.findChild(dialog, "fileNameEdit").text = text
            dialog.accept()

        self._dialog_handlers = [lambda dialog, text=text: enter_path(dialog, text) for text in responses]

    def _handle_dialog(self):
        if dialog := qt.QApplication.activeModalWidget():
            if self._dialog_handlers:
                self._dialog_handlers.pop(0)(dialog)
            elif not dialog.inherits("QProgressDialog"):
                self._logged_errors.append(f"an unexpected dialog opened: {dialog.windowTitle}")
                dialog.reject()

    def emit_activated(self, combo_box):
        combo_box.activated(combo_box.currentIndex)

    def press_keys(self, keys):
        sequence = qt.QKeySequence(keys)
        (shortcut,) = (
            candidate for candidate in self.panel.widget.findChildren(qt.QShortcut) if candidate.key == sequence
        )
        assert shortcut.parent().visible
        shortcut.activated()
        self.process_events()

    def load_volume(self, path):
        volume = slicer.util.loadVolume(str(path), {"singleFile": True})
        self.process_events()
        return volume

    def save_scene(self, path):
        assert slicer.util.saveScene(str(path))

    def load_scene(self, path):
        slicer.util.loadScene(str(path))
        self.process_events()

    def list_save_dialog_names(self):
        def read_names(dialog):
            table = slicer.util.findChild(dialog, "FileWidget")
            names.extend(table.item(row, 0).text() for row in range(table.rowCount))
            dialog.reject()

        names = []
        self._dialog_handlers = [read_names]
        slicer.util.openSaveDataDialog()
        return names

    def cut_with_scissors(self, ras_corners):
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setActiveEffectByName("Scissors")
        self.drag_mouse("slice", ras_corners)
        editor.setActiveEffectByName("")

    def undo_segment_edit(self):
        slicer.util.getModuleWidget("SegmentEditor").editor.undo()


def main(name, session_index, scenario_data_json):
    exit_code = 1
    try:
        user = SlicerUser(os.environ.get("LASHAPE_SCREENSHOTS"))
        SCENARIOS[name][int(session_index)](user, ScenarioData(**json.loads(scenario_data_json)))
        user.wait_until_idle()
        assert not user.logged_errors, user.logged_errors[0]
        exit_code = 0
    except Exception:
        traceback.print_exc(file=sys.__stderr__)
    slicer.util.exit(exit_code)


if __name__ == "__main__":
    main(*sys.argv[1:])
