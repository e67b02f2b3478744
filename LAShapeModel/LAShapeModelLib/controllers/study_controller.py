"""`logic.study`: the open study directory, and the annotation tool that steps through it."""

import shutil
import zlib
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

from lashape import Ostia
from lashape.diagnostics import Diagnostic
from lashape.errors import InputError, add_error_source
from lashape.toolkit import (
    Study,
    Subject,
    check_new_subject_id,
    read_markups,
    read_ostia,
    read_study,
    read_subject_images,
    write_ostia,
)
from LAShapeModelLib.controllers.atrium_controller import AtriumController
from LAShapeModelLib.controllers.shape_cache import prefetch_shape_in_steps
from LAShapeModelLib.controllers.study_entries import ReviewStage, StudyEntry, read_study_entry
from LAShapeModelLib.mrml.shapes import write_source
from LAShapeModelLib.state.ostia import compute_ostia_digest
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.preconditions import NO_ATRIUM, NO_STUDY
from LAShapeModelLib.state.provenance import Provenance, signatures_match
from LAShapeModelLib.state.records import View
from LAShapeModelLib.state.session import Session
from LAShapeModelLib.steps import Steps, run_to_completion

# Reading this many ostia files blocks the event loop for about 20 ms.
_SUBJECTS_PER_STEP = 25


