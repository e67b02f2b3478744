"""Paths that SimpleITK can open. On Windows it supports only ASCII paths, so other files go through a copy."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lashape.io.paths import get_file_extension

ASCII_ONLY = sys.platform == "win32"
# The field of a detached .nhdr or .mhd header that names the voxel data file.
_DATA_FILE_FIELD = re.compile(rb"(?im)^(data ?file *: *|ElementDataFile *= *)([^\r\n]+)")


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a temporary directory that SimpleITK can open, even if the user name is not ASCII."""
    parent = Path(tempfile.gettempdir())
    if not _is_supported_path(parent):
        parent = Path(os.environ["SYSTEMROOT"], "Temp")
    with tempfile.TemporaryDirectory(prefix="lashape-", dir=parent) as directory:
        yield Path(directory)


@contextmanager
def provide_readable_path(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary copy of the image file if SimpleITK cannot open `path`."""
    if _is_supported_path(path):
        yield path
        return
    extension = get_file_extension(path)
    with create_temporary_directory() as directory:
        copy_path = directory / f"image{extension}"
        shutil.copyfile(path, copy_path)
        if extension.endswith((".nhdr", ".mhd")):
            _copy_data_file(path.parent, copy_path)
        yield copy_path


@contextmanager
def provide_writable_path(path: Path) -> Iterator[Path]:
    """Yield a path that SimpleITK can write. The file is at `path` when the block exits."""
    if _is_supported_path(path):
        yield path
        return
    with create_temporary_directory() as directory:
        temporary_path = directory / f"image{get_file_extension(path)}"
        yield temporary_path
        shutil.copyfile(temporary_path, path)


def _is_supported_path(path: Path) -> bool:
    return not ASCII_ONLY or str(path.absolute()).isascii()


def _copy_data_file(source_directory: Path, header_path: Path) -> None:
    """Copy the data file of a detached header next to `header_path`, and update the header's reference to it."""
    header = header_path.read_bytes()
    field = _DATA_FILE_FIELD.search(header)
    if field is None:
        return
    data_path = source_directory / field[2].decode("utf-8", "replace").strip()
    if data_path.is_file():
        shutil.copyfile(data_path, header_path.with_name("voxels"))
        header_path.write_bytes(header[: field.start(2)] + b"voxels" + header[field.end(2) :])
