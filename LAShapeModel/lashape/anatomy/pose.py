"""Pose estimation from shape. The header's axes are usually correct, so they get a prior bonus.

The canonical, or upright, pose is the mean orientation of the training atria in patient axes.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from lashape.anatomy.borders import find_region_borders
from lashape.anatomy.region_classifier import ClassifierInput, RegionPrediction
from lashape.errors import Doubt
from lashape.geometry.coordinate_systems import ROTATIONS_TO_LPS
from lashape.geometry.mesh import normalize_vectors
from lashape.geometry.occupancy import OccupancyVolume
from lashape.geometry.procrustes import fit_procrustes_transform

# Mean LPS offsets of the openings from the centroid in the training scans, relative to `OccupancyVolume.size`.
CANONICAL_POSITIONS = {
    "RSPV": (-0.76, -0.03, 0.21),
    "RIPV": (-0.70, 0.27, -0.06),
    "LSPV": (0.34, 0.15, 0.55),
    "LIPV": (0.40, 0.36, 0.27),
    "LAA": (0.45, -0.18, 0.40),
}
_EXPECTED_POSITIONS = CANONICAL_POSITIONS | {"RMPV": (-0.73, 0.12, 0.07), "MV": (0.3, -0.33, -0.33)}
# In the Procrustes fit, the centroid weighs as much as the five openings together.
_CENTROID_WEIGHT = 5
# No training atrium is rotated this far from the canonical pose in true patient axes.
MAX_POSE_ANGLE_DEGREES = 50.0

# A pose's score is the classifier's log odds plus a bonus for each region of more than `_MIN_REGION_VOXELS`.
# An atypical shape can be classified as upright in a wrong pose too, but fewer of its regions are detected there.
_REGION_BONUS = 2.0
_MIN_REGION_VOXELS = 30
# Prior bonuses for the header's pose and for two common export conventions: CARTO's axes, and RAS read as LPS.
_HEADER_BONUS = 4.0
_COMMON_POSES = (ROTATIONS_TO_LPS["carto"], ROTATIONS_TO_LPS["ras"])
_COMMON_POSE_BONUS = 1.5
# With the valve's direction known, one of this many rotations about it is within 23° of the canonical pose.
_VALVE_ROTATION_COUNT = 8
# Reflections and wrong poses of altered training scans score below this, so a higher score ends the search.
_ACCEPTANCE_SCORE = 16.0
# Otherwise this many of the best poses are refined from their predicted borders and scored again.
_REFINED_POSE_COUNT = 3
# An atrium is nearly symmetric about the plane between its superior and inferior veins.
_APPROXIMATE_SYMMETRY = np.eye(3)[[0, 2, 1]]
# The best pose is ambiguous if another scores within this margin. A reflection must win by this margin.
_SCORE_MARGIN = 2.0


@dataclass(frozen=True, eq=False)
class PoseSearchResult:
    """The outcome of `search_pose`.

    Attributes:
        best: The prediction in the best proper rotation.
        is_mirrored: Whether a reflection scores clearly higher.
        is_ambiguous: Whether a reflection or a very different rotation scores about as high.
    """

    best: RegionPrediction
    is_mirrored: bool = False
    is_ambiguous: bool = False


def search_pose(occupancy: OccupancyVolume, valve_centre: np.ndarray | None = None) -> PoseSearchResult:
    """Score candidate poses with the region classifier until one is accepted.

    Args:
        occupancy: The blood pool.
        valve_centre: (3,) centre of a hole that is probably the valve. Poses that agree with it are tried after the
            common poses and before those of the principal axes.
    """
    valve_poses = [] if valve_centre is None else _generate_valve_poses(occupancy, valve_centre)
    header = _predict_in_pose(occupancy, np.eye(3))
    rotations = [header]
    if _score_with_prior(header) <= _ACCEPTANCE_SCORE:
        poses = itertools.chain(_COMMON_POSES, valve_poses, _generate_principal_poses(occupancy))
        rotations = _rank_poses(occupancy, poses, rotations)
    best = rotations[0]
    if best is header and _score_prediction(best) > _ACCEPTANCE_SCORE:
        return PoseSearchResult(best)
    axis_flips = [np.diag(signs) for signs in 1 - 2 * np.eye(3)]
    symmetric_poses = [_APPROXIMATE_SYMMETRY @ one.classifier_input.pose for one in rotations[:_REFINED_POSE_COUNT]]
    # A shape that is classified as upright can only be confused with its approximate symmetry.
    inverted_poses = [] if best.is_upright else [-pose for pose in _generate_principal_poses(occupancy)]
    reflection = _rank_poses(occupancy, [*symmetric_poses, *axis_flips, *inverted_poses], [])[0]
    if _score_prediction(best) > _ACCEPTANCE_SCORE:
        # The search stopped at the first accepted pose, so a reflection that scores higher is not conclusive.
        return PoseSearchResult(best, is_ambiguous=_score_prediction(reflection) > _score_prediction(best))
    alternatives = [
        one
        for one in rotations
        if compute_rotation_degrees(one.classifier_input.pose @ best.classifier_input.pose.T) > MAX_POSE_ANGLE_DEGREES
    ]
    margin = _score_with_prior(best) - max(map(_score_with_prior, [reflection, *alternatives]))
    is_mirrored = reflection.is_upright and _score_prediction(reflection) > _score_with_prior(best) + _SCORE_MARGIN
    return PoseSearchResult(best, is_mirrored, is_ambiguous=margin < _SCORE_MARGIN)


def estimate_pose(
    occupancy: OccupancyVolume, centres: Mapping[str, np.ndarray], default_pose: np.ndarray
) -> np.ndarray:
    """Fit the rotation that takes openings to their canonical positions.

    Args:
        occupancy: The blood pool, whose centroid is one of the fitted points.
        centres: (3,) centre of each opening in LPS mm, by name.
        default_pose: (3, 3) result if fewer than three of `CANONICAL_POSITIONS` are among `centres`.

    Returns:
        (3, 3) rotation from LPS to the canonical pose.
    """
    names = [name for name in CANONICAL_POSITIONS if name in centres]
    if len(names) < 3:
        return default_pose
    source = np.array([centres[name] for name in names] + [occupancy.centroid])
    target = np.array([CANONICAL_POSITIONS[name] for name in names] + [(0, 0, 0)])
    return fit_procrustes_transform(source, target, np.r_[np.ones(len(names)), _CENTROID_WEIGHT])[0]


def get_expected_position(occupancy: OccupancyVolume, pose: np.ndarray, name: str) -> np.ndarray:
    """Return the (3,) LPS position of the opening `name` on a mean atrium of this centroid, size and (3, 3) `pose`."""
    return occupancy.centroid + occupancy.size * np.array(_EXPECTED_POSITIONS[name]) @ pose


def compute_rotation_degrees(pose: np.ndarray) -> float:
    """Compute the angle of the (3, 3) rotation `pose`.

    >>> compute_rotation_degrees(np.diag([-1.0, -1.0, 1.0]))
    180.0
    """
    return float(np.degrees(np.arccos(np.clip((np.trace(pose) - 1) / 2, -1, 1))))


def require_patient_axes(pose: np.ndarray, purpose: str) -> None:
    """Raise `Doubt` if the (3, 3) `pose` shows that the header's axes are not the patient's, which `purpose` needs."""
    if (angle_degrees := compute_rotation_degrees(pose)) > MAX_POSE_ANGLE_DEGREES:
        raise Doubt(
            "anatomy.not_in_patient_axes",
            "Its header places the atrium {angle_degrees:.0f}° from the usual orientation, and {purpose} needs true "
            "patient axes.",
            action="Correct the header, or accept it with {option.trust_shapes}.",
            angle_degrees=angle_degrees,
            purpose=purpose,
        )


def _predict_in_pose(occupancy: OccupancyVolume, pose: np.ndarray) -> RegionPrediction:
    return RegionPrediction.from_input(ClassifierInput.from_volume(occupancy, pose))


def _rank_poses(
    occupancy: OccupancyVolume, poses: Iterable[np.ndarray], ranked: list[RegionPrediction]
) -> list[RegionPrediction]:
    """Return the best predictions among `poses` and those already `ranked`, best first, or the first accepted one."""
    for pose in poses:
        prediction = _predict_in_pose(occupancy, pose)
        if _score_prediction(prediction) > _ACCEPTANCE_SCORE:
            return [prediction]
        ranked = sorted([*ranked, prediction], key=_score_with_prior, reverse=True)[:_REFINED_POSE_COUNT]
    refined = [_predict_in_pose(occupancy, _refine_pose(occupancy, prediction)) for prediction in ranked]
    return sorted(ranked + refined, key=_score_with_prior, reverse=True)


def _refine_pose(occupancy: OccupancyVolume, prediction: RegionPrediction) -> np.ndarray:
    """Fit a pose to the predicted borders, keeping the handedness of the prediction's input."""
    pose = prediction.classifier_input.pose
    centres = {name: pose @ border.centre for name, border in find_region_borders(prediction).items()}
    return estimate_pose(occupancy.apply_transform(pose), centres, np.eye(3)) @ pose


