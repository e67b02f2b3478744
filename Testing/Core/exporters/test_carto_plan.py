"""A plan's export to CARTO."""

import numpy as np
import pytest
import vtk
from scipy.spatial import KDTree
from vtk.util.numpy_support import vtk_to_numpy

import lashape
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import Mesh
from lashape.visualization.colour_scales import BLUE_TO_RED, UNMEASURED_COLOUR
from support.assertions import raises_diagnostic
from support.plans import make_failing_plan, make_plan


def read_carto(path):
    """Return the mesh, and the (N, 3) colours that its lookup table gives its vertices."""
    reader = vtk.vtkPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    scalars = reader.GetOutput().GetPointData().GetScalars()
    assert 0 <= scalars.GetRange()[0] <= scalars.GetRange()[1] <= 1
    colours = vtk_to_numpy(scalars.GetLookupTable().MapScalars(scalars, 0, 0))[:, :3] / 255
    return Mesh.from_vtk(reader.GetOutput()), colours


def test_export_has_the_surface_with_its_map_lines_and_lesions(tmp_path):
    plan = make_plan()
    lashape.save_plan(plan, tmp_path / "plan")
    mesh, colours = read_carto(lashape.export(tmp_path / "plan", "carto", tmp_path / "plan.vtk"))
    assert mesh.volume == pytest.approx(plan.atrium.wall.volume, rel=1e-4)
    assert mesh.genus == 0
    tree = KDTree(mesh.points)
    assert (colours[tree.query(np.vstack(list(plan.lesions().values())))[1]] == 1).all()
    line_points = SurfaceLocator(mesh)(np.vstack([line.lesions(0.5) for line in plan.lines.values()])).points
    line_colours = colours[tree.query(line_points)[1]]
    is_black, is_white = line_colours.max(axis=1) < 0.15, line_colours.min(axis=1) == 1
    assert (is_black | is_white).mean() > 0.99
    assert 0.3 < is_black.mean() < 0.7
    is_off_lines = KDTree(line_points).query(mesh.points)[0] > 2
    leftward_mm = mesh.points[:, 0] - plan.atrium.wall.centroid[0]
    masks = {
        BLUE_TO_RED[-1]: leftward_mm > 13,
        BLUE_TO_RED[0]: leftward_mm < -13,
        UNMEASURED_COLOUR: abs(leftward_mm) < 7,
    }
    for colour, mask in masks.items():
        assert np.abs(colours[is_off_lines & mask] - colour).max() < 0.02


def test_map_can_be_omitted_and_unknown_map_is_refused(tmp_path):
    colours = read_carto(lashape.export(make_plan(), "carto", tmp_path / "a.vtk", map="none"))[1]
    assert len(np.unique(colours, axis=0)) == 3
    with raises_diagnostic("export.unknown_map", name="voltage", choices=["iir", "none"]):
        lashape.export(make_plan(), "carto", tmp_path / "b.vtk", map="voltage")
    with raises_diagnostic("export.model_required"):
        lashape.export(make_plan(), "statismo", tmp_path / "b.h5")


def test_failed_line_is_marked_and_has_no_lesions(tmp_path, caplog):
    colours = read_carto(lashape.export(make_failing_plan(), "carto", tmp_path / "a.vtk"))[1]
    assert (colours == (1, 0, 1)).all(axis=1).any()
    assert not (colours == 1).all(axis=1).any()
    assert make_failing_plan().checked().lines["left_antrum"].diagnostic.code in [
        record.msg.code for record in caplog.records
    ]
