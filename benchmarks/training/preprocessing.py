"""Resample, normalise and label the training cases as the segmenter's training needs them."""

import numpy as np
import SimpleITK as sitk

from benchmarks.alterations import load_reference_openings
from benchmarks.cohorts import ScanCase, load_cases
from benchmarks.training import scans
from benchmarks.training.scans import TrainingOpening, TrainingScan
from lashape.anatomy.detection import detect_anatomy
from lashape.anatomy.openings import estimate_valve_section
from lashape.anatomy.parts import ALL_VEINS, APPENDAGE, REGIONS, VALVE
from lashape.anatomy.pose import estimate_pose
from lashape.anatomy.regions import RegionVolume
from lashape.anatomy.sections import Section
from lashape.geometry.occupancy import compute_bounding_box
from lashape.io.shapes import read_shape
from lashape.segmentation.intensity import IntensityScale
from lashape.segmentation.patch import SPACING_MM, sample_patch

# The (x, y, z) voxels kept about each atrium's centroid.
_STORED_SIZE = (128, 112, 112)
# A model keeps 10 mm of each vein. Where the expert's mask ends sooner, the loss ignores the vein up to this length.
_MIN_VEIN_LENGTH_MM = 12.0
# A part's tip is the centroid of a slab of this thickness, at this fraction of its length.
_TIP_SLAB_MM = 3.0
_TIP_POSITION = 0.7


def preprocess_training_cases() -> list[TrainingScan]:
    """Preprocess every case outside the held-out split."""
    return [preprocess_case(case) for case in load_cases() if not case.is_held_out]


def preprocess_case(case: ScanCase) -> TrainingScan:
    """Read one case and convert it to a `TrainingScan`. The part labels come from the model-labelled ostia."""
    occupancy = read_shape(case.get_path("masks"))
    openings = load_reference_openings(case, occupancy)
    if not {"LSPV", "LIPV", APPENDAGE} <= set(openings):
        detected = detect_anatomy(occupancy).openings
        openings = {name: detected[name] for name in ("LSPV", "LIPV", APPENDAGE) if name in detected} | openings
    regions = RegionVolume.from_openings(occupancy, openings)

    patch = sample_patch(sitk.ReadImage(case.get_path("images")), occupancy.centroid, _STORED_SIZE)
    mask = np.nan_to_num(
        sample_patch(sitk.ReadImage(case.get_path("masks")) > 0, occupancy.centroid, _STORED_SIZE).values
    )
    blood_level = float(np.median(patch.values[mask > 0.5]))
    image = IntensityScale.estimate(patch.values, blood_level).normalise(patch.values)
    box = compute_bounding_box(np.isfinite(patch.values))
    image, mask = image[box], mask[box]
    points = patch.to_world(np.moveaxis(np.mgrid[box], 0, -1)).reshape(-1, 3)

    region_indices = regions.get_labels_at(points)
    parts = np.full(len(points), scans.BODY, np.uint8)
    parts[np.isin(region_indices, [REGIONS.index(name) for name in ALL_VEINS])] = scans.VEIN
    parts[region_indices == REGIONS.index(APPENDAGE)] = scans.APPENDAGE
    for name in set(ALL_VEINS) & set(openings):
        parts[_find_missing_vein(openings[name], regions.get_region_points(name), points) & (mask.ravel() < 0.5)] = (
            scans.UNLABELLED
        )

    described = {
        name: _describe_opening(opening, regions.get_region_points(name), occupancy.centroid)
        for name, opening in openings.items()
    }
    pose = estimate_pose(occupancy, {name: opening.centre for name, opening in openings.items()}, np.eye(3))
    described[VALVE] = _describe_opening(estimate_valve_section(occupancy, pose), np.empty((0, 3)), occupancy.centroid)
    return TrainingScan(
        name=case.name,
        cohort=case.cohort,
        patient=case.patient,
        spacing_mm=SPACING_MM,
        origin=(points[0] - occupancy.centroid).tolist(),
        openings=described,
        image=np.round(scans.BLOOD_LEVEL * image).astype(np.uint8),
        mask=np.round(scans.MASK_LEVEL * mask).astype(np.uint8),
        parts=parts.reshape(mask.shape),
    )


def _find_missing_vein(ostium: Section, vein_points: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Select the `points` in the cylinder that continues a vein from the end of its mask to the minimum length."""
    length_mm = ostium.compute_heights(vein_points).max(initial=0)
    heights = ostium.compute_heights(points)
    radii = np.linalg.norm(np.cross(points - ostium.centre, ostium.normal), axis=1)
    is_short = length_mm < _MIN_VEIN_LENGTH_MM
    return (
        is_short
        & (heights > _TIP_POSITION * length_mm)
        & (heights < _MIN_VEIN_LENGTH_MM)
        & (radii < ostium.diameter / 2)
    )


def _describe_opening(opening: Section, part_points: np.ndarray, centroid: np.ndarray) -> TrainingOpening:
    heights = opening.compute_heights(part_points)
    slab = part_points[np.abs(heights - _TIP_POSITION * heights.max(initial=0)) < _TIP_SLAB_MM / 2]
    tip = slab.mean(0) if len(slab) else opening.centre
    return TrainingOpening(
        centre=(opening.centre - centroid).tolist(),
        normal=opening.normal.tolist(),
        radius_mm=float(opening.diameter / 2),
        tip=(tip - centroid).tolist(),
        tip_radius_mm=float(np.sqrt(len(slab) / _TIP_SLAB_MM / np.pi)),
    )
