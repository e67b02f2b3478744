"""The conversion of the segmenter's probabilities to a length on the surface."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.special import expit

from lashape.registration.boundary_uncertainty import compute_uncertainty_image, sample_boundary_uncertainty


@pytest.mark.parametrize("width_mm", [0.5, 1.0])
def test_uncertainty_of_a_logistic_boundary_is_its_width(width_mm):
    x_mm = 1.25 * (np.arange(64) - 31.5)
    probability = sitk.GetImageFromArray(np.broadcast_to(expit(x_mm / width_mm), (16, 16, 64)).astype(np.float32))
    probability.SetSpacing([1.25] * 3)
    probability.SetOrigin([100 + x_mm[0], 0, 0])
    uncertainty = compute_uncertainty_image(probability, probability * 0)
    on_boundary, distant = sample_boundary_uncertainty(uncertainty, np.array([[100.0, 10, 10], [130, 10, 10]]))
    assert on_boundary == pytest.approx(width_mm, rel=0.15)
    assert distant < 0.01