def _score_prediction(prediction: RegionPrediction) -> float:
    region_count = sum(prediction.voxel_counts[name] > _MIN_REGION_VOXELS for name in CANONICAL_POSITIONS)
    return prediction.upright_log_odds + _REGION_BONUS * region_count


def _score_with_prior(prediction: RegionPrediction) -> float:
    pose = prediction.classifier_input.pose
    score = _score_prediction(prediction)
    if np.linalg.det(pose) < 0:
        return score
    if compute_rotation_degrees(pose) < MAX_POSE_ANGLE_DEGREES:
        return score + _HEADER_BONUS
    if any(compute_rotation_degrees(pose @ common.T) < MAX_POSE_ANGLE_DEGREES for common in _COMMON_POSES):
        return score + _COMMON_POSE_BONUS
    return score


def _generate_valve_poses(occupancy: OccupancyVolume, valve_centre: np.ndarray) -> list[np.ndarray]:
    canonical_direction = normalize_vectors(np.array(_EXPECTED_POSITIONS["MV"]))
    direction = normalize_vectors(valve_centre - occupancy.centroid)
    alignment = Rotation.align_vectors(canonical_direction[None], direction[None])[0]
    angles = np.linspace(0, 2 * np.pi, _VALVE_ROTATION_COUNT, endpoint=False)
    return list((Rotation.from_rotvec(angles[:, None] * canonical_direction) * alignment).as_matrix())


def _generate_principal_poses(occupancy: OccupancyVolume) -> Iterator[np.ndarray]:
    """Yield the 24 principal-axis poses, likeliest first: the major axis is usually x and the minor axis y."""
    minor, middle, major = np.linalg.eigh(np.cov(occupancy.interior_points.T))[1].T
    for x, y in ((major, minor), (middle, minor), (major, middle), (middle, major), (minor, middle), (minor, major)):
        for x_sign, y_sign in itertools.product((1, -1), repeat=2):
            yield np.array([x_sign * x, y_sign * y, np.cross(x_sign * x, y_sign * y)])
