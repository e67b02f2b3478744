"""Segmentation of the left atrium in an image, with or without a seed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lashape.anatomy.parts import APPENDAGE
from lashape.errors import Doubt, InputError
from lashape.geometry.coordinate_systems import flip_ras_lps
from lashape.geometry.mesh import compute_norms
from lashape.geometry.occupancy import find_voxel_indices
from lashape.runtime.progress import ProgressCallback, ignore_progress
from lashape.segmentation.appendage import refine_appendage
from lashape.segmentation.correction import add_region, remove_region
from lashape.segmentation.field_of_view import extend_to_image_boundary
from lashape.segmentation.inference import PASS_COUNT, Prediction, predict_atrium
from lashape.segmentation.intensity import IntensityScale
from lashape.segmentation.localisation import Localisation, is_substantial, locate_atrium
from lashape.segmentation.parts import ClassifiedShape
from lashape.segmentation.patch import Patch, resample_to_mask
from lashape.segmentation.plausibility import check_plausibility
from lashape.segmentation.postprocessing import keep_one_component, separate_appendage_from_veins
from lashape.segmentation.seed_detection import generate_seed_candidates
from lashape.segmentation.vein_extension import extend_parts

_NO_POINTS = np.empty((0, 3))
# A seed may lie this far outside the result, since a click near the surface can fall on either side of it.
_SEED_TOLERANCE_MM = 3.0
# The search skips a localisation whose centroid is this close to that of one it has rejected.
_DUPLICATE_DISTANCE_MM = 5.0
_PLACE_SEED = "Place the seed in the middle of the left atrium."


@dataclass(frozen=True, eq=False)
class AtriumSegmentation:
    """A mask and the evidence for its uncertainty.

    Attributes:
        mask: 0 and 1 on the grid of the input image.
        probability: float32 mean probability over the augmented passes, before any clean-up or correction, on the
            segmenter's grid.
        probability_sd: Its standard deviation over the passes, on the same grid.
        agreement: The lowest Dice between two passes.
    """

    mask: sitk.Image
    probability: sitk.Image
    probability_sd: sitk.Image
    agreement: float


@dataclass(frozen=True, eq=False)
class _CleanedPrediction:
    """A prediction, its `shape`, and its `probability` after clean-up: one component, extended and cut."""

    prediction: Prediction
    shape: ClassifiedShape
    probability: Patch


def segment_atrium(
    image: sitk.Image,
    seed: np.ndarray | None = None,
    inside: np.ndarray = _NO_POINTS,
    outside: np.ndarray = _NO_POINTS,
    trust_shapes: bool = False,
    *,
    crop: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> AtriumSegmentation:
    """Segment the left atrium, with its appendage and proximal veins, in a bright-blood MRI or a contrast CT.

    Args:
        image: A scalar volume whose header gives the patient's axes. Its values may have any scale and offset.
        seed: (3,) a point in the atrium's blood, in LPS mm. Without one, the whole image is searched.
        inside: (N, 3) LPS points to add to the result, with the blood that connects them to it.
        outside: (N, 3) LPS points to remove from it.
        trust_shapes: Keep a result that fails the plausibility checks. A search accepts only plausible results.
        crop: Return only the part of the grid around the atrium, which is much faster for a large CT.
        progress: Called before each forward pass. It cancels the segmentation by raising `Cancelled`.

    Returns:
        The mask and the probability maps.

    Raises:
        InputError: No atrium was found, the image is a CT without contrast, or a point is invalid.
        Doubt: The result does not look like a left atrium, or does not contain the seed.
    """
    _validate_arguments(image, seed, np.vstack([inside, outside]))
    pass_count = 0

    def before_pass() -> None:
        nonlocal pass_count
        progress("Segmenting", pass_count, max(1 + PASS_COUNT, pass_count + 1))
        pass_count += 1

    candidate = _search(image, before_pass) if seed is None else _segment_from_seed(image, seed, before_pass)
    prediction = candidate.prediction
    probability = _apply_corrections(candidate, inside, outside)
    # The search has checked its candidate, but corrections can repair a shape or spoil it.
    is_corrected = probability is not candidate.probability
    if not trust_shapes and (seed is not None or is_corrected):
        shape = ClassifiedShape(probability) if is_corrected else candidate.shape
        if diagnostic := check_plausibility(shape, prediction.agreement):
            raise Doubt.from_diagnostic(diagnostic)
    if seed is not None and not trust_shapes:
        _check_contains_seed(candidate.probability, seed)
    progress("Segmenting", pass_count, pass_count)
    return AtriumSegmentation(
        resample_to_mask(probability, image, crop),
        probability.with_values(prediction.probability).to_image(),
        probability.with_values(prediction.probability_sd).to_image(),
        prediction.agreement,
    )


def _segment_from_seed(image: sitk.Image, seed: np.ndarray, before_pass: Callable[[], None]) -> _CleanedPrediction:
    before_pass()
    localisation = locate_atrium(image, seed)
    if localisation is None:
        raise InputError(
            "segmentation.seed_not_in_blood",
            "The seed ({seed:.1f}) is not in the blood: the image is dark there.",
            action=_PLACE_SEED,
            seed=seed,
        )
    if localisation.scale.is_unenhanced_ct:
        raise _make_no_contrast_error(localisation.scale)
    candidate = _predict_candidate(image, localisation, before_pass)
    if candidate is None:
        raise InputError(
            "segmentation.no_atrium_at_seed",
            "No left atrium was found around the seed ({seed:.1f}).",
            action=_PLACE_SEED + " Check that the image's axes are the patient's.",
            seed=seed,
        )
    return candidate


def _search(image: sitk.Image, before_pass: Callable[[], None]) -> _CleanedPrediction:
    """Try each seed candidate, and return the first result that passes every plausibility check."""
    rejected: list[Localisation] = []
    for seed in generate_seed_candidates(image):
        before_pass()
        localisation = locate_atrium(image, seed)
        if localisation is None or not is_substantial(localisation.mask):
            continue
        centroid = localisation.points.mean(0)
        if any(np.linalg.norm(centroid - other.points.mean(0)) < _DUPLICATE_DISTANCE_MM for other in rejected):
            continue
        if not localisation.scale.is_unenhanced_ct:
            candidate = _predict_candidate(image, localisation, before_pass)
            if candidate and not check_plausibility(candidate.shape, candidate.prediction.agreement):
                return candidate
        rejected.append(localisation)
    if rejected and (largest := max(rejected, key=lambda own: len(own.points))).scale.is_unenhanced_ct:
        raise _make_no_contrast_error(largest.scale)
    raise InputError(
        "segmentation.no_atrium",
        "No left atrium was found in the image.",
        action="If it shows one, check that its axes are the patient's, and give a seed in the middle of the atrium.",
    )


def _predict_candidate(
    image: sitk.Image, localisation: Localisation, before_pass: Callable[[], None]
) -> _CleanedPrediction | None:
    """Segment a located atrium and clean up the result. Return None if the network finds too little."""
    if not is_substantial(localisation.mask):
        return None
    prediction = predict_atrium(image, localisation, before_pass)
    grid = prediction.intensities
    if not is_substantial(grid.with_values(prediction.probability > 0.5)):
        return None
    probability = grid.with_values(keep_one_component(prediction.probability))
    shape = ClassifiedShape(probability)
    probability = grid.with_values(refine_appendage(probability, grid.values, shape))
    if APPENDAGE not in shape.openings:  # The refinement may have found one.
        shape = ClassifiedShape(probability)
    probability = grid.with_values(extend_parts(probability, grid.values, localisation.scale, shape.openings))
    separated = separate_appendage_from_veins(probability.values, *shape.label_parts(probability))
    extended = extend_to_image_boundary(grid.with_values(separated), grid.values, image)
    return _CleanedPrediction(prediction, shape, grid.with_values(keep_one_component(extended)))


def _apply_corrections(candidate: _CleanedPrediction, inside: np.ndarray, outside: np.ndarray) -> Patch:
    probability = candidate.probability
    if len(inside) + len(outside) == 0:
        return probability
    for point in inside:
        probability = add_region(probability, candidate.prediction.intensities.values, point)
    for point in outside:
        probability = remove_region(probability, point)
    if not is_substantial(probability.with_values(probability.values > 0.5)):
        raise InputError(
            "segmentation.outside_points_remove_atrium",
            "The {point_count} outside points leave nothing of the atrium.",
            action="Remove some of them.",
            point_count=len(outside),
        )
    return probability.with_values(keep_one_component(probability.values))


def _check_contains_seed(probability: Patch, seed: np.ndarray) -> None:
    distance_mm = compute_norms(probability.to_world(find_voxel_indices(probability.values > 0.5)) - seed).min()
    if distance_mm > _SEED_TOLERANCE_MM:
        raise Doubt(
            "segmentation.seed_outside_atrium",
            "The seed ({seed:.1f}) is not in the left atrium: it lies {distance_mm:.0f} mm outside it, in another "
            "chamber, a vessel or the wall.",
            action=_PLACE_SEED,
            seed=seed,
            distance_mm=distance_mm,
        )


def _make_no_contrast_error(scale: IntensityScale) -> InputError:
    return InputError(
        "segmentation.ct_without_contrast",
        "The image is a CT without contrast in the left atrium: the blood has about {blood_hu:.0f} HU, and cannot be "
        "told from the wall.",
        action="Use a contrast-enhanced series. If this is one, place the seed in the middle of the left atrium.",
        blood_hu=round(scale.blood_hu or 0, -1),
    )


def _validate_arguments(image: sitk.Image, seed: np.ndarray | None, correction_points: np.ndarray) -> None:
    if (component_count := image.GetNumberOfComponentsPerPixel()) > 1:
        raise InputError(
            "segmentation.vector_image",
            "This is a colour or vector image, with {component_count} components per voxel.",
            action="Give one scalar MRI or CT volume.",
            component_count=component_count,
        )
    if not np.isfinite(correction_points).all():
        raise InputError(
            "segmentation.invalid_point",
            "Each point of {option.inside} and {option.outside} must be three finite numbers, in LPS mm.",
        )
    if seed is None:
        return
    if seed.shape != (3,) or not np.isfinite(seed).all():
        raise InputError(
            "segmentation.invalid_seed", "The seed must be three numbers, in LPS mm, but is ({seed}).", seed=seed
        )
    if not _is_inside_image(image, seed):
        is_ras = _is_inside_image(image, flip_ras_lps(seed))
        raise InputError(
            "segmentation.seed_outside_image",
            "The seed ({seed:.1f}) is outside the image.",
            action="It would be inside if it were RAS: negate x and y." if is_ras else "Give it in LPS mm.",
            seed=seed.astype(float),
        )


def _is_inside_image(image: sitk.Image, point: np.ndarray) -> bool:
    index = np.array(image.TransformPhysicalPointToContinuousIndex(point.tolist()))
    return bool(((index >= -0.5) & (index <= np.array(image.GetSize()) - 0.5)).all())
