"""The options of `stats`, and the selection of columns that it shares with `build`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from lashape.options.declaration import Option, OptionKind, Options, get_declared_options
from lashape.options.map_options import ThresholdOptions
from lashape.options.shared import Exclude, WriteReport
from lashape.runtime.atomic import PathLike

if TYPE_CHECKING:
    import pandas as pd

FinishedBuild = Annotated[
    PathLike, Option(OptionKind.PATH, "the directory of a finished build", "OUT", positional=True)
]
SubjectTableSource = Annotated[
    "PathLike | pd.DataFrame | Mapping[str, Any] | None",
    Option(OptionKind.PATH, "the subject table, as CSV or Excel (default: that of the study)", "TABLE"),
]


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(Options):
    """The columns of the subject table that are read."""

    test: Annotated[
        Sequence[str],
        Option(
            OptionKind.TEXT,
            "the columns to test, or group:time for an interaction (default: group)",
            "COLUMN",
            many=True,
        ),
    ] = ()
    adjust: Annotated[
        Sequence[str] | None,
        Option(OptionKind.TEXT, "the columns to adjust for, or none (default: age and sex)", "COLUMN", many=True),
    ] = None
    reference_levels: Annotated[
        Sequence[str],
        Option(
            OptionKind.TEXT, "the level that the others are compared with", "LEVEL", alias="reference_level", many=True
        ),
    ] = ()


def _make_threshold_option(name: str) -> Option:
    declared = get_declared_options(ThresholdOptions)[name].option
    return replace(declared, help=f"{declared.help} (default: as in the build)")


@dataclass(frozen=True)
class StatsOptions(ColumnOptions):
    """test a finished build against groups and covariates"""

    output: FinishedBuild
    _: KW_ONLY
    subjects: SubjectTableSource = None
    exclude: Exclude = ()
    iir_threshold: Annotated[float | None, _make_threshold_option("iir_threshold")] = None
    blood_sd: Annotated[float | None, _make_threshold_option("blood_sd")] = None
    voltage_threshold: Annotated[float | None, _make_threshold_option("voltage_threshold")] = None
    report: WriteReport = True
