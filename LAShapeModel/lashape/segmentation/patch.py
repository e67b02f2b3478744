"""Resampling between an image and the networks' input: a box of isotropic voxels along the patient's axes."""

import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy import ndimage

from lashape.geometry.image_grid import get_image_grid, set_image_grid
from lashape.geometry.occupancy import compute_bounding_box
from lashape.geometry.resampling import resample_affine

# The segmenter's voxel size: the coarsest spacing that the training scans share.
SPACING_MM = 1.25

# Finer voxels are first averaged in bins of up to this fraction of the target spacing, which is faster than smoothing.
_BIN_FRACTION = 0.8
# Standard deviation of the anti-aliasing filter, in output voxels.
_ANTIALIAS_SIGMA = 0.4
# Voxels read beyond a box, so that smoothing and interpolation at its faces see real neighbours.
_HALO_VOXELS = 3
# Stride along each axis of the sample from which the minimum intensity is estimated.
_SAMPLE_STRIDE = 4
# An image with fewer distinct values is a drawing or a label map, in which a gap between values is not padding.
_MIN_GREY_LEVEL_COUNT = 50
# A lowest value this far below all others, as a fraction of their range, is padding, such as -3024 in CT.
_PADDING_GAP_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class Patch:
    """An isotropic volume along the LPS axes.

    Attributes:
        values: (z, y, x) voxel values.
        origin: (3,) LPS position of the first voxel, in mm.
        spacing_mm: Voxel size.
    """

    values: np.ndarray
    origin: np.ndarray
    spacing_mm: float = SPACING_MM

    @property
    def centre(self) -> np.ndarray:
        """(3,) LPS position of the centre."""
        return self.to_world((np.array(self.values.shape) - 1) / 2)

    def with_values(self, values: np.ndarray) -> Self:
        """Return other (z, y, x) `values` on the same grid."""
        return replace(self, values=values)

    def crop(self, box: tuple[slice, ...]) -> Self:
        """Return the part inside (z, y, x) slices with non-negative starts."""
        return replace(self, values=self.values[box], origin=self.to_world(np.array([axis.start for axis in box])))

    def to_world(self, indices: np.ndarray) -> np.ndarray:
        """Convert (..., 3) z, y, x indices to LPS mm."""
        return self.origin + self.spacing_mm * indices[..., ::-1]

    def to_index(self, points: np.ndarray) -> np.ndarray:
        """Convert (..., 3) LPS points to fractional z, y, x indices."""
        return (points - self.origin)[..., ::-1] / self.spacing_mm

    def compute_bounds(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the lowest and highest LPS corners of the bounding box of a non-empty (z, y, x) `mask`."""
        box = compute_bounding_box(mask)
        low, high = self.to_world(np.array([(axis.start, axis.stop - 1) for axis in box]).T)
        return low, high

    def to_image(self) -> sitk.Image:
        """Convert to a SimpleITK image."""
        image = sitk.GetImageFromArray(self.values)
        image.SetOrigin(self.origin.tolist())
        image.SetSpacing((self.spacing_mm,) * 3)
        return image


def sample_patch(image: sitk.Image, centre: np.ndarray, size: ArrayLike, spacing_mm: float = SPACING_MM) -> Patch:
    """Resample part of an image with anti-aliasing.

    Args:
        image: A scalar volume.
        centre: (3,) LPS position of the patch's centre, in mm.
        size: (3,) voxel counts along x, y and z.
        spacing_mm: Voxel size of the patch.

    Returns:
        Intensities above the minimum of that part of `image`, with NaN outside the image.
    """
    half_extent = spacing_mm * (np.array(size) - 1) / 2
    start, extent = _find_index_region(image, centre - half_extent, centre + half_extent)
    part = bin_above_minimum(sitk.RegionOfInterest(image, extent, start), _BIN_FRACTION * spacing_mm)
    sigma = _ANTIALIAS_SIGMA * np.sqrt(np.maximum((spacing_mm / np.array(part.GetSpacing())) ** 2 - 1, 0))
    smooth = ndimage.gaussian_filter(sitk.GetArrayViewFromImage(part), sigma[::-1], truncate=2.5)
    origin, axes = get_image_grid(part)
    linear = np.linalg.inv(axes)[::-1, ::-1] * spacing_mm
    offset = np.linalg.solve(axes, centre - half_extent - origin)[::-1]
    return Patch(resample_affine(smooth, linear, offset, np.flip(size), np.nan), centre - half_extent, spacing_mm)


def bin_above_minimum(image: sitk.Image, bin_mm: float) -> sitk.Image:
    """Average `image` in bins of up to `bin_mm` and subtract its minimum. Padding and NaN become 0."""
    minimum = _estimate_minimum(sitk.GetArrayViewFromImage(image))
    bins = np.clip(bin_mm / np.array(image.GetSpacing()), 1, image.GetSize()).astype(int)
    if bins.max() > 1:
        image = sitk.BinShrink(image, bins.tolist())
    voxels = np.empty(image.GetSize()[::-1], np.float32)
    np.subtract(sitk.GetArrayViewFromImage(image), minimum, out=voxels, dtype=np.float64)
    voxels[~np.isfinite(voxels) | (voxels < 0)] = 0
    result = sitk.GetImageFromArray(voxels)
    result.CopyInformation(image)
    return result


def resample_to_mask(probability: Patch, image: sitk.Image, crop: bool = False) -> sitk.Image:
    """Threshold `probability` at 0.5 on the grid of `image`, or with `crop` on the part of it around the result."""
    low, high = probability.compute_bounds(probability.values > 0.5)
    start, extent = _find_index_region(image, low - probability.spacing_mm, high + probability.spacing_mm)
    origin, axes = np.array(image.TransformIndexToPhysicalPoint(start)), get_image_grid(image)[1]
    linear = axes[::-1, ::-1] / probability.spacing_mm
    resampled = resample_affine(probability.values, linear, probability.to_index(origin), extent[::-1])
    part = sitk.GetImageFromArray((resampled > 0.5).view(np.uint8))
    set_image_grid(part, origin, axes)
    if crop:
        return part
    mask = sitk.Image(image.GetSize(), sitk.sitkUInt8)
    mask.CopyInformation(image)
    mask[tuple(slice(first, first + count) for first, count in zip(start, extent, strict=True))] = part
    return mask


def _estimate_minimum(voxels: np.ndarray) -> float:
    """Estimate the lowest intensity that is not padding."""
    sample = voxels[::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE]
    levels = np.unique(sample[np.isfinite(sample)]).astype(float)
    if len(levels) == 0:
        return 0.0
    if len(levels) >= _MIN_GREY_LEVEL_COUNT and levels[1] - levels[0] > _PADDING_GAP_FRACTION * (
        levels[-1] - levels[1]
    ):
        return float(levels[1])
    return float(levels[0])


def _find_index_region(image: sitk.Image, low: np.ndarray, high: np.ndarray) -> tuple[list[int], list[int]]:
    """Find the start index and size of the part of `image` that covers the box between two LPS corners."""
    corners = itertools.product(*zip(low.tolist(), high.tolist(), strict=True))
    indices = np.array([image.TransformPhysicalPointToContinuousIndex(corner) for corner in corners])
    size = np.array(image.GetSize())
    start = np.clip(np.floor(indices.min(0)) - _HALO_VOXELS, 0, size - 1).astype(int)
    stop = np.clip(np.ceil(indices.max(0)) + _HALO_VOXELS + 1, start + 1, size).astype(int)
    return start.tolist(), (stop - start).tolist()
