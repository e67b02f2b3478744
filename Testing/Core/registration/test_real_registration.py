"""The anatomical registration on real scans that neither the networks nor the atlas were trained on."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from benchmarks.cohorts import load_cases
from benchmarks.score import read_ostia, transfer_point

import lashape
from lashape.anatomy.parts import REGIONS, VEINS
from lashape.geometry.mesh import compute_norms
from lashape.model.atlas import build_mean_atrium, load_atlas
from lashape.registration.anatomical import register_anatomy
from lashape.registration.evaluation import compute_surface_error

HELD_OUT_NAMES = ("la_007", "la_010", "la_014", "la_023")
MAX_MEAN_OSTIUM_ERROR_MM = 2.6
MAX_REPEAT_ERROR_MM = 2.4


@pytest.fixture(scope="module")
def atria(data):
    return {name: lashape.read_atrium(data / "ssfp" / "masks" / f"{name}.nrrd") for name in HELD_OUT_NAMES}


@pytest.fixture(scope="module")
def registered_points(atria):
    return {name: register_anatomy(build_mean_atrium(load_atlas()), atrium) for name, atrium in atria.items()}


def compute_ostium_error(data, registered_points):
    """Transfer each reference ostium to every other scan. The registration has seen none of them."""
    ostia = {name: read_ostia(data / "ssfp" / "ostia" / f"{name}.mrk.json") for name in registered_points}
    errors = []
    for source, target in permutations(registered_points, 2):
        for vein in ostia[source].keys() & ostia[target].keys() & set(VEINS):
            transferred = transfer_point(ostia[source][vein], registered_points[source], registered_points[target])
            errors.append(np.linalg.norm(transferred - ostia[target][vein]))
    return np.mean(errors)


def test_ostia_transfer_between_scans(data, registered_points):
    assert compute_ostium_error(data, registered_points) < MAX_MEAN_OSTIUM_ERROR_MM


@pytest.mark.parametrize("name", HELD_OUT_NAMES)
def test_template_lies_on_the_surface_without_folds(atria, registered_points, name):
    registered = build_mean_atrium(load_atlas()).wall.with_points(registered_points[name])
    error = compute_surface_error(registered, atria[name].wall)
    assert error.mean < 0.15
    assert error.flipped_percent < 0.1


def test_ostium_limit_detects_two_swapped_veins_in_one_scan(data, atria, registered_points):
    atrium = atria["la_010"]
    swap = {"RSPV": "RIPV", "RIPV": "RSPV"}
    labels = np.array([REGIONS.index(swap.get(name, name)) for name in REGIONS])
    openings = {swap.get(name, name): opening for name, opening in atrium.openings.items()}
    uncertainty_mm = dict.fromkeys(swap, 0.5)  # The prior would overrule uncertain rings that are this far off.
    mislabelled = replace(atrium, regions=labels[atrium.regions], openings=openings, uncertainty_mm=uncertainty_mm)
    swapped_points = register_anatomy(build_mean_atrium(load_atlas()), mislabelled)
    assert compute_ostium_error(data, registered_points | {"la_010": swapped_points}) > MAX_MEAN_OSTIUM_ERROR_MM


def test_repeat_error_is_small_and_matches_the_expected_error(data, atria):
    measured, expected = [], []
    for case in (case for case in load_cases() if case.name in HELD_OUT_NAMES[:2]):
        from_mask = lashape.fit(atria[case.name]).correspondence
        from_scan = lashape.fit(case.get_path("images"), seed=case.seed).correspondence
        measured.append(compute_norms(from_mask.points - from_scan.points))
        expected.append((from_mask.expected_error + from_scan.expected_error) / 2)
    assert np.mean(measured) < MAX_REPEAT_ERROR_MM
    assert 0.6 < np.mean(expected) / np.mean(measured) < 1.6
