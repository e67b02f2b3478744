"""Intensity normalisation to the networks' scale, on which the background is 0 and the atrial blood is 1.

Every rule reads the image's own histogram, so the scale and offset of the stored values do not matter.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

# Scar, calcium and undiluted contrast agent are clipped at this multiple of the blood level.
MAX_INTENSITY = 2.5
# Halfway from myocardium to blood, in MRI and in an angiogram.
BLOOD_THRESHOLD = 0.65

# Air is this percentile of a patch, which a few outliers cannot move.
_AIR_PERCENTILE = 1

# CT is recognised by the step in its histogram at fat, below which there are few voxels until lung. On a scale from
# air (0) to blood (1), the step lies in this range for blood of 1,400 HU down to 0 HU.
_STEP_POSITIONS = np.arange(0.35, 0.88, 0.01)
# Bands in multiples of the step's height above air. In CT they span about -650 to -320 HU, and -150 to 80 HU.
_GAP_BAND = (0.4, 0.8)
_TISSUE_BAND = (1.0, 1.27)
# A step's steepness is the ratio of the voxel densities in the two bands, divided by the step's position, because
# near 1 the blood's own peak makes a step in any scan. The training MRIs reach 5.1, and a CT 9 or more.
_MAX_MRI_STEEPNESS = 6.5
# The step begins where the steepness first reaches this fraction of its maximum.
_STEP_FOOT_FRACTION = 0.8
# Around the heart, at least this fraction of a CT lies above the step. Most of an MR angiogram is background.
_MIN_TISSUE_FRACTION = 0.4
# The background of CT in multiples of the step's height: about -200 HU, so that lung does not flatten the contrast.
_CT_BACKGROUND = 0.9
# Hounsfield units of air and of the step's foot, which calibrate a CT whose stored values are in other units.
_AIR_HU = -1000
_STEP_HU = -140
# Blood has 30 to 60 HU without contrast agent, and at least 120 HU in the venous phase.
_MIN_ENHANCED_BLOOD_HU = 90
_CT_BACKGROUND_HU = _AIR_HU + _CT_BACKGROUND * (_STEP_HU - _AIR_HU)
# Enhanced myocardium, which in a weakly enhanced CT is nearly as bright as `BLOOD_THRESHOLD`.
_MYOCARDIUM_HU = 70


@dataclass(frozen=True)
class IntensityScale:
    """The stored intensities that map to 0 and 1.

    Attributes:
        background: Air in MRI, and just below fat in CT.
        blood: The atrial blood.
        blood_hu: The blood's attenuation as estimated from the histogram, or None if the image is not a CT.
    """

    background: float
    blood: float
    blood_hu: float | None

    @classmethod
    def estimate(cls, values: np.ndarray, blood: float) -> Self:
        """Estimate the scale of a (z, y, x) patch around the heart, which may hold NaN, given its `blood` level."""
        sample = values[::2, ::2, ::2]
        sample = np.sort(sample[np.isfinite(sample)])
        air = float(np.percentile(sample, _AIR_PERCENTILE))
        heights = _STEP_POSITIONS * (blood - air)

        def compute_density(band: tuple[float, float]) -> np.ndarray:
            start, stop = np.searchsorted(sample, air + np.outer(band, heights))
            return (stop - start + 1) / (band[1] - band[0])

        steepness = compute_density(_TISSUE_BAND) / compute_density(_GAP_BAND) / _STEP_POSITIONS
        step = float(heights[np.argmax(steepness >= _STEP_FOOT_FRACTION * steepness.max())])
        if steepness.max() > _MAX_MRI_STEEPNESS and np.mean(sample > air + step) > _MIN_TISSUE_FRACTION:
            return cls(air + _CT_BACKGROUND * step, blood, _AIR_HU + (_STEP_HU - _AIR_HU) * (blood - air) / step)
        return cls(air, blood, None)

    @property
    def is_unenhanced_ct(self) -> bool:
        """Whether the image is a CT whose blood holds no contrast agent."""
        return self.blood_hu is not None and self.blood_hu < _MIN_ENHANCED_BLOOD_HU

    @property
    def blood_threshold(self) -> float:
        """The normalised intensity above which a voxel is blood: halfway from myocardium."""
        if self.blood_hu is None:
            return BLOOD_THRESHOLD
        contrast = (self.blood_hu - _MYOCARDIUM_HU) / (self.blood_hu - _CT_BACKGROUND_HU)
        return max(1 - contrast / 2, BLOOD_THRESHOLD)

    def normalise(self, values: np.ndarray) -> np.ndarray:
        """Map `values` to the networks' scale. NaN, which marks voxels outside the image, becomes 0."""
        return np.fmin(np.fmax((values - self.background) / (self.blood - self.background), 0), MAX_INTENSITY)
