"""The fitted parameters of the expected error."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import sparse

from lashape.runtime.arrays import Arrays, add_key_prefix, select_by_key_prefix


@dataclass(frozen=True, eq=False)
class ErrorCalibration:
    """A log-linear model of the repeat error on a mesh of N points.

    Attributes:
        base_mm: (N,) the expected error where every feature is 1.
        exponents: The exponent of each feature, by its name.
        typical_features: (N,) values that stand in for the features that only some inputs have.
    """

    base_mm: np.ndarray
    exponents: Mapping[str, float]
    typical_features: Mapping[str, np.ndarray] = field(default_factory=dict)

    def predict_error(self, features: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the (N,) expected error in mm for the positive (N,) `features`."""
        values = {**self.typical_features, **features}
        return self.base_mm * np.prod([values[name] ** power for name, power in self.exponents.items()], axis=0)

    def resample(self, weights: sparse.csr_array) -> "ErrorCalibration":
        """Return the calibration at M other points, given their (M, N) interpolation `weights`."""
        typical_features = {name: weights @ values for name, values in self.typical_features.items()}
        return ErrorCalibration(weights @ self.base_mm, self.exponents, typical_features)

    def to_arrays(self) -> Arrays:
        """Convert to named arrays that can be stored without pickle."""
        return {
            "base_mm": self.base_mm.astype(np.float32),
            "signs": np.array(list(self.exponents)),
            "powers": np.array(list(self.exponents.values())),
        } | add_key_prefix("typical/", self.typical_features)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Invert `to_arrays`."""
        exponents = dict(zip(arrays["signs"].tolist(), arrays["powers"].tolist(), strict=True))
        return cls(arrays["base_mm"], exponents, select_by_key_prefix("typical/", arrays))
