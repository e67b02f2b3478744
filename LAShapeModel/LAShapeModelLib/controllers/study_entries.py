"""The review status of a study's subjects, read from their files."""

from dataclasses import dataclass
from enum import IntEnum

from lashape import Ostia
from lashape.diagnostics import Diagnostic
from lashape.errors import InputError
from lashape.toolkit import Subject, is_unsegmented_dicom, read_ostia


class ReviewStage(IntEnum):
    """A subject's rank in the review queue. Images and broken subjects cannot be reviewed."""

    UNSURE = 0
    UNMARKED = 1
    UNREVIEWED = 2
    FINISHED = 3
    IMAGE = 4
    BROKEN = 5


@dataclass(frozen=True)
class StudyEntry:
    """A subject with its stage, its ostia if it has any, and why it is broken if it is."""

    subject: Subject
    stage: ReviewStage
    ostia: Ostia | None = None
    error: Diagnostic | None = None

    @property
    def is_reviewable(self) -> bool:
        return self.stage < ReviewStage.IMAGE

    @property
    def needs_review(self) -> bool:
        return self.stage < ReviewStage.FINISHED

    @property
    def state(self) -> str:
        """The status as text."""
        if self.error:
            return str(self.error)
        if self.ostia is None:
            return "a scan, which the build segments" if self.stage == ReviewStage.IMAGE else "no ostia yet"
        texts = {ReviewStage.FINISHED: "reviewed", ReviewStage.UNSURE: f"check {', '.join(self.ostia.unsure)}"}
        text = texts.get(self.stage, "to review")
        return text if self.ostia.variant in ("", "typical") else f"{text}; {self.ostia.variant}"


def read_study_entry(subject: Subject) -> StudyEntry:
    """Read a subject's ostia file, if it has one, and determine its stage."""
    if subject.error:
        return StudyEntry(subject, ReviewStage.BROKEN, error=subject.error)
    if (subject.seed or is_unsegmented_dicom(subject.path)) and not subject.correction_path:
        return StudyEntry(subject, ReviewStage.IMAGE)
    if not subject.ostia:
        return StudyEntry(subject, ReviewStage.UNMARKED)
    try:
        ostia = read_ostia(subject.ostia)
    except InputError as error:
        return StudyEntry(subject, ReviewStage.BROKEN, error=error.diagnostic)
    if ostia.reviewed and ostia.is_complete:
        return StudyEntry(subject, ReviewStage.FINISHED, ostia)
    return StudyEntry(subject, ReviewStage.UNSURE if ostia.unsure else ReviewStage.UNREVIEWED, ostia)
