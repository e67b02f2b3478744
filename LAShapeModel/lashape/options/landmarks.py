"""The options of `landmarks`."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from lashape.options.declaration import Option, OptionKind
from lashape.options.patient import Reflect
from lashape.options.shared import (
    Exclude,
    Jobs,
    Series,
    ShapeOptions,
    TrustedSubjects,
)
from lashape.runtime.atomic import PathLike

if TYPE_CHECKING:
    from lashape.io.shapes import Shape


@dataclass(frozen=True)
class LandmarksOptions(ShapeOptions):
    """detect the ostia of a shape, or of a directory of shapes"""

    shape: Annotated["Shape", Option(OptionKind.PATH, "a mask or a mesh, or a directory of them", positional=True)]
    output: Annotated[
        PathLike | None,
        Option(
            OptionKind.PATH,
            "the file to write, or the output directory for a directory of shapes",
            "FILE.mrk.json",
            required=True,
        ),
    ] = None
    _: KW_ONLY
    missing_only: Annotated[
        bool, Option(OptionKind.SWITCH, "skip subjects that have an ostia file, even one of proposals")
    ] = False
    series: Series = None
    exclude: Exclude = ()
    trust: TrustedSubjects = ()
    reflect: Reflect = False
    jobs: Jobs = None
