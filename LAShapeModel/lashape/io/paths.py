"""File extensions, subject IDs in file names, and the checks that precede reading any file."""

import io
import math
import unicodedata
from pathlib import Path

from lashape.diagnostics import make_error
from lashape.errors import InputError
from lashape.limits import MAX_TEXT_BYTES

IMAGE_EXTENSIONS = (".seg.nrrd", ".seg.nhdr", ".nii.gz", ".nrrd", ".nhdr", ".nii", ".mha", ".mhd")
MESH_EXTENSIONS = (".vtp", ".vtk", ".stl", ".ply", ".obj", ".mesh")
DICOM_EXTENSIONS = (".dcm", ".dicom", ".ima")
ZIP_EXTENSION = ".zip"
WORKBOOK_EXTENSION = ".xlsx"
TABLE_EXTENSIONS = (".csv", WORKBOOK_EXTENSION)
MARKUPS_EXTENSIONS = (".mrk.json", ".fcsv")
LANDMARK_EXTENSIONS = (*MARKUPS_EXTENSIONS, *TABLE_EXTENSIONS)
SEED_EXTENSION = ".seed.mrk.json"
# Compound extensions precede their suffixes, because the first match is taken.
_KNOWN_EXTENSIONS = (
    SEED_EXTENSION,
    *IMAGE_EXTENSIONS,
    *MESH_EXTENSIONS,
    *DICOM_EXTENSIONS,
    *LANDMARK_EXTENSIONS,
    ZIP_EXTENSION,
)
# Covers the text header of every supported mesh format.
HEADER_BYTE_COUNT = 4096
# The encodings in which spreadsheets and Slicer save text.
_TEXT_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def split_file_extension(path: Path) -> tuple[str, str]:
    """Split a file name into a subject ID and a supported extension.

    Returns:
        The NFC-normalised name without the extension, and the extension in lower case, or "" if it is unsupported.

    >>> split_file_extension(Path("a.b (1).NII.GZ"))
    ('a.b (1)', '.nii.gz')
    """
    name = unicodedata.normalize("NFC", path.name)
    for extension in _KNOWN_EXTENSIONS:
        if name.lower().endswith(extension):
            return name[: -len(extension)], extension
    return name, ""


def get_file_extension(path: Path) -> str:
    """Return the supported extension of `path` in lower case, or ""."""
    return split_file_extension(path)[1]


def is_mesh_file(path: Path) -> bool:
    """Return whether `path` has a mesh extension. A .vtk file that holds an image does not count."""
    extension = get_file_extension(path)
    if extension == ".vtk" and path.is_file():
        return b"DATASET STRUCTURED_POINTS" not in read_header_bytes(path).upper()
    return extension in MESH_EXTENSIONS and not path.is_dir()


def is_hidden(name: str) -> bool:
    """Return whether `name` is that of a hidden file, an Office lock file or macOS archive metadata."""
    return name.startswith((".", "~$", "__MACOSX"))


def make_file_error(source: object, code: str, template: str, /, *, action: str, **parameters: object) -> InputError:
    """Make an `InputError` whose diagnostic has `source`, usually a path. The other arguments are `make_error`'s."""
    return InputError.from_diagnostic(make_error(code, template, action=action, **parameters).with_source(source))


def make_corrupt_file_error(source: object, file_format: str, reason: object) -> InputError:
    """Make the error for a file that has the signature or extension of `file_format` but cannot be parsed."""
    return make_file_error(
        source,
        "file.corrupt",
        "The file cannot be read as {file_format} and may be truncated or corrupt ({reason}).",
        action="Copy or export it again.",
        file_format=file_format,
        reason=reason,
    )


def require_file(path: Path, max_bytes: float = math.inf) -> None:
    """Raise `InputError` unless `path` is a file of at most `max_bytes` bytes."""
    if not path.is_file():
        raise make_file_error(path, "file.not_found", "No such file.", action="Check the path.")
    check_file_size(path, path.stat().st_size, max_bytes)


def check_file_size(source: object, byte_count: int, max_bytes: float) -> None:
    """Raise `InputError` for `source` if its content of `byte_count` bytes exceeds `max_bytes`."""
    if byte_count > max_bytes:
        raise make_file_error(
            source,
            "file.too_large",
            "The content takes {size_mb:,.0f} MB; the limit is {max_size_mb:,.0f} MB.",
            action="Export only the data that is needed.",
            size_mb=byte_count / 1e6,
            max_size_mb=max_bytes / 1e6,
        )


def read_header_bytes(path: Path) -> bytes:
    """Read the first `HEADER_BYTE_COUNT` bytes of a file."""
    with path.open("rb") as file:
        return file.read(HEADER_BYTE_COUNT)


def read_text(path: Path) -> str:
    """Read a UTF-8, UTF-16 or Windows-1252 file, with universal newlines."""
    from charset_normalizer import from_path

    require_file(path, MAX_TEXT_BYTES)
    # The library's statistical scoring misjudges short tables, so it is reduced to checking that the bytes decode.
    text = from_path(
        path, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_TEXT_ENCODINGS, preemptive_behaviour=False
    ).best()
    if text is None:
        raise make_file_error(
            path,
            "file.not_text",
            "The file is not UTF-8, UTF-16 or Windows-1252 text.",
            action="Save it as UTF-8 (in a spreadsheet: CSV UTF-8).",
        )
    return io.StringIO(str(text), newline=None).read()
