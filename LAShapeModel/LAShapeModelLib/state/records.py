"""The value types that a scene stores as JSON.

Field names are part of the stored format: renaming one needs a migration. Positions are LPS mm unless stated.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from lashape.defaults import (
    ALL_LINES,
    ANATOMICAL,
    ANTRAL_DISTANCE_MM,
    IIR_THRESHOLD,
    LESION_SPACING_MM,
    LOW_VOLTAGE_MV,
    TRIM_MM,
)
from lashape.diagnostics import Severity
from lashape.toolkit import DEFAULT_FIBROSIS_METHOD

# The range of the mode sliders and of random shapes. Beyond it, shapes are anatomically implausible.
MAX_MODE_SCORE_SD = 3


class View(StrEnum):
    """What the views display. The first three belong to the current patient, and the last three to the open build.

    `STUDY` displays the current patient's atrium if the patient is a subject of the open study, and otherwise nothing.
    """

    ATRIUM = "atrium"
    FIT = "fit"
    PLAN = "plan"
    STUDY = "study"
    ERRORS = "errors"
    COMPARISON = "comparison"
    MODES = "modes"


PATIENT_VIEWS = (View.ATRIUM, View.FIT, View.PLAN)


@dataclass(frozen=True)
class StoredOstia:
    """`Ostia` in JSON types. Each of the `marks` is a position and its control point's description."""

    marks: dict[str, tuple[list[float], str]] = field(default_factory=dict)
    rings: dict[str, list[list[float]]] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    reviewed: bool = False
    variant: str = ""
    diagnostics: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class SegmentationClicks:
    """The RAS points that a segmentation was made from, and its signature before any manual edit."""

    seed: list[float] | None = None
    inside: list[list[float]] = field(default_factory=list)
    outside: list[list[float]] = field(default_factory=list)
    signature: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class PackedMask:
    """A binary image: its SimpleITK geometry, and its voxels as bits, zlib-compressed and in Base64."""

    size: list[int]
    origin: list[float]
    spacing: list[float]
    direction: list[float]
    bits: str


@dataclass(frozen=True)
class FormattedMeasurement:
    """One measurement of a fit, formatted for display. `name` is that in measurements.csv.

    `interval` is the range that a repeat segmentation would give, if it is known.
    """

    title: str
    value: str
    percentile: str
    name: str = ""
    interval: str = ""

    @property
    def is_burden(self) -> bool:
        """Whether it is the percentage of the surface that is fibrotic or has low voltage."""
        return self.name.startswith(("fibrosis_burden", "low_voltage_burden"))

    @property
    def is_gap_length(self) -> bool:
        """Whether it is the total length of the scar gaps round one side's veins."""
        return self.name.endswith("_gap_length_mm")


# The measurements that the panel shows first, besides the veins' diameters and the burdens of the measured maps.
MAIN_MEASUREMENTS = ("volume_ml", "front_to_back_diameter_mm", "sphericity_percent", "appendage_volume_ml")


@dataclass(frozen=True)
class FitSummary:
    """A fit's `model` (None is the atlas), its `thresholds` as `Thresholds` names them, its note and its cohort."""

    model: str | None = None
    thresholds: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    cohort: str = ""
    has_doubts: bool = False


@dataclass(frozen=True)
class FitCurves:
    """A fit's ostial rings and its appendage's curves by name, and the gaps in its scar. Each is a list of points."""

    rings: dict[str, list[list[float]]] = field(default_factory=dict)
    gaps: list[list[list[float]]] = field(default_factory=list)
    appendage: dict[str, list[list[float]]] = field(default_factory=dict)


@dataclass(frozen=True)
class PlanLineRow:
    """One line of a plan.

    Attributes:
        name: Its key in `Plan.lines` or `Plan.carried`.
        length_mm: Zero if the line could not be planned.
        check: The verdict as text. Empty for an open line without a fault.
        diagnostic: `Diagnostic.to_dict()` of a failed check or of a doubt about the anatomy, or None.
        title: Its name in the panel.
    """

    name: str
    length_mm: float
    check: str
    diagnostic: dict[str, Any] | None = None
    title: str = ""

    @property
    def severity(self) -> Severity | None:
        """That of `diagnostic`: an error for a failed check, and a warning for a doubt about the anatomy."""
        return Severity(self.diagnostic["severity"]) if self.diagnostic else None


@dataclass(frozen=True)
class PlanSettings:
    """Options of `lashape.plan`. `carry` holds the names of the drawings that are carried over."""

    lines: list[str] = field(default_factory=lambda: list(ALL_LINES))
    front: float = ANTRAL_DISTANCE_MM
    behind: float = ANTRAL_DISTANCE_MM
    spacing: float = LESION_SPACING_MM
    carry: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ThresholdSettings:
    """The options of `fit`, `plan` and `build` that define fibrosis and low voltage."""

    iir_threshold: float = IIR_THRESHOLD
    voltage_threshold: float = LOW_VOLTAGE_MV
    blood_sd: float | None = None
    fibrosis_method: str = DEFAULT_FIBROSIS_METHOD

    def to_threshold_fields(self) -> dict[str, Any]:
        """Return the settings as the keyword arguments of `Thresholds`."""
        return {"iir": self.iir_threshold, "voltage_mv": self.voltage_threshold, "blood_sd": self.blood_sd}


@dataclass(frozen=True)
class BuildSettings(ThresholdSettings):
    """Options of `lashape.build`."""

    method: str = ANATOMICAL
    reference: str | None = None
    trim: float = TRIM_MM
    blind: bool = False
    remove_size: bool = False
    segments: list[str] = field(default_factory=list)
    series: str | None = None
    lge: bool = False
    images: str | None = None
