"""The options of `plan`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from lashape.defaults import ALL_LINES, ANTRAL_DISTANCE_MM, LESION_SPACING_MM, LINE_CHOICES
from lashape.options.declaration import Option, OptionKind
from lashape.options.map_options import CaseLabel
from lashape.options.patient import OutputFolder, PatientOptions
from lashape.options.shared import (
    WriteReport,
)

if TYPE_CHECKING:
    from lashape.anatomy.atrium import Atrium
    from lashape.io.shapes import Shape


@dataclass(frozen=True)
class PlanOptions(PatientOptions):
    """plan ablation lines on a patient's shape"""

    shape: Annotated["Shape | Atrium", Option(OptionKind.PATH, "a mask or a mesh", positional=True)]
    output: OutputFolder = None
    _: KW_ONLY
    distance: Annotated[
        float, Option(OptionKind.NUMBER, "the distance from the ostia to the loops", "MM", limits=(1, 25))
    ] = ANTRAL_DISTANCE_MM
    front: Annotated[
        float | None,
        Option(OptionKind.NUMBER, "that distance in front of the veins, if it differs", "MM", limits=(1, 25)),
    ] = None
    behind: Annotated[
        float | None, Option(OptionKind.NUMBER, "that distance behind the veins, if it differs", "MM", limits=(1, 25))
    ] = None
    lines: Annotated[
        Sequence[str],
        Option(
            OptionKind.TEXT,
            "the lines besides the loops (default: box mitral), or gaps to close the gaps in earlier scar",
            choices=tuple(LINE_CHOICES),
            many=True,
        ),
    ] = ALL_LINES
    spacing: Annotated[
        float, Option(OptionKind.NUMBER, "the maximum distance between lesions", "MM", limits=(1, 20))
    ] = LESION_SPACING_MM
    case_label: CaseLabel = ""
    report: WriteReport = True
