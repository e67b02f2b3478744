"""Compactness, generalisation and specificity of a shape model, as functions of the number of modes."""

from collections.abc import Sequence

import numpy as np

from lashape.model.shape_model import ShapeModel

# The curves are nearly flat beyond this.
MAX_MODE_COUNT = 20
# Sample sizes that keep the curves quick: points per shape, and random shapes for specificity.
_SAMPLE_POINT_COUNT = 800
_RANDOM_SHAPE_COUNT = 40


def compute_quality_curves(shapes: np.ndarray, patients: Sequence[str]) -> dict[str, list[float]]:
    """Compute the three standard quality curves.

    Args:
        shapes: (S, N, 3) aligned shapes in mm.
        patients: The patient of each shape. Cross-validation leaves out all scans of a patient together.

    Returns:
        "compactness", the cumulative fraction of the variance, and "generalisation" and "specificity", mean point
        distances in mm. Entry k of each is for k + 1 modes.
    """
    shapes = shapes[:, np.random.default_rng(0).permutation(shapes.shape[1])[:_SAMPLE_POINT_COUNT]]
    model = ShapeModel.from_shapes(shapes, []).truncate(MAX_MODE_COUNT)
    return {
        "compactness": np.cumsum(model.variance_shares).tolist(),
        "generalisation": _compute_generalisation(shapes, np.array(patients), len(model.variances)),
        "specificity": _compute_specificity(shapes, model),
    }


def _compute_generalisation(shapes: np.ndarray, patients: np.ndarray, mode_count: int) -> list[float]:
    """Return the leave-one-patient-out reconstruction error."""
    errors = []
    for patient in np.unique(patients):
        training_shapes = shapes[patients != patient]
        if len(training_shapes) < 2 or not mode_count:
            continue
        model = ShapeModel.from_shapes(training_shapes, []).truncate(mode_count)
        for shape in shapes[patients == patient]:
            reconstructions = _reconstruct_cumulatively(model, model.project(shape), mode_count)
            errors.append(np.linalg.norm(reconstructions - shape, axis=2).mean(1))
    return np.mean(errors, axis=0).tolist() if errors else []


def _compute_specificity(shapes: np.ndarray, model: ShapeModel) -> list[float]:
    """Return the mean distance from a random shape of `model` to the nearest of `shapes`."""
    rng = np.random.default_rng(0)
    mode_count = len(model.variances)
    coordinates = shapes.transpose(2, 0, 1).astype(np.float32, order="C")  # Sums over the first axis are fastest.
    min_distances = np.empty((_RANDOM_SHAPE_COUNT, mode_count), np.float32)
    for row in min_distances:
        samples = _reconstruct_cumulatively(model, rng.standard_normal(mode_count), mode_count).astype(np.float32)
        for mode_index, sample in enumerate(samples):
            distances = np.sqrt(((coordinates - sample.T[:, None]) ** 2).sum(0))
            row[mode_index] = distances.mean(1).min()
    return min_distances.mean(0).tolist()


def _reconstruct_cumulatively(model: ShapeModel, scores: np.ndarray, mode_count: int) -> np.ndarray:
    """Return (mode_count, N, 3) shapes from the first 1, 2, ... `mode_count` of `scores`."""
    displacements = np.zeros((mode_count, *model.mean.shape))
    displacements[: len(scores)] = (scores * np.sqrt(model.variances))[:, None, None] * model.modes
    return model.mean + np.cumsum(displacements, axis=0)
