"""Wall time and peak memory of the command line, on Linux.

python -m benchmarks.speed [build] [commands] [busy] [scale SUBJECT_COUNT ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.atlas import copy_study
from benchmarks.cohorts import CT_SEED, load_cases, write_large_ct
from benchmarks.cpd import compute_rms_radius, register_with_rustcpd, sample_surface_points
from lashape.geometry.remesh import remesh
from lashape.io.meshes import write_vtp
from lashape.io.shapes import read_shape
from lashape.runtime.threads import SINGLE_THREAD_ENVIRONMENT, count_available_cores

# A typical cohort's size.
BUILD_SUBJECT_COUNT = 25
# The size of the peer's registration, with which the cost per subject is compared: about that of the template.
PEER_POINT_COUNT = 10_000
# Twice the cores of the reference machine.
BUSY_PROCESS_COUNT = 4
# Remeshing an atrium at this edge length gives about 500,000 vertices, after this many iterations.
LARGE_MESH_EDGE_MM = 0.17
LARGE_MESH_ITERATION_COUNT = 14
# About as many as a catheter map has.
SURFACE_POINT_COUNT = 300


def time_command(label: str, *arguments: object, environment: Mapping[str, str] = os.environ) -> float:
    """Run `lashape arguments...`, and return its wall time in seconds.

    Prints that time under `label`, with the peak memory of the main process and of its largest worker.
    """
    start = time.perf_counter()
    peak_mb_by_pid = {}
    command = [sys.executable, "-m", "lashape", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment)
    while process.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            for member in (process, *process.children()):
                status = Path(f"/proc/{member.pid}/status").read_text()
                peak_mb_by_pid[member.pid] = int(status.split("VmHWM:")[1].split()[0]) / 1000
        with suppress(psutil.TimeoutExpired):  # The polling interval stays near 2% of the elapsed time.
            process.wait(min(0.5, 0.01 + (time.perf_counter() - start) / 50))
    seconds = time.perf_counter() - start
    if process.returncode:
        raise SystemExit(f"{label} failed. To see why, run: lashape {' '.join(map(str, arguments))}")
    main_mb = peak_mb_by_pid.pop(process.pid, 0)
    worker_mb = max(peak_mb_by_pid.values(), default=0)
    print(f"{label:48} {seconds:7.2f} s {main_mb:6.0f} MB {worker_mb:6.0f} MB", flush=True)
    return seconds


def benchmark_build(directory: Path) -> None:
    """Time a build of real masks and two rebuilds, and then one exact rustcpd registration."""
    cases = [case for case in load_cases() if case.cohort == "lge"][-BUILD_SUBJECT_COUNT:]
    arguments = ("build", copy_study(cases, directory / "study", ostia=False), "-o", directory / "build")
    seconds_per_subject = time_command(f"build, {BUILD_SUBJECT_COUNT} real masks", *arguments) / BUILD_SUBJECT_COUNT
    time_command("rebuild, nothing changed", *arguments)
    time_command("rebuild, one subject excluded", *arguments, "--exclude", cases[0].name)
    clouds = [sample_surface_points(case, PEER_POINT_COUNT) for case in cases[:2]]
    source, target = (points / compute_rms_radius(points) for points in clouds)
    start = time.perf_counter()
    register_with_rustcpd(source, target, single_precision=True, parallel=True)
    peer_seconds = time.perf_counter() - start
    print(f"rustcpd, {PEER_POINT_COUNT:,} points: {peer_seconds:.2f} s")
    print(f"A subject takes {seconds_per_subject:.2f} s, or 1/{peer_seconds / seconds_per_subject:.1f} of that")


def benchmark_busy_machine(directory: Path) -> None:
    """Time `segment` and `landmarks` under three thread settings, on an idle machine and beside busy processes."""
    case = next(case for case in load_cases() if case.is_held_out)
    settings = {
        "default": {},
        "one thread": {"LASHAPE_THREADS": "1"},
        "BLAS on every core": {"OPENBLAS_NUM_THREADS": str(count_available_cores())},
    }
    base_environment = {name: value for name, value in os.environ.items() if name not in SINGLE_THREAD_ENVIRONMENT}
    mask = directory / "busy.nrrd"
    commands = (
        ("segment", case.get_path("images"), "--seed", *case.seed, "-o", mask),
        ("landmarks", mask, "-o", directory / "busy.mrk.json"),
    )
    for count in (0, BUSY_PROCESS_COUNT):
        busy_processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
        try:
            for name, variables in settings.items():
                for arguments in commands:
                    label = f"{count} busy processes, {name}: {arguments[0]}"
                    time_command(label, *arguments, environment=base_environment | variables)
        finally:
            for process in busy_processes:
                process.kill()


def benchmark_commands(directory: Path) -> None:
    """Time each single-patient command on an MRI, a large CT and a large mesh."""
    case = next(case for case in load_cases() if case.is_held_out)
    scan, mask = case.get_path("images"), case.get_path("masks")
    ct, ct_mask = write_large_ct(directory / "ct.nrrd"), directory / "ct_mask.nrrd"
    surface = read_shape(mask).surface
    large_mesh = remesh(
        surface,
        lambda points: np.full(len(points), LARGE_MESH_EDGE_MM),
        lambda points: points,
        LARGE_MESH_ITERATION_COUNT,
    )
    write_vtp(directory / "large.vtp", large_mesh)
    np.savetxt(directory / "points.csv", surface.points[:: len(surface.points) // SURFACE_POINT_COUNT], delimiter=",")

    time_command("--help", "--help")
    time_command("segment, MRI", "segment", scan, "--seed", *case.seed, "-o", directory / "mri_mask.nrrd")
    time_command("segment, large CT", "segment", ct, "--seed", *CT_SEED, "-o", ct_mask)
    time_command("segment, large CT, no seed", "segment", ct, "-o", directory / "seedless_mask.nrrd")
    shapes = {"MRI mask": mask, "CT mask": ct_mask, f"{len(large_mesh.points):,} vertices": directory / "large.vtp"}
    for label, shape in shapes.items():
        for command, output in (("landmarks", "ostia.mrk.json"), ("fit", "fit"), ("plan", "plan")):
            time_command(f"{command}, {label}", command, shape, "-o", directory / label / output)
    time_command("fit, MRI mask, with fibrosis", "fit", mask, "--image", scan, "-o", directory / "scar")
    time_command(f"fit, {SURFACE_POINT_COUNT} points", "fit", directory / "points.csv", "-o", directory / "points")
    plan = directory / "MRI mask" / "plan"
    time_command("carm", "carm", plan, "-o", directory / "carm.png")
    time_command("export, opencarp", "export", plan, "--format", "opencarp", "-o", directory / "carp" / "atrium")


def benchmark_scaling(directory: Path, subject_counts: list[int]) -> None:
    """Time builds of synthetic subjects, and their reports."""
    time_command("sampling the subjects", "demo", "-o", directory, "--study-only", "--subjects", max(subject_counts))
    for count in subject_counts:
        study, output = directory / f"study {count}", directory / f"build {count}"
        study.mkdir()
        for path in sorted((directory / "study").glob("*.vtp"))[:count]:
            os.link(path, study / path.name)
        seconds = time_command(f"build, {count} subjects", "build", study, "-o", output, "--trust-shapes")
        print(f"  {seconds / count:.2f} s a subject; report: {(output / 'report.html').stat().st_size / 1e6:.1f} MB")
        time_command(f"report, {count} subjects", "report", output)


def main() -> None:
    arguments = sys.argv[1:] or ["build", "commands", "busy", "scale", "30", "300", "1000"]
    benchmarks = {
        "build": benchmark_build,
        "commands": benchmark_commands,
        "busy": benchmark_busy_machine,
        "scale": lambda directory: benchmark_scaling(directory, [int(token) for token in arguments if token.isdigit()]),
    }
    for name, run_benchmark in benchmarks.items():
        if name in arguments:
            with tempfile.TemporaryDirectory() as directory:
                run_benchmark(Path(directory))


if __name__ == "__main__":
    main()
