"""The segmenter's uncertainty about the position of the surface, which is one feature of the expected error."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lashape.geometry.image_grid import get_image_grid

# Width of the Gaussian window, about the distance over which segmentation errors are correlated.
_WINDOW_SIGMA_MM = 5.0
# The disagreement between augmented predictions is about half as large as the soft band, and equally informative.
_DISAGREEMENT_WEIGHT = 2.0
# The windowed field is smooth, so it is computed and stored on a grid this many times coarser.
_SHRINK_FACTOR = 2


def compute_uncertainty_image(probability: sitk.Image, probability_sd: sitk.Image) -> sitk.Image:
    """Estimate how far the surface of a segmentation could move.

    Across a boundary, both p(1 - p) and the standard deviation of p between augmented predictions integrate to a
    length. A Gaussian window approximates that integral without reference to a particular surface.

    Args:
        probability: Mean foreground probability of the augmented predictions.
        probability_sd: Its standard deviation over them, on the same grid.

    Returns:
        A float32 image whose value on the surface is the uncertainty in mm.
    """
    density = probability * (1 - probability) + _DISAGREEMENT_WEIGHT * probability_sd
    windowed = sitk.SmoothingRecursiveGaussian(sitk.BinShrink(density, [_SHRINK_FACTOR] * 3), _WINDOW_SIGMA_MM)
    return sitk.Cast(windowed * float(np.sqrt(2 * np.pi) * _WINDOW_SIGMA_MM), sitk.sitkFloat32)


def sample_boundary_uncertainty(uncertainty: sitk.Image, points: np.ndarray) -> np.ndarray:
    """Interpolate the result of `compute_uncertainty_image` at (N, 3) LPS `points`, giving (N,) values in mm."""
    origin, axes = get_image_grid(uncertainty)
    indices = np.linalg.solve(axes, (points - origin).T)
    values = ndimage.map_coordinates(sitk.GetArrayViewFromImage(uncertainty).T, indices, order=1, mode="nearest")
    return np.maximum(values, 0)
