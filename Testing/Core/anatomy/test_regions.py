"""Region labels where a vein touches the body or the appendage beyond its ostium."""

from itertools import pairwise

import numpy as np
import pytest

from lashape.anatomy.parts import REGIONS
from lashape.anatomy.regions import RegionVolume
from lashape.anatomy.sections import compute_sections
from lashape.geometry.voxelization import convert_mesh_to_occupancy
from support.shapes import make_ellipsoid
from support.tubes import add_tubes

X = np.array([1.0, 0, 0])


@pytest.fixture(scope="module")
def sphere():
    return convert_mesh_to_occupancy(make_ellipsoid(22))


def get_regions_at(occupancy, *points, cores=None):
    openings = {"LSPV": compute_sections(occupancy, 24 * X, X)[0]}
    labels = RegionVolume.from_openings(occupancy, openings, cores).get_labels_at(np.array(points, float))
    return [REGIONS[label] for label in labels]


def test_distal_vein_that_touches_the_body_is_vein(sphere):
    path = np.array([[0, 0, 0], [38, 0, 0], [38, 25, 0], [20, 30, 0], [14, 22, 0]], float)
    occupancy = add_tubes(sphere, *((start, end, 4.5) for start, end in pairwise(path)))
    assert occupancy.contour.genus == 1
    assert get_regions_at(occupancy, *path[2:], (0, 0, 0)) == ["LSPV", "LSPV", "LSPV", "body"]


def test_neckless_appendage_that_touches_a_vein_is_not_vein(sphere):
    tip = np.array([33.0, 12, 0])
    occupancy = add_tubes(sphere, (0 * X, 40 * X, 5), (np.array([0.0, 19, 0]), tip, 7.5))
    assert get_regions_at(occupancy, tip, 38 * X) == ["body", "LSPV"]


def test_cores_decide_a_contact_without_a_constriction(sphere):
    tip = np.array([40.0, 7, 0])
    occupancy = add_tubes(sphere, (0 * X, 45 * X, 4), (np.array([0.0, 21, 0]), tip, 7.5))
    vein_core = np.outer(np.arange(28, 45), X)
    assert get_regions_at(occupancy, 43 * X) == ["body"]
    assert get_regions_at(occupancy, 43 * X, tip, cores={"LSPV": vein_core, "body": tip[None]}) == ["LSPV", "body"]
