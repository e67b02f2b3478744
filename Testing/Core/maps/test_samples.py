from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

import lashape
from lashape.geometry.mesh import Mesh
from lashape.maps.burden import Thresholds, compute_map_measurements
from lashape.maps.samples import add_point_samples
from support.assertions import get_codes
from support.plans import SPHERE
from support.shapes import make_ellipsoid

BURDEN = "low_voltage_burden_below_0.5_mV_percent"


@given(st.integers(0, 1000), st.integers(1, 200))
def test_samples_reach_only_nearby_vertices_and_are_not_averaged(seed, sample_count):
    rng = np.random.default_rng(seed)
    points = rng.choice(SPHERE.wall.points, sample_count) + rng.normal(0, 0.3, (sample_count, 3))
    samples = rng.normal(size=sample_count)
    mapped = add_point_samples(SPHERE, points, {"a": samples}).values["a"]
    distances = cKDTree(points).query(SPHERE.wall.points)[0]
    assert np.isnan(mapped[distances > 7]).all()
    assert np.isfinite(mapped[distances < 3]).all()
    assert np.isin(mapped[np.isfinite(mapped)], samples).all()


def test_unmeasured_areas_stay_unmeasured_and_distant_samples_are_ignored():
    mesh = make_ellipsoid(30, 9000)
    heights = np.where(mesh.points[:, 0] > 0, mesh.points[:, 2], np.nan)
    mapped = add_point_samples(SPHERE, mesh.points, {"a": heights}).values["a"]
    x, _, z = SPHERE.wall.points.T
    assert np.isnan(mapped[x < -1]).all()
    assert mapped[x > 1] == pytest.approx(z[x > 1], abs=1)
    assert np.isnan(add_point_samples(SPHERE, mesh.points / 2, {"a": mesh.points[:, 2]}).values["a"]).all()


def test_samples_do_not_cross_to_an_adjacent_fold():
    wall = SPHERE.wall
    points = np.vstack([wall.points, wall.points + np.array([63, 0, 0])])
    pair = replace(SPHERE, wall=Mesh(points, np.vstack([wall.triangles, wall.triangles + 3000])))
    mapped = add_point_samples(pair, np.array([[30.0, 0, 0]]), {"a": np.ones(1)}).values["a"]
    assert np.isfinite(mapped[:3000]).any()
    assert np.isnan(mapped[3000:]).all()


@pytest.mark.parametrize(
    ("name", "scale", "expected_name", "unit"),
    [
        ("bipolar", 1, "bipolar", None),
        ("BIP_system", 0.001, "BIP_system", "volts"),
        ("Bipolar (V)", 0.001, "bipolar_mV", "volts"),
        ("P-P", 1000, "P-P", "microvolts"),
        ("voltage [µV]", 1000, "bipolar_mV", "microvolts"),
    ],
)
def test_voltages_in_any_unit_give_the_same_burden(name, scale, expected_name, unit):
    millivolts = np.where(SPHERE.wall.points[:, 2] > 15, 0.2, 2.0)  # A quarter of the sphere's area.
    atrium = add_point_samples(SPHERE, SPHERE.wall.points, {name: scale * millivolts})
    assert atrium.values[expected_name] == pytest.approx(millivolts)
    assert compute_map_measurements(atrium, Thresholds())[BURDEN] == pytest.approx(25, abs=0.5)
    assert [item.parameters["unit"] for item in atrium.diagnostics] == ([unit] if unit else [])
    assert atrium.is_reliable


def test_dense_scar_in_millivolts_is_not_rescaled():
    atrium = add_point_samples(SPHERE, SPHERE.wall.points, {"bipolar": np.linspace(0.01, 0.1, 3000)})
    assert compute_map_measurements(atrium, Thresholds())[BURDEN] == pytest.approx(100)


def test_real_mesh_in_volts_gives_its_true_burden(data):
    atrium = lashape.read_atrium(data / "failing" / "volts.vtp")
    assert compute_map_measurements(atrium, Thresholds())[BURDEN] == pytest.approx(16.7, abs=1.5)
    assert "voltage.unit_converted" in get_codes(atrium.diagnostics)
