"""Rasterization of 2D triangles onto the integer grid."""

import numpy as np

# A grid point this close to an edge belongs to both of its triangles, so that rounding leaves no hole.
_EDGE_TOLERANCE_PIXELS = 1e-9


def rasterize_triangles(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List every pair of a triangle and a grid point that it covers, for either winding order.

    Args:
        points: (N, 2) vertex positions in pixels.
        triangles: (F, 3) vertex indices.

    Returns:
        For P pairs: (P,) triangle indices, (P, 2) integer pixel positions and (P, 3) barycentric weights.
    """
    x, y = (coordinates.take(triangles.T) for coordinates in points.T)
    # A corner's weight is linear in the position, and zero along the opposite edge, which starts at the next corner.
    edge_x, edge_y = np.roll(x, -1, 0), np.roll(y, -1, 0)
    slopes_x, slopes_y = edge_y - np.roll(y, 1, 0), np.roll(x, 1, 0) - edge_x
    doubled_areas = slopes_x[0] * (x[0] - edge_x[0]) + slopes_y[0] * (y[0] - edge_y[0])

    faces, columns = _enumerate_integers(x.min(0), np.where(doubled_areas == 0, -np.inf, x.max(0)))
    slopes_x, slopes_y = (slopes.take(faces, 1) / doubled_areas[faces] for slopes in (slopes_x, slopes_y))
    intercepts = slopes_x * (columns - edge_x.take(faces, 1)) - slopes_y * edge_y.take(faces, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        crossings = -intercepts / slopes_y
    low = np.where(slopes_y > 0, crossings, y.min(0)[faces]).max(0)
    high = np.where(slopes_y < 0, crossings, y.max(0)[faces]).min(0)

    spans, rows = _enumerate_integers(low - _EDGE_TOLERANCE_PIXELS, high + _EDGE_TOLERANCE_PIXELS)
    weights = slopes_y.take(spans, 1)
    weights *= rows
    weights += intercepts.take(spans, 1)
    return faces[spans], np.array([columns[spans], rows]).T, weights.clip(0, 1, out=weights).T


def _enumerate_integers(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the integers in each of (n,) closed intervals. Return each one's interval index, and its value."""
    starts = np.ceil(low)
    counts = np.maximum(np.floor(high) - starts + 1, 0).astype(int)
    indices = np.repeat(np.arange(len(counts)), counts)
    return indices, np.arange(len(indices)) + (starts.astype(int) - np.cumsum(counts) + counts)[indices]
