"""What a result was computed from. A result is outdated exactly when this differs from the present inputs."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

# Saving a scene rounds coordinates to single precision, which changes them by far less than this.
_SIGNATURE_TOLERANCE_MM = 0.01


class ResultInput(StrEnum):
    """An input of a result. The value is its name in messages."""

    OUTLINE = "outline"
    OSTIA = "ostia"
    LGE = "LGE scan"
    SETTINGS = "settings"
    SUBJECTS = "subjects"


def signatures_match(first: list[float], second: list[float]) -> bool:
    """Return whether two content signatures are equal but for rounding."""
    return len(first) == len(second) and bool(np.allclose(first, second, rtol=0, atol=_SIGNATURE_TOLERANCE_MM))


@dataclass(frozen=True)
class Provenance:
    """The content signatures of a result's inputs, and its settings. An input that it does not use is empty.

    Signatures depend on content alone, so undoing an edit or restoring a setting makes the result current again.
    """

    outline: list[float] = field(default_factory=list)
    ostia: list[float] = field(default_factory=list)
    lge: list[float] = field(default_factory=list)
    subjects: list[float] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)

    def find_changed_inputs(self, present: "Provenance") -> list[ResultInput]:
        """Return the inputs that differ in `present`, the provenance that a result computed now would have."""
        is_unchanged = {
            ResultInput.OUTLINE: signatures_match(self.outline, present.outline),
            ResultInput.OSTIA: signatures_match(self.ostia, present.ostia),
            ResultInput.LGE: signatures_match(self.lge, present.lge),
            ResultInput.SUBJECTS: signatures_match(self.subjects, present.subjects),
            ResultInput.SETTINGS: self.settings == present.settings,
        }
        return [result_input for result_input in ResultInput if not is_unchanged[result_input]]
