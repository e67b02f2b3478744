"""U-Net inference on the region of interest around a located atrium, with test-time augmentation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import special
from scipy.spatial.transform import Rotation

from lashape.geometry.resampling import resample_affine
from lashape.nn.unet import SIDE_MULTIPLE, load_network
from lashape.segmentation.localisation import Localisation, estimate_scale
from lashape.segmentation.patch import SPACING_MM, Patch, sample_patch

# Limits of the region of interest in (x, y, z) voxels. The largest, 200 × 160 × 160 mm, holds a giant atrium.
_MIN_ROI_SIZE = (96, 80, 80)
_MAX_ROI_SIZE = (160, 128, 128)
# Context on each side of the located atrium, which also holds the tips that localisation misses.
_MARGIN_MM = 12.0
# The region of interest is centred on a lattice of this pitch, so that every seed leads to the same voxels.
_LATTICE_MM = 4 * SPACING_MM
# A patch extends this far beyond the region of interest, for the rotated passes and for correction points.
_FRAME_VOXELS = 8
_ROI = (slice(_FRAME_VOXELS, -_FRAME_VOXELS),) * 3
# Rotation vectors of the augmented passes, in radians about x, y and z: about 10°, well inside the training range.
_TTA_ROTATION_VECTORS = ((-0.08, 0.08, 0.14),)
PASS_COUNT = 1 + len(_TTA_ROTATION_VECTORS)


@dataclass(frozen=True, eq=False)
class Prediction:
    """The segmenter's output. The arrays are (z, y, x), on the grid of `intensities`.

    Attributes:
        intensities: The normalised image, with blood at 1.
        probability: Probability of atrium, averaged over the passes.
        probability_sd: Its standard deviation over the passes.
        agreement: The lowest Dice between an augmented pass and the plain one. It is low if the input is out of
            distribution.
    """

    intensities: Patch
    probability: np.ndarray
    probability_sd: np.ndarray
    agreement: float


def predict_atrium(image: sitk.Image, localisation: Localisation, before_pass: Callable[[], None]) -> Prediction:
    """Segment the region of interest around a located atrium.

    Args:
        image: A scalar MRI or CT volume.
        localisation: A localisation whose mask is not empty.
        before_pass: Called before each of the `PASS_COUNT` forward passes.
    """
    low, high = localisation.mask.compute_bounds(localisation.mask.values)
    sides = SIDE_MULTIPLE * np.ceil((high - low + 2 * _MARGIN_MM) / (SPACING_MM * SIDE_MULTIPLE))
    size = np.clip(sides, _MIN_ROI_SIZE, _MAX_ROI_SIZE).astype(int) + 2 * _FRAME_VOXELS
    patch = sample_patch(image, _LATTICE_MM * np.round((low + high) / 2 / _LATTICE_MM), size)
    intensities = patch.with_values(estimate_scale(patch, localisation.points).normalise(patch.values))
    roi = intensities.crop(tuple(slice(_FRAME_VOXELS, n - _FRAME_VOXELS) for n in patch.values.shape))

    before_pass()
    plain = _run_segmenter(roi.values)
    passes = [plain]
    for rotation_vector in _TTA_ROTATION_VECTORS:
        before_pass()
        rotated = _run_rotated(intensities, roi, rotation_vector)
        passes.append(np.where(np.isnan(rotated), plain, rotated))
    probabilities = np.stack(passes) * np.isfinite(patch.values[_ROI])
    masks = probabilities > 0.5
    dices = [2 * np.count_nonzero(mask & masks[0]) / max(mask.sum() + masks[0].sum(), 1) for mask in masks[1:]]
    mean, sd = (np.pad(array, _FRAME_VOXELS) for array in (probabilities.mean(0), probabilities.std(0)))
    return Prediction(intensities, mean, sd, float(min(dices)))


def _run_segmenter(values: np.ndarray) -> np.ndarray:
    return special.expit(load_network("segmenter")(values)[..., 0])


def _run_rotated(intensities: Patch, roi: Patch, rotation_vector: tuple[float, ...]) -> np.ndarray:
    """Predict on a rotated copy of `roi` and rotate the probability back. Uncovered corners are NaN."""
    rotation = Rotation.from_rotvec(rotation_vector).as_matrix()[::-1, ::-1]
    shape = roi.values.shape
    centre = (np.array(shape) - 1) / 2
    rotated = resample_affine(intensities.values, rotation, _FRAME_VOXELS + centre - rotation @ centre, shape)
    return resample_affine(_run_segmenter(rotated), rotation.T, centre - rotation.T @ centre, shape, np.nan)
