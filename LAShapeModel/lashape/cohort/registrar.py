"""Construction of a cohort's template, and parallel registration of its members to that template."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.cohort.members import CohortMember, sample_evenly
from lashape.cohort.registration_errors import OstiumOffset, RegistrationErrors, compute_ostium_offsets
from lashape.model.atrial_model import AtrialModel
from lashape.model.settings import ModelSettings
from lashape.registration.correspondence import Correspondence
from lashape.registration.methods import RegistrationTemplate
from lashape.registration.template import build_mean_template
from lashape.runtime.arrays import Arrays
from lashape.runtime.cache import ArrayCache, CacheEntry, compute_cache_key
from lashape.runtime.workers import SubjectExecutor

# Called on a worker with a subject's ID and correspondence, for example to write it to a file. It must be picklable.
type CorrespondenceCallback = Callable[[str, Correspondence], object]

# The number of subjects averaged in each iteration of template refinement. More would barely change the template.
_REFINEMENT_SAMPLE_SIZES = (4, 10)
# The samples are drawn from this most typical fraction of the subjects, which excludes outliers.
_TYPICAL_FRACTION = 0.8
# With fewer subjects that are free of template defects, all subjects are sampled.
_MIN_DEFECT_FREE_COUNT = 3
_CENTRED_POINTS_KEY = "centred"


@dataclass(frozen=True, eq=False)
class RegistrationRecord:
    """The result of one subject's registration.

    Attributes:
        stored: The cache entry of its `Correspondence`.
        offsets: Its ostium errors, by vein.
        errors: All its errors, or None if they were not evaluated.
        maps: Its (N,) surface maps on the template, by name. Empty if the errors were not evaluated.
    """

    stored: CacheEntry
    offsets: dict[str, OstiumOffset]
    errors: RegistrationErrors | None = None
    maps: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass
class Registrar:
    """Runs cached registrations on `workers`, and records in `used_cache_keys` which entries of `cache` they used."""

    workers: SubjectExecutor
    cache: ArrayCache
    used_cache_keys: set[str] = field(default_factory=set)

    def build_template(
        self, reference: CohortMember | None, ranked_members: Sequence[CohortMember], settings: ModelSettings
    ) -> RegistrationTemplate:
        """Build the template: for plain CPD the reference itself, otherwise an iteratively refined cohort mean.

        Args:
            reference: The subject to start from, or None for the atlas.
            ranked_members: The subjects, most typical first.
            settings: The model's settings.
        """
        if reference is not None and not settings.method.uses_anatomy:
            return _make_reference_template(reference)
        initial_atrium = reference.load_atrium().to_canonical_pose() if reference else AtrialModel.load().mean
        template = RegistrationTemplate.from_atrium(_strip_subject_data(initial_atrium))
        candidates = [member for member in ranked_members if not member.template_defects]
        if len(candidates) < _MIN_DEFECT_FREE_COUNT:
            candidates = list(ranked_members)
        else:
            candidates = candidates[: max(_REFINEMENT_SAMPLE_SIZES[-1], int(_TYPICAL_FRACTION * len(candidates)))]
        for iteration, sample_size in enumerate(_REFINEMENT_SAMPLE_SIZES, start=1):
            stage = f"Refining the template, round {iteration}"
            records = self.register(stage, sample_evenly(candidates, sample_size), template, settings, evaluate=False)
            mean_atrium = build_mean_template(template.atrium, load_centred_shapes(records))
            template = RegistrationTemplate.from_atrium(_strip_subject_data(mean_atrium))
        return template

    def register(
        self,
        stage: str,
        members: Sequence[CohortMember],
        template: RegistrationTemplate,
        settings: ModelSettings,
        evaluate: bool = True,
        callback: CorrespondenceCallback | None = None,
    ) -> list[RegistrationRecord]:
        """Register `template` to each of `members`.

        Args:
            stage: The name under which progress is reported.
            members: The subjects.
            template: The template.
            settings: The model's settings.
            evaluate: Whether to compute the errors, resample the maps and call `callback`.
            callback: Receives each correspondence on its worker.

        Returns:
            One record per member, in order.
        """
        arrays = template.to_arrays()
        stored = self.cache.get_or_compute(compute_cache_key(*arrays, *arrays.values()), lambda: arrays)
        tasks = {member.id: (member, stored, settings, self.cache, evaluate, callback) for member in members}
        records = list(self.workers.map_subjects(stage, _register_member, tasks).values())
        self.used_cache_keys.add(stored.key)
        self.used_cache_keys.update(member.stored.key for member in members)
        self.used_cache_keys.update(record.stored.key for record in records)
        return records


def load_centred_shapes(records: Sequence[RegistrationRecord]) -> np.ndarray:
    """Load the (S, N, 3) `Correspondence.centred_points` of S `records`, in mm."""
    shapes = np.empty((len(records), *records[0].stored.load_array(_CENTRED_POINTS_KEY).shape))
    for shape, record in zip(shapes, records, strict=True):
        shape[:] = record.stored.load_array(_CENTRED_POINTS_KEY)
    return shapes


def _register_member(
    member: CohortMember,
    template: CacheEntry,
    settings: ModelSettings,
    cache: ArrayCache,
    evaluate: bool,
    callback: CorrespondenceCallback | None,
) -> RegistrationRecord:
    """A worker's task. `template` is a cache entry, because one copy per queued task would exhaust the memory."""
    model = AtrialModel.from_template(RegistrationTemplate.from_arrays(template.load()), settings)
    atrium = member.load_atrium()

    def compute_correspondence() -> Arrays:
        correspondence = model.fit(atrium)
        return correspondence.to_arrays() | {_CENTRED_POINTS_KEY: correspondence.centred_points}

    key = compute_cache_key(member.stored.key, template.key, settings.method)
    stored = cache.get_or_compute(key, compute_correspondence)
    correspondence = Correspondence.from_arrays(model.template.atrium, atrium, stored.load())
    offsets = compute_ostium_offsets(member, model.template, correspondence)
    if not evaluate:
        return RegistrationRecord(stored, offsets)
    if callback:
        callback(member.id, correspondence)
    errors = RegistrationErrors.from_correspondence(correspondence, offsets, settings.method.flag_limits)
    return RegistrationRecord(stored, offsets, errors, correspondence.values)


def _make_reference_template(reference: CohortMember) -> RegistrationTemplate:
    """Centre the reference without rotating it, and keep its user's ostia."""
    atrium = reference.load_atrium()
    centred = replace(atrium, pose=np.eye(3)).to_canonical_pose()
    ostia = {vein: position - atrium.wall.centroid for vein, position in reference.user_ostia.items()}
    return RegistrationTemplate(replace(_strip_subject_data(centred), pose=atrium.pose), ostia)


def _strip_subject_data(atrium: Atrium) -> Atrium:
    """Keep only the labelled surface, so that a template does not pass one subject's maps or diagnostics on."""
    return Atrium.from_arrays(Atrium(atrium.wall, atrium.regions, atrium.openings, atrium.pose).to_arrays())
