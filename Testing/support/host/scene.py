"""Slicer without Qt: the scene, the module logics, and off-screen views run by the real displayable managers."""

from types import SimpleNamespace

import numpy as np
import slicer
import vtk

_LOGIC_CLASS_NAMES = {
    "Colors": "vtkSlicerColorLogic",
    "Cameras": "vtkSlicerCamerasModuleLogic",
    "Units": "vtkSlicerUnitsLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Models": "vtkSlicerModelsLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
}
_3D_MANAGER_NAMES = [
    f"vtkMRML{name}DisplayableManager" for name in ("Camera", "View", "Model", "Markups", "ColorLegend")
]
_SLICE_MANAGER_NAMES = [
    f"vtkMRML{name}DisplayableManager" for name in ("ModelSlice", "Crosshair", "Markups", "ColorLegend")
]
# slicer-core ships no colour files, so these tables are interpolated from RGB control points.
_COLOUR_FILES = {
    "GenericColors": [(0, 0, 0), (255, 255, 255)],
    "GenericAnatomyColors": [(0, 0, 0), (255, 255, 255)],
    "ColdToHotRainbow": [(0, 0, 255), (0, 255, 255), (0, 255, 0), (255, 255, 0), (255, 0, 0)],
    "DivergingBlueRed": [(59, 76, 192), (221, 221, 221), (180, 4, 38)],
}


class SlicerCore:
    """The scene and the application and module logics. A second instance in one process crashes at exit."""

    def __init__(self, home):
        _write_colour_files(home / "share" / "ColorFiles")
        self.scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        self.logic = application = slicer.vtkSlicerApplicationLogic()
        application.SetHomeDirectory(str(home))
        application.SetShareDirectory("share")
        application.SetTemporaryPath(str(home))
        self.scene.AddNewNodeByClass("vtkMRMLCrosshairNode").SetCrosshairName("default")
        application.SetMRMLScene(self.scene)
        self._remote, self._data = slicer.vtkMRMLRemoteIOLogic(), slicer.vtkDataIOManagerLogic()
        self._remote.GetCacheManager().SetRemoteCacheDirectory(str(home / "cache"))
        self._data.SetMRMLApplicationLogic(application)
        self._data.SetAndObserveDataIOManager(self._remote.GetDataIOManager())
        application.SetMRMLSceneDataIO(self.scene, self._remote, self._data)
        application.SetSliceLogics(vtk.vtkCollection())
        application.SetViewLogics(vtk.vtkCollection())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene, True)
        slicer.modules = SimpleNamespace()
        for name, class_name in _LOGIC_CLASS_NAMES.items():
            logic = getattr(slicer, class_name)()
            logic.SetMRMLApplicationLogic(application)
            application.SetModuleLogic(name, logic)
            logic.SetMRMLScene(self.scene)
            setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
        application.SetColorLogic(slicer.modules.colors.logic())
        for factory, names in (
            (
                slicer.vtkMRMLThreeDViewDisplayableManagerFactory,
                [*_3D_MANAGER_NAMES, "vtkMRMLSegmentationsDisplayableManager3D"],
            ),
            (
                slicer.vtkMRMLSliceViewDisplayableManagerFactory,
                [*_SLICE_MANAGER_NAMES, "vtkMRMLSegmentationsDisplayableManager2D"],
            ),
        ):
            factory.GetInstance().SetMRMLApplicationLogic(application)
            for name in names:
                factory.GetInstance().RegisterDisplayableManager(name)
        _synchronize_subject_hierarchy(self.scene)


