"""A geometric test of whether a label opens into the atrium, like a vein or the appendage, or only lies against it.

A vein or the appendage meets the body with its whole cross-section and extends away from it. An adjacent organ, such
as the oesophagus, the aorta or the coronary sinus, is much wider than its contact area or runs along the surface.
"""

import itertools
from collections.abc import Collection

import numpy as np
from scipy import ndimage

# Smaller components do not change any measurement.
_MIN_COMPONENT_VOLUME_MM3 = 300.0
# Cross-sections are averaged over shells of this thickness around the body, which spans several voxels.
_SHELL_THICKNESS_MM = 5.0
# Veins branch beyond this distance from the body, so their cross-section there is not informative.
_MAX_SHELL_DISTANCE_MM = 15.0
# Expansion is the largest cross-section over the contact area. It is 0.6 to 2.6 for real veins and appendages.
_MAX_EXPANSION = 3.0
# Only narrow appendages expand that much. Those wider than this area, and venous trunks, stay at or below 1.3.
_WIDE_PART_AREA_MM2 = 450.0
_MAX_WIDE_PART_EXPANSION = 1.9
# Up to this expansion a part tapers from its base, so it is a cap of the body, whatever its length.
_MAX_CAP_EXPANSION = 1.05
# Two veins with a common antrum extend up to 40 mm along the body, within the given distance from it.
_MAX_ADJACENT_LENGTH_MM = 48.0
_ADJACENT_DISTANCE_MM = 8.0
# A planar cut is about one voxel thick, and spans most of the part that it separates.
_MAX_CUT_THICKNESS_VOXELS = 1.2
_MIN_CUT_FRACTION = 0.6
# The mean ratio of the area of voxel faces to that of the smooth surface that they sample.
_STAIRCASE_AREA_FACTOR = 1.5


def find_extraneous_label(labels: np.ndarray, candidates: Collection[int], spacing: np.ndarray) -> int | None:
    """Find a label that touches the largest one without being attached like a vein or an appendage.

    Args:
        labels: (i, j, k) integer labels, with 0 as the background. The largest label is the atrial body.
        candidates: The labels to test.
        spacing: (3,) voxel size in mm.

    Returns:
        The first such label, or None.
    """
    labels = np.pad(labels, 1)
    voxel_counts = np.bincount(labels.ravel())
    body = labels == 1 + voxel_counts[1:].argmax()
    components, component_count = ndimage.label(np.isin(labels, list(candidates)) & ~body, np.ones((3, 3, 3)))
    if not component_count:
        return None
    distances_mm = ndimage.distance_transform_edt(~body, spacing)
    voxel_volume_mm3 = float(np.prod(spacing))
    contact_areas_mm2 = np.zeros(labels.shape, np.float32)
    for axis, shift in itertools.product(range(3), (-1, 1)):
        contact_areas_mm2[np.roll(body, shift, axis)] += voxel_volume_mm3 / spacing[axis] / _STAIRCASE_AREA_FACTOR
    for indices in ndimage.value_indices(components, ignore_value=0).values():
        if len(indices[0]) * voxel_volume_mm3 < _MIN_COMPONENT_VOLUME_MM3:
            continue
        points = np.column_stack(indices) * spacing
        if not _is_attached(points, distances_mm[indices], contact_areas_mm2[indices], spacing):
            return int(np.bincount(labels[indices]).argmax())
    return None


def _is_attached(
    points: np.ndarray, distances_mm: np.ndarray, contact_areas_mm2: np.ndarray, spacing: np.ndarray
) -> bool:
    """Test a component, given its (n, 3) voxel centres in mm and their (n,) distances to and contacts with the body."""
    if not contact_areas_mm2.any():
        return bool(distances_mm.min() > _ADJACENT_DISTANCE_MM)  # A distal branch, connected through a named segment.
    shell_counts = [
        np.count_nonzero((distances_mm > start) & (distances_mm <= start + _SHELL_THICKNESS_MM))
        for start in np.arange(_MAX_SHELL_DISTANCE_MM - _SHELL_THICKNESS_MM + 1)
    ]
    cross_section_mm2 = max(shell_counts) * np.prod(spacing) / _SHELL_THICKNESS_MM
    expansion = cross_section_mm2 / contact_areas_mm2.sum()
    max_expansion = _MAX_WIDE_PART_EXPANSION if cross_section_mm2 > _WIDE_PART_AREA_MM2 else _MAX_EXPANSION
    if not _MAX_CAP_EXPANSION < expansion <= max_expansion:
        return bool(expansion <= _MAX_CAP_EXPANSION)
    adjacent_length_mm = _compute_principal_extents(points[distances_mm < _ADJACENT_DISTANCE_MM])[-1]
    if adjacent_length_mm <= _MAX_ADJACENT_LENGTH_MM:
        return True
    # The atrial surface is curved over such a length, so a flat interface is a cut through one blood pool.
    thickness_mm, _, length_mm = _compute_principal_extents(points[contact_areas_mm2 > 0])
    return bool(
        thickness_mm <= _MAX_CUT_THICKNESS_VOXELS * spacing.max() and length_mm > _MIN_CUT_FRACTION * adjacent_length_mm
    )


def _compute_principal_extents(points: np.ndarray) -> np.ndarray:
    """Compute the (3,) extents of (n, 3) `points` along their principal axes, from the minor to the major one."""
    centred = points - points.mean(axis=0)
    return np.ptp(centred @ np.linalg.eigh(centred.T @ centred)[1], axis=0)
