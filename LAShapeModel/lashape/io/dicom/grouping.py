"""Grouping of DICOM frames into volumes: series are separated, phases are split and slabs are merged."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lashape.io.dicom.frames import DicomFrame, compute_slice_offsets
from lashape.io.dicom.volumes import MAX_SLAB_GAP, DicomVolume, is_evenly_spaced

# The slices of one volume agree to within the precision that scanners store.
_PIXEL_STEP_TOLERANCE_MM = 1e-3
POSITION_TOLERANCE_MM = 0.02
# Phases overlap by more than this fraction of their length, and slabs by less.
_MAX_SLAB_OVERLAP = 0.5

type _Frames = Sequence[DicomFrame]
type _AttributeGetter = Callable[[DicomFrame], str]


def _make_getter(*keywords: str) -> _AttributeGetter:
    return lambda frame: frame.get_text(*keywords).replace("\\", " ")


def _format_phase(frame: DicomFrame) -> str:
    return "" if frame.phase_percent is None else f"{frame.phase_percent:g}%"


def _make_time_getter(prefix: str) -> _AttributeGetter:
    return lambda frame: frame.get_text(f"{prefix}Date") + frame.get_text(f"{prefix}Time").replace(":", "")


_get_trigger_delay = _make_getter("NominalCardiacTriggerDelayTime", "TriggerTime")
# The attributes that can distinguish volumes at the same position, by their name in a listing, in order of priority.
_VOLUME_ATTRIBUTES: dict[str, _AttributeGetter] = {
    "type": _make_getter("FrameType", "ImageType"),
    "echo": _make_getter("EffectiveEchoTime", "EchoTime", "EchoNumbers"),
    "cardiac phase": _format_phase,
    "time point": _make_getter("TemporalPositionIndex", "TemporalPositionIdentifier"),
    "stack": _make_getter("StackID"),
    "acquisition": _make_getter("AcquisitionNumber"),
    "trigger delay": _get_trigger_delay,
    "inversion time": _make_getter("InversionTime"),
    "kernel": _make_getter("ConvolutionKernel"),
    "slice thickness": _make_getter("SliceThickness"),
    "scan options": _make_getter("ScanOptions"),
}
_SLAB_ATTRIBUTES = (
    _VOLUME_ATTRIBUTES["acquisition"],
    _VOLUME_ATTRIBUTES["stack"],
    _make_time_getter("Acquisition"),
    _make_time_getter("Content"),
)
# Attributes that can vary within a volume, but that order the frames at one position by phase.
_ORDERING_ATTRIBUTES = (
    _format_phase,
    _get_trigger_delay,
    _make_time_getter("Acquisition"),
    _make_time_getter("Content"),
)


def group_frames_into_volumes(frames: _Frames) -> list[DicomVolume]:
    """Group `frames` into volumes of at least two slices. Duplicates of a file are ignored."""
    unique_frames = {
        (frame.index, "SOPInstanceUID" in frame.attributes or frame.file, *frame.attributes.values()): frame
        for frame in frames
    }
    return [volume for stack in _group_parallel_stacks(list(unique_frames.values())) for volume in _split_stack(stack)]


def _group_parallel_stacks(frames: _Frames) -> list[_Frames]:
    """Group by series, size, pixel spacing and orientation."""
    uid_counts = Counter(frame.get_text("SeriesInstanceUID") for frame in frames)
    number_counts = Counter(frame.get_text("SeriesNumber") for frame in frames)
    stacks: dict[Hashable, list[list[DicomFrame]]] = defaultdict(list)
    for frame in frames:
        uid, number = frame.get_text("SeriesInstanceUID"), frame.get_text("SeriesNumber")
        series_key: Hashable = uid, number
        if uid_counts[uid] == 1:  # Some anonymisers assign each slice its own series UID, and even its own number.
            description = tuple(map(frame.get_text, ("PatientID", "Modality", "SeriesDescription")))
            series_key = description, number if number_counts[number] > 1 else ""
        candidates = stacks[series_key, frame.shape, frame.is_localizer]
        for stack in candidates:
            if all(
                abs(a - b) < _PIXEL_STEP_TOLERANCE_MM
                for a, b in zip(stack[0].pixel_steps, frame.pixel_steps, strict=True)
            ):
                stack.append(frame)
                break
        else:
            candidates.append([frame])
    return [stack for candidates in stacks.values() for stack in candidates]


def _split_stack(frames: _Frames, detail: str = "") -> list[DicomVolume]:
    """Split parallel frames of one series into volumes that have one frame per position."""
    positions = _group_by_position(frames)
    if len(positions) == 1:
        return []
    max_repeat_count = max(map(len, positions))
    if max_repeat_count == 1:
        volume = DicomVolume([position[0] for position in positions], detail)
        return [volume] if is_evenly_spaced(volume.frames) else _merge_slabs(frames, detail) or [volume]

    # An attribute with more values than there are repeats varies between slices, not between volumes.
    partitions = {name: _partition_frames(frames, getter) for name, getter in _VOLUME_ATTRIBUTES.items()}
    partitions = {name: parts for name, parts in partitions.items() if 1 < len(parts) <= max_repeat_count}
    name = next((name for name, parts in partitions.items() if _cover_same_range(list(parts.values()))), None)
    if name is None:
        if volumes := _merge_slabs(frames, detail) or _split_by_order(positions, detail):
            return volumes
        name = next(iter(partitions), None)
    if name is not None:
        parts = partitions[name].items()
        return [volume for value, part in parts for volume in _split_stack(part, f"{detail}, {name} {value}")]

    first_frames = [position[0] for position in positions]
    if _has_only_shared_slices(positions):
        return [DicomVolume(first_frames, detail, has_slabs=True)]
    directories = list(_partition_frames(frames, lambda frame: frame.file.directory).values())
    if len(directories) == max_repeat_count and _cover_same_range(directories):
        numbered = enumerate(directories, start=1)
        return [volume for number, part in numbered for volume in _split_stack(part, f"{detail}, phase {number}")]
    return [DicomVolume(first_frames, detail, is_ambiguous=True)]


def _group_by_position(frames: _Frames) -> list[list[DicomFrame]]:
    """Return the frames at each position, in ascending order along the normal."""
    offsets_mm = compute_slice_offsets(frames)
    order = np.argsort(offsets_mm, kind="stable")
    starts = np.flatnonzero(np.diff(offsets_mm[order]) > POSITION_TOLERANCE_MM) + 1
    return [[frames[index] for index in group] for group in np.split(order, starts)]


def _get_numeric_sort_key(text: str) -> tuple[int, str]:
    """Order non-negative decimal numbers by value, and any other text consistently."""
    text = text.removesuffix("%")
    return len(text.partition(".")[0]), text


def _partition_frames(frames: _Frames, getter: _AttributeGetter) -> dict[str, list[DicomFrame]]:
    parts = defaultdict(list)
    for frame in frames:
        parts[getter(frame)].append(frame)
    return {value: parts[value] for value in sorted(parts, key=_get_numeric_sort_key)}


def _compute_range(frames: _Frames) -> tuple[float, float]:
    offsets_mm = compute_slice_offsets(frames)
    return float(offsets_mm.min()), float(offsets_mm.max())


def _cover_same_range(parts: Sequence[_Frames]) -> bool:
    starts, ends = np.array([_compute_range(part) for part in parts]).T
    return bool(ends.min() - starts.max() > _MAX_SLAB_OVERLAP * (ends - starts).max())


def _merge_slabs(frames: _Frames, detail: str) -> list[DicomVolume]:
    """Merge the slabs of a step-and-shoot acquisition, phase by phase. Returns [] if `frames` are not slabs."""
    for getter in _SLAB_ATTRIBUTES:
        # The phases of one slab can have different values of the attribute.
        slabs_by_range: defaultdict[tuple, list] = defaultdict(list)
        for part in _partition_frames(frames, getter).values():
            slabs_by_range[tuple(np.round(_compute_range(part), 1))] += part
        ranges = sorted(slabs_by_range)
        are_consecutive = all(
            previous_end - start <= _MAX_SLAB_OVERLAP * min(previous_end - previous_start, end - start)
            for (previous_start, previous_end), (start, end) in pairwise(ranges)
        )
        if len(ranges) < 2 or not are_consecutive or any(start == end for start, end in ranges):
            continue
        phases_by_slab = [_split_stack(slabs_by_range[slab_range], detail) for slab_range in ranges]
        if len(set(map(len, phases_by_slab))) == 1:
            return [_concatenate_slabs(slabs) for slabs in zip(*phases_by_slab, strict=True)]
    return []


def _concatenate_slabs(slabs: Sequence[DicomVolume]) -> DicomVolume:
    """Join ascending slabs in the middle of each overlap, because image quality is lowest at a slab's ends."""
    frames = list(slabs[0].frames)
    for slab in slabs[1:]:
        previous_offsets_mm, offsets_mm = compute_slice_offsets(frames), compute_slice_offsets(slab.frames)
        is_retained = previous_offsets_mm <= (previous_offsets_mm[-1] + offsets_mm[0]) / 2 + POSITION_TOLERANCE_MM
        # Skipping a slice that nearly coincides with the last retained one leaves a gap below MAX_SLAB_GAP.
        min_offset_mm = previous_offsets_mm[is_retained][-1] + (MAX_SLAB_GAP - 1) / 2 * np.diff(offsets_mm).min()
        frames = frames[: np.count_nonzero(is_retained)] + list(
            slab.frames[np.searchsorted(offsets_mm, min_offset_mm) :]
        )
    return replace(slabs[0], frames=frames, has_slabs=True, is_ambiguous=any(slab.is_ambiguous for slab in slabs))


