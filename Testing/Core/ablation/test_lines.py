from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lashape.ablation.lines import CheckStatus, Line, check_line, evaluate_line, plan_lines
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.detection_result import DetectedAnatomy
from lashape.anatomy.diagnostics import make_uncertain_opening_warning
from lashape.anatomy.parts import REGIONS
from lashape.anatomy.sections import Section, compute_sections
from lashape.diagnostics import make_error
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.geodesics import extract_isocontours
from lashape.geometry.mesh import compute_norms, normalize_vectors
from support.assertions import get_codes, raises_diagnostic
from support.plans import make_plan
from support.shapes import make_ellipsoid, make_synthetic_atrium
from support.tubes import add_tubes

ATRIUM, OCCUPANCY = make_synthetic_atrium()


def get_fault_code(name, points, atrium=ATRIUM):
    diagnostic = check_line(atrium, name, Line(points, "antrum" in name)).diagnostic
    return diagnostic and diagnostic.code


def get_openings_except(excluded):
    return {name: opening for name, opening in ATRIUM.openings.items() if name != excluded}


def make_two_vein_sphere():
    """Return a sphere of radius 30 mm with a vein at each pole, whose ostia lie 27 mm from the equator."""
    wall = make_ellipsoid(30, 6000)
    x = wall.points[:, 0]
    return Atrium(wall, np.select([x > 27, x < -27], [REGIONS.index("LSPV"), REGIONS.index("RSPV")]), {}, np.eye(3))


def test_default_lines_are_valid_and_joined():
    plan = make_plan()
    lines = plan.lines
    assert [plan.verdict(name) for name in lines] == ["passed", "passed", "", "", ""]
    for name in ("roof", "floor"):
        assert compute_norms(lines["left_antrum"].points - lines[name].points[0]).min() < 0.1
        assert compute_norms(lines["right_antrum"].points - lines[name].points[-1]).min() < 0.1
    assert abs(ATRIUM.openings["MV"].compute_heights(lines["mitral"].points[-1])) < 1.5


@pytest.mark.parametrize(
    ("choices", "expected"), [(["isolation"], []), (["box"], ["roof", "floor"]), (["mitral"], ["mitral"])]
)
def test_choices_select_the_lines(choices, expected):
    assert list(plan_lines(ATRIUM, lines=choices)) == ["left_antrum", "right_antrum", *expected]


def test_unknown_choice_is_refused():
    with raises_diagnostic("plan.unknown_line", unknown=["rof"]):
        plan_lines(ATRIUM, lines=["rof"])


@pytest.mark.parametrize(("name", "value"), [("front", 40), ("behind", 0), ("distance", np.nan)])
def test_distance_out_of_range_is_refused(name, value):
    with raises_diagnostic("plan.distance_out_of_range", name=name):
        plan_lines(ATRIUM, **{name: value})


@pytest.mark.parametrize("distance_mm", [4, 12])
def test_right_loop_keeps_its_distance_from_the_ostia(distance_mm):
    loop = plan_lines(ATRIUM, distance_mm, lines=[])["right_antrum"].points
    rings = np.vstack([ATRIUM.openings[vein].ring for vein in ("RSPV", "RIPV")])
    assert np.median(compute_norms(loop[:, None] - rings).min(axis=1)) == pytest.approx(distance_mm, abs=1.3)


def test_anterior_and_posterior_distances_are_independent():
    loop = plan_lines(make_two_vein_sphere(), lines=[], front=4, behind=12)["right_antrum"].points
    arc_lengths = 30 * (np.arccos(-loop[:, 0] / 30) - np.arccos(0.9))
    is_anterior, is_posterior = loop[:, 1] < -8, loop[:, 1] > 8
    assert is_anterior.any()
    assert is_posterior.any()
    assert arc_lengths[is_anterior] == pytest.approx(4, abs=1.2)
    assert arc_lengths[is_posterior] == pytest.approx(12, abs=1.2)
    assert plan_lines(ATRIUM, lines=[], front=4, behind=12)["left_antrum"].diagnostic is None


def test_enclosed_area_is_the_spherical_zone_between_loop_and_ostium():
    atrium = make_two_vein_sphere()
    loop = Line(extract_isocontours(atrium.wall, atrium.wall.points[:, 0] - 17)[0], closed=True)
    assert check_line(atrium, "left_antrum", loop).enclosed_cm2 == pytest.approx(2 * np.pi * 3 * 1, rel=0.03)


def test_loop_is_offset_from_the_ostium_of_a_common_trunk():
    wall = make_ellipsoid((45, 25, 25))
    x = wall.points[:, 0]
    ostium = replace(Section.from_ring(extract_isocontours(wall, x - 30)[0]), normal=np.array([1.0, 0, 0]))
    atrium = Atrium(wall, np.select([x > 42, x < -40], [3, 1], 0), {"LCPV": ostium}, np.eye(3))
    assert plan_lines(atrium, 8)["left_antrum"].points[:, 0] == pytest.approx(23, abs=1.2)


