"""Simulated studies with a known truth, whose shapes are sampled from the atlas already in correspondence."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import Mesh, compute_norms
from lashape.geometry.remesh import remesh_to_point_count
from lashape.model.atlas import load_atlas

# A coarser mesh than a build's, so that thousands of studies take minutes.
POINT_COUNT = 600
# The difference between two scans of one patient, as a fraction of that between two patients.
_REPEAT_SCAN_SD_FRACTION = 0.3
_POINT_NOISE_MM = 0.3
# Towards the middle of the posterior surface, in LPS.
_POSTERIOR_DIRECTION = (0, 0.94, -0.34)


@dataclass(frozen=True)
class SimulatedStudy:
    """(S, N, 3) `shapes` in mm, the subject table's (S,) `columns`, and the term to test."""

    shapes: np.ndarray
    columns: dict[str, np.ndarray]
    tested_term: str = "group"


@cache
def load_coarse_atlas() -> tuple[Mesh, np.ndarray]:
    """Return the atlas's mean on `POINT_COUNT` points, and its (K, N, 3) modes scaled to one standard deviation."""
    atlas = load_atlas()
    full_mesh = Mesh(atlas.mean, atlas.triangles)
    locator = SurfaceLocator(full_mesh)
    edge_length_mm = np.sqrt(full_mesh.areas.sum() / POINT_COUNT)
    mean = remesh_to_point_count(
        full_mesh,
        POINT_COUNT,
        lambda points: np.full(len(points), edge_length_mm),
        lambda points: locator(points).points,
    )
    weights = locator(mean.points).compute_barycentric_weights()
    return mean, np.array([weights @ mode for mode in atlas.modes]) * np.sqrt(atlas.variances)[:, None, None]


def get_mean_mesh() -> Mesh:
    """Return the mean of the simulated population."""
    return load_coarse_atlas()[0]


def sample_deviations(rng: np.random.Generator, count: int, is_skewed: bool = False) -> np.ndarray:
    """Sample (count, N, 3) deviations from the mean, with normal or else gamma-distributed scores."""
    mean, modes = load_coarse_atlas()
    size = (count, len(modes))
    scores = (rng.gamma(4, size=size) - 4) / 2 if is_skewed else rng.standard_normal(size)
    return np.tensordot(scores, modes, 1) + rng.normal(0, _POINT_NOISE_MM, (count, *mean.points.shape))


def make_bump(surface: Mesh, height_mm: float, radius_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 3) displacement of a smooth posterior bump, and each point's (N,) distance from its centre."""
    offsets = surface.points - surface.centroid
    centre = (offsets @ _POSTERIOR_DIRECTION / compute_norms(offsets)).argmax()
    distances = compute_norms(surface.points - surface.points[centre])
    profile = np.cos(np.pi / 2 * np.minimum(distances / radius_mm, 1)) ** 2
    return height_mm * profile[:, None] * surface.normals[centre], distances


def simulate_age_confounding(rng: np.random.Generator) -> SimulatedStudy:
    """The groups differ by 15 years, and size grows by 1.2% a year. An independent factor adds an 8 mm bulge."""
    mean = get_mean_mesh()
    group = np.repeat([0, 1], 20)
    age = rng.normal(55 + 15 * group, 8)
    factor = rng.permutation(group)
    shapes = (mean.points + sample_deviations(rng, 40)) * (1 + 0.012 * (age - 62))[:, None, None]
    shapes += factor[:, None, None] * make_bump(mean, 8, 20)[0]
    return SimulatedStudy(shapes, {"group": group, "age": age, "sex": rng.integers(0, 2, 40), "factor": factor})


def simulate_unequal_variances(rng: np.random.Generator, sd_ratio: float, is_skewed: bool = False) -> SimulatedStudy:
    """Groups of 10 and 40, where the smaller has `sd_ratio` times the standard deviation."""
    group = np.repeat([1, 0], [10, 40])
    deviations = np.where(group, sd_ratio, 1)[:, None, None] * sample_deviations(rng, 50, is_skewed)
    return SimulatedStudy(get_mean_mesh().points + deviations, {"group": group})


def simulate_three_groups(rng: np.random.Generator) -> SimulatedStudy:
    """Groups of 20, 12 and 8, where smaller groups vary more."""
    group = np.repeat([0, 1, 2], [20, 12, 8])
    deviations = (1 + 0.25 * group)[:, None, None] * sample_deviations(rng, 40)
    return SimulatedStudy(get_mean_mesh().points + deviations, {"group": group})


def simulate_repeat_scans(rng: np.random.Generator) -> SimulatedStudy:
    """Two groups of 10 patients with one to three scans each."""
    patients = np.repeat(np.arange(20), rng.integers(1, 4, 20))
    return SimulatedStudy(sample_scans(rng, patients), {"group": patients % 2, "patient": patients})


def simulate_eight_pairs(rng: np.random.Generator) -> SimulatedStudy:
    """Eight patients scanned twice."""
    patients = np.repeat(np.arange(8), 2)
    return SimulatedStudy(sample_scans(rng, patients), {"time": np.tile([0, 1], 8), "patient": patients}, "time")


def simulate_group_by_time(rng: np.random.Generator) -> SimulatedStudy:
    """Groups of 8 and 16 that differ in size and grow equally, with noisier changes in the smaller group."""
    patients = np.repeat(np.arange(24), 2)
    group = (patients < 8).astype(int)
    time = np.tile([0, 1], 24)
    growth = (0.1 * group + 0.05 * time)[:, None, None] * get_mean_mesh().points
    shapes = sample_scans(rng, patients, 1 + 0.5 * group) + growth
    return SimulatedStudy(shapes, {"group": group, "time": time, "patient": patients}, "group:time")


def sample_scans(rng: np.random.Generator, patients: np.ndarray, change_sd: np.ndarray | float = 1.0) -> np.ndarray:
    """Sample an (N, 3) shape for each of the (S,) `patients` indices. `change_sd` scales the within-patient noise."""
    patient_shapes = get_mean_mesh().points + sample_deviations(rng, patients.max() + 1)
    changes = _REPEAT_SCAN_SD_FRACTION * np.reshape(change_sd, (-1, 1, 1)) * sample_deviations(rng, len(patients))
    return patient_shapes[patients] + changes


def sample_incomplete_outcomes(
    rng: np.random.Generator,
    missing_fractions: np.ndarray,
    sds: np.ndarray,
    outcome_count: int,
    *,
    is_shared: bool = False,
    is_skewed: bool = False,
) -> np.ndarray:
    """Sample (S, outcome_count) smooth maps with mean 0, in which each subject lacks one contiguous run.

    Args:
        rng: The random number generator.
        missing_fractions: (S,) the fraction of each subject's outcomes that is NaN.
        sds: (S,) each subject's standard deviation.
        outcome_count: The number of outcomes, which lie on a circle and are correlated with their neighbours.
        is_shared: Whether a subject instead lacks all or none, so that every outcome has the same missing rows.
        is_skewed: Whether the values are log-normal, as voltages are, instead of normal.
    """
    noise = rng.standard_normal((len(sds), outcome_count))
    values = sum(np.roll(noise, shift, axis=1) for shift in range(3)) / np.sqrt(3)
    if is_skewed:
        values = np.exp(0.7 * values) - np.exp(0.7**2 / 2)
    starts = rng.random((len(sds), 1))
    positions = starts if is_shared else (np.arange(outcome_count) / outcome_count + starts) % 1
    return np.where(positions < missing_fractions[:, None], np.nan, sds[:, None] * values)