def _split_by_order(positions: list[list[DicomFrame]], detail: str) -> list[DicomVolume]:
    """Assign the nth frame of each position to the nth phase. Returns [] unless an attribute defines that order."""
    phase_count = len(positions[0])
    if any(len(position) != phase_count for position in positions):
        return []
    for getter in (*_ORDERING_ATTRIBUTES, _format_instance_index):
        partitions = [_partition_frames(position, getter) for position in positions]
        if any(len(parts) < phase_count for parts in partitions):
            continue
        phases = list(zip(*([part[0] for part in parts.values()] for parts in partitions), strict=True))
        # Numbering that restarts in the opposite direction differs at each position too, but is not monotonic.
        if getter is not _format_instance_index or all(map(_has_monotonic_numbers, phases)):
            return [DicomVolume(phase, f"{detail}, phase {number}") for number, phase in enumerate(phases, start=1)]
    return []


def _format_instance_index(frame: DicomFrame) -> str:
    return f"{frame.get_text('InstanceNumber')}.{frame.index:09}"


def _has_monotonic_numbers(frames: _Frames) -> bool:
    keys = [_get_numeric_sort_key(_format_instance_index(frame)) for frame in frames]
    return sorted(keys) in (keys, keys[::-1])


def _has_only_shared_slices(positions: list[list[DicomFrame]]) -> bool:
    """Return whether only isolated interior positions have two frames, as where unnumbered slabs share a slice."""
    counts = np.array([len(position) for position in positions])
    return counts.max() == 2 and bool((np.diff([0, *np.flatnonzero(counts == 2), len(counts) - 1]) > 1).all())
