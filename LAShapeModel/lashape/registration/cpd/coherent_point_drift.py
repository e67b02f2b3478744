"""The public interface of Coherent Point Drift: settings, input validation, normalisation and result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from lashape.diagnostics import Diagnostic, make_warning
from lashape.errors import InputError
from lashape.registration.cpd.em_solver import CpdProblem, run_em
from lashape.registration.cpd.initialization import InitialAlignment, find_initial_alignment
from lashape.registration.cpd.overlap import restrict_to_overlap
from lashape.registration.cpd.plausibility import check_plausibility
from lashape.registration.cpd.point_cloud import WeightedPointCloud
from lashape.registration.cpd.transforms import (
    CpdAffineTransform,
    CpdNonrigidTransform,
    CpdRigidTransform,
    CpdTransform,
)

TRANSFORM_KINDS = ("nonrigid", "affine", "similarity", "rigid")

# Points are transformed in chunks of this size, which bounds the kernel matrix to tens of megabytes.
_CHUNK_SIZE = 20_000
# ICP iterations per hypothesis in the thorough search for a start, which runs only after a doubtful result.
_ICP_ITERATION_COUNT = 16


@dataclass(frozen=True)
class _Normalization:
    """The similarity transform that gives a cloud zero mean and unit RMS radius."""

    centre: np.ndarray
    radius: float

    @classmethod
    def from_points(cls, points: np.ndarray) -> Self:
        centre = points.mean(0)
        return cls(centre, float(np.sqrt(((points - centre) ** 2).sum(1).mean())))

    def normalize(self, points: np.ndarray) -> np.ndarray:
        return (points - self.centre) / self.radius

    def denormalize(self, points: np.ndarray) -> np.ndarray:
        return points * self.radius + self.centre


class CpdResult:
    """The result of `CoherentPointDrift.register`.

    Attributes:
        points: (M, D) the source, transformed onto the target.
        sigma: Final standard deviation of the mixture components, in the target's unit.
        iterations: Number of E-steps.
        failure: Why the result is unreliable: EM did not meet the tolerance, or its solution is implausible.
            None after a success.
    """

    def __init__(
        self,
        source: np.ndarray,
        warp: Callable[[np.ndarray], np.ndarray],
        sigma: float,
        iterations: int,
        failure: Diagnostic | None,
    ) -> None:
        self._warp = warp
        self.sigma = sigma
        self.iterations = iterations
        self.failure = failure
        self.points = self.transform(source)

    def __repr__(self) -> str:
        status = f"failed ({self.failure.code})" if self.failure else "converged"
        return f"<CpdResult: {len(self.points):,} points, {self.iterations} iterations, σ {self.sigma:.3g}, {status}>"

    @property
    def converged(self) -> bool:
        """Whether there is no `failure`."""
        return self.failure is None

    def transform(self, points: ArrayLike) -> np.ndarray:
        """Apply the fitted transform to other points.

        Args:
            points: (n, D) or (D,) coordinates in the source's frame.

        Returns:
            Coordinates of the same shape in the target's frame.
        """
        array = np.asarray(points, float)
        rows = array.reshape(-1, array.shape[-1])
        chunks = np.array_split(rows, len(rows) // _CHUNK_SIZE + 1)
        return np.concatenate([self._warp(chunk) for chunk in chunks]).reshape(array.shape)


@dataclass(frozen=True)
class CoherentPointDrift:
    """Registers one point cloud to another. Lengths in the settings are in RMS radii, so they suit any unit.

    Attributes:
        beta: Width of the Gaussian kernel that smooths the displacement field, in RMS radii.
        lambda_: Weight of smoothness relative to the data term.
        outlier_weight: Expected fraction of the target without a match, in [0, 1).
        kind: "nonrigid", or "affine", "similarity" or "rigid" for pre-alignment.
        max_iterations: Maximum number of E-steps.
        tolerance: EM stops once an iteration moves the points, and changes σ, by less than this fraction of σ. While σ
            is above 0.14 RMS radii, the threshold is 50 times smaller.
        max_rank: Maximum number of kernel basis functions. Raise it for `beta` below about 0.5.
        landmark_weight: Total weight of the landmarks, as a fraction of the weight of the whole target.
        initial_sigma: Initial σ in RMS radii, for clouds that are already close. By default σ spans both clouds.
        keep_positions: Start from the input positions, without matching the clouds' centroids and sizes. This suits a
            cloud that covers only part of the other. σ then starts at the distance between the clouds, and target
            points far from the source count as outliers. By default it is set if one cloud is found to be a part of
            the other.
        search_rotation: Rotate the source first if that fits the target much better, since EM alone recovers only
            rotations up to about 45°.

    >>> ring = np.array([[np.cos(t), np.sin(t), np.sin(2 * t)] for t in np.linspace(0, 6, 40)])
    >>> result = CoherentPointDrift().register(ring, 3 * ring + 500)
    >>> bool(np.abs(result.points - (3 * ring + 500)).max() < 1e-3)
    True
    """

    beta: float = 2.0
    lambda_: float = 2.0
    outlier_weight: float = 0.0
    kind: Literal["nonrigid", "affine", "similarity", "rigid"] = "nonrigid"
    max_iterations: int = 150
    tolerance: float = 0.017
    max_rank: int = 300
    landmark_weight: float = 1.0
    initial_sigma: float | None = None
    keep_positions: bool | None = None
    search_rotation: bool = True

    def __post_init__(self) -> None:
        checks = (
            ("beta", 0 < self.beta < np.inf, "finite and above 0"),
            ("lambda_", 0 < self.lambda_ < np.inf, "finite and above 0"),
            ("outlier_weight", 0 <= self.outlier_weight < 1, "at least 0 and below 1"),
            ("kind", self.kind in TRANSFORM_KINDS, f"one of {', '.join(TRANSFORM_KINDS)}"),
            ("max_iterations", self.max_iterations >= 1, "at least 1"),
            ("max_rank", self.max_rank >= 1, "at least 1"),
        )
        for name, is_valid, requirement in checks:
            if not is_valid:
                raise InputError(
                    "cpd.invalid_setting",
                    "{name} must be {requirement}, but is {value}.",
                    name=name,
                    requirement=requirement,
                    value=str(getattr(self, name)),
                )

    def register(
        self,
        source: ArrayLike,
        target: ArrayLike,
        landmarks: tuple[ArrayLike, ArrayLike] | None = None,
        progress: Callable[[float], object] | None = None,
    ) -> CpdResult:
        """Register `source` to `target`.

        Args:
            source: (M, D) points to transform.
            target: (N, D) fixed points.
            landmarks: Two (L, D) arrays: positions in the source's frame, and their positions in the target's.
            progress: Called with the completed fraction after each iteration. It cancels by raising `Cancelled`.

        Returns:
            The transformed source and the transform.
        """
        source = _validate_cloud("source", source)
        target = _validate_cloud("target", target)
        if source.shape[1] != target.shape[1]:
            raise InputError(
                "cpd.dimension_mismatch",
                "source has {source_dimension} coordinates per point, but target has {target_dimension}.",
                source_dimension=source.shape[1],
                target_dimension=target.shape[1],
            )
        landmarks = _validate_landmarks(landmarks, source.shape[1])
        report_progress = _make_monotonic(progress)
        search_partial = self.keep_positions is None
        # Landmarks, `initial_sigma` and `keep_positions` state the pose, which a search must not overrule.
        search_rotation = self.search_rotation and not (len(landmarks[0]) or self.initial_sigma or self.keep_positions)
        alignment = find_initial_alignment(source, target, search_partial, search_rotation, icp_iteration_count=0)
        result, is_doubtful = self._register_from(alignment, source, target, landmarks, report_progress)
        if is_doubtful:
            # A wrong rotation makes a non-rigid solution fail outright, so a mere doubt points to a partial cloud.
            search_rotation &= self.kind != "nonrigid" or not result.converged
            if alignment := find_initial_alignment(
                source, target, search_partial, search_rotation, _ICP_ITERATION_COUNT
            ):
                result, _ = self._register_from(alignment, source, target, landmarks, report_progress)
        report_progress(1.0)
        return result

    def _register_from(
        self,
        alignment: InitialAlignment | None,
        source: np.ndarray,
        target: np.ndarray,
        landmarks: tuple[np.ndarray, np.ndarray],
        progress: Callable[[float], object],
    ) -> tuple[CpdResult, bool]:
        """Run EM from `alignment`. Also return whether the result warrants a thorough search for a better start."""
        is_nonrigid = self.kind == "nonrigid"
        prealign = alignment.transform_points if alignment else np.asarray
        keep_positions = alignment.keep_positions if alignment else bool(self.keep_positions)
        source_frame, target_frame = self._select_normalizations(prealign(source), target, keep_positions)
        moving = WeightedPointCloud.from_points(source_frame.normalize(prealign(source)))
        fixed = WeightedPointCloud.from_points(target_frame.normalize(target))
        source_landmarks = source_frame.normalize(prealign(landmarks[0]))
        transform = self._create_transform(moving, source_landmarks)
        outlier_density = self.outlier_weight / (1 - self.outlier_weight) / len(target)
        problem = CpdProblem(
            moving, fixed, source_landmarks, target_frame.normalize(landmarks[1]), self.landmark_weight, outlier_density
        )
        if keep_positions:
            problem, variance = restrict_to_overlap(problem, self.initial_sigma, self.outlier_weight, is_nonrigid)
        else:
            variance = self.initial_sigma**2 if self.initial_sigma else _compute_initial_variance(problem)
        solution = run_em(problem, transform, variance, self.tolerance, self.max_iterations, progress)

        def warp_normalized(points: np.ndarray) -> np.ndarray:
            return points + transform.compute_displacements(points, solution.coefficients)

        def warp(points: np.ndarray) -> np.ndarray:
            return target_frame.denormalize(warp_normalized(source_frame.normalize(prealign(points))))

        sigma = solution.variance**0.5
        failure, is_doubtful = check_plausibility(moving.points, warp_normalized, sigma, is_nonrigid)
        if not solution.converged:
            failure = make_warning(
                "cpd.iteration_limit",
                "EM did not meet the tolerance within {max_iterations} iterations.",
                action="Raise max_iterations.",
                max_iterations=self.max_iterations,
            )
        return CpdResult(source, warp, sigma * target_frame.radius, solution.iteration_count, failure), is_doubtful

    def _select_normalizations(
        self, source: np.ndarray, target: np.ndarray, keep_positions: bool
    ) -> tuple[_Normalization, _Normalization]:
        target_frame = _Normalization.from_points(target)
        if keep_positions:
            return target_frame, target_frame
        if self.kind == "rigid":
            return _Normalization(source.mean(0), target_frame.radius), target_frame
        return _Normalization.from_points(source), target_frame

    def _create_transform(self, source: WeightedPointCloud, landmarks: np.ndarray) -> CpdTransform:
        if self.kind == "nonrigid":
            return CpdNonrigidTransform(source, landmarks, self.beta, self.lambda_, self.max_rank)
        if self.kind == "affine":
            return CpdAffineTransform()
        return CpdRigidTransform(estimate_scale=self.kind == "similarity")


def _compute_initial_variance(problem: CpdProblem) -> float:
    """Return the paper's initial σ²: the mean squared distance per axis over all pairs of the centred clouds."""
    source, target = problem.source.points, problem.target.points
    return ((source**2).sum() / len(source) + (target**2).sum() / len(target)) / source.shape[1]


