"""The scenarios of Testing/Application, in the test host."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from Application.actions import segment_scan
from Application.scenario_data import ScenarioData
from Application.scenarios import SCENARIOS
from lashape.toolkit import read_ostia
from support.paths import REPOSITORY_ROOT

TUTORIAL = "follow_the_tutorial"


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name != TUTORIAL])
def test_scenario(host, scenario_data, name):
    from support.host.host_user import run_host_scenario

    run_host_scenario(host, name, scenario_data)


def test_tutorial_needs_only_the_packages_that_slicer_bundles(scenario_data, tmp_path):
    """Every Python process, including the workers, rejects unbundled packages and any other copy of lashape."""
    ignore = shutil.ignore_patterns("__pycache__", "*.egg-info")
    module = shutil.copytree(REPOSITORY_ROOT / "LAShapeModel", tmp_path / "dropped" / "LAShapeModel", ignore=ignore)
    python_path = tmp_path / "python_path"
    for package in ("support", "Application"):
        shutil.copytree(REPOSITORY_ROOT / "Testing" / package, python_path / package, ignore=ignore)
    shutil.copy(python_path / "support" / "host" / "bundled_only.py", python_path / "sitecustomize.py")
    for path in Path(scenario_data.study).glob("synthetic_0[34].*"):
        path.unlink()

    arguments = [module / "LAShapeModel.py", TUTORIAL, json.dumps(asdict(scenario_data))]
    process = subprocess.run(
        [sys.executable, "-m", "support.host.host_user", *arguments],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(python_path), "DROPPED_IN": str(module)},
        timeout=900,
    )
    assert process.returncode == 0, process.stderr
    assert "matplotlib" in process.stdout  # The import guard was active.


def test_real_scan_is_segmented_with_its_ostia_in_place(user, data, tmp_path):
    scenario_data = ScenarioData.from_real_scans(data, tmp_path)
    user.load_volume(scenario_data.scan)
    segment_scan(user, scenario_data.ras_seed)
    expected = read_ostia(data / "ssfp" / "ostia" / f"{Path(scenario_data.scan).stem}.mrk.json").get_user_positions()
    detected = user.logic.atrium.ostia.marks
    assert max(np.linalg.norm(detected[vein].position - position) for vein, position in expected.items()) < 8
