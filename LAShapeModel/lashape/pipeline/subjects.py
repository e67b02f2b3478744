"""The per-subject task of a build, which runs on a worker: load the input, detect its anatomy and write its files."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lashape.cohort.members import CohortMember
from lashape.errors import InputError
from lashape.io.images import write_mask
from lashape.io.meshes import write_vtp
from lashape.io.ostia import write_ostia
from lashape.io.study import Subject
from lashape.maps.burden import get_body_mask
from lashape.maps.fibrosis import MapSettings
from lashape.model.settings import ModelSettings
from lashape.pipeline.load_atrium import AtriumSource, ReadSettings
from lashape.pipeline.subject_input import load_subject_input
from lashape.runtime.arrays import Arrays
from lashape.runtime.atomic import write_bytes, write_text
from lashape.runtime.cache import ArrayCache, compute_cache_key
from lashape.visualization.subject_thumbnail import render_subject_thumbnail

# IDs that an error about an unknown one quotes: enough to show their pattern.
_EXAMPLE_ID_COUNT = 5


@dataclass(frozen=True)
class SubjectSettings:
    """How one subject of a build is read.

    Attributes:
        model: The settings of the model being built.
        maps: How scar is measured.
        segments: The names of the atrium's segments in a mask.
        series: Which volume to read from a file that holds several.
        trust: Whether failed plausibility checks are overridden.
        reflect: Whether the subject is mirrored from left to right first.
    """

    model: ModelSettings
    maps: MapSettings
    segments: tuple[str, ...] = ()
    series: str | None = None
    trust: bool = False
    reflect: bool = False


@dataclass(frozen=True)
class PreparedSubject:
    """A `member` that is ready for registration, and the `cache_keys` of the other entries that it used."""

    member: CohortMember
    cache_keys: tuple[str, ...]


def resolve_subject_ids(
    names: Sequence[str], ids: Sequence[str], option_name: str, excluded: Sequence[str] = ()
) -> set[str]:
    """Match the values of an option to subject IDs, ignoring letter case and Unicode normalisation.

    Args:
        names: The option's values.
        ids: The study's subject IDs.
        option_name: The option's keyword, for the error.
        excluded: IDs that are valid but are not returned.

    Raises:
        InputError: A name is in neither `ids` nor `excluded`.
    """
    ids_by_key = {_normalize_id(subject_id): subject_id for subject_id in ids}
    valid_keys = ids_by_key.keys() | map(_normalize_id, excluded)
    if unknown_ids := [name for name in names if _normalize_id(name) not in valid_keys]:
        raise InputError(
            "study.unknown_subject",
            "{option." + option_name + "} {unknown_ids}: is not among the subjects, such as {example_ids}.",
            unknown_ids=unknown_ids,
            example_ids=ids[:_EXAMPLE_ID_COUNT],
        )
    return {ids_by_key[key] for key in map(_normalize_id, names) if key in ids_by_key}


def prepare_subject(
    subject: Subject, lge_path: Path | None, settings: SubjectSettings, cache: ArrayCache, draft: Path
) -> PreparedSubject:
    """Make `subject` a cohort member, and write its surface, proposed ostia, thumbnail and any mask.

    Args:
        subject: Its files and seed.
        lge_path: The scan in which to measure fibrosis, if any.
        settings: How it is read.
        cache: Stores its segmentation and atrium.
        draft: The build's staging directory.
    """
    loaded = load_subject_input(subject, lge_path, settings.segments, settings.series, settings.trust, cache)
    if loaded.mask is not None:
        write_mask(draft / "segmented" / f"{subject.id}.nrrd", loaded.mask)
    member = make_member(subject.id, loaded.source, settings, cache)
    atrium = member.load_atrium()
    arrays = {**atrium.values, "region": atrium.regions.astype(np.int32)}
    if atrium.values:  # Lets `stats` measure the burdens again at other thresholds.
        arrays["body"] = get_body_mask(atrium).astype(np.int32)
    write_vtp(draft / "surfaces" / f"{subject.id}.vtp", atrium.wall, **arrays)
    proposals_key = _write_proposals(
        draft / "proposed_ostia" / f"{subject.id}.mrk.json", loaded.source, settings, cache
    )
    scan = loaded.source.scan if loaded.scan is None else loaded.scan
    thumbnail = render_subject_thumbnail(atrium, None if settings.reflect else scan)
    write_bytes(draft / "quality" / f"{subject.id}.svg", thumbnail)
    return PreparedSubject(member, (*loaded.cache_keys, proposals_key))


def make_member(subject_id: str, source: AtriumSource, settings: SubjectSettings, cache: ArrayCache) -> CohortMember:
    """Build the atrium of `source` as `settings` say, store it in `cache`, and summarise it as a cohort member."""
    read_settings = ReadSettings.for_model(settings.model, settings.trust)
    source = replace(source, map_settings=settings.maps)
    if settings.reflect:
        source = source.reflect()
    key = compute_cache_key(source.key, read_settings)
    stored = cache.get_or_compute(key, lambda: source.build_atrium(read_settings).to_arrays())
    member = CohortMember.from_stored_atrium(subject_id, stored, settings.model.method, settings.maps.thresholds)
    return member.with_user_ostia(source.ostia, follow_ostia=read_settings.follow_ostia)


def _write_proposals(path: Path, source: AtriumSource, settings: SubjectSettings, cache: ArrayCache) -> str:
    """Write the detected ostia to `path`, and return their cache key."""

    def encode_proposals() -> Arrays:
        write_ostia(path, source.propose_ostia(settings.trust, settings.reflect))
        return {"text": np.array(path.read_text("utf-8"))}

    key = compute_cache_key(source.shape_key, source.occupancy.diagnostics, settings.trust, settings.reflect)
    write_text(path, str(cache.get_or_compute(key, encode_proposals).load_array("text")))
    return key


def _normalize_id(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
