"""The data set layout of nnU-Net and the Medical Segmentation Decathlon.

A data set has `imagesTr/<ID>_0000.<extension>` beside `labelsTr/<ID>.<extension>`, optionally the same with `Ts`, and
names its labels in dataset.json. The number is the input channel, and the Decathlon omits it.
"""

import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lashape.io.paths import make_corrupt_file_error, read_text, split_file_extension
from lashape.io.segments import get_named_segments, set_segment_names

IMAGE_DIRECTORIES = ("imagesTr", "imagesTs")
LABEL_DIRECTORIES = ("labelsTr", "labelsTs")
_CHANNEL_NAME = re.compile(r"(?P<subject_id>.+)_(?P<channel>000\d)")


def map_channel_files_to_ids(paths: Sequence[Path], label_ids: Collection[str] = ()) -> dict[Path, str]:
    """Return the subject ID of each image file, without its channel number. Channels after the first are omitted.

    Args:
        paths: The files of one image directory.
        label_ids: The IDs of the label files, which tell a channel number from a case number such as `case_0001`.
    """
    names = {path: split_file_extension(path)[0] for path in paths}
    matches = {path: match for path, name in names.items() if (match := _CHANNEL_NAME.fullmatch(name))}
    subject_ids = {match["subject_id"] for match in matches.values()}
    is_case_numbering = len(subject_ids) == 1 < len(matches) and subject_ids.isdisjoint(label_ids)
    if len(matches) < len(names) or is_case_numbering:
        return names
    return {path: match["subject_id"] for path, match in matches.items() if match["channel"] == "0000"}


def attach_label_names(image: sitk.Image, path: Path) -> sitk.Image:
    """Name the labels of `image`, read from `path`, after the data set's dataset.json if there is one."""
    directory = path.absolute().parent
    description_path = directory.parent / "dataset.json"
    if directory.name not in LABEL_DIRECTORIES or not description_path.is_file() or get_named_segments(image):
        return image
    try:
        labels = json.loads(read_text(description_path)).get("labels", {})
        # Version 1 maps values to names. Version 2 maps names to values, or to lists for regions of several labels.
        pairs = [(key, value) if key.isdecimal() else (value, key) for key, value in labels.items()]
        names = {int(value): str(name) for value, name in pairs if not isinstance(value, list)}
    except (ValueError, AttributeError, TypeError) as error:
        raise make_corrupt_file_error(description_path, "an nnU-Net data set description", error) from None
    voxels = sitk.GetArrayViewFromImage(image)
    values = np.unique(voxels[voxels > 0]).tolist()
    if all(value in names for value in values):
        set_segment_names(image, {int(value): names[value] for value in values})
    return image
