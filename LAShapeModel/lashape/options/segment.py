"""The options of `segment`."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from lashape.options.declaration import Option, OptionKind, Options
from lashape.options.shared import (
    Series,
    TrustShapes,
)
from lashape.runtime.atomic import PathLike

if TYPE_CHECKING:
    import SimpleITK as sitk
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class SegmentOptions(Options):
    """segment the left atrium in an MRI or CT"""

    image: Annotated[
        "PathLike | sitk.Image", Option(OptionKind.PATH, "an image file or a DICOM directory", positional=True)
    ]
    seed: Annotated[
        "ArrayLike | None",
        Option(OptionKind.POINT, "a point in the atrium's blood, in LPS mm (default: search the image)"),
    ] = None
    output: Annotated[
        PathLike | None,
        Option(
            OptionKind.PATH, "the mask to write; .dcm gives a DICOM SEG of a DICOM scan", "MASK.nrrd", required=True
        ),
    ] = None
    _: KW_ONLY
    inside: Annotated["ArrayLike", Option(OptionKind.POINT, "a point that the mask should include", repeated=True)] = ()
    outside: Annotated[
        "ArrayLike", Option(OptionKind.POINT, "a point that the mask should leave out", repeated=True)
    ] = ()
    crop: Annotated[bool, Option(OptionKind.SWITCH, "keep only the part of the image's grid around the atrium")] = False
    series: Series = None
    trust_shapes: TrustShapes = False
