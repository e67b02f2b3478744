"""Scans and masks in any supported format: dispatch to a reader, and the mask writer."""

import errno
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from lashape.errors import InputError
from lashape.io import itk_paths
from lashape.io.dicom.series import DicomContents, list_dicom_contents
from lashape.io.dicom.sources import is_dicom_source
from lashape.io.file_types import detect_file_type, make_file_type_error
from lashape.io.image_files import normalize_volume as normalize_volume
from lashape.io.image_files import read_image_file
from lashape.io.masks import is_mask
from lashape.io.nnunet import attach_label_names
from lashape.io.paths import (
    IMAGE_EXTENSIONS,
    LANDMARK_EXTENSIONS,
    get_file_extension,
    is_mesh_file,
    make_file_error,
    require_file,
)
from lashape.io.segments import SEGMENT_METADATA_PREFIX
from lashape.io.structure_directory import find_structure_files, read_structure_files
from lashape.runtime.atomic import PathLike, replace_atomically

MASK_EXTENSIONS = (".nrrd", ".seg.nrrd", ".nii", ".nii.gz", ".mha")


@dataclass(frozen=True)
class SubjectImages:
    """The mask and the scan of one subject. At least one of them is set."""

    mask: sitk.Image | None
    scan: sitk.Image | None


def read_image(path: PathLike, series: str | None = None, segments: Sequence[str] = ()) -> sitk.Image:
    """Read one scan or mask. From DICOM data with both, the scan is read.

    Args:
        path: An image file; a DICOM directory, zip archive, DICOMDIR or file; or a directory with a mask per structure.
        series: The DICOM volume, by number, description or cardiac phase percentage; or the NIfTI grid, "qform" or
            "sform". Required only if the input is ambiguous.
        segments: The segments to load from a DICOM SEG, an RTSTRUCT or a directory of structures.

    Returns:
        A 3D image on an orthogonal grid in LPS mm. A scan from DICOM has the metadata `ACQUISITION_KEYWORDS`. Named
        segments are described by the metadata of a .seg.nrrd file.
    """
    path = Path(path)
    if structure_files := find_structure_files(path):
        return read_structure_files(path, structure_files, segments, series)
    if not is_dicom_source(path):
        return _read_single_file(path, series)
    contents = list_dicom_contents(path)
    if contents.volumes or not contents.segmentations:
        return normalize_volume(contents.select_volume(series).read_image(), path)
    return _read_dicom_images(contents, segments, series, read_scan=False).mask


def read_subject_images(
    path: PathLike,
    segments: Sequence[str] = (),
    series: str | None = None,
    scan_path: PathLike | None = None,
    *,
    read_scan: bool = True,
) -> SubjectImages:
    """Read the input of one subject, which is a mask, a scan, or DICOM data with a scan and its SEG or RTSTRUCT.

    Args:
        path: As for `read_image`.
        segments: As for `read_image`.
        series: As for `read_image`. It can also name one of several DICOM segmentations.
        scan_path: The scan that belongs to the mask at `path`, if it is stored separately.
        read_scan: Whether to load the scan when there is a mask.
    """
    path = Path(path)
    if not find_structure_files(path) and is_dicom_source(path):
        images = _read_dicom_images(list_dicom_contents(path), segments, series, read_scan)
    else:
        images = _classify_image(read_image(path, series, segments))
    if images.scan is None and scan_path and read_scan:
        return SubjectImages(images.mask, read_image(scan_path, series))
    return images


def write_mask(path: PathLike, mask: sitk.Image) -> None:
    """Write `mask` atomically, in the format that the extension of `path` names.

    Only segment metadata is written, because other keys can identify the patient.
    """
    mask = sitk.Image(mask)
    mask.MakeUnique()  # Otherwise the metadata is shared with the caller's image.
    for key in mask.GetMetaDataKeys():
        if not key.startswith(SEGMENT_METADATA_PREFIX):
            mask.EraseMetaData(key)
    with replace_atomically(path, get_mask_extension(path)) as temporary_path:
        try:
            with itk_paths.provide_writable_path(temporary_path) as writable_path:
                sitk.WriteImage(mask, str(writable_path), useCompression=True, compressionLevel=1)
            read_image_file(temporary_path)  # Some ITK writers do not report a full disk.
        except (RuntimeError, InputError):
            raise OSError(errno.EIO, "The image could not be written; check permissions and free space") from None


def get_mask_extension(path: PathLike) -> str:
    """Return the extension of the output `path`. Raises `InputError` unless it is one of `MASK_EXTENSIONS`."""
    extension = get_file_extension(Path(path))
    if extension not in MASK_EXTENSIONS:
        raise make_file_error(
            path,
            "image.unsupported_output_extension",
            "A mask cannot be written with this extension.",
            action="Use one of {extensions}.",
            extensions=MASK_EXTENSIONS,
        )
    return extension


def _read_single_file(path: Path, nifti_grid: str | None) -> sitk.Image:
    require_file(path)
    extension = get_file_extension(path)
    if detect_file_type(path) is None and not is_mesh_file(path) and extension not in LANDMARK_EXTENSIONS:
        try:
            return attach_label_names(read_image_file(path, nifti_grid), path)
        except InputError as error:
            # Without a supported extension the file was only offered to SimpleITK, so it need not be corrupt.
            if extension or error.code != "file.corrupt":
                raise
    raise make_file_type_error(path, "an image", f"Provide DICOM or one of {', '.join(IMAGE_EXTENSIONS)}.")


def _classify_image(image: sitk.Image) -> SubjectImages:
    return SubjectImages(image, None) if is_mask(image) else SubjectImages(None, image)


def _read_dicom_images(
    contents: DicomContents, segments: Sequence[str], series: str | None, read_scan: bool
) -> SubjectImages:
    segmentation = contents.select_segmentation(series, segments)
    if segmentation is None:
        return _classify_image(normalize_volume(contents.select_volume(series).read_image(), contents.path))
    volume = contents.find_source_volume(segmentation, series)
    mask = normalize_volume(contents.read_segmentation(segmentation, segments, volume), contents.path)
    scan = normalize_volume(volume.read_image(), contents.path) if volume and read_scan else None
    return SubjectImages(mask, scan)
