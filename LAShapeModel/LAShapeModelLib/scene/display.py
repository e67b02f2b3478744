"""Display properties of the module's nodes: colour tables, legends and control points."""

import textwrap
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer
import vtk

from lashape.toolkit import COLOURS_BY_REGION, REGIONS, ColourScale
from LAShapeModelLib.mrml.models import DISPLAY_ARRAY, add_point_array
from LAShapeModelLib.scene.contrast import is_light_colour
from LAShapeModelLib.scene.visibility import UNMEASURED_COLOUR, restore_nan_colours
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.session import Session

# Odd, so that the middle of a diverging scale has its own entry.
_SCALE_COLOUR_COUNT = 255
# The legend's width and height as fractions of the view. It sits in the bottom left corner, which no vein reaches.
_LEGEND_SIZE = (0.11, 0.33)
# The errors share the window with a chart, so their view is half as high, and much wider than the atrium.
_ERROR_LEGEND_SIZE = (0.09, 0.7)
_LEGEND_POSITION = (0.01, 0.02)
_LEGEND_TITLE_WIDTH = 10
_LEGEND_LABEL_COUNT = 5
_LABEL_TEXT_SCALE = 2.4
_LABEL_BACKGROUND_OPACITY = 0.75


def colour_by_scale(session: Session, model: Any, array_name: str, scale: ColourScale) -> None:
    """Colour a model node by a continuous point array, with a legend. NaN is grey.

    A scene does not save a colour table's NaN colour, and VTK's default is a dark red that reads as dense scar. So an
    array with NaN is displayed through a copy in which NaN selects an extra, grey, first entry of the table. That is
    saved, and is right even in a Slicer without this extension.
    """
    colours = list(scale.map_to_colours(np.linspace(scale.low, scale.high, _SCALE_COLOUR_COUNT)))
    table_key = f"{zlib.crc32(repr(scale.palette).encode()):08x}"
    values = slicer.util.arrayFromModelPointData(model, array_name)
    if np.isnan(values).any():
        entry_width = (scale.high - scale.low) / (_SCALE_COLOUR_COUNT + 1)
        clipped_values = np.clip(values, scale.low + 1.5 * entry_width, scale.high - entry_width / 2)
        display_values = np.where(np.isnan(values), scale.low + entry_width / 2, clipped_values)
        add_point_array(model.GetPolyData(), DISPLAY_ARRAY, display_values)
        model.GetPolyData().Modified()
        array_name = DISPLAY_ARRAY
        colours.insert(0, UNMEASURED_COLOUR)
        table_key += " with grey"

    role = f"{roles.COLOUR_SCALE_PREFIX}{table_key}"
    table = _get_or_create_colour_table(session, role, f"LAShapeModel {role}", dict(enumerate(colours)))
    _display_point_array(model, array_name, table, (scale.low, scale.high))
    _add_legend(model, scale)


def colour_by_label(session: Session, model: Any, array_name: str, title: str, colours: Mapping[str, Any]) -> None:
    """Colour a model node by a point array of indices into `colours`, which maps label names to RGB."""
    table = _get_or_create_colour_table(session, f"{array_name} colours", title, colours)
    _display_point_array(model, array_name, table, (-0.5, len(colours) - 0.5))
    model.SetAttribute(roles.LEGEND_ATTRIBUTE, "no")


def colour_by_region(session: Session, model: Any) -> None:
    """Colour a model node by its `region` array."""
    colour_by_label(session, model, "region", "Atrial regions", {name: COLOURS_BY_REGION[name] for name in REGIONS})


def style_control_points(node: Any, colour: tuple[float, ...], size_mm: float, show_labels: bool = True) -> None:
    """Set a markups node's colour and glyph size.

    Labelled points lie in the blood pool, so they are visible through the surface and do not snap to it. Slicer draws
    a label in its point's colour, so labels get a contrasting background.
    """
    display_node = node.GetDisplayNode()
    with slicer.util.NodeModify(display_node):
        display_node.SetColor(*colour)
        display_node.SetSelectedColor(*colour)
        display_node.SetUseGlyphScale(False)
        display_node.SetGlyphSize(size_mm)
        display_node.SetPointLabelsVisibility(show_labels)
        display_node.SetPropertiesLabelVisibility(False)
        if show_labels:
            display_node.SetOccludedVisibility(True)
            display_node.SetOccludedOpacity(1.0)
            display_node.SetSnapMode(display_node.SnapModeUnconstrained)
            display_node.SetTextScale(_LABEL_TEXT_SCALE)
            text_property = display_node.GetTextProperty()
            text_property.SetShadow(False)
            text_property.SetBackgroundColor((0.1, 0.1, 0.1) if is_light_colour(colour) else (1.0, 1.0, 1.0))
            text_property.SetBackgroundOpacity(_LABEL_BACKGROUND_OPACITY)


def _get_or_create_colour_table(session: Session, role: str, name: str, colours: Mapping[Any, Any]) -> Any:
    table = session.get_node(role)
    if table is None:
        table = session.get_or_create_node(role, "vtkMRMLColorTableNode", name)
        with slicer.util.NodeModify(table):
            table.SetTypeToUser()
            table.SetNumberOfColors(len(colours))
            for index, (label, colour) in enumerate(colours.items()):
                table.SetColor(index, str(label), *colour, 1.0)
        restore_nan_colours(session.scene)
    return table


def _display_point_array(model: Any, array_name: str, table: Any, scalar_range: tuple[float, float]) -> None:
    display_node = model.GetDisplayNode()
    legend = slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(model)
    # Slicer logs an error on opening a scene in which a legend precedes its colour table, so each table gets a new one.
    if legend and display_node.GetColorNodeID() != table.GetID():
        model.GetScene().RemoveNode(legend)
    with slicer.util.NodeModify(display_node):
        display_node.SetActiveScalar(array_name, vtk.vtkAssignAttribute.POINT_DATA)
        display_node.SetAndObserveColorNodeID(table.GetID())
        display_node.SetScalarRangeFlag(display_node.UseManualScalarRange)
        display_node.SetScalarRange(*scalar_range)
        display_node.SetScalarVisibility(True)
        display_node.SetAmbient(0.25)
        display_node.SetDiffuse(0.75)


def _add_legend(model: Any, scale: ColourScale) -> None:
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(model)
    with slicer.util.NodeModify(legend):
        legend.SetTitleText(textwrap.fill(scale.label[0].upper() + scale.label[1:], _LEGEND_TITLE_WIDTH))
        is_error_surface = model.GetAttribute(roles.ROLE_ATTRIBUTE) == roles.ERROR_SURFACE
        legend.SetSize(*_ERROR_LEGEND_SIZE if is_error_surface else _LEGEND_SIZE)
        legend.SetPosition(*_LEGEND_POSITION)
        legend.SetUseColorNamesForLabels(False)
        legend.SetLabelFormat("%.1f" if scale.high - scale.low > 0.6 else "%.2f")
        legend.SetNumberOfLabels(_LEGEND_LABEL_COUNT)
        legend.SetVisibility(model.GetDisplayNode().GetVisibility())
    model.SetAttribute(roles.LEGEND_ATTRIBUTE, "yes")
