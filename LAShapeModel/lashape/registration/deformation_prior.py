"""The Gaussian prior on a template's deformation: statistical modes, pose and scale, and CPD's smooth kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import cKDTree

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import VEINS
from lashape.defaults import CPD_BETA
from lashape.geometry.mesh import Mesh
from lashape.registration.cpd.kernel import KernelBasis
from lashape.registration.parameters import AnatomicalParameters

# Lengths in the anatomical registration hold for this surface area and are scaled with it, so size has no effect.
_REFERENCE_AREA_MM2 = 14_000.0
# Deliberately wide standard deviations of the translation, rotation and relative scale left after pose normalisation.
_TRANSLATION_SD_MM = 10.0
_ROTATION_SD_RADIANS = 0.15
_SCALE_SD = 0.1
# Far from the veins no landmark constrained the tangential part of the modes, which mostly amplifies segmentation
# noise there. Between these distances from a vein it is attenuated to this factor.
_TANGENTIAL_ATTENUATION_RANGE_MM = (8.0, 28.0)
_DISTAL_TANGENTIAL_FACTOR = 0.4
# The smooth kernel models what the modes cannot: its standard deviation, and its width at the default beta.
_KERNEL_SD_MM = 2.0
_KERNEL_WIDTH_MM = 18.0
# Eigenfunctions retained, and the rank of the factorisation that gives them. More cost time and change little.
_KERNEL_FUNCTION_COUNT = 50
_KERNEL_MAX_RANK = 100


@dataclass(frozen=True, eq=False)
class DeformationPrior:
    """A template and a zero-mean Gaussian distribution of its displacement fields.

    Attributes:
        template: An atrium of N points in canonical pose.
        basis: (N, 3, K) displacement fields in mm, whose coefficients are independent and standard normal.
        parameters: How the prior is weighted against the data.
    """

    template: Atrium
    basis: np.ndarray
    parameters: AnatomicalParameters

    @classmethod
    def from_modes(cls, template: Atrium, modes: np.ndarray, beta: float, parameters: AnatomicalParameters) -> Self:
        """Combine statistical modes with pose, scale and kernel terms.

        Args:
            template: An atrium of N points in canonical pose.
            modes: (N, 3, k) displacement in mm for one standard deviation of each mode.
            beta: Scales the width of the smooth kernel.
            parameters: How the prior is weighted against the data.
        """
        points = template.wall.points
        size = compute_relative_size(template.wall)
        pose_fields = compute_similarity_fields(points, size).transpose(1, 2, 0)
        width_mm = _KERNEL_WIDTH_MM * size * beta / CPD_BETA
        functions = _KERNEL_SD_MM * size * _compute_kernel_eigenfunctions(points, width_mm)
        fields = np.concatenate([_attenuate_tangential_motion(template, modes), pose_fields], axis=2, dtype=np.float32)
        basis = np.zeros((len(points), 3, fields.shape[2] + 3 * functions.shape[1]), np.float32)
        basis[..., : fields.shape[2]] = fields
        for axis in range(3):
            start = fields.shape[2] + axis * functions.shape[1]
            basis[:, axis, start : start + functions.shape[1]] = functions
        return cls(template, basis, parameters)

    def compute_displacements(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the (N, 3) displacements in mm for (K,) `coefficients`."""
        return (self.basis.reshape(-1, len(coefficients)) @ coefficients.astype(self.basis.dtype)).reshape(-1, 3)

    @cached_property
    def relative_size(self) -> float:
        """The template's linear size relative to the reference atrium."""
        return compute_relative_size(self.template.wall)


def compute_relative_size(surface: Mesh) -> float:
    """Return the linear size of `surface` relative to the reference atrium, from its area."""
    return float(np.sqrt(surface.areas.sum() / _REFERENCE_AREA_MM2))


def compute_similarity_fields(points: np.ndarray, relative_size: float = 1.0) -> np.ndarray:
    """Linearise a small change of pose and scale.

    Args:
        points: (N, 3) centred coordinates in mm.
        relative_size: Factor on the translations.

    Returns:
        (7, N, 3) displacements in mm for one prior standard deviation of each translation and rotation, and of scale.
    """
    translations = np.broadcast_to(_TRANSLATION_SD_MM * relative_size * np.eye(3)[:, None], (3, *points.shape))
    rotations = _ROTATION_SD_RADIANS * np.cross(np.eye(3)[:, None], points)
    return np.concatenate([translations, rotations, _SCALE_SD * points[None]])


def _attenuate_tangential_motion(template: Atrium, modes: np.ndarray) -> np.ndarray:
    surface = template.wall
    is_vein = np.any([template.get_region_mask(vein) for vein in VEINS], axis=0)
    distances_mm = cKDTree(surface.points[is_vein]).query(surface.points)[0] / compute_relative_size(surface)
    factors = np.interp(distances_mm, _TANGENTIAL_ATTENUATION_RANGE_MM, (1, _DISTAL_TANGENTIAL_FACTOR))[:, None, None]
    normal_part = np.einsum("ndk,nd->nk", modes, surface.normals)[:, None] * surface.normals[:, :, None]
    return normal_part + factors * (modes - normal_part)


def _compute_kernel_eigenfunctions(points: np.ndarray, width_mm: float) -> np.ndarray:
    """Return the Gaussian kernel's (N, k) leading eigenfunctions on `points`, scaled by their standard deviations."""
    values = KernelBasis(points, width_mm, _KERNEL_MAX_RANK).evaluate(points)
    eigenvectors = np.linalg.eigh(values.T @ values)[1][:, -_KERNEL_FUNCTION_COUNT:]
    return (values @ eigenvectors).astype(np.float32)
