"""Least-squares rigid or similarity alignment of corresponding points (the Kabsch-Umeyama algorithm)."""

import numpy as np


def fit_procrustes_transform(
    source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None, scale: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the transform `source @ linear.T + translation` to `target`, excluding reflections.

    Args:
        source: (P, D) points.
        target: (P, D) corresponding points.
        weights: (P,) non-negative weights; uniform by default.
        scale: Whether to estimate an isotropic scale as well as the rotation.

    Returns:
        The (D, D) matrix `linear` and the (D,) `translation`.

    >>> corners = np.eye(3)
    >>> linear, translation = fit_procrustes_transform(corners, 2 * corners + 5, scale=True)
    >>> bool(np.allclose(linear, 2 * np.eye(3)) and np.allclose(translation, 5))
    True
    """
    weights = np.ones(len(source)) if weights is None else weights
    weights = weights / weights.sum()
    source_mean = weights @ source
    target_mean = weights @ target
    weighted_source = (source - source_mean) * weights[:, None]
    left, singular_values, right = np.linalg.svd((target - target_mean).T @ weighted_source)
    signs = np.r_[np.ones(len(singular_values) - 1), np.sign(np.linalg.det(left @ right))]
    linear = (left * signs) @ right
    if scale:
        linear *= singular_values @ signs / np.vdot(weighted_source, source - source_mean)
    return linear, target_mean - linear @ source_mean


def align_points(
    source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None, scale: bool = False
) -> np.ndarray:
    """Return the (P, D) `source` transformed onto `target`. The arguments are those of `fit_procrustes_transform`."""
    linear, translation = fit_procrustes_transform(source, target, weights, scale)
    return source @ linear.T + translation
