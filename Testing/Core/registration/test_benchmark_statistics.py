"""The estimators behind the registration's published figures."""

import numpy as np
import pytest
from benchmarks.expected_error import RepeatPair, fit_calibration
from benchmarks.registration_accuracy import compute_intraclass_correlation

from lashape.registration.error_calibration import ErrorCalibration
from support.shapes import make_ellipsoid


def test_calibration_recovers_a_known_map_and_exponent():
    surface, rng = make_ellipsoid(30, 3000), np.random.default_rng(0)
    expected_base_mm = 4 + surface.points[:, 0] / 30
    pairs = []
    for patient in "abcdefgh":
        features = {name: rng.lognormal(0, 0.5, 3000) for name in ("informative", "noise")}
        pairs.append(RepeatPair(patient, expected_base_mm * features["informative"] ** 0.5, [features, features]))
    calibration = ErrorCalibration.from_arrays(fit_calibration(pairs, surface).to_arrays())
    assert calibration.exponents == pytest.approx({"informative": 0.5, "noise": 0}, abs=0.06)
    assert np.allclose(calibration.base_mm, expected_base_mm, rtol=0.06)


def test_bias_lowers_the_intraclass_correlation():
    values = np.random.default_rng(0).normal(size=5000)
    assert compute_intraclass_correlation(np.c_[values, values]) == pytest.approx(1)
    assert compute_intraclass_correlation(np.c_[values, values + 1]) == pytest.approx(2 / 3, abs=0.02)
