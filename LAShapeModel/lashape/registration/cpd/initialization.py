"""The initial alignment of two clouds, for the inputs on which CPD's own start ends in a wrong local optimum.

CPD starts by matching centroids and sizes. That fails for clouds that differ by a large rotation, and where one covers
only part of the other. Both cases are recognised by comparing nearest-neighbour residuals on small samples.
"""

import itertools
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.spatial import cKDTree

# Points per cloud that are searched, and that are queried for each hypothesis.
_TREE_POINT_COUNT = 2000
_QUERY_POINT_COUNT = 64
# A hypothesis replaces the default start if its residual is below this fraction of the default's. Between two different
# atria in the same pose the ratio stays above it, and for a rotated copy or a part of the same shape it is far below.
_MAX_RESIDUAL_RATIO = 0.6
# ICP lowers the residual between two different atria by up to this factor, which is therefore no sign of a part.
_ICP_RESIDUAL_GAIN = 0.55
# Residuals below this, in RMS radii, count as equal, so that noise cannot decide between two close fits.
_RESIDUAL_FLOOR = 0.02
# Added to a rotation's residual per unit of (D - trace), so that a symmetric shape gets the smallest rotation.
_ROTATION_PENALTY = 0.002
# ICP discards the worse half of its hypotheses at this interval of iterations, down to this number.
_PRUNING_INTERVAL = 4
_MIN_HYPOTHESIS_COUNT = 2
# The number of axis permutations grows factorially, so rotations are searched only up to this dimension.
_MAX_ROTATION_DIMENSION = 3


