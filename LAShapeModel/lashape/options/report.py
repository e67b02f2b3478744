"""The options of `report`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from lashape.options.declaration import Option, OptionKind, Options
from lashape.options.map_options import CaseLabel
from lashape.runtime.atomic import PathLike


@dataclass(frozen=True)
class ReportOptions(Options):
    """write report.html for a finished build or plan"""

    output: Annotated[
        PathLike, Option(OptionKind.PATH, "the directory of a finished build or plan", "OUT", positional=True)
    ]
    _: KW_ONLY
    case_label: CaseLabel = ""
