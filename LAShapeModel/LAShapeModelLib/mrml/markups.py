"""Markups nodes as LPS points and curves."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk

from lashape.toolkit import CLOSED_CURVE, OPEN_CURVE, POINT_LIST, ControlPoint, Markup, flip_ras_lps

# Slicer searches for the surface within this times the square root of its diagonal, about 1.5 mm. With less, it misses
# the surface between control points and logs a warning. With more, a curve jumps across the left lateral ridge.
SURFACE_SEARCH_TOLERANCE = 0.13


def convert_node_to_markup(node: Any) -> Markup:
    """Return a curve node's interpolated points, or any other markups node's defined control points."""
    if node.IsA("vtkMRMLMarkupsCurveNode") and node.GetNumberOfDefinedControlPoints() > 1:
        curve_points = flip_ras_lps(slicer.util.arrayFromMarkupsCurvePoints(node, world=True))
        if node.GetCurveClosed():
            return Markup.from_positions(CLOSED_CURVE, node.GetName(), curve_points[:-1])
        return Markup.from_positions(OPEN_CURVE, node.GetName(), curve_points)

    control_points = [
        ControlPoint(
            node.GetNthControlPointLabel(index),
            flip_ras_lps(node.GetNthControlPointPositionWorld(index)),
            description=node.GetNthControlPointDescription(index),
        )
        for index in range(node.GetNumberOfControlPoints())
        if node.GetNthControlPointPositionStatus(index) == node.PositionDefined
    ]
    return Markup(POINT_LIST, node.GetName(), control_points)


def get_control_points(node: Any) -> np.ndarray:
    """Return a markups node's (n, 3) control points in world LPS mm."""
    return flip_ras_lps(np.reshape(slicer.util.arrayFromMarkupsControlPoints(node, world=True), (-1, 3)))


def set_control_points(node: Any, positions: np.ndarray) -> None:
    """Replace a markups node's control points with (n, 3) world LPS `positions`."""
    points = vtk.vtkPoints()
    points.SetData(numpy_to_vtk(flip_ras_lps(np.reshape(positions, (-1, 3))), deep=True))
    node.SetControlPointPositionsWorld(points)
