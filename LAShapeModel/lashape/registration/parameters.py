"""The tuned parameters of the anatomical registration. A model stores them, so a later tuning does not affect it."""

import json
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class AnatomicalParameters:
    """The balance between prior, surface and rings, chosen for the repeat error on training scans.

    Attributes:
        correlation_area_mm2: Segmentation errors are spatially correlated, so in the CPD stage this area counts as one
            measurement with a standard deviation of 1 mm.
        ring_sd_mm: In the CPD stage a ring of typical uncertainty counts as one measurement with this standard
            deviation. A tighter constraint passes the noise of the rings on to the body.
        ring_uncertainty_exponent: A ring's weight falls with this power of its uncertainty.
        fitting_ring_weight: In surface fitting, the weight of a typical ring's point, in surface matches.
        fitting_schedule: Per iteration of surface fitting, from coarse to fine, the smoothing steps of the
            displacements and the stride of the matched points.
    """

    correlation_area_mm2: float = 800.0
    ring_sd_mm: float = 4.0
    ring_uncertainty_exponent: float = 1.5
    fitting_ring_weight: float = 14.0
    fitting_schedule: tuple[tuple[int, int], ...] = ((24, 4), (14, 4), (8, 3), (4, 3), (2, 2), (1, 1))

    def to_array(self) -> np.ndarray:
        """Convert to a JSON string that can be stored without pickle."""
        return np.array(json.dumps(asdict(self)))

    @classmethod
    def from_array(cls, array: np.ndarray) -> Self:
        """Invert `to_array`."""
        content = json.loads(str(array))
        return cls(**content | {"fitting_schedule": tuple(map(tuple, content["fitting_schedule"]))})
