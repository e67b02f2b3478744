"""Classification of an image by its values: label map, soft mask, distance map or intensity image."""

from enum import Enum, auto

import numpy as np
from scipy import ndimage

from lashape.geometry.occupancy import compute_bounding_box

# Enough slices for stable statistics, and few enough that a whole CT is classified in milliseconds.
_SAMPLED_SLICE_COUNT = 16
# Up to this many distinct integers are labels, however small their regions.
_MAX_SMALL_LABEL_COUNT = 32
# An integer soft mask is scaled to at least this value, and interpolation gives it at least this many levels.
_MIN_INTEGER_PLATEAU = 100
_MIN_SOFT_LEVEL_COUNT = 5
# Fraction of neighbouring voxels with equal values: about 0.9 in a label map, under 0.2 in a scan or a transition.
_MIN_CONSTANT_FRACTION = 0.6
# A transition in which more voxels than this are locally constant hides a second label.
_MAX_CONSTANT_TRANSITION_FRACTION = 0.1
# As fractions of a soft mask's plateau: its noise, the margins of the transition, and the undershoot of cubic or sinc
# interpolation.
_PLATEAU_TOLERANCE = 0.03
_TRANSITION_MARGIN = 0.1
_MAX_UNDERSHOOT = 0.3
# Correlation of a distance map with the depth below its surface. A sigmoid transition stays under 0.98.
_MIN_DEPTH_CORRELATION = 0.995
# A distance map that was blurred after clamping correlates less, and has this fraction of its voxels at the clamp.
_MIN_BLURRED_DEPTH_CORRELATION = 0.75
_MIN_SATURATED_FRACTION = 0.1
# In most of a distance map, the gradient magnitude is within this tolerance of 1 per mm or per voxel.
_UNIT_GRADIENT_TOLERANCE = 0.2
_MIN_MAJORITY_FRACTION = 0.7
# Typical limits of clamped distance maps. Soft masks have a plateau of 1, 100 or 255 instead.
_CLAMP_RANGE_MM = (1.2, 20.0)
# Side of the central block in which gradients are measured, in voxels.
_GRADIENT_BLOCK_SIZE = 128
# Intervals of value over plateau at the foot and in the middle of a transition.
_TAIL_INTERVAL = (0.02, 0.15)
_MIDDLE_INTERVAL = (0.3, 0.7)
# The histogram density at the foot over that in the middle is 1.0 to 1.2 for a linear ramp, 1.3 to 2.1 after linear
# interpolation, 1.6 to 2.6 for a ramp that was smoothed by half a voxel, and at least 2.8 after a Gaussian blur.
_MAX_RAMP_TAIL_RATIO = 1.25
_MAX_SMOOTHED_RAMP_TAIL_RATIO = 2.65
# Linear interpolation of a mask leaves a narrower transition than this.
_MIN_SMOOTHED_RAMP_WIDTH_MM = 2.9
# A wider transition (Gaussian sigma 1.5 mm) has the same profile as a distance map blurred after clamping at 3 mm.
_MAX_TRANSITION_WIDTH_MM = 4.8
# A ramp fills every bin of the histogram with at least this fraction of the median count. A mask that was shifted or
# box-filtered has only a few distinct values.
_MIN_RAMP_BIN_FRACTION = 0.4
_RAMP_BIN_COUNT = 48
# Distances between voxel centres cluster, and leave empty bins even after slight smoothing. Such a ramp is wider than
# this, and has more distinct values than the 2**8 that the corners of one voxel can produce.
_MIN_CLUSTERED_RAMP_WIDTH_MM = 2.4
_MAX_FILTER_LEVEL_COUNT = 256


class ImageType(Enum):
    """What the values of an image represent."""

    LABEL_MAP = auto()
    SOFT_MASK = auto()
    INTERPOLATED_LABELS = auto()
    DISTANCE_MAP = auto()
    INTENSITY = auto()


