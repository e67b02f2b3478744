"""The cameras and decorations of the 3D views."""

from typing import Any

import numpy as np
import slicer

from lashape.toolkit import POSTERIOR_VIEW_AXES, flip_ras_lps
from LAShapeModelLib.state.session import Session

# Fluoroscopic projections by their primary angle in degrees, LAO positive. 40° and 30° are usual in electrophysiology.
STANDARD_VIEW_ANGLES = {"PA": 180.0, "AP": 0.0, "LAO": 40.0, "RAO": -30.0}
# Slicer's default for a 3D view.
_VIEW_ANGLE_DEGREES = 30
# The framed radius as a multiple of the object's. It leaves room for labels and the legend.
_MARGIN = 1.15
# Beside the flat map, the 3D view is taller than wide.
_NARROW_VIEW_MARGIN = 1.6


def frame_points(
    session: Session, points: np.ndarray, axes: np.ndarray = POSTERIOR_VIEW_AXES, distance_mm: float | None = None
) -> None:
    """Aim every 3D camera at a point set.

    Args:
        session: The session.
        points: (n, 3) in LPS mm.
        axes: (3, 3) whose rows are the screen's right, its up, and the direction to the camera, in LPS.
        distance_mm: From the camera to the points' centre. By default it gives Slicer's usual view angle.
    """
    centre = (points.min(0) + points.max(0)) / 2
    radius_mm = float(np.linalg.norm(points - centre, axis=1).max())
    radius_mm *= _NARROW_VIEW_MARGIN if session.is_flat_map_visible else _MARGIN
    distance_mm = distance_mm or radius_mm / np.tan(np.radians(_VIEW_ANGLE_DEGREES / 2))

    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode", session.scene):
        with slicer.util.NodeModify(camera):
            camera.SetFocalPoint(*flip_ras_lps(centre))
            camera.SetPosition(*flip_ras_lps(centre + distance_mm * axes[2]))
            camera.SetViewUp(*flip_ras_lps(axes[1]))
            camera.SetViewAngle(2 * np.degrees(np.arctan(radius_mm / distance_mm)))
            camera.SetParallelScale(radius_mm)
        camera.ResetClippingRange()

    for view in slicer.util.getNodesByClass("vtkMRMLViewNode", session.scene):
        with slicer.util.NodeModify(view):
            view.SetBoxVisible(False)
            view.SetAxisLabelsVisible(False)
            if view.GetOrientationMarkerType() == view.OrientationMarkerTypeNone:
                view.SetOrientationMarkerType(view.OrientationMarkerTypeAxes)


def frame_model(session: Session, model: Any) -> None:
    """Frame a model node from the posterior, unless it is None or empty."""
    if model and model.GetPolyData() and model.GetPolyData().GetNumberOfPoints():
        frame_points(session, flip_ras_lps(slicer.util.arrayFromModelPoints(model)))


def set_standard_view(session: Session, name: str) -> None:
    """Rotate every 3D camera about its focal point to one of `STANDARD_VIEW_ANGLES`, with the head up."""
    angle = np.radians(STANDARD_VIEW_ANGLES[name])
    ras_direction = np.array([-np.sin(angle), np.cos(angle), 0.0])
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode", session.scene):
        vtk_camera = camera.GetCamera()
        position = np.array(vtk_camera.GetFocalPoint()) + vtk_camera.GetDistance() * ras_direction
        with slicer.util.NodeModify(camera):
            camera.SetPosition(*position)
            camera.SetViewUp(0, 0, 1)
        camera.ResetClippingRange()
