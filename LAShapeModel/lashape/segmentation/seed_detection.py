"""Seed candidates for an image without a seed: the centres of its thick, bright blood pools."""

from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lashape.segmentation.patch import bin_above_minimum

# The image is subsampled at this pitch and averaged in bins of up to twice that, which still resolves a chamber.
_SAMPLE_PITCH_MM = 2.5
# A pool is bright throughout a cube of this side. Chambers and the aorta are; fat, ribs and most vessels are not.
_POOL_SIDE_MM = 18.0
# The locator finds an atrium this far from a candidate, so candidates closer together are suppressed.
_SUPPRESSION_RADIUS_MM = 40.0
# A pool is brighter than this fraction of the range from the darkest voxel to the brightest pool.
_MIN_POOL_INTENSITY_FRACTION = 0.2
# The heart is among the first few candidates in practice. The limit bounds the time taken to find nothing.
_MAX_CANDIDATE_COUNT = 16


def generate_seed_candidates(image: sitk.Image) -> Iterator[np.ndarray]:
    """Yield (3,) LPS points in the thick, bright pools of a scalar `image`, the brightest first."""
    strides = np.clip(_SAMPLE_PITCH_MM / np.array(image.GetSpacing()), 1, image.GetSize()).astype(int)
    overview = bin_above_minimum(sitk.Shrink(image, strides.tolist()), 2 * _SAMPLE_PITCH_MM)
    spacing = np.array(overview.GetSpacing())[::-1]
    sides = np.maximum(np.round(_POOL_SIDE_MM / spacing), 1).astype(int)
    eroded = ndimage.minimum_filter(sitk.GetArrayViewFromImage(overview), sides, mode="constant")
    threshold = _MIN_POOL_INTENSITY_FRACTION * eroded.max()
    radii = np.ceil(_SUPPRESSION_RADIUS_MM / spacing).astype(int)
    for _ in range(_MAX_CANDIDATE_COUNT):
        index = np.array(np.unravel_index(eroded.argmax(), eroded.shape))
        if eroded[tuple(index)] <= threshold:
            return
        yield np.array(overview.TransformIndexToPhysicalPoint(index[::-1].tolist()))
        eroded[tuple(map(slice, np.maximum(index - radii, 0), index + radii + 1))] = 0
