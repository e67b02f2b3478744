"""The options of `scar_change`."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from lashape.options.declaration import Option, OptionKind
from lashape.options.map_options import CaseLabel, ThresholdOptions
from lashape.options.shared import WriteReport
from lashape.runtime.atomic import PathLike

if TYPE_CHECKING:
    from lashape.model.atrial_model import ModelSource
    from lashape.model.patient_fit import Fit


@dataclass(frozen=True)
class ScarChangeOptions(ThresholdOptions):
    """map one patient's new, persistent and lost scar between two fits"""

    before: Annotated["Fit | PathLike", Option(OptionKind.PATH, "the directory of the earlier fit", positional=True)]
    after: Annotated["Fit | PathLike", Option(OptionKind.PATH, "the directory of the later fit", positional=True)]
    output: Annotated[PathLike | None, Option(OptionKind.PATH, "the output directory", "OUT", required=True)] = None
    _: KW_ONLY
    model: Annotated[
        "ModelSource", Option(OptionKind.PATH, "the model that both fits used, if it is not the atlas")
    ] = None
    case_label: CaseLabel = ""
    report: WriteReport = True
