"""CPD against its peers, on points from the surfaces of held-out scans: python -m benchmarks.cpd [PART ...]

The parts are compare_5000, compare_15000, compare_python_peers and measure_large_cloud. Every registration runs in this
process on one thread and is timed in CPU seconds. Medians over the pairs are printed.
"""

import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import rustcpd
from scipy.spatial import cKDTree
from threadpoolctl import threadpool_limits

from benchmarks.cohorts import ScanCase
from benchmarks.harness import list_held_out_cases, run_parts
from lashape import CoherentPointDrift
from lashape.io.shapes import read_shape

type RegisterFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]

# The peers run a fixed number of iterations, about as many as exact EM needs to fit as closely as lashape.
PEER_ITERATION_COUNT = 100
PEER_SETTINGS = {"alpha": 2.0, "beta": 2.0, "max_iterations": PEER_ITERATION_COUNT, "tolerance": 0.0}
KERNEL_RANK = 100
# Exact EM keeps sliding along the surface, so any iterate from PEER_ITERATION_COUNT to this one counts as its result.
MAX_EXACT_ITERATION_COUNT = 400
PAIR_COUNT = 5
LARGE_POINT_COUNT = 200_000
LASHAPE = "lashape"
EXACT = "rustcpd exact"


def sample_surface_points(case: ScanCase, count: int) -> np.ndarray:
    """Sample (count, 3) centred points uniformly by area from the surface of the mask of `case`."""
    surface = read_shape(case.get_path("masks")).contour
    rng = np.random.default_rng(0)
    corners = surface.points[rng.choice(surface.triangles, count, p=surface.areas / surface.areas.sum())]
    points = np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), corners)
    return points - points.mean(0)


def compute_rms_radius(points: np.ndarray) -> float:
    """Return the RMS distance of centred (n, 3) `points` from the origin."""
    return float(np.sqrt((points**2).sum(1).mean()))


def select_pairs(count: int) -> list[tuple[ScanCase, ScanCase]]:
    """Select `count` disjoint random pairs of held-out scans."""
    cases = list_held_out_cases()
    order = np.random.default_rng(0).permutation(len(cases))
    return [(cases[first], cases[second]) for first, second in order[: 2 * count].reshape(-1, 2)]


def register_with_rustcpd(source: np.ndarray, target: np.ndarray, **options: Any) -> np.ndarray:
    """Register clouds of unit RMS radius with rustcpd on one thread, and return the transformed `source`."""
    settings = PEER_SETTINGS | {"low_rank": KERNEL_RANK, "low_rank_method": "pivoted_cholesky", "parallel": False}
    return rustcpd.register_deformable(target, source, **(settings | options)).points


def compute_exact_iterates(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the (I, M, 3) iterates of exact EM that count as its result."""
    iterates: list[np.ndarray] = []

    def record_iterate(state: Mapping[str, Any]) -> None:
        iterates.append(state["points"].copy())

    register_with_rustcpd(
        source, target, single_precision=True, max_iterations=MAX_EXACT_ITERATION_COUNT, callback=record_iterate
    )
    return np.array(iterates[min(PEER_ITERATION_COUNT, len(iterates)) - 1 :])


IMPLEMENTATIONS: dict[str, RegisterFunction] = {
    LASHAPE: lambda source, target: CoherentPointDrift().register(source, target).points,
    EXACT: lambda source, target: register_with_rustcpd(source, target, single_precision=True),
    "rustcpd k=10": lambda source, target: register_with_rustcpd(source, target, k=10),
}


def compare_implementations(
    pair_count: int, point_count: int, implementations: Mapping[str, RegisterFunction], track_exact: bool = False
) -> None:
    """Print each implementation's time and accuracy. `track_exact` adds its distance from exact EM's iterates."""
    rows = defaultdict(list)
    for pair in select_pairs(pair_count):
        source, target = (sample_surface_points(case, point_count) for case in pair)
        radius_mm = compute_rms_radius(target)
        source = source / compute_rms_radius(source)
        target = target / radius_mm
        iterates = compute_exact_iterates(source, target) if track_exact else None
        for name, register in implementations.items():
            start = time.process_time()
            points = register(source, target)
            seconds = time.process_time() - start
            deviation = np.nan if iterates is None else np.linalg.norm(iterates - points, axis=2).mean(1).min()
            rows[name].append((seconds, cKDTree(points).query(target)[0].mean(), deviation * radius_mm))
    print(f"{point_count:,} points, {pair_count} pairs")
    print("seconds; time relative to lashape (median, minimum); residual relative to exact EM; mm from exact EM")
    lashape_seconds = np.array(rows[LASHAPE])[:, 0]
    exact_residuals = np.array(rows[EXACT])[:, 1]
    for name, values in rows.items():
        times, residuals, deviations_mm = np.transpose(values)
        ratios = times / lashape_seconds
        print(
            f"{name:14} {np.median(times):8.3f} {np.median(ratios):8.1f} {ratios.min():8.1f} "
            f"{np.median(residuals / exact_residuals):8.3f} {np.median(deviations_mm):6.2f}",
            flush=True,
        )


def compare_5000(scratch_directory: Path) -> None:
    compare_implementations(PAIR_COUNT, 5_000, IMPLEMENTATIONS, track_exact=True)


def compare_15000(scratch_directory: Path) -> None:
    compare_implementations(PAIR_COUNT, 15_000, IMPLEMENTATIONS)


def compare_python_peers(scratch_directory: Path) -> None:
    """Use one small pair, because pycpd takes over a minute."""
    import biocpd
    import pycpd

    def register_with_biocpd(source: np.ndarray, target: np.ndarray) -> np.ndarray:
        settings = PEER_SETTINGS | {"num_eig": KERNEL_RANK, "low_rank_method": "pivoted_cholesky"}
        return biocpd.DeformableRegistration(X=target, Y=source, **settings).register()[0]

    def register_with_pycpd(source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return pycpd.DeformableRegistration(X=target, Y=source, **PEER_SETTINGS).register()[0]

    compare_implementations(1, 2_000, IMPLEMENTATIONS | {"biocpd": register_with_biocpd, "pycpd": register_with_pycpd})


def measure_large_cloud(scratch_directory: Path) -> None:
    source, target = (sample_surface_points(case, LARGE_POINT_COUNT) for case in select_pairs(1)[0])
    tracemalloc.start()
    start = time.process_time()
    CoherentPointDrift().register(source, target)
    seconds = time.process_time() - start
    print(f"{LARGE_POINT_COUNT:,} points: {seconds:.2f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB of arrays")
    tracemalloc.stop()


if __name__ == "__main__":
    with threadpool_limits(1):
        run_parts(compare_5000, compare_15000, compare_python_peers, measure_large_cloud)
