"""Signed displacement of each subject's surface from the mean, after a robust rigid alignment."""

import numpy as np

from lashape.geometry.mesh import Mesh, compute_dot_products

# The smallest measurable displacement, a fraction of the finest scan's voxel.
SURFACE_RESOLUTION_MM = 0.2
# The pose has seven parameters, which this many points determine as well as all of them.
_FITTED_POINT_COUNT = 2000
# Iterations of reweighted least squares, after which the L1 fit no longer changes visibly.
_IRLS_ITERATION_COUNT = 12
# Floor on the residual in the IRLS weights, which keeps the normal equations well conditioned.
_MIN_RESIDUAL_MM = 0.01


def compute_outward_displacements(
    shapes: np.ndarray, mean: Mesh, patients: np.ndarray, remove_size: bool = False
) -> np.ndarray:
    """Compute each point's displacement along the outward normal.

    A least-squares alignment spreads a focal change over the whole surface, so the pose is refitted by least absolute
    deviation. A patient's scans are also aligned with each other, and compared along their own normals, because a small
    change would be masked by the patient's larger difference from the cohort.

    Args:
        shapes: (S, N, 3) points in mm, aligned with `mean` by least squares.
        mean: The cohort's mean surface.
        patients: (S,) patient indices.
        remove_size: Whether to remove uniform scaling as well.

    Returns:
        (S, N) displacements in mm.
    """
    displacements = np.empty(shapes.shape[:2])
    cohort_alignment = _RobustAlignment(mean, remove_size)
    for patient in np.unique(patients):
        scans = np.flatnonzero(patients == patient)
        patient_mean = shapes[scans].mean(0)
        displacements[scans] = cohort_alignment.compute_residuals(patient_mean)
        if len(scans) > 1:
            patient_alignment = _RobustAlignment(mean.with_points(patient_mean), remove_size)
            displacements[scans] += [patient_alignment.compute_residuals(shapes[scan]) for scan in scans]
    return displacements


class _RobustAlignment:
    """A linearised point-to-plane similarity alignment to `reference`, under the L1 norm."""

    def __init__(self, reference: Mesh, remove_size: bool) -> None:
        self._reference = reference
        offsets, normals = reference.points - reference.centroid, reference.normals
        # (N, 7) normal displacement under three translations, three rotations and a scaling.
        self._jacobian = np.column_stack([normals, np.cross(offsets, normals), compute_dot_products(offsets, normals)])
        # Scale is fitted even if it is retained. Otherwise the L1 fit would shift a larger atrium to touch one side.
        self._removed_parameters = slice(None) if remove_size else slice(-1)
        self._fitted_points = slice(None, None, max(len(offsets) // _FITTED_POINT_COUNT, 1))

    def compute_residuals(self, points: np.ndarray) -> np.ndarray:
        """Return the (N,) normal displacements of (N, 3) `points` that the alignment does not explain."""
        displacements = compute_dot_products(points - self._reference.points, self._reference.normals)
        jacobian = self._jacobian[self._fitted_points]
        target = displacements[self._fitted_points]
        weights = areas = self._reference.point_areas[self._fitted_points]
        for _ in range(_IRLS_ITERATION_COUNT):
            weighted = jacobian.T * weights
            parameters = np.linalg.lstsq(weighted @ jacobian, weighted @ target, rcond=None)[0]
            weights = areas / np.maximum(np.abs(target - jacobian @ parameters), _MIN_RESIDUAL_MM)
        return displacements - self._jacobian[:, self._removed_parameters] @ parameters[self._removed_parameters]