def test_loops_that_do_not_isolate_their_side_fail():
    loop, ostium = make_plan().lines["right_antrum"].points, ATRIUM.openings["RSPV"]
    locator = SurfaceLocator(ATRIUM.wall)
    assert get_fault_code("left_antrum", loop) == "line.encloses_region"
    assert get_fault_code("right_antrum", locator(ostium.ring - ostium.normal).points) == "line.vein_not_isolated"
    assert get_fault_code("right_antrum", locator(ostium.ring + 6 * ostium.normal).points) == "line.enters_vein"
    assert get_fault_code("right_antrum", loop[: len(loop) // 2]) == "line.off_surface"
    assert get_fault_code("right_antrum", np.vstack([loop, loop])) == "line.self_intersection"
    assert get_fault_code("right_antrum", loop[:2]) == "line.too_few_points"
    assert check_line(ATRIUM, "right_antrum", Line(loop)).fault == "it is not closed"


@settings(max_examples=10)
@given(st.sampled_from(["left_antrum", "right_antrum", "roof"]), st.integers(0, 1000), st.sampled_from([15, 40, 1e9]))
def test_translated_line_fails_when_checked_again(name, seed, distance_mm):
    plan = make_plan()
    shift = distance_mm * normalize_vectors(np.random.default_rng(seed).normal(size=3))
    translated = replace(plan.lines[name], points=plan.lines[name].points + shift)
    assert replace(plan, lines={**plan.lines, name: translated}).checked().lines[name].diagnostic


def test_unlabelled_vein_fails_the_loop_on_its_side():
    ostium = ATRIUM.openings["RIPV"]
    occupancy = add_tubes(OCCUPANCY, (ostium.centre, ostium.centre + 12 * ostium.normal, 5))
    atrium = Atrium.from_anatomy(occupancy, DetectedAnatomy(get_openings_except("RIPV"), ATRIUM.pose))
    lines = plan_lines(atrium, 4, lines=[])
    assert lines["right_antrum"].diagnostic.code == "line.unlabelled_vein_outside"
    assert lines["left_antrum"].diagnostic is None


def test_loop_round_a_distally_mislabelled_ostium_fails():
    ostium = ATRIUM.openings["RSPV"]
    occupancy = add_tubes(OCCUPANCY, (ostium.centre, ostium.centre + 45 * ostium.normal, 5))
    distal = Section.from_ring(compute_sections(occupancy, ostium.centre + 35 * ostium.normal, ostium.normal)[0].ring)
    atrium = Atrium.from_anatomy(
        occupancy, DetectedAnatomy(get_openings_except("RIPV") | {"RSPV": distal}, ATRIUM.pose)
    )
    assert plan_lines(atrium, lines=[])["right_antrum"].diagnostic.code == "line.runs_along_vein"


def test_implausible_valve_fails_the_loops():
    valve = ATRIUM.openings["MV"]
    small_valve = Section.from_ring(valve.centre + 0.3 * (valve.ring - valve.centre))
    atrium = replace(ATRIUM, openings=ATRIUM.openings | {"MV": small_valve})
    assert get_fault_code("left_antrum", make_plan().lines["left_antrum"].points, atrium) == "line.implausible_valve"


def test_sinuous_loop_is_too_long():
    atrium = make_two_vein_sphere()
    x, y, z = atrium.wall.points.T
    loop = extract_isocontours(atrium.wall, x - 12 - 9 * np.sin(8 * np.arctan2(y, z)))[0]
    assert get_fault_code("left_antrum", loop, atrium) == "line.implausible_length"


def test_loop_passes_only_on_reliable_or_reviewed_anatomy():
    loop = make_plan().lines["left_antrum"]
    uncertain = ATRIUM.with_diagnostics(make_uncertain_opening_warning("LSPV"))
    reviewed = replace(uncertain, reviewed=True)
    assert evaluate_line(uncertain, "left_antrum", loop).text == "review the anatomy: unsure of LSPV"
    assert evaluate_line(reviewed, "left_antrum", loop).status == CheckStatus.PASSED
    failed = replace(loop, diagnostic=make_error("line.example", "it is invalid"))
    assert evaluate_line(reviewed, "left_antrum", failed).text == "it is invalid"


def test_left_loop_cannot_pass_without_an_appendage_even_if_reviewed():
    appendage = ATRIUM.get_region_mask("LAA")
    atrium = replace(
        ATRIUM,
        wall=ATRIUM.wall.with_points(ATRIUM.wall.interpolate_membrane(appendage)),
        regions=np.where(appendage, 0, ATRIUM.regions),
        openings=get_openings_except("LAA"),
        reviewed=True,
    )
    left, right = (evaluate_line(atrium, name, line) for name, line in plan_lines(atrium, lines=[]).items())
    assert left.status == CheckStatus.REVIEW
    assert get_codes(left.diagnostics) == {"line.ridge_unknown"}
    assert right.status == CheckStatus.PASSED
