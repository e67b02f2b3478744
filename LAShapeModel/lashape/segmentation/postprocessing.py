"""Topological clean-up of a predicted probability map. All arrays are (z, y, x) on the segmenter's grid."""

import numpy as np
from scipy import ndimage

from lashape.geometry.occupancy import compute_bounding_box, find_largest_component

# Probabilities are kept this far from 0.5 on their own side of it, so that interpolation cannot flip them.
_THRESHOLD_MARGIN = 0.01
_NEIGHBOURHOOD = (3, 3, 3)
# A cut continues into the body by two voxels, along the vein's surface.
_SEAM_EXTENSION_SIZE = (5, 5, 5)


def separate_appendage_from_veins(probability: np.ndarray, is_vein: np.ndarray, is_appendage: np.ndarray) -> np.ndarray:
    """Clear the voxels in which the appendage touches a vein, since their lumens never communicate.

    Args:
        probability: Probability of atrium.
        is_vein: Where the predicted part is a vein.
        is_appendage: Where the predicted part is the appendage.

    Returns:
        `probability` with a gap of two voxels at each contact. An island of one label inside the other part is a
        labelling error, and is left alone.
    """
    atrium = probability > 0.5
    if not (atrium & is_appendage).any():
        return probability
    box = compute_bounding_box(atrium, margin=1)
    atrium, is_vein, is_appendage = atrium[box], is_vein[box], is_appendage[box]
    body = find_largest_component(atrium & ~is_vein & ~is_appendage)
    veins, appendage = (find_largest_component(body | (atrium & part)) & ~body for part in (is_vein, is_appendage))
    near_veins, near_appendage = (ndimage.maximum_filter(part, _NEIGHBOURHOOD) for part in (veins, appendage))
    seam = near_veins & near_appendage & atrium & ~body
    # The base of the appendage is labelled as body, and can touch the vein just below the seam.
    seam |= ndimage.maximum_filter(seam, _SEAM_EXTENSION_SIZE) & near_veins & body
    separated = probability.copy()
    separated[box][seam] = 0
    return separated


def keep_one_component(probability: np.ndarray) -> np.ndarray:
    """Return `probability` with only its largest component above 0.5, and that component's cavities filled."""
    box = compute_bounding_box(probability > 0.5)
    largest = find_largest_component(probability[box] > 0.5)
    filled = ~find_largest_component(~np.pad(largest, 1))[1:-1, 1:-1, 1:-1]
    result = np.minimum(probability, 0.5 - _THRESHOLD_MARGIN, dtype=np.float32)
    result[box][filled] = np.maximum(probability[box][filled], 0.5 + _THRESHOLD_MARGIN)
    return result
