"""The region of an intensity image round an atrium, sampled at points in LPS mm."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lashape.errors import InputError
from lashape.geometry.mesh import Mesh

# The margin round the surface holds the longest sampling ray at the largest shift that the alignment tries.
_MARGIN_MM = 20.0


@dataclass(frozen=True, eq=False)
class IntensityVolume:
    """A float32 image whose `voxels[i, j, k]` lies at `origin + axes @ (i, j, k)` in LPS mm."""

    voxels: np.ndarray
    origin: np.ndarray
    axes: np.ndarray

    @classmethod
    def crop_around(cls, image: sitk.Image, wall: Mesh) -> Self:
        """Copy the part of `image` that covers the surface `wall`, with a margin.

        Raises:
            InputError: If `image` is not one scalar volume, or does not overlap the surface.
        """
        if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
            raise InputError(
                "fibrosis.not_a_scalar_volume",
                "The image has {dimension} dimensions and {component_count} values per voxel, not 3 and 1.",
                action="Give the late-gadolinium scan's magnitude image.",
                dimension=image.GetDimension(),
                component_count=image.GetNumberOfComponentsPerPixel(),
            )
        axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        indices = (wall.points - image.GetOrigin()) @ np.linalg.inv(axes).T
        margin = _MARGIN_MM / np.array(image.GetSpacing())
        start = np.clip(indices.min(axis=0) - margin, 0, image.GetSize()).astype(int)
        stop = np.clip(indices.max(axis=0) + margin, 0, image.GetSize()).astype(int)
        if (stop - start < 2).any():
            raise InputError(
                "fibrosis.atrium_outside_image",
                "The atrium lies wholly outside the image.",
                action="Give the scan that the atrium was segmented from.",
            )
        voxels = sitk.GetArrayViewFromImage(image).T[tuple(map(slice, start, stop))]
        return cls(voxels.astype(np.float32), image.GetOrigin() + axes @ start, axes)

    @property
    def spacing(self) -> np.ndarray:
        """(3,) voxel size in mm."""
        return np.linalg.norm(self.axes, axis=0)

    def to_index(self, points: np.ndarray) -> np.ndarray:
        """Convert (n, 3) points in LPS mm to continuous voxel indices."""
        return (points - self.origin) @ self._inverse_axes.T

    def sample(self, points: np.ndarray, order: int = 1) -> np.ndarray:
        """Sample the image.

        Args:
            points: (..., 3) in LPS mm.
            order: 1 for linear interpolation, 0 for the nearest voxel.

        Returns:
            (...) intensities; NaN outside the image.
        """
        indices = self.to_index(points.reshape(-1, 3))
        values = ndimage.map_coordinates(self.voxels, indices.T, order=order, mode="nearest")
        is_outside = (indices < -0.5) | (indices > np.array(self.voxels.shape) - 0.5)
        values[is_outside.any(axis=1)] = np.nan
        return values.reshape(points.shape[:-1])

    @cached_property
    def _inverse_axes(self) -> np.ndarray:
        return np.linalg.inv(self.axes)
