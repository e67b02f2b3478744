"""Accuracy of the ostia, diagnostics and plans on held-out scans: python -m benchmarks.anatomy_accuracy [PART ...]"""

import time
from collections import Counter
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import lashape
from benchmarks.alterations import LabelledVolume, load_reference_openings
from benchmarks.altered_cases import ALTERATIONS, OSTIUM_TOLERANCE_MM, AlteredCase, truncate_mask
from benchmarks.appendage_phantom import AppendagePhantom
from benchmarks.cohorts import HELD_OUT_COUNTS, get_data_directory, read_csv_rows
from benchmarks.harness import copy_held_out_labels, list_held_out_cases, print_score, run_parts
from lashape.ablation.lines import LOOP_SIDES, CheckStatus, evaluate_line, plan_lines
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.detection import detect_anatomy
from lashape.anatomy.measurements import compute_measurements
from lashape.anatomy.parts import APPENDAGE, VEINS, VEINS_BY_SIDE
from lashape.diagnostics import join_codes
from lashape.errors import Doubt, InputError
from lashape.geometry.mesh import compute_norms, normalize_vectors
from lashape.io.ostia import read_ostia
from lashape.io.shapes import extract_atrium_from_mask, read_shape

SEED = 13
# Label of the left atrium in the whole-heart label maps.
WHOLE_HEART_ATRIUM_LABEL = "2"
CUTS_PER_SCAN = 2
CUT_FRACTION_RANGE = (0.12, 0.25)
PHANTOM_COUNT = 12


def score_landmarks(scratch_directory: Path) -> None:
    """Score the ostia on the experts' masks, and list the variants where either side is not typical."""
    for cohort in HELD_OUT_COUNTS:
        truth_directory, output_directory = (
            copy_held_out_labels(scratch_directory, cohort),
            scratch_directory / f"found {cohort}",
        )
        found = lashape.landmarks(truth_directory / "masks", output_directory, jobs=1).found
        print_score(cohort, "landmarks", output_directory, truth_directory)
        for case in list_held_out_cases(cohort):
            if case.variant != "typical" or found[case.name].variant != "typical":
                print(f"  labelled {case.variant} ({case.note[:50]}); found {found[case.name].variant}")


def score_poses(scratch_directory: Path) -> None:
    """Detect each scan after a random rotation, and after a reflection along one axis."""
    is_named = []
    mirrored_outcomes = Counter[str]()
    for index, case in enumerate(list_held_out_cases()):
        occupancy = read_shape(case.get_path("masks"))
        rotation = Rotation.random(random_state=index).as_matrix()
        openings = detect_anatomy(occupancy.apply_transform(rotation), trust_shapes=True).openings
        for vein, point in read_ostia(case.get_path("ostia")).get_user_positions().items():
            is_named.append(
                vein in openings and compute_norms(openings[vein].centre - rotation @ point) < OSTIUM_TOLERANCE_MM
            )
        try:
            anatomy = detect_anatomy(occupancy.apply_transform(np.diag(1 - 2 * np.eye(3)[index % 3])))
            mirrored_outcomes["warning" if anatomy.diagnostics else "accepted"] += 1
        except Doubt as doubt:
            mirrored_outcomes[f"refused with {doubt.code}"] += 1
    print(f"rotated: {sum(is_named)} of {len(is_named)} ostia named")
    print("mirrored:", dict(mirrored_outcomes))


def score_altered(scratch_directory: Path) -> None:
    """Detect each scan under each alteration. A refusal counts as wrong, with a diagnostic."""
    counts = {alteration: Counter[str]() for alteration in ALTERATIONS}
    for case_index, case in enumerate(list_held_out_cases()):
        occupancy = read_shape(case.get_path("masks"))
        original = LabelledVolume.from_openings(occupancy, load_reference_openings(case, occupancy))
        for index, (alteration, count) in enumerate(counts.items()):
            altered = AlteredCase.from_original(original, alteration, np.random.default_rng([SEED, case_index, index]))
            start_time = time.process_time()
            try:
                anatomy = detect_anatomy(altered.occupancy)
                errors, diagnostics = altered.find_errors(anatomy), anatomy.diagnostics
            except Doubt as doubt:
                errors, diagnostics = ["refused"], (doubt.diagnostic,)
            count.update(cases=1, cpu_ms=round(1000 * (time.process_time() - start_time)))
            if errors:
                print(f"  {case.name}, {alteration}: {', '.join(errors)}; {join_codes(diagnostics)}", flush=True)
                count.update(wrong_without_diagnostic=int(not diagnostics))
            else:
                # Reporting that a removed vein is missing is correct, and no sign of uncertainty.
                is_uncertain = any(diagnostic.code != "anatomy.vein_not_found" for diagnostic in diagnostics)
                count.update(right=1, right_but_uncertain=int(is_uncertain))
    for alteration, count in counts.items():
        print(alteration, dict(count))
    print("all altered", dict(sum((counts[alteration] for alteration in ALTERATIONS[1:]), Counter())))