class StudyController:
    """A patient in the scene can be linked to a subject, whose files then follow the patient's edits.

    Attributes:
        diagnostics: Remarks about the files in the directory that were skipped.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._atrium = AtriumController(session)
        self._entries: dict[str, StudyEntry] = {}
        self._entry_cache: dict[Subject, tuple[tuple[int, int] | None, StudyEntry]] = {}
        self._listed_directory: Path | None = None
        self.diagnostics: list[Diagnostic] = []

    @property
    def directory(self) -> Path | None:
        return Path(self._session.study_directory) if self._session.study_directory else None

    @property
    def entries(self) -> list[StudyEntry]:
        """The subjects in review order, the unsure first. The order is fixed until `reload`."""
        if self._listed_directory != self.directory:
            self.reload()
        return list(self._entries.values())

    @property
    def current_id(self) -> str | None:
        """The current patient's ID in this study, or None."""
        return self._get_subject_id(self._session.patient)

    def open(self, folder: str | Path) -> None:
        """Open a study directory. An empty one starts a new study."""
        run_to_completion(self.open_in_steps(folder))

    def open_in_steps(self, directory: str | Path) -> Steps[None]:
        """As `open`, which takes seconds for a thousand subjects. The previous study stays open until the last step."""
        directory = Path(directory).absolute()
        study = read_study(directory)
        for index, subject in enumerate(study.subjects):
            if index % _SUBJECTS_PER_STEP == 0:
                yield
            self._read_entry(subject)
        yield

        self.save()
        session = self._session
        if directory != self.directory:
            session.build_provenance = None
            session.excluded_ids = session.trusted_ids = session.reflected_ids = []
            session.build_settings = replace(session.build_settings, segments=[], series=None, lge=False, images=None)
        session.study_directory = str(directory)
        self._set_entries(study)
        session.notify_listeners()

    def reload(self) -> None:
        """List the directory again."""
        self._listed_directory = self.directory
        self._entries = {}
        if self.directory and self.directory.is_dir():
            self._set_entries(read_study(self.directory))

    def add_current(self, id: str) -> Path:
        """Save the current atrium and its ostia as a new subject, and return the shape's path.

        With the ID that the patient already has, an edited outline replaces the subject's.
        """
        subject_id = id.strip()
        patient = self._session.patient
        if self.directory is None:
            raise InputError.from_diagnostic(NO_STUDY)
        if patient is None or not patient.shape:
            raise InputError.from_diagnostic(NO_ATRIUM)
        self._atrium.follow_edits()
        if subject_id == self.current_id and subject_id in self.find_unsaved_outlines():
            return self._save_outline(patient, subject_id, self._get_entry(subject_id).subject.path)
        check_new_subject_id(self.directory, subject_id)
        return self._save_outline(patient, subject_id)

    def find_unsaved_outlines(self) -> dict[str, PatientRecord]:
        """Return, by subject ID, the patients whose meshed outline differs from the one saved in this study."""
        return {
            subject_id: patient
            for subject_id, patient in self._get_patients_with_shape_nodes().items()
            if not signatures_match(patient.saved_shape_signature, patient.shape_signature)
        }

    def save_outlines(self) -> None:
        """Write every included subject's outline that was edited in the scene, so that a build uses it."""
        for subject_id, patient in self._get_patients_with_shape_nodes().items():
            if subject_id in self._session.excluded_ids:
                continue
            with add_error_source(subject_id):
                AtriumController(self._session, patient).follow_edits()
            if subject_id in self.find_unsaved_outlines():
                self._save_outline(patient, subject_id, self._get_entry(subject_id).subject.path)
            self.save(patient)

    def trust(self, id: str, trusted: bool = True) -> None:
        """Overrule the doubts about one subject, in the scene and in builds, or withdraw that."""
        other_ids = set(self._session.trusted_ids) - {id}
        self._session.trusted_ids = sorted(other_ids | {id} if trusted else other_ids)
        for patient in self._session.patients:
            if self._get_subject_id(patient) == id:
                patient.is_shape_trusted = trusted

    def get_subject_options(self) -> dict[str, list[str]]:
        """Return the options `exclude`, `trust` and `reflect`, limited to the subjects that still exist."""
        session = self._session
        present_ids = {entry.subject.id for entry in self.entries}
        options = {"exclude": session.excluded_ids, "trust": session.trusted_ids, "reflect": session.reflected_ids}
        return {name: sorted(present_ids.intersection(ids)) for name, ids in options.items()}

    def make_build_provenance(self) -> Provenance:
        """Return the provenance that a build of this study with the session's settings would have now."""
        paths = [
            path
            for entry in sorted(self.entries, key=lambda entry: entry.subject.id)
            for path in (entry.subject.path, entry.subject.correction_path, entry.subject.ostia)
            if path
        ]
        versions = [(path.name, _get_file_version(path)) for path in paths]
        checksum = zlib.crc32(repr((versions, self.get_subject_options(), list(self.find_unsaved_outlines()))).encode())
        return Provenance(subjects=[checksum], settings=asdict(self._session.build_settings))

    def resume(self) -> str:
        """Annotate the first unfinished subject, or the first of all if none is left. Returns its ID."""
        self.reload()
        return self.step(0)

    def step(self, offset: int) -> str:
        """Annotate the next (+1) or previous (-1) subject, and return its ID."""
        subject_id = self.get_neighbour_id(offset)
        self.annotate(subject_id)
        return subject_id

    def get_neighbour_id(self, offset: int) -> str:
        """Return the ID of the next (+1), previous (-1) or first (0) subject in the review queue."""
        queue = [entry.subject.id for entry in self.entries if entry.is_reviewable]
        if not queue:
            raise InputError("scene.nothing_to_review", "The study has no mask or mesh to annotate.")
        index = queue.index(self.current_id) + offset if offset and self.current_id in queue else 0
        if not 0 <= index < len(queue):
            raise InputError("scene.end_of_queue", "This is the {end} subject.", end="first" if offset < 0 else "last")
        return queue[index]

    def annotate_in_steps(self, subject_id: str) -> Steps[None]:
        """As `annotate`. Reading a large mask or mesh would block the event loop for a second."""
        entry = self._get_entry(subject_id)
        if entry.is_reviewable:
            yield from prefetch_shape_in_steps(self._session, entry.subject.correction_path or entry.subject.path)
            yield
        self.annotate(subject_id)

    def annotate(self, id: str) -> None:
        """Make a subject the current patient, with the ostia of its file. From then on, `save` writes that file."""
        self.save()
        entry = self._entries[id] = read_study_entry(self._find_ostia_file(id))
        _require_reviewable(entry)

        # A subject that was segmented in this scene is shown with its scan.
        patient = self._get_patients_with_shape_nodes().get(id)
        has_scene_shape = patient is not None and patient.scan and patient.has_mesh
        shape = patient.shape if patient and has_scene_shape else entry.subject.correction_path or entry.subject.path
        try:
            self._atrium.use(shape, ostia=entry.ostia or Ostia())
        except InputError as error:
            # Only its voxels distinguish a scan without a seed from a mask.
            if _is_scan_file(entry.subject.path):
                self._entries[id] = StudyEntry(entry.subject, ReviewStage.IMAGE)
                _require_reviewable(self._entries[id])
            self._entries[id] = StudyEntry(entry.subject, ReviewStage.BROKEN, error=error.diagnostic)
            raise
        if patient := self._session.patient:
            self._link_patient(patient, id, saved_ostia=self._atrium.ostia)

    def save(self, patient: PatientRecord | None = None) -> None:
        """Write the ostia of a linked patient, by default the current one, if they have changed.

        A file that another program wrote is kept as a .bak file.
        """
        patient = patient or self._session.patient
        subject_id = self._get_subject_id(patient)
        if patient is None or not subject_id or self.directory is None:
            return
        atrium = AtriumController(self._session, patient)
        atrium.follow_drags()
        ostia = atrium.ostia
        if compute_ostia_digest(ostia) == patient.saved_ostia_digest:
            return

        subject = self._find_ostia_file(subject_id)
        if subject.ostia:
            _back_up_foreign_file(subject.ostia)
        path = self.directory / f"{subject_id}.mrk.json"
        write_ostia(path, ostia)
        if subject.ostia and not subject.ostia.samefile(path):
            subject.ostia.unlink()
        patient.saved_ostia_digest = compute_ostia_digest(ostia)
        self._entries[subject_id] = read_study_entry(replace(subject, ostia=path))
        self._session.notify_listeners()

    def _save_outline(self, patient: PatientRecord, subject_id: str, replaced_path: Path | None = None) -> Path:
        shape = patient.get_surface(View.ATRIUM) if patient.shape_file else patient.shape
        path = write_source(shape, Path(self._session.study_directory, subject_id), compress=True)
        if replaced_path and replaced_path != path:
            replaced_path.unlink()
        self.reload()
        self._link_patient(patient, subject_id, saved_ostia=Ostia())
        patient.saved_shape_signature = patient.shape_signature
        if patient.is_shape_trusted:
            self.trust(subject_id)
        self.save(patient)
        return path

    def _get_patients_with_shape_nodes(self) -> dict[str, PatientRecord]:
        """Return, by subject ID, the linked patients whose outline is a node, and so can be edited."""
        present_ids = {entry.subject.id for entry in self.entries}
        return {
            patient.subject_id: patient
            for patient in self._session.patients
            if self._get_subject_id(patient) in present_ids and patient.shape and not patient.shape_file
        }

    def _set_entries(self, study: Study) -> None:
        entries = sorted(map(self._read_entry, study.subjects), key=lambda entry: entry.stage)
        self._listed_directory = self.directory
        self._entries = {entry.subject.id: entry for entry in entries}
        self.diagnostics = list(study.diagnostics)

    def _read_entry(self, subject: Subject) -> StudyEntry:
        """Read an ostia file only if it has changed since it was last read."""
        version = _get_file_version(subject.ostia) if subject.ostia else None
        if subject not in self._entry_cache or self._entry_cache[subject][0] != version:
            self._entry_cache[subject] = version, read_study_entry(subject)
        return self._entry_cache[subject][1]

    def _get_subject_id(self, patient: PatientRecord | None) -> str | None:
        if patient and patient.subject_id and patient.study_directory == self._session.study_directory:
            return patient.subject_id
        return None

    def _get_entry(self, subject_id: str) -> StudyEntry:
        for entry in self.entries:
            if entry.subject.id == subject_id:
                return entry
        raise InputError("scene.unknown_subject", "The study has no subject {subject}.", subject=subject_id)

    def _find_ostia_file(self, subject_id: str) -> Subject:
        """Return a subject with the ostia file that exists now."""
        subject = self._get_entry(subject_id).subject
        candidates = (subject.ostia, Path(self._session.study_directory, f"{subject_id}.mrk.json"))
        return replace(subject, ostia=next((path for path in candidates if path and path.exists()), None))

    def _link_patient(self, patient: PatientRecord, subject_id: str, saved_ostia: Ostia) -> None:
        """Make `patient` the only one linked to a subject, whose ostia file holds `saved_ostia`."""
        for other in self._session.patients:
            if other != patient and self._get_subject_id(other) == subject_id:
                other.subject_id = ""
        patient.study_directory = self._session.study_directory
        patient.subject_id = subject_id
        patient.saved_ostia_digest = compute_ostia_digest(saved_ostia)
        patient.is_shape_trusted = patient.is_shape_trusted or subject_id in self._session.trusted_ids
        self._session.notify_listeners()


def _require_reviewable(entry: StudyEntry) -> None:
    with add_error_source(entry.subject.id):
        if entry.error:
            raise InputError.from_diagnostic(entry.error)
        if not entry.is_reviewable:
            raise InputError("scene.subject_is_scan", "This subject is a scan, which the build segments.")


def _get_file_version(path: Path) -> tuple[int, int] | None:
    status = path.stat() if path.exists() else None
    return (status.st_mtime_ns, status.st_size) if status else None


def _is_scan_file(path: Path) -> bool:
    try:
        return read_subject_images(path, read_scan=False).mask is None
    except InputError:
        return False


def _back_up_foreign_file(path: Path) -> None:
    """Copy an ostia file that another program wrote. Raises InputError if it is unreadable, so it is not replaced."""
    with add_error_source("Not saved, because the existing file cannot be read"):
        read_ostia(path)
    if any(markup.notes for markup in read_markups(path)):
        return
    backup_paths = (path.with_name(f"{path.name}.{number}.bak" if number else f"{path.name}.bak") for number in count())
    shutil.copy2(path, next(backup_path for backup_path in backup_paths if not backup_path.exists()))
