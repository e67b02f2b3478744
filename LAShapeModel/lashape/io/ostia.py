"""A subject's ostia as a markups file. Each point's provenance is in its description, which Slicer preserves."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from lashape.anatomy.legacy_doubts import parse_legacy_doubts
from lashape.anatomy.ostia import PLACED, PROPOSED, SNAPPED, Landmark, Ostia
from lashape.anatomy.parts import COLOURS_BY_REGION, OPENING_FULL_NAMES, VEINS
from lashape.anatomy.sections import Section
from lashape.diagnostics import Diagnostic
from lashape.io.markups import (
    ABSENT,
    CLOSED_CURVE,
    DEFINED,
    POINT_LIST,
    ControlPoint,
    Markup,
    read_markups,
    write_markups,
)
from lashape.io.paths import make_corrupt_file_error, make_file_error
from lashape.io.segments import abbreviate_names
from lashape.io.vein_labels import find_candidate_veins, parse_opening_name
from lashape.runtime.atomic import PathLike

_DESCRIPTION_PATTERN = re.compile(
    rf"(?P<source>{PROPOSED}|{SNAPPED})(?P<unsure>, unsure)? at (?P<position>-?\d+\.\d+ -?\d+\.\d+ -?\d+\.\d+)"
)
# Above the rounding error of any file format, and below the smallest manual displacement.
_POSITION_TOLERANCE_MM = 0.02
_RING_SUFFIX = " ring"
_MAX_LISTED_LABELS = 6


def format_landmark_description(landmark: Landmark) -> str:
    """Encode the provenance of `landmark`. An automatic one includes its position, so that a later move is detected."""
    if landmark.source == PLACED:
        return PLACED
    source = f"{landmark.source}, unsure" if landmark.unsure else landmark.source
    return f"{source} at " + " ".join(f"{coordinate:.3f}" for coordinate in landmark.position)


def parse_landmark_description(position: np.ndarray, description: str) -> Landmark:
    """Invert `format_landmark_description`.

    Args:
        position: (3,) current position in LPS mm. If it differs from the recorded one, a user has placed the point.
        description: The control point's description.
    """
    match = _DESCRIPTION_PATTERN.match(description)
    if match and np.abs(position - np.array(match["position"].split(), float)).max() <= _POSITION_TOLERANCE_MM:
        return Landmark(position, match["source"], bool(match["unsure"]))
    return Landmark(position)


def read_ostia(path: PathLike) -> Ostia:
    """Read a markups file. Undefined points are ignored, and so are other labels unless they could denote a vein."""
    markups = read_markups(path)
    landmarks: dict[str, Landmark] = {}
    absent = set()
    unknown_labels = []
    for point in (point for markup in markups if markup.kind == POINT_LIST for point in markup.points):
        name = parse_opening_name(point.label)
        if name is None:
            if point.status == DEFINED:
                unknown_labels.append(point.label)
        elif point.status == ABSENT:
            absent.add(name)
        elif point.status == DEFINED:
            if name in landmarks:
                raise make_file_error(
                    path, "ostia.duplicate_name", "Two points denote {name}.", action="Delete or rename one.", name=name
                )
            landmarks[name] = parse_landmark_description(point.position, point.description)
    _check_unknown_labels(path, unknown_labels, landmarks, absent)

    curves = {markup.name.removesuffix(_RING_SUFFIX): markup for markup in markups if markup.kind == CLOSED_CURVE}
    notes = markups[0].notes if markups else {}
    is_reviewed = notes.get("reviewed", all(landmark.source != PROPOSED for landmark in landmarks.values()))
    return Ostia(
        landmarks,
        absent=frozenset(absent - set(landmarks)),
        reviewed=bool(is_reviewed),
        rings={name: curve.positions for name, curve in curves.items() if name in OPENING_FULL_NAMES},
        variant=str(notes.get("variant", "")),
        diagnostics=_parse_diagnostics(path, notes),
    )


def write_ostia(path: PathLike, ostia: Ostia) -> None:
    """Write `ostia` atomically as .mrk.json: one point list, followed by each ring as a closed curve."""
    points = [
        ControlPoint(name, landmark.position, DEFINED, format_landmark_description(landmark))
        for name, landmark in ostia.marks.items()
    ]
    points += [ControlPoint(name, np.zeros(3), ABSENT, "absent") for name in sorted(ostia.absent)]
    points.sort(key=lambda point: list(OPENING_FULL_NAMES).index(point.label))
    notes = {
        "reviewed": ostia.reviewed,
        "variant": ostia.variant,
        "doubts": ostia.doubts,
        "diagnostics": [diagnostic.to_dict() for diagnostic in ostia.diagnostics],
        "openings": {name: _measure_opening(ring) for name, ring in ostia.rings.items()},
    }
    rings = [
        Markup.from_positions(CLOSED_CURVE, name + _RING_SUFFIX, ring, COLOURS_BY_REGION[name])
        for name, ring in ostia.rings.items()
    ]
    write_markups(path, [Markup(POINT_LIST, "Ostia", points, notes=notes), *rings])


def _measure_opening(ring: np.ndarray) -> dict[str, Any]:
    section = Section.from_ring(ring)
    values: dict[str, Any] = {"normal": section.normal, "area_mm2": section.area, "diameters_mm": section.diameters}
    return {key: np.round(value, 3).tolist() for key, value in values.items()}


def _parse_diagnostics(path: PathLike, notes: Mapping[str, Any]) -> tuple[Diagnostic, ...]:
    try:
        if "diagnostics" in notes:
            return tuple(map(Diagnostic.from_dict, notes["diagnostics"]))
        return parse_legacy_doubts(map(str, notes.get("doubts") or ()))
    except (KeyError, TypeError, ValueError) as error:
        raise make_corrupt_file_error(path, "ostia", f"{type(error).__name__}: {error}") from None


def _check_unknown_labels(path: PathLike, labels: list[str], landmarks: dict[str, Landmark], absent: set[str]) -> None:
    if labels and not landmarks:
        raise make_file_error(
            path,
            "ostia.no_vein_labels",
            "None of the labels ({labels}) denotes a vein.",
            action="Name the points {veins}.",
            labels=abbreviate_names(labels, _MAX_LISTED_LABELS),
            veins=VEINS,
        )
    confirmed = absent | {name for name, landmark in landmarks.items() if landmark.source != PROPOSED}
    for label in labels:
        if candidates := sorted(find_candidate_veins(label) - confirmed):
            raise make_file_error(
                path,
                "ostia.ambiguous_label",
                "The label {label!r} could denote a vein ({candidates}).",
                action="Give the point exactly that name, or a name that mentions no vein.",
                label=label,
                candidates=candidates,
            )
