"""The frames of classic and enhanced DICOM files: their geometry and attributes, read from the header alone."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from lashape.io.dicom.sources import DicomFile

# Attributes that describe the acquisition and identify nobody. They become the metadata of the image.
ACQUISITION_KEYWORDS = (
    "Modality",
    "ImageType",
    "ScanningSequence",
    "SequenceVariant",
    "SequenceName",
    "InversionTime",
    "InversionRecovery",
    "SteadyStatePulseSequence",
    "ContrastBolusAgent",
)
_KEYWORDS = (
    *ACQUISITION_KEYWORDS,
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SpacingBetweenSlices", "SliceThickness"),
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "BitsAllocated", "RescaleSlope", "RescaleIntercept"),
    *("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "PatientID"),
    *("FrameType", "EffectiveEchoTime", "EchoTime", "EchoNumbers", "ConvolutionKernel", "StackID", "InstanceNumber"),
    *("NominalPercentageOfCardiacPhase", "ScanOptions", "ImageComments", "NominalCardiacTriggerDelayTime"),
    *("TriggerTime", "TemporalPositionIndex", "TemporalPositionIdentifier", "AcquisitionNumber", "AcquisitionTime"),
    *("AcquisitionDate", "ContentDate", "ContentTime", "FrameTime", "FrameTimeVector", "ReferencedSegmentNumber"),
)
# Siemens CT encodes the phase in ScanOptions, as in TP75PC0688, and repeats it in free text, as in "BestDiast 73 %".
_SCAN_OPTIONS_PHASE = re.compile(r"TP(\d+(?:\.\d+)?)PC")
# The lookbehinds exclude a range, such as "0 - 90 %".
_TEXT_PHASE = re.compile(r"(?<![\d.])(?<!\d-)(?<!\d - )(?<!%-)(?<!% - )(\d{1,3}(?:\.\d+)?) ?%(?! ?- ?\d)")

type AttributeCache = dict[tuple, str]


@dataclass(frozen=True, eq=False)
class DicomFrame:
    """One slice: the frame `index` of `file`.

    Attributes:
        position: Centre of the first pixel, in LPS mm.
        pixel_steps: The LPS step in mm to the next column, then the step to the next row (6 values).
        attributes: The frame's non-empty attributes as text, by keyword. Multiple values are joined by a backslash.
    """

    file: DicomFile
    index: int
    position: tuple[float, ...]
    pixel_steps: tuple[float, ...]
    attributes: Mapping[str, str]

    def get_text(self, *keywords: str) -> str:
        """Return the value of the first of `keywords` that the frame has, or ""."""
        return next((self.attributes[keyword] for keyword in keywords if keyword in self.attributes), "")

    @property
    def shape(self) -> tuple[int, int]:
        """The row count and the column count."""
        return int(self.attributes["Rows"]), int(self.attributes["Columns"])

    @property
    def is_localizer(self) -> bool:
        return "LOCALIZER" in self.get_text("FrameType", "ImageType")

    @cached_property
    def phase_percent(self) -> float | None:
        """The cardiac phase as a percentage of the R-R interval, if the frame states it."""
        if nominal := self.get_text("NominalPercentageOfCardiacPhase"):
            return round(float(nominal), 1)
        match = (
            _SCAN_OPTIONS_PHASE.search(self.get_text("ScanOptions"))
            or _TEXT_PHASE.search(self.get_text("ImageComments"))
            or _TEXT_PHASE.search(self.get_text("SeriesDescription"))
        )
        return float(match[1]) if match else None


def extract_attributes(dataset: Any, attribute_cache: AttributeCache) -> dict[str, str]:
    """Return the attributes of a pydicom `dataset` that this package uses, in the form of `DicomFrame.attributes`.

    Args:
        dataset: A file's header, or an item of a sequence.
        attribute_cache: Converted values by their encoded form, updated in place. Most values repeat in every slice,
            and converting them is most of the cost of a listing.
    """
    keywords_by_tag = _get_keywords_by_tag()
    attributes = {}
    for tag, element in list(dataset.items()):
        keyword = keywords_by_tag.get(int(tag))
        if keyword is None:
            continue
        is_cacheable = element.is_raw and keyword != "SeriesDescription"  # Its decoding depends on the character set.
        key = (keyword, element.value, element.is_little_endian) if is_cacheable else ()
        if not is_cacheable or key not in attribute_cache:
            attribute_cache[key] = _format_value(dataset[tag].value)
        if text := attribute_cache[key]:
            attributes[keyword] = text
    return attributes


def extract_frames(
    file: DicomFile, dataset: Any, attributes: Mapping[str, str], attribute_cache: AttributeCache
) -> list[DicomFrame]:
    """Return the frames of a file, or [] if they have no position in the patient, as in a report or a screenshot.

    Args:
        file: The file that `dataset` was read from.
        dataset: Its pydicom header.
        attributes: The result of `extract_attributes` for `dataset`.
        attribute_cache: As for `extract_attributes`.
    """
    if attributes.get("SamplesPerPixel", "1") != "1":
        return []
    per_frame_groups: Sequence[Any] = []
    if "NumberOfFrames" in attributes:
        shared_groups = dataset.get("SharedFunctionalGroupsSequence") or []
        attributes = {**attributes, **_extract_group_attributes(shared_groups, attribute_cache)}
        per_frame_groups = dataset.get("PerFrameFunctionalGroupsSequence") or []
    if per_frame_groups:
        frames = [
            _make_frame(file, index, {**attributes, **_extract_group_attributes([groups], attribute_cache)})
            for index, groups in enumerate(per_frame_groups)
        ]
    else:
        frame_count = int(attributes.get("NumberOfFrames", 1))
        is_cine = "FrameTime" in attributes or "FrameTimeVector" in attributes
        if frame_count > 1 and (is_cine or "SpacingBetweenSlices" not in attributes):
            return []
        slice_spacing_mm = float(attributes["SpacingBetweenSlices"]) if frame_count > 1 else 0.0
        frames = [_make_frame(file, index, attributes, index * slice_spacing_mm) for index in range(frame_count)]
    positioned_frames = [frame for frame in frames if frame is not None]
    return positioned_frames if len(positioned_frames) == len(frames) else []


def compute_slice_normal(frame: DicomFrame) -> np.ndarray:
    """Compute the (3,) unit normal of the plane of `frame`, in LPS."""
    normal = np.cross(*np.reshape(frame.pixel_steps, (2, 3)))
    return normal / max(float(np.linalg.norm(normal)), np.finfo(float).tiny)


def compute_slice_offsets(frames: Sequence[DicomFrame]) -> np.ndarray:
    """Compute the (n,) positions of parallel `frames` along their normal, in mm."""
    return np.array([frame.position for frame in frames]) @ compute_slice_normal(frames[0])


@cache
def _get_keywords_by_tag() -> dict[int, str]:
    from pydicom.tag import Tag

    return {int(Tag(keyword)): keyword for keyword in _KEYWORDS}


def _format_value(value: Any) -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, str | bytes | int | float) else "\\".join(map(str, value))


def _extract_group_attributes(items: Iterable[Any], attribute_cache: AttributeCache) -> dict[str, str]:
    """Merge the attributes of an enhanced file's functional groups, each of which is a sequence of one item."""
    attributes: dict[str, str] = {}
    for item in items:
        for group in item:
            if group.VR == "SQ" and group.value and not group.tag.is_private:
                attributes |= extract_attributes(group.value[0], attribute_cache)
    return attributes


def _make_frame(
    file: DicomFile, index: int, attributes: Mapping[str, str], offset_mm: float = 0.0
) -> DicomFrame | None:
    """Make the frame, displaced by `offset_mm` along its normal, or None if it has no geometry."""
    geometry = [
        attributes.get(keyword) for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
    ]
    if not all(geometry) or "Rows" not in attributes or "Columns" not in attributes:
        return None
    (x, y, z), orientation, (row_spacing, column_spacing) = (
        list(map(float, str(text).split("\\"))) for text in geometry
    )
    row_direction, column_direction = orientation[:3], orientation[3:]
    if len(column_direction) != 3:
        raise ValueError("ImageOrientationPatient must have 6 values")
    if offset_mm:
        x, y, z = (np.array([x, y, z]) + offset_mm * np.cross(row_direction, column_direction)).tolist()
    steps = (
        *(column_spacing * cosine for cosine in row_direction),
        *(row_spacing * cosine for cosine in column_direction),
    )
    return DicomFrame(file, index, (x, y, z), steps, attributes)
