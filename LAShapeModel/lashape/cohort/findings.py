"""The results of a cohort's hypothesis tests."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np

from lashape.diagnostics import PYTHON_STYLE, Diagnostic, DiagnosticStyle
from lashape.statistics.contrasts import Contrast
from lashape.statistics.permutation import SIGNIFICANCE_LEVEL, format_p_value

if TYPE_CHECKING:
    import pandas as pd

# The values of `StatisticalFinding.family`. Each map also has a pointwise family, `<map>_wall`.
SHAPE_FAMILY = "shape"
POINTWISE_FAMILY = "wall"
MEASUREMENT_FAMILY = "measurements"
MODE_FAMILY = "modes"
MAP_FAMILY = "maps"
SEGMENT_FAMILY = "segments"


@dataclass(frozen=True)
class StatisticalFinding:
    """A row of tests.csv: one contrast's effect on one outcome. The statistics reference defines the columns."""

    variable: str
    outcome: str
    effect: float
    ci_low: float
    ci_high: float
    p: float
    p_uncorrected: float
    contrast: str
    family: str
    patients: int
    group_sizes: str
    missing: int
    adjusted_for: str
    paired: bool
    note: str


@dataclass(frozen=True, eq=False)
class SurfaceEffect:
    """A contrast's effect at each of N points.

    Attributes:
        effect: (N,) for a level against the reference, or for one standard deviation of a numeric variable.
        p: (N,) corrected across the points. Both are NaN where too few subjects were measured.
        p_overall: Of the global test of the whole surface.
        significant_percent: The percentage of the tested area with p at most 0.05.
    """

    effect: np.ndarray
    p: np.ndarray
    p_overall: float
    significant_percent: float


@dataclass(frozen=True, eq=False)
class SurfaceComparison:
    """One contrast's pointwise effects on the outward displacement in mm (`shape`) and on each of the `maps`."""

    number: int
    title: str
    contrast: Contrast
    shape: SurfaceEffect
    maps: dict[str, SurfaceEffect]


@dataclass(frozen=True, eq=False, repr=False)
class FindingTable:
    """The results of a set of tests.

    Attributes:
        findings: The rows of tests.csv.
        diagnostics: What the tests omitted, and what may invalidate them.
    """

    findings: Sequence[StatisticalFinding]
    diagnostics: Sequence[Diagnostic]

    @property
    def notes(self) -> list[str]:
        """The `diagnostics` as text."""
        return list(map(str, self.diagnostics))

    @property
    def headlines(self) -> list[str]:
        """A sentence for each global test of shape."""
        return [
            f"Shape against {row.variable} ({row.contrast}): p {format_p_value(row.p)} in {row.patients} patients"
            + (f", adjusted for {row.adjusted_for.replace(';', ',')}." if row.adjusted_for else ".")
            for row in self.findings
            if row.family == SHAPE_FAMILY
        ]

    def finding(self, variable: str, outcome: str = SHAPE_FAMILY) -> StatisticalFinding:
        """Return the result of `variable` for `outcome`. Of several contrasts, it is that with the smallest p."""
        rows = [row for row in self.findings if (row.variable, row.outcome) == (variable, outcome)]
        if not rows:
            raise KeyError(f"{variable} was not tested against {outcome}.")
        return min(rows, key=lambda row: row.p)

    def to_frame(self) -> "pd.DataFrame":
        """Return the `findings`, with the columns of tests.csv."""
        from lashape.notebook import make_data_frame

        names = [field.name for field in fields(StatisticalFinding)]
        return make_data_frame({name: [getattr(row, name) for row in self.findings] for name in names})

    def describe(self, style: DiagnosticStyle = PYTHON_STYLE) -> str:
        """Return the `headlines` and the `diagnostics` as text, spelling options in `style`."""
        return "\n".join([*self.headlines, *(diagnostic.render(style) for diagnostic in self.diagnostics)])

    def __str__(self) -> str:
        return self.describe()

    def _repr_html_(self) -> str:
        from lashape.notebook import render_summary_html

        facts = {
            f"{row.outcome} by {row.variable} ({row.contrast})": f"p {format_p_value(row.p)}"
            for row in self.findings
            if row.family == SHAPE_FAMILY or row.p <= SIGNIFICANCE_LEVEL
        }
        return render_summary_html("Global tests and significant findings", facts, diagnostics=self.diagnostics)

    def __repr__(self) -> str:
        variables = list(dict.fromkeys(row.variable for row in self.findings))
        return f"{type(self).__name__}({len(self.findings)} findings, variables={variables})"


@dataclass(frozen=True, eq=False, repr=False)
class Statistics(FindingTable):
    """The result of `compare`: the `findings` and `diagnostics`, and each contrast's pointwise `comparisons`."""

    comparisons: Sequence[SurfaceComparison]
