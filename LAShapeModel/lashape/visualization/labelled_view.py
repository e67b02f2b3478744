"""Pixel positions of an atrium's rings and region names in a rendered view."""

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import BODY, REGIONS
from lashape.geometry.geodesics import resample_curve
from lashape.visualization.renderer import RasterizedView

# Spacing of the points at which a curve is tested for occlusion.
_CURVE_SPACING_MM = 1.5
# A region with a smaller visible area is mostly occluded, and its name would appear to label the occluding region.
_MIN_LABELLED_AREA_MM2 = 80.0


def find_visible_segments(view: RasterizedView, curve: np.ndarray, closed: bool) -> list[np.ndarray]:
    """Find the unoccluded segments in `view` of an (n, 3) `curve` on the surface, each as (m, 2) columns and rows."""
    points = resample_curve(np.vstack([curve, curve[:1]]) if closed else curve, _CURVE_SPACING_MM)
    is_visible = view.is_visible(points)
    pixels = view.camera.project(points)[:, :2]
    segments = np.split(np.arange(len(points)), np.flatnonzero(np.diff(is_visible)) + 1)
    return [pixels[indices] for indices in segments if is_visible[indices[0]] and len(indices) > 1]


def find_visible_ring_segments(view: RasterizedView, atrium: Atrium) -> list[np.ndarray]:
    """Find the unoccluded segments in `view` of all the rings of `atrium`, each as (m, 2) columns and rows."""
    rings = [opening.ring for opening in atrium.openings.values()]
    return [segment for ring in rings for segment in find_visible_segments(view, ring, closed=True)]


def compute_label_positions(view: RasterizedView, atrium: Atrium) -> dict[str, np.ndarray]:
    """Compute the (2,) central pixel of each region of `atrium` in `view`, by name. "?" marks an uncertain region."""
    pixel_area_mm2 = (view.camera.span / view.camera.size) ** 2
    positions = {}
    for label in np.unique(atrium.regions[atrium.regions != BODY]):
        name = REGIONS[label]
        pixels = view.find_pixels(atrium.regions == label)
        if len(pixels) * pixel_area_mm2 >= _MIN_LABELLED_AREA_MM2:
            central_index = ((pixels - pixels.mean(0)) ** 2).sum(1).argmin()
            positions[f"{name}?" if name in atrium.unsure else name] = pixels[central_index]
    return positions
