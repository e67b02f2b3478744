"""Exact closest-point queries on a triangle mesh, and barycentric interpolation at the results."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonDataModel import vtkGenericCell, vtkStaticCellLocator

from lashape.geometry.mesh import Mesh, compute_dot_products, compute_norms

# An interpolated value is NaN unless at least this fraction of its weight is on finite values.
_MIN_MEASURED_FRACTION = 0.5
# Added to each unnormalised barycentric weight, so that a zero-area triangle weights its vertices equally.
_AREA_EPSILON_MM2 = 1e-12


@dataclass(frozen=True)
class ClosestPoints:
    """The projection of Q query points onto a mesh of N vertices.

    Attributes:
        mesh: The mesh that was queried.
        points: (Q, 3) closest points on the mesh, in mm.
        triangles: (Q,) index of the triangle that contains each closest point.
        distances: (Q,) unsigned distances in mm.
    """

    mesh: Mesh
    points: np.ndarray
    triangles: np.ndarray
    distances: np.ndarray

    def compute_corner_weights(self) -> np.ndarray:
        """Compute the (Q, 3) barycentric coordinates of the closest points within their triangles."""
        a, b, c = (self.mesh.points[corner] - self.points for corner in self.mesh.triangles[self.triangles].T)
        weights = compute_norms(np.cross([b, c, a], [c, a, b])) + _AREA_EPSILON_MM2
        return (weights / weights.sum(0)).T

    def compute_barycentric_weights(self) -> sparse.csr_array:
        """Compute the (Q, N) matrix that interpolates vertex values at the closest points."""
        corners = self.mesh.triangles[self.triangles]
        rows = (self.compute_corner_weights().ravel(), corners.ravel(), np.arange(0, corners.size + 1, 3))
        return sparse.csr_array(rows, (len(corners), len(self.mesh.points)))

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """Interpolate (N, ...) vertex values at the closest points, giving (Q, ...)."""
        return self.compute_barycentric_weights() @ values

    def compute_signed_distances(self, queries: np.ndarray) -> np.ndarray:
        """Compute (Q,) distances in mm that are negative where the (Q, 3) `queries` lie inside the mesh."""
        normals = self.interpolate(self.mesh.normals)
        return self.distances * np.sign(compute_dot_products(queries - self.points, normals))


class SurfaceLocator:
    """A spatial index of one mesh. Call it with query points to project them onto the mesh."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self._cell_locator = _build_cell_locator(mesh)

    def __call__(self, points: np.ndarray) -> ClosestPoints:
        """Find the closest point on the mesh to each of the (Q, 3) `points`, in mm."""
        find_closest_point = self._cell_locator.FindClosestPoint
        # Output arguments, which VTK overwrites in each call.
        position = [0.0] * 3
        cell = vtkGenericCell()
        cell_id, sub_id, squared_distance = reference(0), reference(0), reference(0.0)
        rows = []
        for point in points.tolist():
            find_closest_point(point, position, cell, cell_id, sub_id, squared_distance)
            rows.append((*position, cell_id.get()))
        table = np.array(rows).reshape(-1, 4)
        return ClosestPoints(self.mesh, table[:, :3], table[:, 3].astype(int), compute_norms(table[:, :3] - points))


@lru_cache(maxsize=4)
def _build_cell_locator(mesh: Mesh) -> vtkStaticCellLocator:
    """Build VTK's index. It is cached because a fit or a plan queries the same mesh many times."""
    locator = vtkStaticCellLocator()
    locator.SetDataSet(mesh.to_vtk())
    locator.SetNumberOfCellsPerNode(1)
    locator.BuildLocator()
    return locator


def interpolate_measured(weights: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """Interpolate values that may be missing, without extrapolating into the unmeasured area.

    Args:
        weights: (Q, N) interpolation matrix whose rows sum to 1.
        values: (N,) values; NaN where nothing was measured.

    Returns:
        (Q,) weighted means of the finite values; NaN where more than half of the weight is on NaN.
    """
    is_measured = np.isfinite(values)
    fractions = weights @ is_measured.astype(float)
    totals = weights @ np.where(is_measured, values, 0.0)
    return np.where(fractions >= _MIN_MEASURED_FRACTION, totals / np.maximum(fractions, _MIN_MEASURED_FRACTION), np.nan)
