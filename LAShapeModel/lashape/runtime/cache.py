"""A content-addressed cache of arrays. Keys cover the inputs, the libraries' versions and lashape's own code."""

import hashlib
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy
import SimpleITK as sitk
from vtkmodules.vtkCommonCore import vtkVersion

from lashape import __version__
from lashape.runtime.arrays import Arrays
from lashape.runtime.atomic import replace_atomically

# Hexadecimal digits of a key: 128 bits make a collision negligible, and keep file names short.
_KEY_LENGTH = 32


@dataclass(frozen=True, eq=False)
class CacheEntry:
    """A handle to cached arrays, loaded on demand so that a large cohort is never held in memory at once.

    Attributes:
        key: The cache key.
        location: The .npz file, or the arrays themselves if the cache has no directory.
    """

    key: str
    location: Path | Arrays

    def load(self) -> Arrays:
        """Load all arrays."""
        if not isinstance(self.location, Path):
            return self.location
        with self.location.open("rb") as file, np.load(file) as archive:
            return dict(archive)

    def load_array(self, name: str) -> np.ndarray:
        """Load the array `name` without reading the others."""
        if not isinstance(self.location, Path):
            return self.location[name]
        with self.location.open("rb") as file, np.load(file) as archive:
            return archive[name]


@dataclass(frozen=True)
class ArrayCache:
    """Stores one .npz file per key in `directory`. With `directory` None, it stores nothing."""

    directory: Path | None = None

    def get_or_compute(self, key: str, compute: Callable[[], Arrays]) -> CacheEntry:
        """Return the entry for `key`, calling `compute` first if the entry is missing or corrupt."""
        if self.directory is None:
            return CacheEntry(key, compute())
        path = self.directory / f"{key}.npz"
        entry = CacheEntry(key, path)
        try:
            entry.load()
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            arrays: dict[str, Any] = compute()
            with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                np.savez(file, **arrays)
        return entry

    def evict_all_except(self, keys: Iterable[str]) -> None:
        """Delete every entry whose key is not in `keys`."""
        retained_keys = set(keys)
        for path in self.directory.iterdir() if self.directory else ():
            if path.stem not in retained_keys:
                path.unlink(missing_ok=True)


def compute_cache_key(*parts: object) -> str:
    """Compute the key of a result that depends on `parts` and on this version of the code and its libraries."""
    return compute_content_digest(_compute_code_digest(), *parts)


def compute_content_digest(*parts: object) -> str:
    """Compute a hexadecimal digest of `parts`: of an array's shape, type and bytes, and of anything else's `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr((part.shape, part.dtype.str)).encode())
            digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()[:_KEY_LENGTH]


def get_library_versions() -> dict[str, str]:
    """Return the versions of lashape and of the libraries that affect its numerical results, by name."""
    return {
        "lashape": __version__,
        "numpy": np.__version__,
        "scipy": scipy.__version__,
        "vtk": vtkVersion.GetVTKVersion(),
        "SimpleITK": sitk.Version.VersionString(),
    }


@cache
def _compute_code_digest() -> str:
    digest = hashlib.sha256(repr(get_library_versions()).encode())
    package_directory = Path(__file__).parents[1]
    for path in sorted([*package_directory.rglob("*.py"), *package_directory.rglob("*.npz")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()
