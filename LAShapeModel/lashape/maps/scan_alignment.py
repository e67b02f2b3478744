"""Rigid alignment of an endocardial surface to the edges of a scan, and the check that the scan shows that surface.

The score is the fraction of the image's squared gradient that is normal to the surface. It does not depend on whether
the wall is brighter or darker than the blood, so aligning does not seek out scar.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lashape.diagnostics import Diagnostic, make_warning
from lashape.errors import InputError
from lashape.geometry.mesh import compute_norms
from lashape.maps.intensity_volume import IntensityVolume

# Gradients are taken after a blur of about one voxel, so that edges outweigh noise.
_BLUR_SIGMA_MM = 1.0
# This many vertices fix the translation to about 0.2 mm.
_SAMPLE_COUNT = 1200
# Fewer suffice to select a point of the lattice.
_LATTICE_SAMPLE_COUNT = 400
# The endocardial and epicardial edges lie within these depths along the outward normal.
_EDGE_DEPTHS_MM = np.array([-1.0, 0.5, 2.0])
# The global search tries translations on a lattice with this step, within this radius.
_LATTICE_STEP_MM = 2.0
_SEARCH_RADIUS_MM = 6.5
# Finite-difference steps of the Newton iterations that follow.
_REFINEMENT_STEPS_MM = (1.0, 1.0, 0.7)
# A rotation is parameterised as the displacement that it causes at this radius, which is an atrium's.
_ATRIUM_RADIUS_MM = 30.0
# Score subtracted per mm² of translation and of rotational displacement. It selects the smaller of equally good
# motions; rotations are poorly constrained on a near-spherical body.
_MOTION_PENALTIES = np.repeat([0.0005, 0.003], 3)
# Prominence is the score's excess over its mean at this distance from the optimum.
_BACKGROUND_DISTANCE_MM = 8.0
# A match is strong at this prominence, which nearly all of the training masks' own scans reach and nine in ten of other
# patients' scans do not, or at this score, which only own scans reach. Noise scores 1/3.
_STRONG_PROMINENCE = 0.14
_STRONG_SCORE = 0.75
# A weaker match is accepted with a warning if its optimum is near the surface, which is itself evidence.
_MIN_WEAK_PROMINENCE = 0.09
_MAX_WEAK_SHIFT_MM = 2.5
# A longer shift is a registration error, if it gains more score than chance does.
MAX_SHIFT_MM = 4.2
_MIN_SCORE_GAIN = 0.03
_MISMATCH_ACTION = "Give the scan that the atrium was segmented from, or register the two first."


@dataclass(frozen=True, eq=False)
class ScanAlignment:
    """The rigid transform that takes a surface onto a scan's edges.

    Attributes:
        centre: (3,) centre of rotation in LPS mm.
        motion: (6,) translation in mm, then the rotation vector times `_ATRIUM_RADIUS_MM`.
    """

    centre: np.ndarray
    motion: np.ndarray

    @property
    def rotation(self) -> np.ndarray:
        """(3, 3) rotation matrix."""
        return _to_rotation_matrices(self.motion)

    @property
    def shift_mm(self) -> float:
        """The length of the translation."""
        return float(compute_norms(self.motion[:3]))

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 3) points from the surface's frame to the scan's."""
        return (points - self.centre) @ self.rotation.T + (self.centre + self.motion[:3])


def align_surface_to_scan(
    volume: IntensityVolume, points: np.ndarray, normals: np.ndarray
) -> tuple[ScanAlignment, list[Diagnostic]]:
    """Find the small rigid motion that best lays a surface on a scan's edges.

    Args:
        volume: The scan.
        points: (n, 3) vertices of the surface that lie on true wall, in LPS mm.
        normals: (n, 3) their outward unit normals.

    Returns:
        The motion, and a warning if the match is weak.

    Raises:
        InputError: If no nearby pose matches the scan's edges, or the best is over `MAX_SHIFT_MM` away.
    """
    edges = _EdgeScore(volume, points, normals)

    def compute_objectives(motions: np.ndarray, sample_count: int = _SAMPLE_COUNT) -> np.ndarray:
        return edges.compute_scores(motions, sample_count) - motions**2 @ _MOTION_PENALTIES

    lattice = _make_lattice_motions()
    motion = lattice[compute_objectives(lattice, _LATTICE_SAMPLE_COUNT).argmax()]
    for step_mm in _REFINEMENT_STEPS_MM:
        objectives = compute_objectives(motion + step_mm * np.vstack([np.zeros(6), -np.eye(6), np.eye(6)]))
        central, backward, forward = np.split(objectives, [1, 7])
        curvatures = np.maximum(2 * central - backward - forward, np.finfo(np.float32).eps)
        motion = motion + step_mm * np.clip((forward - backward) / (2 * curvatures), -1, 1)

    alignment = ScanAlignment(edges.centre, motion)
    offsets = _BACKGROUND_DISTANCE_MM * np.vstack([np.eye(3, 6), -np.eye(3, 6)])
    initial_score, score, *background_scores = edges.compute_scores(np.vstack([np.zeros(6), motion, motion + offsets]))
    prominence = score - np.mean(background_scores)
    is_strong = score >= _STRONG_SCORE or prominence >= _STRONG_PROMINENCE
    if not is_strong and (prominence < _MIN_WEAK_PROMINENCE or alignment.shift_mm > _MAX_WEAK_SHIFT_MM):
        raise InputError(
            "fibrosis.edges_do_not_match",
            "The image's edges do not follow the atrium's surface (prominence {prominence:.3f}, below {minimum}).",
            action=_MISMATCH_ACTION,
            prominence=prominence,
            minimum=_STRONG_PROMINENCE,
        )
    if alignment.shift_mm > MAX_SHIFT_MM and score > initial_score + _MIN_SCORE_GAIN:
        raise InputError(
            "fibrosis.scan_misaligned",
            "The image's edges lie about {shift_mm:.0f} mm from the atrium's surface; the limit is {max_shift_mm} mm.",
            action=_MISMATCH_ACTION,
            shift_mm=alignment.shift_mm,
            max_shift_mm=MAX_SHIFT_MM,
        )
    if is_strong:
        return alignment, []
    template = "The late-gadolinium scan's edges follow the surface only weakly (prominence {prominence:.3f})."
    action = "Check that it is this patient's scan."
    return alignment, [make_warning("fibrosis.weak_match", template, action=action, prominence=prominence)]


