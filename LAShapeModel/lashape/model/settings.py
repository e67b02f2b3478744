"""The settings with which a model was built, and which every later fit repeats."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from lashape.registration.methods import RegistrationMethod, create_method


@dataclass(frozen=True)
class ModelSettings:
    """How a model's subjects are read, registered and aligned.

    Attributes:
        method: The registration method.
        trim_mm: Vein length kept beyond each ostium. None keeps the veins whole.
        blind: Whether a study's ostia only scored the registration, without constraining it.
        remove_size: Whether every subject is scaled to the cohort's mean size.
    """

    method: RegistrationMethod
    trim_mm: float | None
    blind: bool = False
    remove_size: bool = False

    @property
    def follows_ostia(self) -> bool:
        """Whether user-placed ostia override the detected ones."""
        return self.method.uses_anatomy and not self.blind

    @property
    def removes_pose(self) -> bool:
        """Whether shapes are Procrustes-aligned before PCA. Plain CPD only centres them, unless size is removed."""
        return self.method.uses_anatomy or self.remove_size

    def to_json(self) -> dict[str, Any]:
        """Convert to the JSON object that models and builds store."""
        return {
            "method": self.method.name,
            "beta": self.method.beta,
            "lambda": self.method.lambda_,
            "trim_mm": self.trim_mm,
            "blind": self.blind,
            "remove_size": self.remove_size,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Invert `to_json`."""
        method = create_method(stored["method"], stored["beta"], stored["lambda"])
        return cls(method, stored["trim_mm"], stored["blind"], stored["remove_size"])
