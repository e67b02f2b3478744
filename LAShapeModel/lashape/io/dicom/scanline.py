"""Even-odd filling of planar outlines."""

import numpy as np


def fill_outlines(starts: np.ndarray, ends: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return the boolean `shape` (rows, columns) array of the pixel centres inside closed outlines.

    An outline inside another is a hole. Outlines can extend beyond the array.

    Args:
        starts: (n, 2) first vertex of each edge, as (column, row) in pixels. The edges can be in any order.
        ends: (n, 2) second vertex of each edge.
        shape: Size of the result.

    >>> square = np.array([[0.5, 0.5], [2.5, 0.5], [2.5, 1.5], [0.5, 1.5]])
    >>> fill_outlines(square, np.roll(square, 1, axis=0), (2, 4)).astype(int)
    array([[0, 0, 0, 0],
           [0, 1, 1, 0]])
    """
    row_count, column_count = shape
    # An edge crosses the rows in a half-open interval, so that a vertex on a row is counted once.
    first_rows, stop_rows = np.sort(np.clip(np.ceil([starts[:, 1], ends[:, 1]]), 0, row_count).astype(int), axis=0)
    crossing_counts = stop_rows - first_rows
    edges = np.repeat(np.arange(len(starts)), crossing_counts)
    rows = np.arange(len(edges)) - np.repeat(np.cumsum(crossing_counts) - stop_rows, crossing_counts)
    start, direction = starts[edges], ends[edges] - starts[edges]
    columns = start[:, 0] + (rows - start[:, 1]) * direction[:, 0] / direction[:, 1]
    toggles = np.zeros((row_count, column_count + 1), bool)
    np.logical_xor.at(toggles, (rows, np.clip(np.ceil(columns), 0, column_count).astype(int)), True)
    return np.logical_xor.accumulate(toggles, axis=1)[:, :-1]
