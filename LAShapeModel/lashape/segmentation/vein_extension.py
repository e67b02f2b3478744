"""Intensity-based extension of the veins and the appendage, which the network cuts short as its training masks did."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lashape.anatomy.borders import RegionBorder
from lashape.anatomy.parts import APPENDAGE, VEINS
from lashape.geometry.distance_transform import compute_clamped_depths
from lashape.geometry.occupancy import compute_bounding_box
from lashape.runtime.threads import map_on_threads
from lashape.segmentation.intensity import BLOOD_THRESHOLD, IntensityScale
from lashape.segmentation.patch import SPACING_MM, Patch

# Scar and calcium exceed this normalised intensity.
_MAX_BLOOD_INTENSITY = 1.5
# A short vein is extended this far past its ostium: the 10 mm that a model keeps, and 2 mm for the ostium's error.
_VEIN_LENGTH_MM = 12.0
# In an angiogram every vein is filled to this length, so that the first 10 mm have their full calibre.
_ANGIOGRAM_VEIN_LENGTH_MM = 16.0
# A part is sought in a cone: its opening's radius plus this margin, widening with this slope.
_CONE_MARGIN_MM = 2.0
_CONE_SLOPE = 0.5
# Half the side of the box that holds such a cone and the vessels that compete for the blood in it.
_VEIN_BOX_MM = 28.0
# No appendage reaches further from its neck. A region that does has leaked into another structure.
_MAX_APPENDAGE_LENGTH_MM = 50.0
# The appendage grows from its part beyond this height, because the rest lies against the body and the valve.
_APPENDAGE_BASE_MM = 5.0

# Smoothing against noise, in voxels. More would close the thin walls between the vessels of an angiogram.
_SMOOTHING_SIGMA = 0.8
_ANGIOGRAM_SMOOTHING_SIGMA = 0.4
# In an angiogram, blood exceeds the wall by this many of its own interquartile ranges. The ratio is about 11 in CT,
# 3 in SSFP, and less in late-gadolinium scans.
_MIN_ANGIOGRAM_CONTRAST = 4.5
# Blood at this depth from any wall, and below this probability of atrium, is another chamber or vessel. Beside a vein
# it may be a lobar artery. Beside the appendage it must be wider than any lobe.
_ARTERY_DEPTH_MM = 5.0
_GREAT_VESSEL_DEPTH_MM = 8.0
_MAX_FOREIGN_PROBABILITY = 1e-3
# Blood deeper than this (10 mm) lies in a chamber, where no two pools meet.
_MAX_DEPTH_VOXELS = 8
# The watershed divides two pools where the blood is dimmest. Intensity is clipped at this level, above which they are
# divided where they are narrowest: each mm of depth counts as this much intensity.
_SATURATION_INTENSITY = 0.85
_INTENSITY_PER_MM = 0.02


@dataclass(frozen=True, eq=False)
class _OpeningNeighbourhood:
    """A box of the patch around an opening. Each array is (z, y, x) over that box.

    Attributes:
        box: Slices into the patch.
        probability: The network's probability of atrium.
        intensities: The smoothed image, with blood at 1.
        heights: Distance in mm past the opening.
        offsets: Distance in mm from the opening's axis.
        radius_mm: The opening's radius.
        blood_threshold: The intensity above which a voxel is blood.
    """

    box: tuple[slice, ...]
    probability: np.ndarray
    intensities: np.ndarray
    heights: np.ndarray
    offsets: np.ndarray
    radius_mm: float
    blood_threshold: float

    @classmethod
    def from_opening(
        cls, opening: RegionBorder, extent_mm: float, probability: Patch, intensities: np.ndarray, threshold: float
    ) -> Self:
        centre = probability.to_index(opening.centre)
        start = np.maximum(centre - extent_mm / SPACING_MM - 1, 0).astype(int)
        stop = np.minimum(centre + extent_mm / SPACING_MM + 2, intensities.shape).astype(int)
        box = tuple(map(slice, start, stop))
        z, y, x = (SPACING_MM * (indices - middle) for indices, middle in zip(np.ogrid[box], centre, strict=True))
        heights = x * opening.normal[0] + y * opening.normal[1] + z * opening.normal[2]
        offsets = np.sqrt(np.maximum(x**2 + y**2 + z**2 - heights**2, 0))
        radius_mm = float(np.sqrt(max(opening.area, 0) / np.pi))
        return cls(box, probability.values[box], intensities[box], heights, offsets, radius_mm, threshold)

    @cached_property
    def atrium(self) -> np.ndarray:
        return self.probability > 0.5

    @cached_property
    def cone(self) -> np.ndarray:
        """Where the part may run."""
        return (self.heights > 0) & (self.offsets < self.radius_mm + _CONE_MARGIN_MM + _CONE_SLOPE * self.heights)

    @cached_property
    def stump(self) -> np.ndarray:
        """What the network has segmented of the part."""
        base = (self.heights < 2 * SPACING_MM) & (self.offsets < max(self.radius_mm / 2, SPACING_MM))
        return _select_components(base, self.atrium & self.cone)

    def find_atrial_blood(self, foreign_depth_mm: float, protected: np.ndarray | None = None) -> np.ndarray:
        """Find the unsegmented blood on the atrium's side of any passage to another chamber or vessel.

        No voxel of `protected` seeds another vessel; otherwise a wide vein would compete with itself.
        """
        blood = self.atrium | ((self.intensities > self.blood_threshold) & (self.intensities < _MAX_BLOOD_INTENSITY))
        depths = SPACING_MM * compute_clamped_depths(blood, _MAX_DEPTH_VOXELS)
        is_foreign = (depths > foreign_depth_mm) & (self.probability < _MAX_FOREIGN_PROBABILITY)
        if protected is not None:
            is_foreign &= ~protected
        markers = np.where(is_foreign, 2, self.atrium).astype(np.uint8)
        relief = -np.minimum(self.intensities, _SATURATION_INTENSITY) - _INTENSITY_PER_MM * depths
        basins = sitk.MorphologicalWatershedFromMarkers(
            sitk.GetImageFromArray(relief.round(2)), sitk.GetImageFromArray(markers), markWatershedLine=False
        )
        return blood & ~self.atrium & (sitk.GetArrayViewFromImage(basins) == 1)


def extend_parts(
    probability: Patch, intensities: np.ndarray, scale: IntensityScale, openings: Mapping[str, RegionBorder]
) -> np.ndarray:
    """Extend short veins where the image shows blood. Fill every vein of an angiogram, and its appendage or a CT's.

    Args:
        probability: Probability of atrium, above 0.5 somewhere.
        intensities: (z, y, x) normalised image on the same grid, with blood at 1.
        scale: The image's intensity scale.
        openings: The borders of the veins and the appendage with the body, by region name.

    Returns:
        The (z, y, x) extended probability.
    """
    is_angiogram = _is_angiogram(intensities, probability.values > 0.5)
    smooth = ndimage.gaussian_filter(intensities, _ANGIOGRAM_SMOOTHING_SIGMA if is_angiogram else _SMOOTHING_SIGMA)
    threshold = BLOOD_THRESHOLD if is_angiogram else scale.blood_threshold

    def extend_part(name: str) -> tuple[tuple[slice, ...], np.ndarray]:
        extent_mm = _MAX_APPENDAGE_LENGTH_MM if name == APPENDAGE else _VEIN_BOX_MM
        neighbourhood = _OpeningNeighbourhood.from_opening(openings[name], extent_mm, probability, smooth, threshold)
        extend = _complete_appendage if name == APPENDAGE else _fill_vein if is_angiogram else _lengthen_vein
        return neighbourhood.box, extend(neighbourhood)

    names = (APPENDAGE, *VEINS) if is_angiogram or scale.blood_hu is not None else VEINS
    added = np.zeros(intensities.shape, bool)
    for box, blood in map_on_threads(extend_part, [name for name in names if name in openings]):
        added[box] |= blood
    extended = probability.values.copy()
    if added.any():
        # Smoothing removes the spurs and steps that thresholding leaves.
        box = compute_bounding_box(added, margin=4)
        smoothed = ndimage.gaussian_filter(np.maximum(extended[box], added[box]), _SMOOTHING_SIGMA)
        extended[box] = np.maximum(extended[box], smoothed * ndimage.binary_dilation(added[box]))
    return extended


def _is_angiogram(intensities: np.ndarray, atrium: np.ndarray) -> bool:
    box = compute_bounding_box(atrium, margin=2)
    intensities, atrium = intensities[box], atrium[box]
    dilated = ndimage.binary_dilation(atrium)
    wall = ndimage.binary_dilation(dilated) & ~dilated
    lower, median, upper = np.percentile(intensities[atrium], (25, 50, 75))
    return bool(median - np.median(intensities[wall]) > _MIN_ANGIOGRAM_CONTRAST * (upper - lower))


def _lengthen_vein(vein: _OpeningNeighbourhood) -> np.ndarray:
    if vein.heights[vein.stump].max(initial=0) >= _VEIN_LENGTH_MM - SPACING_MM:
        return np.zeros_like(vein.stump)
    blood = vein.find_atrial_blood(_ARTERY_DEPTH_MM, vein.cone) & vein.cone
    return _find_continuation(vein.stump, blood) & (vein.heights <= _VEIN_LENGTH_MM)


def _fill_vein(vein: _OpeningNeighbourhood) -> np.ndarray:
    blood = (
        vein.find_atrial_blood(_ARTERY_DEPTH_MM, vein.cone) & vein.cone & (vein.heights <= _ANGIOGRAM_VEIN_LENGTH_MM)
    )
    return blood & _select_components(vein.stump, vein.stump | blood)


def _complete_appendage(appendage: _OpeningNeighbourhood) -> np.ndarray:
    stump = appendage.stump & (appendage.heights > _APPENDAGE_BASE_MM)
    blood = appendage.find_atrial_blood(_GREAT_VESSEL_DEPTH_MM)
    lobes = _find_continuation(stump, blood)
    leaks = _select_components(np.hypot(appendage.heights, appendage.offsets) > _MAX_APPENDAGE_LENGTH_MM, lobes)
    return ndimage.binary_dilation(stump | (lobes & ~leaks), iterations=2, mask=blood) & blood


def _find_continuation(stump: np.ndarray, blood: np.ndarray) -> np.ndarray:
    """Find the `blood` that continues `stump`, without the thin shells in which a threshold and the network differ."""
    core = _select_components(ndimage.binary_dilation(stump, iterations=2), ndimage.binary_erosion(blood))
    return ndimage.binary_dilation(core, iterations=2, mask=blood)


def _select_components(seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Select the connected components of `mask` that contain a voxel of `seeds`."""
    labels = ndimage.label(mask)[0]
    return mask & np.isin(labels, np.unique(labels[seeds]))
