"""Point correspondences between the ostial rings of a template and a subject, which constrain the registration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import APPENDAGE, BODY, REGIONS
from lashape.anatomy.pose import CANONICAL_POSITIONS
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import compute_norms, normalize_vectors
from lashape.registration.parameters import AnatomicalParameters

# About one point every 3 mm on a typical ostium.
POINTS_PER_RING = 16
# The regions that have a ring. Each ring's first point faces the ring of the region given here.
_REFERENCE_NEIGHBOURS = {"RSPV": "RIPV", "RIPV": "RSPV", "LSPV": "LIPV", "LIPV": "LSPV", APPENDAGE: "LIPV"}
# A region with fewer vertices is treated as absent.
_MIN_REGION_POINT_COUNT = 6
# The uncertainty of a typical detected ring, which is also assumed where none is given.
_DEFAULT_UNCERTAINTY_MM = 1.5
# A ring's confidence is inversely proportional to its uncertainty, within these limits.
_MIN_CONFIDENCE = 0.4
_MAX_CONFIDENCE = 3.0
# Cauchy scale: a typical ring this far from the position that the rest of the atrium implies gets half its weight.
_ROBUST_SCALE_MM = 4.0


@dataclass(frozen=True, eq=False)
class RingConstraints:
    """The R rings that both atria have, with `POINTS_PER_RING` points each and L points in all.

    Attributes:
        names: The regions of the rings.
        template_weights: (L, N) barycentric weights of the template's ring points on its N vertices.
        target_points: (L, 3) the subject's ring points in mm.
        confidences: (R,) the typical uncertainty of a ring, divided by that of each of the subject's.
    """

    names: tuple[str, ...]
    template_weights: sparse.csr_array
    target_points: np.ndarray
    confidences: np.ndarray

    @classmethod
    def from_atria(cls, template: Atrium, subject: Atrium) -> Self:
        """Pair the rings of two atria, both in canonical pose."""
        names = tuple(name for name in _REFERENCE_NEIGHBOURS if _has_ring(template, name) and _has_ring(subject, name))
        weights = SurfaceLocator(template.wall)(_sample_rings(template, names)).compute_barycentric_weights()
        uncertainties_mm = np.array([subject.uncertainty_mm.get(name, _DEFAULT_UNCERTAINTY_MM) for name in names])
        confidences = _DEFAULT_UNCERTAINTY_MM / np.maximum(uncertainties_mm, _DEFAULT_UNCERTAINTY_MM / _MAX_CONFIDENCE)
        return cls(names, weights, _sample_rings(subject, names), np.maximum(confidences, _MIN_CONFIDENCE))

    def compute_weights(self, parameters: AnatomicalParameters) -> np.ndarray:
        """Return the (R,) weights of the rings relative to one of typical uncertainty."""
        return self.confidences**parameters.ring_uncertainty_exponent

    def compute_residuals(self, points: np.ndarray) -> np.ndarray:
        """Return (L, 3) vectors from the template's rings to the subject's, with the template at (N, 3) `points`."""
        return self.target_points - self.template_weights @ points

    def compute_robust_weights(self, points: np.ndarray) -> np.ndarray:
        """Return (R,) Cauchy weights in (0, 1] of the rings' offsets, with the template at (N, 3) `points`."""
        offsets_mm = compute_norms(self.compute_residuals(points).reshape(-1, POINTS_PER_RING, 3).mean(1))
        return 1 / (1 + (offsets_mm / (_ROBUST_SCALE_MM * np.maximum(self.confidences, 1))) ** 2)

    def get_shared_regions(self, atrium: Atrium) -> np.ndarray:
        """Return `atrium.regions` with every region that has no paired ring relabelled as body."""
        is_shared = np.isin(atrium.regions, [REGIONS.index(name) for name in self.names])
        return np.where(is_shared, atrium.regions, BODY)

    def get_unmatched_mask(self, template: Atrium) -> np.ndarray:
        """Return the (N,) mask of the template's points on a vein or appendage that the subject lacks."""
        unmatched_labels = [REGIONS.index(name) for name in _REFERENCE_NEIGHBOURS if name not in self.names]
        return np.isin(template.regions, unmatched_labels)


def _has_ring(atrium: Atrium, name: str) -> bool:
    return name in atrium.openings and atrium.get_region_mask(name).sum() >= _MIN_REGION_POINT_COUNT


def _sample_rings(atrium: Atrium, names: Sequence[str]) -> np.ndarray:
    rings = [np.empty((0, 3))]
    for name in names:
        opening = atrium.openings[name]
        neighbour = _REFERENCE_NEIGHBOURS[name]
        if neighbour in names:
            direction = atrium.openings[neighbour].centre - opening.centre
        else:
            direction = np.subtract(CANONICAL_POSITIONS[neighbour], CANONICAL_POSITIONS[name])
        rings.append(opening.resample_ring(normalize_vectors(direction), POINTS_PER_RING))
    return np.vstack(rings)