def classify_voxels(voxels: np.ndarray, spacing: np.ndarray) -> ImageType:
    """Classify an image by its values.

    Args:
        voxels: 3D array. NaN counts as 0.
        spacing: (3,) voxel size in mm along the axes of `voxels`.
    """
    is_positive = voxels > 0
    if is_positive.any():
        voxels = voxels[compute_bounding_box(is_positive, margin=2)]
    values, is_constant = _sample_slices(voxels)
    levels = np.unique(values)
    if len(levels) <= 2:
        return ImageType.LABEL_MAP
    if levels[-1] <= 0:
        return ImageType.INTENSITY

    plateau = estimate_plateau_value(values)
    on_plateau = np.abs(values - plateau) <= _PLATEAU_TOLERANCE * plateau
    is_integer = bool((levels == np.round(levels)).all())
    is_piecewise_constant = is_integer and _is_mostly_constant(is_constant, values > 0)
    if is_piecewise_constant and _is_mostly_constant(is_constant, (values > 0) & ~on_plateau):
        return ImageType.LABEL_MAP
    if _has_unit_gradient(voxels, spacing):
        return ImageType.DISTANCE_MAP
    can_be_soft = plateau >= _MIN_INTEGER_PLATEAU and len(levels) >= _MIN_SOFT_LEVEL_COUNT
    if is_integer and len(levels) <= _MAX_SMALL_LABEL_COUNT and not can_be_soft and np.count_nonzero(levels < 0) <= 1:
        return ImageType.LABEL_MAP if is_piecewise_constant else ImageType.INTENSITY

    in_transition = _is_in_transition(values, plateau)
    has_plateau = np.count_nonzero(on_plateau) > np.count_nonzero(values > plateau / 2) / 3
    interior_count = np.count_nonzero(values >= (1 - _TRANSITION_MARGIN) * plateau)
    if levels[0] > _TRANSITION_MARGIN * plateau:
        return ImageType.INTENSITY
    if not has_plateau or np.count_nonzero(in_transition) > interior_count:
        # A windowed scan can also span zero to a saturated maximum, but its values do not follow the depth.
        is_saturated = np.mean(values[values > 0] >= (1 - _PLATEAU_TOLERANCE) * levels[-1]) > _MIN_SATURATED_FRACTION
        is_ramp = levels[0] == 0 and (
            _has_uniform_gradient(voxels, spacing)
            or (is_saturated and _correlates_with_depth(voxels, spacing, _MIN_BLURRED_DEPTH_CORRELATION))
        )
        return ImageType.DISTANCE_MAP if is_ramp else ImageType.INTENSITY
    if levels[0] < -_MAX_UNDERSHOOT * plateau:
        is_clamped = np.isin(values, levels[[0, -1]]).mean() > _MIN_MAJORITY_FRACTION
        return ImageType.DISTANCE_MAP if is_clamped else ImageType.INTENSITY
    is_distance = _correlates_with_depth(voxels, spacing, _MIN_DEPTH_CORRELATION)
    if is_distance or _has_millimetre_values(voxels, spacing, plateau):
        return ImageType.DISTANCE_MAP
    if in_transition.any() and is_constant[:, in_transition].all(axis=0).mean() > _MAX_CONSTANT_TRANSITION_FRACTION:
        return ImageType.INTERPOLATED_LABELS
    return ImageType.DISTANCE_MAP if _has_ramp_profile(voxels, spacing, plateau) else ImageType.SOFT_MASK


def estimate_plateau_value(voxels: np.ndarray) -> float:
    """Estimate the interior value of the soft mask `voxels`. The maximum is unsuitable: interpolation overshoots."""
    return float(np.median(voxels[voxels > np.nanmax(voxels) / 2]))


def measure_transition_width(voxels: np.ndarray, spacing: np.ndarray, plateau: float) -> float:
    """Measure the width in mm of a linear ramp that has as many voxels between 10% and 90% of `plateau` as `voxels`.

    Args:
        voxels: 3D soft mask.
        spacing: (3,) voxel size in mm along the axes of `voxels`.
        plateau: The mask's interior value.
    """
    voxels = np.nan_to_num(voxels.astype(np.float32))
    # The gradient magnitude integrates to the plateau times the surface area, whatever the profile.
    gradient_sum = np.linalg.norm(np.gradient(voxels, *spacing), axis=0).sum()
    transition_count = np.count_nonzero(_is_in_transition(voxels, plateau))
    return float(transition_count * plateau / gradient_sum / (1 - 2 * _TRANSITION_MARGIN))


def _is_in_transition(values: np.ndarray, plateau: float) -> np.ndarray:
    return (values > _TRANSITION_MARGIN * plateau) & (values < (1 - _TRANSITION_MARGIN) * plateau)


