"""Registration on the held-out scans: python -m benchmarks.registration_accuracy [PART ...]

The parts are compare_methods, score_plain_cpd, measure_invariance and score_sparse_points.
"""

import shutil
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import lashape
from benchmarks.atlas import copy_study
from benchmarks.cohorts import HELD_OUT_COUNTS, get_data_directory, read_csv_rows
from benchmarks.harness import list_held_out_cases, print_score, run_parts
from benchmarks.score import read_ostia
from lashape.anatomy.measurements import MEASUREMENT_NAMES
from lashape.anatomy.parts import VEINS
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import Mesh
from lashape.geometry.procrustes import align_points
from lashape.geometry.remesh import remesh
from lashape.io.images import read_image
from lashape.io.meshes import write_vtp
from lashape.io.shapes import read_shape
from lashape.io.tables import write_table
from lashape.model.posterior import compute_posterior
from lashape.registration.ring_constraints import RingConstraints

# The scorer recognises a scan's second segmentation by this suffix.
REPEAT_SUFFIX = "_again"
LEADING_MODE_COUNT = 5
# trimesh takes about 12 s per scan on the full template, so it gets one with this edge length: about 2,200 points.
TRIMESH_EDGE_MM = 2.8
# Two models' means have different meshes, and are aligned by this many iterations of rigid ICP.
ICP_ITERATION_COUNT = 10
# The number and noise of simulated catheter points. The surface is scored at other points.
SPARSE_POINT_COUNT = 300
SPARSE_NOISE_MM = 1.0
SCORING_POINT_COUNT = 3000


def compare_methods(scratch_directory: Path) -> None:
    """Score each method on a blind study with every held-out scan twice: the expert's mask, and the seeded scan."""
    scans = list_held_out_cases()
    truth = scratch_directory / "truth"
    for kind in ("masks", "ostia"):
        copy_study(scans, truth / kind, kind, ostia=False)
    study = copy_study(scans, scratch_directory / "study", ostia=False)
    for case in scans:
        shutil.copyfile(case.get_path("images"), study / f"{case.name}{REPEAT_SUFFIX}.nrrd")
    seed_columns = ("id", "seed_x", "seed_y", "seed_z")
    seed_rows = [dict(zip(seed_columns, (case.name + REPEAT_SUFFIX, *case.seed), strict=True)) for case in scans]
    write_table(study / "seeds.csv", seed_rows)
    reference_count = sum(vein in read_ostia(case.get_path("ostia")) for case in scans for vein in VEINS)
    patients = len({case.patient for case in scans})
    print(
        f"{len(scans)} scans of {patients} patients; "
        f"{reference_count} of {len(VEINS) * len(scans)} ostia are sure, and scored"
    )
    for method in ("anatomical", "cpd"):
        build = lashape.build(study, scratch_directory / method, method=method, report=False)
        _score_repeat_and_model(method, build.folder, truth)
        rows = {row["id"]: row for row in read_csv_rows(build.folder / "scores.csv")}
        modes = [_get_paired_values(rows, f"mode_{number}") for number in range(1, LEADING_MODE_COUNT + 1)]
        print(
            method, "intraclass correlation of the modes", [round(compute_intraclass_correlation(p), 2) for p in modes]
        )
        if method == "anatomical":
            _report_agreement(rows)
    _register_with_trimesh(study, scratch_directory / "anatomical", scratch_directory / "trimesh")
    _score_repeat_and_model("trimesh", scratch_directory / "trimesh", truth)


def compute_intraclass_correlation(pairs: np.ndarray) -> float:
    """ICC(A,1) of (n, 2) values: absolute agreement of a single measurement, so a bias counts against it."""
    count = len(pairs)
    differences = pairs[:, 0] - pairs[:, 1]
    between_scans = 2 * pairs.mean(1).var(ddof=1)
    between_raters = count * differences.mean() ** 2 / 2
    residual = differences.var(ddof=1) / 2
    return float((between_scans - residual) / (between_scans + residual + 2 * (between_raters - residual) / count))


def _score_repeat_and_model(label: str, build_directory: Path, truth: Path) -> None:
    for mode in ("repeat", "model"):
        print_score(label, mode, build_directory, truth)


def _get_paired_values(rows: dict[str, dict[str, str]], column: str) -> np.ndarray:
    """Return (n, 2) values from the expert's mask and from ours, for the scans that have both."""
    cells = [(rows[case.name][column], rows[case.name + REPEAT_SUFFIX][column]) for case in list_held_out_cases()]
    return np.array([pair for pair in cells if all(pair)], float)


def _report_agreement(rows: dict[str, dict[str, str]]) -> None:
    print("measurement, scans, expert's mean, ours less the expert's (mean, SD; minimum and maximum in %), ICC")
    for name in MEASUREMENT_NAMES:
        pairs = _get_paired_values(rows, name)
        differences = pairs[:, 1] - pairs[:, 0]
        percent = 100 * differences / pairs[:, 0]
        print(
            f"{name:38} {len(pairs):3} {pairs[:, 0].mean():7.1f} {differences.mean():+7.1f} "
            f"{differences.std(ddof=1):6.1f} {percent.min():+5.0f} {percent.max():+5.0f} "
            f"{compute_intraclass_correlation(pairs):5.2f}"
        )


