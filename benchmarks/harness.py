"""What the accuracy benchmarks share: the held-out scans, the independent scorer, and selection of parts."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import SimpleITK as sitk

from benchmarks.atlas import copy_study
from benchmarks.cohorts import ScanCase, load_cases


def list_held_out_cases(cohort: str | None = None) -> list[ScanCase]:
    """Return the held-out cases of `cohort`, or of both cohorts."""
    return [case for case in load_cases() if case.is_held_out and cohort in (None, case.cohort)]


def copy_held_out_labels(directory: Path, cohort: str) -> Path:
    """Copy the held-out masks and ostia of `cohort` into `directory`, and return the root that score.py takes."""
    for kind in ("masks", "ostia"):
        copy_study(list_held_out_cases(cohort), directory / cohort / kind, kind, ostia=False)
    return directory / cohort


def print_score(label: str, mode: str, results_directory: Path, truth_directory: Path) -> None:
    """Run score.py in `mode` on the two directories, and print its figures after `label`."""
    command = [sys.executable, Path(__file__).with_name("score.py"), mode, results_directory, truth_directory]
    print(label, json.loads(subprocess.run(command, check=True, capture_output=True).stdout), flush=True)


def compute_dice(mask: sitk.Image, reference: sitk.Image) -> float:
    """Compute the Dice coefficient of two masks, on the grid of `reference`."""
    first, second = (
        sitk.GetArrayFromImage(sitk.Resample(image, reference, interpolator=sitk.sitkNearestNeighbor)) > 0
        for image in (mask, reference)
    )
    return float(2 * (first & second).sum() / (first.sum() + second.sum()))


def run_parts(*parts: Callable[[Path], None]) -> None:
    """Run the `parts` whose function names are on the command line, or all, each in its own temporary directory."""
    parts_by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or parts_by_name:
        with tempfile.TemporaryDirectory() as directory:
            print(f"\n{name}")
            parts_by_name[name](Path(directory))
