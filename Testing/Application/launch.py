"""Runs a script in the Slicer executable that LASHAPE_SLICER names."""

import json
import os
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

from Application.scenarios import SCENARIOS

MODULE_DIRECTORY = Path(__file__).parents[2] / "LAShapeModel"
# Only a hang takes this long, even on a busy machine.
_TIMEOUT_SECONDS = 1800


def run_slicer(script, *arguments, options=(), environment=None):
    """Slicer gets its own settings and temporary directory, and sees none of this interpreter's packages."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "QT_"))}
    command = [os.environ["LASHAPE_SLICER"], "--no-splash", "--testing", *options]
    command += ["--additional-module-paths", MODULE_DIRECTORY, "--python-script", script, *arguments]
    with tempfile.TemporaryDirectory() as directory:
        variables = inherited | {"TMPDIR": directory, "XDG_CONFIG_HOME": directory} | (environment or {})
        return subprocess.run(command, capture_output=True, text=True, env=variables, timeout=_TIMEOUT_SECONDS)


def run_scenario(name, scenario_data, screenshot_directory=None):
    """Run each session of a scenario in a new Slicer process. Returns the first failed process, or else the last."""
    environment = {"LASHAPE_SCREENSHOTS": str(screenshot_directory)} if screenshot_directory else {}
    script = Path(__file__).with_name("in_slicer.py")
    for session_index in range(len(SCENARIOS[name])):
        result = run_slicer(
            script, name, str(session_index), json.dumps(asdict(scenario_data)), environment=environment
        )
        if result.returncode:
            break
    return result
