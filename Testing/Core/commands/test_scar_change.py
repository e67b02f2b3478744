import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import lashape
from lashape.commands.scar_change import scar_change
from lashape.io.meshes import read_mesh_with_arrays
from lashape.maps.burden import get_body_mask
from lashape.reports.case_header import make_case_header
from support.assertions import get_codes, raises_diagnostic
from support.plans import make_plan, make_scarred_atrium

ATRIUM = make_plan().atrium
LEFTWARD_MM = ATRIUM.wall.points[:, 0] - ATRIUM.wall.centroid[0]
SCAR_BEFORE, SCAR_AFTER = (LEFTWARD_MM > -5) & (LEFTWARD_MM < 10), LEFTWARD_MM > 0


def compute_body_area_cm2(mask):
    return ATRIUM.wall.point_areas[mask & get_body_mask(ATRIUM)].sum() / 100


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fits")


@pytest.fixture(scope="module")
def before(directory):
    """The earlier scan lies in another frame."""
    rotation = Rotation.from_euler("z", 20, degrees=True).as_matrix()
    atrium = make_scarred_atrium(SCAR_BEFORE).with_points(ATRIUM.wall.points @ rotation.T + 50)
    return lashape.fit(replace(atrium, pose=ATRIUM.pose @ rotation.T), directory / "before", report=False)


@pytest.fixture(scope="module")
def after(directory):
    return lashape.fit(make_scarred_atrium(SCAR_AFTER), directory / "after", report=False)


def test_areas_match_the_painted_change(before, after, directory, tmp_path):
    result = scar_change(directory / "before", directory / "after", tmp_path, case_label="<b>Case 3")
    body = next(csv.DictReader((tmp_path / "scar_change.csv").read_text("utf-8").splitlines()))
    expected = {
        "new": SCAR_AFTER & ~SCAR_BEFORE,
        "persistent": SCAR_AFTER & SCAR_BEFORE,
        "lost": SCAR_BEFORE & ~SCAR_AFTER,
    }
    for state, mask in expected.items():
        assert float(body[f"{state}_cm2"]) == pytest.approx(compute_body_area_cm2(mask), rel=0.15)
    assert np.array_equal(read_mesh_with_arrays(tmp_path / "scar_change.vtp")[1]["scar_change"], result.states)
    assert np.array_equal(scar_change(before, after).states, result.states)
    assert not result.atrium.diagnostics
    assert f"&lt;b&gt;Case 3 (case {make_case_header(ATRIUM).code})" in (tmp_path / "scar_change.html").read_text(
        "utf-8"
    )


def test_threshold_applies_to_both_fits(before, after):
    assert scar_change(before, after, iir_threshold=1.7).areas[0][1:4] == (0, 0, 0)


def test_different_shape_gets_a_warning(before, after):
    enlarged = replace(after.correspondence, points=1.3 * after.correspondence.points)
    result = scar_change(before, replace(after, correspondence=enlarged))
    assert get_codes(result.atrium.diagnostics) == {"scar_change.shapes_differ"}


def test_fits_that_cannot_be_compared_are_refused(before, after, tmp_path):
    subject = replace(after.correspondence.subject, map_provenance={"iir": {"method": "mean"}})
    with raises_diagnostic("scar_change.different_estimators"):
        scar_change(before, replace(after, correspondence=replace(after.correspondence, subject=subject)))
    with raises_diagnostic("scar_change.no_common_map"):
        scar_change(before, replace(after, maps={}))
    with raises_diagnostic("scar_change.no_blood_sd"):
        scar_change(before, after, blood_sd=3)
    with raises_diagnostic("scar_change.not_a_fit"):
        scar_change(tmp_path, after)
