"""Atomic file writes: a reader sees the old content or the new, never a partial file."""

import sys
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lashape.errors import InputError

PathLike = str | Path

# Delays before each retry of a rename. On Windows, indexers and virus scanners hold new files open for up to a second.
_RENAME_RETRY_DELAYS_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6) if sys.platform == "win32" else ()


def rename_file(source: Path, target: Path) -> Path:
    """Rename `source` over `target` and return `target`. On Windows, retry while another process blocks the rename."""
    for delay in _RENAME_RETRY_DELAYS_SECONDS:
        try:
            return source.replace(target)
        except PermissionError:
            time.sleep(delay)
    return source.replace(target)


@contextmanager
def replace_atomically(path: PathLike, suffix: str = "") -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block succeeds.

    Args:
        path: The file to create or replace. Missing parent directories are created.
        suffix: The temporary file's extension, for writers that select the format by it.

    Raises:
        OSError: The write failed. Its `filename` is `path`.
    """
    path = Path(path)
    if path.is_dir():
        raise InputError("output.is_directory", "{path} is a directory.", action="Give a file name.", path=path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:12]}{suffix}")
    try:
        yield temporary_path
        rename_file(temporary_path, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write `content` to `path` atomically."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_text(path: PathLike, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    write_bytes(path, text.encode("utf-8"))


def check_inputs_preserved(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Raise `InputError` if any of `outputs` is one of `inputs`, or is a directory that contains one."""
    targets = {Path(output).resolve() for output in outputs}
    for path in inputs:
        resolved = Path(path).resolve()
        if targets & {resolved, *resolved.parents}:
            raise InputError(
                "output.overwrites_input",
                "The output would overwrite the input {path}.",
                action="Choose another output.",
                path=path,
            )
