"""The options of the commands that measure scar, and of the patient's report."""

from dataclasses import dataclass
from typing import Annotated

from lashape.defaults import IIR_THRESHOLD, LOW_VOLTAGE_MV
from lashape.maps.fibrosis_methods import DEFAULT_FIBROSIS_METHOD, FibrosisMethod
from lashape.options.declaration import Option, OptionKind, Options

CaseLabel = Annotated[
    str, Option(OptionKind.TEXT, "the label that heads the patient's report, which otherwise has no name", "TEXT")
]


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions(Options):
    """The limits beyond which the wall counts as scar."""

    iir_threshold: Annotated[
        float,
        Option(OptionKind.NUMBER, "the image intensity ratio above which wall is fibrotic", "RATIO", limits=(0.5, 3)),
    ] = IIR_THRESHOLD
    blood_sd: Annotated[
        float | None,
        Option(
            OptionKind.NUMBER,
            "in place of that ratio, the blood pool's mean plus this many of its standard deviations",
            "K",
            limits=(0, 10),
        ),
    ] = None
    voltage_threshold: Annotated[
        float, Option(OptionKind.NUMBER, "the bipolar voltage below which it is low", "MV", limits=(0.01, 5))
    ] = LOW_VOLTAGE_MV


@dataclass(frozen=True, kw_only=True)
class MapOptions(ThresholdOptions):
    """The thresholds, and the estimator of the intensity ratio, for the commands that read late-gadolinium scans."""

    fibrosis_method: Annotated[
        str,
        Option(
            OptionKind.TEXT,
            "the estimator of the intensity ratio: corrected for shading, noise and shift, or a published variant",
            choices=tuple(map(str, FibrosisMethod)),
        ),
    ] = str(DEFAULT_FIBROSIS_METHOD)
