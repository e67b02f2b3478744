"""Conversions between patient coordinate systems. `lashape` and its files use LPS; Slicer's scene uses RAS."""

import numpy as np
from numpy.typing import ArrayLike

# Camera axes in LPS. The rows are screen right, screen up and the direction towards the viewer.
POSTERIOR_VIEW_AXES = np.array([[-1.0, 0, 0], [0, 0, 1], [0, 1, 0]])
ANTERIOR_VIEW_AXES = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])

# Rotation from each named coordinate system to LPS. CARTO's axes point left (x), superior (y) and anterior (z).
ROTATIONS_TO_LPS = {
    "lps": np.eye(3),
    "ras": np.diag([-1.0, -1.0, 1.0]),
    "carto": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
}


def flip_ras_lps(points: ArrayLike) -> np.ndarray:
    """Convert (..., 3) positions or directions from RAS to LPS, or from LPS to RAS.

    >>> flip_ras_lps([1, 2, 3])
    array([-1., -2.,  3.])
    """
    return np.asarray(points, float) * (-1.0, -1.0, 1.0)
