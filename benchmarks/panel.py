"""The panel's responsiveness on real scans: python -m benchmarks.panel [slicer] [patient] [study]

It runs in the test host, or with `slicer` in the application that LASHAPE_SLICER names. For each action it prints the
wall-clock time until the panel is idle, and the longest block: the most CPU time that Slicer's process spent in one
event loop iteration. A busy machine does not lengthen a block. Rendering is not counted.
"""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import lashape
from benchmarks.atlas import copy_study
from benchmarks.cohorts import CT_SEED, load_cases, write_large_ct
from lashape.toolkit import flip_ras_lps

REPOSITORY_ROOT = Path(__file__).parents[1]
_ROUND_COUNT = 5
_LARGE_STUDY_SUBJECT_COUNT = 1000
_POLL_INTERVAL_SECONDS = 0.002
_TIMEOUT_SECONDS = 900
# One idle iteration may separate the end of a job from the start of the next.
_IDLE_ITERATION_COUNT = 3
# Each patient gets a new worker, which has this long to start: less than a user takes to aim a click.
_AIMING_SECONDS = 3.0


@dataclass(frozen=True)
class ActionTiming:
    seconds: float
    longest_block_ms: float


def time_action(user: Any, action: Callable[[], object], until: Callable[[], bool] | None = None) -> ActionTiming:
    """Run `action`, and then the event loop until `until` holds, or by default until the panel is idle."""
    import slicer

    start_time = time.perf_counter()
    blocks = [_measure_cpu_seconds(action)]
    idle_count = 0
    while not (until() if until else idle_count == _IDLE_ITERATION_COUNT):
        blocks.append(_measure_cpu_seconds(slicer.app.processEvents))
        idle_count = idle_count + 1 if user.panel.is_idle else 0
        if user.tone == "ERROR" or time.perf_counter() - start_time > _TIMEOUT_SECONDS:
            raise SystemExit(f"Failed or timed out at: {user.message}")
        time.sleep(_POLL_INTERVAL_SECONDS)
    return ActionTiming(time.perf_counter() - start_time, 1000 * max(blocks))


def _measure_cpu_seconds(action: Callable[[], object]) -> float:
    start_time = time.process_time()
    action()
    return time.process_time() - start_time


def time_patient_steps(user: Any, scan: Path, ras_seed: list[float]) -> dict[str, ActionTiming]:
    """Time each step from a click in `scan` to the flat map."""
    from LAShapeModelLib.jobs.worker_process import get_worker
    from LAShapeModelLib.state.records import SegmentationClicks, View

    panel = user.panel
    user.scene.Clear(0)
    get_worker().stop()
    get_worker().start()
    user.load_volume(scan)
    click_time = time.monotonic() + _AIMING_SECONDS
    timings = {"aiming": time_action(user, panel.segment.seed_button.click, lambda: time.monotonic() > click_time)}

    def click_seed() -> None:
        panel.context.picker.stop()
        panel.segment.segment_scan(SegmentationClicks(ras_seed))

    timings["click to ostia"] = time_action(user, click_seed)
    for name, page in (("fit", panel.measure), ("plan", panel.plan)):
        user.open_page(page)
        timings[name] = time_action(user, page.run_button.click)

    def drag_point(role: str, index: int) -> None:
        node = user.patient.get_node(role)
        node.SetNthControlPointPosition(index, *np.add(node.GetNthControlPointPosition(index), (0, 0, 1)))
        node.InvokeEvent(node.PointEndInteractionEvent)

    if user.logic.atrium.ostia.is_complete:  # Otherwise the plan does not follow a drag.
        drag_ostium = partial(drag_point, "atrium/RIPV", 0)
        timings["drag an ostium"] = time_action(user, drag_ostium)
        previous = user.patient.plan_provenance
        timings["the same, until drawn"] = time_action(
            user,
            drag_ostium,
            lambda: user.patient.plan_provenance != previous and user.patient.has_current_result(View.PLAN),
        )
        user.wait_until_idle()
    timings["drag a line"] = time_action(user, partial(drag_point, "plan/roof", 3))
    timings["flat map"] = time_action(user, partial(panel.open_page, panel.maps.page_id))
    return timings


