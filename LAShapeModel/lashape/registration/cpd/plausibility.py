"""Detection of the local optima at which EM meets its tolerance although the correspondence is wrong."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import pdist

from lashape.diagnostics import Diagnostic, make_warning

# The distortion is measured on all pairs of this many source points that are closer than this, in RMS radii. At that
# range it reflects how the shape is stretched, and hardly depends on the kernel width or the sampling density.
_SAMPLE_POINT_COUNT = 150
_MAX_PAIR_DISTANCE = 1.0
# Below this σ, in RMS radii, the clouds coincide, and any distortion is taken to be real.
_EXACT_FIT_SIGMA = 0.015
# RMS log ratio of pair distances above which another start is looked for, and above which the result has failed.
# Pairs of atria with untrimmed veins reach 0.28 in the same pose, and start at 0.31 when one is rotated by 90°.
_DOUBTFUL_DISTORTION = 0.25
_MAX_DISTORTION = 0.30
# Above this σ the mixture components are wider than the features of a shape.
_MAX_SIGMA = 0.25

_ACTION = "Pre-align the clouds, or give landmarks. If one is a part of the other, also set keep_positions=True."


def check_plausibility(
    source: np.ndarray, warp: Callable[[np.ndarray], np.ndarray], sigma: float, is_nonrigid: bool
) -> tuple[Diagnostic | None, bool]:
    """Judge a CPD solution by its distortion and its residual. All lengths are in RMS radii.

    Args:
        source: (M, D) points before the transform.
        warp: The fitted transform.
        sigma: The final standard deviation of the mixture.
        is_nonrigid: Whether the transform can hide a wrong start by deforming.

    Returns:
        The reason why the solution is implausible or None, and whether another start is worth looking for.
    """
    if sigma < _EXACT_FIT_SIGMA:
        return None, False
    if sigma > _MAX_SIGMA:
        template = "The clouds do not match: the final σ is {sigma:.2f} RMS radii, above {max_sigma}."
        return make_warning("cpd.poor_fit", template, action=_ACTION, sigma=sigma, max_sigma=_MAX_SIGMA), True
    distortion = _compute_distortion(source, warp)
    if distortion > _MAX_DISTORTION:
        template = "The transform changes local distances by {distortion:.0%} RMS, which suggests a wrong start."
        return make_warning("cpd.large_distortion", template, action=_ACTION, distortion=distortion), True
    return None, distortion > _DOUBTFUL_DISTORTION or not is_nonrigid


def _compute_distortion(source: np.ndarray, warp: Callable[[np.ndarray], np.ndarray]) -> float:
    sample = source[np.random.default_rng(0).choice(len(source), min(len(source), _SAMPLE_POINT_COUNT), replace=False)]
    before, after = pdist(sample), pdist(warp(sample))
    is_local = (before < _MAX_PAIR_DISTANCE) & (before > 0) & (after > 0)
    return float(np.sqrt(np.mean(np.log(after[is_local] / before[is_local]) ** 2))) if is_local.any() else 0.0
