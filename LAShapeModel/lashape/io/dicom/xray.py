"""One frame of a classic or enhanced X-ray DICOM file, with the geometry of its C-arm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.datadict import dictionary_description
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from lashape.ablation.carm_geometry import CArm
from lashape.errors import InputError, add_error_source
from lashape.io.dicom.sources import is_dicom_source, translate_dicom_errors
from lashape.io.file_types import ZIP_ARCHIVE, detect_file_type, make_file_type_error
from lashape.io.grids import check_voxel_count
from lashape.io.itk_paths import provide_readable_path
from lashape.io.paths import make_corrupt_file_error, make_file_error, require_file
from lashape.runtime.atomic import PathLike

_NON_PROJECTION_MODALITIES = ("CT", "MR", "PT", "NM", "US", "SEG")
# The functional groups in which an enhanced file stores its geometry (PS3.3, C.8.19.6).
_GEOMETRY_GROUPS = (
    "PositionerPositionSequence",
    "XRayGeometrySequence",
    "FramePixelDataPropertiesSequence",
    "FieldOfViewSequence",
    "PatientOrientationInFrameSequence",
)
# For each field of `CArm`, its DICOM attribute and the placeholder of the option that overrides it.
_GEOMETRY_SOURCES = {
    "primary": ("PositionerPrimaryAngle", "{option.primary}"),
    "secondary": ("PositionerSecondaryAngle", "{option.secondary}"),
    "source_to_detector": ("DistanceSourceToDetector", "{option.source_to_detector}"),
    "source_to_isocentre": ("DistanceSourceToPatient", "{option.source_to_isocentre}"),
    "pixel": ("ImagerPixelSpacing", "{option.pixel_size}"),
}
# The display window, chosen so that a few extreme pixels do not reduce the contrast.
_WINDOW_PERCENTILES = (0.5, 99.5)


@dataclass(frozen=True)
class CArmOverrides:
    """C-arm geometry from the user. Each value that is not None overrides the DICOM attribute.

    Attributes:
        primary: Degrees, LAO positive.
        secondary: Degrees, cranial positive.
        source_to_detector: In mm.
        source_to_isocentre: In mm.
        pixel_size: The side of a detector pixel, in mm.
        orientation: The patient directions of the image's right and bottom, in DICOM's letters, such as ("L", "F").
    """

    primary: float | None = None
    secondary: float | None = None
    source_to_detector: float | None = None
    source_to_isocentre: float | None = None
    pixel_size: float | None = None
    orientation: Sequence[str] | None = None

    def to_carm_fields(self) -> dict[str, Any]:
        """Return the numeric overrides as keyword arguments of `CArm`."""
        fields = {
            "primary": self.primary,
            "secondary": self.secondary,
            "source_to_detector": self.source_to_detector,
            "source_to_isocentre": self.source_to_isocentre,
            "pixel": None if self.pixel_size is None else (self.pixel_size, self.pixel_size),
        }
        return {name: value for name, value in fields.items() if value is not None}

    def apply_orientation(self, carm: CArm) -> CArm:
        """Return `carm` with `orientation`, if that is set."""
        if not self.orientation:
            return carm
        if len(self.orientation) != 2:
            raise InputError(
                "xray.invalid_orientation",
                "{option.orientation} has {count} values.",
                action="Give two directions, those of the image's right and bottom, such as L F.",
                count=len(self.orientation),
            )
        return carm.apply_patient_orientation(*self.orientation)

    def create_default_carm(self) -> CArm:
        """Create a C-arm with these overrides, and default values otherwise."""
        return self.apply_orientation(CArm(**self.to_carm_fields()))


def read_xray(path: PathLike, overrides: CArmOverrides | None = None, frame: int = 1) -> tuple[CArm, np.ndarray]:
    """Read one frame of an X-ray. Geometry that is neither in the file nor in `overrides` is an error.

    Args:
        path: An XA or RF DICOM file.
        overrides: Values that replace or complete the file's geometry.
        frame: 1-based frame number.

    Returns:
        The C-arm at that frame, and the (rows, columns) image, windowed from 0 to 1.
    """
    path = Path(path)
    require_file(path)
    header = _read_header(path)
    with add_error_source(path):
        carm = _build_carm(_XrayFrame(header, frame), overrides or CArmOverrides())
    return carm, _read_windowed_pixels(path, frame)


class _XrayFrame:
    """The attributes of one frame: its own functional groups take precedence over the shared ones and the file's."""

    def __init__(self, header: pydicom.Dataset, number: int) -> None:
        self.header = header
        self.number = number
        self.frame_count = _get_frame_count(header)
        if not 1 <= number <= self.frame_count:
            raise InputError(
                "xray.frame_out_of_range",
                "The file has no frame {frame}.",
                action="Set {option.frame} from 1 to {frame_count}.",
                frame=number,
                frame_count=self.frame_count,
            )
        per_frame = list(header.get("PerFrameFunctionalGroupsSequence") or [])[number - 1 : number]
        shared = list(header.get("SharedFunctionalGroupsSequence") or [])
        self.groups = [
            item for groups in per_frame + shared for name in _GEOMETRY_GROUPS for item in groups.get(name) or []
        ]

    def get_values(self, keyword: str) -> list[Any]:
        """Return the attribute's values. An empty attribute means "unknown" in DICOM, and gives []."""
        for dataset in (*self.groups, self.header):
            value = dataset.get(keyword)
            values = list(value) if isinstance(value, MultiValue) else [value]
            if values and None not in values and "" not in values:
                return values
        return []

    def get_numbers(self, keyword: str) -> list[float]:
        try:
            return [float(value) for value in self.get_values(keyword)]
        except ValueError:
            return []

    def get_positive_number(self, keyword: str) -> float | None:
        """Some systems write 0 for an unknown length."""
        return next((value for value in self.get_numbers(keyword) if value > 0), None)

    def get_angle(self, keyword: str) -> float | None:
        """In a classic rotational run, the increment is one step for all frames or an offset each (C.8.7.5.1.3)."""
        start, increments = self.get_numbers(keyword), self.get_numbers(f"{keyword}Increment")
        motion = self.get_values("PositionerMotion")
        if not start:
            return None
        if motion == ["STATIC"] or (not increments and motion != ["DYNAMIC"]):
            offset = 0.0
        elif len(increments) == self.frame_count > 1:
            offset = increments[self.number - 1]
        elif len(increments) == 1:
            offset = increments[0] * (self.number - 1)
        elif not increments and self.number == 1:
            offset = 0.0
        else:
            return None
        angle = start[0] + offset
        return angle if abs(angle) <= 180 else (angle + 180) % 360 - 180


