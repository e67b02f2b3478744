"""The options shared by the commands that read one patient's shape."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from lashape.defaults import AXES, TRIM_LIMITS_MM, TRIM_MM
from lashape.options.declaration import Option, OptionKind
from lashape.options.map_options import MapOptions
from lashape.options.shared import (
    Series,
    ShapeOptions,
)
from lashape.runtime.atomic import PathLike

if TYPE_CHECKING:
    import SimpleITK as sitk

    from lashape.anatomy.ostia import Ostia
    from lashape.io.shapes import Shape
    from lashape.model.atrial_model import ModelSource

OutputFolder = Annotated[PathLike | None, Option(OptionKind.PATH, "the output directory", "OUT", required=True)]
Reflect = Annotated[bool, Option(OptionKind.SWITCH, "mirror the shape from left to right first")]


@dataclass(frozen=True, kw_only=True)
class PatientShapeOptions(ShapeOptions, MapOptions):
    """Options that control how one patient's shape is read."""

    landmarks: Annotated[
        "PathLike | Ostia | None", Option(OptionKind.PATH, "the ostia, if they are not beside the shape", "FILE")
    ] = None
    image: Annotated[
        "PathLike | sitk.Image | None",
        Option(OptionKind.PATH, "the late-gadolinium scan, to measure fibrosis in", "LGE"),
    ] = None
    series: Series = None
    axes: Annotated[
        str | None, Option(OptionKind.TEXT, "the axes of a mesh or of points that do not state them", choices=AXES)
    ] = None
    reflect: Reflect = False


@dataclass(frozen=True)
class AtriumOptions(PatientShapeOptions):
    shape: Annotated["Shape", Option(OptionKind.PATH, "a mask or a mesh: a path, a SimpleITK image or a vtkPolyData")]
    _: KW_ONLY
    trim: Annotated[
        float,
        Option(
            OptionKind.NUMBER,
            "mm of vein kept beyond each ostium, or False",
            off_help="keep all",
            limits=TRIM_LIMITS_MM,
        ),
    ] = TRIM_MM


@dataclass(frozen=True, kw_only=True)
class PatientOptions(PatientShapeOptions):
    """Options shared by `fit` and `plan`."""

    model: Annotated[
        "ModelSource", Option(OptionKind.PATH, "a model.npz or a build directory (default: the atlas)")
    ] = None
    carry: Annotated[
        Sequence[PathLike], Option(OptionKind.PATH, "curves and points drawn on the model's mean", "FILE", many=True)
    ] = ()
