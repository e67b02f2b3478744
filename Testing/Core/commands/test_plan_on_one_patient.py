"""`plan` from a mesh file to a stored plan, and the transfer of drawings through the registration."""

import shutil

import numpy as np
import pytest

import lashape
from lashape import InputError
from lashape.ablation.lines import plan_lines
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import compute_norms
from lashape.io.markups import OPEN_CURVE, POINT_LIST, Markup, read_markups, write_markups
from lashape.model.atlas import build_mean_atrium, load_atlas
from support.shapes import make_synthetic_atrium

TRUTH = make_synthetic_atrium()[0]
LPS_TO_CARTO = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


@pytest.fixture(scope="module")
def plan_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plan")
    lashape.plan(TRUTH.wall, directory, report=False)
    return directory


def test_plan_has_five_valid_lines_on_the_surface(plan_directory):
    lines = lashape.load_plan(plan_directory).lines
    assert list(lines) == ["left_antrum", "right_antrum", "roof", "floor", "mitral"]
    for name, line in lines.items():
        assert line.closed == ("antrum" in name)
        assert not line.fault
        assert compute_norms(np.diff(line.points, axis=0)).max() <= 2
        assert SurfaceLocator(TRUTH.wall)(line.points).distances.max() < 0.6
        assert 4 < np.median(compute_norms(np.diff(line.lesions(), axis=0))) <= 5


def test_lines_connect_the_loops_and_reach_the_valve(plan_directory):
    plan = lashape.load_plan(plan_directory)
    lines = plan.lines
    for name in ("roof", "floor"):
        assert compute_norms(lines["left_antrum"].points - lines[name].points[0]).min() < 0.1
        assert compute_norms(lines["right_antrum"].points - lines[name].points[-1]).min() < 0.1
    assert lines["roof"].points[:, 2].mean() > lines["floor"].points[:, 2].mean() + 10
    assert abs(plan.atrium.openings["MV"].compute_heights(lines["mitral"].points[-1])) < 1.5


def test_drawings_on_the_mean_transfer_to_the_patient(tmp_path):
    mean = build_mean_atrium(load_atlas())
    markups = [
        Markup.from_positions(POINT_LIST, "marks", mean.wall.points[::900]),
        Markup.from_positions(OPEN_CURVE, "line", plan_lines(mean)["floor"].points),
    ]
    write_markups(tmp_path / "drawing.mrk.json", markups)
    lashape.plan(TRUTH.wall, tmp_path / "out", carry=[tmp_path / "drawing.mrk.json"], report=False)
    points, curve = read_markups(tmp_path / "out" / "carried_drawing.mrk.json")
    assert compute_norms(points.positions - TRUTH.wall.points[::900]).mean() < 3
    assert SurfaceLocator(TRUTH.wall)(curve.positions).distances.max() < 0.5
    assert compute_norms(np.diff(curve.positions, axis=0)).max() <= 2


def test_new_plan_does_not_replace_curves_saved_as_edited(plan_directory, tmp_path):
    plan = lashape.load_plan(plan_directory)
    lashape.save_plan(plan, tmp_path, edited=True)
    with pytest.raises(InputError, match="edit"):
        lashape.plan(plan.atrium, tmp_path)


def test_loop_displaced_in_its_file_fails_its_check(plan_directory, tmp_path):
    path = shutil.copytree(plan_directory, tmp_path / "plan") / "left_antrum.mrk.json"
    loop = read_markups(path)[0]
    write_markups(path, [Markup.from_positions(loop.kind, loop.name, np.add(loop.positions, (40, 0, 0)))])
    lines = lashape.load_plan(path.parent).lines
    assert lines["left_antrum"].fault
    assert not lines["right_antrum"].fault


def test_mesh_in_carto_axes_is_planned_in_lps(plan_directory):
    plan = lashape.plan(TRUTH.wall.with_points(TRUTH.wall.points @ LPS_TO_CARTO.T), axes="carto")
    expected = lashape.load_plan(plan_directory).lines["right_antrum"].points.mean(0)
    assert compute_norms(plan.lines["right_antrum"].points.mean(0) - expected) < 1
