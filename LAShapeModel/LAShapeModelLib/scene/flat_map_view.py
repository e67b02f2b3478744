"""The flat map as an RGB volume in a slice view of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import qt
import slicer

from lashape import Atrium
from lashape.errors import InputError
from lashape.toolkit import ColourScale, Stroke, flat_map, flat_picture, png_bytes, write_bytes
from LAShapeModelLib.scene import layouts
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.session import Session
from LAShapeModelLib.steps import Steps, run_in_thread

_WIDTH_PIXELS = 700
# The volume lies this far superior to any patient, so that no segmentation or curve intersects its slice.
_SUPERIOR_OFFSET_MM = 100_000.0


def draw_flat_map(
    session: Session, mean: Atrium, values: np.ndarray | None, scale: ColourScale | None, strokes: Sequence[Stroke] = ()
) -> None:
    """Render the flat map into the session's volume node.

    Args:
        session: The session.
        mean: A model's mean, with N points.
        values: (N,) values, or None for the wall segments.
        scale: The scale of `values`.
        strokes: Curves on the mean.
    """
    colours = flat_picture(flat_map(mean), values, scale, strokes, _WIDTH_PIXELS)
    volume = session.get_node(roles.FLAT_MAP) or _create_volume(session)
    slicer.util.updateVolumeFromArray(volume, np.round(255 * colours[None, :, :, :3]).astype(np.uint8))
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevelMinMax(0, 255)


def precompute_flat_map_in_steps(mean: Atrium) -> Steps[None]:
    """Fill the caches of a model's flat map in the background thread. The first rendering takes a second."""
    yield from run_in_thread(lambda: flat_picture(flat_map(mean), width=_WIDTH_PIXELS))
    yield  # The rendering that follows gets an event loop iteration of its own.


def show_flat_map_in_view(session: Session) -> None:
    """Display the volume node. The layout must already contain the flat map's view."""
    composite_node = layouts.get_flat_map_composite_node(session.scene)
    if composite_node is None:
        return
    composite_node.SetDoPropagateVolumeSelection(False)
    composite_node.SetBackgroundVolumeID(session.get_node(roles.FLAT_MAP).GetID())
    composite_node.SetForegroundVolumeID(None)
    composite_node.SetLabelVolumeID(None)

    def fit_slice() -> None:
        if slice_logic := slicer.app.applicationLogic().GetSliceLogicByLayoutName(composite_node.GetLayoutName()):
            slice_logic.GetSliceNode().SetOrientationToAxial()
            slice_logic.FitSliceToAll()

    qt.QTimer.singleShot(0, fit_slice)  # A new view gets its size in the next event loop iteration.


def save_flat_map(session: Session, path: str | Path) -> None:
    """Write the visible flat map as a PNG file."""
    volume = session.get_node(roles.FLAT_MAP)
    if not session.is_flat_map_visible or volume is None:
        raise InputError("scene.no_flat_map", "No flat map is displayed.")
    colours = slicer.util.arrayFromVolume(volume)[0] / 255
    write_bytes(path, png_bytes(np.dstack([colours, np.ones(colours.shape[:2])])))


def _create_volume(session: Session) -> Any:
    volume = slicer.vtkMRMLVectorVolumeNode()
    volume.SetName("LAShapeModel flat map")
    volume.SetHideFromEditors(True)
    volume.SetIJKToRASDirections(-1, 0, 0, 0, -1, 0, 0, 0, 1)
    volume.SetOrigin(0, 0, _SUPERIOR_OFFSET_MM)
    session.set_node(roles.FLAT_MAP, session.scene.AddNode(volume))
    return volume
