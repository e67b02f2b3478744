"""The diagnostics that anatomy detection attaches to an atrium. The errors that it raises are defined where raised."""

from collections.abc import Iterable

import numpy as np

from lashape.anatomy.parts import APPENDAGE, REGIONS, VALVE
from lashape.diagnostics import Diagnostic, Severity, make_info, make_warning

# Diagnostics of these topics concern values on the surface and say nothing about the anatomical labels.
MAP_TOPICS = ("fibrosis", "voltage")

_REVIEW_ACTION = "Review the four ostia."
_REGION_DESCRIPTIONS = {"body": "part of the body", APPENDAGE: "the appendage", VALVE: "the mitral valve"}

MIRRORED = make_warning(
    "anatomy.mirrored",
    "It looks mirrored, and if it is, its parts are misnamed.",
    action="Check its axes, or read it with {option.reflect}.",
)
NOT_AN_ATRIUM = make_warning(
    "anatomy.not_an_atrium",
    "It does not look like a left atrium, so its parts may be misnamed.",
    action=_REVIEW_ACTION,
)
AMBIGUOUS_POSE = make_warning(
    "anatomy.ambiguous_pose",
    "It could be mirrored or lie another way round, so its parts may be misnamed.",
    action=_REVIEW_ACTION,
)
VENTRICLE_REMOVED = make_warning(
    "anatomy.ventricle_removed",
    "A ventricle was cut away where the valve seems to be.",
    action="Segment the atrium without its ventricle.",
)
APPENDAGE_NOT_FOUND = make_info(
    "anatomy.appendage_not_found",
    "No appendage was found, so the ridge between it and the left veins is unknown.",
    action="Include the appendage in the segmentation, or place the landmark LAA at its neck.",
)
APPENDAGE_INCOMPLETE = make_info(
    "anatomy.appendage_incomplete",
    "The appendage is only a stump or is clipped, so its measurements are withheld.",
    action="Segment the whole appendage.",
)


def make_truncation_warning(regions: Iterable[str]) -> Diagnostic:
    """Report that the field of view truncates `regions`, which are names in `REGIONS`."""
    names = sorted(regions, key=REGIONS.index)
    return make_warning(
        "anatomy.truncated",
        "The edge of the scan or mesh cuts off {descriptions}.",
        action="Use a scan that covers the whole atrium.",
        regions=names,
        descriptions=[_REGION_DESCRIPTIONS.get(name, name) for name in names],
    )


def make_missing_vein_warning(vein: str) -> Diagnostic:
    """Report that `vein`, a name in `VEINS`, was not detected."""
    return make_warning(
        "anatomy.vein_not_found", "No {vein} was found.", action="Place its ostium, or mark it as absent.", vein=vein
    )


def make_unnamed_opening_warning(position: np.ndarray) -> Diagnostic:
    """Report an unlabelled protrusion or hole at `position`, (3,) in LPS mm."""
    x, y, z = position
    return make_warning(
        "anatomy.unnamed_opening",
        "What may be a vein at LPS {x:.0f} {y:.0f} {z:.0f} has no name.",
        action="Place a landmark on it, or review the four ostia.",
        x=x,
        y=y,
        z=z,
    )


def make_uncertain_opening_warning(opening: str) -> Diagnostic:
    """Report that the position or identity of `opening`, a name in `REGIONS`, is uncertain."""
    return make_warning(
        "anatomy.uncertain_opening",
        "Unsure of {description}.",
        action="Place or confirm the landmark {opening}.",
        opening=opening,
        description=_REGION_DESCRIPTIONS.get(opening, opening),
    )


def format_doubts(diagnostics: Iterable[Diagnostic]) -> tuple[str, ...]:
    """Format each warning or error among `diagnostics` as a clause, for use inside a sentence.

    >>> format_doubts([make_missing_vein_warning("LIPV"), make_uncertain_opening_warning("MV")])
    ('no LIPV was found', 'unsure of the mitral valve')
    """
    messages = [item.message.removesuffix(".") for item in diagnostics if item.severity != Severity.INFO]
    return tuple(text if text[1:2].isupper() else text[:1].lower() + text[1:] for text in messages)
