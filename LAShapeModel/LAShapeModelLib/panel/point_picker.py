"""Asks the user for one click in any view."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

from LAShapeModelLib.panel.dispatcher import Action

type PointCallback = Callable[[list[float]], object]


class PointPicker:
    """The click goes into a temporary point list, so that a rejected click leaves the user's points unchanged."""

    def __init__(self, scene: Any, make_slot: Callable[[Action], Callable[[], None]]) -> None:
        self._scene = scene
        self._make_slot = make_slot
        self._node: Any = None
        self._prompt = ""
        self._callback: PointCallback | None = None

    @property
    def prompt(self) -> str:
        """The request, or "" unless Slicer is in place mode for it."""
        if not (self._callback and self._has_node):
            return ""
        interaction_node = slicer.app.applicationLogic().GetInteractionNode()
        is_active_list = slicer.modules.markups.logic().GetActiveListID() == self._node.GetID()
        is_placing = interaction_node.GetCurrentInteractionMode() == interaction_node.Place
        return self._prompt if is_active_list and is_placing else ""

    @property
    def is_pending(self) -> bool:
        """Whether a click is awaited, or has been made and not yet delivered."""
        return bool(self.prompt or (self._callback and self._has_node and self._node.GetNumberOfDefinedControlPoints()))

    def request_point(self, prompt: str, label: str, colour: tuple[float, ...], callback: PointCallback) -> None:
        """Enter place mode. `callback` receives the click's RAS position."""
        self.stop()
        node = self._node if self._has_node else self._create_node()
        node.SetName(label)
        node.GetDisplayNode().SetActiveColor(*colour)
        node.GetDisplayNode().SetSelectedColor(*colour)
        self._prompt, self._callback = prompt, callback
        slicer.modules.markups.logic().SetActiveList(node)
        interaction_node = slicer.app.applicationLogic().GetInteractionNode()
        interaction_node.SetPlaceModePersistence(False)
        interaction_node.SetCurrentInteractionMode(interaction_node.Place)

    def stop(self) -> None:
        """Withdraw the request, and leave place mode."""
        if self.prompt:
            slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
        self._callback = None
        if self._has_node:
            self._node.RemoveAllControlPoints()

    @property
    def _has_node(self) -> bool:
        return self._node is not None and bool(self._scene.IsNodePresent(self._node))

    def _create_node(self) -> Any:
        node = self._node = slicer.vtkMRMLMarkupsFiducialNode()
        node.SetSaveWithScene(False)
        node.SetHideFromEditors(True)
        self._scene.AddNode(node).CreateDefaultDisplayNodes()
        node.SetControlPointLabelFormat("%N")
        node.GetDisplayNode().SetSaveWithScene(False)
        node.GetDisplayNode().SetPropertiesLabelVisibility(False)
        # Deferred, because Slicer is still handling the click when the event fires.
        node.AddObserver(node.PointPositionDefinedEvent, lambda *_: qt.QTimer.singleShot(0, self._deliver_point))
        return node

    def _deliver_point(self) -> None:
        callback = self._callback
        if callback and self._node.GetNumberOfDefinedControlPoints():
            position = list(self._node.GetNthControlPointPositionWorld(0))
            self.stop()
            self._make_slot(lambda: callback(position))()
