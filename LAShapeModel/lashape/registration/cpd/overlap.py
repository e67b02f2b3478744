"""Set-up of CPD for clouds that are already close and overlap only partly. Lengths are in RMS radii."""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from lashape.registration.cpd.em_solver import CpdProblem
from lashape.registration.cpd.point_cloud import WeightedPointCloud

# The minimum initial σ, so that an offset of a few point spacings is recovered.
_MIN_INITIAL_SIGMA = 0.02
# A target point this many initial σ from the source counts as an outlier.
_OUTLIER_DISTANCE_SIGMAS = 3.0
# A source point this many initial σ from the target is left out of the mixture. It would be drawn to the target's edge.
_UNMATCHED_DISTANCE_SIGMAS = 2.0
# A non-rigid transform extrapolates noise into the unmatched part of the source, so some points of that part, beyond
# this many initial σ, are held in place as landmarks of this total weight.
_ANCHOR_DISTANCE_SIGMAS = 5.0
_MAX_ANCHOR_COUNT = 50
_ANCHOR_WEIGHT = 0.05


def restrict_to_overlap(
    problem: CpdProblem, initial_sigma: float | None, min_outlier_fraction: float, is_nonrigid: bool
) -> tuple[CpdProblem, float]:
    """Keep the parts of each cloud that the other does not cover from influencing the registration.

    Args:
        problem: The clouds at their initial positions.
        initial_sigma: σ to start from. By default it is the clouds' misalignment.
        min_outlier_fraction: Lower limit on the fraction of the target that is treated as outliers.
        is_nonrigid: Whether the unmatched part of the source needs anchors.

    Returns:
        The modified problem, and the initial σ².
    """
    source, target = problem.source.points, problem.target.points
    distances_to_target = cKDTree(target).query(source)[0]
    distances_to_source = cKDTree(source).query(target)[0]
    # The smaller direction is the one from the partial cloud to the complete one, and measures their misalignment.
    misalignment = min(np.sqrt(np.mean(distances_to_target**2)), np.sqrt(np.mean(distances_to_source**2)))
    sigma = initial_sigma or max(misalignment, _MIN_INITIAL_SIGMA)

    outlier_count = np.count_nonzero(distances_to_source > _OUTLIER_DISTANCE_SIGMAS * sigma)
    outlier_fraction = max(min_outlier_fraction, outlier_count / (len(target) + 1))
    # The paper's outlier density of 1/N is too low to absorb half a surface, so outliers fill a unit volume here.
    problem = replace(problem, outlier_density=outlier_fraction / (1 - outlier_fraction))

    source_distances = distances_to_target / max(sigma, misalignment)
    problem = replace(
        problem, source=WeightedPointCloud.from_points(source[source_distances <= _UNMATCHED_DISTANCE_SIGMAS])
    )
    anchors = source[source_distances > _ANCHOR_DISTANCE_SIGMAS]
    if is_nonrigid and len(anchors) and not len(problem.source_landmarks):
        anchors = np.random.default_rng(0).permutation(anchors)[:_MAX_ANCHOR_COUNT]
        problem = replace(problem, source_landmarks=anchors, target_landmarks=anchors, landmark_weight=_ANCHOR_WEIGHT)
    return problem, sigma**2
