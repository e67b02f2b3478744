"""The manifest that accompanies network weights: the version, checksum and training record of each file."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from lashape.nn.unet import DATA_DIRECTORY

MANIFEST_FILE_NAME = "networks.json"
# Hexadecimal digits of the checksum that an identity includes.
_IDENTITY_DIGIT_COUNT = 12


@dataclass(frozen=True)
class NetworkRecord:
    """The provenance of one weights file.

    Attributes:
        version: Incremented each time the network is retrained.
        sha256: Checksum of the file.
        data: What it was trained on.
        commands: The training commands, in the order in which they ran.
        sample_count: Training samples seen.
        device: The hardware that it was trained on.
    """

    version: int
    sha256: str
    data: str
    commands: list[str]
    sample_count: int
    device: str


def read_manifest(directory: Path = DATA_DIRECTORY) -> dict[str, NetworkRecord]:
    """Read the record of each network in `directory`, by name. A directory without a manifest has none."""
    path = directory / MANIFEST_FILE_NAME
    content = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    return {name: NetworkRecord(**fields) for name, fields in content.items()}


def update_manifest(directory: Path, name: str, record: NetworkRecord) -> None:
    """Add or replace the record of the network `name` in the manifest of `directory`."""
    content = {key: asdict(value) for key, value in (read_manifest(directory) | {name: record}).items()}
    (directory / MANIFEST_FILE_NAME).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def compute_weights_checksum(path: Path) -> str:
    """Compute the SHA-256 of a weights file, in hexadecimal."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def get_network_identities() -> dict[str, str]:
    """Return `<version>-<start of the checksum>` of each shipped network, by name."""
    return {
        name: f"{record.version}-{record.sha256[:_IDENTITY_DIGIT_COUNT]}" for name, record in read_manifest().items()
    }
