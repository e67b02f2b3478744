"""Writing of the atrium as a binary DICOM SEG that references its source series.

A SEG belongs to the patient's study, so it is the only output that carries the patient attributes of the source.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

import lashape
from lashape.anatomy.parts import APPENDAGE, COLOURS_BY_REGION, MIDDLE_VEIN, REGIONS, TUBULAR_REGIONS
from lashape.errors import InputError
from lashape.geometry.mesh import Mesh
from lashape.geometry.voxelization import cap_holes
from lashape.io.dicom.frames import DicomFrame, compute_slice_normal
from lashape.io.dicom.scanline import fill_outlines
from lashape.io.dicom.series import list_dicom_contents
from lashape.io.dicom.sources import is_dicom_source, open_dicom_files, translate_dicom_errors
from lashape.io.dicom.volumes import DicomVolume
from lashape.io.file_types import make_file_type_error
from lashape.io.paths import make_file_error, require_file
from lashape.runtime.atomic import PathLike, replace_atomically
from lashape.runtime.packages import require_packages

# The segment label, SNOMED CT code and code meaning of each region.
_SEGMENT_CONCEPTS = {
    "body": ("Left atrium", "82471001", "Left atrium"),
    "RSPV": ("RSPV", "8629005", "Superior right pulmonary vein"),
    "RIPV": ("RIPV", "113273001", "Inferior right pulmonary vein"),
    "LSPV": ("LSPV", "43863001", "Superior left pulmonary vein"),
    "LIPV": ("LIPV", "51249003", "Inferior left pulmonary vein"),
    APPENDAGE: ("Left atrial appendage", "33626005", "Left auricular appendage"),
    MIDDLE_VEIN: ("RMPV", "122972007", "Pulmonary vein"),
}
# Type 2 attributes that a SEG copies from its source. They can be empty, and anonymisers often remove them.
_COPIED_KEYWORDS = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
)
# The attributes by which a SEG references its source.
_REQUIRED_KEYWORDS = ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
# Added to the source's series number, so that a viewer lists the SEG after the scanner's own series.
_SERIES_NUMBER_OFFSET = 9000
# If less than this fraction of the atrium's volume lies in the scan, the atrium comes from another scan.
_MIN_COVERED_FRACTION = 0.8


@dataclass(frozen=True, eq=False)
class _SliceGrid:
    """`axes` (3, 3) has the column step, the row step and the unit normal as columns, and `origins` is (slices, 3)."""

    axes: np.ndarray
    origins: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def from_frames(cls, frames: Sequence[DicomFrame]) -> "_SliceGrid":
        axes = np.column_stack([*np.reshape(frames[0].pixel_steps, (2, 3)), compute_slice_normal(frames[0])])
        return cls(axes, np.array([frame.position for frame in frames]), frames[0].shape)

    @property
    def voxel_volume_mm3(self) -> float:
        mean_step = (self.origins[-1] - self.origins[0]) / (len(self.origins) - 1)
        return float(abs(np.linalg.det(np.column_stack([self.axes[:, :2], mean_step]))))


def check_seg_source(source: object) -> Path:
    """Return `source` as a path. Raises `InputError` unless it is DICOM data and highdicom is installed."""
    require_packages("highdicom")
    if not isinstance(source, str | Path):
        raise InputError(
            "dicom.source_required",
            "A DICOM SEG references the scan that it was made from.",
            action="Set {option.image} to the path of that scan's DICOM data.",
        )
    if not is_dicom_source(Path(source)):
        require_file(Path(source))
        raise make_file_type_error(
            Path(source), "the DICOM scan that the SEG references", "Select its DICOM directory."
        )
    return Path(source)


def write_atrium_seg(
    path: PathLike, surface: Mesh, regions: np.ndarray, source: PathLike, series: str | None = None
) -> None:
    """Write the body, each vein and the appendage as segments on the slices of a scan.

    Args:
        path: The output file.
        surface: The closed endocardial surface with N vertices, in the scan's LPS mm.
        regions: (N,) indices into `REGIONS`.
        source: The scan's DICOM directory, zip archive, DICOMDIR or file.
        series: Selects the scan if `source` has several.
    """
    volume = _select_source_volume(source, series)
    grid = _SliceGrid.from_frames(volume.frames)
    is_inside = _rasterize_surface(surface, grid)
    _check_coverage(volume, np.count_nonzero(is_inside) * grid.voxel_volume_mm3, abs(surface.volume))
    labels = is_inside.view(np.uint8).copy()
    region_names = ["body"]
    for name in TUBULAR_REGIONS:
        in_region = (regions[surface.triangles] == REGIONS.index(name)).sum(axis=1) >= 2
        if (
            in_region.any()
            and (voxels := _rasterize_surface(surface.extract_triangles(in_region), grid) & is_inside).any()
        ):
            region_names.append(name)
            labels[voxels] = len(region_names)
    _write_seg(Path(path), labels, region_names, volume)


def write_mask_seg(path: PathLike, mask: sitk.Image, source: PathLike, series: str | None = None) -> None:
    """Write the non-zero voxels of `mask`, on any grid, as one segment. Otherwise like `write_atrium_seg`."""
    volume = _select_source_volume(source, series)
    grid = _SliceGrid.from_frames(volume.frames)
    foreground = mask != 0
    spacing = np.linalg.norm(grid.axes, axis=0)
    geometry = {"outputSpacing": spacing.tolist(), "outputDirection": (grid.axes / spacing).ravel().tolist()}
    # Resampling slice by slice follows a tilted gantry and irregular slab spacing.
    slices = [
        sitk.Resample(
            foreground, (*grid.shape[::-1], 1), interpolator=sitk.sitkNearestNeighbor, outputOrigin=origin, **geometry
        )
        for origin in grid.origins.tolist()
    ]
    labels = np.concatenate([sitk.GetArrayViewFromImage(image) for image in slices])
    mask_volume_mm3 = np.count_nonzero(sitk.GetArrayViewFromImage(foreground)) * np.prod(mask.GetSpacing())
    _check_coverage(volume, np.count_nonzero(labels) * grid.voxel_volume_mm3, mask_volume_mm3)
    _write_seg(Path(path), labels, ["body"], volume)


def _select_source_volume(source: PathLike, series: str | None) -> DicomVolume:
    volume = list_dicom_contents(check_seg_source(source)).select_volume(series)
    volume.check_slices()
    return volume


def _check_coverage(volume: DicomVolume, covered_mm3: float, total_mm3: float) -> None:
    if covered_mm3 <= _MIN_COVERED_FRACTION * total_mm3:
        raise make_file_error(
            volume.source,
            "dicom.atrium_outside_scan",
            "Only {covered_ml:.0f} of the atrium's {total_ml:.0f} mL lie in this scan.",
            action="Select the scan that the atrium was segmented from.",
            covered_ml=covered_mm3 / 1000,
            total_ml=total_mm3 / 1000,
        )


def _rasterize_surface(surface: Mesh, grid: _SliceGrid) -> np.ndarray:
    """Return the boolean (slices, rows, columns) pixel centres inside `surface`, whose holes are capped."""
    surface = cap_holes(surface)
    to_grid = np.linalg.inv(grid.axes).T
    corners = (surface.points @ to_grid)[surface.triangles]
    min_offsets, max_offsets = corners[..., 2].min(axis=1), corners[..., 2].max(axis=1)
    is_inside = np.zeros((len(grid.origins), *grid.shape), bool)
    for index, origin in enumerate(grid.origins @ to_grid):
        starts = corners[(min_offsets <= origin[2]) & (max_offsets > origin[2])] - origin
        if len(starts):
            ends = np.roll(starts, 1, axis=1)
            is_crossing = (starts[..., 2] > 0) != (ends[..., 2] > 0)  # Two edges of each triangle.
            start, end = starts[is_crossing], ends[is_crossing]
            # This form is symmetric, so the two triangles at an edge get exactly the same point.
            points = (start[:, :2] * end[:, 2:] - end[:, :2] * start[:, 2:]) / (end[:, 2:] - start[:, 2:])
            is_inside[index] = fill_outlines(points[0::2], points[1::2], grid.shape)
    return is_inside


def _read_source_headers(volume: DicomVolume) -> list[Any]:
    """Read the pydicom header of each distinct file of `volume`, in slice order."""
    headers = []
    for file, stream in open_dicom_files(dict.fromkeys(frame.file for frame in volume.frames)):
        with translate_dicom_errors(file) as pydicom:
            header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
        if missing_keywords := [keyword for keyword in _REQUIRED_KEYWORDS if not header.get(keyword)]:
            raise make_file_error(
                file,
                "dicom.missing_identifiers",
                "The scan lacks {keywords}, which a SEG needs to reference it.",
                action="Export the scan with its UIDs.",
                keywords=missing_keywords,
            )
        header.update({keyword: "" for keyword in _COPIED_KEYWORDS if keyword not in header})
        header.SliceThickness = header.get("SliceThickness") or 1
        if per_frame_groups := header.get("PerFrameFunctionalGroupsSequence"):
            # highdicom expects these groups to be shared, whereas Philips repeats them in every frame.
            shared = (header.get("SharedFunctionalGroupsSequence") or [pydicom.Dataset()])[0]
            frame_groups = per_frame_groups[volume.frames[0].index]
            for keyword in ("PixelMeasuresSequence", "PlaneOrientationSequence"):
                if keyword in frame_groups:
                    shared[keyword] = frame_groups[keyword]
            header.SharedFunctionalGroupsSequence = [shared]
            # It also rejects repeated positions, so it is given this volume's frames only.
            header.PerFrameFunctionalGroupsSequence = [per_frame_groups[frame.index] for frame in volume.frames]
            header.NumberOfFrames = len(volume.frames)
        headers.append(header)
    if len({header.SeriesInstanceUID for header in headers}) > 1:
        raise make_file_error(
            volume.source,
            "dicom.inconsistent_series_uids",
            "Each slice has its own series UID, so there is no series for a SEG to reference.",
            action="Export the scan with its original UIDs, or write the mask as NRRD.",
        )
    return headers


@contextmanager
def _translate_highdicom_errors(source: Path) -> Iterator[None]:
    """Report a source that highdicom rejects. Its warnings are dropped, because they quote the patient's name."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (ValueError, AttributeError, KeyError, TypeError) as error:
        raise make_file_error(
            source,
            "dicom.unsupported_seg_source",
            "A SEG cannot be derived from this scan ({reason}).",
            action="Export the scan as one complete series, or write the mask as NRRD.",
            reason=error,
        ) from None


