"""The options of `build` and `register_cohort`."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from lashape.defaults import ANATOMICAL, CPD_BETA, CPD_LAMBDA, METHODS, TRIM_LIMITS_MM, TRIM_MM
from lashape.options.declaration import Option, OptionKind
from lashape.options.map_options import MapOptions
from lashape.options.shared import (
    Exclude,
    Jobs,
    Series,
    ShapeOptions,
    TrustedSubjects,
    WriteReport,
)
from lashape.options.stats import ColumnOptions
from lashape.runtime.atomic import PathLike

if TYPE_CHECKING:
    from lashape.anatomy.atrium import Atrium
    from lashape.anatomy.ostia import Ostia
    from lashape.io.shapes import Shape


@dataclass(frozen=True, kw_only=True)
class ModelOptions(ShapeOptions, ColumnOptions, MapOptions):
    """Options that control how a cohort is registered and modelled."""

    method: Annotated[str, Option(OptionKind.TEXT, "anatomical, or plain CPD", choices=METHODS)] = ANATOMICAL
    reference: Annotated[
        str | None, Option(OptionKind.TEXT, "the initial template's subject (default: the most typical)", "ID")
    ] = None
    blind: Annotated[
        bool, Option(OptionKind.SWITCH, "let a user's ostia only score the registration, not guide it")
    ] = False
    trim: Annotated[
        float | bool | None,
        Option(
            OptionKind.NUMBER,
            f"cut the veins this far beyond the ostia (default: {TRIM_MM:g} for the anatomical method)",
            "MM",
            off_help="keep the veins whole",
            limits=TRIM_LIMITS_MM,
        ),
    ] = None
    remove_size: Annotated[bool, Option(OptionKind.SWITCH, "scale every subject to the cohort's mean size")] = False
    beta: Annotated[float, Option(OptionKind.NUMBER, "CPD's kernel width in RMS radii", "B")] = CPD_BETA
    lambda_: Annotated[float, Option(OptionKind.NUMBER, "CPD's regularisation weight", "L", alias="lambda")] = (
        CPD_LAMBDA
    )
    trust: TrustedSubjects = ()
    reflect: Annotated[
        Sequence[str], Option(OptionKind.TEXT, "mirror these subjects from left to right first", "ID", many=True)
    ] = ()
    cohort_name: Annotated[
        str | None, Option(OptionKind.TEXT, "a description of the cohort, quoted in the reports of later fits", "TEXT")
    ] = None
    jobs: Jobs = None
    executor: Executor | None = None


@dataclass(frozen=True)
class CohortOptions(ModelOptions):
    shapes: Annotated["Mapping[str, Shape | Atrium]", Option(OptionKind.PATH, "by ID, a mask, a mesh or an `Atrium`")]
    _: KW_ONLY
    ostia: Annotated[
        "Mapping[str, PathLike | Ostia] | None", Option(OptionKind.PATH, "by ID, any ostia that users set")
    ] = None
    table: Annotated[
        Mapping[str, Iterable[Any]] | None,
        Option(
            OptionKind.PATH,
            "the columns of subjects.csv, joined on an `id` column or index, or else in the order of `shapes`",
        ),
    ] = None


@dataclass(frozen=True)
class BuildOptions(ModelOptions):
    """build a shape model from a study directory"""

    study: Annotated[
        PathLike, Option(OptionKind.PATH, "a directory with one shape or image per subject", positional=True)
    ]
    output: Annotated[PathLike, Option(OptionKind.PATH, "the output directory", "OUT")]
    _: KW_ONLY
    landmarks: Annotated[
        PathLike | None,
        Option(OptionKind.PATH, "the directory of ostium files, if they are not beside the shapes", "DIR"),
    ] = None
    seeds: Annotated[
        PathLike | None,
        Option(OptionKind.PATH, "a table of id, seed_x, seed_y and seed_z for a study of images", "CSV"),
    ] = None
    images: Annotated[
        PathLike | None,
        Option(OptionKind.PATH, "a directory of the subjects' late-gadolinium scans, to measure fibrosis in", "DIR"),
    ] = None
    lge: Annotated[
        bool, Option(OptionKind.SWITCH, "the study's own images are late-gadolinium scans: measure fibrosis")
    ] = False
    series: Series = None
    exclude: Exclude = ()
    report: WriteReport = True
    scheduler: Annotated[str | None, Option(OptionKind.TEXT, "run the subjects on this Dask cluster", "ADDRESS")] = None
