"""The scenarios' simulated user, in the test host."""

import json
import sys
from pathlib import Path

import numpy as np
import slicer
from PySide6 import QtGui, QtTest

from support.host.application import SlicerHost
from support.host.pythonqt import captured_errors, unwrap
from support.host.widgets import dialog_responses


def create_host_user(host):
    """Open the panel, and return a user at it. `Application.user` can be imported only once there is a host."""
    from Application.user import PanelUser

    class HostUser(HostActions, PanelUser):
        pass

    user = HostUser(host.open_panel())
    user.host = host
    return user


def run_host_scenario(host, name, scenario_data):
    """Run a scenario. An empty scene and a new panel stand in for restarting Slicer between its sessions."""
    from Application.scenarios import SCENARIOS

    for run_session in SCENARIOS[name]:
        user = create_host_user(host)
        try:
            run_session(user, scenario_data)
            user.wait_until_idle()
        finally:
            user.widget.cleanup()
            host.scene.Clear(0)


class HostActions:
    @property
    def logged_errors(self):
        return captured_errors

    def render_view(self, view):
        assert view == "3D" or "vtkMRMLSliceNode" in self.host.get_layout_description(), "the layout has no slice view"
        assert view == "slice" or "vtkMRMLViewNode" in self.host.get_layout_description(), "the layout has no 3D view"
        offscreen_view = self.host.slice if view == "slice" else self.host.three_d
        offscreen_view.render()
        return offscreen_view.interactor, offscreen_view.to_screen

    def set_dialog_responses(self, responses):
        dialog_responses[:] = responses

    def emit_activated(self, combo_box):
        unwrap(combo_box).activated.emit(combo_box.currentIndex)

    def press_keys(self, keys):
        QtTest.QTest.keySequence(self.host.window, QtGui.QKeySequence(keys))
        self.process_events()

    def load_volume(self, path):
        volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(path), Path(path).stem, 0)
        application = slicer.app.applicationLogic()
        application.GetSelectionNode().SetActiveVolumeID(volume.GetID())
        application.PropagateVolumeSelection()
        self.process_events()
        return volume

    def save_scene(self, path):
        assert self.scene.WriteToMRB(str(path))

    def load_scene(self, path):
        assert self.scene.ReadFromMRB(str(path), False)
        self.process_events()

    def list_save_dialog_names(self):
        """Slicer offers a node's own name, so nodes of one name are saved to one file."""
        names = []
        for node in slicer.util.getNodesByClass("vtkMRMLStorableNode"):
            is_offered = node.GetSaveWithScene() and not node.GetHideFromEditors() and node.AddDefaultStorageNode()
            if is_offered and node.GetStorageNode():
                names.append(f"{node.GetName()}.{node.GetStorageNode().GetDefaultWriteFileExtension()}")
        return names

    def cut_with_scissors(self, ras_corners):
        """Erase the box of the corners through all axial slices, and keep Segment Editor's history."""
        node = self.scene.GetFirstNodeByClass("vtkMRMLSegmentEditorNode").GetSegmentationNode()
        self._history = slicer.vtkSegmentationHistory()
        self._history.SetSegmentation(node.GetSegmentation())
        self._history.SaveState()
        segment = node.GetSegmentation().GetNthSegmentID(0)
        labelmap = slicer.vtkOrientedImageData()
        node.GetBinaryLabelmapRepresentation(segment, labelmap)
        to_world = slicer.util.vtkMatrixFromArray(np.eye(4))
        labelmap.GetImageToWorldMatrix(to_world)
        voxels = np.asarray(labelmap.GetPointData().GetScalars())
        indices = np.indices(labelmap.GetDimensions()[::-1]).reshape(3, -1)[::-1].T + labelmap.GetExtent()[::2]
        world = np.column_stack([indices, np.ones(len(indices))]) @ slicer.util.arrayFromVTKMatrix(to_world)[:2].T
        voxels[np.all((world > np.min(ras_corners, 0)[:2]) & (world < np.max(ras_corners, 0)[:2]), axis=1)] = 0
        slicer.vtkSlicerSegmentationsModuleLogic.SetBinaryLabelmapToSegment(labelmap, node, segment)

    def undo_segment_edit(self):
        self._history.RestorePreviousState()


def main(module_path, name, scenario_data_json):
    """Run a scenario in this process, on the module at `module_path`."""
    fields = json.loads(scenario_data_json)
    host = SlicerHost(Path(fields["directory"], "slicer"))
    host.load_module(Path(module_path))
    # These import lashape, which comes with the module.
    from Application.scenario_data import ScenarioData

    run_host_scenario(host, name, ScenarioData(**fields))
    host.app.aboutToQuit.emit()
    assert not captured_errors, captured_errors[0]
    try:
        __import__("matplotlib")
    except ImportError as error:
        print(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
