"""Rebuild the shipped atlas from the training scans: python -m benchmarks.atlas

The atlas is the prior of the registration, so it holds no held-out scan. The installed atlas is the prior of this
build. Afterwards, calibrate the expected error again: python -m benchmarks.expected_error

Many experts' masks end at the appendage's neck. The template is therefore made from the scans with a whole appendage,
and in the others the appendage is replaced by the mean whole one before PCA.
"""

import shutil
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

import lashape
from benchmarks.cohorts import ScanCase, load_cases
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.measurements import compute_cohort_norms, compute_measurements
from lashape.anatomy.parts import APPENDAGE
from lashape.geometry.procrustes import fit_procrustes_transform
from lashape.maps.flat_map import add_flat_map_arrays
from lashape.maps.model_segments import WALL_SEGMENT
from lashape.model.atrial_model import TEMPLATE_PREFIX
from lashape.model.procrustes import align_shapes_in_place
from lashape.registration.methods import PRIOR_PREFIX
from lashape.registration.prior import ATLAS_PATH

# These hold about 99% of the variance, and are too few to reconstruct any one subject.
MODE_COUNT = 30
# Similar scans are linked as one patient, and the longest chains of links run through several people.
MAX_SCANS_PER_PATIENT = 3
# An appendage counts as whole from this surface area. That is about 4.5 mL, at the low end of published CT volumes.
MIN_APPENDAGE_AREA_MM2 = 1000.0
# An imputed appendage follows the body's points within this distance of it, and is blended in over the same distance.
NECK_WIDTH_MM = 6.0


def select_atlas_cases() -> list[ScanCase]:
    """Select the training scans. Of a patient's many scans, those with the shortest notes of problems are used."""
    cases_by_patient = defaultdict(list)
    for case in sorted(load_cases(), key=lambda case: (len(case.note), case.name)):
        if not case.is_held_out:
            cases_by_patient[case.patient].append(case)
    return [case for cases in cases_by_patient.values() for case in cases[:MAX_SCANS_PER_PATIENT]]


def copy_study(selected_cases: list[ScanCase], study_directory: Path, kind: str = "masks", ostia: bool = True) -> Path:
    """Copy each case's file of `kind`, and optionally its ostia, into `study_directory`, and return that."""
    study_directory.mkdir(parents=True, exist_ok=True)
    for case in selected_cases:
        for path in [case.get_path(kind), *([case.get_path("ostia")] if ostia else [])]:
            shutil.copyfile(path, study_directory / path.name)
    return study_directory


def has_whole_appendage(atrium: Atrium) -> bool:
    """Return whether the appendage of `atrium` is large enough to be complete."""
    return bool(atrium.wall.point_areas[atrium.get_region_mask(APPENDAGE)].sum() >= MIN_APPENDAGE_AREA_MM2)


def impute_appendage(points: np.ndarray, mean: Atrium) -> np.ndarray:
    """Return the corresponding (N, 3) `points` with the appendage of `mean` attached rigidly at their own neck."""
    is_appendage, mean_points = mean.get_region_mask(APPENDAGE), mean.wall.points
    is_neck = ~is_appendage & (cKDTree(mean_points[is_appendage]).query(mean_points)[0] < NECK_WIDTH_MM)
    rotation, translation = fit_procrustes_transform(mean_points[is_neck], points[is_neck])
    weights = np.clip(cKDTree(mean_points[~is_appendage]).query(mean_points)[0] / NECK_WIDTH_MM, 0, 1)[:, None]
    return (1 - weights) * points + weights * (mean_points @ rotation.T + translation)


def build_atlas(atria: Mapping[str, Atrium], cohort_name: str) -> lashape.ShapeModel:
    """Build the atlas from labelled `atria` by ID, in the form in which it is shipped."""
    whole = lashape.register_cohort({name: atrium for name, atrium in atria.items() if has_whole_appendage(atrium)})
    model = whole.model
    imputed_shapes = [
        impute_appendage(model.align_points(model.fit(atrium).centred_points), model.mean)
        for name, atrium in atria.items()
        if name not in whole.ids
    ]
    shapes = np.array([*whole.shapes, *imputed_shapes])
    align_shapes_in_place(shapes)
    norms = compute_cohort_norms([compute_measurements(atrium) for atrium in atria.values()])
    appendage_norms = {name: norm for name, norm in model.norms.items() if name == "appendage_volume_ml"}
    info = {"cohort": cohort_name, "subjects": len(atria), "norms": norms | appendage_norms}
    pca = model.compute_modes(shapes, info).pca.truncate(MODE_COUNT)
    print(f"{len(atria)} scans, of which {len(whole.ids)} have a whole appendage")
    # The wall segments and the prior came from the previous atlas. An atlas derives both from itself.
    inherited_names = (WALL_SEGMENT, TEMPLATE_PREFIX + PRIOR_PREFIX)
    arrays = {name: array for name, array in pca.arrays.items() if not name.startswith(inherited_names)}
    pca = replace(pca, modes=pca.modes.astype(np.float32), triangles=pca.triangles.astype(np.int32), arrays=arrays)
    return add_flat_map_arrays(pca)


def describe_cohort(cases: list[ScanCase]) -> str:
    """Return the atlas's `cohort_name`."""
    counts = {cohort: sum(case.cohort == cohort for case in cases) for cohort in ("lge", "ssfp")}
    return (
        f"the lashape atlas of {len(cases)} MRI scans, {counts['lge']} of people with atrial fibrillation "
        f"(2018 Atrial Segmentation Challenge) and {counts['ssfp']} from the Medical Segmentation Decathlon, "
        "some of them repeat scans; not a healthy reference"
    )


def main() -> None:
    cases = select_atlas_cases()
    atria = {
        case.name: lashape.read_atrium(case.get_path("masks"), landmarks=case.get_path("ostia"), trust_shapes=True)
        for case in cases
    }
    atlas = build_atlas(atria, describe_cohort(cases))
    atlas.save(ATLAS_PATH)
    megabytes = ATLAS_PATH.stat().st_size / 1e6
    print(f"{MODE_COUNT} modes hold {atlas.variance_shares.sum():.1%} of the variance, in {megabytes:.1f} MB")


if __name__ == "__main__":
    main()
