"""The options that several commands share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from lashape.options.declaration import Option, OptionKind, Options

# Above the core count of any single machine, so a larger value is a typing error.
_MAX_JOB_COUNT = 1024

Jobs = Annotated[
    int | None, Option(OptionKind.INTEGER, "worker processes (default: one per core)", "N", limits=(1, _MAX_JOB_COUNT))
]
WriteReport = Annotated[bool, Option(OptionKind.SWITCH, "skip report.html")]
Exclude = Annotated[Sequence[str], Option(OptionKind.TEXT, "subjects to leave out", "ID", many=True)]
TrustedSubjects = Annotated[
    Sequence[str],
    Option(OptionKind.TEXT, "override failed plausibility checks for these subjects only", "ID", many=True),
]
TrustShapes = Annotated[
    bool, Option(OptionKind.SWITCH, "override failed checks of mirroring, orientation, ostium names and shape")
]
Series = Annotated[
    str | None,
    Option(
        OptionKind.TEXT,
        "the DICOM volume to read, by number, description or cardiac phase (75); or a NIfTI grid",
        "WHICH",
    ),
]


@dataclass(frozen=True, kw_only=True)
class ShapeOptions(Options):
    """Options of the commands that read masks and meshes."""

    segments: Annotated[
        Sequence[str],
        Option(
            OptionKind.TEXT,
            "the segment or label that is the atrium; give several to join them",
            "NAME",
            alias="segment",
            repeated=True,
        ),
    ] = ()
    trust_shapes: TrustShapes = False
