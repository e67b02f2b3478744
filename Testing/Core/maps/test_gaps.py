from dataclasses import replace

import numpy as np
import pytest
from benchmarks.scar_phantom import make_ring_predicate
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from lashape.ablation.lines import plan_lines
from lashape.geometry.geodesics import GeodesicSolver
from lashape.maps.burden import Thresholds, find_gaps
from support.assertions import raises_diagnostic
from support.plans import make_plan, make_scarred_atrium, paint_rings


def measure_gaps(scar_mask):
    return find_gaps(make_scarred_atrium(scar_mask), Thresholds())


@settings(max_examples=6)
@given(st.floats(0, 1))
def test_painted_gap_is_measured_and_closed_ring_has_none(start_fraction):
    sides = measure_gaps(paint_rings(20, start_fraction))
    assert sides["right"].gap_length_mm == pytest.approx(20, abs=4)
    assert sides["right"].gap_count == 1
    assert sides["right"].relative_gap == pytest.approx(sides["right"].gap_length_mm / sides["right"].path_length_mm)
    assert (sides["left"].gap_length_mm, sides["left"].gap_count) == (0, 0)


def test_two_gaps_are_counted_longest_first():
    right = measure_gaps(paint_rings(16, 0.1) & paint_rings(7, 0.6))["right"]
    assert [len(gap) * right.spacing_mm for gap in right.gaps] == pytest.approx([16, 7], abs=3)


def test_atrium_without_scar_is_one_gap():
    for side in measure_gaps(np.zeros_like(paint_rings())).values():
        assert (side.gap_count, side.relative_gap) == (1, 1)


def test_ring_round_one_vein_does_not_encircle_its_side():
    atrium = make_plan().atrium
    distances = GeodesicSolver(atrium.wall).compute_distances(atrium.get_region_mask("RSPV"))
    assert measure_gaps((distances > 0) & (distances < 4))["right"].gap_length_mm > 20


def test_unmeasured_wall_is_not_a_gap():
    atrium = make_scarred_atrium(paint_rings(20))
    gap_centre = find_gaps(atrium, Thresholds())["right"].gaps[0].mean(axis=0)
    is_unmeasured = np.linalg.norm(atrium.wall.points - gap_centre, axis=1) < 14
    ratios = np.where(is_unmeasured, np.nan, atrium.values["iir"])
    right = find_gaps(replace(atrium, values={"iir": ratios}), Thresholds())["right"]
    assert right.gap_length_mm < 2
    assert right.path_unmeasured_percent > 10
    assert find_gaps(replace(atrium, values={"iir": np.nan * ratios}), Thresholds()) == {"left": None, "right": None}


def test_unmapped_veins_do_not_hide_a_gap_in_low_voltage():
    atrium = make_plan().atrium
    voltages = np.where(atrium.regions == 0, np.where(paint_rings(20, 0.3), 0.1, 2.0), 0)
    right = find_gaps(replace(atrium, values={"bipolar": voltages}), Thresholds())["right"]
    assert right.gap_length_mm == pytest.approx(20, abs=4)


def test_ablating_the_proposed_lines_closes_the_gaps():
    scar_mask = paint_rings(20, 0.3)
    atrium = make_scarred_atrium(scar_mask)
    lines = plan_lines(atrium, lines=["gaps"])
    assert list(lines) == ["right_gap_1"]
    line = lines["right_gap_1"]
    assert line.diagnostic is None
    assert line.length == pytest.approx(20 + 2 * 3, abs=4)
    is_ablated = cKDTree(line.lesions(0.5)).query(atrium.wall.points)[0] < 2
    assert measure_gaps(scar_mask | is_ablated)["right"].gap_count == 0


def test_side_without_scar_gets_a_whole_antral_loop():
    plan = make_plan()
    scar_mask = make_ring_predicate(plan.lines["left_antrum"].points)(plan.atrium.wall.points)
    lines = plan_lines(make_scarred_atrium(scar_mask), lines=["gaps"])
    assert list(lines) == ["right_antrum"]
    assert lines["right_antrum"].points == pytest.approx(plan.lines["right_antrum"].points)


def test_closing_gaps_needs_a_measured_scar_map():
    atrium = make_plan().atrium
    with raises_diagnostic("plan.no_scar_map"):
        plan_lines(replace(atrium, values={}), lines=["gaps"])
    with raises_diagnostic("plan.gaps_not_measured", side="left"):
        plan_lines(replace(atrium, values={"iir": np.nan * atrium.values["iir"]}), lines=["gaps"])
