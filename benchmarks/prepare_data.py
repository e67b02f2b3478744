"""Build the directory LASHAPE_DATA from the public scans: python -m benchmarks.prepare_data COHORT IMAGES MASKS

COHORT is lge or ssfp. IMAGES and MASKS are path patterns with `{case}` for the case ID; see benchmarks/README.md.
The sources' headers are missing or wrong, and copies differ in cropping and orientation. Each mask is therefore tried
in all 48 axis permutations and flips, until its checksum matches the one in labels/<cohort>/grids.csv.
"""

import itertools
import shutil
import sys
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from benchmarks.cohorts import get_data_directory, read_csv_rows
from lashape.anatomy.ostia import Landmark, Ostia
from lashape.anatomy.parts import VEINS
from lashape.geometry.occupancy import compute_bounding_box
from lashape.io.ostia import write_ostia

LABELS_DIRECTORY = Path(__file__).parent / "labels"


def compute_mask_checksum(inside: np.ndarray) -> str:
    """Compute the CRC-32 of an (i, j, k) mask within its bounding box, which is independent of cropping."""
    box = inside[compute_bounding_box(inside)]
    return f"{zlib.crc32(np.packbits(box).tobytes() + repr(box.shape).encode()):08x}"


def reorient_to_recorded_grid(
    image: np.ndarray, mask: np.ndarray, grid: dict[str, str]
) -> tuple[sitk.Image, sitk.Image]:
    """Convert a case's 3D `image` and `mask`, in any axis order, to the `grid` of its row in grids.csv."""
    for order in itertools.permutations(range(3)):
        for steps in itertools.product((1, -1), repeat=3):
            directions = tuple(slice(None, None, step) for step in steps)
            inside = mask.transpose(order)[directions] > 0
            if compute_mask_checksum(inside) == grid["mask_checksum"]:
                first = np.array([side.start for side in compute_bounding_box(inside)]) - _parse_numbers(
                    grid["mask_start"], int
                )
                reoriented = image.transpose(order)[directions]
                return _crop_to_grid(reoriented, first, grid), _crop_to_grid(inside.astype(np.uint8), first, grid)
    raise SystemExit(f"{grid['case']}: this is not the mask that the labels were made on.")


def prepare_cohort(cohort: str, images: str, masks: str) -> None:
    """Write the images, masks and ostia of `cohort`, given the path patterns of its `images` and `masks`."""
    cohort_directory = get_data_directory() / cohort
    for kind in ("images", "masks"):
        (cohort_directory / kind).mkdir(parents=True, exist_ok=True)
    for table in (LABELS_DIRECTORY / cohort).glob("*.csv"):
        shutil.copyfile(table, cohort_directory / table.name)
    confident_rows = [
        row
        for row in read_csv_rows(cohort_directory / "ostia.csv")
        if row["confidence"] == "high" and row["structure"] in VEINS
    ]
    for grid in read_csv_rows(cohort_directory / "grids.csv"):
        case = grid["case"]
        arrays = [sitk.GetArrayFromImage(sitk.ReadImage(pattern.format(case=case))) for pattern in (images, masks)]
        for kind, volume in zip(("images", "masks"), reorient_to_recorded_grid(*arrays, grid), strict=True):
            sitk.WriteImage(volume, cohort_directory / kind / f"{case}.nrrd", useCompression=True)
        positions = {
            row["structure"]: [float(row[axis]) for axis in "xyz"] for row in confident_rows if row["case"] == case
        }
        landmarks = {vein: Landmark(np.array(position)) for vein, position in positions.items()}
        write_ostia(cohort_directory / "ostia" / f"{case}.mrk.json", Ostia(landmarks))


def _crop_to_grid(voxels: np.ndarray, first: np.ndarray, grid: dict[str, str]) -> sitk.Image:
    """Crop `voxels` to the recorded size from the index `first`, padding with zeros where the source ends."""
    size = _parse_numbers(grid["size"], int)
    before = np.maximum(-first, 0)
    padded = np.pad(voxels, np.column_stack([before, np.maximum(first + size - voxels.shape, 0)]))
    box = tuple(slice(start, start + count) for start, count in zip(first + before, size, strict=True))
    volume = sitk.GetImageFromArray(np.ascontiguousarray(padded[box].T))
    volume.SetSpacing(_parse_numbers(grid["spacing_mm"], float).tolist())
    volume.SetOrigin(_parse_numbers(grid["origin_mm"], float).tolist())
    return volume


def _parse_numbers(text: str, number_type: type) -> np.ndarray:
    return np.array([number_type(token) for token in text.split()])


if __name__ == "__main__":
    prepare_cohort(*sys.argv[1:])
