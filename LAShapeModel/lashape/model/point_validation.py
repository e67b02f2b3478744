"""Check that points lie on a left atrium, in the coordinate system that is stated for them.

A shape model can deform to pass near almost any cloud of the right size, so a small residual is weak evidence. The
test therefore compares residual times deformation with that of the same points under other axis conventions. It always
uses the atlas, because a user's model may have too few modes.
"""

import itertools

import numpy as np
from scipy.spatial import cKDTree

from lashape.errors import Doubt
from lashape.geometry.coordinate_systems import ROTATIONS_TO_LPS
from lashape.geometry.mesh import compute_norms
from lashape.model.atlas import load_atlas
from lashape.model.posterior import compute_model_misfit

# Median residual allowed beyond the points' stated noise.
_MAX_EXCESS_RESIDUAL_MM = 1.5
# Another axis convention is reported if its cost is below this fraction of the stated convention's.
_MAX_COST_RATIO = 0.8
# All conventions are screened by ICP against the atlas's mean, and only the best few get a full model fit.
_SCREENING_POINT_COUNT = 200
_SCREENING_ITERATION_COUNT = 6
_CANDIDATE_COUNT = 3
# Largest scale factor per axis during screening, which covers the variation of real atria.
_MAX_SCALE = 1.35
# The conventions that the `axes` option can name, which always get a full fit.
_NAMED_AXES = {"ras": "RAS", "carto": "CARTO's axes"}


def validate_atrial_points(points: np.ndarray, noise_mm: float) -> None:
    """Check that points resemble a left atrium in LPS.

    Args:
        points: (n, 3) positions on the endocardial surface, in mm.
        noise_mm: Their standard deviation.

    Raises:
        Doubt: The points fit better under another axis convention, or fit no atrium.
    """
    residual_mm, rms_score = compute_model_misfit(load_atlas(), points)
    candidates = [
        (float(np.prod(compute_model_misfit(load_atlas(), points @ matrix.T))), matrix)
        for matrix in _select_candidate_axes(points)
    ]
    cost, matrix = min(candidates, key=lambda candidate: candidate[0], default=(np.inf, np.eye(3)))
    if cost < _MAX_COST_RATIO * residual_mm * rms_score:
        raise _make_axes_doubt(matrix)
    if residual_mm > noise_mm + _MAX_EXCESS_RESIDUAL_MM:
        raise Doubt(
            "points.not_an_atrium",
            "No atrium passes near these points: the median residual is {residual_mm:.1f} mm.",
            action="Give points on the endocardial surface, in mm and in the patient's axes (see {option.axes}), or "
            "accept them with {option.trust_shapes}.",
            residual_mm=residual_mm,
        )


def _make_axes_doubt(matrix: np.ndarray) -> Doubt:
    for axes, title in _NAMED_AXES.items():
        if np.array_equal(matrix, ROTATIONS_TO_LPS[axes]):
            return Doubt(
                "points.wrong_axes",
                "These points look like an atrium in {title}, not LPS.",
                action="Set {option.axes} to {axes}, or accept them as LPS with {option.trust_shapes}.",
                title=title,
                axes=axes,
            )
    return Doubt(
        "points.permuted_axes",
        "These points look like an atrium in other axes than LPS.",
        action="Rewrite them as ({columns}) and omit {option.axes}, or accept them with {option.trust_shapes}.",
        columns=[("-" if row.sum() < 0 else "") + "xyz"[np.abs(row).argmax()] for row in matrix],
    )


def _select_candidate_axes(points: np.ndarray) -> list[np.ndarray]:
    """Return the signed permutation matrices worth a full fit: none if the identity screens best of all 48."""
    sample = np.random.default_rng(0).permutation(points)[:_SCREENING_POINT_COUNT]
    mean_tree = cKDTree(load_atlas().mean)
    matrices = [
        np.eye(3)[list(order)] * np.array(signs)[:, None]
        for order in itertools.permutations(range(3))
        for signs in itertools.product((1, -1), repeat=3)
    ]
    ranked = sorted(matrices, key=lambda matrix: _compute_icp_residual(sample @ matrix.T, mean_tree))
    if np.array_equal(ranked[0], np.eye(3)):
        return []
    candidates = [ROTATIONS_TO_LPS[axes] for axes in _NAMED_AXES]
    for matrix in ranked[:_CANDIDATE_COUNT]:
        if not any(np.array_equal(matrix, other) for other in [np.eye(3), *candidates]):
            candidates.append(matrix)
    return candidates


def _compute_icp_residual(points: np.ndarray, mean_tree: cKDTree) -> float:
    """Return the mean distance in mm to the atlas's mean after ICP with translation and per-axis scale."""
    centred = points - points.mean(0)
    transformed = centred + mean_tree.data.mean(0)
    for _ in range(_SCREENING_ITERATION_COUNT):
        nearest = mean_tree.data[mean_tree.query(transformed)[1]]
        scales = np.sum(centred * (nearest - nearest.mean(0)), 0) / np.maximum(np.sum(centred**2, 0), 1e-9)
        transformed = centred * scales.clip(1 / _MAX_SCALE, _MAX_SCALE) + nearest.mean(0)
    return float(compute_norms(transformed - nearest).mean())
