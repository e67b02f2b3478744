"""Named segments: their metadata in Slicer's .seg.nrrd convention, their selection, and what their names denote.

Every reader of named segments returns an image with this metadata, so that all formats share one selection logic.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import SimpleITK as sitk

from lashape.errors import InputError

SEGMENT_METADATA_PREFIX = "Segment"
SELECT_SEGMENTS_ACTION = "Select the atrial blood pool with {option.segments}; several segments are merged."
# Names that an editor assigns by default, or bare label values. They say nothing about the anatomy.
_DEFAULT_NAME = re.compile(r"((segment|label|roi|structure) ?)?[\d.]+")
_ATRIAL_NAME = re.compile(
    r"left.?atri|atri\w+.left|^la\b|laa|append|auric|pulmonary.?vein|\b[lr][simulc]?pv\b|^pvs?\b|body"
)
_NOT_BLOOD_POOL_NAME = re.compile(r"wall|epicard|myocard|scar|fibros|right.?atri|(atri|append|auric)\w*.right")
# Bounds the length of an error message, and covers the 117 structures of TotalSegmentator.
_MAX_LISTED_SEGMENTS = 120


@dataclass(frozen=True)
class LabelSegment:
    """The voxels that equal `value` in one `layer` (component) of an image. An unnamed label is named by its value."""

    name: str
    layer: int
    value: float


def is_default_segment_name(name: str) -> bool:
    """Return whether `name`, such as "Segment_1" or "2", does not identify a structure."""
    return _DEFAULT_NAME.fullmatch(_normalize_name(name)) is not None


def is_atrial_segment_name(name: str) -> bool:
    """Return whether `name` denotes the left atrial blood pool, a pulmonary vein or the appendage."""
    name = _normalize_name(name)
    return bool(_ATRIAL_NAME.search(name)) and not _NOT_BLOOD_POOL_NAME.search(name)


def are_atrial_segment_names(names: Sequence[str]) -> bool:
    """Return whether segments with these `names` can all be parts of the left atrial blood pool.

    >>> are_atrial_segment_names(["Left atrium", "LAA", "RSPV"]), are_atrial_segment_names(["Left atrium", "Aorta"])
    (True, False)
    """
    return all(is_atrial_segment_name(name) or is_default_segment_name(name) for name in names)


def select_segment_indices(names: Sequence[str], selection: Sequence[str]) -> list[int]:
    """Return the indices of the `names` that `selection` lists. Case is ignored, and "_" matches a space.

    With an empty `selection` all names are selected, provided that there is only one or all are atrial.

    Raises:
        InputError: A selected name does not exist, or a selection is required.
    """
    if not selection:
        if len(names) > 1 and not are_atrial_segment_names(names):
            raise make_ambiguous_segments_error(names)
        return list(range(len(names)))
    keys = [_normalize_name(name) for name in names]
    selected_keys = [_normalize_name(str(name)) for name in selection]
    for name, key in zip(selection, selected_keys, strict=True):
        if key not in keys:
            raise InputError(
                "mask.segment_not_found",
                'There is no segment "{name}". The segments are: {segment_names}.',
                action="Correct {option.segments}.",
                name=name,
                segment_names=abbreviate_names(names),
            )
    return [index for index, key in enumerate(keys) if key in selected_keys]


def make_ambiguous_segments_error(names: Sequence[str]) -> InputError:
    """Make the error that lists the segment `names` and asks for a selection."""
    return InputError(
        "mask.ambiguous_segments",
        "The segmentation has several segments that do not form one atrium: {segment_names}.",
        action=SELECT_SEGMENTS_ACTION,
        segment_names=abbreviate_names(names),
    )


def abbreviate_names(names: Sequence[str], max_count: int = _MAX_LISTED_SEGMENTS) -> list[str]:
    """Shorten `names` for a diagnostic to `max_count` items and a count of the rest.

    >>> abbreviate_names(["a", "b", "c"], 1)
    ['a', 'and 2 more']
    """
    return list(names) if len(names) <= max_count else [*names[:max_count], f"and {len(names) - max_count} more"]


def get_named_segments(image: sitk.Image) -> list[LabelSegment]:
    """Return the segments in the metadata of `image`. Files from before Slicer 4.11 have one layer per segment."""
    metadata = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.startswith("Segment")}
    indices = sorted(int(match[1]) for key in metadata if (match := re.fullmatch(r"Segment(\d+)_Name", key)))
    segments = []
    for index in indices:
        layer = int(metadata.get(f"Segment{index}_Layer", index))
        if layer < image.GetNumberOfComponentsPerPixel():
            value = int(metadata.get(f"Segment{index}_LabelValue", 1))
            segments.append(LabelSegment(metadata[f"Segment{index}_Name"], layer, value))
    return segments


def set_segment_names(image: sitk.Image, names_by_value: dict[int, str]) -> None:
    """Name the labels of the single-layer `image` in its metadata, in place."""
    for index, (value, name) in enumerate(names_by_value.items()):
        fields = {"ID": f"Segment_{value}", "Name": " ".join(name.split()), "Layer": "0", "LabelValue": str(value)}
        for field, text in fields.items():
            image.SetMetaData(f"Segment{index}_{field}", text)


def _normalize_name(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())
