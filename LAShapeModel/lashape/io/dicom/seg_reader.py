"""Reading of binary, fractional and label map DICOM SEG objects (PS3.3, A.51).

It needs only pydicom, because Slicer 5.10 does not bundle highdicom.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import SimpleITK as sitk

from lashape.io.dicom.frames import (
    DicomFrame,
    compute_slice_normal,
    compute_slice_offsets,
    extract_attributes,
    extract_frames,
)
from lashape.io.dicom.grouping import POSITION_TOLERANCE_MM
from lashape.io.dicom.pixels import iterate_frame_pixels
from lashape.io.dicom.segmentations import make_label_image
from lashape.io.dicom.sources import DicomFile, open_dicom_files, translate_dicom_errors
from lashape.io.dicom.volumes import DicomVolume
from lashape.io.grids import check_voxel_count
from lashape.io.paths import make_file_error

# Largest distance of a frame from its grid position, in voxels along any axis.
_MAX_GRID_ERROR = 0.5


def read_seg(file: DicomFile, names_by_number: Mapping[int, str], volume: DicomVolume | None) -> sitk.Image:
    """Read segments of a SEG as a label map. A fractional segment is thresholded at half of its maximum value.

    Args:
        file: The SEG.
        names_by_number: The segments to read. They get the values 1 to n, and later ones overwrite earlier ones.
        volume: The source scan, if known.
    """
    for _, stream in open_dicom_files([file]):
        with translate_dicom_errors(file) as pydicom:
            dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
            frames = extract_frames(file, dataset, extract_attributes(dataset, {}), {})
            is_label_map = dataset.get("SegmentationType") == "LABELMAP"
            is_fractional = dataset.get("SegmentationType") == "FRACTIONAL"
            threshold = float(dataset.get("MaximumFractionalValue") or 255) / 2 if is_fractional else 0
            numbers = [int(frame.get_text("ReferencedSegmentNumber") or 1) for frame in frames]
    if not frames:
        raise make_file_error(
            file,
            "dicom.no_geometry",
            "The SEG has no positions in the patient coordinate system.",
            action="Export a segmentation of a 3D CT or MR series.",
        )
    row_count, column_count = frames[0].shape
    check_voxel_count(str(file), row_count * column_count * len(frames))
    origin, axes, slice_indices = _fit_slice_grid(file, frames)
    slice_count = int(slice_indices.max()) + 1
    check_voxel_count(str(file), row_count * column_count * slice_count)

    labels = np.zeros((slice_count, row_count, column_count), np.min_scalar_type(len(names_by_number)))
    values_by_number = {number: value for value, number in enumerate(names_by_number, start=1)}
    selected = [index for index, number in enumerate(numbers) if is_label_map or number in values_by_number]
    for index, pixels in iterate_frame_pixels([frames[index] for index in selected]):
        label_slice = labels[slice_indices[selected[index]]]
        if is_label_map:
            for number, value in values_by_number.items():
                label_slice[pixels == number] = value
        else:
            label_slice[pixels > threshold] = values_by_number[numbers[selected[index]]]
    return make_label_image(labels, origin, axes, list(names_by_number.values()), volume)


def _fit_slice_grid(file: DicomFile, frames: Sequence[DicomFrame]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (3,) origin, the (3, 3) axes and each frame's (n,) slice index. Empty slices can be absent."""
    positions = np.array([frame.position for frame in frames])
    offsets_mm = compute_slice_offsets(frames)
    origin, end = positions[offsets_mm.argmin()], positions[offsets_mm.argmax()]
    gaps_mm = np.diff(np.sort(offsets_mm))
    gaps_mm = gaps_mm[gaps_mm > POSITION_TOLERANCE_MM]
    if len(gaps_mm):
        # Counting steps gap by gap keeps the rounding of stored positions from accumulating.
        slice_step = (end - origin) / np.maximum(np.round(gaps_mm / np.median(gaps_mm)), 1).sum()
    else:
        thickness_mm = float(frames[0].get_text("SpacingBetweenSlices", "SliceThickness") or 1)
        slice_step = thickness_mm * compute_slice_normal(frames[0])
    axes = np.column_stack([*np.reshape(frames[0].pixel_steps, (2, 3)), slice_step])
    indices = np.linalg.solve(axes, (positions - origin).T).T
    slice_indices = indices[:, 2].round().astype(int)
    is_parallel = np.allclose([frame.pixel_steps for frame in frames], frames[0].pixel_steps, atol=1e-3)
    is_regular = len(np.unique(slice_indices)) == len(gaps_mm) + 1 and np.abs(indices[:, :2]).max() < _MAX_GRID_ERROR
    if not is_parallel or not is_regular:
        raise make_file_error(
            file,
            "dicom.irregular_segmentation",
            "The frames of the SEG do not lie on one regular grid.",
            action="Import it in Slicer, and export it as a label map.",
        )
    return origin, axes, slice_indices
