"""Run by Slicer for `python -m benchmarks.panel slicer`. Rendering is paused, because a virtual screen is slow."""

import sys
import tempfile
import traceback
from contextlib import redirect_stdout
from pathlib import Path

import slicer

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))

from Application.in_slicer import SlicerUser
from benchmarks.panel import run_benchmarks


def main(part_names: list[str]) -> None:
    exit_code = 1
    try:
        with tempfile.TemporaryDirectory() as directory, redirect_stdout(sys.__stdout__):
            user = SlicerUser()
            slicer.app.pauseRender()
            run_benchmarks(user, Path(directory), part_names)
        exit_code = 0
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    slicer.util.exit(exit_code)


main(sys.argv[1:])