def _make_monotonic(progress: Callable[[float], object] | None) -> Callable[[float], None]:
    """Wrap `progress` so that the reported fraction does not fall when EM is run a second time."""
    max_fraction = 0.0

    def report_progress(fraction: float) -> None:
        nonlocal max_fraction
        max_fraction = max(max_fraction, fraction)
        if progress:
            progress(max_fraction)

    return report_progress


def _validate_cloud(name: str, points: ArrayLike) -> np.ndarray:
    array = np.asarray(points, float)
    if array.ndim != 2 or len(array) < 2:
        raise InputError(
            "cpd.invalid_array_shape",
            "{name} must be an (n, D) array of at least two points, but has shape {shape}.",
            name=name,
            shape=str(array.shape),
        )
    if not np.isfinite(array).all():
        raise InputError(
            "cpd.non_finite_points", "{name} has NaN or infinite coordinates.", action="Remove those points.", name=name
        )
    if (array == array[0]).all():
        raise InputError("cpd.coincident_points", "All points of {name} are in one place.", name=name)
    return array


def _validate_landmarks(landmarks: tuple[ArrayLike, ArrayLike] | None, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    if landmarks is None:
        return np.empty((0, dimension)), np.empty((0, dimension))
    source, target = (np.asarray(side, float) for side in landmarks)
    if source.shape != target.shape or source.shape[1:] != (dimension,) or not np.isfinite([source, target]).all():
        raise InputError(
            "cpd.invalid_landmarks",
            "landmarks must be two finite (L, {dimension}) arrays, but their shapes are {shapes}.",
            dimension=dimension,
            shapes=[str(source.shape), str(target.shape)],
        )
    return source, target
