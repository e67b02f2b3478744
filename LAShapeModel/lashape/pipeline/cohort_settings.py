"""Conversion of the options that `build` and `register_cohort` share into settings."""

from collections.abc import Sequence

from lashape.model.settings import ModelSettings
from lashape.options.build import ModelOptions
from lashape.pipeline.load_atrium import resolve_trim_mm
from lashape.pipeline.subjects import SubjectSettings, resolve_subject_ids
from lashape.pipeline.surface_maps import get_map_settings
from lashape.registration.methods import create_method


def make_model_settings(options: ModelOptions) -> ModelSettings:
    """Make the settings that are stored in the model."""
    method = create_method(options.method, options.beta, options.lambda_)
    trim_mm = method.default_trim_mm if options.trim is None else resolve_trim_mm(options.trim)
    return ModelSettings(method, trim_mm, options.blind, options.remove_size)


def make_subject_settings(
    options: ModelOptions, ids: Sequence[str], excluded: Sequence[str] = (), series: str | None = None
) -> dict[str, SubjectSettings]:
    """Make the settings of each of `ids`. Options may also name the `excluded` IDs. `series` selects a volume."""
    settings = make_model_settings(options)
    trusted = resolve_subject_ids(options.trust, ids, "trust", excluded)
    reflected = resolve_subject_ids(options.reflect, ids, "reflect", excluded)
    return {
        subject: SubjectSettings(
            settings,
            get_map_settings(options),
            tuple(options.segments),
            series,
            trust=options.trust_shapes or subject in trusted,
            reflect=subject in reflected,
        )
        for subject in ids
    }


def resolve_reference_id(options: ModelOptions, ids: Sequence[str]) -> str | None:
    """Return the one of `ids` that `options.reference` names, or None if it is not set."""
    if options.reference is None:
        return None
    return resolve_subject_ids([options.reference], ids, "reference").pop()
