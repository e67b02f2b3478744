"""Take the tutorial's screenshots in 3D Slicer, of real scans: python -m benchmarks.screenshots [DIRECTORY]

LASHAPE_SLICER names Slicer's executable, and LASHAPE_DATA the scans.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.cohorts import get_data_directory

REPOSITORY_ROOT = Path(__file__).parents[1]
_SCENARIO_NAMES = ("follow_the_tutorial", "measure_the_ostium_error_across_a_restart")


def take_screenshots(output_directory: Path) -> None:
    sys.path.insert(0, str(REPOSITORY_ROOT / "Testing"))
    from Application.launch import run_scenario
    from Application.scenario_data import ScenarioData

    output_directory.mkdir(parents=True, exist_ok=True)
    for name in _SCENARIO_NAMES:
        with tempfile.TemporaryDirectory() as directory:
            scenario_data = ScenarioData.from_real_scans(get_data_directory().absolute(), Path(directory))
            process = run_scenario(name, scenario_data, output_directory.absolute())
        if process.returncode:
            raise SystemExit(process.stdout + process.stderr)


if __name__ == "__main__":
    take_screenshots(Path(sys.argv[1]) if sys.argv[1:] else REPOSITORY_ROOT / "Resources" / "Screenshots")
