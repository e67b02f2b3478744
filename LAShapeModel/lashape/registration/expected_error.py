"""Per-vertex features that predict how far a registered point would move on another segmentation of the same scan.

`ErrorCalibration` combines them with a map of the typical error. `python -m benchmarks.expected_error` fits both.
"""

import numpy as np
from scipy.spatial import cKDTree

from lashape.geometry.mesh import Mesh, compute_dot_products, compute_norms
from lashape.registration.anatomical import RegistrationStages

# Each feature is offset by up to half of its typical value, so that a value near zero cannot predict zero error.
_RING_PULL_OFFSET_MM = 0.5
_PRIOR_RESIDUAL_OFFSET_MM = 0.3
_RELIEF_OFFSET_MM = 0.2
_BOUNDARY_OFFSET_MM = 0.1
# Errors are correlated over about 10 mm, and relief is measured over half of that.
_ERROR_SMOOTHING_STEPS = 40
_RELIEF_SMOOTHING_STEPS = 12


def compute_error_features(stages: RegistrationStages) -> dict[str, np.ndarray]:
    """Return positive (N,) features that grow with the repeat error, by the names that stored calibrations use.

    Those of the segmenter's uncertainty are present only if the subject was segmented from a scan.
    """
    surface = stages.projected
    ring_pull_mm = compute_norms(stages.cpd.points - stages.cpd.points_with_relaxed_rings)
    prior_residual_mm = compute_norms(surface.points - stages.cpd.points)
    relief_difference_mm = np.abs(_compute_relief(surface) - _compute_relief(stages.prior.template.wall))
    features = {
        # The rings and the surface imply different fits, so one of them may be wrong.
        "ring_pull": ring_pull_mm + _RING_PULL_OFFSET_MM,
        # The prior cannot reproduce the surface, which may be a segmentation artefact.
        "settling": surface.smooth_values(prior_residual_mm, _ERROR_SMOOTHING_STEPS) + _PRIOR_RESIDUAL_OFFSET_MM,
        # Relief that the template lacks is often absent from another segmentation.
        "odd_relief": surface.smooth_values(relief_difference_mm, _RELIEF_SMOOTHING_STEPS) + _RELIEF_OFFSET_MM,
    }
    if (uncertainty_mm := stages.subject.boundary_uncertainty_mm) is not None:
        # The segmenter's own evidence. Errors propagate along the surface, so its mean also matters everywhere.
        nearest = cKDTree(stages.subject.wall.points, balanced_tree=False).query(surface.points)[1]
        local_mm = uncertainty_mm[nearest] + _BOUNDARY_OFFSET_MM
        features["boundary_uncertainty"] = local_mm
        features["mean_boundary_uncertainty"] = np.full_like(local_mm, local_mm.mean())
    return features


def _compute_relief(surface: Mesh) -> np.ndarray:
    """Return the (N,) height in mm of each vertex above the smoothed surface."""
    smoothed_points = surface.smooth_values(surface.points, _RELIEF_SMOOTHING_STEPS)
    return compute_dot_products(surface.points - smoothed_points, surface.normals)
