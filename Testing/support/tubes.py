"""Capsules added to an occupancy volume, as test veins and appendages."""

import numpy as np

from lashape.anatomy.sections import depth_to_occupancy
from lashape.geometry.mesh import compute_norms
from lashape.geometry.occupancy import OccupancyVolume

MARGIN_VOXELS = 30


def add_tubes(occupancy, *tubes):
    """Return a padded copy of `occupancy` with a capsule for each `(start, end, radius)` of `tubes`, in mm."""
    origin = occupancy.to_world(np.full(3, -float(MARGIN_VOXELS)))
    padded = OccupancyVolume(np.pad(occupancy.field, MARGIN_VOXELS).astype("f4"), origin, occupancy.axes)
    for start, end, radius in tubes:
        indices = padded.to_index(np.array([start, end]))
        lower = np.clip(indices.min(0) - radius - 3, 0, padded.field.shape).astype(int)
        upper = np.clip(indices.max(0) + radius + 4, 0, padded.field.shape).astype(int)
        points = padded.to_world(np.moveaxis(np.indices(upper - lower), 0, -1) + lower)
        fractions = np.clip((points - start) @ (end - start) / np.sum((end - start) ** 2), 0, 1)
        depths = radius - compute_norms(points - start - fractions[..., None] * (end - start))
        field = padded.field[tuple(map(slice, lower, upper))]
        np.maximum(field, depth_to_occupancy(depths), out=field)
    return padded
