"""The geometry of single openings, on phantoms made of a sphere and capsules."""

import numpy as np
import pytest

from lashape.anatomy.openings import estimate_valve_section, find_trunk_ostium
from lashape.anatomy.ostium_criterion import locate_ostium
from lashape.anatomy.sections import compute_sections, find_narrowest_section
from lashape.geometry.mesh import compute_norms, normalize_vectors
from lashape.geometry.voxelization import convert_mesh_to_occupancy
from support.shapes import make_ellipsoid, make_synthetic_atrium
from support.tubes import add_tubes

X = np.array([1.0, 0, 0])


@pytest.fixture(scope="module")
def sphere():
    return convert_mesh_to_occupancy(make_ellipsoid(25))


def find_phantom_trunk(sphere, bifurcation_x):
    bifurcation = bifurcation_x * X
    directions = [normalize_vectors(np.array([1, 0, slope])) for slope in (0.8, -0.8)]
    branches = [(bifurcation, bifurcation + 20 * direction, 5) for direction in directions]
    occupancy = add_tubes(sphere, (0 * X, bifurcation, 8), *branches)
    ostia = [compute_sections(occupancy, bifurcation + 11 * direction, direction)[0] for direction in directions]
    return find_trunk_ostium(occupancy, *ostia)


def test_ostium_lies_where_a_tube_meets_a_sphere(sphere):
    occupancy = add_tubes(sphere, (0 * X, 48 * X, 7))
    section = find_narrowest_section(occupancy, np.array([27.5, 2, 1]), normalize_vectors(np.array([1, 0.5, 0])))
    assert section.diameters == pytest.approx((14, 14), abs=0.5)
    assert section.normal @ X > 0.99
    assert locate_ostium(occupancy, section)[0].centre == pytest.approx((25.5, 0, 0), abs=1.2)


@pytest.mark.parametrize(
    ("tubes", "tilt"),
    [([(0 * X, 27 * X, 7)], 0.15), ([(0 * X, 28 * X, 6.5), (28 * X, np.array([32, 0, 7]), 4)], 0)],
    ids=["straight", "bent"],
)
def test_ostium_of_a_stump_stays_perpendicular(sphere, tubes, tilt):
    occupancy = add_tubes(sphere, *tubes)
    estimate = compute_sections(occupancy, 27 * X, normalize_vectors(np.array([1, tilt, 0])))[0]
    ostium = locate_ostium(occupancy, estimate)[0]
    assert ostium.normal @ X > 0.9
    assert ostium.centre == pytest.approx((26, 0, 0), abs=1.5)


def test_valve_estimate_ignores_an_overhanging_appendage():
    truth, occupancy = make_synthetic_atrium()
    valve, neck = truth.openings["MV"], truth.openings["LAA"].centre
    tip = neck + (8 - valve.compute_heights(neck)) * valve.normal + (0, 0, 12)
    estimate = estimate_valve_section(add_tubes(occupancy, (neck, tip, 5)), truth.pose)
    assert compute_norms(estimate.centre - valve.centre) < 4
    assert estimate.diameter == pytest.approx(valve.diameter, rel=0.15)


def test_only_a_long_shared_segment_is_a_common_trunk(sphere):
    assert find_phantom_trunk(sphere, 40).centre == pytest.approx((25, 0, 0), abs=2.5)
    assert find_phantom_trunk(sphere, 20) is None
