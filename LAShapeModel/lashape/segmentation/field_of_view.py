"""Extension of a mask to the image boundary where the field of view ends inside the atrium.

The network can take the zeros beyond the image for a wall and stop a voxel or two short. The mask must reach the
boundary, or a truncated atrium would be measured as whole.
"""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lashape.geometry.occupancy import compute_bounding_box, find_voxel_indices
from lashape.segmentation.intensity import BLOOD_THRESHOLD
from lashape.segmentation.patch import SPACING_MM, Patch

# At this depth inside the image, the boundary no longer biases the prediction.
_UNBIASED_DEPTH_MM = 2.5
# At this depth, the nearest voxel of the patch lies inside the image.
_VISIBLE_DEPTH_MM = 1.5
# The mask is extended this far beyond the boundary, so that interpolation keeps the image's last slice.
_OVERSHOOT_MM = SPACING_MM
_SHELL_VOXELS = int(np.ceil((_UNBIASED_DEPTH_MM + _OVERSHOOT_MM) / SPACING_MM))


def extend_to_image_boundary(probability: Patch, intensities: np.ndarray, image: sitk.Image) -> np.ndarray:
    """Extrude the atrium to the boundary of `image` wherever the image shows blood.

    Args:
        probability: Probability of atrium, above 0.5 somewhere.
        intensities: (z, y, x) normalised image on the same grid, with blood at 1.
        image: The source image.

    Returns:
        The (z, y, x) extended probability.
    """
    atrium = probability.values > 0.5
    box = compute_bounding_box(atrium, _SHELL_VOXELS)
    shell = ndimage.maximum_filter(atrium[box], 2 * _SHELL_VOXELS + 1) & ~atrium[box]
    voxels = find_voxel_indices(shell) + np.array([side.start for side in box])
    points = probability.to_world(voxels)
    is_shallow = _compute_inward_offsets(points, image, _UNBIASED_DEPTH_MM).any(axis=1)
    voxels, points = voxels[is_shallow], points[is_shallow]
    is_reached = ~_compute_inward_offsets(points, image, -_OVERSHOOT_MM).any(axis=1)
    voxels, points = voxels[is_reached], points[is_reached]

    def sample_at_depth(values: np.ndarray, depth_mm: float, order: int) -> np.ndarray:
        indices = probability.to_index(points + _compute_inward_offsets(points, image, depth_mm))
        return ndimage.map_coordinates(values, indices.T, order=order)

    is_blood = sample_at_depth(intensities, _VISIBLE_DEPTH_MM, order=0) > BLOOD_THRESHOLD
    extruded = is_blood * sample_at_depth(probability.values, _UNBIASED_DEPTH_MM, order=1)
    extended = probability.values.copy()
    extended[tuple(voxels.T)] = np.maximum(extended[tuple(voxels.T)], extruded)
    return extended


def _compute_inward_offsets(points: np.ndarray, image: sitk.Image, depth_mm: float) -> np.ndarray:
    """Compute the (N, 3) LPS offsets that take `points` at least `depth_mm` inside `image`; 0 for those already so."""
    directions = np.reshape(image.GetDirection(), (3, 3))
    spacing = np.array(image.GetSpacing())
    from_corner = (points - image.GetOrigin()) @ directions + spacing / 2
    return (np.clip(from_corner, depth_mm, spacing * image.GetSize() - depth_mm) - from_corner) @ directions.T
