"""Rasterisation of the planar contours of a DICOM RT Structure Set (PS3.3, C.8.8.6).

The grid is derived from the contours, so the result is the same with or without the source scan.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import SimpleITK as sitk

from lashape.io.dicom.scanline import fill_outlines
from lashape.io.dicom.segmentations import make_label_image
from lashape.io.dicom.sources import DicomFile, open_dicom_files, translate_dicom_errors
from lashape.io.dicom.volumes import DicomVolume
from lashape.io.grids import check_voxel_count
from lashape.io.paths import make_file_error

# In-plane resolution, comparable to the pixels of a cardiac CT.
_PIXEL_SIZE_MM = 0.5
# Contour coordinates are commonly rounded to 0.1 mm, and slices are at least 0.25 mm apart.
_PLANE_TOLERANCE_MM = 0.12
# A longer gap between contoured planes, as a multiple of their median distance, separates two parts of a structure.
_MAX_INTERPOLATED_GAP = 3.1
_CLOSED_CONTOUR_TYPES = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")


def read_rtstruct(file: DicomFile, names_by_number: Mapping[int, str], volume: DicomVolume | None) -> sitk.Image:
    """Rasterise ROIs of a structure set as a label map. A contour inside another is a hole.

    Args:
        file: The RTSTRUCT.
        names_by_number: The ROIs to read. They get the values 1 to n, and later ones overwrite earlier ones.
        volume: The source scan, if known.
    """
    contours_by_roi = _read_contours(file, list(names_by_number))
    all_contours = [contour for contours in contours_by_roi for contour in contours]
    basis = _compute_plane_basis(all_contours) if all_contours else np.eye(3)
    planes_by_roi = [_group_by_plane(file, [contour @ basis for contour in contours]) for contours in contours_by_roi]
    gaps_mm = np.concatenate([[], *(np.diff(list(planes)) for planes in planes_by_roi)])
    if not len(gaps_mm):
        raise make_file_error(
            file,
            "dicom.no_contours",
            "The structure ({segment_names}) has closed contours on fewer than two slices.",
            action="Contour the whole atrium, or select another structure with {option.segments}.",
            segment_names=list(names_by_number.values()),
        )

    points = np.vstack(all_contours) @ basis
    extents_mm = np.ptp(points, axis=0)
    # The slice spacing is the smallest common distance between planes, adjusted to span the contours exactly.
    nominal_spacing_mm = gaps_mm[gaps_mm < 1.5 * np.percentile(gaps_mm, 10)].mean()
    step_count = round(extents_mm[2] / nominal_spacing_mm)
    spacing = np.array([_PIXEL_SIZE_MM, _PIXEL_SIZE_MM, extents_mm[2] / step_count])
    origin = points.min(axis=0) - (1.5 * _PIXEL_SIZE_MM, 1.5 * _PIXEL_SIZE_MM, 0)
    column_count, row_count = (np.ceil(extents_mm[:2] / _PIXEL_SIZE_MM).astype(int) + 4).tolist()
    check_voxel_count(str(file), row_count * column_count * (step_count + 1))

    labels = np.zeros((step_count + 1, row_count, column_count), np.min_scalar_type(len(names_by_number)))
    slice_offsets_mm = origin[2] + spacing[2] * np.arange(len(labels))
    for value, planes in enumerate(planes_by_roi, start=1):
        for contours, in_slab in zip(planes.values(), _assign_slices(list(planes), slice_offsets_mm), strict=True):
            outlines = [(contour[:, :2] - origin[:2]) / _PIXEL_SIZE_MM for contour in contours]
            ends = np.vstack([np.roll(outline, 1, axis=0) for outline in outlines])
            is_inside = fill_outlines(np.vstack(outlines), ends, (row_count, column_count))
            for index in np.flatnonzero(in_slab):
                labels[index, is_inside] = value
    return make_label_image(labels, basis @ origin, basis * spacing, list(names_by_number.values()), volume)


def _read_contours(file: DicomFile, roi_numbers: list[int]) -> list[list[np.ndarray]]:
    """Read the closed contours of each ROI as (n, 3) arrays in LPS mm."""
    contours = defaultdict(list)
    for _, stream in open_dicom_files([file]):
        with translate_dicom_errors(file) as pydicom:
            dataset = pydicom.dcmread(stream, force=True)
            # pydicom reads a truncated file as far as it goes, so the sequence's declared length is checked.
            raw = dataset.get_item("ROIContourSequence")
            if raw.is_raw and len(raw.value) < raw.length:
                raise EOFError
            for roi in dataset.ROIContourSequence:
                items = (roi.get("ContourSequence") or []) if roi.ReferencedROINumber in roi_numbers else []
                for item in items:
                    points = np.asarray_chkfinite(item.ContourData, float).reshape(-1, 3)
                    if item.ContourGeometricType in _CLOSED_CONTOUR_TYPES and len(points) >= 3:
                        contours[int(roi.ReferencedROINumber)].append(points)
    return [contours[number] for number in roi_numbers]


def _compute_plane_basis(contours: list[np.ndarray]) -> np.ndarray:
    """Compute a (3, 3) rotation whose last column is the normal of `contours`: the identity for axial ones."""
    centred = np.vstack([contour - contour.mean(axis=0) for contour in contours])
    normal = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    normal *= np.sign(normal[np.abs(normal).argmax()])
    reference = np.eye(3)[(np.abs(normal).argmax() + 1) % 3]
    first_axis = reference - (reference @ normal) * normal
    first_axis /= np.linalg.norm(first_axis)
    return np.column_stack([first_axis, np.cross(normal, first_axis), normal])


def _group_by_plane(file: DicomFile, contours: list[np.ndarray]) -> dict[float, list[np.ndarray]]:
    """Group (n, 3) `contours`, given in the plane basis, by their ascending offset along the normal."""
    if any(np.ptp(contour[:, 2]) > 2 * _PLANE_TOLERANCE_MM for contour in contours):
        raise make_file_error(
            file,
            "dicom.irregular_segmentation",
            "The contours of the structure set do not lie in parallel planes.",
            action="Import it in Slicer, and export it as a label map.",
        )
    planes: dict[float, list[np.ndarray]] = {}
    plane_offset_mm = -np.inf
    for contour in sorted(contours, key=lambda contour: contour[:, 2].mean()):
        if contour[:, 2].mean() - plane_offset_mm > _PLANE_TOLERANCE_MM:
            plane_offset_mm = float(contour[:, 2].mean())
        planes.setdefault(plane_offset_mm, []).append(contour)
    return planes


def _assign_slices(plane_offsets_mm: list[float], slice_offsets_mm: np.ndarray) -> np.ndarray:
    """Return which slices each contoured plane fills, as a boolean (planes, slices) array.

    A plane extends halfway to its neighbours, so contours drawn on every other slice give a contiguous structure.
    """
    planes = np.array(plane_offsets_mm)
    half_step_mm = (slice_offsets_mm[1] - slice_offsets_mm[0]) / 2
    gaps_mm = np.diff(planes)
    max_gap_mm = _MAX_INTERPOLATED_GAP * np.median(gaps_mm) if len(gaps_mm) else 0
    half_gaps_mm = np.r_[half_step_mm, np.where(gaps_mm <= max_gap_mm, gaps_mm / 2, half_step_mm), half_step_mm]
    # The shift assigns a slice that lies exactly between two planes to one of them, despite rounding.
    distances_mm = slice_offsets_mm + half_step_mm / 100 - planes[:, None]
    return (distances_mm >= -half_gaps_mm[: len(planes), None]) & (
        distances_mm < half_gaps_mm[1 : len(planes) + 1, None]
    )
