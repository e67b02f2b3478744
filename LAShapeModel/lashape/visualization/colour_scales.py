"""Colour scales of surface maps, shared by the flat map, the reports, the exports and the Slicer module."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lashape.maps.burden import IIR, Thresholds
from lashape.maps.scar_change import ScarState
from lashape.maps.voltage import is_millivolt_map

# Evenly spaced RGB stops, from 0 to 1.
type Palette = tuple[tuple[float, float, float], ...]
UNMEASURED_COLOUR = (0.78, 0.78, 0.78)
# Healthy wall is blue and scar red, with the threshold at the pale centre.
BLUE_TO_RED: Palette = ((0.15, 0.33, 0.68), (0.5, 0.72, 0.88), (1.0, 0.95, 0.7), (0.97, 0.55, 0.28), (0.7, 0.06, 0.13))
# The mapping systems' convention for voltage and activation time: low or early is red, and high or late purple.
RED_TO_PURPLE: Palette = (
    (0.9, 0.1, 0.1),
    (1.0, 0.85, 0.1),
    (0.2, 0.8, 0.25),
    (0.1, 0.8, 0.9),
    (0.2, 0.3, 0.9),
    (0.72, 0.3, 0.85),
)
# Indexed by segment number. They are pale, so that lines and text are legible on them.
SEGMENT_COLOURS = np.array(
    [
        UNMEASURED_COLOUR,
        (0.68, 0.8, 0.95),
        (0.7, 0.89, 0.7),
        (0.98, 0.93, 0.72),
        (0.98, 0.82, 0.76),
        (0.98, 0.75, 0.45),
        (0.86, 0.8, 0.93),
        (0.78, 0.92, 0.92),
        (0.9, 0.86, 0.78),
    ]
)
# They differ in lightness as well as hue, so they stay distinct under colour-vision deficiencies.
SCAR_STATE_COLOURS = {
    ScarState.NEW: (0.9, 0.62, 0.0),
    ScarState.PERSISTENT: (0.55, 0.08, 0.16),
    ScarState.LOST: (0.0, 0.45, 0.7),
    ScarState.HEALTHY: (0.98, 0.96, 0.9),
    ScarState.UNMEASURED: (0.62, 0.62, 0.62),
}
# The intensity ratio's scale extends this far to each side of its threshold.
_IIR_HALF_RANGE = 0.4
# Any other map's scale spans these percentiles, since its extremes are often artefacts.
_RANGE_PERCENTILES = (2, 98)


@dataclass(frozen=True)
class ColourScale:
    """A linear map of the values from `low` to `high` onto `palette`, clamped at both ends, titled `label`."""

    label: str
    low: float
    high: float
    palette: Palette = RED_TO_PURPLE

    @classmethod
    def usual(cls, name: str, values: np.ndarray, thresholds: Thresholds | None = None) -> Self:
        """Create the default scale of a map.

        Args:
            name: The map's name. Fibrosis and voltage have fixed scales, so that patients can be compared.
            values: (N,) its values, which set the range of any other map.
            thresholds: Limits of scar, resolved for the scan; the defaults if None.
        """
        thresholds = thresholds or Thresholds()
        if name == IIR:
            low, high = thresholds.iir - _IIR_HALF_RANGE, thresholds.iir + _IIR_HALF_RANGE
            return cls("intensity ratio", low, high, BLUE_TO_RED)
        if is_millivolt_map(name, values):
            return cls("bipolar voltage (mV)", 0.0, thresholds.voltage_mv)
        measured = values[np.isfinite(values)]
        if not len(measured):
            return cls(name, 0.0, 1.0)
        low, high = np.percentile(measured, _RANGE_PERCENTILES)
        if low == high:
            low, high = measured.min(), measured.max()
        return cls(name, float(low), float(high) if high > low else float(low) + 1)

    def normalise_values(self, values: np.ndarray) -> np.ndarray:
        """Return the position of each of `values` on the scale, from 0 to 1. NaN stays NaN."""
        return np.clip((values - self.low) / (self.high - self.low), 0, 1)

    def map_to_colours(self, values: np.ndarray) -> np.ndarray:
        """Return the (..., 3) RGB colours of (...) `values`, from 0 to 1. NaN is `UNMEASURED_COLOUR`."""
        positions, stops = self.normalise_values(values), np.linspace(0, 1, len(self.palette))
        channels = [np.interp(positions, stops, channel) for channel in np.transpose(self.palette)]
        return np.where(np.isfinite(values)[..., None], np.stack(channels, axis=-1), UNMEASURED_COLOUR)
