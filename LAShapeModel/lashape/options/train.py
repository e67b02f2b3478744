"""The options of `train`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from lashape.options.declaration import Option, OptionKind, Options
from lashape.options.shared import Exclude, WriteReport
from lashape.options.stats import SubjectTableSource
from lashape.runtime.atomic import PathLike

if TYPE_CHECKING:
    from lashape.cohort.cohort import Cohort
    from lashape.storage.build_directory import Build

FEATURE_GROUPS = ("shape", "measurements", "maps")

ResultDirectory = Annotated[PathLike | None, Option(OptionKind.PATH, "the directory to write", "OUT", required=True)]


@dataclass(frozen=True)
class TrainOptions(Options):
    """train and cross-validate an outcome predictor on a finished build"""

    build: Annotated[
        "PathLike | Build | Cohort", Option(OptionKind.PATH, "the directory of a finished build", positional=True)
    ]
    output: ResultDirectory = None
    _: KW_ONLY
    outcome: Annotated[str, Option(OptionKind.TEXT, "the column that says whether the event occurred", "COLUMN")]
    time: Annotated[
        str | None, Option(OptionKind.TEXT, "the column of times to the event or to censoring", "COLUMN")
    ] = None
    subjects: SubjectTableSource = None
    adjust: Annotated[
        Sequence[str],
        Option(OptionKind.TEXT, "the columns or measurements that join size in the baseline", "COLUMN", many=True),
    ] = ()
    features: Annotated[
        Sequence[str],
        Option(OptionKind.TEXT, "what is added to the baseline (default: all)", choices=FEATURE_GROUPS, many=True),
    ] = FEATURE_GROUPS
    event: Annotated[
        str | None, Option(OptionKind.TEXT, "the outcome's value that is the event, if not 1 or yes", "LEVEL")
    ] = None
    horizon: Annotated[
        float | None,
        Option(OptionKind.NUMBER, "the time by which the risk applies (default: the median follow-up)", "TIME"),
    ] = None
    exclude: Exclude = ()
    report: WriteReport = True
