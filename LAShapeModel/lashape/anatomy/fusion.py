"""Separation of the appendage from a left vein that it touches, so that each can be sectioned on its own.

Where the ridge between them is not resolved, a plane through either one cuts both, and the two would be taken for a
single tube. The region classifier still tells them apart.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from lashape.anatomy.parts import APPENDAGE, REGIONS, VEINS_BY_SIDE
from lashape.anatomy.region_classifier import INPUT_SHAPE, RegionPrediction
from lashape.geometry.occupancy import OccupancyVolume

# Two predicted regions are fused if at least this many voxels of one, about 25 mm² of contact, adjoin the other.
_MIN_CONTACT_VOXELS = 10
# The classifier's probabilities are multiplied by this before they are subtracted, which opens a gap at the contact.
_PROBABILITY_GAIN = 1.5


def isolate_fused_regions(occupancy: OccupancyVolume, prediction: RegionPrediction) -> dict[str, OccupancyVolume]:
    """Return, for each region that `prediction` shows fused, `occupancy` without the regions that it touches."""
    appendage = _build_probability_volume(prediction, [APPENDAGE])
    is_near_appendage = ndimage.binary_dilation(appendage > 0.5)[tuple(prediction.voxels.T)]
    fused_veins = [
        vein
        for vein in VEINS_BY_SIDE["left"]
        if np.sum(prediction.probabilities[is_near_appendage, REGIONS.index(vein)] > 0.5) >= _MIN_CONTACT_VOXELS
    ]
    if not fused_veins:
        return {}
    without_veins = _subtract_probability(occupancy, prediction, _build_probability_volume(prediction, fused_veins))
    return dict.fromkeys(fused_veins, _subtract_probability(occupancy, prediction, appendage)) | {
        APPENDAGE: without_veins
    }


def _build_probability_volume(prediction: RegionPrediction, names: Sequence[str]) -> np.ndarray:
    probabilities = np.zeros(INPUT_SHAPE, np.float32)
    labels = [REGIONS.index(name) for name in names]
    probabilities[tuple(prediction.voxels.T)] = prediction.probabilities[:, labels].sum(1)
    return probabilities


def _subtract_probability(
    occupancy: OccupancyVolume, prediction: RegionPrediction, probabilities: np.ndarray
) -> OccupancyVolume:
    voxels = np.nonzero(occupancy.field > 0.01)
    indices = prediction.classifier_input.to_index(occupancy.to_world(np.column_stack(voxels)))
    field = occupancy.field.copy()
    field[voxels] *= np.maximum(1 - _PROBABILITY_GAIN * ndimage.map_coordinates(probabilities, indices.T, order=1), 0)
    return replace(occupancy, field=field)
