"""The U-Net that labels an atrium's regions from its shape and detects inputs that are not in the canonical pose."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage, special

from lashape.anatomy.parts import REGIONS
from lashape.geometry.occupancy import OccupancyVolume, find_voxel_indices
from lashape.geometry.resampling import resample_affine
from lashape.nn.unet import load_network

# The network's grid as (z, y, x). It holds the body and about 20 mm of each vein.
INPUT_SHAPE = (64, 48, 80)
# Inputs are normalised in scale: `OccupancyVolume.size` spans this many voxels.
VOXELS_PER_SIZE = 31.0
# The class after the regions means that the input is rotated, mirrored or not an atrium.
_REJECTION_CLASS = len(REGIONS)
# Voxels above this occupancy are labelled, so that the labels extend slightly beyond the surface.
_MIN_OCCUPANCY = 0.3
_CORE_PROBABILITY = 0.9


@dataclass(frozen=True, eq=False)
class ClassifierInput:
    """An occupancy volume resampled on the network's grid.

    Attributes:
        field: Occupancy, of shape `INPUT_SHAPE`.
        origin: (3,) position of voxel 0 in LPS mm.
        pose: (3, 3) orthogonal matrix from LPS to the grid's axes.
        spacing: Voxel size in mm.
    """

    field: np.ndarray
    origin: np.ndarray
    pose: np.ndarray
    spacing: float

    @classmethod
    def from_volume(cls, occupancy: OccupancyVolume, pose: np.ndarray, shift_voxels: float = 0.0) -> Self:
        """Resample `occupancy` in the (3, 3) `pose`, with its centroid `shift_voxels` off centre along each axis."""
        spacing = occupancy.size / VOXELS_PER_SIZE
        axes = spacing * pose.T[:, ::-1]
        origin = occupancy.centroid - axes @ ((np.array(INPUT_SHAPE) - 1) / 2 + shift_voxels)
        field = resample_affine(
            occupancy.field, np.linalg.solve(occupancy.axes, axes), occupancy.to_index(origin), INPUT_SHAPE
        )
        return cls(field, origin, pose, spacing)

    def to_world(self, indices: np.ndarray) -> np.ndarray:
        """Convert (..., 3) z, y, x indices to LPS mm."""
        return self.origin + self.spacing * indices[..., ::-1] @ self.pose

    def to_index(self, points: np.ndarray) -> np.ndarray:
        """Convert (..., 3) points in LPS mm to fractional z, y, x indices."""
        return ((points - self.origin) @ self.pose.T / self.spacing)[..., ::-1]


@dataclass(frozen=True, eq=False)
class RegionPrediction:
    """The network's output for one input.

    Attributes:
        classifier_input: The input.
        voxels: (n, 3) indices of the occupied voxels.
        probabilities: (n, len(REGIONS)) region probabilities, conditional on the input being upright.
        upright_probability: Mean probability that the input is an atrium in the canonical pose.
        upright_log_odds: The same as mean log odds, which still ranks inputs whose probability saturates.
    """

    classifier_input: ClassifierInput
    voxels: np.ndarray
    probabilities: np.ndarray
    upright_probability: float
    upright_log_odds: float

    @classmethod
    def from_input(cls, classifier_input: ClassifierInput) -> Self:
        """Run the network on `classifier_input`."""
        voxels = find_voxel_indices(classifier_input.field > _MIN_OCCUPANCY)
        if not len(voxels):  # A torus or a hollow shell can lie entirely outside the grid.
            return cls(classifier_input, voxels, np.empty((0, len(REGIONS))), 0.0, -np.inf)
        logits = load_network("labeller")(classifier_input.field)[tuple(voxels.T)]
        max_logits = logits[:, :_REJECTION_CLASS].max(1)
        weights = np.exp(logits[:, :_REJECTION_CLASS] - max_logits[:, None])
        log_odds = max_logits + np.log(weights.sum(1)) - logits[:, _REJECTION_CLASS]
        probabilities = weights / weights.sum(1, keepdims=True)
        return cls(
            classifier_input, voxels, probabilities, float(special.expit(log_odds).mean()), float(log_odds.mean())
        )

    @property
    def is_upright(self) -> bool:
        """Whether the input is more likely than not an atrium in the canonical pose."""
        return self.upright_probability > 0.5

    @cached_property
    def voxel_counts(self) -> dict[str, int]:
        """The number of voxels with a probability above 0.5, by region."""
        return dict(zip(REGIONS, (self.probabilities > 0.5).sum(0).tolist(), strict=True))

    def get_core_points(self, name: str, anchor: np.ndarray | None = None) -> np.ndarray:
        """Return the (n, 3) voxel centres, in LPS mm, that lie in the region `name` with high probability.

        With a (3,) `anchor`, only the region's connected component nearest to that point is considered.
        """
        probabilities = self.probabilities[:, REGIONS.index(name)]
        is_likely = probabilities > 0.5
        voxels = self.voxels[is_likely]
        points = self.classifier_input.to_world(voxels)
        is_core = probabilities[is_likely] > _CORE_PROBABILITY
        if anchor is not None and len(points):
            indices = tuple((voxels - voxels.min(0)).T)
            mask = np.zeros(np.ptp(voxels, axis=0) + 1, bool)
            mask[indices] = True
            components = ndimage.label(mask)[0][indices]
            is_core &= components == components[np.linalg.norm(points - anchor, axis=1).argmin()]
        return points[is_core]