def _synchronize_subject_hierarchy(scene):
    """Emulate Slicer's Qt layer, which creates a hierarchy item for each node and merges imported hierarchies."""

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def on_added(_, __, node):
        if node.IsA("vtkMRMLSubjectHierarchyNode"):
            slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene)
        elif node.IsA("vtkMRMLDisplayableNode") and not (scene.IsImporting() or node.GetHideFromEditors()):
            hierarchy = scene.GetSubjectHierarchyNode()
            hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def on_removing(_, __, node):
        if node.IsA("vtkMRMLDisplayableNode") and not scene.IsClosing():
            hierarchy = scene.GetSubjectHierarchyNode()
            if item := hierarchy.GetItemByDataNode(node):
                hierarchy.RemoveItem(item, False, False)

    scene.AddObserver(scene.NodeAddedEvent, on_added)
    scene.AddObserver(scene.NodeAboutToBeRemovedEvent, on_removing)
    scene.AddObserver(scene.StartCloseEvent, lambda *_: scene.GetSubjectHierarchyNode().RemoveAllItems(False))
    for event in (scene.EndImportEvent, scene.EndCloseEvent):
        scene.AddObserver(event, lambda *_: slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene))


class OffscreenView:
    def __init__(self, factory, observer, style, size):
        self.renderer, self.window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.SetSize(*size)
        self.window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        self.interactor.SetInteractorStyle(style)
        self.interactor.Initialize()
        self.group = slicer.vtkMRMLDisplayableManagerGroup()
        self.group.Initialize(factory.GetInstance(), self.renderer)
        self.observer = observer
        observer.SetDisplayableManagers(self.group)
        observer.SetInteractor(self.interactor)

    def render(self):
        """Render the view. Picking uses the most recent frame."""
        self.window.Render()


class OffscreenThreeDView(OffscreenView):
    def __init__(self, core, size):
        factory, observer = slicer.vtkMRMLThreeDViewDisplayableManagerFactory, slicer.vtkMRMLThreeDViewInteractorStyle()
        super().__init__(factory, observer, vtk.vtkInteractorStyle3D(), size)
        self.logic = _attach_logic(slicer.vtkMRMLViewLogic(), core, core.logic.GetViewLogics())
        self.node = self.logic.AddViewNode("1")
        self.node.SetMappedInLayout(True)
        self.group.SetMRMLDisplayableNode(self.node)

    def to_screen(self, ras):
        self.renderer.SetWorldPoint(*ras, 1)
        self.renderer.WorldToDisplay()
        return self.renderer.GetDisplayPoint()[:2]


class OffscreenSliceView(OffscreenView):
    def __init__(self, core, size):
        factory, observer = slicer.vtkMRMLSliceViewDisplayableManagerFactory, slicer.vtkMRMLSliceViewInteractorStyle()
        super().__init__(factory, observer, vtk.vtkInteractorStyleUser(), size)
        self.renderer.GetActiveCamera().ParallelProjectionOn()
        self.window.SetNumberOfLayers(2)
        self.logic = _attach_logic(slicer.vtkMRMLSliceLogic(), core, core.logic.GetSliceLogics())
        observer.SetSliceLogic(self.logic)
        self.node = self.logic.AddSliceNode("Red")
        self.node.SetDefaultOrientation("Axial")
        self.node.SetOrientation("Axial")
        self.node.SetMappedInLayout(True)
        self.group.SetMRMLDisplayableNode(self.node)
        self.logic.ResizeSliceNode(*size)

    def render(self):
        self.logic.ResizeSliceNode(*self.window.GetSize())
        super().render()

    def to_screen(self, ras):
        return np.linalg.solve(slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS()), [*ras, 1])[:2]


def _attach_logic(logic, core, collection):
    logic.SetMRMLApplicationLogic(core.logic)
    logic.SetMRMLScene(core.scene)
    collection.AddItem(logic)
    return logic


def _write_colour_files(directory):
    directory.mkdir(parents=True)
    for name, stops in _COLOUR_FILES.items():
        channels = [np.interp(range(256), np.linspace(0, 255, len(stops)), channel) for channel in np.transpose(stops)]
        lines = [f"{n} c{n} {r:.0f} {g:.0f} {b:.0f} 255\n" for n, (r, g, b) in enumerate(np.transpose(channels))]
        (directory / f"{name}.txt").write_text("".join(lines))
