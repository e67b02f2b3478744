"""Interactive correction of a segmentation with inside and outside points."""

import numpy as np
from scipy import ndimage

from lashape.errors import InputError
from lashape.segmentation.patch import Patch

# An inside point is connected to an atrium up to this far away: 35 mm, the length of a long vein or appendage.
_MAX_PATH_VOXELS = 28
# It adds the blood on every path to the atrium that is at most this much (10 mm) longer than the shortest, which
# fills a vessel's width without running on beyond the point.
_MAX_DETOUR_VOXELS = 8
# Blood lies between the intensities of the point and of the body, to within this fraction of the body's.
_BLOOD_INTENSITY_TOLERANCE = 0.25
# Smooths the image's noise and the staircase of the added region.
_SMOOTHING_SIGMA_VOXELS = 0.8
# An outside point erases a ball of this radius (9 mm), which cuts through a vein.
_ERASER_RADIUS_VOXELS = 7.0
# The body is the morphological opening with a ball of this radius (9 mm), which does not fit into most veins.
_BODY_RADIUS_VOXELS = 7.0
# The body's surface lies up to this far beyond that opening.
_BODY_TOLERANCE_VOXELS = 1.5


def add_region(probability: Patch, intensities: np.ndarray, point: np.ndarray) -> Patch:
    """Add the blood around a point, and the passage that connects it to the atrium.

    Args:
        probability: Probability of atrium.
        intensities: (z, y, x) normalised image on the same grid, with blood at 1.
        point: (3,) LPS position in mm.

    Raises:
        InputError: `point` is too far from the atrium, or no blood connects them.
    """
    voxel = np.round(probability.to_index(point)).astype(int)
    if (voxel < 0).any() or (voxel >= intensities.shape).any():
        raise InputError(
            "segmentation.inside_point_too_far",
            "The inside point ({point:.1f}) is too far from the atrium.",
            action="Place it closer.",
            point=point,
        )
    box = tuple(slice(max(index - _MAX_PATH_VOXELS, 0), index + _MAX_PATH_VOXELS + 1) for index in voxel)
    atrium = probability.values[box] > 0.5
    is_point = np.zeros_like(atrium)
    is_point[tuple(voxel - [axis.start for axis in box])] = True
    smooth = ndimage.gaussian_filter(intensities[box], _SMOOTHING_SIGMA_VOXELS)
    level = float(smooth[is_point][0])
    low, high = min(level, 1) - _BLOOD_INTENSITY_TOLERANCE, max(level, 1) + _BLOOD_INTENSITY_TOLERANCE
    is_passable = atrium | ((smooth > low) & (smooth < high))

    path_lengths = _compute_geodesic_steps(is_point, is_passable) + _compute_geodesic_steps(atrium, is_passable)
    if not np.isfinite(path_lengths.min()):
        raise InputError(
            "segmentation.inside_point_not_connected",
            "No blood connects the inside point ({point:.1f}) to the atrium.",
            action="Place it closer, or edit the mask by hand.",
            point=point,
        )
    is_passage = path_lengths <= path_lengths.min() + _MAX_DETOUR_VOXELS
    passage = ndimage.gaussian_filter(is_passage.astype(np.float32), _SMOOTHING_SIGMA_VOXELS)
    corrected = probability.values.copy()
    corrected[box] = np.maximum(corrected[box], np.maximum(passage, ndimage.binary_dilation(is_point)))
    return probability.with_values(corrected)


def remove_region(probability: Patch, point: np.ndarray) -> Patch:
    """Erase a ball around a (3,) LPS `point` from `probability`. The body is spared unless `point` lies in it."""
    index = probability.to_index(point)
    z, y, x = np.ogrid[tuple(map(slice, probability.values.shape))]
    from_point = np.sqrt((z - index[0]) ** 2 + (y - index[1]) ** 2 + (x - index[2]) ** 2)
    retained = np.clip(from_point - _ERASER_RADIUS_VOXELS, 0, 1)

    core = ndimage.distance_transform_edt(probability.values > 0.5) > _BODY_RADIUS_VOXELS
    from_body = ndimage.distance_transform_edt(~core) - _BODY_RADIUS_VOXELS
    if from_body.flat[from_point.argmin()] > _BODY_TOLERANCE_VOXELS:
        retained = np.maximum(retained, np.clip(_BODY_TOLERANCE_VOXELS - from_body, 0, 1))
    return probability.with_values(probability.values * retained)


def _compute_geodesic_steps(source: np.ndarray, is_passable: np.ndarray) -> np.ndarray:
    """Count the dilation steps from `source` to each voxel through `is_passable`; `inf` where it is not reached."""
    steps = np.where(source, 0.0, np.inf)
    reached = source
    for step in range(1, _MAX_PATH_VOXELS):
        # Alternating 6- and 18-connectivity keeps the front nearly spherical.
        dilated = ndimage.binary_dilation(reached, ndimage.generate_binary_structure(3, 1 + step % 2), mask=is_passable)
        steps[dilated & ~reached] = step
        reached = dilated
    return steps
