"""Analysis of a label volume whose labels may be parts of one blood pool, or a blood pool and its myocardium."""

import numpy as np
from scipy import ndimage

from lashape.geometry.occupancy import compute_bounding_box

# Largest plausible volume of a vein or the appendage, relative to the body. A ventricle or right atrium exceeds it.
MAX_SECOND_PART_FRACTION = 0.4
# Smoothing each segment separately opens a gap or groove up to this wide between adjacent segments.
MAX_GAP_MM = 2.5
# A myocardial layer is thinner than this.
_MAX_WALL_THICKNESS_MM = 5.0
# A myocardial layer covers more than this fraction of the body's surface; veins and appendage cover about 0.1.
_MIN_WALL_COVERAGE = 0.2
# Smaller compartments are segmentation noise, and are not bridged to the body.
_MIN_PART_VOLUME_MM3 = 50.0


def has_wall_layer(labels: np.ndarray, spacing: np.ndarray) -> bool:
    """Test whether thin labels cover the largest label, as myocardium covers a blood pool.

    Args:
        labels: (I, J, K) non-negative integer labels; 0 is background.
        spacing: (3,) voxel size in mm.
    """
    labels = np.pad(labels, 1)
    voxel_volume_mm3 = np.prod(spacing)
    volumes_mm3 = np.bincount(labels.ravel()) * voxel_volume_mm3
    volumes_mm3[0] = 0
    is_body = labels == volumes_mm3.argmax()
    contact_mm2 = np.zeros(len(volumes_mm3))
    for axis in range(3):
        for shift in (-1, 1):
            neighbours = labels[np.roll(is_body, shift, axis) & ~is_body]
            contact_mm2 += np.bincount(neighbours, minlength=len(volumes_mm3)) * voxel_volume_mm3 / spacing[axis]
    is_thin = (volumes_mm3 > 0) & (volumes_mm3 < _MAX_WALL_THICKNESS_MM * contact_mm2)
    return bool(contact_mm2[is_thin].sum() > _MIN_WALL_COVERAGE * contact_mm2.sum())


def merge_compartments(labels: np.ndarray, voxel_size_mm: float) -> np.ndarray:
    """Merge all labels into one mask, filling gaps up to `MAX_GAP_MM` between each label and the largest.

    Args:
        labels: (I, J, K) non-negative integer labels; 0 is background.
        voxel_size_mm: Isotropic voxel size.

    Returns:
        (I, J, K) boolean mask.
    """
    voxel_counts = np.bincount(labels.ravel())
    voxel_counts[0] = 0
    body_label = voxel_counts.argmax()
    mask = labels > 0
    margin = int(np.ceil(MAX_GAP_MM / voxel_size_mm)) + 1
    for label in np.flatnonzero(voxel_counts * voxel_size_mm**3 > _MIN_PART_VOLUME_MM3):
        if label == body_label:
            continue
        box = compute_bounding_box(labels == label, margin)
        cropped = labels[box]
        if (cropped == body_label).any():
            body_distances = ndimage.distance_transform_edt(cropped != body_label, voxel_size_mm)
            part_distances = ndimage.distance_transform_edt(cropped != label, voxel_size_mm)
            mask[box] |= body_distances + part_distances <= MAX_GAP_MM
    return mask
