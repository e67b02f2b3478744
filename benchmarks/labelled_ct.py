"""Score the segmenter on your own labelled CTs: python -m benchmarks.labelled_ct DIRECTORY [-o scores.csv]

DIRECTORY holds `images/<case>` (an image file or a DICOM directory) and `masks/<case>` (a label image). Each scan is
segmented without a seed. A scan that is refused scores a Dice of 0.
"""

import argparse
import csv
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.spatial import cKDTree

from benchmarks.harness import compute_dice
from lashape.anatomy.detection import detect_anatomy
from lashape.anatomy.parts import APPENDAGE
from lashape.anatomy.regions import RegionVolume
from lashape.errors import InputError
from lashape.io.images import read_image
from lashape.io.paths import split_file_extension
from lashape.io.shapes import read_shape
from lashape.segmentation.segmenter import segment_atrium


@dataclass(frozen=True)
class MaskScores:
    """The agreement of one segmentation with its reference. A score that cannot be computed is NaN.

    Attributes:
        dice: Dice of the whole masks.
        mean_distance_mm: Mean symmetric distance between their surfaces.
        hausdorff_95_mm: 95th percentile of that distance.
        appendage_recall: Fraction of the reference appendage inside the segmentation.
        bridge_voxel_count: The segmentation's 1 mm appendage voxels that touch its LSPV.
        error: The diagnostic code if the scan was refused.
    """

    dice: float = 0.0
    mean_distance_mm: float = np.nan
    hausdorff_95_mm: float = np.nan
    appendage_recall: float = np.nan
    bridge_voxel_count: float = np.nan
    error: str = ""


def count_bridge_voxels(mask: sitk.Image) -> float:
    """Count the 1 mm voxels in which the appendage of `mask` touches its LSPV; NaN if either is not detected."""
    occupancy = read_shape(mask)
    openings = detect_anatomy(occupancy).openings
    if not {APPENDAGE, "LSPV"} <= set(openings):
        return np.nan
    return len(RegionVolume.from_openings(occupancy, openings).find_contact_voxels(APPENDAGE, "LSPV"))


def compute_recall(mask: sitk.Image, part: sitk.Image) -> float:
    """Compute the fraction of the binary image `part` that lies inside `mask`; NaN if `part` is empty."""
    resampled = sitk.Resample(mask, part, interpolator=sitk.sitkNearestNeighbor)
    is_covered = sitk.GetArrayViewFromImage(resampled)[sitk.GetArrayViewFromImage(part) > 0]
    return float(is_covered.mean()) if len(is_covered) else np.nan


def score_mask(mask: sitk.Image, reference: sitk.Image, appendage: sitk.Image | None = None) -> MaskScores:
    """Score `mask` against a binary `reference`, whose appendage is detected unless `appendage` gives it."""
    predicted, expected = read_shape(mask), read_shape(reference)
    one, other = predicted.contour.points, expected.contour.points
    distances = np.concatenate([cKDTree(one).query(other)[0], cKDTree(other).query(one)[0]])
    if appendage is None:
        regions = RegionVolume.from_openings(expected, detect_anatomy(expected).openings)
        points = regions.get_region_points(APPENDAGE)
        recall = float(np.mean(predicted(points) > 0.5)) if len(points) else np.nan
    else:
        recall = compute_recall(mask, appendage)
    return MaskScores(
        compute_dice(mask, reference),
        float(distances.mean()),
        float(np.percentile(distances, 95)),
        recall,
        count_bridge_voxels(mask),
    )


def score_directory(directory: Path, labels: list[int], appendage_label: int | None) -> dict[str, MaskScores]:
    """Segment and score every case in `directory`.

    Args:
        directory: Holds `images` and `masks`.
        labels: The label values that make up the atrium. If it is empty, every non-zero value does.
        appendage_label: The appendage's label value, or None to detect the appendage in each reference.
    """
    images, masks = (_list_cases(directory / name) for name in ("images", "masks"))
    if not images or images.keys() != masks.keys():
        raise SystemExit(
            f"{directory}: images/ and masks/ hold no cases or unpaired ones: {sorted(images.keys() ^ masks.keys())}"
        )
    scores = {}
    for name, image_path in images.items():
        label_image = read_image(masks[name])
        values = sitk.GetArrayViewFromImage(label_image)
        is_atrium = np.isin(values, [*labels, appendage_label or labels[0]]) if labels else values != 0
        reference = sitk.GetImageFromArray(is_atrium.astype(np.uint8))
        reference.CopyInformation(label_image)
        try:
            mask = segment_atrium(read_image(image_path)).mask
        except InputError as error:
            scores[name] = MaskScores(error=error.code)
        else:
            scores[name] = score_mask(mask, reference, label_image == appendage_label if appendage_label else None)
        print(name, scores[name], flush=True)
    return scores


def _list_cases(directory: Path) -> dict[str, Path]:
    return {split_file_extension(path)[0]: path for path in sorted(directory.glob("[!.]*"))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--labels", type=int, nargs="+", default=[], help="label values of the atrium (default: all)")
    parser.add_argument("--appendage-label", type=int, help="label value of the appendage (default: detect it)")
    parser.add_argument("-o", "--output", type=Path, help="CSV file for the scores of each case")
    arguments = parser.parse_args()
    scores = score_directory(arguments.directory, arguments.labels, arguments.appendage_label)
    columns = [field.name for field in fields(MaskScores)]
    print(f"{sum(bool(case.error) for case in scores.values())} of {len(scores)} scans were refused")
    for column in columns[:-1]:
        values = [value for case in scores.values() if np.isfinite(value := getattr(case, column))]
        if values:
            print(f"{column}: mean {np.mean(values):.3f}, from {min(values):.3f} to {max(values):.3f}, n={len(values)}")
    if arguments.output:
        with arguments.output.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, ["case", *columns])
            writer.writeheader()
            writer.writerows({"case": name, **asdict(case)} for name, case in scores.items())


if __name__ == "__main__":
    main()
