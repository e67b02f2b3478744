"""Signed distance fields on the phantom's grid: the modelling primitives of `phantom`.

Positions are (x, y, z) in LPS mm from the atrium's centroid. Arrays are (z, y, x), with 1 mm voxels.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

GRID_SHAPE = (160, 160, 192)
GRID_ORIGIN = -(np.array(GRID_SHAPE[::-1]) - 1) / 2
# Distances are clipped at this value, so a primitive is evaluated only near itself.
MAX_DISTANCE_MM = 24.0

type Box = tuple[slice, ...]


def normalise(vector: ArrayLike) -> np.ndarray:
    """Scale a (3,) vector to unit length."""
    return np.divide(vector, np.linalg.norm(vector) + 1e-9)


def get_coordinates(box: Box) -> list[np.ndarray]:
    """Return the x, y and z of the voxels in `box`, as arrays that broadcast together."""
    return [
        (indices + origin).astype(np.float32) for indices, origin in zip(np.ogrid[box][::-1], GRID_ORIGIN, strict=True)
    ]


def compute_heights(box: Box, point: ArrayLike, normal: ArrayLike) -> np.ndarray:
    """Compute each voxel's signed distance from the plane through `point`."""
    x, y, z = (float(n) * (c - float(p)) for c, p, n in zip(get_coordinates(box), point, normal, strict=True))
    return x + y + z


def compute_distances(box: Box, point: ArrayLike) -> np.ndarray:
    """Compute each voxel's distance from `point`."""
    x, y, z = ((c - float(p)) ** 2 for c, p in zip(get_coordinates(box), point, strict=True))
    return np.sqrt(x + y + z)


class DistanceField:
    """The signed distance to a union of shapes, negative inside. It is exact up to `margin_mm` outside them."""

    def __init__(self, margin_mm: float = 4.0) -> None:
        self.margin_mm = margin_mm
        self.values = np.full(GRID_SHAPE, MAX_DISTANCE_MM, np.float32)
        self._start = np.array(GRID_SHAPE)
        self._stop = np.zeros(3, int)

    @property
    def box(self) -> Box:
        """The voxels that any shape has touched."""
        return tuple(map(slice, self._start, np.maximum(self._stop, self._start)))

    def add_mask(self, mask: np.ndarray) -> "DistanceField":
        """Add the voxels of a boolean array of `GRID_SHAPE`."""
        points = np.argwhere(mask)[:, ::-1] + GRID_ORIGIN
        if len(points):
            box = self._include(points.min(0), points.max(0), 0)
            outside = ndimage.distance_transform_edt(~mask[box])
            signed = np.where(mask[box], 0.5 - ndimage.distance_transform_edt(mask[box]), outside - 0.5)
            np.minimum(self.values[box], ndimage.gaussian_filter(signed, 0.7), out=self.values[box])
        return self

    def add_field(self, other: "DistanceField") -> "DistanceField":
        """Add the shapes of another field."""
        np.minimum(self.values[other.box], other.values[other.box], out=self.values[other.box])
        self._start, self._stop = np.minimum(self._start, other._start), np.maximum(self._stop, other._stop)
        return self

    def add_tube(self, points: ArrayLike, radii_mm: ArrayLike) -> "DistanceField":
        """Add a tube with round ends through (N, 3) `points`, with a radius for each point or one for all."""
        points = np.asarray(points, float)
        radii = np.broadcast_to(radii_mm, len(points)).tolist()
        for start, end, start_radius, end_radius in zip(points, points[1:], radii, radii[1:], strict=False):
            box = self._include(np.minimum(start, end), np.maximum(start, end), max(start_radius, end_radius))
            length = float(np.linalg.norm(end - start)) + 1e-3
            heights = compute_heights(box, start, (end - start) / length)
            along = heights.clip(0, length)
            squared = compute_distances(box, start) ** 2 - along * (2 * heights - along)
            distances = np.sqrt(np.abs(squared)) - start_radius - along * ((end_radius - start_radius) / length)
            np.minimum(self.values[box], distances, out=self.values[box])
        return self

    def sample(self, points: np.ndarray) -> np.ndarray:
        """Return the distance at the voxels nearest to (..., 3) points."""
        indices = np.round(points - GRID_ORIGIN).astype(int)[..., ::-1].clip(0, np.array(GRID_SHAPE) - 1)
        return self.values[tuple(np.moveaxis(indices, -1, 0))]

    def find_clearance(self, start: ArrayLike, direction: ArrayLike, clearance_mm: float) -> np.ndarray:
        """Return the first point on a ray that lies at least `clearance_mm` outside the shapes."""
        ray = np.asarray(start) + np.arange(80)[:, None] * normalise(direction)
        return ray[np.argmax(self.sample(ray) >= min(clearance_mm, self.margin_mm - 1))]

    def repel(self, point: np.ndarray, clearance_mm: float) -> np.ndarray:
        """Move `point` along the gradient, by a few mm at most, towards a distance of `clearance_mm`."""
        steps = 2 * np.eye(3)
        for _ in range(8):
            if self.sample(point) >= clearance_mm:
                break
            point = point + normalise(self.sample(point + steps) - self.sample(point - steps))
        return point

    def _include(self, low: np.ndarray, high: np.ndarray, radius_mm: float) -> Box:
        extent = radius_mm + self.margin_mm
        start = np.clip((low - extent - GRID_ORIGIN)[::-1], 0, GRID_SHAPE).astype(int)
        stop = np.clip((high + extent + 1 - GRID_ORIGIN)[::-1], 0, GRID_SHAPE).astype(int)
        self._start, self._stop = np.minimum(self._start, start), np.maximum(self._stop, stop)
        return tuple(map(slice, start, stop))
