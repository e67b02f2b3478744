"""Accuracy, leakage and speed of `train` and `predict`.

    python -m benchmarks.prediction_accuracy [real_atria] [scale]

`real_atria` needs the real scans. `scale` samples its subjects from the atlas.
"""

import os
from pathlib import Path

import numpy as np

import lashape
from benchmarks.cohorts import ScanCase, load_cases
from benchmarks.harness import run_parts
from lashape import AtrialModel, Cohort, Covariates
from lashape.anatomy.measurements import MEASUREMENT_NAMES
from lashape.geometry.mesh import Mesh
from lashape.io.meshes import write_vtp
from lashape.io.shapes import read_shape
from lashape.io.tables import write_table

TRAINING_SUBJECT_COUNT = 50
# 25% deeper from front to back, at the same volume.
DEEPENING = np.array([1.25**-0.5, 1.25, 1.25**-0.5])
PERMUTATION_COUNT = 10
SIZE_ONLY_RUN_COUNT = 60
# The second scan of a patient differs from the first by this fraction of the difference between two patients.
REPEAT_SCAN_FRACTION = 0.2
LARGE_SUBJECT_COUNT = 1000


def get_cpu_seconds() -> float:
    """Return the user and system time of this process and of its finished workers."""
    return sum(os.times()[:4])


def write_deepened_study(directory: Path, cases: list[ScanCase]) -> Path:
    """Write the surfaces of the expert masks of `cases`, with every second one deepened, and their subject table."""
    for index, case in enumerate(cases):
        surface = read_shape(case.get_path("masks")).surface
        points = surface.centroid + (surface.points - surface.centroid) * (DEEPENING if index % 2 else 1)
        write_vtp(directory / f"{case.name}.vtp", surface.with_points(points))
    write_table(directory / "subjects.csv", ({"id": case.name, "deep": index % 2} for index, case in enumerate(cases)))
    return directory


def measure_discrimination(scratch: Path) -> Cohort:
    """Print the AUC for deepened atria, cross-validated and on a second cohort. Return the training cohort."""
    training_cases = [case for case in load_cases() if case.cohort == "lge" and not case.is_held_out]
    study = write_deepened_study(scratch / "training", training_cases[:TRAINING_SUBJECT_COUNT])
    start = get_cpu_seconds()
    build = lashape.build(study, scratch / "build", report=False, trust_shapes=True, jobs=1)
    print(f"Build: {(get_cpu_seconds() - start) / TRAINING_SUBJECT_COUNT:.2f} s of CPU per subject")
    print(lashape.train(build, scratch / "predictor", outcome="deep"), flush=True)
    measure_external_validation(scratch)
    return build.cohort()


def measure_external_validation(scratch: Path) -> None:
    """Print the AUC of the predictor in `scratch` on the ssfp cohort and the held-out lge scans."""
    second_cases = [case for case in load_cases() if case.cohort == "ssfp" or case.is_held_out]
    study = write_deepened_study(scratch / "second", second_cases)
    start = get_cpu_seconds()
    result = lashape.predict(study, scratch / "predicted", predictor=scratch / "predictor", trust_shapes=True, jobs=1)
    print(f"Prediction: {(get_cpu_seconds() - start) / len(second_cases):.2f} s of CPU per subject", *result.headlines)
    print("Outside the training range:", result.to_frame().outside_training_range.sum(), flush=True)


def add_second_scans(cohort: Cohort, rng: np.random.Generator) -> Cohort:
    """Return `cohort` followed by a perturbed copy of each subject, with no patient links."""

    def extend(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, values + REPEAT_SCAN_FRACTION * np.nan_to_num(values[first] - values[second])])

    first, second = (rng.permutation(len(cohort.ids)) for _ in range(2))
    ids = (*cohort.ids, *(f"{subject_id}_again" for subject_id in cohort.ids))
    measurements = {name: extend(values) for name, values in cohort.measurements.items()}
    return Cohort(ids, cohort.model, extend(cohort.shapes), {}, measurements, Covariates.none(ids))


def measure_leakage(cohort: Cohort) -> None:
    """Print the mean AUC for permuted outcomes, with one scan per patient and with two."""
    rng = np.random.default_rng(0)
    patients = np.arange(len(cohort.ids))
    doubled = add_second_scans(cohort, rng)
    scenarios = {
        "one scan": (cohort, patients, False),
        "two scans, linked": (doubled, np.tile(patients, 2), True),
        "two scans, not linked": (doubled, np.tile(patients, 2), False),
    }
    for name, (subjects, scan_patients, is_linked) in scenarios.items():
        aucs = []
        for _ in range(PERMUTATION_COUNT):
            table = {"event": rng.permutation(patients % 2)[scan_patients]}
            table |= {"patient": scan_patients} if is_linked else {}
            aucs.append(lashape.train(subjects, outcome="event", subjects=table).performance.value["shape", "auc"])
        print(f"Permuted outcomes, {name}: mean AUC {np.mean(aucs):.2f}, SD {np.std(aucs):.2f}", flush=True)


def measure_false_added_value(cohort: Cohort) -> None:
    """Print how often shape shows added value for an outcome that is a noisy threshold on the volume."""
    rng = np.random.default_rng(0)
    volumes = cohort.measurements["volume_ml"]
    count = 0
    for _ in range(SIZE_ONLY_RUN_COUNT):
        liabilities = volumes + rng.uniform(0.3, 2) * rng.normal(0, np.nanstd(volumes), len(volumes))
        result = lashape.train(cohort, outcome="event", subjects={"event": liabilities > np.nanmedian(liabilities)})
        count += result.performance.ci_low["difference", "auc"] > 0
    print(f"Size-only outcome: added value in {count} of {SIZE_ONLY_RUN_COUNT} runs", flush=True)


def real_atria(scratch: Path) -> None:
    """Measure discrimination, leakage and false added value on real atria."""
    cohort = measure_discrimination(scratch)
    measure_leakage(cohort)
    measure_false_added_value(cohort)


def scale(scratch: Path) -> None:
    """Print the CPU time of training on 1,000 registered subjects, for a weak effect of one mode."""
    rng = np.random.default_rng(0)
    model = AtrialModel.load()
    shapes = np.array([model.pca.sample(rng) for _ in range(LARGE_SUBJECT_COUNT)])
    ids = tuple(map(str, range(LARGE_SUBJECT_COUNT)))
    measurements = {name: rng.normal(size=len(ids)) for name in MEASUREMENT_NAMES}
    measurements["volume_ml"] = np.array([Mesh(shape, model.pca.triangles).volume / 1000 for shape in shapes])
    cohort = Cohort(ids, model, shapes, {}, measurements, Covariates.none(ids))
    event_times = rng.exponential(np.exp(-0.5 * cohort.scores[:, 3]))
    censoring_times = rng.uniform(0, 2, len(ids))
    table = {"event": event_times < censoring_times, "years": np.minimum(event_times, censoring_times)}
    for name, time_column in (("logistic", None), ("Cox", "years")):
        start = get_cpu_seconds()
        result = lashape.train(cohort, scratch / name, outcome="event", time=time_column, subjects=table)
        print(f"{name}: {get_cpu_seconds() - start:.0f} s of CPU. {' '.join(result.headlines[1:])}", flush=True)


if __name__ == "__main__":
    run_parts(real_atria, scale)
