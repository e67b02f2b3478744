"""Emulation of `slicer.app`, `qt`, `ctk` and `slicer.ScriptedLoadableModule`."""

import importlib.util
import os
import shlex
import sys
import traceback
import unittest
from functools import partial
from types import ModuleType

import slicer
import vtk
from PySide6 import QtCore, QtWidgets

from support.host.api import RECORDED_CLASSES
from support.host.pythonqt import (
    NotEmulatedError,
    captured_errors,
    emit_signal,
    get_proxy_class,
    register_emulation,
    wrap,
)
from support.host.scene import OffscreenSliceView, OffscreenThreeDView, SlicerCore
from support.host.widgets import qMRMLPlotWidget

# Pixel size of each off-screen view.
_VIEW_SIZE = (500, 305)
# Pixel size of the module panel on a 1366 × 768 screen with the Data Probe collapsed.
_PANEL_SIZE = (420, 540)


@register_emulation
class qSlicerLayoutManager(QtCore.QObject):
    def __init__(self):
        super().__init__()
        self._plot = qMRMLPlotWidget()

    def viewWidget(self, node):
        if not node.IsA("vtkMRMLPlotViewNode"):
            raise NotEmulatedError(f"the widget of a {node.GetClassName()}")
        return self._plot

    def mrmlSliceLogics(self):
        return slicer.app.applicationLogic().GetSliceLogics()


@register_emulation
class qSlicerScriptedLoadableModule(QtCore.QObject):
    title = helpText = acknowledgementText = ""
    categories = dependencies = contributors = ()


@register_emulation
class qSlicerScriptedLoadableModuleWidget(QtWidgets.QWidget):
    isEntered = False


@register_emulation
class qSlicerApplication(QtWidgets.QApplication):
    SIGNALS = ("startupCompleted()",)

    def applicationLogic(self):
        return self.core.logic

    def layoutManager(self):
        return self.layout_manager

    def testingEnabled(self):
        return True


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        pass


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        slicer.app.processEvents()


class SlicerHost:
    """The emulated application. Create one per process; `home` is its settings and temporary directory."""

    def __init__(self, home, main_window=True):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        self.app = qSlicerApplication([])
        self.app.core = SlicerCore(home)
        self.app.layout_manager = qSlicerLayoutManager() if main_window else None
        self.app.temporaryPath = str(home)
        self.scene = self.app.core.scene
        slicer.app = wrap(self.app)
        slicer.qMRMLNodeComboBox = get_proxy_class("qMRMLNodeComboBox")
        slicer.util.selectModule = self._select_module
        slicer.util.mainWindow = lambda: wrap(self.window) if main_window else None
        _register_module("qt", __getattr__=partial(_get_recorded_class, "Q"))
        _register_module("ctk", __getattr__=partial(_get_recorded_class, "ctk"))
        bases = (ScriptedLoadableModule, ScriptedLoadableModuleWidget, ScriptedLoadableModuleTest)
        _register_module("slicer.ScriptedLoadableModule", **{base.__name__: base for base in bases})
        _install_python_launcher(home / "bin")
        sys.excepthook = _record_exception  # Receives the exceptions raised in VTK observers.
        self.window = QtWidgets.QWidget()
        self.widget = self._scroll_area = None
        self._is_entered = False
        QtWidgets.QVBoxLayout(self.window)
        if main_window:
            self.slice = OffscreenSliceView(self.app.core, _VIEW_SIZE)
            self.three_d = OffscreenThreeDView(self.app.core, _VIEW_SIZE)
            self._layout_logic = slicer.vtkMRMLLayoutLogic()
            self._layout_logic.SetMRMLScene(self.scene)
        # Observe after creating the views, which log a warning when there is no X server.
        self._output_window = vtk.vtkOutputWindow.GetInstance()
        for event in ("ErrorEvent", "WarningEvent"):
            self._output_window.AddObserver(
                event, vtk.calldata_type(vtk.VTK_STRING)(lambda _, __, text: captured_errors.append(text))
            )

    def load_module(self, path):
        """Import a scripted module as Slicer does."""
        sys.path.insert(0, str(path.parent))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        self.module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)
        self.instance = getattr(self.module, path.stem)(wrap(qSlicerScriptedLoadableModule()))
        emit_signal(self.app, "startupCompleted()")

    def open_panel(self, enter=True):
        """Create the module widget in a vertical scroll area, as Slicer does, and return it."""
        if self._scroll_area:
            self._scroll_area.deleteLater()
            self.app.sendPostedEvents(None, QtCore.QEvent.DeferredDelete)
        parent = qSlicerScriptedLoadableModuleWidget()
        QtWidgets.QVBoxLayout(parent).setContentsMargins(0, 0, 0, 0)
        self._scroll_area = QtWidgets.QScrollArea(widgetResizable=True)
        self._scroll_area.setHorizontalScrollBarPolicy(QtCore.Qt.ScrollBarAlwaysOff)
        self._scroll_area.setWidget(parent)
        self._scroll_area.setFixedSize(*_PANEL_SIZE)
        self.window.layout().addWidget(self._scroll_area)
        self.widget = getattr(self.module, f"{self.module.__name__}Widget")(wrap(parent))
        self.widget.setup()
        self._is_entered = False
        if enter:
            self._select_module(self.module.__name__)
        self.window.show()
        self.window.activateWindow()
        self.process_events()
        return self.widget

    def get_layout_description(self):
        return self._layout_logic.GetLayoutNode().GetCurrentLayoutDescription()

    def process_events(self):
        for _ in range(4):
            self.app.processEvents()

    def _select_module(self, name):
        is_tested_module = name == self.module.__name__
        if is_tested_module != self._is_entered:
            self._is_entered = is_tested_module
            self._scroll_area.setVisible(is_tested_module)
            (self.widget.enter if is_tested_module else self.widget.exit)()


def _install_python_launcher(directory):
    """Put a PythonSlicer script on PATH. As with the real launcher, killing it leaves its child process running."""
    if os.name != "posix":
        return
    directory.mkdir()
    (directory / "PythonSlicer").write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@"\nexit $?\n')
    (directory / "PythonSlicer").chmod(0o755)
    os.environ["PATH"] = f"{directory}{os.pathsep}{os.environ['PATH']}"


def _get_recorded_class(prefix, name):
    if name.startswith(prefix) and name in RECORDED_CLASSES:
        return get_proxy_class(name)
    raise AttributeError(f"no class {name} was recorded")


def _register_module(name, **content):
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(content)


def _record_exception(error_type, error, error_traceback):
    captured_errors.append("".join(traceback.format_exception(error)))
    sys.__excepthook__(error_type, error, error_traceback)
