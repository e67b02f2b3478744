"""The options of `predict`."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from lashape.options.declaration import Option, OptionKind
from lashape.options.fit import StudyInputOptions
from lashape.options.shared import WriteReport
from lashape.options.stats import SubjectTableSource
from lashape.options.train import ResultDirectory
from lashape.runtime.atomic import PathLike

if TYPE_CHECKING:
    from lashape.cohort.predictor import Predictor


@dataclass(frozen=True)
class PredictOptions(StudyInputOptions):
    """apply a frozen predictor to a study, and validate it if the outcomes are known"""

    study: Annotated[
        PathLike, Option(OptionKind.PATH, "a directory with one scan or shape per subject", positional=True)
    ]
    output: ResultDirectory = None
    _: KW_ONLY
    predictor: Annotated["PathLike | Predictor", Option(OptionKind.PATH, "the directory that train wrote", "PREDICTOR")]
    subjects: SubjectTableSource = None
    report: WriteReport = True
