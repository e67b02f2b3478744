"""The scenarios, the self-test, the sample and the batch script, in the 3D Slicer that LASHAPE_SLICER names."""

import os

import pytest

from Application.batch_script import write_batch_script
from Application.launch import run_scenario, run_slicer
from Application.scenario_data import ScenarioData
from Application.scenarios import SCENARIOS

pytestmark = pytest.mark.skipif(not os.environ.get("LASHAPE_SLICER"), reason="LASHAPE_SLICER is not set")


def assert_succeeded(process):
    assert process.returncode == 0, process.stdout + process.stderr


def run_code(directory, code):
    (directory / "script.py").write_text(code)
    return run_slicer(directory / "script.py")


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(demo, study, tmp_path, name):
    assert_succeeded(run_scenario(name, ScenarioData.from_demo(demo, study, tmp_path / "work")))


@pytest.mark.parametrize("name", ["follow_the_tutorial", "measure_the_ostium_error_across_a_restart"])
def test_scenario_on_real_scans(data, tmp_path, name):
    assert_succeeded(run_scenario(name, ScenarioData.from_real_scans(data, tmp_path)))


def test_reload_and_test_passes(tmp_path):
    code = "import LAShapeModel\nslicer.util.selectModule('LAShapeModel')\nLAShapeModel.LAShapeModelTest().runTest()"
    assert_succeeded(run_code(tmp_path, code))


def test_sample_data_module_loads_the_sample(tmp_path):
    code = """
slicer.util.selectModule("SampleData")
slicer.util.findChild(slicer.modules.sampledata.widgetRepresentation(), "SyntheticLeftAtriumPushButton").click()
assert slicer.util.getNode("Synthetic angiogram").GetImageData().GetNumberOfPoints() > 0
"""
    assert_succeeded(run_code(tmp_path, code))


def test_documented_batch_script_runs_without_a_main_window(study, tmp_path):
    assert_succeeded(run_slicer(write_batch_script(tmp_path), study, tmp_path / "out", options=["--no-main-window"]))
    assert (tmp_path / "out" / "model.npz").exists()
