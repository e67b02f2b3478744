"""Localisation of the atrium around a point."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lashape.geometry.occupancy import find_largest_component
from lashape.nn.unet import load_network
from lashape.segmentation.intensity import IntensityScale
from lashape.segmentation.patch import Patch, sample_patch

# (x, y, z) voxels: the segmenter's training size.
_PATCH_SIZE = (96, 80, 80)
_MAX_ITERATIONS = 3
# Localisation has converged once the atrium is this close to the patch's centre along each axis, and the blood level
# changes by less than this fraction.
_MAX_OFFSET_MM = 16.0
_BLOOD_INTENSITY_TOLERANCE = 0.15
# The blood level at a point is the median of a cube of this side in voxels (7.5 mm), which averages out noise.
_PROBE_VOXELS = 6
# Blood is brighter than this fraction of the range from the background to the patch's 99th percentile.
_MIN_BLOOD_INTENSITY_FRACTION = 0.15
# A smaller prediction is noise, even where the image holds little of the atrium.
_MIN_VOLUME_ML = 5.0


@dataclass(frozen=True, eq=False)
class Localisation:
    """A first estimate of the atrium.

    Attributes:
        mask: The largest connected component of the prediction.
        scale: The intensity scale, with the blood level of `mask`, or of the starting point if `mask` is empty.
    """

    mask: Patch
    scale: IntensityScale

    @property
    def points(self) -> np.ndarray:
        """(N, 3) LPS centres of every second voxel of `mask` along each axis."""
        return self.mask.to_world(2 * np.argwhere(self.mask.values[::2, ::2, ::2]))


def is_substantial(mask: Patch) -> bool:
    """Return whether a boolean patch is large enough to be part of an atrium."""
    return bool(np.count_nonzero(mask.values) * mask.spacing_mm**3 / 1000 >= _MIN_VOLUME_ML)


def locate_atrium(image: sitk.Image, point: np.ndarray) -> Localisation | None:
    """Predict a coarse mask around a point, re-centring on the result until it converges.

    Args:
        image: A scalar MRI or CT volume.
        point: (3,) LPS position in mm, assumed to lie in blood.

    Returns:
        The localisation, or None if the image is too dark at `point` to be blood.
    """
    patch = sample_patch(image, point, _PATCH_SIZE)
    probe = patch.values[tuple(slice((n - _PROBE_VOXELS) // 2, (n + _PROBE_VOXELS) // 2) for n in patch.values.shape)]
    if np.isnan(probe).all():
        return None
    scale = IntensityScale.estimate(patch.values, float(np.nanmedian(probe)))
    bright = float(np.nanpercentile(patch.values[::2, ::2, ::2], 99))
    if scale.blood - scale.background <= _MIN_BLOOD_INTENSITY_FRACTION * max(bright - scale.background, 0):
        return None
    for _ in range(_MAX_ITERATIONS):
        logits = load_network("segmenter")(scale.normalise(patch.values))[..., 0]
        mask = patch.with_values(find_largest_component((logits > 0) & np.isfinite(patch.values)))
        localisation = Localisation(mask, scale)
        if not is_substantial(mask):
            break
        blood = float(np.median(patch.values[mask.values]))
        localisation = Localisation(mask, IntensityScale.estimate(patch.values, blood))
        centre = np.mean(mask.compute_bounds(mask.values), axis=0)
        is_level_stable = abs(blood - scale.blood) < _BLOOD_INTENSITY_TOLERANCE * (scale.blood - scale.background)
        if is_level_stable and np.abs(centre - patch.centre).max() < _MAX_OFFSET_MM:
            break
        patch = sample_patch(image, centre, _PATCH_SIZE)
        scale = estimate_scale(patch, localisation.points)
    return localisation


def estimate_scale(patch: Patch, blood_points: np.ndarray) -> IntensityScale:
    """Estimate the intensity scale of `patch` from (N, 3) LPS points that lie in the atrium's blood."""
    indices = np.round(patch.to_index(blood_points)).astype(int).clip(0, np.array(patch.values.shape) - 1)
    return IntensityScale.estimate(patch.values, float(np.nanmedian(patch.values[tuple(indices.T)])))
