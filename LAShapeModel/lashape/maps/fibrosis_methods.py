"""The estimators of the image intensity ratio, and the record of which one made a map."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from typing import Any, Self

# The name of the image intensity ratio among an atrium's values, and of its array in files.
IIR = "iir"


class FibrosisMethod(StrEnum):
    """How the wall's intensity is taken from a late-gadolinium scan."""

    CORRECTED = "corrected"
    MAXIMUM = "maximum"
    MEAN = "mean"


DEFAULT_FIBROSIS_METHOD = FibrosisMethod.CORRECTED
# Stands for the method of a map that lashape did not compute, such as a mesh's own array named "iir".
UNRECORDED_METHOD = "unrecorded"
_METHOD_DESCRIPTIONS: dict[str, str] = {
    FibrosisMethod.CORRECTED: (
        "the maximum across the wall, after rigid alignment, correction of coil shading and averaging along the wall"
    ),
    FibrosisMethod.MAXIMUM: "the uncorrected maximum along the normal, from 1 mm inside the surface to 3 mm outside",
    FibrosisMethod.MEAN: "the uncorrected mean along the normal, from 1 mm inside the surface to 3 mm outside",
}


@dataclass(frozen=True)
class FibrosisProvenance:
    """What made one intensity-ratio map. The field names are keys of stored files.

    Attributes:
        method: A `FibrosisMethod` value, or `UNRECORDED_METHOD`.
        snr: Mean of the blood pool's voxels over their standard deviation, after any shading correction.
        shift_mm: Length of the translation that was applied to align the surface with the scan.
        shading_per_100_mm: Factor by which the removed shading field grew over 100 mm along its gradient.
    """

    method: str = UNRECORDED_METHOD
    snr: float | None = None
    shift_mm: float | None = None
    shading_per_100_mm: float | None = None

    @classmethod
    def from_map_provenance(cls, map_provenance: Mapping[str, Mapping[str, Any]]) -> Self:
        """Read the intensity ratio's entry of `Atrium.map_provenance`. A missing entry gives the defaults."""
        record = map_provenance.get(IIR, {})
        return cls(**{field.name: record[field.name] for field in fields(cls) if field.name in record})

    def to_dict(self) -> dict[str, Any]:
        """Convert to the JSON values that `Atrium.map_provenance` holds."""
        return asdict(self)


def describe_fibrosis_method(method: str) -> str:
    """Return the sentence that states `method`, a `FibrosisProvenance.method`, beside a figure."""
    if method not in _METHOD_DESCRIPTIONS:
        return "The intensity ratio came with the input, which does not record its estimator."
    return f'The intensity ratio is {_METHOD_DESCRIPTIONS[method]}, over the blood pool\'s mean (method "{method}").'
