from dataclasses import replace

import numpy as np
import pytest

from lashape.ablation.lesion_plan import Plan
from lashape.ablation.lines import CheckStatus, Line, plan_lines
from lashape.anatomy.atrium import Atrium
from lashape.diagnostics import make_warning
from lashape.geometry.geodesics import resample_curve
from lashape.maps.burden import Thresholds
from support.assertions import raises_diagnostic
from support.plans import make_plan, make_scarred_atrium, paint_rings
from support.shapes import make_ellipsoid, make_synthetic_atrium

NOISE_WARNING = make_warning("fibrosis.noisy_scan", "The scan is noisy.")


def replace_line(plan, name, points):
    return replace(plan, lines={**plan.lines, name: replace(plan.lines[name], points=points)})


def test_box_area_matches_a_spherical_quadrangle():
    wall = make_ellipsoid(30, 6000)
    angles = np.linspace(0, 2 * np.pi, 200)
    circle = np.column_stack([0 * angles, np.cos(angles), np.sin(angles)]) * np.sqrt(30**2 - 15**2)
    x = np.linspace(-15, 15, 40)
    radii = np.sqrt(30**2 - x**2)
    lines = {
        "left_antrum": Line(circle + np.array([15, 0, 0]), closed=True),
        "right_antrum": Line(circle - np.array([15, 0, 0]), closed=True),
        "roof": Line(np.column_stack([x, 0 * x, radii])),
        "floor": Line(np.column_stack([x, radii, 0 * x])),
    }
    regions = np.select([wall.points[:, 0] > 28, wall.points[:, 0] < -28, wall.points[:, 1] < -28], [3, 1, 7])
    plan = Plan(Atrium(wall, regions, {}, np.eye(3)), lines)
    assert plan.compute_box_area_cm2() == pytest.approx(2 * np.pi * 30 * 30 / 4 / 100, rel=0.06)


@pytest.mark.parametrize("shortening_mm", [4, 12])
@pytest.mark.parametrize(
    ("name", "direction", "target"),
    [
        ("floor", 1, "left antral loop"),
        ("roof", -1, "right antral loop"),
        ("mitral", 1, "left antral loop"),
        ("mitral", -1, "mitral annulus"),
    ],
)
def test_line_dragged_off_its_junction_fails(name, direction, target, shortening_mm):
    plan = make_plan()
    edited = replace_line(plan, name, resample_curve(plan.lines[name].points[::direction], 1)[shortening_mm:])
    check = edited.checked().get_check(name)
    assert check.status == CheckStatus.FAILED
    assert check.diagnostics[0].code == "line.not_joined"
    assert check.diagnostics[0].parameters["target"] == target
    assert (edited.compute_box_area_cm2() is None) == (name != "mitral")


def test_loop_dragged_away_from_its_lines_fails_them_and_gives_no_box():
    plan = make_plan()
    narrow_loop = plan_lines(plan.atrium, 2, lines=[])["right_antrum"]
    edited = replace_line(plan, "right_antrum", narrow_loop.points).checked()
    assert [name for name, line in edited.lines.items() if line.diagnostic] == ["roof", "floor"]
    assert edited.compute_box_area_cm2() is None


def test_fibrosis_warning_does_not_affect_the_loops():
    plan = replace(make_plan(), atrium=make_plan().atrium.with_diagnostics(NOISE_WARNING))
    assert plan.verdict("left_antrum") == "passed"
    assert "anatomy is IN DOUBT" not in str(plan)
    assert "The fibrosis is IN DOUBT: the scan is noisy." in str(plan)


def test_replacing_the_maps_keeps_edited_lines():
    plan = replace_line(make_plan(), "roof", make_plan().lines["roof"].points[::2])
    scarred = replace(make_scarred_atrium(paint_rings()), map_provenance={"iir": {"method": "mean"}})
    updated = plan.replace_maps(scarred.with_diagnostics(NOISE_WARNING), Thresholds(iir=1.32))
    assert updated.lines is plan.lines
    assert not updated.depends_on_maps
    assert np.array_equal(updated.atrium.values["iir"], scarred.values["iir"])
    assert updated.atrium.map_provenance == scarred.map_provenance
    assert (updated.atrium.diagnostics, updated.thresholds.iir) == ((NOISE_WARNING,), 1.32)
    with raises_diagnostic("plan.maps_of_another_patient"):
        plan.replace_maps(make_synthetic_atrium(2)[0])
