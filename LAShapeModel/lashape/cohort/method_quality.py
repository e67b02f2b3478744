"""Compactness, generalisation and specificity of a cohort's model, and of its baseline method on the same subjects."""

import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from lashape.cohort.members import CohortMember, sample_evenly, select_reference, sort_by_typicality
from lashape.cohort.registrar import Registrar, RegistrationRecord, load_centred_shapes
from lashape.model.procrustes import align_shapes_in_place
from lashape.model.quality import compute_quality_curves
from lashape.model.settings import ModelSettings
from lashape.registration.methods import RegistrationTemplate
from lashape.runtime.progress import ignore_progress

# The curves are computed on at most this many subjects, so that their cost does not grow with the cohort.
MAX_QUALITY_SUBJECTS = 30


@dataclass(frozen=True, eq=False)
class MethodQuality:
    """The quality of one registration method's model, on a sample of Q subjects.

    Attributes:
        curves: Compactness, generalisation and specificity by name, each over the number of modes.
        ostium_mm: The mean offset at the user's ostia that did not guide the registration, or None.
        ids: The Q subject IDs.
        shapes: (Q, N, 3) their aligned shapes in mm, from which the curves can be recomputed for other patient links.
    """

    curves: Mapping[str, list[float]]
    ostium_mm: float | None
    ids: tuple[str, ...]
    shapes: np.ndarray = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON values that a build's summary holds."""
        return {**self.curves, "ostium_mm": self.ostium_mm, "subjects": len(self.ids)}


@dataclass(frozen=True, eq=False)
class _Baseline:
    """The baseline method's `settings`, its `members` in canonical pose, and the `template` from its `reference`."""

    settings: ModelSettings
    members: Sequence[CohortMember]
    reference: CohortMember | None
    template: RegistrationTemplate

    @classmethod
    def prepare(cls, registrar: Registrar, sample: Sequence[CohortMember], settings: ModelSettings) -> Self | None:
        """Return None if the method of `settings` has no baseline."""
        if (method := settings.method.get_baseline_method()) is None:
            return None
        members = [member.to_canonical_pose(registrar.cache) for member in sample]
        own_settings, reference = ModelSettings(method, settings.trim_mm), select_reference(members, method)
        return cls(own_settings, members, reference, registrar.build_template(reference, members, own_settings))

    def register(self, registrar: Registrar) -> list[RegistrationRecord]:
        stage = f"Comparing with {self.settings.method.title}"
        return registrar.register(stage, self.members, self.template, self.settings, evaluate=False)


def compute_method_quality(
    registrar: Registrar,
    ranked_members: Sequence[CohortMember],
    records: Mapping[str, RegistrationRecord],
    reference: CohortMember | None,
    settings: ModelSettings,
    patients: Mapping[str, int],
) -> dict[str, MethodQuality]:
    """Evaluate the model's method, and register a sample of the subjects again to evaluate its baseline method.

    The baseline receives the subjects in the canonical pose, so that their orientation does not handicap it.

    Args:
        registrar: Runs the baseline's registrations.
        ranked_members: The subjects, most typical first.
        records: Their registrations by the model's method, by ID.
        reference: The subject that initialised the template, if any.
        settings: The model's settings.
        patients: Each subject's patient index, by ID.

    Returns:
        The quality, by method name.
    """
    sample = sample_evenly(ranked_members, MAX_QUALITY_SUBJECTS)
    ids = tuple(member.id for member in sample)

    def evaluate(sample_records: Sequence[RegistrationRecord], template_member: CohortMember | None) -> MethodQuality:
        shapes = load_centred_shapes(sample_records)
        if settings.removes_pose:
            align_shapes_in_place(shapes, settings.remove_size)
        offsets = [
            offset.after
            for subject_id, record in zip(ids, sample_records, strict=True)
            for offset in record.offsets.values()
            if not offset.guided and not (template_member and subject_id == template_member.id)
        ]
        curves = compute_patient_curves(shapes, ids, patients)
        return MethodQuality(curves, float(np.mean(offsets)) if offsets else None, ids, shapes.astype(np.float32))

    method = settings.method
    own_records = [records[subject_id] for subject_id in ids]
    quality = {method.name: evaluate(own_records, None if method.uses_anatomy else reference)}
    if baseline := _Baseline.prepare(registrar, sample, settings):
        quality[baseline.settings.method.name] = evaluate(baseline.register(registrar), baseline.reference)
    return quality


@contextmanager
def prefetch_baseline(registrar: Registrar, members: Sequence[CohortMember], settings: ModelSettings) -> Iterator[None]:
    """Within the context, fill the cache with the baseline's registrations, one at a time.

    They occupy a local worker that would idle while this process builds a template. An exception is dropped here, and
    raised again by `compute_method_quality`.
    """
    is_finished = threading.Event()

    def register_sample() -> None:
        background = Registrar(replace(registrar.workers, progress=ignore_progress), registrar.cache)
        sample = sample_evenly(sort_by_typicality(members), MAX_QUALITY_SUBJECTS)
        if baseline := _Baseline.prepare(background, sample, settings):
            for member in itertools.takewhile(lambda _: not is_finished.is_set(), baseline.members):
                replace(baseline, members=[member]).register(background)

    with ThreadPoolExecutor(1) as executor:
        if registrar.workers.local_pool:
            executor.submit(register_sample)
        try:
            yield
        finally:
            is_finished.set()


def compute_patient_curves(
    shapes: np.ndarray, ids: Sequence[str], patients: Mapping[str, int]
) -> dict[str, list[float]]:
    """Compute the quality curves of the (Q, N, 3) aligned `shapes` of `ids`, cross-validating over `patients`."""
    return compute_quality_curves(np.asarray(shapes, float), [str(patients[subject_id]) for subject_id in ids])
