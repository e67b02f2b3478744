"""Per-patient undo stacks. Like Segment Editor's history, they are not saved with the scene."""

from collections import deque
from typing import Any

from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.records import View

# An outline snapshot takes about 50 kB, and a plan's 10 kB.
_MAX_UNDO_DEPTH = 50

_stacks: dict[tuple[PatientRecord, View], deque[Any]] = {}


def get_undo_stack(patient: PatientRecord, view: View) -> deque[Any]:
    """Return the snapshots of a patient's outline (`View.ATRIUM`) or plan (`View.PLAN`), oldest first."""
    for key in [key for key in _stacks if not key[0].is_in_scene]:
        del _stacks[key]
    return _stacks.setdefault((patient, view), deque(maxlen=_MAX_UNDO_DEPTH))
