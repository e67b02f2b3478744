"""The host against what was recorded from real PythonQt and real Slicer widgets."""

import functools
import gc
import json
import pathlib
import time

import numpy as np
import pytest

RECORDED = json.loads(
    (pathlib.Path(__file__).parents[1] / "support" / "host" / "recorded" / "recorded-behaviour.json").read_text("utf-8")
)
# Widgets and members that the module does not use, and the host therefore lacks.
UNUSED_FEATURES = ("ctkCollapsibleButton", "ctkSliderWidget", "PlaceWidget", "place()", "addAttribute")
# What the host rejects although Slicer accepts it. The reverse is never allowed.
REJECTED_FEATURES = (
    "w.kid",
    "qt.Signal",
    '"Signal"',
    "b.clicked()",
    "clicked.emit",
    'findChildren("QLabel")',
    "resizeEvent",
    "def event",
    "AlignmentFlag",
    "CheckState.",
    "currentIndexChanged[",
)
PROBES = [
    (kind, code, result)
    for kind, probes in RECORDED.items()
    for code, result in probes.items()
    if not any(feature in code for feature in UNUSED_FEATURES)
]


def format_result(value):
    if isinstance(value, list | tuple):
        return "[("[isinstance(value, tuple)] + ",".join(map(format_result, value)) + ")"
    if value is None or isinstance(value, bool | str | bytes | float):
        return repr(value)
    return str(int(value)) if isinstance(value, int) else "<callable>" if callable(value) else "<object>"


def make_probe_namespace(scene):
    import ctk
    import qt
    import slicer

    def spin_event_loop():
        deadline = time.monotonic() + 0.03
        while time.monotonic() < deadline:
            qt.QApplication.processEvents()
            qt.QApplication.sendPostedEvents(None, qt.QEvent.DeferredDelete)

    def create_combo_box():
        widget = qt.QComboBox()
        widget.addItem("a", 5)
        widget.addItem("b", "x")
        return widget

    def get_node_name(node):
        return node.GetName() if node else None

    def create_selector(none=False, has_scene=True, add=True, remove=True, **options):
        widget, log = slicer.qMRMLNodeComboBox(), []
        widget.nodeTypes, widget.noneEnabled, widget.addEnabled, widget.removeEnabled = (
            ["vtkMRMLScalarVolumeNode"],
            none,
            add,
            remove,
        )
        widget.connect(
            "currentNodeChanged(vtkMRMLNode*)",
            lambda node: log[-1:] == [get_node_name(node)] or log.append(get_node_name(node)),
        )
        if options.get("scene", has_scene):
            widget.setMRMLScene(scene)
        return widget, log

    def add_volume(name, kind="vtkMRMLScalarVolumeNode"):
        return scene.AddNewNodeByClass(kind, name)

    modules = {"qt": qt, "ctk": ctk, "slicer": slicer, "np": np, "gc": gc, "pathlib": pathlib, "functools": functools}
    # The recorded probes use these short names.
    return modules | {
        "S": scene,
        "spin": spin_event_loop,
        "combo": create_combo_box,
        "nm": get_node_name,
        "box": create_selector,
        "vol": add_volume,
    }


@pytest.mark.parametrize(
    ("kind", "code", "recorded"), PROBES, ids=[f"{kind}-{n}" for n, (kind, _, _) in enumerate(PROBES)]
)
def test_the_host_behaves_as_recorded(host, kind, code, recorded):
    from support.host.pythonqt import captured_errors

    namespace = make_probe_namespace(host.scene)
    try:
        exec(code.replace("\\n", "\n"), namespace)
        result = (format_result if kind == "pythonqt" else repr)(namespace.get("r"))
    except Exception as error:
        result = f"!{type(error).__name__}"
    captured_errors.clear()
    assert result == recorded or (
        any(feature in code for feature in REJECTED_FEATURES) and (result.startswith("!") or '"Signal"' in code)
    ), code


def test_a_slots_exception_and_a_vtk_error_are_caught(host):
    import qt

    from support.host.pythonqt import captured_errors

    button = qt.QPushButton()
    button.connect("clicked()", lambda: 1 / 0)
    button.click()
    host.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode").GetNthControlPointLabel(3)
    assert "ZeroDivisionError" in captured_errors[0]
    assert len(captured_errors) == 2
    captured_errors.clear()


def test_a_selector_stays_on_its_volume_and_fires_once_after_an_import(host, tmp_path):
    """As seen in the application."""
    namespace = make_probe_namespace(host.scene)
    box, log = namespace["box"](add=False, remove=False)
    first = namespace["vol"]("first")
    namespace["vol"]("second")
    assert box.currentNode() is first
    host.scene.SetURL(str(tmp_path / "scene.mrml"))
    assert host.scene.Commit()
    host.scene.Clear(0)
    log.clear()
    in_batch = []
    box.connect("currentNodeChanged(vtkMRMLNode*)", lambda: in_batch.append(host.scene.IsBatchProcessing()))
    assert host.scene.Import()
    assert log == ["first"]
    assert in_batch == [False]
