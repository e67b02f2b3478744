"""Family-wise error and power of the hypothesis tests, on studies with a known truth.

    python -m benchmarks.statistics_accuracy [family_wise_error] [missing_values] [power] [dent]

Only `dent` needs the real scans.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import lashape
from benchmarks import simulated_studies as studies
from benchmarks.harness import list_held_out_cases, run_parts
from benchmarks.simulated_studies import SimulatedStudy
from lashape.cohort.comparison import Outcomes, compare
from lashape.cohort.findings import MEASUREMENT_FAMILY, MODE_FAMILY, POINTWISE_FAMILY, SHAPE_FAMILY, Statistics
from lashape.geometry.mesh import compute_dot_products, compute_norms
from lashape.io.meshes import write_vtp
from lashape.io.shapes import read_shape
from lashape.io.tables import write_table
from lashape.model.procrustes import align_shapes_in_place
from lashape.statistics.covariates import Covariates
from lashape.statistics.permutation import SIGNIFICANCE_LEVEL, permuted_regression

NULL_STUDY_COUNT = 400
POWER_STUDY_COUNT = 50
# Fewer than a build's, so that thousands of studies take minutes.
PERMUTATION_COUNT = 399
MISSING_VALUE_PERMUTATION_COUNT = 99
MAP_POINT_COUNT = 40
DENT_DEPTH_MM = 4.0
DENT_RADIUS_MM = 12.0

NULL_SIMULATIONS = {
    "age confounding": studies.simulate_age_confounding,
    "small group varies more": partial(studies.simulate_unequal_variances, sd_ratio=1.5),
    "small group varies less": partial(studies.simulate_unequal_variances, sd_ratio=1 / 1.5),
    "small group varies more, skewed": partial(studies.simulate_unequal_variances, sd_ratio=1.5, is_skewed=True),
    "three groups": studies.simulate_three_groups,
    "repeat scans": studies.simulate_repeat_scans,
    "eight pairs": studies.simulate_eight_pairs,
    "group by time": studies.simulate_group_by_time,
}
# For 30 against 30: the missing fraction in each group, the second group's SD, and the options of the sample.
MISSING_VALUE_SCENARIOS = {
    "same rows missing, 60% of the noisy group": ((0, 0.6), 3, {"is_shared": True}),
    "by outcome, 60% of the noisy group": ((0, 0.6), 3, {}),
    "by outcome, 60% of the quiet group": ((0.6, 0), 3, {}),
    "by outcome, 85% of the noisy group": ((0.1, 0.85), 3, {}),
    "by outcome, 50% of both, equal SD": ((0.5, 0.5), 1, {}),
    "by outcome, 70% of one, skewed, equal SD": ((0.1, 0.7), 1, {"is_skewed": True}),
    "by outcome, 60% of the noisy group, skewed": ((0, 0.6), 3, {"is_skewed": True}),
    "by outcome, 60% of a group with 1.5 SD, skewed": ((0, 0.6), 1.5, {"is_skewed": True}),
    "same rows missing, 60% of the noisy group, skewed": ((0, 0.6), 3, {"is_skewed": True, "is_shared": True}),
    "nothing missing, noisy group skewed": ((0, 0), 3, {"is_skewed": True}),
}


def run_tests(study: SimulatedStudy, term: str) -> Statistics:
    """Test `term` against the shapes of `study`, their scores and four measurements."""
    mean = studies.get_mean_mesh()
    shapes = study.shapes.copy()
    # These measurements are linear in the shape. A real extent is a maximum, whose mean grows with a group's variance.
    measurements = {"volume_ml": compute_dot_products(shapes, mean.normals) @ mean.point_areas / 1000}
    for axis, coordinates in enumerate(mean.points.T):
        extent = shapes[:, coordinates.argmax(), axis] - shapes[:, coordinates.argmin(), axis]
        measurements[f"extent_{axis}_mm"] = extent
    align_shapes_in_place(shapes)
    centred = (shapes - shapes.mean(0)).reshape(len(shapes), -1)
    scores = np.linalg.eigh(centred @ centred.T)[1][:, ::-1]
    covariates = Covariates.from_columns(list(map(str, range(len(shapes)))), study.columns, [term])
    outcomes = Outcomes(mean.with_points(shapes.mean(0)), shapes, measurements, scores)
    return compare(outcomes, covariates, PERMUTATION_COUNT)


def format_rejection_rates(
    simulate: Callable[[np.random.Generator], SimulatedStudy], study_count: int, term: str = ""
) -> str:
    """Format, for each family, the fraction of simulated studies with any significant finding."""
    counts = dict.fromkeys((SHAPE_FAMILY, POINTWISE_FAMILY, MEASUREMENT_FAMILY, MODE_FAMILY), 0)
    for seed in range(study_count):
        study = simulate(np.random.default_rng(seed))
        findings = run_tests(study, term or study.tested_term).findings
        for family in {finding.family for finding in findings if finding.p <= SIGNIFICANCE_LEVEL}:
            counts[family] += 1
    return ", ".join(f"{family} {count / study_count:.1%}" for family, count in counts.items())


def family_wise_error(scratch: Path) -> None:
    """Print the false-positive rate of each family, in studies where the tested term has no effect."""
    for name, simulate in NULL_SIMULATIONS.items():
        print(f"{name}: {format_rejection_rates(simulate, NULL_STUDY_COUNT)}", flush=True)


def missing_values(scratch: Path) -> None:
    """Print the false-positive rates of the pointwise and the global test, for maps with missing values."""
    group = np.arange(60) % 2
    for name, (missing_fractions, sd_ratio, options) in MISSING_VALUE_SCENARIOS.items():
        p_values = []
        for seed in range(NULL_STUDY_COUNT):
            outcomes = studies.sample_incomplete_outcomes(
                np.random.default_rng([1, seed]),
                np.take(missing_fractions, group),
                np.where(group, sd_ratio, 1),
                MAP_POINT_COUNT,
                **options,
            )
            [result] = permuted_regression(group, outcomes, permutations=MISSING_VALUE_PERMUTATION_COUNT, seed=seed)
            p_values.append((np.nanmin(result.p), result.p_overall))
        pointwise_rate, global_rate = (np.array(p_values) <= SIGNIFICANCE_LEVEL).mean(0)
        print(f"{name}: pointwise {pointwise_rate:.1%}, global {global_rate:.1%}", flush=True)


def power(scratch: Path) -> None:
    """Print how often an 8 mm bulge is detected."""
    print("8 mm bulge:", format_rejection_rates(studies.simulate_age_confounding, POWER_STUDY_COUNT, "factor"))


def dent(scratch: Path) -> None:
    """Build eight real atria with and without a dent, and print where the paired test is significant."""
    rows = []
    centres = {}
    for case in list_held_out_cases()[::2][:8]:
        surface = read_shape(case.get_path("masks")).surface
        displacement, distances = studies.make_bump(surface, -DENT_DEPTH_MM, DENT_RADIUS_MM)
        centres[f"{case.name}_before"] = surface.points[distances.argmin()]
        for time, points in (("before", surface.points), ("after", surface.points + displacement)):
            write_vtp(scratch / "study" / f"{case.name}_{time}.vtp", surface.with_points(points))
            rows.append({"id": f"{case.name}_{time}", "patient": case.name, "time": time})
    write_table(scratch / "study" / "subjects.csv", rows)
    build = lashape.build(scratch / "study", scratch / "out", test=["time"], report=False, jobs=1)

    mean, effect, p = build.comparison(1)
    indices = [compute_norms(build.registered(name)[0].points - centre).argmin() for name, centre in centres.items()]
    distances = compute_norms(mean.points - mean.points[indices].mean(0))
    areas = mean.point_areas * (p <= SIGNIFICANCE_LEVEL)
    print(f"Significant: {areas.sum() / mean.point_areas.sum():.1%} of the surface, deepest {effect.min():.1f} mm")
    for name, radius_mm in (("in the dent", DENT_RADIUS_MM), ("within 10 mm of it", DENT_RADIUS_MM + 10)):
        print(f"Of that area, {name}: {areas[distances <= radius_mm].sum() / areas.sum():.0%}")


if __name__ == "__main__":
    run_parts(family_wise_error, missing_values, power, dent)
