"""Measurements of shapes with known geometry."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scipy.special import ellipe

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.measurements import (
    MEASUREMENT_NAMES,
    compute_cohort_norms,
    compute_interval,
    compute_measurements,
    format_patient_measurement,
)
from lashape.anatomy.parts import REGIONS
from lashape.anatomy.sections import Section
from lashape.model.atlas import build_mean_atrium, load_atlas
from support.shapes import make_ellipsoid

SPHERE = make_ellipsoid(30)
AXIS_DEPENDENT_NAMES = {
    "extent_left_right_mm",
    "extent_front_back_mm",
    "extent_head_foot_mm",
    "front_to_back_diameter_mm",
}


def make_section(x_radius, y_radius, centre=(0, 0, 0)):
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    return Section.from_ring(np.c_[x_radius * np.cos(angles), y_radius * np.sin(angles), 0 * angles] + centre)


def make_atrium(surface=SPHERE, openings=None):
    return Atrium(surface, np.zeros(len(surface.points), int), openings or {}, np.eye(3))


def make_atrium_with_appendage(**openings):
    """Make a sphere of radius 30 mm whose cap above z = 5 is the appendage."""
    sphere = make_ellipsoid(30, 8000)
    radius = np.sqrt(30**2 - 5**2)
    regions = np.where(sphere.points[:, 2] > 5, REGIONS.index("LAA"), 0)
    return Atrium(sphere, regions, openings | {"LAA": make_section(radius, radius, (0, 0, 5))}, np.eye(3))


def assert_measurements(atrium, expected, tolerance=0.005):
    measured = compute_measurements(atrium)
    for name, value in expected.items():
        assert measured[name] == (None if value is None else pytest.approx(value, rel=tolerance)), name


def test_measures_a_sphere():
    expected = {"volume_ml": 113.1, "area_cm2": 113.1, "sphericity_percent": 100, "extent_left_right_mm": 60}
    assert_measurements(make_atrium(), expected)


def test_sphericity_of_a_spheroid_matches_quadrature():
    angles = np.linspace(0, np.pi, 5000)
    radii = np.hypot(40 * np.cos(angles), 20 * np.sin(angles))
    weights = np.sin(angles) * np.hypot(40 * np.sin(angles), 20 * np.cos(angles))
    expected = 100 * (1 - np.sqrt(np.cov(radii, aweights=weights, ddof=0)) / np.average(radii, weights=weights))
    assert_measurements(make_atrium(make_ellipsoid((40, 20, 20))), {"sphericity_percent": expected}, 0.002)


@given(st.floats(-0.6, 0.6), st.floats(-0.6, 0.6), st.floats(15, 30))
def test_anteroposterior_diameter_is_a_chord_and_not_an_extent(x_shear, z_shear, radius):
    surface = make_ellipsoid((35, radius, 28))
    sheared = surface.points + np.outer(surface.points @ (x_shear, 0, z_shear), (0, 1, 0)) + (7.3, -200, 650.4)
    extent = 2 * np.linalg.norm([35 * x_shear, radius, 28 * z_shear])
    expected = {"front_to_back_diameter_mm": 2 * radius, "extent_front_back_mm": extent}
    assert_measurements(make_atrium(surface.with_points(sheared)), expected, tolerance=0.01)


def test_measures_elliptical_rings():
    expected = {
        "RSPV_area_mm2": np.pi * 60,
        "RSPV_largest_diameter_mm": 20,
        "RSPV_smallest_diameter_mm": 12,
        "RSPV_diameter_ratio": 10 / 6,
        "mitral_ring_area_mm2": np.pi * 300,
        "mitral_ring_largest_diameter_mm": 40,
        "mitral_ring_perimeter_mm": 4 * 20 * ellipe(1 - (15 / 20) ** 2),
        "LIPV_area_mm2": None,
        "ridge_width_mm": None,
    }
    assert_measurements(make_atrium(openings={"RSPV": make_section(10, 6), "MV": make_section(20, 15)}), expected)


def test_carinas_and_ridge_are_distances_between_rings():
    centres = {"RSPV": (-50, 0), "RIPV": (-50, 23), "LSPV": (45, 0), "LIPV": (45, 20)}
    rings = {name: make_section(10, 8, (*centre, 5)) for name, centre in centres.items()}
    neck_radius = np.sqrt(30**2 - 5**2)
    expected = {"right_carina_width_mm": 7, "left_carina_width_mm": 4, "ridge_width_mm": 35 - neck_radius}
    assert_measurements(make_atrium_with_appendage(**rings), expected)
    variant_rings = {"RMPV": make_section(3, 3, (-50, 11, 5)), "LCPV": make_section(12, 20, (45, 0, 5))}
    expected = {"right_carina_width_mm": None, "ridge_width_mm": 33 - neck_radius}
    assert_measurements(make_atrium_with_appendage(**rings, **variant_rings), expected)


def test_appendage_and_body_volumes_sum_to_the_whole():
    cap_ml = np.pi * 25**2 * (30 - 25 / 3) / 1000
    expected = {"appendage_volume_ml": cap_ml, "volume_ml": 113.1 - cap_ml}
    assert_measurements(make_atrium_with_appendage(), expected, tolerance=0.01)


def test_only_axis_dependent_measurements_need_patient_axes():
    mean = build_mean_atrium(load_atlas())
    rotation = Rotation.from_rotvec([2, 0, 1]).as_matrix()
    expected = compute_measurements(mean) | dict.fromkeys(AXIS_DEPENDENT_NAMES)
    assert set(expected) == set(MEASUREMENT_NAMES)
    rotated = replace(mean.with_points(mean.wall.points @ rotation), pose=rotation)
    assert_measurements(rotated, expected, tolerance=0.03)


@pytest.mark.parametrize(
    ("region", "withheld", "retained"),
    [
        (
            "body",
            ["volume_ml", "extent_head_foot_mm", "mitral_ring_area_mm2"],
            ["LSPV_area_mm2", "appendage_volume_ml"],
        ),
        ("LAA", ["appendage_volume_ml", "appendage_neck_area_mm2", "ridge_width_mm"], ["volume_ml"]),
        ("LSPV", ["LSPV_area_mm2", "left_carina_width_mm"], ["volume_ml", "LIPV_area_mm2"]),
    ],
)
def test_truncated_regions_are_not_measured(region, withheld, retained):
    rings = {name: make_section(8, 8, (45, 20 * index, 0)) for index, name in enumerate(("LSPV", "LIPV", "MV"))}
    measured = compute_measurements(replace(make_atrium_with_appendage(**rings), cut_off=frozenset({region})))
    assert {measured[name] for name in withheld} == {None}
    assert min(measured[name] for name in retained) > 0


def test_norms_ignore_missing_values():
    cohort = [{"volume_ml": volume, "area_cm2": None} for volume in (90.0, 100.0, 110.0, None)]
    assert compute_cohort_norms(cohort) == {"volume_ml": [100, 10]}


def test_only_poorly_repeatable_measurements_carry_an_interval():
    low, high = compute_interval("LSPV_area_mm2", 250)
    assert (low + high) / 2 == 250
    assert high - low > 100
    assert format_patient_measurement("LSPV_area_mm2", 250) == f"250 ({round(low, -1):.0f} to {round(high, -1):.0f})"
    assert compute_interval("ridge_width_mm", 1)[0] == 0
    assert compute_interval("LSPV_diameter_ratio", 1.05)[0] == 1
    assert format_patient_measurement("volume_ml", 100.2) == "100"
    assert format_patient_measurement("LSPV_area_mm2", None) == "not measured"
