"""A stack of DICOM slices as a 3D image."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lashape.geometry.image_grid import set_image_grid
from lashape.io.dicom.frames import ACQUISITION_KEYWORDS, DicomFrame, compute_slice_offsets
from lashape.io.dicom.pixels import iterate_frame_pixels
from lashape.io.grids import check_voxel_count
from lashape.io.paths import make_file_error

# A stack with fewer slices cannot span an atrium even at 5 mm, so it is taken as a localizer if a longer one exists.
_MIN_SLICE_COUNT = 8
# Largest distance of a slice from its position in an even stack, as a fraction of the step. A missing slice gives 1/3.
_MAX_POSITION_ERROR = 0.25
# Largest gap between two slabs that is interpolated, as a multiple of the slice spacing. A missing slice gives 2.
MAX_SLAB_GAP = 1.6


@dataclass(frozen=True)
class DicomVolume:
    """Parallel slices in ascending order along their normal.

    Attributes:
        detail: What distinguishes it from the other volumes of its series, such as ", cardiac phase 75%".
        label: The series number, with a suffix if several volumes share it.
        has_slabs: Whether it was merged from slabs, between which the slice spacing can be irregular.
        is_ambiguous: Whether its series has several slices per position that no attribute assigns to volumes.
        source: The input that it was found in, for diagnostics.
    """

    frames: Sequence[DicomFrame]
    detail: str = ""
    label: str = ""
    has_slabs: bool = False
    is_ambiguous: bool = False
    source: Path = Path()

    @property
    def series_number(self) -> str:
        return self.frames[0].get_text("SeriesNumber")

    @property
    def series_uid(self) -> str:
        return self.frames[0].get_text("SeriesInstanceUID")

    @property
    def description(self) -> str:
        return self.frames[0].get_text("SeriesDescription")

    @property
    def title(self) -> str:
        """The modality, the series description and `detail`. It does not identify the patient."""
        return f"{self.frames[0].get_text('Modality')} {self.description}".strip() + self.detail

    @property
    def is_localizer(self) -> bool:
        return self.frames[0].is_localizer or len(self.frames) < _MIN_SLICE_COUNT

    @property
    def phase_percent(self) -> float | None:
        """The cardiac phase as a percentage of the R-R interval, if known. It can vary slightly between slabs."""
        return self.frames[len(self.frames) // 2].phase_percent

    def __str__(self) -> str:
        row_count, column_count = self.frames[0].shape
        has_unlisted_phase = self.phase_percent is not None and "%" not in self.title
        phase = f", cardiac phase {self.phase_percent:g}%" if has_unlisted_phase else ""
        return f"{self.label}: {self.title}{phase} ({column_count} x {row_count} x {len(self.frames)})"

    def read_image(self) -> sitk.Image:
        """Decode this volume's slices only. A tilted gantry gives a sheared grid.

        Returns:
            The rescaled values, as int16 if that is lossless and otherwise as float32, with `ACQUISITION_KEYWORDS` as
            metadata.
        """
        self.check_slices()
        row_count, column_count = self.frames[0].shape
        check_voxel_count(self.source, row_count * column_count * len(self.frames))
        voxels = _read_rescaled_voxels(self.frames)
        if not is_evenly_spaced(self.frames):
            voxels = _resample_slices(voxels, compute_slice_offsets(self.frames))
        origin = np.array(self.frames[0].position)
        slice_step = (self.frames[-1].position - origin) / (len(voxels) - 1)
        image = sitk.GetImageFromArray(voxels)
        set_image_grid(image, origin, np.column_stack([*np.reshape(self.frames[0].pixel_steps, (2, 3)), slice_step]))
        for keyword in ACQUISITION_KEYWORDS:
            if text := self.frames[0].get_text(keyword):
                image.SetMetaData(keyword, text)
        return image

    def check_slices(self) -> None:
        """Raise `InputError` if slices are missing or cannot be assigned to one phase."""
        if self.is_ambiguous:
            raise make_file_error(
                self.source,
                "dicom.ambiguous_phases",
                "Series {label} has several slices at one position, and no attribute assigns them to phases.",
                action="Export a single phase, or put each phase in its own directory.",
                label=self.label,
            )
        if is_evenly_spaced(self.frames):
            return
        steps = np.diff([frame.position for frame in self.frames], axis=0)
        gaps_mm = np.linalg.norm(steps, axis=1)
        median_gap_mm = np.median(gaps_mm)
        lateral_shifts_mm = np.linalg.norm(np.cross(steps, steps.sum(0) / np.linalg.norm(steps.sum(0))), axis=1)
        is_aligned = lateral_shifts_mm.max() <= _MAX_POSITION_ERROR * median_gap_mm
        if not (self.has_slabs and is_aligned and gaps_mm.max() <= MAX_SLAB_GAP * median_gap_mm):
            raise make_file_error(
                self.source,
                "dicom.uneven_slices",
                "The slices are {min_gap_mm:.2f} to {max_gap_mm:.2f} mm apart, so some are missing or misplaced.",
                action="Export one complete phase.",
                min_gap_mm=gaps_mm.min(),
                max_gap_mm=gaps_mm.max(),
            )


def is_evenly_spaced(frames: Sequence[DicomFrame]) -> bool:
    """Return whether the sorted `frames` (at least two) lie on a regular grid."""
    positions = np.array([frame.position for frame in frames])
    errors_mm = np.linalg.norm(positions - np.linspace(positions[0], positions[-1], len(frames)), axis=1)
    step_mm = np.linalg.norm(positions[-1] - positions[0]) / (len(frames) - 1)
    return bool(errors_mm.max() <= _MAX_POSITION_ERROR * step_mm)


def _read_rescaled_voxels(frames: Sequence[DicomFrame]) -> np.ndarray:
    """Read the (slices, rows, columns) values. The array is promoted to float32 at the first slice that needs it."""
    voxels = np.zeros((len(frames), *frames[0].shape), np.int16)
    limits = np.iinfo(np.int16)
    for index, stored in iterate_frame_pixels(frames):
        slope = float(frames[index].get_text("RescaleSlope") or 1)
        intercept = float(frames[index].get_text("RescaleIntercept") or 0)
        is_integer = slope == 1 and intercept.is_integer() and stored.dtype.kind in "iu" and stored.itemsize <= 2
        values = stored + np.int32(intercept) if is_integer else (stored * slope + intercept).astype(np.float32)
        if voxels.dtype == np.int16:
            is_in_range = limits.min <= values.min() and values.max() <= limits.max
            if not is_in_range or not (is_integer or np.array_equal(values, np.round(values))):
                voxels = voxels.astype(np.float32)
        voxels[index] = values
    return voxels


def _resample_slices(voxels: np.ndarray, offsets_mm: np.ndarray) -> np.ndarray:
    """Interpolate slices at the ascending (n,) `offsets_mm` linearly onto an even stack with the same ends."""
    slice_count = round(np.ptp(offsets_mm) / np.median(np.diff(offsets_mm))) + 1
    even_offsets_mm = np.linspace(float(offsets_mm[0]), float(offsets_mm[-1]), int(slice_count))
    source_indices = np.interp(even_offsets_mm, offsets_mm, np.arange(len(offsets_mm)))
    resampled = np.empty((slice_count, *voxels.shape[1:]), np.float32)
    for index, source_index in enumerate(source_indices):
        lower = min(int(source_index), len(voxels) - 2)
        weight = source_index - lower
        resampled[index] = (1 - weight) * voxels[lower] + weight * voxels[lower + 1]
    return resampled
