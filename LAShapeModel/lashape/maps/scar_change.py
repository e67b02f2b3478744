"""Change of scar between two maps of one patient on the same template: new, persistent and lost scar."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.maps.burden import MM2_PER_CM2, SEGMENT_NAMES, get_body_mask


class ScarState(IntEnum):
    """A vertex's scar before and after. The values are those of the array `scar_change` in files."""

    UNMEASURED = -1
    HEALTHY = 0
    NEW = 1
    LOST = 2
    PERSISTENT = 3


class ScarChangeAreas(NamedTuple):
    """A row of scar_change.csv: the areas of one `region` that were measured both times, in cm²."""

    region: str
    new_cm2: float
    persistent_cm2: float
    lost_cm2: float
    measured_cm2: float


@dataclass(frozen=True, eq=False)
class ScarChange:
    """New, persistent and lost scar of one patient.

    Attributes:
        atrium: The template on the later scan, with N vertices, and any warnings about the comparison.
        states: (N,) `ScarState` of each vertex.
        segments: (N,) wall segment of each vertex.
        method: The sentences that define scar.
        fingerprint: That of the later scan's own atrium, so that its reports share a case code.
    """

    atrium: Atrium
    states: np.ndarray
    segments: np.ndarray
    method: str
    fingerprint: str

    @property
    def areas(self) -> list[ScarChangeAreas]:
        """The areas on the later surface: first of the body, then of each wall segment."""
        masks = {"body": get_body_mask(self.atrium)}
        masks |= {name: self.segments == number for number, name in SEGMENT_NAMES.items()}
        areas_cm2 = self.atrium.wall.point_areas / MM2_PER_CM2
        state_masks = [self.states == state for state in (ScarState.NEW, ScarState.PERSISTENT, ScarState.LOST)]
        state_masks.append(self.states != ScarState.UNMEASURED)
        return [
            ScarChangeAreas(name, *(float(areas_cm2[mask & state_mask].sum()) for state_mask in state_masks))
            for name, mask in masks.items()
        ]

    def __str__(self) -> str:
        body = self.areas[0]
        summary = (
            f"Of the {body.measured_cm2:.0f} cm² of the body measured both times, {body.new_cm2:.1f} cm² is new scar, "
            f"{body.persistent_cm2:.1f} cm² persistent and {body.lost_cm2:.1f} cm² lost."
        )
        return "\n".join([summary, self.method, *(f"In doubt: {doubt}." for doubt in self.atrium.doubts)])


def classify_scar_change(margin_before: np.ndarray, margin_after: np.ndarray) -> np.ndarray:
    """Classify each vertex by its scar at two times.

    Args:
        margin_before: (N,) values that are positive on scar and NaN where unmeasured.
        margin_after: (N,) the same at the later time, on corresponding vertices.

    Returns:
        (N,) `ScarState` values.

    >>> classify_scar_change(np.array([-1, -1, 1, 1, np.nan]), np.array([-1, 1, -1, 1, 1])).tolist()
    [0, 1, 2, 3, -1]
    """
    states = ScarState.NEW * (margin_after > 0) + ScarState.LOST * (margin_before > 0)
    return np.where(np.isnan(margin_before + margin_after), ScarState.UNMEASURED, states).astype(np.int32)
