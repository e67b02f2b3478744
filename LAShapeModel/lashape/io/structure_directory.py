"""Directories with one binary mask per anatomical structure, as TotalSegmentator writes them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lashape.errors import InputError, add_error_source
from lashape.geometry.compartments import MAX_GAP_MM
from lashape.geometry.occupancy import compute_bounding_box
from lashape.io.image_files import read_image_file
from lashape.io.paths import IMAGE_EXTENSIONS, is_hidden, split_file_extension
from lashape.io.segments import abbreviate_names, select_segment_indices, set_segment_names

# These match whole file names, so that a study with subjects such as left_atrium_01 is not taken for one subject.
_BODY_NAME = re.compile(r"(heart[ _-])?(atrium[ _-]left|left[ _-]atrium)", re.IGNORECASE)
_PROTRUSION_NAME = re.compile(
    r"pulmonary[ _-]veins?|(atrial[ _-]appendage|auricle)[ _-]left|left[ _-]atrial[ _-]appendage", re.IGNORECASE
)
# The only body name that marks a directory by itself, because a study can have a subject named left_atrium.
_TOTALSEGMENTATOR_BODY_NAME = "heart_atrium_left"
# The subdirectory of a subject that holds the masks in the TotalSegmentator data set.
_MASK_SUBDIRECTORY = "segmentations"


def find_structure_files(directory: Path) -> dict[str, Path]:
    """Return the mask files of `directory` by structure name, or {} unless they include a left atrial structure."""
    for parent in (directory, directory / _MASK_SUBDIRECTORY):
        if not parent.is_dir():
            continue
        names_and_extensions = {path: split_file_extension(path) for path in sorted(parent.iterdir())}
        files = {
            name: path
            for path, (name, extension) in names_and_extensions.items()
            if extension in IMAGE_EXTENSIONS and not is_hidden(path.name)
        }
        if any(name.lower() == _TOTALSEGMENTATOR_BODY_NAME or _PROTRUSION_NAME.fullmatch(name) for name in files):
            return files
    return {}


def read_structure_files(
    directory: Path, files: dict[str, Path], segments: Sequence[str], nifti_grid: str | None
) -> sitk.Image:
    """Merge the masks of the left atrium into one image. The files of other structures are not opened.

    Args:
        directory: The subject's directory, for diagnostics.
        files: The result of `find_structure_files`.
        segments: The structures to merge. If empty: the atrium, the pulmonary veins and the appendage.
        nifti_grid: As for `read_image_file`.

    Returns:
        A mask of value 1 on the grid of the first structure. Its metadata lists the selected names.
    """
    with add_error_source(directory):
        names = _select_structures(list(files), segments)
    reference = read_image_file(files[names[0]], nifti_grid)
    foreground = _binarize_mask(reference)
    for name in names[1:]:
        mask = read_image_file(files[name], nifti_grid)
        resampled = sitk.Resample(mask, reference, sitk.Transform(), sitk.sitkNearestNeighbor)
        _attach_structure(foreground, _binarize_mask(resampled), np.array(reference.GetSpacing())[::-1])
    merged = sitk.GetImageFromArray(foreground.view(np.uint8))
    merged.CopyInformation(reference)
    set_segment_names(merged, dict(enumerate(names if segments else names[:1], start=1)))
    return merged


def _select_structures(names: list[str], segments: Sequence[str]) -> list[str]:
    """Return the selected names, with the atrial body first."""
    body_names = [name for name in names if _BODY_NAME.fullmatch(name)]
    if segments:
        selected = [names[index] for index in select_segment_indices(names, segments)]
        return sorted(selected, key=lambda name: name not in body_names)
    if not body_names:
        raise InputError(
            "mask.atrium_structure_missing",
            "The directory has a mask per structure, but none of the left atrium: {segment_names}.",
            action="Add heart_atrium_left (task heartchambers_highres), or set {option.segments}.",
            segment_names=abbreviate_names(names),
        )
    return [*body_names, *(name for name in names if _PROTRUSION_NAME.fullmatch(name))]


def _binarize_mask(mask: sitk.Image) -> np.ndarray:
    voxels = sitk.GetArrayViewFromImage(mask)
    return voxels > np.nanmax(voxels) / 2


def _attach_structure(foreground: np.ndarray, structure: np.ndarray, spacing: np.ndarray) -> None:
    """Add the boolean `structure` to `foreground` in place, and bridge gaps of up to `MAX_GAP_MM` between them.

    Structures that come from separate networks can miss each other by a voxel, and a detached vein would be discarded.
    """
    if not structure.any():
        return
    box = compute_bounding_box(structure, margin=int(MAX_GAP_MM / spacing.min()) + 2)
    existing, added = foreground[box], structure[box]
    components, _ = ndimage.label(added)
    detached = added & ~np.isin(components, components[ndimage.binary_dilation(existing)])
    if detached.any() and existing.any():
        path_lengths_mm = sum(ndimage.distance_transform_edt(~part, spacing) for part in (existing, detached))
        existing |= path_lengths_mm <= MAX_GAP_MM + spacing.max()  # Distances are between voxel centres.
    existing |= added
