"""The options of `fit`, and those that it shares with other commands that apply a model to a study."""

from concurrent.futures import Executor
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from lashape.options.declaration import Option, OptionKind
from lashape.options.map_options import CaseLabel
from lashape.options.patient import OutputFolder, PatientOptions
from lashape.options.shared import Exclude, Jobs, Series, ShapeOptions, TrustedSubjects, WriteReport
from lashape.runtime.atomic import PathLike

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

    from lashape.anatomy.atrium import Atrium
    from lashape.anatomy.ostia import Ostia
    from lashape.io.shapes import Shape


@dataclass(frozen=True, kw_only=True)
class StudyInputOptions(ShapeOptions):
    """How the subjects of a study are read and processed when an existing model is fitted to them."""

    landmarks: Annotated[
        "PathLike | Ostia | None",
        Option(OptionKind.PATH, "the directory of ostia files, if they are not beside the shapes", "DIR"),
    ] = None
    seeds: Annotated[
        PathLike | None,
        Option(OptionKind.PATH, "a table of id, seed_x, seed_y and seed_z for a study of scans", "CSV"),
    ] = None
    images: Annotated[
        PathLike | None,
        Option(OptionKind.PATH, "a directory of a study's late-gadolinium scans, to measure fibrosis in", "DIR"),
    ] = None
    lge: Annotated[bool, Option(OptionKind.SWITCH, "the input scans are late-gadolinium: measure fibrosis")] = False
    series: Series = None
    exclude: Exclude = ()
    trust: TrustedSubjects = ()
    jobs: Jobs = None
    scheduler: Annotated[str | None, Option(OptionKind.TEXT, "run the subjects on this Dask cluster", "ADDRESS")] = None
    executor: Executor | None = None


@dataclass(frozen=True)
class FitOptions(PatientOptions, StudyInputOptions):
    """fit a model to a patient's scan, shape or surface points, or to a whole study"""

    shape: Annotated[
        "Shape | Atrium | np.ndarray",
        Option(OptionKind.PATH, "a scan, a mask, a mesh, surface points, or a study directory", positional=True),
    ]
    output: OutputFolder = None
    _: KW_ONLY
    landmarks: Annotated[
        "PathLike | Ostia | None",
        Option(OptionKind.PATH, "the ostia file, or a study's directory of them, if not beside the shape", "PATH"),
    ] = None
    seed: Annotated[
        "ArrayLike | None",
        Option(OptionKind.POINT, "for one scan, a point in the atrium's blood, in LPS mm (default: search the image)"),
    ] = None
    partial: Annotated[bool, Option(OptionKind.SWITCH, "the mesh covers only part of the surface")] = False
    noise: Annotated[
        float, Option(OptionKind.NUMBER, "the standard deviation of surface points", "MM", limits=(0, 10))
    ] = 1.0
    case_label: CaseLabel = ""
    report: WriteReport = True
