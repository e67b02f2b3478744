"""Segmentation accuracy on the held-out scans: python -m benchmarks.segmentation_accuracy [PART ...]

The parts are seeded, seedless, altered, wrong_headers and ct.
"""

import time
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import lashape
from benchmarks.cohorts import CT_SEED, HELD_OUT_COUNTS, ScanCase, get_data_directory, load_cases, write_large_ct
from benchmarks.harness import compute_dice, copy_held_out_labels, list_held_out_cases, print_score, run_parts
from benchmarks.labelled_ct import compute_recall, count_bridge_voxels
from lashape.anatomy.detection import detect_anatomy
from lashape.anatomy.parts import APPENDAGE, VEINS
from lashape.anatomy.regions import RegionVolume
from lashape.anatomy.sections import Section
from lashape.errors import InputError
from lashape.geometry.occupancy import OccupancyVolume
from lashape.io.images import read_image, write_mask
from lashape.io.shapes import read_shape
from lashape.segmentation.segmenter import segment_atrium

# The length of vein that a model keeps.
_VEIN_LENGTH_MM = 10.0
# Margin around the atrium of the tightest crop.
_CROP_MARGIN_MM = 5.0
# The slower parts use every n-th held-out scan.
_CASE_STRIDE = 3
# Header errors, as the matrices that they apply to the anatomy.
_WRONG_HEADERS = {
    **{
        f"{degrees}° about {axis}": Rotation.from_euler(axis, degrees, degrees=True).as_matrix()
        for axis, degrees in (("z", 45), ("z", 90), ("z", -90), ("z", 180), ("x", 90), ("y", -90))
    },
    "left-right flip": np.diag([-1.0, 1.0, 1.0]),
    "y and z swapped": np.eye(3)[[0, 2, 1]],
}
_CT_SCANS = ("other/ct_angiogram.nii.gz", "ct/angiogram_cardio.nrrd", "ct/weak_contrast.nrrd", "ct/no_contrast.nrrd")
_WEAK_CONTRAST_APPENDAGE_LABEL = 3


@cache
def segment_from_seed(case: ScanCase) -> sitk.Image:
    """Segment `case` from its off-centre seed."""
    return segment_atrium(read_image(case.get_path("images")), np.array(case.seed)).mask


def transform_header(image: sitk.Image, linear: np.ndarray) -> sitk.Image:
    """Return `image` with a header that applies the (3, 3) matrix `linear` to its anatomy."""
    transformed = sitk.Image(image)
    transformed.SetOrigin((linear @ image.GetOrigin()).tolist())
    transformed.SetDirection((linear @ np.reshape(image.GetDirection(), (3, 3))).ravel().tolist())
    return transformed


def rescale_to_signed_range(image: sitk.Image) -> sitk.Image:
    """Return `image` stretched over the whole range of int16."""
    return sitk.Cast(sitk.RescaleIntensity(sitk.Cast(image, sitk.sitkFloat32), -32768, 32767), sitk.sitkInt16)


def seeded(scratch_directory: Path) -> None:
    """From each scan's off-centre seed: Dice, the ostia detected on our masks, vein lengths and appendage recall."""
    for cohort in HELD_OUT_COUNTS:
        mask_directory = scratch_directory / f"segmented {cohort}"
        mask_directory.mkdir()
        for case in list_held_out_cases(cohort):
            write_mask(mask_directory / f"{case.name}.nrrd", segment_from_seed(case))
        reference_directory = copy_held_out_labels(scratch_directory, cohort)
        print_score(cohort, "masks", mask_directory, reference_directory)
        lashape.landmarks(mask_directory, output=scratch_directory / f"ostia {cohort}", jobs=1)
        print_score(f"{cohort}, on our masks", "landmarks", scratch_directory / f"ostia {cohort}", reference_directory)
        _report_veins_and_appendage(cohort)


def seedless(scratch_directory: Path) -> None:
    """Without a seed: the held-out scans, the whole chests, a large CT, and their parts that hold no atrium."""
    for cohort in HELD_OUT_COUNTS:
        changes = []
        for case in list_held_out_cases(cohort):
            reference, image = read_image(case.get_path("masks")), read_image(case.get_path("images"))
            changes.append(
                compute_dice(segment_atrium(image).mask, reference) - compute_dice(segment_from_seed(case), reference)
            )
        print(f"{cohort}: Dice changes by {np.mean(changes):+.4f}, and by {np.abs(changes).max():.4f} at most")

    for path in sorted((get_data_directory() / "uncropped").rglob("*.nrrd")):
        case = next(case for case in load_cases() if case.name == path.stem)
        image, reference = read_image(path), read_image(case.get_path("masks"))
        _report_search(f"{case.name} ({'held out' if case.is_held_out else 'a training scan'})", image, reference)
        _report_search(f"{case.name} below the atrium", _crop_below(image, read_shape(reference)), reference)

    large_ct = read_image(write_large_ct(scratch_directory / "ct.nrrd"))
    from_seed = segment_atrium(large_ct, np.array(CT_SEED)).mask
    _report_search("large CT, against its seeded mask", large_ct, from_seed)
    _report_search("large CT below the atrium", _crop_below(large_ct, read_shape(from_seed)), from_seed)


