from dataclasses import replace

import numpy as np
import pytest

from lashape.maps.burden import Thresholds, compute_map_measurements, compute_segment_rows
from support.assertions import raises_diagnostic
from support.plans import SPHERE

# On a sphere, zones of equal height have equal areas.
X, _, Z = SPHERE.wall.points.T


def test_low_voltage_area_excludes_unmapped_wall():
    voltages = np.select([Z > 15, Z > -15, Z > -22], [0.2, 2.0, 0.0], np.nan)
    atrium = replace(SPHERE, values={"Bipolar": voltages, "unipolar": voltages / 9})
    expected = {
        "low_voltage_area_below_0.5_mV_cm2": 113.1 / 4,
        "low_voltage_burden_below_0.5_mV_percent": 100 / 3,
        "body_with_voltage_percent": 75,
    }
    measurements = compute_map_measurements(atrium, Thresholds())
    assert {name: measurements[name] for name in expected} == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_stored_voltages_in_another_unit_give_no_burden(scale):
    atrium = replace(SPHERE, values={"voltage": scale * np.where(Z > 15, 0.2, 2.0)})
    assert compute_map_measurements(atrium, Thresholds()) == {}


def test_each_segment_has_its_area_mean_and_burden():
    values = {"iir": np.where(Z > 0, 1.0 + (X > 0), np.nan), "activation_ms": Z}
    rows = compute_segment_rows(SPHERE.wall, np.where(Z > 0, 3, 7), values, Thresholds(), "mean")
    posterior, inferior = rows[2], rows[6]
    assert len(rows) == 8
    assert (posterior["name"], posterior["iir_method"]) == ("posterior", "mean")
    cells = [posterior[column] for column in ("area_cm2", "iir_mean", "iir_burden_percent", "activation_ms_mean")]
    assert cells == pytest.approx([56.5, 1.5, 50, 15], rel=0.01)
    assert (inferior["iir_mean"], inferior["iir_burden_percent"]) == (None, None)


@pytest.mark.parametrize(("snr", "expected_percent"), [(10.0, 35), (20.0, 42.5), (None, None)])
def test_blood_sd_threshold_follows_the_scans_noise(snr, expected_percent):
    atrium = replace(SPHERE, values={"iir": 1 + Z / 30}, map_provenance={"iir": {"snr": snr}})
    measurements = compute_map_measurements(atrium, Thresholds(blood_sd=3))
    assert measurements["fibrosis_burden_above_blood_3_SD_percent"] == pytest.approx(expected_percent, abs=0.5)
    assert measurements["lge_snr"] == snr


@pytest.mark.parametrize(("name", "value"), [("iir", 120), ("voltage_mv", 500), ("blood_sd", -1), ("iir", np.nan)])
def test_threshold_out_of_range_is_refused(name, value):
    with raises_diagnostic("maps.threshold_out_of_range", name=name):
        Thresholds(**{name: value})
