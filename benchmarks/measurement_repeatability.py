"""Repeatability of the measurements between two segmentations: python -m benchmarks.measurement_repeatability [MASKS]

Each scan is measured on its expert's mask and on the segmenter's. The intervals in `lashape.anatomy.measurements` come
from the training scans, and their coverage is scored on the held-out scans. MASKS is a directory in which the
segmenter's masks are kept between runs, as <case>.nrrd.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import lashape
from benchmarks.cohorts import ScanCase, load_cases
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.measurements import MEASUREMENT_NAMES, compute_interval, compute_measurements
from lashape.anatomy.parts import VALVE, VEINS

type _MeasurementPair = tuple[dict[str, float | None], dict[str, float | None]]

# Fewer pairs give no usable limits of agreement.
MIN_PAIR_COUNT = 5


def read_atrium_pair(case: ScanCase, mask_directory: Path) -> tuple[Atrium, Atrium]:
    """Read the atrium of `case` from the segmenter's mask and from the expert's, in that order."""
    mask_path = mask_directory / f"{case.name}.nrrd"
    if not mask_path.exists():
        lashape.segment(case.get_path("images"), seed=case.seed, output=mask_path)
    return (
        lashape.read_atrium(mask_path, trust_shapes=True),
        lashape.read_atrium(case.get_path("masks"), trust_shapes=True),
    )


def compute_icc(values: np.ndarray) -> float:
    """Compute the intraclass correlation for absolute agreement, ICC(A,1), of (n, 2) paired `values`."""
    count = len(values)
    between_subjects = 2 * values.mean(1).var(ddof=1)
    between_raters = count * values.mean(0).var(ddof=1)
    residual = np.diff(values).var(ddof=1) / 2
    denominator = between_subjects + residual + 2 * (between_raters - residual) / count
    return float((between_subjects - residual) / denominator)


def select_values(pairs: Sequence[_MeasurementPair], name: str) -> np.ndarray:
    """Return the (n, 2) values of the measurement `name` for the `pairs` in which both sides have one."""
    values = np.array([(first[name], second[name]) for first, second in pairs], float).reshape(-1, 2)
    return values[np.isfinite(values).all(1)]


def print_repeatability(training: Sequence[_MeasurementPair], held_out: Sequence[_MeasurementPair]) -> None:
    """Print each measurement's ICC and limits of agreement, and how often its interval holds the expert's value."""
    is_covered = []
    for name in MEASUREMENT_NAMES:
        values, held_out_values = select_values(training, name), select_values(held_out, name)
        if min(len(values), len(held_out_values)) < MIN_PAIR_COUNT:
            print(f"{name}: too few pairs ({len(values)}, {len(held_out_values)})")
            continue
        differences = np.diff(values)[:, 0]
        print(
            f"{name}: training n {len(values)}, ICC {compute_icc(values):.2f}, "
            f"±{1.96 * np.sqrt(np.mean(differences**2)):.3g}; "
            f"held-out n {len(held_out_values)}, ICC {compute_icc(held_out_values):.2f}"
        )
        for value, expert_value in held_out_values:
            if interval := compute_interval(name, value):
                is_covered.append(interval[0] <= expert_value <= interval[1])
    print(f"held-out intervals that hold the expert's value: {sum(is_covered)} of {len(is_covered)}")


def print_opening_displacements(pairs: Sequence[tuple[Atrium, Atrium]]) -> None:
    """Print the mean distance between the two atria's ostia and valves, beside the stated uncertainty."""
    for title, names in (("ostia", VEINS), ("valves", (VALVE,))):
        rows = [
            (np.linalg.norm(first.openings[name].centre - second.openings[name].centre), first.uncertainty_mm[name])
            for first, second in pairs
            for name in names
            if name in first.openings and name in second.openings
        ]
        print("{} held-out {} move {:.1f} mm; stated {:.1f} mm".format(len(rows), title, *np.mean(rows, axis=0)))


def main(mask_directory: Path) -> None:
    """Run the benchmark, reading or writing the segmenter's masks in `mask_directory`."""
    atria = {case: read_atrium_pair(case, mask_directory) for case in load_cases()}
    pairs = {
        case: (compute_measurements(first), compute_measurements(second)) for case, (first, second) in atria.items()
    }
    print_repeatability(
        [pair for case, pair in pairs.items() if not case.is_held_out],
        [pair for case, pair in pairs.items() if case.is_held_out],
    )
    print_opening_displacements([pair for case, pair in atria.items() if case.is_held_out])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_directory:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch_directory))
