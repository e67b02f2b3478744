"""Weighted point clouds, their voxel-grid downsampling, and their partition into spatially compact blocks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

# Largest grid spacing in RMS radii. A coarser grid loses the veins at any σ.
MAX_GRID_SPACING = 0.2
# Downsampling a smaller cloud costs more than it saves.
_MIN_DOWNSAMPLED_POINT_COUNT = 300
# Downsampling that retains a larger fraction of the points is not worth its approximation error.
_MAX_RETAINED_FRACTION = 0.85
# Linear cell indices are computed in float64, which represents integers exactly up to this value.
_MAX_CELL_COUNT = 2**52
# Up to this many cells per point, a table of the whole grid is faster than sorting the points.
_MAX_DENSE_CELLS_PER_POINT = 50


@dataclass(frozen=True)
class WeightedPointCloud:
    """Points that each represent several original points, or a surface area.

    Attributes:
        points: (n, D) coordinates.
        weights: (n,) positive weights.
    """

    points: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_points(cls, points: np.ndarray) -> Self:
        """Give each of the (n, D) `points` a weight of 1."""
        return cls(points, np.ones(len(points)))

    def downsample(self, spacing: float) -> "WeightedPointCloud":
        """Merge the points of each grid cell into their weighted centroid.

        Args:
            spacing: Cell size, in the unit of `points`.

        Returns:
            The downsampled cloud, or `self` if downsampling would remove few points.
        """
        if len(self.points) < _MIN_DOWNSAMPLED_POINT_COUNT:
            return self
        cell_indices = self._compute_cell_indices(spacing)
        if cell_indices.max() + 1 > _MAX_RETAINED_FRACTION * len(self.points):
            return self
        return self._merge_cells(cell_indices)

    def select_representatives(self, spacing: float) -> tuple[np.ndarray, np.ndarray]:
        """Select the point nearest to the centroid of each occupied grid cell.

        Args:
            spacing: Cell size, in the unit of `points`.

        Returns:
            (C,) indices into `points`, and (C,) total weights of their cells.
        """
        cell_indices = self._compute_cell_indices(spacing)
        centroids = self._merge_cells(cell_indices)
        order = np.lexsort((((self.points - centroids.points[cell_indices]) ** 2).sum(1), cell_indices))
        return order[np.unique(cell_indices[order], return_index=True)[1]], centroids.weights

    @cached_property
    def _coordinates(self) -> np.ndarray:
        """(D, n) contiguous transpose of `points`, on which per-axis reductions are many times faster."""
        return np.ascontiguousarray(self.points.T)

    def _compute_cell_indices(self, spacing: float) -> np.ndarray:
        """Number the occupied cells consecutively. If the grid is too fine to index, each point is its own cell."""
        cells = np.floor(self._coordinates / spacing)
        cells -= cells.min(1, keepdims=True)
        grid_shape = cells.max(1) + 1
        if grid_shape.prod() > _MAX_CELL_COUNT:
            return np.arange(len(self.points))
        strides = np.r_[1, np.cumprod(grid_shape[:-1])]
        if grid_shape.prod() > _MAX_DENSE_CELLS_PER_POINT * len(self.points):
            return np.unique(strides @ cells, return_inverse=True)[1]
        linear_indices = (strides @ cells).astype(np.intp)
        numbers = np.zeros(int(grid_shape.prod()), np.int32)
        numbers[linear_indices] = 1
        occupied = numbers.astype(bool).nonzero()[0]
        numbers[occupied] = np.arange(len(occupied))
        return numbers[linear_indices].astype(np.intp)

    def _merge_cells(self, cell_indices: np.ndarray) -> "WeightedPointCloud":
        weights = np.bincount(cell_indices, self.weights)
        centroids = [np.bincount(cell_indices, self.weights * values) / weights for values in self._coordinates]
        return WeightedPointCloud(np.column_stack(centroids), weights)


def partition_into_blocks(points: np.ndarray, block_size: int) -> list[np.ndarray]:
    """Partition points into compact blocks by recursive splits along the widest axis, as in a k-d tree.

    Args:
        points: (n, D) coordinates.
        block_size: Approximate number of points per block.

    Returns:
        The point indices of each block.
    """
    all_coordinates = np.ascontiguousarray(points.T)
    blocks = []
    pending = [(np.arange(len(points)), max(1, round(len(points) / block_size)))]
    while pending:
        indices, block_count = pending.pop()
        if block_count == 1:
            blocks.append(indices)
            continue
        coordinates = all_coordinates.take(indices, 1)
        widest_axis = np.ptp(coordinates, axis=1).argmax()
        split_index = len(indices) * (block_count // 2) // block_count
        order = indices[np.argpartition(coordinates[widest_axis], split_index)]
        pending.append((order[:split_index], block_count // 2))
        pending.append((order[split_index:], block_count - block_count // 2))
    return blocks
