"""Transactional output: a command's files appear together, not after cancellation, and never over a user's work.

A command writes into a hidden staging directory. Saving a journal of its files commits the transaction. The files are
then renamed into place one at a time, because Windows cannot rename a directory that contains an open file. If that is
interrupted, the next command that opens the output replays the journal.
"""

import hashlib
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from lashape.diagnostics import Diagnostic, make_info
from lashape.errors import InputError
from lashape.runtime.atomic import PathLike, check_inputs_preserved, rename_file
from lashape.runtime.progress import ProgressCallback, ignore_progress
from lashape.storage.manifest import STATE_DIRECTORY, Manifest, compute_checksum, compute_checksums, get_manifest_path

# The outputs that describe one patient. Those in one directory must describe the same patient.
PATIENT_OUTPUTS = ("fit", "plan")
_CHOOSE_ANOTHER_OUTPUT = "Choose another output."
_MOVE_FILE = "Move or delete it, or choose another output."


class ManagedOutput:
    """The files that one command maintains in a directory.

    Args:
        directory: The output directory.
        name: Distinguishes this output from others in the directory, such as "fit" or "plan".
        subject: Fingerprint of the patient's shape, for one of `PATIENT_OUTPUTS`.
        inputs: Files that must not be replaced, even if lashape generated them.
        keep_edits: If an earlier output of this name exists, back up a user's version of a file as `edited ...`
            instead of raising an error.
        fallback_manifest: The earlier output's files, for use if its manifest is missing.
        is_result: False if the files may be a study's input.

    Attributes:
        backup_names: Relative paths of the backups that the last transaction made.
    """

    def __init__(
        self,
        directory: PathLike,
        name: str,
        *,
        subject: str = "",
        inputs: Iterable[PathLike] = (),
        keep_edits: bool = False,
        fallback_manifest: Manifest | None = None,
        is_result: bool = True,
    ) -> None:
        self.directory = Path(directory).absolute()
        self.backup_names: list[str] = []
        self._name = name
        self._subject = subject
        self._inputs = list(inputs)
        self._keep_edits = keep_edits
        self._fallback_manifest = fallback_manifest
        self._is_result = is_result
        self._state_directory = self.directory / STATE_DIRECTORY / name
        self._staging_directory = self._state_directory / "draft"
        self._journal_path = self._state_directory / "journal.json"

    @classmethod
    def for_file(cls, path: PathLike, inputs: Iterable[PathLike] = (), is_result: bool = True) -> Self:
        """Make the output that consists of the file `path` and any sidecar files written with it."""
        path = Path(path).absolute()
        key = hashlib.sha256(path.name.encode(errors="surrogatepass")).hexdigest()[:16]
        return cls(path.parent, f"file-{key}", inputs=inputs, is_result=is_result)

    def check_writable(self, names: Iterable[str] = ()) -> None:
        """Raise `InputError` if writing the relative paths `names` would lose data. Call it before long work."""
        if self.directory.exists() and not self.directory.is_dir():
            template = "{path} is a file, but a directory is needed."
            raise InputError("output.not_a_directory", template, action=_CHOOSE_ANOTHER_OUTPUT, path=self.directory)
        manifest = self._load_manifest()
        affected_names = sorted({*names, *(manifest.files if manifest else ())})
        check_inputs_preserved([self.directory / name for name in (STATE_DIRECTORY, *affected_names)], self._inputs)
        self._check_same_patient()
        generated_versions = self._list_generated_versions()
        for name in affected_names:
            path = self.directory / name
            if path.is_dir():
                template = "{path} is a directory, but a file is to be written there."
                raise InputError("output.is_directory", template, action=_CHOOSE_ANOTHER_OUTPUT, path=path)
            if not path.exists():
                continue
            _check_not_locked(path)
            if (manifest and self._keep_edits) or (name, compute_checksum(path)) in generated_versions:
                continue
            if manifest and name in manifest.files:
                template = "{path} holds edits made since lashape wrote it, so it is not replaced."
                raise InputError("output.edited_file", template, action=_MOVE_FILE, path=path)
            template = "{path} was not written by this command, so it is not replaced."
            raise InputError("output.foreign_file", template, action=_MOVE_FILE, path=path)

    @contextmanager
    def open_transaction(
        self, progress: ProgressCallback = ignore_progress, replaces: Iterable[str] | None = None
    ) -> Iterator[Path]:
        """Yield an empty staging directory. If the block succeeds, its files replace the earlier output.

        Args:
            progress: Called once more before the commit, so that a cancelled command changes nothing.
            replaces: Relative paths of the earlier files to delete if they were not written again. None means all.
        """
        with self.acquire_lock():
            shutil.rmtree(self._staging_directory, ignore_errors=True)
            self._staging_directory.mkdir(exist_ok=True)
            try:
                yield self._staging_directory
                files = compute_checksums(self._staging_directory)
                self.check_writable(files)
                if replaces is not None and (manifest := self._load_manifest()):
                    replaced = set(replaces)
                    files = {name: value for name, value in manifest.files.items() if name not in replaced} | files
                progress("Saving", 0, 1)
                Manifest(files, self._subject, self._is_result).save(self._journal_path)
                self._replay_journal()
            except OSError as error:
                if error.filename and (path := Path(error.filename)).is_relative_to(self._staging_directory):
                    error.filename = str(self.directory / path.relative_to(self._staging_directory))
                raise
            finally:
                if not self._journal_path.exists():
                    shutil.rmtree(self._staging_directory, ignore_errors=True)

    def get_unique_name(self, name: str) -> str:
        """Return `name`, or `<output>_<name>` if the patient's other output in this directory has such a file."""
        is_taken = any(name in manifest.files for manifest in self._load_sibling_manifests().values())
        return f"{self._name}_{name}" if is_taken else name

    def describe_backups(self) -> list[Diagnostic]:
        """Return a diagnostic for each of `backup_names`."""
        template = "Kept your version of a file as {name}."
        return [make_info("output.backup_kept", template, name=name) for name in self.backup_names]

    def recover(self) -> None:
        """Complete a transaction that was committed but interrupted."""
        if self._journal_path.exists():
            with self.acquire_lock():
                pass

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other writers during the block, after completing any interrupted transaction.

        SQLite provides a portable operating-system file lock, which is released if the process is killed.
        """
        self._state_directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = sqlite3.connect(self._state_directory / "lock", timeout=0)
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise OSError(f"Cannot write in {self.directory}: {error}") from None
            raise InputError(
                "output.locked",
                "Another command is writing to {path}.",
                action="Wait for it, or choose another output.",
                path=self.directory,
            ) from None
        with closing(lock):
            self._replay_journal()
            yield

    def _load_manifest(self) -> Manifest | None:
        return Manifest.load(get_manifest_path(self.directory, self._name)) or self._fallback_manifest

    def _load_sibling_manifests(self) -> dict[str, Manifest]:
        """Load the manifests of the other patient outputs whose files still exist in this directory."""
        manifests = {}
        for name in PATIENT_OUTPUTS:
            if self._subject and name != self._name:
                manifest = Manifest.load(get_manifest_path(self.directory, name))
                if manifest and any((self.directory / file).exists() for file in manifest.files):
                    manifests[name] = manifest
        return manifests

    def _check_same_patient(self) -> None:
        for name, manifest in self._load_sibling_manifests().items():
            if manifest.subject != self._subject:
                raise InputError(
                    "output.other_patient",
                    "{path} holds the {output_name} of another shape.",
                    action="Use one directory per patient.",
                    path=self.directory,
                    output_name=name,
                )

    def _list_generated_versions(self) -> set[tuple[str, str]]:
        """List the (name, checksum) pairs that may be replaced. A patient's fit and plan can share a file."""
        manifests = [self._load_manifest(), *self._load_sibling_manifests().values()]
        return {version for manifest in manifests if manifest for version in manifest.files.items()}

    def _replay_journal(self) -> None:
        """Apply a committed transaction. Every step is idempotent, so an interrupted replay can be repeated."""
        committed = Manifest.load(self._journal_path)
        if committed is None:
            return
        generated_versions = self._list_generated_versions()
        previous = self._load_manifest() or Manifest()
        for name in previous.files.keys() - committed.files.keys():
            self._back_up_if_edited(name, generated_versions)
            (self.directory / name).unlink(missing_ok=True)
            if "/" in name:
                with suppress(OSError):
                    (self.directory / name).parent.rmdir()
        for name, checksum in committed.files.items():
            if (self._staging_directory / name).exists():
                self._back_up_if_edited(name, generated_versions, checksum)
                (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
                rename_file(self._staging_directory / name, self.directory / name)
        committed.save(get_manifest_path(self.directory, self._name))
        self._journal_path.unlink()

    def _back_up_if_edited(self, name: str, generated_versions: set[tuple[str, str]], new_checksum: str = "") -> None:
        path = self.directory / name
        if not path.is_file():
            return
        checksum = compute_checksum(path)
        if (name, checksum) not in generated_versions and checksum != new_checksum:
            backup_path = rename_file(path, path.with_name(f"edited {checksum} {path.name}"))
            self.backup_names.append(backup_path.relative_to(self.directory).as_posix())


def _check_not_locked(path: Path) -> None:
    """Windows cannot replace a file that is open in another program, which would leave the output half replaced."""
    try:
        path.open("r+b").close()
    except PermissionError:
        template = "{path} is read-only, or open in another program."
        raise InputError("output.file_in_use", template, action="Close it and try again.", path=path) from None
