"""Generalised Procrustes alignment of a cohort."""

import numpy as np

from lashape.geometry.procrustes import align_points

# The shapes arrive in canonical pose, so their mean converges within this many iterations.
_ITERATION_COUNT = 3


def align_shapes_in_place(shapes: np.ndarray, remove_size: bool = False) -> None:
    """Rotate and translate each shape onto the cohort's mean.

    Args:
        shapes: (S, N, 3) corresponding points, which are overwritten.
        remove_size: Also scale every shape to the mean centroid size.
    """
    shapes -= shapes.mean(1, keepdims=True)
    if remove_size:
        sizes = np.sqrt(np.einsum("snd,snd->s", shapes, shapes))
        shapes *= (sizes.mean() / sizes)[:, None, None]
    for _ in range(_ITERATION_COUNT):
        mean = shapes.mean(0)
        for shape in shapes:
            shape[:] = align_points(shape, mean)
