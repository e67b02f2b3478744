"""Discovery of DICOM files in a directory, a zip archive or a DICOMDIR.

Archive members are streamed, so no patient data is extracted to disk.
"""

import io
import os
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import IO

from lashape.errors import InputError
from lashape.io.file_types import ZIP_ARCHIVE, detect_file_type, has_dicom_signature
from lashape.io.paths import (
    DICOM_EXTENSIONS,
    ZIP_EXTENSION,
    check_file_size,
    get_file_extension,
    is_hidden,
    make_corrupt_file_error,
    make_file_error,
    read_header_bytes,
)
from lashape.limits import MAX_ARCHIVE_BYTES

# The preamble and the "DICM" prefix.
_SIGNATURE_BYTE_COUNT = 132
# About the size of a header. The default of Python 3.14 would make a listing read 128 KB of each file.
_BUFFER_BYTES = 8192
_MODALITY_TAG = 0x00080060
_ZIP_ENCRYPTED_FLAG = 0x1
_SUPPORTED_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


@dataclass(frozen=True)
class DicomFile:
    """A file at `path`, or the member named `member` of the zip archive at `path`."""

    path: Path
    member: str = ""

    @property
    def directory(self) -> str:
        """The directory of the file, on disk or in the archive."""
        return str(PurePosixPath(self.member).parent if self.member else self.path.parent)

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)


def is_dicom_source(path: Path) -> bool:
    """Return whether `path` is a directory, a zip archive or a DICOM file, which can have any extension or none."""
    if not path.is_file():
        return path.is_dir()
    extension = get_file_extension(path)
    if extension == ZIP_EXTENSION:
        return detect_file_type(path) is ZIP_ARCHIVE
    return has_dicom_signature(read_header_bytes(path)) or (
        extension in DICOM_EXTENSIONS and not detect_file_type(path)
    )


def contains_dicom_files(path: Path) -> bool:
    """Return whether the directory or zip archive `path` holds a DICOM file at any depth."""
    return any(iterate_dicom_streams(path))


def contains_segmentation(path: Path) -> bool:
    """Return whether the DICOM data at `path` includes a SEG or an RTSTRUCT. Much faster than a full listing."""
    for file, stream in iterate_dicom_streams(path):
        with translate_dicom_errors(file) as pydicom:
            header = pydicom.filereader.read_partial(stream, lambda tag, *_: tag > _MODALITY_TAG, force=True)
            if header.get("Modality") in ("SEG", "RTSTRUCT"):
                return True
    return False


def read_patient_key(path: Path) -> tuple[str, str] | None:
    """Return the patient ID and study UID of the first DICOM file in `path`, or None. Keep them out of outputs."""
    for file, stream in iterate_dicom_streams(path):
        with translate_dicom_errors(file) as pydicom:
            dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
            return str(dataset.get("PatientID", "")), str(dataset.get("StudyInstanceUID", ""))
    return None


def iterate_dicom_streams(path: Path) -> Iterator[tuple[DicomFile, IO[bytes]]]:
    """Yield each DICOM file of `path`, for which `is_dicom_source` holds, with a stream that is open meanwhile."""
    for file, stream in open_dicom_files(_list_candidate_files(path)):
        with translate_dicom_errors(file):
            is_dicom = has_dicom_signature(stream.read(_SIGNATURE_BYTE_COUNT))
            stream.seek(0)
        if is_dicom or (file.member or file.path.name).lower().endswith(DICOM_EXTENSIONS):
            yield file, stream


def open_dicom_files(files: Iterable[DicomFile]) -> Iterator[tuple[DicomFile, IO[bytes]]]:
    """Yield each of `files` with a stream that is open meanwhile. Each archive is opened once."""
    with ExitStack() as stack:
        archives: dict[Path, zipfile.ZipFile] = {}
        for file in files:
            if not file.member:
                stream: IO[bytes] = file.path.open("rb", buffering=_BUFFER_BYTES)
            else:
                with translate_dicom_errors(file):
                    if file.path not in archives:
                        archives[file.path] = stack.enter_context(zipfile.ZipFile(file.path))
                    # pydicom makes many small reads, which an archive member serves slowly without a buffer.
                    stream = io.BufferedReader(archives[file.path].open(file.member), _BUFFER_BYTES)  # type: ignore[type-var]
            with stream:
                yield file, stream


@contextmanager
def translate_dicom_errors(source: object) -> Iterator[ModuleType]:
    """Yield pydicom, and turn its many exception types into `InputError` for `source`.

    Its warnings and exception messages are dropped, because they quote attribute values such as patient names.
    """
    import pydicom

    try:
        with warnings.catch_warnings(action="ignore"):
            yield pydicom
    except (MemoryError, InputError):
        raise
    except Exception as error:
        raise make_corrupt_file_error(source, "DICOM", type(error).__name__) from None


def _list_candidate_files(path: Path) -> Iterable[DicomFile]:
    if path.is_dir():
        return _list_directory(path)
    if get_file_extension(path) == ZIP_EXTENSION:
        return _list_archive(path)
    if path.stem.upper() == "DICOMDIR":
        return _list_dicomdir_references(path)
    return [DicomFile(path)]


def _list_directory(directory: Path) -> Iterator[DicomFile]:
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = sorted(name for name in subdirectories if not is_hidden(name))
        paths = (Path(parent, name) for name in sorted(names) if not is_hidden(name))
        yield from (DicomFile(path) for path in paths if path.is_file())


def _list_archive(path: Path) -> list[DicomFile]:
    """List the members after checking their declared sizes, beyond which `zipfile` never decompresses."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
    except zipfile.BadZipFile as error:
        raise make_corrupt_file_error(path, "a zip archive", error) from None
    check_file_size(path, sum(member.file_size for member in members), MAX_ARCHIVE_BYTES)
    is_encrypted = any(member.flag_bits & _ZIP_ENCRYPTED_FLAG for member in members)
    if is_encrypted or any(member.compress_type not in _SUPPORTED_ZIP_METHODS for member in members):
        raise make_file_error(
            path,
            "dicom.unreadable_archive",
            "The zip archive {reason}.",
            action="Extract it, and select the extracted directory.",
            reason="is password-protected" if is_encrypted else "uses an unsupported compression method",
        )
    names = sorted(member.filename for member in members)
    return [DicomFile(path, name) for name in names if not any(map(is_hidden, PurePosixPath(name).parts))]


def _list_dicomdir_references(path: Path) -> list[DicomFile]:
    """List the existing files that a DICOMDIR references. Case is ignored, since a mounted disc can change it."""
    with translate_dicom_errors(path) as pydicom:
        records = pydicom.dcmread(path).DirectoryRecordSequence
        file_ids = [record.ReferencedFileID for record in records if record.get("ReferencedFileID")]
        references = {(file_id if isinstance(file_id, str) else "/".join(file_id)).upper() for file_id in file_ids}
    files = [
        file
        for file in _list_directory(path.parent)
        if file.path.relative_to(path.parent).as_posix().upper() in references
    ]
    if len(files) < len(references):
        raise make_file_error(
            path,
            "dicom.referenced_files_missing",
            "{missing_count} of the {file_count} files that this DICOMDIR lists are missing.",
            action="Copy the whole disc, or select the directory that holds the slices.",
            missing_count=len(references) - len(files),
            file_count=len(references),
        )
    return files
