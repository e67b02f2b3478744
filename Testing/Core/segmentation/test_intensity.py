import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from lashape.segmentation.intensity import IntensityScale
from lashape.segmentation.patch import sample_patch


def make_layers(levels):
    """Return 24³ noisy voxels in four slabs along x, the last of which is blood."""
    return np.repeat(levels, 6) + np.random.default_rng(0).normal(0, 30, (24, 24, 24))


def estimate_scale(voxels):
    values = sample_patch(sitk.GetImageFromArray(voxels), np.full(3, 11.5), (18, 18, 18)).values
    return values, IntensityScale.estimate(values, np.median(values[..., -3:]))


def normalise(voxels):
    values, scale = estimate_scale(voxels)
    return scale.normalise(values)


@given(st.floats(-6, 6), st.floats(-1e5, 1e5), st.booleans())
def test_normalisation_is_invariant_to_scale_and_offset(log_scale, offset, is_ct):
    voxels = make_layers([-900, -100, 40, 400] if is_ct else [10, 130, 260, 400])
    assert np.allclose(normalise(10**log_scale * (voxels + offset)), normalise(voxels), atol=1e-3)
    assert 0.1 < np.median(normalise(voxels)[..., 10:13]) < (0.6 if is_ct else 0.8)  # Lung does not flatten a CT.


@pytest.mark.parametrize(
    ("levels", "expected"),
    [([-950, -100, 40, 45], True), ([-950, -100, 40, 160], False), ([10, 130, 260, 400], False)],
    ids=["no contrast", "venous phase", "MRI"],
)
def test_only_ct_without_contrast_is_unenhanced(levels, expected):
    assert estimate_scale(3 * make_layers(levels) + 1024)[1].is_unenhanced_ct == expected


def test_blood_threshold_of_a_weakly_enhanced_ct_lies_between_myocardium_and_blood():
    scale = IntensityScale(background=-226, blood=200, blood_hu=200)
    assert scale.normalise(np.array(110)) < scale.blood_threshold < scale.normalise(np.array(160))
