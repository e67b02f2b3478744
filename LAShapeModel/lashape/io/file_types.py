"""Identification of a file by its content, so that an error can name what the user actually provided."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from lashape.errors import InputError
from lashape.io.paths import (
    IMAGE_EXTENSIONS,
    LANDMARK_EXTENSIONS,
    SEED_EXTENSION,
    get_file_extension,
    is_mesh_file,
    make_file_error,
    read_header_bytes,
)


@dataclass(frozen=True)
class FileType:
    """A noun phrase that names a type of file, and a suggested action for a user who provided one by mistake."""

    description: str
    action: str = ""


_EXTRACT = "Extract it, and select the extracted files."
_EXPORT_VOLUME = "Export the scan or the segmentation as DICOM, NRRD or NIfTI."
_SAVE_TABLE = "Save the table as .xlsx or .csv, without a password."
DICOM_FILE = FileType("a DICOM file")
ZIP_ARCHIVE = FileType("a zip archive", _EXTRACT)
EXCEL_WORKBOOK = FileType("an Excel workbook")
# Files without the preamble start with one of the first elements of group 0008.
_DICOM_SIGNATURE = rb".{128}DICM|\x08\x00[\x00\x01\x05\x08\x16]\x00"
_TYPES_BY_SIGNATURE = {
    rb"\Z": FileType("empty", "Copy or export it again."),
    _DICOM_SIGNATURE: DICOM_FILE,
    rb"PK\x03\x04|PK\x05\x06": ZIP_ARCHIVE,
    rb"7z\xbc\xaf": FileType("a 7z archive", _EXTRACT),
    rb"Rar!\x1a": FileType("a RAR archive", _EXTRACT),
    rb".{257}ustar": FileType("a tar archive", _EXTRACT),
    rb"%PDF-": FileType("a PDF document", _EXPORT_VOLUME),
    rb"\x89PNG|\xff\xd8\xff|II\*\x00|MM\x00\*|GIF8[79]a": FileType(
        "a picture without patient geometry", _EXPORT_VOLUME
    ),
    rb"....ftyp|RIFF....AVI ": FileType("a video", _EXPORT_VOLUME),
    rb"MATLAB \d": FileType("a MATLAB file", _EXPORT_VOLUME),
    rb"\x89HDF": FileType("an HDF5 file", _EXPORT_VOLUME),
    rb"\x93NUMPY": FileType("a NumPy array without a voxel size", _EXPORT_VOLUME),
    rb"\xd0\xcf\x11\xe0": FileType("a legacy or password-protected Office document", _SAVE_TABLE),
    rb"version https://git-lfs": FileType("a Git LFS pointer", "Download its content with `git lfs pull`."),
    rb"(?i:\s*<(!doctype )?html)": FileType("a web page", "Download the file again."),
}
_GZIP_FILE = FileType("a gzip archive", _EXTRACT)
# Formats that are zip archives, by the name of a member that identifies them.
_ZIP_TYPES_BY_MEMBER = {
    r"xl/workbook\.xml": EXCEL_WORKBOOK,
    r"word/document\.xml": FileType("a Word document", _SAVE_TABLE),
    r"META-INF/manifest\.xml|Index/Document\.iwa": FileType("an OpenDocument or Numbers file", _SAVE_TABLE),
    r".*\.mrml": FileType("a Slicer scene", "Open it in Slicer, and save the scan or segmentation as NRRD."),
    r"[^/]*\.npy": FileType("a NumPy archive, such as a shape model"),
}


def has_dicom_signature(header: bytes) -> bool:
    """Return whether `header`, the first 132 or more bytes of a file, starts a DICOM file."""
    return re.match(_DICOM_SIGNATURE, header, re.DOTALL) is not None


def detect_file_type(path: Path) -> FileType | None:
    """Identify the file at `path` by its signature.

    Returns:
        None for NRRD, NIfTI, MetaImage, mesh and text files, which their extension identifies, and for unknown files.
    """
    header = read_header_bytes(path)
    if header.startswith(b"\x1f\x8b") and get_file_extension(path) != ".nii.gz":
        return _GZIP_FILE
    for signature, file_type in _TYPES_BY_SIGNATURE.items():
        if re.match(signature, header, re.DOTALL):
            return _detect_zip_type(path) if file_type is ZIP_ARCHIVE else file_type
    return None


def describe_file(path: Path) -> str:
    """Return a noun phrase for what the existing file or directory `path` is, such as "a surface mesh"."""
    if path.is_dir():
        return "a directory"
    if file_type := detect_file_type(path):
        return file_type.description
    if is_mesh_file(path):
        return "a surface mesh"
    extension = get_file_extension(path)
    if extension in (*IMAGE_EXTENSIONS, ".vtk"):
        return "an image or a mask"
    if extension in (*LANDMARK_EXTENSIONS, SEED_EXTENSION):
        return "a table or a list of points"
    return f"in an unsupported format ({path.suffix or 'no extension'})"


def make_file_type_error(path: Path, expected: str, action: str) -> InputError:
    """Make the error for a file of the wrong type.

    Args:
        path: An existing file or directory.
        expected: Noun phrase for what was expected, such as "a mask or a mesh".
        action: Suggested action, used unless the file's actual type has a more specific one.
    """
    file_type = detect_file_type(path) if path.is_file() else None
    return make_file_error(
        path,
        "file.wrong_type",
        "Expected {expected}, but this is {actual}.",
        action=(file_type and file_type.action) or action,
        expected=expected,
        actual=describe_file(path),
    )


def _detect_zip_type(path: Path) -> FileType:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        return ZIP_ARCHIVE
    matches = (
        file_type
        for pattern, file_type in _ZIP_TYPES_BY_MEMBER.items()
        if any(re.fullmatch(pattern, name) for name in names)
    )
    return next(matches, ZIP_ARCHIVE)
