"""Emulation of the Slicer widgets and Qt dialogs that the panel uses."""

import vtk
from PySide6 import QtWidgets

from support.host.pythonqt import emit_signal, register_emulation

# Paths that the next file dialogs will return, and the local files opened through QDesktopServices.
dialog_responses, opened_urls = [], []


@register_emulation
class QFileDialog:
    getExistingDirectory = getOpenFileName = getSaveFileName = staticmethod(lambda *_: str(dialog_responses.pop(0)))


@register_emulation
class QDesktopServices:
    openUrl = staticmethod(lambda url: opened_urls.append(url.toLocalFile()))


@register_emulation
class qMRMLNodeComboBox(QtWidgets.QWidget):
    SIGNALS = ("currentNodeChanged(vtkMRMLNode*)", "currentNodeChanged(bool)", "currentNodeIDChanged(QString)")
    nodeTypes = ()
    noneEnabled = showHidden = editEnabled = renameEnabled = False
    addEnabled = removeEnabled = showChildNodeTypes = True
    currentNodeID = property(
        lambda self: self._node.GetID() if self._node else "", lambda self, value: self.setCurrentNode(value)
    )

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene, self._node, self._nodes = None, None, []
        self.box = QtWidgets.QComboBox()
        self.box.activated.connect(lambda index: self.setCurrentNode(self.box.itemData(index)))
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.box)
        self.setEnabled(False)

    def currentNode(self):
        return self._node

    def setMRMLScene(self, scene):
        self._scene = scene
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent)
        observer_tags = [scene.AddObserver(event, lambda *_: self._update_node_list()) for event in events]
        self.destroyed.connect(lambda: [scene.RemoveObserver(tag) for tag in observer_tags])
        self.setEnabled(True)
        self._update_node_list(select_first=True)
        if self._node is None:
            emit_signal(self, self.SIGNALS[0], None)

    def setCurrentNode(self, node):
        node = self._scene.GetNodeByID(node) if isinstance(node, str) and self._scene else node
        previous_node, self._node = self._node, node if node in self._nodes else None
        self.box.setCurrentIndex(self.box.findData(self.currentNodeID))
        if self._node is not previous_node:
            for signature, value in zip(
                self.SIGNALS, (self._node, self._node is not None, self.currentNodeID), strict=True
            ):
                emit_signal(self, signature, value)

    def _accepts_node(self, node):
        has_node_type = any(
            node.IsA(node_type) if self.showChildNodeTypes else node.GetClassName() == node_type
            for node_type in self.nodeTypes
        )
        return has_node_type and (self.showHidden or not node.GetHideFromEditors())

    def _update_node_list(self, select_first=False):
        if self._scene.IsBatchProcessing():
            return
        previous_nodes, self._nodes = self._nodes, [node for node in self._scene.GetNodes() if self._accepts_node(node)]
        self.box.clear()
        for text, key in [("None", "")] * self.noneEnabled + [(node.GetName(), node.GetID()) for node in self._nodes]:
            self.box.addItem(text, key)
        has_menu, node = self.addEnabled or self.removeEnabled or self.renameEnabled or self.editEnabled, self._node
        if node is not None and node not in self._nodes:  # Select a neighbour, even with `noneEnabled`.
            node = self._nodes[min(previous_nodes.index(node), len(self._nodes) - 1)] if self._nodes else None
        elif (
            node is None
            and self._nodes
            and not previous_nodes
            and not self.noneEnabled
            and (select_first or not has_menu)
        ):
            node = self._nodes[0]
        self.setCurrentNode(node)


@register_emulation
class qMRMLPlotView(QtWidgets.QWidget):
    """A plot view. As in Slicer, its axes take no tick labels from the chart node."""

    def __init__(self):
        super().__init__()
        self._chart = vtk.vtkChartXY()
        self._scene = vtk.vtkContextScene()
        self._scene.AddItem(self._chart)

    def chart(self):
        return self._chart


@register_emulation
class qMRMLPlotWidget(QtWidgets.QWidget):
    def __init__(self):
        super().__init__()
        self._view = qMRMLPlotView()

    def plotView(self):
        return self._view
