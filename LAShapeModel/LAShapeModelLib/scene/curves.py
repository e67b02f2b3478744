"""A patient's markups on a surface: a plan's lines, and drawings carried over from a model's mean."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from lashape.toolkit import CLOSED_CURVE, Markup, read_markups, resample_curve
from LAShapeModelLib.mrml.markups import SURFACE_SEARCH_TOLERANCE, set_control_points
from LAShapeModelLib.scene import display
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.records import View

# Dense enough to follow the surface, and sparse enough to pick one.
_CONTROL_POINT_SPACING_MM = 4.0
_CURVE_GLYPH_SIZE_MM = 1.4
_POINT_GLYPH_SIZE_MM = 3.0
# Saving a scene changes a checksum by less than this, and the smallest drag by more.
_CHECKSUM_TOLERANCE_MM = 0.05


def draw_markup(patient: PatientRecord, role: str, title: str, markup: Markup) -> Any:
    """Create or update the markups node that has `role`, and return it."""
    node = patient.get_or_create_node(role, f"vtkMRMLMarkups{markup.kind}Node", title)
    with slicer.util.NodeModify(node):
        if node.IsA("vtkMRMLMarkupsCurveNode"):
            node.SetNumberOfPointsPerInterpolatingSegment(4)
            is_closed = markup.kind == CLOSED_CURVE
            set_control_points(node, resample_curve(markup.positions, _CONTROL_POINT_SPACING_MM, is_closed))
            display.style_control_points(node, markup.colour, _CURVE_GLYPH_SIZE_MM, show_labels=False)
            node.GetDisplayNode().SetLineThickness(0.7)
        else:
            set_control_points(node, markup.positions)
            for index, point in enumerate(markup.points):
                node.SetNthControlPointLabel(index, point.label)
            display.style_control_points(node, markup.colour, _POINT_GLYPH_SIZE_MM)
    node.SetAttribute(roles.DRAWN_ATTRIBUTE, _compute_checksum(node))
    return node


def constrain_to_surface(node: Any, model: Any) -> None:
    """Constrain a curve node to a model node, or with None release it. A point list stays unconstrained."""
    if node.IsA("vtkMRMLMarkupsCurveNode"):
        with slicer.util.NodeModify(node):
            node.SetSurfaceConstraintMaximumSearchRadiusTolerance(SURFACE_SEARCH_TOLERANCE)
            node.SetAndObserveSurfaceConstraintNode(model)


def draw_carried_markups(patient: PatientRecord, view: View, directory: Path) -> None:
    """Draw the carried-over markups in the output `directory` of a fit or plan."""
    markups = [markup for path in sorted(directory.glob("carried_*.mrk.json")) for markup in read_markups(path)]
    for number, markup in enumerate(markups, start=1):
        node = draw_markup(patient, f"{view}/carried_{number}", f"{view} carried {number} {markup.name}", markup)
        constrain_to_surface(node, patient.get_surface(view))


def is_edited(node: Any) -> bool:
    """Return whether a control point was moved, added or deleted since `draw_markup`."""
    drawn_checksum = node.GetAttribute(roles.DRAWN_ATTRIBUTE)
    if not drawn_checksum or not node.IsA("vtkMRMLMarkupsNode"):
        return False
    before, after = (np.array(checksum.split(), float) for checksum in (drawn_checksum, _compute_checksum(node)))
    return not np.allclose(before, after, rtol=0, atol=_CHECKSUM_TOLERANCE_MM)


def clear_result_nodes(patient: PatientRecord, view: View, reused_roles: Collection[str]) -> None:
    """Remove the nodes of a fit or plan before another is loaded. Edited curves are archived.

    The nodes of `reused_roles` are kept, because updating a node is faster than creating one.
    """
    for role in patient.get_roles(f"{view}/"):
        node = patient.get_node(role)
        constrain_to_surface(node, None)
        if is_edited(node):
            patient.archive_node(role, "edited")
        elif role not in reused_roles:
            patient.remove_nodes(role)


def _compute_checksum(node: Any) -> str:
    points = np.reshape(slicer.util.arrayFromMarkupsControlPoints(node), (-1, 3))
    return f"{len(points)} {np.sum(points * np.arange(1, 4)):.2f}"
