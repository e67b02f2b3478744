"""The occupancy volume of a patient's shape, cached by the shape's signature."""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from lashape.errors import InputError
from lashape.toolkit import OccupancyVolume
from LAShapeModelLib.mrml.shapes import compute_occupancy_in_steps, compute_signature
from LAShapeModelLib.state.session import Session
from LAShapeModelLib.steps import Steps, run_to_completion

# Holds the last occupancy volume only. Computing one takes 0.1 s.
_cache: dict[tuple[float, ...], OccupancyVolume] = {}


def get_read_options(session: Session, shape: Any) -> dict[str, Any]:
    """Return the study's options `segments` and `series`, where set, if `shape` is a path in the open study."""
    if not (isinstance(shape, Path) and session.study_directory and shape.is_relative_to(session.study_directory)):
        return {}
    settings = session.build_settings
    return {name: value for name, value in (("segments", settings.segments), ("series", settings.series)) if value}


def compute_shape_signature(session: Session, shape: Any) -> list[float]:
    """Compute the signature of a shape source together with its read options."""
    read_options = get_read_options(session, shape)
    return compute_signature(shape) + ([zlib.crc32(repr(read_options).encode())] if read_options else [])


def get_occupancy_in_steps(session: Session, shape: Any, signature: list[float]) -> Steps[OccupancyVolume]:
    """Return the occupancy volume of a shape source, given the result of `compute_shape_signature`."""
    key = tuple(signature)
    if key not in _cache:
        occupancy = yield from compute_occupancy_in_steps(shape, **get_read_options(session, shape))
        _cache.clear()
        _cache[key] = occupancy
    return _cache[key]


def get_occupancy(session: Session, shape: Any) -> OccupancyVolume:
    """Return the occupancy volume of a shape source as it is now."""
    return run_to_completion(get_occupancy_in_steps(session, shape, compute_shape_signature(session, shape)))


def prefetch_shape_in_steps(session: Session, path: Path) -> Steps[None]:
    """Cache a file's occupancy volume, so that `AtriumController.use` is fast. That reports any error in the file."""
    with suppress(InputError):
        yield from get_occupancy_in_steps(session, path, compute_shape_signature(session, path))
