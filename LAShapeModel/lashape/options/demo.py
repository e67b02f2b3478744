"""The options of `demo`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from lashape.defaults import MIN_SUBJECT_COUNT
from lashape.limits import MAX_SUBJECTS
from lashape.options.declaration import Option, OptionKind, Options
from lashape.options.shared import Jobs, WriteReport
from lashape.runtime.atomic import PathLike


@dataclass(frozen=True)
class DemoOptions(Options):
    """generate a synthetic study and build its model"""

    output: Annotated[PathLike, Option(OptionKind.PATH, "the output directory", "OUT")] = "lashape-demo"
    _: KW_ONLY
    subjects: Annotated[
        int, Option(OptionKind.INTEGER, "the number of subjects", "N", limits=(MIN_SUBJECT_COUNT, MAX_SUBJECTS))
    ] = 12
    study_only: Annotated[bool, Option(OptionKind.SWITCH, "write the study without building it")] = False
    scan: Annotated[bool, Option(OptionKind.SWITCH, "also write a synthetic angiogram to try segmenting")] = False
    report: WriteReport = True
    jobs: Jobs = None
