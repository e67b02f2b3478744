"""Accuracy of the fibrosis maps and gaps: python -m benchmarks.maps_accuracy [PART ...]

The parts are phantom, gaps, robustness, scans, carma and masks. Where estimators are compared, "maximum" is the
published ray maximum.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import stats
from scipy.spatial import cKDTree

import lashape
from benchmarks.cohorts import get_data_directory, load_cases
from benchmarks.harness import list_held_out_cases, run_parts
from benchmarks.scar_phantom import add_rician_noise, make_ring_predicate, paint_phantom
from benchmarks.segmentation_accuracy import segment_from_seed
from lashape.ablation.lines import LOOP_SIDES, plan_lines
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.detection import detect_anatomy
from lashape.defaults import IIR_THRESHOLD
from lashape.errors import InputError
from lashape.geometry.image_grid import get_image_grid
from lashape.geometry.mesh import normalize_vectors
from lashape.geometry.occupancy import OccupancyVolume
from lashape.io.images import read_image
from lashape.io.shapes import read_shape
from lashape.maps.burden import IIR, Thresholds, find_gaps, get_body_mask
from lashape.maps.fibrosis import MapSettings, add_intensity_ratio
from lashape.maps.fibrosis_methods import FibrosisMethod
from lashape.maps.intensity_volume import IntensityVolume

_COMPARED_METHODS = (FibrosisMethod.MAXIMUM, FibrosisMethod.CORRECTED)
_KHURRAM_THRESHOLD = 0.97
_DENSE_SCAR_THRESHOLD = 1.32
_PAINTED_GAP_MM = 20.0
# The perturbations: a coil's gradient, noise within the cohort's own range, and a breath-hold's error.
_SHADING_PER_100_MM = 1.8
_NOISE_FRACTION = 0.12
_SMALL_SHIFT_MM = 2.5
# A shift that must be refused.
_LARGE_SHIFT_MM = 6.0
# CARMA's wall is a shell of voxels. Each belongs to its nearest vertex, if that is within this distance.
_SHELL_DISTANCE_MM = 4.0


def phantom(scratch: Path) -> None:
    """Scars and an aorta, painted round each held-out mask."""
    results = defaultdict(list)
    for seed, case in enumerate(list_held_out_cases("lge")):
        atrium, occupancy = _read_atrium(case.get_path("masks"))
        scarred, healthy = (
            paint_phantom(atrium, occupancy, np.random.default_rng(seed), scars=count) for count in (3, 0)
        )
        body_mask = get_body_mask(atrium)
        for method in _COMPARED_METHODS:
            is_detected = _measure(atrium, scarred.image, occupancy, method).values[IIR] > IIR_THRESHOLD
            is_above_khurram = _measure(atrium, healthy.image, occupancy, method).values[IIR] > _KHURRAM_THRESHOLD
            for name, mask, region_mask in (
                ("painted scar found", is_detected, body_mask & scarred.scarred),
                ("healthy wall called scar", is_detected, body_mask & ~scarred.scarred),
                ("the same against the aorta", is_detected, body_mask & ~scarred.scarred & scarred.against_aorta),
                (f"healthy phantom above {_KHURRAM_THRESHOLD}", is_above_khurram, body_mask),
            ):
                results[f"{method}: {name}, %"].append(_compute_area_percent(atrium, mask, region_mask))
    _print_summaries(results)


def gaps(scratch: Path) -> None:
    """Rings of scar painted in a phantom along each held-out mask's loops: one closed, and one with a gap."""
    results = defaultdict(list)
    for seed, case in enumerate(list_held_out_cases("lge")):
        atrium, occupancy = _read_atrium(case.get_path("masks"))
        rng = np.random.default_rng(seed)
        open_side = ("left", "right")[seed % 2]
        lines = plan_lines(atrium, lines=[])
        rings = [
            make_ring_predicate(lines[name].points, _PAINTED_GAP_MM * (side == open_side), rng.uniform())
            for name, side in LOOP_SIDES.items()
        ]
        image = paint_phantom(
            atrium, occupancy, rng, scars=lambda points, rings=rings: rings[0](points) | rings[1](points)
        ).image
        for side, encirclement in find_gaps(_measure(atrium, image, occupancy), Thresholds()).items():
            name = f"{_PAINTED_GAP_MM:g} mm gap" if side == open_side else "closed ring"
            results[f"{name}, measured mm"].append(np.nan if encirclement is None else encirclement.gap_length_mm)
    for name, lengths in results.items():
        print(name, np.round(lengths, 1))
    _print_summaries(results)