def _to_rotation_matrices(motions: np.ndarray) -> np.ndarray:
    return Rotation.from_rotvec(motions[..., 3:] / _ATRIUM_RADIUS_MM).as_matrix()


def _make_lattice_motions() -> np.ndarray:
    """Return the (M, 6) pure translations of the global search."""
    radius = int(_SEARCH_RADIUS_MM / _LATTICE_STEP_MM)
    shifts = _LATTICE_STEP_MM * np.array(list(itertools.product(range(-radius, radius + 1), repeat=3)))
    return np.pad(shifts[compute_norms(shifts) <= _SEARCH_RADIUS_MM], ((0, 0), (0, 3)))


class _EdgeScore:
    """Scores poses of (n, 3) surface points with (n, 3) normals against one scan's gradient.

    The gradient is a central difference at the nearest voxel. Rounding errors average out over the points, so the
    score resolves a fraction of a voxel at a tenth of the cost of interpolation.
    """

    def __init__(self, volume: IntensityVolume, points: np.ndarray, normals: np.ndarray) -> None:
        self.centre = points.mean(axis=0)
        self._volume = volume
        self._points = points
        self._normals = normals
        voxels = np.ascontiguousarray(volume.voxels.T)  # ITK's memory order, in which filtering is fastest.
        if np.isnan(voxels.sum()):
            voxels = np.nan_to_num(voxels)
        self._blurred = ndimage.gaussian_filter(voxels, _BLUR_SIGMA_MM / volume.spacing[::-1], truncate=2.5).ravel()
        self._strides = np.cumprod([1, *volume.voxels.shape[:2]])

    def compute_scores(self, motions: np.ndarray, sample_count: int = _SAMPLE_COUNT) -> np.ndarray:
        """Return the (M,) scores, from 0 to 1, of (M, 6) `motions`, using about `sample_count` of the points."""
        volume = self._volume
        stride = max(len(self._points) // sample_count, 1)
        normals = self._normals[::stride]
        ray_points = self._points[::stride] + normals * _EDGE_DEPTHS_MM[:, None, None] - self.centre
        rotations = _to_rotation_matrices(motions)
        # Arrays below are (M, 3, depths × points), or (M, depths × points).
        translations = volume.to_index(self.centre + motions[:, :3])[:, :, None]
        indices = np.rint(np.linalg.inv(volume.axes) @ rotations @ ray_points.reshape(-1, 3).T + translations)
        is_interior = ((indices >= 1) & (indices < np.array(volume.voxels.shape)[:, None] - 1)).all(axis=1)
        flat_indices = (self._strides @ indices).astype(np.intp)
        differences = [
            self._blurred.take(flat_indices + offset, mode="clip")
            - self._blurred.take(flat_indices - offset, mode="clip")
            for offset in self._strides
        ]
        gradients = np.stack(differences, axis=1) * is_interior[:, None] / volume.spacing[:, None]
        gradients = gradients.reshape(len(motions), 3, len(_EDGE_DEPTHS_MM), -1)
        grid_normals = (volume.axes / volume.spacing).T @ rotations @ normals.T
        normal_energies = (np.einsum("mkdn,mkn->mdn", gradients, grid_normals) ** 2).sum(axis=1)
        # Each point's fraction is weighted by its gradient's magnitude, so that flat regions do not count.
        magnitudes = np.maximum(np.sqrt(np.einsum("mkdn,mkdn->mn", gradients, gradients)), np.finfo(float).tiny)
        return (normal_energies / magnitudes).sum(axis=1) / magnitudes.sum(axis=1)
