"""What DICOM SEG and RTSTRUCT objects share: their listing, and the extent of the label map made from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from lashape.errors import InputError
from lashape.geometry.image_grid import set_image_grid
from lashape.io.dicom.sources import DicomFile
from lashape.io.dicom.volumes import DicomVolume
from lashape.io.segments import (
    are_atrial_segment_names,
    make_ambiguous_segments_error,
    select_segment_indices,
    set_segment_names,
)

# In radiotherapy this name denotes the patient's outline, not the atrial body.
_EXTERNAL_CONTOUR_NAME = "body"
# The sequences that lead from the top level of a SEG or an RTSTRUCT to its references to source images.
_REFERENCE_SEQUENCES = (
    "ReferencedSeriesSequence",
    "ReferencedInstanceSequence",
    "ReferencedFrameOfReferenceSequence",
    "RTReferencedStudySequence",
    "RTReferencedSeriesSequence",
    "ContourImageSequence",
)


@dataclass(frozen=True)
class DicomSegmentation:
    """The header of a SEG or an RTSTRUCT.

    Attributes:
        modality: "SEG" or "RTSTRUCT".
        segment_names: Names by segment number or ROI number.
        source_series_uids: The series that it references, if any.
        source_instance_uids: The images that it references, if any.
        label: The series number, with a suffix if several segmentations share it.
    """

    file: DicomFile
    modality: str
    series_number: str
    series_uid: str
    description: str
    segment_names: Mapping[int, str]
    source_series_uids: frozenset[str]
    source_instance_uids: frozenset[str]
    label: str = ""
    phase_percent: float | None = None

    @property
    def title(self) -> str:
        return f"{self.modality} {self.description}".strip()

    def __str__(self) -> str:
        return f"{self.label}: {self.title} ({len(self.segment_names)} segments)"

    def may_reference(self, volume: DicomVolume) -> bool:
        """Return whether it can have been drawn on `volume`. Without any references, that holds for every volume."""
        if self.source_instance_uids:
            return any(frame.get_text("SOPInstanceUID") in self.source_instance_uids for frame in volume.frames)
        return not self.source_series_uids or volume.series_uid in self.source_series_uids

    def contains_atrium(self, segments: Sequence[str]) -> bool:
        """Return whether it has all of `segments`, or if that is empty, an atrial or unnamed segment."""
        names = list(self.segment_names.values())
        if not segments:
            return any(are_atrial_segment_names([name]) and not self._is_external_contour(name) for name in names)
        try:
            select_segment_indices(names, segments)
        except InputError:
            return False
        return True

    def select_segments(self, segments: Sequence[str]) -> dict[int, str]:
        """Return the names by number of the `segments` to read, following `select_segment_indices`."""
        numbers, names = list(self.segment_names), list(self.segment_names.values())
        if not segments and len(names) > 1 and any(map(self._is_external_contour, names)):
            raise make_ambiguous_segments_error(names)
        return {numbers[index]: names[index] for index in select_segment_indices(names, segments)}

    def _is_external_contour(self, name: str) -> bool:
        return self.modality == "RTSTRUCT" and name.casefold() == _EXTERNAL_CONTOUR_NAME


def extract_segmentation(file: DicomFile, dataset: Any, attributes: Mapping[str, str]) -> DicomSegmentation | None:
    """Describe the pydicom header `dataset`, or return None if it is neither a voxel SEG nor an RTSTRUCT."""
    modality = attributes.get("Modality")
    if modality == "SEG" and "Rows" in attributes:
        items = dataset.SegmentSequence
        names = {int(item.SegmentNumber): item.get("SegmentLabel") for item in items}
        if dataset.get("SegmentationType") == "LABELMAP":
            names.pop(int(dataset.get("PixelPaddingValue") or 0), None)
    elif modality == "RTSTRUCT":
        names = {int(item.ROINumber): item.get("ROIName") for item in dataset.StructureSetROISequence}
    else:
        return None
    references = list(_iterate_references(dataset))
    return DicomSegmentation(
        file=file,
        modality=modality,
        series_number=attributes.get("SeriesNumber", ""),
        series_uid=attributes.get("SeriesInstanceUID", ""),
        description=attributes.get("SeriesDescription", ""),
        segment_names={number: str(name or number) for number, name in names.items()},
        source_series_uids=frozenset(item.SeriesInstanceUID for item in references if item.get("SeriesInstanceUID")),
        source_instance_uids=frozenset(
            item.ReferencedSOPInstanceUID
            for item in references
            if item.get("ReferencedSOPInstanceUID") and "RTReferencedSeriesSequence" not in item
        ),
    )


def make_label_image(
    labels: np.ndarray, origin: np.ndarray, axes: np.ndarray, names: Sequence[str], volume: DicomVolume | None
) -> sitk.Image:
    """Make a label map with named segments, and restore the empty slices that DICOM segmentations omit.

    Without an empty slice beyond it, a segment would appear to be truncated by the field of view. None is added where
    the source scan does end.

    Args:
        labels: (k, j, i) array in which value n is the segment `names[n - 1]`.
        origin: (3,) centre of the first voxel in LPS mm.
        axes: (3, 3) steps along i, j and k as columns, in LPS mm.
        names: Segment names.
        volume: The source scan, if known.
    """
    padding = [int(labels[0].any()), int(labels[-1].any())]
    if volume is not None:
        scan_ends = np.array([volume.frames[0].position, volume.frames[-1].position])
        first_index, last_index = sorted(np.linalg.solve(axes, (scan_ends - origin).T)[2].round())
        padding = [padding[0] and first_index != 0, padding[1] and last_index != len(labels) - 1]
    # A mask that touches all four sides was cropped to its bounding box.
    in_plane_padding = int(all(side.any() for side in (labels[:, 0], labels[:, -1], labels[..., 0], labels[..., -1])))
    widths = np.array([padding, [in_plane_padding] * 2, [in_plane_padding] * 2], int)
    image = sitk.GetImageFromArray(np.pad(labels, widths))
    set_image_grid(image, origin - axes @ widths[::-1, 0], axes)
    set_segment_names(image, dict(enumerate(names, start=1)))
    return image


def _iterate_references(dataset: Any) -> Iterator[Any]:
    for keyword in _REFERENCE_SEQUENCES:
        for item in dataset.get(keyword) or []:
            yield item
            yield from _iterate_references(item)