def benchmark_patient(user: Any, directory: Path) -> None:
    """Print the median over held-out MRIs, and over as many rounds on a large CT."""
    mri_cases = [case for case in load_cases() if case.is_held_out and case.cohort == "lge"][:_ROUND_COUNT]
    scans = {
        "MRI": [(case.get_path("images"), case.seed) for case in mri_cases],
        "large CT": [(write_large_ct(directory / "ct.nrrd"), CT_SEED)] * _ROUND_COUNT,
    }
    for modality, rounds in scans.items():
        timings_by_step = defaultdict(list)
        for scan, lps_seed in rounds:
            for step, timing in time_patient_steps(user, scan, flip_ras_lps(lps_seed).tolist()).items():
                timings_by_step[step].append(timing)
        for step, timings in timings_by_step.items():
            median_seconds = float(np.median([timing.seconds for timing in timings]))
            longest_block_ms = max(timing.longest_block_ms for timing in timings)
            print_timing(f"{modality}: {step}", ActionTiming(median_seconds, longest_block_ms))


def benchmark_study(user: Any, directory: Path) -> None:
    """Print the timings of reviewing and building a study."""

    def run_step(label: str, action: Callable[[], object]) -> None:
        print_timing(label, time_action(user, action))

    panel, logic = user.panel, user.logic
    cases = [case for case in load_cases() if case.is_held_out]
    (directory / "large").mkdir()
    for index in range(_LARGE_STUDY_SUBJECT_COUNT):
        for file_type, extension in (("masks", "nrrd"), ("ostia", "mrk.json")):
            (directory / "large" / f"{index}.{extension}").symlink_to(cases[index % len(cases)].get_path(file_type))
    user.open_page(panel.subjects)
    open_study = panel.context.make_user_slot(partial(panel.subjects.open_study, directory / "large"))
    run_step(f"open {_LARGE_STUDY_SUBJECT_COUNT:,} subjects", open_study)
    user.open_page(panel.review)
    run_step("show the first", panel.review.start_button.click)
    run_step("show the next", panel.review.next_button.click)

    ct_study = directory / "ct"
    ct_study.mkdir()
    lashape.segment(write_large_ct(directory / "ct.nrrd"), CT_SEED, ct_study / "mask.nrrd")
    lashape.landmarks(ct_study / "mask.nrrd", ct_study / "mask.mrk.json")
    logic.study.open(ct_study)
    user.wait_until_idle()
    run_step("show a large CT's mask", panel.review.start_button.click)

    logic.study.open(copy_study(cases[1:5], directory / "study"))
    user.open_page(panel.build)
    run_step("build 4 subjects", panel.build.run_button.click)
    run_step("show a subject's error", partial(logic.results.show_errors, cases[2].name))
    run_step("plot", partial(logic.results.show_chart, "Error per subject"))
    run_step("show the modes", partial(panel.open_page, panel.modes.page_id))
    run_step("move a slider", partial(panel.modes.sliders[0].setValue, 15))


def print_timing(label: str, timing: ActionTiming) -> None:
    print(f"{label:36} {timing.seconds:6.2f} s {timing.longest_block_ms:6.0f} ms blocked", flush=True)


def run_benchmarks(user: Any, directory: Path, part_names: list[str]) -> None:
    """Run the named parts, by default all, for a user in the test host or in the application."""
    user.wait_until_idle()
    for name, run_part in {"patient": benchmark_patient, "study": benchmark_study}.items():
        if name in part_names or not part_names:
            run_part(user, directory)


def run_in_slicer(part_names: list[str]) -> None:
    from Application.launch import run_slicer

    process = run_slicer(Path(__file__).with_name("panel_in_slicer.py"), *part_names)
    print(process.stdout + process.stderr if process.returncode else process.stdout)


def run_in_test_host(directory: Path, part_names: list[str]) -> None:
    from support.host.application import SlicerHost
    from support.host.host_user import create_host_user

    host = SlicerHost(directory)
    host.load_module(REPOSITORY_ROOT / "LAShapeModel" / "LAShapeModel.py")
    user = create_host_user(host)
    run_benchmarks(user, directory, part_names)
    user.widget.cleanup()
    host.app.aboutToQuit.emit()


if __name__ == "__main__":
    sys.path.insert(0, str(REPOSITORY_ROOT / "Testing"))
    requested_parts = [argument for argument in sys.argv[1:] if argument != "slicer"]
    if "slicer" in sys.argv:
        run_in_slicer(requested_parts)
    else:
        with tempfile.TemporaryDirectory() as temporary_directory:
            run_in_test_host(Path(temporary_directory), requested_parts)
