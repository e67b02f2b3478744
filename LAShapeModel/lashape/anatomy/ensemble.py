"""Test-time augmentation of the region classifier, and the consensus of its predicted borders."""

from dataclasses import dataclass

import numpy as np

from lashape.anatomy.borders import RegionBorder, find_region_borders
from lashape.anatomy.parts import APPENDAGE, VALVE, VEINS
from lashape.anatomy.pose import estimate_pose
from lashape.anatomy.region_classifier import ClassifierInput, RegionPrediction
from lashape.geometry.mesh import compute_norms, normalize_vectors
from lashape.geometry.occupancy import OccupancyVolume

# Translation of each pass in voxels. The passes after `_MIN_PASS_COUNT` run only if the first ones disagree.
_SHIFTS_VOXELS = (0.0, 1.0, -2.5, 4.0, -5.0)
_MIN_PASS_COUNT = 2
# Two passes agree on a border within the first distance. Beyond the second, a border is an outlier.
_AGREEMENT_MM = 3.5
_OUTLIER_MM = 10.0
# The pose search's prediction replaces the second pass if both show typical anatomy with this confidence, this closely.
_MIN_TYPICAL_CONFIDENCE = 0.8
_CLOSE_AGREEMENT_MM = 2.0


@dataclass(frozen=True)
class EnsembleBorder:
    """A region's border over several passes.

    Attributes:
        border: Mean over the passes that detected it.
        detection_rate: Fraction of the passes that detected it.
        spread_mm: Largest distance of one pass's centre from the mean.
    """

    border: RegionBorder
    detection_rate: float
    spread_mm: float


def run_ensemble(
    occupancy: OccupancyVolume, initial_prediction: RegionPrediction
) -> tuple[RegionPrediction, dict[str, EnsembleBorder]]:
    """Classify `occupancy` several times, refining the pose of `initial_prediction` from the borders found so far.

    Returns:
        The last prediction, and the consensus border of each region that any pass detected, by name.
    """
    prediction = initial_prediction
    initial_borders = find_region_borders(initial_prediction)
    latest_borders = dict(initial_borders)
    passes = []
    for shift_voxels in _SHIFTS_VOXELS:
        centres = {name: border.centre for name, border in latest_borders.items()}
        pose = estimate_pose(occupancy, centres, prediction.classifier_input.pose)
        prediction = RegionPrediction.from_input(ClassifierInput.from_volume(occupancy, pose, shift_voxels))
        passes.append(find_region_borders(prediction))
        latest_borders |= passes[-1]
        if len(passes) == 1 and _is_typical(initial_borders) and _is_typical(passes[0]):
            if _are_passes_consistent([initial_borders, *passes], latest_borders, _CLOSE_AGREEMENT_MM):
                passes.append(initial_borders)
                break
        elif len(passes) == _MIN_PASS_COUNT and _are_passes_consistent(passes, latest_borders, _AGREEMENT_MM):
            break
    consensus = {}
    for name in latest_borders:
        if ensemble := _average_borders([borders[name] for borders in passes if name in borders], len(passes)):
            consensus[name] = ensemble
    return prediction, consensus


def _is_typical(borders: dict[str, RegionBorder]) -> bool:
    has_typical_regions = borders.keys() == {*VEINS, APPENDAGE, VALVE}
    return has_typical_regions and all(borders[vein].confidence > _MIN_TYPICAL_CONFIDENCE for vein in VEINS)


def _are_passes_consistent(
    passes: list[dict[str, RegionBorder]], latest_borders: dict[str, RegionBorder], tolerance_mm: float
) -> bool:
    return all(
        name in borders and compute_norms(borders[name].centre - latest.centre) < tolerance_mm
        for borders in passes
        for name, latest in latest_borders.items()
    )


def _average_borders(borders: list[RegionBorder], pass_count: int) -> EnsembleBorder | None:
    """Average the `borders` that lie near their medoid."""
    if not borders:
        return None
    medoid = min(borders, key=lambda border: sum(compute_norms(border.centre - other.centre) for other in borders))
    inliers = [border for border in borders if compute_norms(border.centre - medoid.centre) < _OUTLIER_MM]
    centres = np.array([border.centre for border in inliers])
    mean = RegionBorder(
        centres.mean(0),
        normalize_vectors(np.sum([border.normal for border in inliers], 0)),
        float(np.mean([border.area for border in inliers])),
        float(np.mean([border.confidence for border in inliers])),
    )
    return EnsembleBorder(mean, len(inliers) / pass_count, float(compute_norms(centres - mean.centre).max()))
