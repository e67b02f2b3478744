"""The console's interface."""

import os
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk

from Application.actions import list_temporary_files
from Application.batch_script import write_batch_script
from lashape.toolkit import VEINS, flip_ras_lps
from support.assertions import raises_diagnostic
from support.paths import REPOSITORY_ROOT


def test_build_from_nodes_that_share_a_name_adds_a_coloured_model(logic, study, tmp_path):
    models = [slicer.modules.models.logic().AddModel(str(path)) for path in sorted(study.glob("*.vtp"))[:3]]
    for model in models:
        model.SetName("LA/1")
    build = logic.build(models, tmp_path / "out", method="cpd")
    assert sorted(row["id"] for row in build.subjects) == ["LA_1", "LA_1 2", "LA_1 3"]
    error_model = logic.results.show_errors("LA_1 2")
    assert error_model.GetDisplayNode().GetScalarVisibility()
    assert slicer.util.arrayFromModelPointData(error_model, "error_mm").max() > 0
    centres = [slicer.util.arrayFromModelPoints(model).mean(0) for model in (error_model, models[1])]
    assert np.allclose(*centres, atol=2)
    assert list_temporary_files() == []


def test_oblique_volume_under_a_transform_is_segmented_in_place(host, logic, demo):
    from LAShapeModelLib.controllers.sample import load_sample_scan

    volume, seed, expected_ostia = load_sample_scan(logic.session, demo.folder)
    transform = vtk.vtkTransform()
    transform.Translate(40, 20, -30)
    transform.RotateWXYZ(40, 1, 1, 0)
    volume.ApplyTransformMatrix(transform.GetInverse().GetMatrix())
    transform_node = host.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform_node.SetMatrixTransformToParent(transform.GetMatrix())
    volume.SetAndObserveTransformNodeID(transform_node.GetID())
    logic.segment(volume, seed)
    assert min(logic.atrium.occupancy(expected_ostia.marks[vein].position) for vein in VEINS) > 0.5


def test_build_has_charts_comparisons_and_ostium_offsets(logic, demo):
    from LAShapeModelLib.scene.plots import CHART_NAMES

    build = logic.results.open(demo.folder)
    row = next(row for row in build.subjects if row["RSPV_mm"])
    logic.results.show_errors(row["id"])
    offset_line = logic.session.get_node("errors/RSPV")
    assert offset_line.GetLineLengthWorld() == pytest.approx(row["RSPV_mm"], abs=1e-3)

    charts = {name: logic.results.show_chart(name) for name in CHART_NAMES}
    series = charts["Error per vein"].GetNthPlotSeriesNode(1)
    plotted_error_mm = series.GetTableNode().GetTable().GetColumnByName(series.GetYColumnName()).GetValue(0)
    assert plotted_error_mm == pytest.approx(build.get_column("RSPV_mm").mean())
    assert [chart.GetNumberOfPlotSeriesNodes() for chart in charts.values()] == [4, 2, 2, 2, 2]

    effect_mm = slicer.util.arrayFromModelPointData(logic.results.show_comparison(1), "effect_mm")
    assert np.allclose(effect_mm, build.comparison(1)[1])
    assert not offset_line.GetDisplayNode().GetVisibility()


def test_plan_is_editable_checked_again_and_drawn_as_the_c_arm_sees_it(host, logic, demo, tmp_path):
    mean_points = slicer.util.arrayFromModelPoints(logic.results.show_shape())
    drawing = host.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "mine")
    drawing.AddControlPoint(mean_points[100], "target")
    loop = logic.plan(demo.folder / "study" / "synthetic_01.vtp", carry=[drawing])["right_antrum"]
    patient = logic.session.patient
    assert patient.get_node("plan/carried_1").GetNthControlPointLabel(0) == "target"
    assert loop.IsA("vtkMRMLMarkupsClosedCurveNode")
    assert loop.GetSurfaceConstraintNode() is patient.get_node("plan/wall")

    plan = logic.patient.plan()
    assert not plan.lines["right_antrum"].fault
    slicer.util.updateMarkupsControlPointsFromArray(loop, flip_ras_lps(plan.atrium.openings["RSPV"].ring))
    assert logic.patient.save_plan(tmp_path / "plan").lines["right_antrum"].fault
    logic.patient.look_as_carm(90, 0)
    assert host.three_d.renderer.GetActiveCamera().GetDirectionOfProjection() == pytest.approx((1, 0, 0), abs=1e-6)
    assert sitk.ReadImage(logic.carm(tmp_path / "view.png", primary=30)).GetNumberOfComponentsPerPixel() == 4

    logic.plan(demo.folder / "study" / "synthetic_01.vtp")
    assert host.scene.IsNodePresent(loop)
    assert loop.GetName() == "synthetic_01 right antral loop (edited)"
    assert "PatientData" in logic.export(patient.get_node("plan/wall"), "carto", tmp_path / "a.vtk").read_text()


def test_opened_plan_goes_to_the_patient_that_it_coincides_with(logic, demo, tmp_path):
    first_mesh, second_mesh = (demo.folder / "study" / f"synthetic_0{number}.vtp" for number in (1, 2))
    logic.plan(first_mesh, tmp_path / "plan")
    logic.atrium.use(first_mesh)
    logic.atrium.use(second_mesh)
    with raises_diagnostic("scene.no_result", result="plan"):
        logic.patient.save_plan(tmp_path / "other")
    assert logic.patient.open_plan(tmp_path / "plan")["roof"].GetName() == "synthetic_01 roof line"
    logic.atrium.set_absent("LIPV")
    with raises_diagnostic("scene.outdated_result", inputs=["ostia"]):
        logic.patient.save_plan(tmp_path / "other")

    logic.session.scene.Clear(0)
    logic.atrium.use(second_mesh)
    logic.patient.open_plan(tmp_path / "plan")
    assert logic.patients == ["synthetic_02", "plan"]


def test_reload_and_test_passes_while_the_panel_starts_its_own_jobs(host, user):
    host.module.LAShapeModelTest().runTest()
    assert slicer.util.getNode("Synthetic angiogram left antral loop").GetCurveLengthWorld() > 50


def test_documented_batch_script_runs_without_a_main_window(study, tmp_path):
    """As `Slicer --no-main-window --python-script` would run it."""
    (study / "synthetic_04.vtp").unlink()
    code = """
import pathlib, runpy, sys, slicer
from support.host.application import SlicerHost
home, module, *sys.argv = sys.argv[1:]
host = SlicerHost(pathlib.Path(home), main_window=False)
host.load_module(pathlib.Path(module))
slicer.util.exit = sys.exit
runpy.run_path(sys.argv[0], run_name="__main__")
"""
    module_path = REPOSITORY_ROOT / "LAShapeModel" / "LAShapeModel.py"
    process = subprocess.run(
        [sys.executable, "-c", code, tmp_path, module_path, write_batch_script(tmp_path), study, tmp_path / "out"],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT / "Testing")},
        timeout=600,
    )
    assert process.returncode == 0, process.stderr
    assert "synthetic_03" in process.stdout
