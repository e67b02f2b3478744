"""One subject's registration errors, and the diagnostics for those that exceed the method's limits."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lashape.anatomy.parts import VEINS
from lashape.cohort.members import CohortMember
from lashape.diagnostics import Diagnostic, make_warning
from lashape.geometry.mesh import compute_norms
from lashape.registration.correspondence import Correspondence
from lashape.registration.methods import RegistrationErrorLimits, RegistrationTemplate

# The code and the description of each error that has a limit, by its attribute in both classes.
_LIMIT_CHECKS = {
    "expected_error_mm": ("registration.large_expected_error", "The expected error is {value:.1f} mm"),
    "surface_mean_mm": ("registration.large_surface_distance", "The mean surface distance is {value:.2f} mm"),
    "surface_p95_mm": ("registration.incomplete_coverage", "The 95th percentile surface distance is {value:.1f} mm"),
    "flipped_percent": ("registration.folded", "{value:.1f}% of the triangles are flipped"),
    "ostium_mm": ("registration.large_ostium_error", "The ostium error is {value:.1f} mm"),
}


@dataclass(frozen=True)
class OstiumOffset:
    """The distance from the template's ostium to the user's.

    Attributes:
        before: In mm, with the template only rotated and centred on the subject.
        after: In mm, after registration.
        guided: Whether the user's ostium constrained the registration, so that `after` does not measure accuracy.
        snapped: Whether the user's click was snapped to the centre of the nearest ostium.
    """

    before: float
    after: float
    guided: bool
    snapped: bool = False


def compute_ostium_offsets(
    member: CohortMember, template: RegistrationTemplate, correspondence: Correspondence
) -> dict[str, OstiumOffset]:
    """Return the offset at each of `member.user_ostia` that `template` also has, by vein."""
    offsets = {}
    for vein, user_position in member.user_ostia.items():
        if vein in correspondence.ostia:
            centred_position = template.ostia[vein] - template.atrium.wall.centroid
            initial_position = centred_position @ correspondence.pose + correspondence.subject.wall.centroid
            positions = np.array([initial_position, correspondence.ostia[vein]])
            before, after = compute_norms(positions - user_position).tolist()
            offsets[vein] = OstiumOffset(before, after, vein in member.guiding_veins, vein in member.snapped_veins)
    return offsets


@dataclass(frozen=True, eq=False)
class RegistrationErrors:
    """The errors of one registration. Means over the surface are weighted by area.

    Attributes:
        surface_mean_mm, surface_sd_mm, surface_p95_mm: Statistics of the distance between template and subject.
        flipped_percent: The percentage of triangles whose normal opposes the subject's.
        expected_error_mm: The mean of `Correspondence.expected_error`, or None if the method has none.
        offsets: The ostium errors, by vein.
        mapped_ostia: The (3,) LPS positions of the template's ostia on the subject, by vein.
        limits: The method's limits on these errors.
    """

    surface_mean_mm: float
    surface_sd_mm: float
    surface_p95_mm: float
    flipped_percent: float
    expected_error_mm: float | None
    offsets: dict[str, OstiumOffset]
    mapped_ostia: dict[str, np.ndarray]
    limits: RegistrationErrorLimits

    @classmethod
    def from_correspondence(
        cls, correspondence: Correspondence, offsets: dict[str, OstiumOffset], limits: RegistrationErrorLimits
    ) -> Self:
        """Evaluate `correspondence`, given its ostium `offsets` and the method's `limits`."""
        surface_error = correspondence.surface_error
        return cls(
            surface_mean_mm=surface_error.mean,
            surface_sd_mm=surface_error.sd,
            surface_p95_mm=surface_error.p95,
            flipped_percent=surface_error.flipped_percent,
            expected_error_mm=correspondence.mean_expected_error_mm,
            offsets=offsets,
            mapped_ostia=correspondence.ostia,
            limits=limits,
        )

    @property
    def ostium_before_mm(self) -> float | None:
        """The mean offset before registration, at the ostia that did not guide it."""
        return _compute_mean([offset.before for offset in self.offsets.values() if not offset.guided])

    @property
    def ostium_mm(self) -> float | None:
        """The mean offset after registration, at the ostia that did not guide it."""
        return _compute_mean([offset.after for offset in self.offsets.values() if not offset.guided])

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """A warning for each error that exceeds its limit."""
        diagnostics = []
        for name, (code, description) in _LIMIT_CHECKS.items():
            value, limit = getattr(self, name), getattr(self.limits, name)
            if value is not None and limit is not None and value > limit:
                template = description + ", above the limit of {limit:g}."
                diagnostics.append(make_warning(code, template, value=value, limit=limit))
        return diagnostics

    def to_columns(self) -> dict[str, float | None]:
        """Return the errors by their column names in errors.csv. A guiding ostium's offset has a separate column."""
        columns = {
            "surface_mean_mm": self.surface_mean_mm,
            "surface_sd_mm": self.surface_sd_mm,
            "surface_p95_mm": self.surface_p95_mm,
            "flipped_percent": self.flipped_percent,
            "ostium_before_mm": self.ostium_before_mm,
            "ostium_mm": self.ostium_mm,
        }
        for vein in VEINS:
            offset = self.offsets.get(vein)
            columns[f"{vein}_before_mm"] = offset.before if offset else None
            columns[f"{vein}_mm"] = offset.after if offset and not offset.guided else None
            columns[f"{vein}_guided_residual_mm"] = offset.after if offset and offset.guided else None
        return columns


def _compute_mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None
