"""The description of an atrium that every output repeats, and the fingerprint that tells patients apart."""

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.diagnostics import MAP_TOPICS, format_doubts
from lashape.anatomy.parts import VALVE
from lashape.diagnostics import Severity


def describe_anatomy(atrium: Atrium) -> str:
    """Describe the variant and the diagnostics of `atrium` in sentences. Warnings about the anatomy come first."""
    sentences = []
    if atrium.anatomy_doubts:
        sentences.append(f"The anatomy is IN DOUBT: {'; '.join(atrium.anatomy_doubts)}.")
    if atrium.variant:
        sentences.append(f"It was read as: {atrium.variant}." if sentences else f"Anatomy: {atrium.variant}.")
    for topic in MAP_TOPICS:
        if doubts := format_doubts(item for item in atrium.diagnostics if item.topic == topic):
            sentences.append(f"The {topic} is IN DOUBT: {'; '.join(doubts)}.")
    sentences += [item.message for item in atrium.diagnostics if item.severity == Severity.INFO]
    return " ".join(sentences)


def compute_fingerprint(atrium: Atrium) -> str:
    """Identify a shape by the centre of its valve, to 0.1 mm, which trimming, ostia and maps do not change."""
    centre = atrium.openings[VALVE].centre if VALVE in atrium.openings else atrium.wall.centroid
    return " ".join(f"{coordinate:.1f}" for coordinate in centre)
