"""Planar borders between the body and each region, from the region classifier's probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lashape.anatomy.parts import BODY, MIDDLE_VEIN, REGIONS
from lashape.anatomy.region_classifier import ClassifierInput, RegionPrediction
from lashape.geometry.mesh import normalize_vectors

# A region is present if this many voxels, about 40 mm³, exceed the detection probability.
_MIN_REGION_VOXELS = 12
_DETECTION_PROBABILITY = 0.35
# A region extends over the voxels that exceed this probability.
_SUPPORT_PROBABILITY = 0.05


@dataclass(frozen=True)
class RegionBorder:
    """The interface between a region and the body.

    Attributes:
        centre: (3,) in mm.
        normal: (3,) unit vector from the body into the region.
        area: In mm², projected along `normal`.
        confidence: Probability-weighted mean of the region's probability.
    """

    centre: np.ndarray
    normal: np.ndarray
    area: float
    confidence: float


def find_region_borders(prediction: RegionPrediction) -> dict[str, RegionBorder]:
    """Find the border of each region that is present in `prediction`, by its name in `REGIONS`."""
    if not len(prediction.voxels):
        return {}
    offset = prediction.voxels.min(0)
    voxels = prediction.voxels - offset
    probabilities = np.zeros((len(REGIONS), *(voxels.max(0) + 1)), np.float32)
    probabilities[:, voxels[:, 0], voxels[:, 1], voxels[:, 2]] = prediction.probabilities.T
    borders = {}
    for label, name in enumerate(REGIONS):
        voxel_probabilities = prediction.probabilities[:, label]
        if label == BODY or (voxel_probabilities > _DETECTION_PROBABILITY).sum() < _MIN_REGION_VOXELS:
            continue
        support = voxels[voxel_probabilities > _SUPPORT_PROBABILITY]
        start = np.maximum(support.min(0) - 1, 0)
        box = tuple(map(slice, start, support.max(0) + 2))
        body = probabilities[BODY][box]
        if name == MIDDLE_VEIN:  # It often opens partly into a neighbour's antrum.
            body = body + sum(probabilities[REGIONS.index(vein)][box] for vein in ("RSPV", "RIPV"))
        region = _select_attached_component(body, probabilities[label][box])
        if border := _compute_border(prediction.classifier_input, region, body, offset + start):
            borders[name] = border
    return borders


def _select_attached_component(body: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Keep the component of `region` with the most contact with `body`. Others are errors on neighbouring tips."""
    components = ndimage.label(region > _SUPPORT_PROBABILITY)[0]
    contact = (region * ndimage.maximum_filter(body, 3)) ** 2
    return region * (components == np.bincount(components.ravel(), contact.ravel())[1:].argmax() + 1)


def _compute_border(
    classifier_input: ClassifierInput, region: np.ndarray, body: np.ndarray, offset: np.ndarray
) -> RegionBorder | None:
    """Sum the voxel faces, each weighted by the probability of a transition from `body` to `region` across it."""
    face_indices = []
    face_vectors = []
    for axis, step in enumerate(np.eye(3)):
        region_slices = np.moveaxis(region, axis, 0)
        body_slices = np.moveaxis(body, axis, 0)
        flux = np.moveaxis(region_slices[1:] * body_slices[:-1] - region_slices[:-1] * body_slices[1:], 0, axis)
        face_indices.append(np.argwhere(flux != 0) + step / 2 + offset)
        face_vectors.append(flux[flux != 0][:, None] * (step[::-1] @ classifier_input.pose))
    area_vectors = np.vstack(face_vectors) * classifier_input.spacing**2
    normal = normalize_vectors(area_vectors.sum(0))
    weights = np.maximum(area_vectors @ normal, 0)
    if weights.sum() == 0:
        return None
    centre = np.average(classifier_input.to_world(np.vstack(face_indices)), axis=0, weights=weights)
    return RegionBorder(centre, normal, float(area_vectors.sum(0) @ normal), float(np.sum(region**2) / region.sum()))
