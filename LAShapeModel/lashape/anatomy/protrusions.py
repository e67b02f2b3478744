"""Tubular protrusions from the body, found by morphological opening of the surface and independent of the labels."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage

from lashape.geometry.mesh import Mesh

# Radius of the structuring ball relative to the cube root of the volume: 11.6 mm at 100 mL. It is too large for
# nearly every vein, and fits between the anterior and posterior surfaces of a flat atrium.
_RELATIVE_BALL_RADIUS = 0.25
# In a still flatter atrium, the radius is this fraction of the largest inscribed radius.
_MAX_INSCRIBED_RADIUS_FRACTION = 0.62
_GRID_SPACING_MM = 1.5
# A ball of this radius cannot pass between the vertices of a surface.
_FLOOD_FILL_RADIUS_MM = 4.0
# A protrusion has at least the first length, and a distal end of the second length that touches nothing else.
_MIN_LENGTH_MM = 10.0
_DISTAL_LENGTH_MM = 7.0
# Surface area of that distal end. A noise spike has less, and a corner of the body has more.
_DISTAL_AREA_RANGE_MM2 = (90.0, 600.0)
# A band of this width is connected on a surface with the default edge length.
_BAND_WIDTH_MM = 4.0


@dataclass(frozen=True, eq=False)
class Protrusion:
    """A protrusion whose vertex `tip_index` is the furthest from the body, at `length_mm`."""

    tip_index: int
    length_mm: float


@lru_cache(maxsize=2)
def compute_protrusion_lengths(surface: Mesh) -> np.ndarray:
    """Compute the (N,) distances in mm from the vertices of the closed `surface` to its morphological opening."""
    indices = (surface.points - surface.points.min(0)) / _GRID_SPACING_MM + 1
    voxels = np.round(indices).astype(int)
    is_empty = np.ones(voxels.max(0) + 2, bool)
    is_empty[tuple(voxels.T)] = False
    surface_distances = ndimage.distance_transform_edt(is_empty, _GRID_SPACING_MM)
    is_inside = _find_enclosed_voxels(surface_distances >= _FLOOD_FILL_RADIUS_MM)
    if not is_inside.any():
        return np.zeros(len(surface.points))
    radius_mm = min(
        _RELATIVE_BALL_RADIUS * abs(surface.volume) ** (1 / 3),
        _MAX_INSCRIBED_RADIUS_FRACTION * surface_distances[is_inside].max(),
    )
    is_eroded = is_inside & (surface_distances >= radius_mm)
    eroded_distances = ndimage.distance_transform_edt(~is_eroded, _GRID_SPACING_MM)
    return np.maximum(ndimage.map_coordinates(eroded_distances, indices.T, order=1) - radius_mm, 0)


def _find_enclosed_voxels(mask: np.ndarray) -> np.ndarray:
    """Find the voxels of `mask` that are not connected to the border of the grid."""
    components = ndimage.label(np.pad(mask, 1, constant_values=True))[0]
    return (components > components[0, 0, 0])[1:-1, 1:-1, 1:-1]


def find_protrusions(surface: Mesh, lengths_mm: np.ndarray, search_mask: np.ndarray) -> list[Protrusion]:
    """Find vein-like protrusions, longest first.

    Args:
        surface: Closed mesh with N vertices.
        lengths_mm: (N,) result of `compute_protrusion_lengths`.
        search_mask: (N,) mask of the vertices on which a protrusion's distal end must lie.
    """
    is_pending = search_mask & (lengths_mm >= _MIN_LENGTH_MM)
    protrusions = []
    while is_pending.any():
        tip_index = int(np.argmax(lengths_mm * is_pending))
        length_mm = float(lengths_mm[tip_index])
        is_tip = np.arange(len(is_pending)) == tip_index
        is_distal = surface.find_connected_points(is_tip, lengths_mm > length_mm - _DISTAL_LENGTH_MM)
        # An antrum or a trunk also protrudes, but it continues into its veins.
        is_terminal = search_mask[is_distal].all() and lengths_mm[is_distal].max() <= length_mm
        min_area, max_area = _DISTAL_AREA_RANGE_MM2
        if is_terminal and min_area <= surface.point_areas[is_distal].sum() <= max_area:
            protrusions.append(Protrusion(tip_index, length_mm))
        is_pending &= ~is_distal
    return protrusions


def compute_circumference(surface: Mesh, lengths_mm: np.ndarray, vertex_index: int) -> float:
    """Estimate the circumference in mm of the protrusion at `vertex_index`, as the area of a band over its width.

    `lengths_mm` is the (N,) result of `compute_protrusion_lengths` for `surface`.
    """
    is_at_level = np.abs(lengths_mm - lengths_mm[vertex_index]) < _BAND_WIDTH_MM / 2
    is_band = surface.find_connected_points(np.arange(len(is_at_level)) == vertex_index, is_at_level)
    return float(surface.point_areas[is_band].sum() / _BAND_WIDTH_MM)
