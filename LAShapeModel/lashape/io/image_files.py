"""NRRD, NIfTI, MetaImage and legacy VTK images, read through SimpleITK."""

import gzip
import math
import re
import zlib
from pathlib import Path

import SimpleITK as sitk

from lashape.io import grids, itk_paths
from lashape.io.masks import is_mask
from lashape.io.nifti import read_nifti_header
from lashape.io.paths import get_file_extension, make_corrupt_file_error, make_file_error, read_header_bytes
from lashape.io.process_locale import preserve_locale
from lashape.io.segments import SEGMENT_METADATA_PREFIX

# By last suffix. The reader is set explicitly because ITK does not recognise upper-case extensions.
_ITK_IMAGE_IO = {
    "nrrd": "NrrdImageIO",
    "nhdr": "NrrdImageIO",
    "mha": "MetaImageIO",
    "mhd": "MetaImageIO",
    "nii": "NiftiImageIO",
    "gz": "NiftiImageIO",
    "vtk": "VTKImageIO",
}
_ASCII_VTK_COLOUR_SCALARS = re.compile(rb"(?s)\A# vtk.*\nASCII\s.*\nCOLOR_SCALARS")


def read_image_file(path: Path, nifti_grid: str | None = None) -> sitk.Image:
    """Read one 3D image onto an orthogonal grid in LPS mm.

    Args:
        path: A file in any format that SimpleITK reads.
        nifti_grid: "qform" or "sform". Required only for a NIfTI file whose two grids disagree.
    """
    try:
        is_nifti = get_file_extension(path).startswith(".nii")
        image = _read_nifti(path, nifti_grid) if is_nifti else _read_with_itk(path, path)
    except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise make_corrupt_file_error(path, "an image", str(error).strip().rpartition("\n")[2]) from None
    return normalize_volume(image, path)


def normalize_volume(image: sitk.Image, source: Path | str) -> sitk.Image:
    """Return `image` as one 3D volume on an orthogonal grid, with its metadata.

    Args:
        image: A 3D image, or one whose further dimensions have size 1.
        source: Name of the image in diagnostics.
    """
    _check_image_size(source, image.GetSize(), image.GetNumberOfComponentsPerPixel())
    if image.GetDimension() > 3:
        image = image[(slice(None),) * 3 + (0,) * (image.GetDimension() - 3)]
    shear = grids.compute_shear(grids.get_image_grid(image)[1])
    if shear < grids.ROUNDING_SHEAR:
        return image
    if shear < grids.NEGLIGIBLE_SHEAR:
        return grids.orthogonalize_axes(image)
    return grids.resample_without_shear(image, is_mask(image), source)


def _read_nifti(path: Path, grid_selection: str | None) -> sitk.Image:
    header = read_nifti_header(path)
    _check_image_size(path, header.size)
    grid = header.select_grid_override(grid_selection)
    header.check_file_length()
    if grid is None:
        return _read_with_itk(path, path)
    with itk_paths.create_temporary_directory() as directory:
        header.copy_without_grids(directory / "image.nii")
        image = normalize_volume(_read_with_itk(directory / "image.nii", path), path)
    grids.set_image_grid(image, grid[:, 3], grid[:, :3])
    return image


def _read_with_itk(path: Path, source: Path) -> sitk.Image:
    """Read `path` after validating its header. `source` names it in diagnostics."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(_ITK_IMAGE_IO.get(get_file_extension(path).rpartition(".")[2], ""))
    with itk_paths.provide_readable_path(path) as readable_path, preserve_locale():
        reader.SetFileName(str(readable_path))
        reader.ReadImageInformation()
        component_count = reader.GetNumberOfComponents()
        _check_image_size(source, reader.GetSize(), component_count)
        if component_count > 1 and not any(key.startswith(SEGMENT_METADATA_PREFIX) for key in reader.GetMetaDataKeys()):
            raise make_file_error(
                source,
                "image.not_scalar",
                "The image has {component_count} values per voxel, like a cine or a colour image.",
                action="Export a single phase, or export the segmentation as a label map.",
                component_count=component_count,
            )
        image = reader.Execute()
    if _ASCII_VTK_COLOUR_SCALARS.search(read_header_bytes(path)):
        return sitk.Cast(sitk.Round(255 * image), sitk.sitkUInt8)  # ASCII VTK stores bytes as fractions of 255.
    return image


def _check_image_size(source: Path | str, size: tuple[int, ...], component_count: int = 1) -> None:
    if len(size) < 3 or min(size[:3]) < 2 or math.prod(size[3:]) != 1:
        raise make_file_error(
            source,
            "image.not_3d",
            "The image has size ({size}), but one 3D volume is required.",
            action="Export a single phase with all its slices.",
            size=size,
        )
    grids.check_voxel_count(source, math.prod(size) * component_count)
