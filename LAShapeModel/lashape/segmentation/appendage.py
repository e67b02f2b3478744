"""Refinement of the appendage, by a network that is specialised on a small patch around it."""

import numpy as np
from scipy import ndimage, special

from lashape.anatomy.parts import APPENDAGE
from lashape.anatomy.pose import get_expected_position
from lashape.geometry.mesh import compute_norms
from lashape.geometry.occupancy import find_voxel_indices
from lashape.nn.unet import load_network
from lashape.segmentation.parts import ClassifiedShape
from lashape.segmentation.patch import Patch

# (z, y, x) voxels: 60 × 80 × 60 mm, longest in the direction in which an appendage runs.
PATCH_SHAPE = (48, 64, 48)
# LPS offset of the patch's centre from the neck: an appendage runs to the left, forwards and slightly upwards.
PATCH_OFFSET_MM = np.array([8.0, -10.0, 4.0])
# Lobes are added only this far from the body and the veins, which leaves the wall between them.
_CLEARANCE_VOXELS = 1.5
# Without a neck, the body within this distance of its expected position is refined: about the radius of a wide neck.
_SEARCH_RADIUS_MM = 12.0


def refine_appendage(probability: Patch, intensities: np.ndarray, shape: ClassifiedShape) -> np.ndarray:
    """Predict the appendage again, and leave the body and the veins as they are.

    Args:
        probability: Probability of atrium.
        intensities: (z, y, x) normalised image on the same grid, with blood at 1.
        shape: The regions of `probability`.

    Returns:
        The (z, y, x) refined probability.
    """
    neck, is_appendage = _locate_appendage(probability, shape)
    start = np.round(probability.to_index(neck + PATCH_OFFSET_MM) - np.divide(PATCH_SHAPE, 2)).astype(int)
    start = start.clip(0, np.subtract(intensities.shape, PATCH_SHAPE))
    box = tuple(map(slice, start, start + PATCH_SHAPE))
    refined = probability.values.copy()
    if not is_appendage[box].any():
        return refined
    predicted = special.expit(load_network("appendage")(intensities[box])[..., 0])
    distances, nearest = ndimage.distance_transform_edt(refined[box] <= 0.5, return_indices=True)
    is_nearest = is_appendage[box][tuple(nearest)]
    # A lobe that folds back over the body is nearer to the body, but is connected only to the appendage.
    is_free = is_nearest | (distances > _CLEARANCE_VOXELS)
    lobes = ndimage.binary_propagation(is_appendage[box], mask=is_free & (predicted > 0.5))
    is_refined = is_nearest | (is_free & ndimage.binary_dilation(lobes))
    refined[box][is_refined] = predicted[is_refined]
    return refined


def _locate_appendage(probability: Patch, shape: ClassifiedShape) -> tuple[np.ndarray, np.ndarray]:
    """Return the (3,) centre of the neck and a (z, y, x) mask of the appendage, or of the body where one belongs."""
    is_vein, is_appendage = shape.label_parts(probability)
    if APPENDAGE in shape.openings:
        return shape.openings[APPENDAGE].centre, is_appendage
    neck = get_expected_position(shape.occupancy, shape.pose, APPENDAGE)
    voxels = find_voxel_indices((probability.values > 0.5) & ~is_vein)
    is_appendage[tuple(voxels[compute_norms(probability.to_world(voxels) - neck) < _SEARCH_RADIUS_MM].T)] = True
    return neck, is_appendage