def score_truncation(scratch_directory: Path) -> None:
    """Cut each mask by planes in random directions, keeping its grid, so that only the flat face shows the cut."""
    outcomes = Counter[str]()
    for index, case in enumerate(list_held_out_cases()):
        mask, rng = sitk.ReadImage(case.get_path("masks")), np.random.default_rng([SEED, index])
        outcomes[f"complete, {_assess_truncation(mask)}"] += 1
        for _ in range(CUTS_PER_SCAN):
            cut_mask = truncate_mask(mask, normalize_vectors(rng.normal(size=3)), rng.uniform(*CUT_FRACTION_RANGE))
            outcomes[f"cut, {_assess_truncation(cut_mask)}"] += 1
    print(dict(sorted(outcomes.items())))


def _assess_truncation(mask: sitk.Image) -> str:
    """`trust_shapes` is set so that a refusal for another cause does not count as a detection."""
    anatomy = detect_anatomy(extract_atrium_from_mask(mask), trust_shapes=True)
    return "withheld" if "body" in anatomy.cut_off else "measured"


def score_phases(scratch_directory: Path) -> None:
    """Count the phases of one heart in which the four veins and the appendage are all found."""
    paths = sorted((get_data_directory() / "phases").glob("*.nrrd"))
    complete_count = 0
    for path in paths:
        anatomy = detect_anatomy(read_shape(path), trust_shapes=True)
        complete_count += {*VEINS, APPENDAGE} <= set(anatomy.openings)
        print(f"  {path.stem}: {anatomy.variant}; {'; '.join(anatomy.doubts)}")
    print(f"{complete_count} of {len(paths)} phases have four veins and an appendage")


def score_appendage(scratch_directory: Path) -> None:
    """Measure random phantoms on obliquely oriented grids of CT and MRI resolution."""
    rng = np.random.default_rng(SEED)
    errors: dict[str, list[float]] = {}
    for index in range(PHANTOM_COUNT):
        radii_mm = (rng.uniform(6, 11), rng.uniform(7, 14))
        phantom = AppendagePhantom(radii_mm, rng.uniform(12, 20), rng.uniform(0, 120), rng.uniform(-0.005, 0.02))
        spacing_mm = (1.25, 1.25, 1.37) if index % 2 else (0.7, 0.7, 1.0)
        measured = compute_measurements(phantom.build_atrium(spacing_mm, Rotation.random(random_state=rng).as_matrix()))
        for name, expected in phantom.compute_expected_measurements().items():
            value = measured[name]
            errors.setdefault(name, []).append(np.inf if value is None else value - expected)
    for name, values in errors.items():
        print(f"{name}: mean error {np.mean(values):+.2f}, largest {np.abs(values).max():.2f}")


def score_published(scratch_directory: Path) -> None:
    """Print each vein's distance in mm from its published ostium."""
    directory = get_data_directory() / "published_veins"
    rows = read_csv_rows(directory / "ostia.csv")
    for name in sorted({row["case"] for row in rows}):
        anatomy = detect_anatomy(read_shape(directory / f"{name}.vtp"), trust_shapes=True)
        distances_mm = {}
        for row in rows:
            vein = row["structure"]
            if row["case"] == name and vein in VEINS and vein in anatomy.openings:
                point = [float(row[f"{axis}_mm"]) for axis in "xyz"]
                distances_mm[vein] = round(float(compute_norms(anatomy.openings[vein].centre - point)), 1)
        print(name, distances_mm, anatomy.doubts)


def score_outside(scratch_directory: Path) -> None:
    """Print the variant and loop checks of each atrium from another hospital. They have no labels to score."""
    for path in sorted((get_data_directory() / "outside").iterdir()):
        try:
            occupancy = read_shape(path, [WHOLE_HEART_ATRIUM_LABEL] if path.name.startswith("whole_heart") else [])
            atrium = Atrium.from_anatomy(occupancy, detect_anatomy(occupancy))
            lines = plan_lines(atrium)
        except InputError as error:
            print(f"{path.name}: refused: {error}")
            continue
        print(f"{path.name}: {atrium.variant}; {join_codes(atrium.diagnostics)}")
        for name in LOOP_SIDES:
            print(f"  {name}, {lines[name].length:.0f} mm: {evaluate_line(atrium, name, lines[name]).text}")


def score_plans(scratch_directory: Path) -> None:
    """Check each loop, and measure its distance from the reference ostia, which the planner does not see."""
    counts = Counter[str]()
    distances_mm = []
    for case in list_held_out_cases():
        occupancy = read_shape(case.get_path("masks"))
        atrium = Atrium.from_anatomy(occupancy, detect_anatomy(occupancy))
        lines = plan_lines(atrium, lines=["isolation"])
        reference = read_ostia(case.get_path("ostia")).get_user_positions()
        for name, side in LOOP_SIDES.items():
            check = evaluate_line(atrium, name, lines[name])
            counts[check.status] += 1
            veins = [vein for vein in VEINS_BY_SIDE[side] if vein in reference]
            distances_mm += [compute_norms(lines[name].points - reference[vein]).min() for vein in veins]
            if check.status != CheckStatus.PASSED:
                print(f"  {case.name}, {side}: {check.text}", flush=True)
    print({str(status): count for status, count in counts.items()})
    print(f"nearest to an ostium's centre: {min(distances_mm):.1f} mm")


if __name__ == "__main__":
    run_parts(
        score_landmarks,
        score_poses,
        score_altered,
        score_truncation,
        score_phases,
        score_appendage,
        score_published,
        score_outside,
        score_plans,
    )
