"""A smooth occupancy volume on a 1 mm grid: the common representation of masks and meshes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

from lashape.diagnostics import Diagnostic
from lashape.geometry.mesh import Mesh, compute_dot_products
from lashape.geometry.remesh import remesh
from lashape.geometry.resampling import wrap_as_vtk_image

# Edge length of the extracted surface. It is close to the scans' voxel size, so shorter edges would add no detail.
SURFACE_EDGE_LENGTH_MM = 1.5
# These bring the smallest angle to about 30°. Twice as many add only 3°.
_REMESHING_ITERATION_COUNT = 2
# Padding around the blood pool, within which the smoothed occupancy decays to zero.
OCCUPANCY_MARGIN_MM = 5.0
# Occupancy on the surface.
SURFACE_ISOVALUE = 0.5
# Default Gaussian standard deviation. It removes voxel staircase artefacts and preserves thin veins.
_DEFAULT_SIGMA_MM = 0.9
# Along an axis with thick slices, the standard deviation is at least half the spacing plus this.
_THICK_SLICE_SIGMA_MARGIN_MM = 0.4
# Squared distances, in standard deviations, are clamped to this to avoid slow subnormal kernel weights.
_MAX_SQUARED_DISTANCE = 50
# Added to the squared gradient (1/mm²) in the Newton step, to bound the step where the occupancy is flat.
_GRADIENT_REGULARIZATION = 0.005


@dataclass(frozen=True, eq=False)
class OccupancyVolume:
    """A blood pool as a scalar field that is 1 inside and 0 outside. Call it with points to sample the field.

    Attributes:
        field: (I, J, K) occupancy. Voxel (i, j, k) lies at `origin + axes @ (i, j, k)`.
        origin: (3,) position of the first voxel in LPS mm.
        axes: (3, 3) orthogonal matrix whose columns are the 1 mm voxel steps.
        rims: (P, 3) boundary loops of the source mesh, which were capped.
        cut_faces: (P, 3) voxel centres of each patch where the source mask touched the edge of its image.
        diagnostics: The reader's warnings about the source file.
    """

    field: np.ndarray
    origin: np.ndarray
    axes: np.ndarray
    rims: tuple[np.ndarray, ...] = ()
    cut_faces: tuple[np.ndarray, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()

    @classmethod
    def from_voxels(
        cls, mask: np.ndarray, origin: np.ndarray, axes: np.ndarray, sigma_mm: float = _DEFAULT_SIGMA_MM
    ) -> Self:
        """Crop, smooth and resample a binary mask, and keep its largest component.

        Args:
            mask: (I, J, K) boolean array that is not empty.
            origin: (3,) position of the first voxel in LPS mm.
            axes: (3, 3) matrix whose columns are the voxel steps in mm.
            sigma_mm: Standard deviation of the Gaussian kernel.
        """
        spacing = np.linalg.norm(axes, axis=0)
        paddings = np.ceil(OCCUPANCY_MARGIN_MM / spacing).astype(int)
        box = compute_bounding_box(mask)
        field = np.ascontiguousarray(mask[box]).astype(np.float32)
        # Each product filters and resamples the first axis, and moves it to the end.
        for step, padding in zip(spacing, paddings, strict=True):
            source_positions = np.arange(len(field) + 2 * padding) * step
            offsets = np.arange(0, source_positions[-1], 1.0)[:, None] - source_positions
            sigma = max(sigma_mm, _THICK_SLICE_SIGMA_MARGIN_MM + step / 2)
            weights = np.exp(-0.5 * np.minimum((offsets / sigma) ** 2, _MAX_SQUARED_DISTANCE)).astype(np.float32)
            weights /= weights.sum(1, keepdims=True)
            field = np.tensordot(field, weights[:, padding:-padding], (0, 1))
        start_index = np.array([extent.start for extent in box]) - paddings
        return cls(field, origin + axes @ start_index, axes / spacing).keep_largest_component()

    def keep_largest_component(self) -> Self:
        """Return a copy without disconnected islands or enclosed cavities."""
        mask = self.field > SURFACE_ISOVALUE
        cleaned = ~find_largest_component(~find_largest_component(mask))
        return replace(self, field=np.where(cleaned == mask, self.field, cleaned))

    @cached_property
    def volume(self) -> float:
        """Volume inside the surface in mm³."""
        return float(np.count_nonzero(self.field > SURFACE_ISOVALUE))

    @property
    def size(self) -> float:
        """Cube root of the volume, in mm."""
        return self.volume ** (1 / 3)

    @cached_property
    def interior_points(self) -> np.ndarray:
        """(P, 3) centres of the voxels inside the surface, in mm."""
        return self.to_world(find_voxel_indices(self.field > SURFACE_ISOVALUE))

    @cached_property
    def centroid(self) -> np.ndarray:
        """(3,) centroid of the interior in mm."""
        return self.interior_points.mean(0)

    @cached_property
    def _inverse_axes(self) -> np.ndarray:
        return np.linalg.inv(self.axes)

    def to_index(self, points: np.ndarray) -> np.ndarray:
        """Convert (..., 3) positions in mm to continuous voxel indices."""
        return (points - self.origin) @ self._inverse_axes.T

    def to_world(self, indices: np.ndarray) -> np.ndarray:
        """Convert (..., 3) voxel indices to positions in mm."""
        return indices @ self.axes.T + self.origin

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Interpolate the occupancy trilinearly at (..., 3) positions in mm."""
        indices = self.to_index(points.reshape(-1, 3)).T
        return ndimage.map_coordinates(self.field, indices, order=1).reshape(points.shape[:-1])

    def sample_rays(self, origins: np.ndarray, directions: np.ndarray, distances_mm: np.ndarray) -> np.ndarray:
        """Sample the occupancy along rays.

        Args:
            origins: (..., 3) ray origins in mm.
            directions: (..., 3) unit directions, broadcast against `origins`.
            distances_mm: (S,) sample distances from the origin.

        Returns:
            (..., S) occupancy.
        """
        origin_indices = np.moveaxis(self.to_index(origins), -1, 0)[..., None]
        index_steps = np.moveaxis(directions @ self._inverse_axes.T, -1, 0)[..., None]
        return ndimage.map_coordinates(self.field, origin_indices + index_steps * distances_mm, order=1)

    def apply_transform(self, linear: np.ndarray, translation: np.ndarray | float = 0.0) -> Self:
        """Return a copy rotated or reflected by the orthogonal (3, 3) `linear`, then translated, without resampling."""
        return replace(
            self,
            origin=linear @ self.origin + translation,
            axes=linear @ self.axes,
            rims=tuple(rim @ linear.T + translation for rim in self.rims),
            cut_faces=tuple(face @ linear.T + translation for face in self.cut_faces),
        )

    @cached_property
    def contour(self) -> Mesh:
        """The marching cubes isosurface. It is fast to compute, but its triangles are irregular."""
        contour_filter = vtkFlyingEdges3D()
        contour_filter.SetInputData(wrap_as_vtk_image(self.field))
        contour_filter.SetValue(0, SURFACE_ISOVALUE)
        contour_filter.ComputeNormalsOff()
        contour_filter.Update()
        mesh = Mesh.from_vtk(contour_filter.GetOutput())
        mesh = mesh.with_points(self.to_world(mesh.points[:, ::-1])).extract_largest_component()
        return mesh if mesh.volume > 0 else Mesh(mesh.points, mesh.triangles[:, ::-1].copy())

    @cached_property
    def surface(self) -> Mesh:
        """The closed isosurface, remeshed isotropically at `SURFACE_EDGE_LENGTH_MM`."""
        return remesh(
            self.contour,
            lambda points: np.full(len(points), SURFACE_EDGE_LENGTH_MM),
            self._project_points,
            _REMESHING_ITERATION_COUNT,
        )

    def _project_points(self, points: np.ndarray) -> np.ndarray:
        """Move (P, 3) points near the isosurface onto it with one Newton step."""
        half_steps = self.axes.T / 2
        gradients = (self(points[:, None] + half_steps) - self(points[:, None] - half_steps)) @ self.axes.T
        squared_norms = compute_dot_products(gradients, gradients) + _GRADIENT_REGULARIZATION
        return points + gradients * ((SURFACE_ISOVALUE - self(points)) / squared_norms)[:, None]


def compute_bounding_box(mask: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """Compute the slices that enclose a non-empty (I, J, K) `mask`, padded by `margin` voxels within its bounds."""
    occupied_indices = (np.flatnonzero(mask.any(other_axes)) for other_axes in ((1, 2), (0, 2), (0, 1)))
    return tuple(
        slice(max(indices[0] - margin, 0), min(indices[-1] + 1 + margin, size))
        for indices, size in zip(occupied_indices, mask.shape, strict=True)
    )


def find_voxel_indices(mask: np.ndarray) -> np.ndarray:
    """Return the (n, 3) indices of the voxels of `mask`, in the order of `np.argwhere`."""
    return np.array(np.unravel_index(np.flatnonzero(mask), mask.shape)).T


def find_largest_component(mask: np.ndarray) -> np.ndarray:
    """Return the largest 6-connected component of a boolean (I, J, K) `mask`, as a mask."""
    if mask.strides[0] < mask.strides[-1]:  # Labelling is several times faster in memory order.
        return find_largest_component(mask.T).T
    labels, component_count = ndimage.label(mask)
    return mask if component_count <= 1 else labels == np.bincount(labels[mask]).argmax()