def altered(scratch_directory: Path) -> None:
    """The same scans from another seed or stored differently, against the first result."""
    rng = np.random.default_rng(0)
    scores: dict[str, list[float]] = {}
    for case in list_held_out_cases()[::_CASE_STRIDE]:
        image, seed = read_image(case.get_path("images")), np.array(case.seed)
        occupancy = read_shape(case.get_path("masks"))
        points = occupancy.interior_points
        cropped = _crop_to_box(image, points.min(0) - _CROP_MARGIN_MM, points.max(0) + _CROP_MARGIN_MM)
        masks = {
            "another seed": segment_atrium(image, rng.choice(points[occupancy(points) > 0.999])).mask,
            "signed range": segment_atrium(rescale_to_signed_range(image), seed).mask,
            "padded": segment_atrium(sitk.ConstantPad(image, (90, 20, 30), (10, 70, 0)), seed).mask,
            "cropped": segment_atrium(cropped, seed).mask,
        }
        for name, mask in masks.items():
            scores.setdefault(name, []).append(compute_dice(mask, segment_from_seed(case)))
    for name, values in scores.items():
        print(f"{name}, {len(values)} scans: mean Dice {np.mean(values):.3f}, worst {min(values):.3f}")


def wrong_headers(scratch_directory: Path) -> None:
    """How often a scan with a rotated or mirrored header is refused, and the Dice of those that are not."""
    cases = list_held_out_cases()[:: 2 * _CASE_STRIDE]
    for name, linear in _WRONG_HEADERS.items():
        accepted = []
        for case in cases:
            image, reference = (
                transform_header(read_image(case.get_path(kind)), linear) for kind in ("images", "masks")
            )
            try:
                accepted.append(round(compute_dice(segment_atrium(image, linear @ case.seed).mask, reference), 3))
            except InputError:
                continue
        print(f"{name}: {len(cases) - len(accepted)} of {len(cases)} refused; Dice of the others {accepted}")


def ct(scratch_directory: Path) -> None:
    """The public CTs, without a seed: contacts between appendage and LSPV, and recall of the labelled appendage."""
    for name in _CT_SCANS:
        path = get_data_directory() / name
        try:
            mask = segment_atrium(read_image(path)).mask
        except InputError as error:
            print(f"{name}: refused with {error.code}")
            continue
        print(f"{name}: {count_bridge_voxels(mask)} appendage voxels touch the LSPV")
        if path.stem == "weak_contrast":
            appendage = read_image(path.with_stem("weak_contrast_labels")) == _WEAK_CONTRAST_APPENDAGE_LABEL
            print(f"{name}: appendage recall {compute_recall(mask, appendage):.0%}")


def _report_veins_and_appendage(cohort: str) -> None:
    """Measure each mask's veins from its own ostia, as a model trims them, and ours from the experts' ostia too."""
    lengths: dict[str, list[float]] = {"ours": [], "ours, from the experts' ostia": [], "the experts'": []}
    recalls = []
    for case in list_held_out_cases(cohort):
        reference, predicted = read_shape(case.get_path("masks")), read_shape(segment_from_seed(case))
        openings = detect_anatomy(reference).openings
        lengths["ours"] += _measure_vein_lengths(predicted, detect_anatomy(predicted).openings)
        lengths["ours, from the experts' ostia"] += _measure_vein_lengths(predicted, openings)
        lengths["the experts'"] += _measure_vein_lengths(reference, openings)
        if APPENDAGE in openings:
            appendage_points = RegionVolume.from_openings(reference, openings).get_region_points(APPENDAGE)
            recalls.append(np.mean(predicted(appendage_points) > 0.5))
    for name, values in lengths.items():
        long_count = np.sum(np.array(values) >= _VEIN_LENGTH_MM)
        print(f"{cohort}, {name}: {long_count} of {len(values)} veins reach {_VEIN_LENGTH_MM:.0f} mm")
    print(f"{cohort}: appendage recall {np.mean(recalls):.0%} over {len(recalls)} scans")


def _measure_vein_lengths(occupancy: OccupancyVolume, openings: dict[str, Section]) -> list[float]:
    regions = RegionVolume.from_openings(occupancy, openings)
    names = [name for name in VEINS if name in openings]
    return [openings[name].compute_heights(regions.get_region_points(name)).max(initial=0) for name in names]


def _report_search(name: str, image: sitk.Image, reference: sitk.Image) -> None:
    start = time.process_time()
    try:
        mask = segment_atrium(image).mask
    except InputError as error:
        print(f"{name}: {error.code} after {time.process_time() - start:.1f} s")
    else:
        print(f"{name}: found in {time.process_time() - start:.1f} s, with Dice {compute_dice(mask, reference):.3f}")


def _crop_to_box(image: sitk.Image, low: np.ndarray, high: np.ndarray) -> sitk.Image:
    """Crop an image whose axes lie along the patient's to the box between two LPS corners."""
    ends = np.sort([image.TransformPhysicalPointToIndex(corner.tolist()) for corner in (low, high)], axis=0)
    return image[tuple(slice(max(int(first), 0), int(last) + 1) for first, last in ends.T)]


def _crop_below(image: sitk.Image, atrium: OccupancyVolume) -> sitk.Image:
    unbounded_mm = 1000
    high = atrium.centroid + unbounded_mm
    high[2] = atrium.interior_points[:, 2].min()
    return _crop_to_box(image, atrium.centroid - unbounded_mm, high)


if __name__ == "__main__":
    run_parts(seeded, seedless, altered, wrong_headers, ct)
