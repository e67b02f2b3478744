"""A cohort's subjects before registration. Each is summarised in memory, and its atrium is held in the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.measurements import compute_measurements
from lashape.anatomy.ostia import PROPOSED, SNAPPED, Ostia
from lashape.anatomy.parts import VEINS
from lashape.diagnostics import Diagnostic
from lashape.errors import InputError
from lashape.maps.burden import Thresholds, compute_map_measurements
from lashape.registration.methods import RegistrationMethod
from lashape.registration.template import compute_shape_descriptor, find_template_defects, rank_by_typicality
from lashape.runtime.cache import ArrayCache, CacheEntry, compute_cache_key


@dataclass(frozen=True, eq=False)
class CohortMember:
    """One subject of a cohort, without its mesh.

    Attributes:
        id: The subject ID.
        stored: The cache entry of its `Atrium`.
        shape_descriptor: A fixed-length descriptor of the surface, by which subjects are ranked for typicality.
        template_defects: Why the atrium cannot initialise an anatomical template. Empty if it can.
        variant: The pulmonary vein variant.
        unsure: The veins that were detected with low confidence.
        diagnostics: The atrium's own diagnostics.
        pose: (3, 3) rotation to the canonical pose.
        measurements: By name. None where one could not be made.
        user_ostia: By vein, the (3,) LPS ostia that a user clicked, which are the reference for the ostium error.
        snapped_veins: The veins of `user_ostia` whose click was snapped to the centre of the nearest ostium.
        guiding_veins: The veins whose user-confirmed ostia constrain the registration.
    """

    id: str
    stored: CacheEntry
    shape_descriptor: np.ndarray
    template_defects: list[str]
    variant: str
    unsure: list[str]
    diagnostics: tuple[Diagnostic, ...]
    pose: np.ndarray
    measurements: dict[str, float | None]
    user_ostia: Mapping[str, np.ndarray] = field(default_factory=dict)
    snapped_veins: tuple[str, ...] = ()
    guiding_veins: tuple[str, ...] = ()

    @classmethod
    def from_stored_atrium(
        cls, subject_id: str, stored: CacheEntry, method: RegistrationMethod, thresholds: Thresholds
    ) -> Self:
        """Summarise the atrium in `stored` for registration by `method`, measuring its maps at `thresholds`."""
        atrium = Atrium.from_arrays(stored.load())
        surface = atrium.to_canonical_pose().wall if method.uses_anatomy else atrium.wall
        return cls(
            id=subject_id,
            stored=stored,
            shape_descriptor=compute_shape_descriptor(surface),
            template_defects=find_template_defects(atrium),
            variant=atrium.variant,
            unsure=[vein for vein in VEINS if vein in atrium.unsure],
            diagnostics=atrium.diagnostics,
            pose=atrium.pose,
            measurements=compute_measurements(atrium) | compute_map_measurements(atrium, thresholds),
        )

    @property
    def doubts(self) -> tuple[str, ...]:
        """The messages of `diagnostics`."""
        return tuple(diagnostic.message for diagnostic in self.diagnostics)

    def load_atrium(self) -> Atrium:
        """Load the atrium from the cache."""
        return Atrium.from_arrays(self.stored.load())

    def with_user_ostia(self, ostia: Ostia, follow_ostia: bool) -> Self:
        """Return a copy that is scored against the user's clicks in `ostia`, whether snapped or not.

        Args:
            ostia: The subject's landmarks, in the frame of its atrium.
            follow_ostia: Whether the confirmed landmarks constrain the registration.
        """
        clicks = {vein: ostia.marks[vein] for vein in VEINS if vein in ostia.marks}
        clicks = {vein: landmark for vein, landmark in clicks.items() if landmark.source != PROPOSED}
        confirmed = ostia.get_confirmed_positions() if follow_ostia else {}
        return replace(
            self,
            user_ostia={vein: landmark.position for vein, landmark in clicks.items()},
            snapped_veins=tuple(vein for vein, landmark in clicks.items() if landmark.source == SNAPPED),
            guiding_veins=tuple(vein for vein in VEINS if vein in confirmed),
        )

    def to_canonical_pose(self, cache: ArrayCache) -> Self:
        """Return the subject rotated by its pose and centred, without guiding ostia. `cache` stores its atrium."""
        atrium = self.load_atrium()
        ostia = {vein: atrium.pose @ (position - atrium.wall.centroid) for vein, position in self.user_ostia.items()}
        key = compute_cache_key(self.stored.key, "canonical pose")
        stored = cache.get_or_compute(key, lambda: atrium.to_canonical_pose().to_arrays())
        return replace(self, stored=stored, pose=np.eye(3), user_ostia=ostia, guiding_veins=())


def sort_by_typicality(members: Sequence[CohortMember]) -> list[CohortMember]:
    """Sort `members` from the most typical shape to the least, independently of their IDs and input order."""
    members = sorted(members, key=lambda member: member.shape_descriptor.tolist())
    return [members[index] for index in rank_by_typicality(np.array([member.shape_descriptor for member in members]))]


def sample_evenly[Item](items: Sequence[Item], count: int) -> list[Item]:
    """Return up to `count` of `items`, at equal intervals from the first to the last."""
    indices = np.linspace(0, len(items) - 1, count).round().astype(int)
    return [items[index] for index in np.unique(indices)]


def select_reference(
    ranked_members: Sequence[CohortMember], method: RegistrationMethod, reference_id: str | None = None
) -> CohortMember | None:
    """Select the subject that initialises the template.

    Args:
        ranked_members: The subjects, most typical first.
        method: The registration method.
        reference_id: The user's choice, or None for the most typical suitable subject.

    Returns:
        The subject, or None if an anatomical template cannot be initialised from any.
    """
    if reference_id is not None:
        reference = next(member for member in ranked_members if member.id == reference_id)
        if method.uses_anatomy and reference.template_defects:
            raise InputError(
                "cohort.unsuitable_reference",
                "{id} cannot be the reference: {defects}.",
                action="Name another subject in {option.reference}, or none.",
                id=reference_id,
                defects=reference.template_defects,
            )
        return reference
    if method.uses_anatomy:
        candidates = [member for member in ranked_members if not member.template_defects]
        return min(candidates, key=lambda member: member.variant != "typical", default=None)
    # The reference's ostia are mapped onto the other subjects to score them, so it needs as many as possible.
    return min(ranked_members, key=lambda member: (-len(member.user_ostia), bool(member.template_defects)))