def _sample_slices(voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (s, m, n) values of some slices, and (3, s, m, n) whether each equals its successor per axis."""
    indices = np.unique(np.linspace(0, len(voxels) - 2, _SAMPLED_SLICE_COUNT).astype(int))
    slices, next_slices = np.nan_to_num(voxels[indices].astype(np.float32)), voxels[indices + 1]
    values = slices[:, :-1, :-1]
    neighbours = (next_slices[:, :-1, :-1].astype(np.float32), slices[:, 1:, :-1], slices[:, :-1, 1:])
    return values, np.array([values == neighbour for neighbour in neighbours])


def _is_mostly_constant(is_constant: np.ndarray, region: np.ndarray) -> bool:
    """Test every axis, because resampling thick slices blurs along one axis only."""
    return not region.any() or bool(is_constant[:, region].mean(axis=1).min() > _MIN_CONSTANT_FRACTION)


def _compute_unclamped_gradients(voxels: np.ndarray) -> np.ndarray | None:
    """Compute the (3, n) gradients per voxel where the central block is not clamped, or None if that is under 1%."""
    size = _GRADIENT_BLOCK_SIZE
    block = voxels[tuple(slice(max((length - size) // 2, 0), (length + size) // 2) for length in voxels.shape)]
    block = np.nan_to_num(block.astype(np.float32))
    is_unclamped = ndimage.binary_erosion((block > block.min()) & (block < block.max()))
    if np.count_nonzero(is_unclamped) < is_unclamped.size / 100:
        return None
    return np.array([gradient[is_unclamped] for gradient in np.gradient(block)])


def _has_unit_gradient(voxels: np.ndarray, spacing: np.ndarray) -> bool:
    """Return whether the unclamped values change by 1 per mm or per voxel, as a distance does."""
    gradients = _compute_unclamped_gradients(voxels)
    return gradients is not None and any(
        _is_mostly_unit(np.linalg.norm(scaled, axis=0)) for scaled in (gradients, gradients / spacing[:, None])
    )


def _has_uniform_gradient(voxels: np.ndarray, spacing: np.ndarray) -> bool:
    """Return whether the unclamped values change at one rate, as a rescaled distance does."""
    gradients = _compute_unclamped_gradients(voxels)
    if gradients is None:
        return False
    magnitudes = np.linalg.norm(gradients / spacing[:, None], axis=0)
    median = np.median(magnitudes)
    return bool(median > 0) and _is_mostly_unit(magnitudes / median)


def _is_mostly_unit(magnitudes: np.ndarray) -> bool:
    return bool(np.mean(np.abs(magnitudes - 1) < _UNIT_GRADIENT_TOLERANCE) > _MIN_MAJORITY_FRACTION)


def _has_millimetre_values(voxels: np.ndarray, spacing: np.ndarray, plateau: float) -> bool:
    """Return whether a transition too narrow for a gradient estimate has the values of a clamped distance in mm."""
    if not _CLAMP_RANGE_MM[0] <= plateau <= _CLAMP_RANGE_MM[1]:
        return False
    min_value = voxels[voxels > 0].min()
    if min_value != 1 and np.isclose(min_value, spacing).any():
        return True
    return abs(measure_transition_width(voxels, spacing, plateau) / plateau - 1) < _UNIT_GRADIENT_TOLERANCE


def _correlates_with_depth(voxels: np.ndarray, spacing: np.ndarray, min_correlation: float) -> bool:
    """Return whether the unclamped values are proportional to the depth below the surface, in mm or voxels."""
    is_positive = voxels > 0
    is_unclamped = is_positive & (voxels < np.nanmax(voxels))
    if not is_unclamped.any() or np.ptp(voxels[is_unclamped]) == 0:
        return False
    for sampling in (spacing, None):
        depths = ndimage.distance_transform_edt(is_positive, sampling)[is_unclamped]
        if np.ptp(depths) > 0 and np.corrcoef(depths, voxels[is_unclamped])[0, 1] > min_correlation:
            return True
    return False


def _has_ramp_profile(voxels: np.ndarray, spacing: np.ndarray, plateau: float) -> bool:
    """Return whether the transition is a linear ramp, as in a clamped distance map of any scale and smoothing.

    By the coarea formula, the histogram density at a value is the area of its isosurface over the gradient there. A
    ramp therefore has a flat histogram, whereas the sigmoid profile of a blurred mask has a U-shaped one.
    """
    width_mm = measure_transition_width(voxels, spacing, plateau)
    if width_mm > _MAX_TRANSITION_WIDTH_MM:
        return True
    fractions = voxels[voxels > 0] / plateau
    bin_counts = np.histogram(fractions, _RAMP_BIN_COUNT, (_TAIL_INTERVAL[0], 1 - _TAIL_INTERVAL[0]))[0]
    fills_histogram = bin_counts.min() > _MIN_RAMP_BIN_FRACTION * np.median(bin_counts)
    has_many_levels = (
        width_mm > _MIN_CLUSTERED_RAMP_WIDTH_MM and len(np.unique(fractions.round(4))) > _MAX_FILTER_LEVEL_COUNT
    )
    if not fills_histogram and not has_many_levels:
        return False
    tail_density, middle_density = (
        np.count_nonzero((fractions > low) & (fractions <= high)) / (high - low)
        for low, high in (_TAIL_INTERVAL, _MIDDLE_INTERVAL)
    )
    is_wide = width_mm > _MIN_SMOOTHED_RAMP_WIDTH_MM
    return bool(tail_density / middle_density < (_MAX_SMOOTHED_RAMP_TAIL_RATIO if is_wide else _MAX_RAMP_TAIL_RATIO))
