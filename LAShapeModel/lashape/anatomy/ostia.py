"""One subject's landmarks and their provenance."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from lashape.anatomy.diagnostics import format_doubts
from lashape.anatomy.parts import VEINS
from lashape.diagnostics import Diagnostic

# The values of `Landmark.source`, as markups files store them.
PROPOSED = "proposed"
SNAPPED = "snapped"
PLACED = "placed"


@dataclass(frozen=True, eq=False)
class Landmark:
    """A named point at an opening.

    Attributes:
        position: (3,) in LPS mm.
        source: "proposed" by detection, "snapped" from a user's click to an ostium's centre, or "placed" by a user.
        unsure: Whether a proposal needs review.
    """

    position: np.ndarray
    source: str = PLACED
    unsure: bool = False


@dataclass(frozen=True, eq=False)
class Ostia:
    """One subject's landmarks.

    Attributes:
        marks: Landmarks by opening name, such as "RSPV".
        absent: Veins that a user has declared absent.
        reviewed: Whether a user has accepted the proposed landmarks.
        rings: (n, 3) outline of each opening in LPS mm, by name.
        variant: Description of the vein pattern.
        diagnostics: Warnings and notes about the proposals.
    """

    marks: dict[str, Landmark] = field(default_factory=dict)
    absent: frozenset[str] = frozenset()
    reviewed: bool = False
    rings: dict[str, np.ndarray] = field(default_factory=dict)
    variant: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def doubts(self) -> tuple[str, ...]:
        """The warnings among `diagnostics`, each as a clause of text."""
        return format_doubts(self.diagnostics)

    @property
    def is_complete(self) -> bool:
        """Whether each of the four veins has a landmark or is declared absent."""
        return all(vein in self.marks or vein in self.absent for vein in VEINS)

    @property
    def unsure(self) -> list[str]:
        """The veins that need review: uncertain proposals, and veins that are neither marked nor declared absent."""
        certain = {name for name, mark in self.marks.items() if not mark.unsure}
        absent = self.absent - set(self.marks)
        return [vein for vein in VEINS if vein not in certain | absent]

    @property
    def has_only_proposals(self) -> bool:
        """Whether there are landmarks and no user has placed, confirmed or removed any."""
        return bool(self.marks) and not self.get_confirmed_positions() and not self.absent

    def without_landmark(self, name: str) -> Self:
        """Return a copy without the landmark and the ring of the opening `name`."""
        marks = {other: mark for other, mark in self.marks.items() if other != name}
        return replace(self, marks=marks, rings={other: ring for other, ring in self.rings.items() if other != name})

    def get_confirmed_positions(self) -> dict[str, np.ndarray]:
        """Return the (3,) positions that a user has placed, clicked or accepted, by opening name."""
        return {name: mark.position for name, mark in self.marks.items() if self.reviewed or mark.source != PROPOSED}

    def get_user_positions(self) -> dict[str, np.ndarray]:
        """Return the (3,) positions of the four veins' ostia that a user has placed or clicked, by vein.

        These may score a registration. Accepted proposals are excluded. `Landmark.source` tells which were snapped.
        """
        return {name: mark.position for name, mark in self.marks.items() if name in VEINS and mark.source != PROPOSED}
