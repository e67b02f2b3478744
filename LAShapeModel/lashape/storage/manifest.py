"""Manifests, which distinguish the files that lashape generated in a directory from the user's.

Each output, such as a build, a fit or one mask, has a JSON manifest under `.lashape/written`.
"""

import json
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from lashape.runtime.atomic import write_text

STATE_DIRECTORY = ".lashape"
# Read size for checksums, so that a large model is never held in memory at once.
_CHUNK_BYTES = 2**24


@dataclass(frozen=True)
class Manifest:
    """The record of one output.

    Attributes:
        files: CRC-32 checksums, by POSIX path relative to the output directory.
        subject: Fingerprint of the patient's shape, if the output describes one patient.
        is_result: False for files that may be a study's input, such as a mask.
    """

    files: dict[str, str] = field(default_factory=dict)
    subject: str = ""
    is_result: bool = True

    def save(self, path: Path) -> None:
        """Write the manifest to `path`."""
        write_text(path, json.dumps(asdict(self)))

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Read a manifest, or return None if it is missing or invalid. Its files are then protected as the user's."""
        try:
            manifest = cls(**json.loads(path.read_text("utf-8")))
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
            return None
        return manifest if all(map(is_contained_path, manifest.files)) else None


def get_manifest_path(directory: Path, output_name: str) -> Path:
    """Return the path of the manifest of the output `output_name`, such as "fit", in `directory`."""
    return directory / STATE_DIRECTORY / "written" / f"{output_name}.json"


def list_generated_results(directory: Path) -> set[str]:
    """Return the names of the direct children of `directory` that a fit, plan, export or build generated."""
    names: set[str] = set()
    for path in (directory / STATE_DIRECTORY / "written").glob("*.json"):
        manifest = Manifest.load(path)
        if manifest and manifest.is_result:
            names.update(name.split("/")[0] for name in manifest.files)
    return names


def is_contained_path(name: str) -> bool:
    """Return whether `name` is relative and has no "..". Manifests are copied with directories, so are untrusted."""
    return not Path(name).anchor and ".." not in Path(name).parts


def compute_checksum(path: Path) -> str:
    """Compute a file's CRC-32, as eight hexadecimal digits."""
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"


def compute_checksums(directory: Path) -> dict[str, str]:
    """Compute the checksum of every file under `directory`, by relative POSIX path."""
    files = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): compute_checksum(path) for path in files}
