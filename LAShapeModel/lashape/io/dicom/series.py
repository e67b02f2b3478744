"""The scans and segmentations in DICOM data: listing them from the headers, and selecting one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from lashape.diagnostics import make_info
from lashape.errors import InputError, add_error_source
from lashape.io.dicom.frames import AttributeCache, extract_attributes, extract_frames
from lashape.io.dicom.grouping import group_frames_into_volumes
from lashape.io.dicom.rtstruct import read_rtstruct
from lashape.io.dicom.seg_reader import read_seg
from lashape.io.dicom.segmentations import DicomSegmentation, extract_segmentation
from lashape.io.dicom.sources import iterate_dicom_streams, translate_dicom_errors
from lashape.io.dicom.volumes import DicomVolume
from lashape.io.paths import ZIP_EXTENSION, get_file_extension, make_file_error

_PHASE_SELECTOR = re.compile(r"(\d+(?:\.\d+)?) ?%?")
# What the modalities that hold no 3D scan are called in a diagnostic.
_MODALITY_DESCRIPTIONS = {
    **dict.fromkeys(("XA", "RF", "DX", "CR"), "X-ray images"),
    "US": "ultrasound images",
    "SR": "structured reports",
    "ECG": "ECG waveforms",
    "PR": "presentation states",
    "RTPLAN": "radiotherapy plans",
    "SEG": "segmentations",
    "RTSTRUCT": "structure sets",
}


@dataclass(frozen=True)
class DicomContents:
    """What the headers of the DICOM data at `path` describe.

    Attributes:
        modalities: The distinct Modality values of all files, including those that belong to no volume.
    """

    path: Path
    volumes: list[DicomVolume]
    segmentations: list[DicomSegmentation]
    modalities: list[str]

    def select_volume(self, series: str | None) -> DicomVolume:
        """Return the volume that `series` names, or if it is None the only volume that is not a localizer."""
        if not self.volumes:
            raise self._make_no_volume_error()
        if series:
            matches = _match_series(self.volumes, series)
        else:
            matches = [volume for volume in self.volumes if not volume.is_localizer] or self.volumes
        if len(matches) != 1:
            raise self._make_selection_error(self.volumes, series, len(matches))
        return matches[0]

    def select_segmentation(self, series: str | None, segments: Sequence[str]) -> DicomSegmentation | None:
        """Return the segmentation of the atrium, or None if there is only a scan to segment.

        Args:
            series: Names a segmentation, or the volume whose segmentation is requested. None accepts any.
            segments: Names that the segmentation must contain. If empty, it must have an atrial or unnamed segment.
        """
        candidates = self.segmentations
        volumes = _match_series(self.volumes, series) if series else []
        named = _match_series(candidates, series) if series and not volumes else []
        if volumes:
            candidates = [candidate for candidate in candidates if any(map(candidate.may_reference, volumes))]
        candidates = named or candidates
        matches = [candidate for candidate in candidates if candidate.contains_atrium(segments)]
        if not matches and (named or segments or not self.volumes):
            matches = candidates  # Reading one lists its segments.
        if len(matches) > 1:
            raise self._make_selection_error(matches, series, len(named))
        return matches[0] if matches else None

    def find_source_volume(self, segmentation: DicomSegmentation, series: str | None) -> DicomVolume | None:
        """Return the scan that `segmentation` was drawn on, or None if it is absent, incomplete or ambiguous."""
        volumes = [volume for volume in self.volumes if not volume.is_localizer and segmentation.may_reference(volume)]
        if series and len(volumes) > 1:
            volumes = _match_series(volumes, series)
        if len(volumes) != 1:
            return None
        try:
            volumes[0].check_slices()
        except InputError:
            return None
        return volumes[0]

    def read_segmentation(
        self, segmentation: DicomSegmentation, segments: Sequence[str], volume: DicomVolume | None
    ) -> sitk.Image:
        """Read the selected `segments` as a label map with named segments. `volume` is the source scan, if known."""
        with add_error_source(self.path):
            names_by_number = segmentation.select_segments(segments)
        reader = read_seg if segmentation.modality == "SEG" else read_rtstruct
        return reader(segmentation.file, names_by_number, volume)

    def _make_no_volume_error(self) -> InputError:
        if self.modalities:
            descriptions = (_MODALITY_DESCRIPTIONS.get(name, f"single {name} images") for name in self.modalities)
            return make_file_error(
                self.path,
                "dicom.no_volume",
                "The DICOM data has no 3D scan, only {contents}.",
                action="Select the directory with all slices of a 3D CT or MR series.",
                contents=list(dict.fromkeys(descriptions)),
            )
        is_archive = get_file_extension(self.path) == ZIP_EXTENSION
        return make_file_error(
            self.path,
            "dicom.no_files",
            "The {container} contains no DICOM files.",
            action="Extract it, and select an image in it." if is_archive else "Select an image or a DICOM directory.",
            container="zip archive" if is_archive else "directory",
        )

    def _make_selection_error(
        self, choices: Sequence[DicomVolume | DicomSegmentation], series: str | None, match_count: int
    ) -> InputError:
        """Make the error that lists `choices`. Each cause has the `label` that selects it and its listing `text`."""
        error = make_file_error(
            self.path,
            "dicom.ambiguous_series",
            '"{series}" matches {match_count} of {count} volumes.' if series else "The DICOM data has {count} volumes.",
            action="Select one with {option.series}, by its number, description or cardiac phase:",
            series=series,
            match_count=match_count,
            count=len(choices),
        )
        causes = tuple(make_info("dicom.series", "{text}", text=str(choice), label=choice.label) for choice in choices)
        return InputError.from_diagnostic(replace(error.diagnostic, causes=causes))


def list_dicom_contents(path: Path) -> DicomContents:
    """List the volumes and segmentations of a DICOM directory, zip archive, DICOMDIR or file. No pixels are read."""
    frames, segmentations, modalities = [], {}, set()
    attribute_cache: AttributeCache = {}
    for file, stream in iterate_dicom_streams(path):
        with translate_dicom_errors(file) as pydicom:
            dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
            attributes = extract_attributes(dataset, attribute_cache)
            if "BitsAllocated" not in attributes and _expects_pixels(dataset):
                raise EOFError
            modalities.add(attributes.get("Modality", ""))
            if segmentation := extract_segmentation(file, dataset, attributes):
                segmentations[attributes.get("SOPInstanceUID", file), segmentation.series_uid] = segmentation
            else:
                frames += extract_frames(file, dataset, attributes, attribute_cache)
    with translate_dicom_errors(path):  # Attributes such as the cardiac phase are parsed on first use.
        volumes = [replace(volume, source=path) for volume in group_frames_into_volumes(frames)]
    labelled_segmentations = _assign_labels(list(segmentations.values()), "S")
    return DicomContents(path, _assign_labels(volumes, "1"), labelled_segmentations, sorted(modalities - {""}))


def _expects_pixels(dataset: Any) -> bool:
    """pydicom accepts a truncated header, and that slice would otherwise be omitted without a diagnostic."""
    sop_class = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    return len(dataset) == 0 or (sop_class is not None and "Image Storage" in sop_class.name)


def _assign_labels[T: (DicomVolume, DicomSegmentation)](items: list[T], default_number: str) -> list[T]:
    """Sort by series number, and label each item with it, as in 7, or 7.1 and 7.2 if it is shared."""
    items = sorted(items, key=lambda item: item.series_number.zfill(12))
    numbers = [item.series_number or default_number for item in items]
    return [
        replace(item, label=number if numbers.count(number) == 1 else f"{number}.{numbers[: index + 1].count(number)}")
        for index, (number, item) in enumerate(zip(numbers, items, strict=True))
    ]


def _match_series[T: (DicomVolume, DicomSegmentation)](items: list[T], series: str) -> list[T]:
    """Match by label or series UID, else by cardiac phase, else by description, else by a part of the title."""
    selector = str(series).strip().casefold()
    if matches := [item for item in items if selector in (item.label.casefold(), item.series_uid)]:
        return matches
    if phase := _PHASE_SELECTOR.fullmatch(selector):
        matches = [item for item in items if item.phase_percent == float(phase[1])]
        return matches or [item for item in items if item.series_number == selector]
    if selector.replace(".", "").isdecimal():
        return []
    matches = [item for item in items if item.description.casefold() == selector]
    return matches or [item for item in items if selector in item.title.casefold()]
