"""The view layouts that the steps use, and the volumes in the slice views."""

from typing import Any

import slicer

SLICES_AND_3D = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
ONLY_3D = slicer.vtkMRMLLayoutNode.SlicerLayoutOneUp3DView
# The module's layout IDs, which Slicer does not use. Scenes store them.
CHART_AND_3D = 7341
FLAT_MAP_AND_3D = 7342
LARGE_3D_AND_SLICES = 7343

_3D_VIEW_XML = """<item><view class="vtkMRMLViewNode" singletontag="1">
  <property name="viewlabel" action="default">1</property></view></item>"""
# A dedicated plot view, so that its custom tick labels do not appear on other modules' charts.
_PLOT_VIEW_TAG = "LAShapeModel"
_CHART_AND_3D_XML = f"""
<layout type="vertical">
 {_3D_VIEW_XML}
 <item><view class="vtkMRMLPlotViewNode" singletontag="{_PLOT_VIEW_TAG}">
  <property name="viewlabel" action="default">LA</property></view></item>
</layout>"""
_FLAT_MAP_VIEW_TAG = "Flat map"
_FLAT_MAP_AND_3D_XML = f"""
<layout type="horizontal">
 {_3D_VIEW_XML}
 <item><view class="vtkMRMLSliceNode" singletontag="{_FLAT_MAP_VIEW_TAG}">
  <property name="orientation" action="default">Axial</property>
  <property name="viewlabel" action="default">Flat</property>
  <property name="viewcolor" action="default">#8a96a3</property>
  <property name="viewgroup" action="default">{FLAT_MAP_AND_3D}</property></view></item>
</layout>"""
_SLICE_VIEWS_XML = "".join(
    f"""<item><view class="vtkMRMLSliceNode" singletontag="{name}">
  <property name="orientation" action="default">{orientation}</property>
  <property name="viewlabel" action="default">{name[0]}</property>
  <property name="viewcolor" action="default">{colour}</property></view></item>"""
    for name, orientation, colour in (
        ("Red", "Axial", "#F34A33"),
        ("Green", "Coronal", "#6EB04B"),
        ("Yellow", "Sagittal", "#EDD54C"),
    )
)
_LARGE_3D_AND_SLICES_XML = f"""
<layout type="horizontal" split="true">
 {_3D_VIEW_XML.replace("<item>", '<item splitSize="720">')}
 <item splitSize="280"><layout type="vertical">{_SLICE_VIEWS_XML}</layout></item>
</layout>"""
_LAYOUT_DESCRIPTIONS = {
    CHART_AND_3D: _CHART_AND_3D_XML,
    FLAT_MAP_AND_3D: _FLAT_MAP_AND_3D_XML,
    LARGE_3D_AND_SLICES: _LARGE_3D_AND_SLICES_XML,
}
# Above this opacity, the foreground volume dominates a slice view.
_DOMINANT_FOREGROUND_OPACITY = 0.5


def register_layouts(scene: Any) -> Any:
    """Register the module's layouts, as is needed before opening a scene that uses one. Returns the layout node."""
    layout_node = scene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    for layout, description in _LAYOUT_DESCRIPTIONS.items():
        if layout_node and not layout_node.IsLayoutDescription(layout):
            layout_node.AddLayoutDescription(layout, description)
    return layout_node


def set_layout(scene: Any, layout: int) -> None:
    """Switch to a layout, and restore any maximised view, which would otherwise hide the layout's other views."""
    layout_node = register_layouts(scene)
    if layout_node is None:
        return
    if layout_node.GetNumberOfMaximizedViewNodes():
        layout_node.RemoveAllMaximizedViewNodes()
    if layout_node.GetViewArrangement() != layout:
        layout_node.SetViewArrangement(layout)


def get_plot_view_node(scene: Any) -> Any:
    """Return the module's plot view node, or None without a main window."""
    return scene.GetSingletonNode(_PLOT_VIEW_TAG, "vtkMRMLPlotViewNode")


def get_scan_composite_nodes(scene: Any) -> list[Any]:
    """Return the slice composite node of every slice view but the flat map's."""
    nodes = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode", scene)
    return [node for node in nodes if node.GetLayoutName() != _FLAT_MAP_VIEW_TAG]


def get_flat_map_composite_node(scene: Any) -> Any:
    """Return the slice composite node of the flat map's view, or None without a main window."""
    return scene.GetSingletonNode(_FLAT_MAP_VIEW_TAG, "vtkMRMLSliceCompositeNode")


def get_visible_volume(composite_node: Any) -> Any:
    """Return the volume that dominates a slice view, or None."""
    foreground_id, background_id = composite_node.GetForegroundVolumeID(), composite_node.GetBackgroundVolumeID()
    is_foreground_dominant = foreground_id and (
        not background_id or composite_node.GetForegroundOpacity() > _DOMINANT_FOREGROUND_OPACITY
    )
    volume_id = foreground_id if is_foreground_dominant else background_id
    volume = composite_node.GetScene().GetNodeByID(volume_id) if volume_id else None
    return volume if volume and not volume.GetHideFromEditors() else None


def get_visible_volumes(scene: Any) -> list[Any]:
    """Return the dominant volume of each slice view that has one."""
    return [volume for volume in map(get_visible_volume, get_scan_composite_nodes(scene)) if volume]


def show_scan_in_slices(scene: Any, scan: Any, allowed_nodes: list[Any]) -> None:
    """Remove all but `allowed_nodes` from the slice views, and fill an empty background with `scan`, or None."""
    allowed_ids = {node.GetID() for node in allowed_nodes}
    needs_fitting = False
    for composite_node in get_scan_composite_nodes(scene):
        if composite_node.GetBackgroundVolumeID() not in allowed_ids:
            needs_fitting = bool(scan)
            composite_node.SetBackgroundVolumeID(scan.GetID() if scan else None)
        if composite_node.GetForegroundVolumeID() not in allowed_ids:
            composite_node.SetForegroundVolumeID(None)
    if needs_fitting:
        slicer.app.applicationLogic().FitSliceToAll()