def robustness(scratch: Path) -> None:
    """The change of each held-out scan's burden under shading, noise and a shift, in random directions."""
    results = defaultdict(list)
    for seed, case in enumerate(list_held_out_cases("lge")):
        atrium, occupancy = _read_atrium(case.get_path("masks"))
        image = sitk.Cast(read_image(case.get_path("images")), sitk.sitkFloat32)
        rng = np.random.default_rng(seed)
        voxels = sitk.GetArrayFromImage(image)
        blood_mean = np.nanmean(IntensityVolume.crop_around(image, atrium.wall).sample(occupancy.interior_points))
        slopes = normalize_vectors(rng.normal(size=3)) * image.GetSpacing()[::-1]
        distances_mm = sum(
            slope * index for slope, index in zip(slopes, np.indices(voxels.shape, sparse=True), strict=True)
        )
        perturbed = {
            "shading": _replace_voxels(image, voxels * _SHADING_PER_100_MM ** (distances_mm / 100)),
            "noise": _replace_voxels(image, add_rician_noise(voxels, _NOISE_FRACTION * blood_mean, rng)),
            "shift": _translate(image, _SMALL_SHIFT_MM * normalize_vectors(rng.normal(size=3))),
        }
        for method in _COMPARED_METHODS:
            burden = _compute_burden(_measure(atrium, image, occupancy, method))
            for name, other_image in perturbed.items():
                change = _compute_burden(_measure(atrium, other_image, occupancy, method)) - burden
                results[f"{method}: absolute change under {name}, points"].append(abs(change))
    _print_summaries(results)


def scans(scratch: Path) -> None:
    """The checks' outcomes on every scan and on wrong scans, and the burden's correlation with noise."""
    cases = load_cases()
    lge_cases = [case for case in cases if case.cohort == "lge"]
    rng = np.random.default_rng(0)
    outcomes = defaultdict(Counter)
    noise_and_burden = defaultdict(list)
    for case in cases:
        atrium, occupancy = _read_atrium(case.get_path("masks"))
        image = read_image(case.get_path("images"))
        trials = [("own scan", image, FibrosisMethod.CORRECTED)]
        if case.cohort == "lge":
            other = rng.choice([candidate for candidate in lge_cases if candidate.patient != case.patient])
            offset = occupancy.centroid - read_shape(other.get_path("masks")).centroid
            shift = _LARGE_SHIFT_MM * normalize_vectors(rng.normal(size=3))
            trials += [
                ("own scan", image, FibrosisMethod.MAXIMUM),
                ("shifted scan", _translate(image, shift), FibrosisMethod.CORRECTED),
                ("another patient's scan", _translate(read_image(other.get_path("images")), offset), trials[0][2]),
            ]
        for name, trial_image, method in trials:
            counter = outcomes[case.cohort, name, method, "held out" if case.is_held_out else "training"]
            counter["scans"] += 1
            try:
                measured = _measure(atrium, trial_image, occupancy, method)
            except InputError as error:
                counter[f"refused as {error.code}"] += 1
                continue
            counter.update(item.code for item in measured.diagnostics if item.topic == "fibrosis")
            if (case.cohort, name) == ("lge", "own scan"):
                noise_and_burden[method].append((1 / measured.map_provenance[IIR]["snr"], _compute_burden(measured)))
    for key, counter in sorted(outcomes.items()):
        print(", ".join(key), dict(counter))
    for method, rows in noise_and_burden.items():
        noise, burdens = np.transpose(rows)
        print(
            f"{method}: mean burden {burdens.mean():.1f}%, r with blood noise {np.corrcoef(noise, burdens)[0, 1]:.2f}"
        )


def carma(scratch: Path) -> None:
    """Agreement with the scar that CARMA's algorithm found in one real scan."""
    directory = get_data_directory() / "other"
    atrium, occupancy = _read_atrium(directory / "cut_off_mask.nrrd")
    image = read_image(directory / "cut_off_image.nrrd")
    wall_counts, scar_counts = (
        _count_voxels_per_vertex(atrium, directory / f"cut_off_{name}.nrrd") for name in ("wall", "auto_scar")
    )
    is_reference = scar_counts > 0
    for method in _COMPARED_METHODS:
        ratios = _measure(atrium, image, occupancy, method).values[IIR]
        is_compared = get_body_mask(atrium) & np.isfinite(ratios) & (wall_counts > 0)
        positives, negatives = ratios[is_compared & is_reference], ratios[is_compared & ~is_reference]
        auc = stats.mannwhitneyu(positives, negatives).statistic / len(positives) / len(negatives)
        reference_percent = _compute_area_percent(atrium, is_reference, is_compared)
        volume_percent = 100 * scar_counts[is_compared].sum() / wall_counts[is_compared].sum()
        print(f"{method}: AUC {auc:.2f}; CARMA marks {volume_percent:.1f}% by volume, {reference_percent:.1f}% by area")
        for threshold in (IIR_THRESHOLD, _DENSE_SCAR_THRESHOLD):
            burden = _compute_area_percent(atrium, ratios > threshold, is_compared)
            overlap = _compute_area_percent(atrium, (ratios > threshold) & is_reference, is_compared)
            print(
                f"  IIR above {threshold}: burden {burden:.1f}%, Dice {2 * overlap / (burden + reference_percent):.2f}"
            )