def _write_seg(path: Path, labels: np.ndarray, region_names: list[str], volume: DicomVolume) -> None:
    """Write (slices, rows, columns) `labels`, in which the value n is the region `region_names[n - 1]`."""
    import highdicom
    from pydicom.sr.coding import Code

    headers = _read_source_headers(volume)
    algorithm = highdicom.AlgorithmIdentificationSequence(
        name="lashape", version=lashape.__version__, family=Code("123110", "DCM", "Artificial Intelligence")
    )
    descriptions = []
    for number, name in enumerate(region_names, start=1):
        label, code, meaning = _SEGMENT_CONCEPTS[name]
        description = highdicom.seg.SegmentDescription(
            segment_number=number,
            segment_label=label,
            segmented_property_category=Code("91723000", "SCT", "Anatomical Structure"),
            segmented_property_type=Code(code, "SCT", meaning),
            algorithm_type="AUTOMATIC",
            algorithm_identification=algorithm,
            display_color=highdicom.color.CIELabColor.from_rgb(*(round(255 * c) for c in COLOURS_BY_REGION[name])),
        )
        descriptions.append(description)
    with _translate_highdicom_errors(volume.source):
        segmentation = highdicom.seg.Segmentation(
            source_images=headers,
            pixel_array=labels,
            segmentation_type="BINARY",
            segment_descriptions=descriptions,
            series_instance_uid=highdicom.UID(),
            series_number=_SERIES_NUMBER_OFFSET + int(volume.series_number or 0) % _SERIES_NUMBER_OFFSET,
            sop_instance_uid=highdicom.UID(),
            instance_number=1,
            manufacturer="LAShapeModel",
            manufacturer_model_name="lashape",
            software_versions=lashape.__version__,
            device_serial_number="0",
            series_description="Left atrium (research use only)",
            content_label="LEFT_ATRIUM",
        )
    for element in segmentation.iterall() if len(headers) == 1 else ():
        if element.keyword == "ReferencedFrameNumber":  # Restore the numbering of the whole multi-frame file.
            element.value = [volume.frames[number - 1].index + 1 for number in np.atleast_1d(element.value).astype(int)]
    with replace_atomically(path) as temporary_path:
        segmentation.save_as(temporary_path)
