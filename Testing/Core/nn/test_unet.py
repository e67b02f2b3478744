import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from lashape.nn.convolution import Convolution
from lashape.nn.manifest import compute_weights_checksum, get_network_identities, read_manifest
from lashape.nn.unet import DATA_DIRECTORY


@given(st.tuples(*[st.integers(1, 14)] * 3), st.integers(2, 5))
def test_convolution_matches_scipy_with_any_thread_count(monkeypatch, size, thread_count):
    rng = np.random.default_rng(size)
    features = rng.standard_normal((*size, 2), np.float32)
    kernel = rng.standard_normal((3, 3, 3, 2, 1), np.float32)
    expected = 0.5 + sum(ndimage.correlate(features[..., c], kernel[..., c, 0], mode="constant") for c in range(2))
    layer = Convolution(kernel, np.array([0.5]))
    monkeypatch.setenv("LASHAPE_THREADS", "1")
    single_threaded = layer(features, relu=False)
    monkeypatch.setenv("LASHAPE_THREADS", str(thread_count))
    assert np.allclose(single_threaded[..., 0], expected, atol=1e-3)
    assert np.array_equal(layer(features), np.maximum(single_threaded, 0))


@pytest.mark.parametrize("name", ["segmenter", "appendage", "labeller"])
def test_manifest_matches_the_shipped_weights(name):
    checksum = compute_weights_checksum(DATA_DIRECTORY / f"{name}.npz")
    assert read_manifest()[name].sha256 == checksum
    assert get_network_identities()[name].endswith(checksum[:12])