def masks(scratch: Path) -> None:
    """Each held-out scan with the expert's mask and with ours from a seed, both fitted with the atlas."""
    results = defaultdict(list)
    for case in list_held_out_cases():
        image = case.get_path("images") if case.cohort == "lge" else None
        our_mask = segment_from_seed(case)
        expert, ours = (lashape.fit(mask, image=image) for mask in (case.get_path("masks"), our_mask))
        nearest = cKDTree(ours.atrium.wall.points).query(expert.atrium.wall.points)[1]
        is_same = ours.maps["wall_segment"][nearest] == expert.maps["wall_segment"]
        results["body that keeps its segment, %"].append(
            _compute_area_percent(expert.atrium, is_same, get_body_mask(expert.atrium))
        )
        if image:
            expert_burden, our_burden = (_compute_burden(fit.correspondence.subject) for fit in (expert, ours))
            results["burden with the expert's mask, %"].append(expert_burden)
            results["ours minus that, points"].append(our_burden - expert_burden)
            continue
        try:
            lashape.read_atrium(our_mask, image=case.get_path("images"))
            print(f"{case.name}: the bSSFP scan was accepted with our mask")
        except InputError as error:
            print(f"{case.name}: the bSSFP scan was refused with our mask as {error.code}")
    _print_summaries(results)


def _read_atrium(mask_path: Path) -> tuple[Atrium, OccupancyVolume]:
    occupancy = read_shape(mask_path)
    return Atrium.from_anatomy(occupancy, detect_anatomy(occupancy, True)), occupancy


def _measure(
    atrium: Atrium, image: sitk.Image, occupancy: OccupancyVolume, method: FibrosisMethod = FibrosisMethod.CORRECTED
) -> Atrium:
    return add_intensity_ratio(atrium, image, occupancy, MapSettings(fibrosis_method=method))


def _compute_burden(atrium: Atrium) -> float:
    ratios = atrium.values[IIR]
    return _compute_area_percent(atrium, ratios > IIR_THRESHOLD, get_body_mask(atrium) & np.isfinite(ratios))


def _compute_area_percent(atrium: Atrium, mask: np.ndarray, region_mask: np.ndarray) -> float:
    """Return the percentage of the area of `region_mask` that lies in `mask`; NaN if the region is empty."""
    if not region_mask.any():
        return np.nan
    return float(100 * np.average(mask[region_mask], weights=atrium.wall.point_areas[region_mask]))


def _count_voxels_per_vertex(atrium: Atrium, mask_path: Path) -> np.ndarray:
    mask = read_image(mask_path)
    origin, axes = get_image_grid(mask)
    voxel_centres = origin + np.argwhere(sitk.GetArrayFromImage(mask).T) @ axes.T
    distances, nearest = cKDTree(atrium.wall.points).query(voxel_centres)
    return np.bincount(nearest[distances < _SHELL_DISTANCE_MM], minlength=len(atrium.regions))


def _translate(image: sitk.Image, shift_mm: np.ndarray) -> sitk.Image:
    translated = sitk.Image(image)
    translated.SetOrigin((image.GetOrigin() + shift_mm).tolist())
    return translated


def _replace_voxels(image: sitk.Image, voxels: np.ndarray) -> sitk.Image:
    result = sitk.GetImageFromArray(voxels)
    result.CopyInformation(image)
    return result


def _print_summaries(results: dict[str, Sequence[float]]) -> None:
    for name, values in results.items():
        print(
            f"{name}: mean {np.nanmean(values):.2f}, SD {np.nanstd(values, ddof=1):.2f}, "
            f"from {np.nanmin(values):.2f} to {np.nanmax(values):.2f}"
        )


if __name__ == "__main__":
    run_parts(phantom, gaps, robustness, scans, carma, masks)