@dataclass(frozen=True)
class InitialAlignment:
    """A rigid transform of the source, from which CPD starts.

    Attributes:
        rotation: (D, D) matrix.
        translation: (D,) in the clouds' unit.
        keep_positions: Whether CPD must start from the transformed source without matching centroids and sizes.
    """

    rotation: np.ndarray
    translation: np.ndarray
    keep_positions: bool

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Apply the transform to (n, D) `points`."""
        return points @ self.rotation.T + self.translation


class _SampledCloud:
    """A fixed random sample of a cloud, with zero mean and unit RMS radius."""

    def __init__(self, points: np.ndarray) -> None:
        indices = np.random.default_rng(0).choice(len(points), min(len(points), _TREE_POINT_COUNT), replace=False)
        self.centre = points.mean(0)
        centred = points - self.centre
        self.covariance = centred.T @ centred / len(points)
        self.radius = float(np.sqrt(self.covariance.trace()))
        self.tree = cKDTree(centred[indices] / self.radius, balanced_tree=False, compact_nodes=False)
        self.queries = self.tree.data[:_QUERY_POINT_COUNT]

    @cached_property
    def spacing(self) -> float:
        """Mean distance between neighbouring sample points: the residual of another sampling of the same shape."""
        return float(self.tree.query(self.queries, 2)[0][:, 1].mean())

    def compute_residuals(self, hypotheses: np.ndarray) -> np.ndarray:
        """Return the (H,) mean distances from (H, n, D) points to this cloud, less the part due to its sampling."""
        distances = self.tree.query(hypotheses)[0].mean(1)
        return np.sqrt(np.maximum(distances**2 - self.spacing**2, 0) + _RESIDUAL_FLOOR**2)

    def compute_default_residual(self, other: "_SampledCloud", icp_iteration_count: int) -> float:
        """Return the residual of `other` on this cloud, starting from matched centroids and sizes."""
        return self.compute_residuals(self.run_icp(other.queries[None], icp_iteration_count))[0]

    def run_icp(self, hypotheses: np.ndarray, iteration_count: int) -> np.ndarray:
        """Refine (H, n, D) point sets by rigid ICP against this cloud, and return those that were not pruned."""
        for iteration in range(1, iteration_count + 1):
            distances, indices = self.tree.query(hypotheses)
            if iteration % _PRUNING_INTERVAL == 0:
                retained = np.argsort(distances.mean(1))[: max(len(hypotheses) // 2, _MIN_HYPOTHESIS_COUNT)]
                hypotheses, indices = hypotheses[retained], indices[retained]
            matches = self.tree.data[indices]
            rotations, translations = _fit_rigid_transforms(hypotheses, matches)
            hypotheses = hypotheses @ rotations.mT + translations[:, None]
        return hypotheses


def find_initial_alignment(
    source: np.ndarray, target: np.ndarray, search_partial: bool, search_rotation: bool, icp_iteration_count: int
) -> InitialAlignment | None:
    """Look for a start that is clearly better than matching the clouds' centroids and sizes.

    Args:
        source: (M, D) points.
        target: (N, D) points.
        search_partial: Test whether either cloud is a part of the other, at the same scale.
        search_rotation: Test the rotations that match the clouds' principal axes.
        icp_iteration_count: Rigid ICP iterations per hypothesis. With 0 the search takes about 2 ms, and finds parts
            that are in place and rotated copies.

    Returns:
        The best start, or None if the default is about as good.
    """
    if not (search_partial or search_rotation):
        return None
    moving, fixed = _SampledCloud(source), _SampledCloud(target)
    candidates = []
    if search_partial:
        candidates.append(_match_part(moving, fixed, icp_iteration_count))
        ratio, inverse = _match_part(fixed, moving, icp_iteration_count)
        candidates.append((ratio, InitialAlignment(inverse.rotation.T, -inverse.translation @ inverse.rotation, True)))
    if search_rotation and source.shape[1] <= _MAX_ROTATION_DIMENSION:
        candidates.append(_match_principal_axes(moving, fixed, icp_iteration_count))
    ratio, alignment = min(candidates, key=lambda candidate: candidate[0], default=(np.inf, None))
    return alignment if ratio < _MAX_RESIDUAL_RATIO else None


def _match_part(part: _SampledCloud, whole: _SampledCloud, icp_iteration_count: int) -> tuple[float, InitialAlignment]:
    """Place `part` on `whole` without scaling. Return the residual relative to the default start, and the transform."""
    scale = part.radius / whole.radius
    in_place = scale * part.queries + (part.centre - whole.centre) / whole.radius
    hypotheses = [in_place]
    if icp_iteration_count:  # A part that is out of place probably shares one side of each axis with the whole.
        centred = scale * part.queries
        sides = [extreme(whole.tree.data, 0) - scale * extreme(part.tree.data, 0) for extreme in (np.min, np.max)]
        hypotheses += [centred, *(centred + side * axis for side in sides for axis in np.eye(len(part.centre)))]
    refined = whole.run_icp(np.array(hypotheses), icp_iteration_count)
    # A small cloud lies close to a large one almost anywhere, so its residual is judged against its own size.
    residuals = whole.compute_residuals(refined) / min(scale, 1)
    default_residual = whole.compute_default_residual(part, 0) * (_ICP_RESIDUAL_GAIN if icp_iteration_count else 1)
    source_points = part.queries * part.radius + part.centre
    target_points = refined[residuals.argmin()] * whole.radius + whole.centre
    rotations, translations = _fit_rigid_transforms(source_points[None], target_points[None])
    return residuals.min() / default_residual, InitialAlignment(rotations[0], translations[0], keep_positions=True)


def _match_principal_axes(
    source: _SampledCloud, target: _SampledCloud, icp_iteration_count: int
) -> tuple[float, InitialAlignment]:
    """Return the best rotation's residual relative to the identity's, and that rotation."""
    dimension = len(source.centre)
    source_axes, target_axes = (np.linalg.eigh(cloud.covariance)[1] for cloud in (source, target))
    # Without ICP only exact copies can match, and their axes have the same order.
    rotations = target_axes @ _list_signed_permutations(dimension, icp_iteration_count > 0) @ source_axes.T
    rotations = rotations[np.linalg.det(rotations) > 0]
    refined = target.run_icp(source.queries @ rotations.mT, icp_iteration_count)
    rotations = _fit_rigid_transforms(np.broadcast_to(source.queries, refined.shape), refined)[0]
    residuals = target.compute_residuals(refined)
    best = np.argmin(residuals + _ROTATION_PENALTY * (dimension - np.trace(rotations, axis1=1, axis2=2)))
    alignment = InitialAlignment(rotations[best], np.zeros(dimension), keep_positions=False)
    return residuals[best] / target.compute_default_residual(source, icp_iteration_count), alignment


@cache
def _list_signed_permutations(dimension: int, permute_axes: bool) -> np.ndarray:
    orders = itertools.permutations(range(dimension)) if permute_axes else [range(dimension)]
    signs = list(itertools.product((1, -1), repeat=dimension))
    return np.array([np.eye(dimension)[list(order)] * sign for order in orders for sign in signs])


def _fit_rigid_transforms(sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve H orthogonal Procrustes problems on (H, n, D) points at once, for (H, D, D) rotations and (H, D) shifts."""
    source_centres, target_centres = sources.mean(1), targets.mean(1)
    left, _, right = np.linalg.svd((targets - target_centres[:, None]).mT @ (sources - source_centres[:, None]))
    left[:, :, -1] *= np.sign(np.linalg.det(left @ right))[:, None]
    rotations = left @ right
    return rotations, target_centres - np.einsum("hij,hj->hi", rotations, source_centres)
