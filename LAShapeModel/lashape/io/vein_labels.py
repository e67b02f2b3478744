"""Mapping of free-form landmark labels to the standard names of the atrium's openings."""

import re
from itertools import pairwise

from lashape.anatomy.parts import OPENING_FULL_NAMES, VEINS

_SIDE_LETTERS = {"r": "R", "rt": "R", "right": "R", "l": "L", "lt": "L", "left": "L"}
_LEVEL_LETTERS = {
    **dict.fromkeys(("s", "sup", "superior", "u", "upper"), "S"),
    **dict.fromkeys(("i", "inf", "inferior", "l", "lower"), "I"),
    **dict.fromkeys(("m", "mid", "middle"), "M"),
    **dict.fromkeys(("c", "common"), "C"),
}
_SIDE, _LEVEL = "|".join(_SIDE_LETTERS), "|".join(_LEVEL_LETTERS)
# Tokens that can occur anywhere in a vein's label without changing which vein it denotes.
_IGNORED = "(?:pv|pulm(?:onary)?|veins?|trunk|ostium|ostia|os|orifice|cent(?:er|re|roid)|point|landmark|of|the)*"
_VEIN_PATTERNS = (
    re.compile(rf"{_IGNORED}(?P<side>{_SIDE}){_IGNORED}(?P<level>{_LEVEL}){_IGNORED}"),
    re.compile(rf"{_IGNORED}(?P<level>{_LEVEL}){_IGNORED}(?P<side>right|left){_IGNORED}"),
)
_VEIN_KEYWORD = re.compile(r"pv|vein|vena|vene|ostium|\b(left|right) (sup|inf|upper|lower)")


def parse_opening_name(label: str) -> str | None:
    """Return the key of `OPENING_FULL_NAMES` that `label` denotes, or None. Slicer's numeric suffix is ignored.

    >>> [parse_opening_name(label) for label in ("rspv ", "Left Lower", "LIPV-1", "ostium RUPV", "F-1")]
    ['RSPV', 'LIPV', 'LIPV', 'RSPV', None]
    """
    name = re.sub(r"[\W_]", "", label).upper()
    if name in OPENING_FULL_NAMES:
        return name
    letters = "".join(_tokenize_label(label))
    for pattern in _VEIN_PATTERNS:
        if match := pattern.fullmatch(letters):
            name = f"{_SIDE_LETTERS[match['side']]}{_LEVEL_LETTERS[match['level']]}PV"
            return name if name in OPENING_FULL_NAMES else None
    return None


def find_candidate_veins(label: str) -> set[str]:
    """Return the veins that a non-standard `label` could denote. The set is empty if it mentions no vein.

    >>> sorted(find_candidate_veins("left PV")), find_candidate_veins("RSPV distal"), find_candidate_veins("fossa")
    (['LIPV', 'LSPV'], {'RSPV'}, set())
    """
    tokens = _tokenize_label(label)
    if not _VEIN_KEYWORD.search(" ".join(tokens)):
        return set()
    phrases = [*tokens, *map(" ".join, pairwise(tokens))]
    if names := {name for phrase in phrases if (name := parse_opening_name(phrase))}:
        return names & set(VEINS)
    sides = {_SIDE_LETTERS[side] for token in tokens if (side := token.removesuffix("pv")) in _SIDE_LETTERS}
    return {vein for vein in VEINS if not sides or vein[0] in sides}


def _tokenize_label(label: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", label.lower())