def _register_with_trimesh(study: Path, build: Path, output: Path) -> None:
    """Amberg's non-rigid ICP with trimesh's default steps, given the build's template, walls, poses and rings."""
    import trimesh

    template = lashape.AtrialModel.load(build).template.atrium.to_canonical_pose()
    locator = SurfaceLocator(template.wall)
    coarse = remesh(
        template.wall, lambda points: np.full(len(points), TRIMESH_EDGE_MM), lambda points: locator(points).points
    )
    shutil.copytree(build / "surfaces", output / "surfaces")
    mask_paths = {path.stem: path for directory in (study, build / "segmented") for path in directory.glob("*.nrrd")}
    for path in sorted(mask_paths.values()):
        atrium = lashape.read_atrium(path)
        target = atrium.to_canonical_pose()
        rings = RingConstraints.from_atria(template, target)
        scale = np.sqrt(target.wall.areas.sum() / template.wall.areas.sum())
        points = trimesh.registration.nricp_amberg(
            trimesh.Trimesh(scale * coarse.points, coarse.triangles, process=False),
            trimesh.Trimesh(target.wall.points, target.wall.triangles, process=False),
            source_landmarks=cKDTree(coarse.points).query(rings.template_weights @ template.wall.points)[1],
            target_positions=rings.target_points,
            use_faces=False,
        )
        surface = coarse.with_points(points @ atrium.pose + atrium.wall.centroid)
        write_vtp(output / "registered" / f"{path.stem}.vtp", surface)


def score_plain_cpd(scratch_directory: Path) -> None:
    """Plain CPD learns nothing from the scans, so all of them can score it."""
    for cohort in HELD_OUT_COUNTS:
        truth = get_data_directory() / cohort
        lashape.build(
            truth / "masks", scratch_directory / cohort, landmarks=truth / "ostia", method="cpd", report=False
        )
        print_score(cohort, "model", scratch_directory / cohort, truth)


def measure_invariance(scratch_directory: Path) -> None:
    """Measure how the model of the lge scans changes with another reference, and with randomly rotated headers."""
    atria = {case.name: lashape.read_atrium(case.get_path("masks")) for case in list_held_out_cases("lge")}
    first = lashape.register_cohort(atria)
    candidates = [
        name for name, member in first.members.items() if not member.template_defects and name != first.reference
    ]
    candidates.sort(key=lambda name: first.errors[name].expected_error_mm)
    for label, name in (("best", candidates[0]), ("worst", candidates[-1])):
        _compare_models(f"the {label} registered as reference", first, lashape.register_cohort(atria, reference=name))
    for number, case in enumerate(list_held_out_cases("lge")):
        mask: sitk.Image = read_image(case.get_path("masks"))
        mask.SetDirection(Rotation.random(random_state=number).as_matrix().ravel())
        atria[case.name] = lashape.read_atrium(mask)
    _compare_models("rotated", first, lashape.register_cohort(atria))


def _compare_models(label: str, first: lashape.Cohort, second: lashape.Cohort) -> None:
    locator = SurfaceLocator(first.model.mean.wall)
    points = second.model.pca.mean
    for _ in range(ICP_ITERATION_COUNT):
        points = align_points(points, locator(points).points)
    before, after = (
        np.r_[cohort.model.pca.total_variance, cohort.model.pca.variances[:LEADING_MODE_COUNT]]
        for cohort in (first, second)
    )
    print(
        f"{label}: means {locator(points).distances.mean():.2f} mm apart; total and first five variances change by "
        f"{(100 * (after / before - 1)).round(1)} %",
        flush=True,
    )


def score_sparse_points(scratch_directory: Path) -> None:
    """Fit the atlas to noisy points from the whole untrimmed surface."""
    model = lashape.load_model()
    rng = np.random.default_rng(0)
    rows = []
    for case in list_held_out_cases():
        surface = read_shape(case.get_path("masks")).surface
        samples, test_points = (
            rng.choice(surface.centres, count, p=surface.areas / surface.areas.sum())
            for count in (SPARSE_POINT_COUNT, SCORING_POINT_COUNT)
        )
        fit = compute_posterior(model, samples + rng.normal(0, SPARSE_NOISE_MM, samples.shape), SPARSE_NOISE_MM)
        to_surface = SurfaceLocator(surface)(fit.points).distances
        to_template = SurfaceLocator(Mesh(fit.points, model.triangles))(test_points).distances
        rows.append((to_surface.mean(), np.median(to_template), np.mean(to_surface < 2 * fit.uncertainty)))
    print("template to surface, surface to template (median), fraction within 2 SD")
    print("mean", np.mean(rows, 0).round(2), "worst", np.max(rows, 0)[:2].round(2))


if __name__ == "__main__":
    run_parts(compare_methods, score_plain_cpd, measure_invariance, score_sparse_points)
