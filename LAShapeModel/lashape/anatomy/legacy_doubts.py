"""Conversion of the plain-text doubts in files written before diagnostics had codes.

The patterns describe text that is frozen in stored files. Nothing else in the package inspects message text.
"""

import re
from collections.abc import Iterable

import numpy as np

from lashape.anatomy import diagnostics
from lashape.anatomy.parts import APPENDAGE, REGIONS, VALVE
from lashape.diagnostics import Diagnostic, make_warning

_REGIONS_BY_DESCRIPTION = {name: name for name in REGIONS} | {
    "part of the body": "body",
    "the appendage": APPENDAGE,
    "the mitral valve": VALVE,
}
_REGION_PATTERN = "|".join(_REGIONS_BY_DESCRIPTION)
_DIAGNOSTICS_BY_PREFIX = {
    "it looks mirrored": diagnostics.MIRRORED,
    "it does not look like a left atrium": diagnostics.NOT_AN_ATRIUM,
    "it could be mirrored": diagnostics.AMBIGUOUS_POSE,
    "a ventricle was cut away": diagnostics.VENTRICLE_REMOVED,
}
_CODES_BY_PREFIX = {"the late-gadolinium scan": "fibrosis.stored_doubt", "it was reflected": "anatomy.reflected"}


def parse_legacy_doubts(doubts: Iterable[str]) -> tuple[Diagnostic, ...]:
    """Convert stored `doubts` to diagnostics. Unrecognised text is kept, with the code `anatomy.stored_doubt`.

    >>> [item.code for item in parse_legacy_doubts(["unsure of LSPV", "the late-gadolinium scan is noisy"])]
    ['anatomy.uncertain_opening', 'fibrosis.stored_doubt']
    """
    return tuple(_parse_doubt(str(text)) for text in doubts)


def _parse_doubt(text: str) -> Diagnostic:
    if match := re.fullmatch(rf"unsure of ({_REGION_PATTERN})", text):
        return diagnostics.make_uncertain_opening_warning(_REGIONS_BY_DESCRIPTION[match[1]])
    if match := re.fullmatch(r"no (\w+) was found", text):
        return diagnostics.make_missing_vein_warning(match[1])
    if match := re.fullmatch(r"what may be a vein at LPS (-?\d+) (-?\d+) (-?\d+) has no name", text):
        return diagnostics.make_unnamed_opening_warning(np.array(match.groups(), float))
    if match := re.fullmatch(r"the edge of the scan or mesh cuts off (.+)", text):
        descriptions = re.findall(_REGION_PATTERN, match[1])
        return diagnostics.make_truncation_warning(_REGIONS_BY_DESCRIPTION[item] for item in descriptions)
    for prefix, diagnostic in _DIAGNOSTICS_BY_PREFIX.items():
        if text.startswith(prefix):
            return diagnostic
    code = next((code for prefix, code in _CODES_BY_PREFIX.items() if text.startswith(prefix)), "anatomy.stored_doubt")
    return make_warning(code, "{text}.", text=text[:1].upper() + text[1:])
