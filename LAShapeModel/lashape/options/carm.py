"""The options of `carm`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from lashape.options.declaration import Option, OptionKind, Options
from lashape.options.shared import TrustShapes
from lashape.runtime.atomic import PathLike

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from lashape.ablation.lesion_plan import Plan


@dataclass(frozen=True)
class CarmOptions(Options):
    """draw a plan as a C-arm sees it"""

    plan: Annotated["Plan | PathLike", Option(OptionKind.PATH, "a plan's directory", positional=True)]
    output: Annotated[PathLike, Option(OptionKind.PATH, "the image to write", "VIEW.png")]
    _: KW_ONLY
    primary: Annotated[
        float | None,
        Option(OptionKind.NUMBER, "LAO positive, RAO negative (default: the X-ray's, or 0)", "DEG", limits=(-180, 180)),
    ] = None
    secondary: Annotated[
        float | None,
        Option(
            OptionKind.NUMBER, "cranial positive, caudal negative (default: the X-ray's, or 0)", "DEG", limits=(-90, 90)
        ),
    ] = None
    xray: Annotated[
        PathLike | None, Option(OptionKind.PATH, "take the geometry from this X-ray, and draw over it", "DICOM")
    ] = None
    frame: Annotated[int, Option(OptionKind.INTEGER, "the X-ray's frame, counted from 1", "N")] = 1
    source_to_detector: Annotated[
        float | None, Option(OptionKind.NUMBER, "from the source to the detector (default: the X-ray's, or 940)", "MM")
    ] = None
    source_to_isocentre: Annotated[
        float | None, Option(OptionKind.NUMBER, "from the source to the isocentre (default: the X-ray's, or 720)", "MM")
    ] = None
    pixel_size: Annotated[
        float | None, Option(OptionKind.NUMBER, "a pixel's side on the detector (default: the X-ray's, or 0.2)", "MM")
    ] = None
    orientation: Annotated[
        Sequence[str] | None,
        Option(
            OptionKind.TEXT, "the patient's sides at the image's right and bottom, such as L F", ("RIGHT", "BOTTOM")
        ),
    ] = None
    translation: Annotated[
        "ArrayLike", Option(OptionKind.POINT, "where the atrium's centre lies from the isocentre, in LPS mm")
    ] = (0, 0, 0)
    trust_shapes: TrustShapes = False
