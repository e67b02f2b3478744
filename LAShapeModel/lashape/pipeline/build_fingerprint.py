"""Detection of a build whose inputs, options and outputs have not changed since it was written."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from lashape.io.paths import MESH_EXTENSIONS, ZIP_EXTENSION, get_file_extension, read_header_bytes
from lashape.io.study import Study
from lashape.options.build import BuildOptions
from lashape.options.declaration import OptionKind, get_declared_options
from lashape.pipeline.load_atrium import select_paths
from lashape.runtime.atomic import write_text
from lashape.runtime.cache import compute_cache_key
from lashape.storage.build_directory import SUMMARY_FILE, Build
from lashape.storage.manifest import STATE_DIRECTORY, compute_checksum

_FINGERPRINT_FILE = Path(STATE_DIRECTORY, "build_fingerprint")
# Formats that are complete in one file. The others, such as .mhd or a single DICOM slice, refer to further files.
_SELF_CONTAINED_EXTENSIONS = (*MESH_EXTENSIONS, ZIP_EXTENSION, ".seg.nrrd", ".nrrd", ".nii", ".nii.gz", ".mha")
# The header fields with which NRRD and MetaImage name a separate file of voxels.
_DETACHED_DATA_PATTERN = re.compile(rb"(?im)^(data ?file:|ElementDataFile = (?!LOCAL))")
# Options that do not affect the results.
_EXECUTION_OPTIONS = ("jobs", "scheduler")


def compute_build_fingerprint(
    study: Study, lge_scans: Mapping[str, Path], options: BuildOptions, is_synthetic: bool
) -> str | None:
    """Compute a digest of the code, the options and the content of every input file.

    Args:
        study: The subjects and their table.
        lge_scans: The scans in which fibrosis is measured, by subject ID.
        options: The build's options.
        is_synthetic: Whether the study is marked as synthetic.

    Returns:
        The digest, or None if a subject is invalid or may depend on files that are not listed.
    """
    parts: list[object] = [is_synthetic, options.images is None, _digest_path(study.table_path)]
    for name, declared in get_declared_options(BuildOptions).items():
        if declared.option.kind is not OptionKind.PATH and name not in _EXECUTION_OPTIONS:
            parts.append((name, getattr(options, name)))
    for subject in study.subjects:
        images = (subject.path, subject.scan_path, subject.correction_path, lge_scans.get(subject.id))
        if subject.error or not all(map(_is_self_contained, select_paths(*images))):
            return None
        options.progress("Reading the study", 0, 1)
        digests = {path: _digest_path(path) for path in dict.fromkeys((*images, subject.ostia))}
        parts += [subject.id, subject.seed, [digests[path] for path in (*images, subject.ostia)]]
    return compute_cache_key(*parts)


def record_build_fingerprint(directory: Path, fingerprint: str | None) -> None:
    """Record that the build now in `directory` was made from `fingerprint`."""
    write_text(directory / _FINGERPRINT_FILE, f"{fingerprint} {compute_checksum(directory / SUMMARY_FILE)}")


def is_build_current(directory: Path, fingerprint: str | None) -> bool:
    """Return whether `directory` holds a build from `fingerprint` of which no file has been changed or deleted."""
    try:
        recorded = (directory / _FINGERPRINT_FILE).read_text("utf-8")
        if fingerprint is None or recorded != f"{fingerprint} {compute_checksum(directory / SUMMARY_FILE)}":
            return False
        return all(compute_checksum(directory / name) == value for name, value in Build(directory).record.files.items())
    except FileNotFoundError:
        return False


def _is_self_contained(path: Path) -> bool:
    if path.is_dir():
        return True
    extension = get_file_extension(path)
    return extension in _SELF_CONTAINED_EXTENSIONS and not _DETACHED_DATA_PATTERN.search(read_header_bytes(path))


def _digest_path(path: Path | None) -> list[tuple[str, str]]:
    """Return the name and SHA-256 of the file `path`, or of every file under the directory `path`."""
    if path is None:
        return []
    digests = []
    for file_path in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file_path.is_file():
            with file_path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            digests.append((str(file_path.relative_to(path.parent)), digest))
    return digests