def _get_frame_count(header: pydicom.Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def _read_header(path: Path) -> pydicom.Dataset:
    if not is_dicom_source(path) or detect_file_type(path) is ZIP_ARCHIVE:
        raise make_file_type_error(path, "an X-ray DICOM file", "Export the X-ray as DICOM.")
    with translate_dicom_errors(path), path.open("rb") as file:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        remaining_bytes = path.stat().st_size - file.tell()
        pixel_count = header.Rows * header.Columns * _get_frame_count(header)
    if header.get("Modality") in _NON_PROJECTION_MODALITIES:
        raise make_file_error(
            path,
            "xray.wrong_modality",
            "The modality is {modality}, not X-ray.",
            action="Select a file from a C-arm.",
            modality=header.Modality,
        )
    check_voxel_count(path, pixel_count)
    is_uncompressed = header.file_meta.get("TransferSyntaxUID") in (ImplicitVRLittleEndian, ExplicitVRLittleEndian)
    # Some versions of SimpleITK pad a truncated file.
    if is_uncompressed and remaining_bytes < pixel_count * (header.get("BitsAllocated") or 0) // 8:
        raise make_corrupt_file_error(path, "DICOM", "fewer pixels than the header declares")
    return header


def _build_carm(frame: _XrayFrame, overrides: CArmOverrides) -> CArm:
    for keyword in ("DetectorPrimaryAngle", "DetectorSecondaryAngle"):
        if any(frame.get_numbers(keyword)):
            raise InputError(
                "xray.tilted_detector",
                "{attribute} is not 0, and a tilted detector is not supported.",
                action="Use a view in which the detector is perpendicular to the beam.",
                attribute=_format_attribute(keyword),
            )
    fields = _read_carm_fields(frame) | overrides.to_carm_fields()
    _complete_distances(fields, frame.get_positive_number("EstimatedRadiographicMagnificationFactor"))
    if missing_fields := [name for name in _GEOMETRY_SOURCES if name not in fields]:
        keywords, placeholders = zip(*(_GEOMETRY_SOURCES[name] for name in missing_fields), strict=True)
        raise InputError(
            "xray.missing_geometry",
            "Frame {frame} lacks {attributes}.",
            action="Set " + ", ".join(placeholders) + " from the C-arm's display or its dose report.",
            frame=frame.number,
            attributes=[_format_missing_attribute(frame, keyword) for keyword in keywords],
            fields=missing_fields,
        )
    carm = CArm(size=(frame.header.Columns, frame.header.Rows), **fields)
    return overrides.apply_orientation(carm) if overrides.orientation else _apply_file_orientation(carm, frame)


def _read_carm_fields(frame: _XrayFrame) -> dict[str, Any]:
    """Pixel Spacing (0028,0030) is not used, because it can be calibrated to any depth in the patient."""
    spacing = frame.get_numbers("ImagerPixelSpacing")  # Between rows, then between columns.
    fields = {
        "primary": frame.get_angle("PositionerPrimaryAngle"),
        "secondary": frame.get_angle("PositionerSecondaryAngle"),
        "source_to_detector": frame.get_positive_number("DistanceSourceToDetector"),
        "source_to_isocentre": frame.get_positive_number("DistanceSourceToIsocenter")
        or frame.get_positive_number("DistanceSourceToPatient"),
        "pixel": (spacing[-1], spacing[0]) if any(spacing) else None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _complete_distances(fields: dict[str, Any], magnification: float | None) -> None:
    """Derive a missing distance in place. DICOM defines the magnification as the ratio of the two."""
    if magnification is None or magnification <= 1:
        return
    if "source_to_detector" in fields:
        fields.setdefault("source_to_isocentre", fields["source_to_detector"] / magnification)
    elif "source_to_isocentre" in fields:
        fields["source_to_detector"] = fields["source_to_isocentre"] * magnification


def _apply_file_orientation(carm: CArm, frame: _XrayFrame) -> CArm:
    directions = frame.get_values("PatientOrientation")
    if len(directions) == 2:
        # A file-level orientation describes frame 1. The image stays fixed on the detector as the arm rotates.
        per_frame_groups = frame.header.get("PerFrameFunctionalGroupsSequence") or []
        is_per_frame = any("PatientOrientationInFrameSequence" in groups for groups in per_frame_groups)
        reference_fields = _read_carm_fields(frame if is_per_frame else _XrayFrame(frame.header, 1))
        angles = {name: value for name, value in reference_fields.items() if name in ("primary", "secondary")}
        return replace(carm, turn=replace(carm, **angles).apply_patient_orientation(*directions).turn)
    # These attributes are relative to the detector housing, whose orientation to the patient is not recorded.
    is_applied = {
        "FieldOfViewRotation": any(frame.get_numbers("FieldOfViewRotation")),
        "FieldOfViewHorizontalFlip": frame.get_values("FieldOfViewHorizontalFlip") == ["YES"],
    }
    if any(is_applied.values()):
        raise InputError(
            "xray.missing_orientation",
            "The image is transformed by {attributes}, and has no Patient Orientation (0020,0020).",
            action="Set {option.orientation} to the patient directions of the image's right and bottom, such as R F.",
            attributes=[_format_attribute(keyword) for keyword, applied in is_applied.items() if applied],
        )
    return carm


def _format_missing_attribute(frame: _XrayFrame, keyword: str) -> str:
    """An angle that is present but unusable lacks its increment."""
    has_start_angle = keyword.endswith("Angle") and frame.get_numbers(keyword)
    return _format_attribute(f"{keyword}Increment" if has_start_angle else keyword)


def _format_attribute(keyword: str) -> str:
    tag = Tag(keyword)
    return f"{dictionary_description(tag)} ({tag.group:04X},{tag.element:04X})"


def _read_windowed_pixels(path: Path, frame: int) -> np.ndarray:
    """Decode with SimpleITK, because pydicom needs packages for JPEG that Slicer does not bundle."""
    try:
        with provide_readable_path(path) as readable_path:
            image = sitk.ReadImage(str(readable_path), imageIO="GDCMImageIO")
        pixels = sitk.GetArrayViewFromImage(image)[frame - 1].astype(np.float32)
    except (RuntimeError, IndexError):
        raise make_corrupt_file_error(path, "DICOM", "the pixel data cannot be decoded") from None
    if pixels.ndim == 3:
        pixels = pixels.mean(axis=2)
    black, white = np.percentile(pixels, _WINDOW_PERCENTILES)
    if white == black:
        return np.zeros_like(pixels)
    return np.clip((pixels - black) / (white - black), 0, 1)
