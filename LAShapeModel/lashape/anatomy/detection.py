"""Detection and naming of an atrium's openings."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from lashape.anatomy.cores import select_cores
from lashape.anatomy.detection_result import DetectedAnatomy
from lashape.anatomy.diagnostics import AMBIGUOUS_POSE, MIRRORED, NOT_AN_ATRIUM
from lashape.anatomy.ensemble import EnsembleBorder, run_ensemble
from lashape.anatomy.fusion import isolate_fused_regions
from lashape.anatomy.holes import clamp_to_hole, extrude_holes, find_hole_at, find_holes, is_valve_sized
from lashape.anatomy.middle_vein import ThinTube, find_thin_tube
from lashape.anatomy.openings import CAP_DEPTHS_MM, VALVE_RAY_LENGTH_MM, compute_border_section, estimate_valve_section
from lashape.anatomy.ostium_criterion import locate_ostium
from lashape.anatomy.parts import (
    ALL_VEINS,
    APPENDAGE,
    MIDDLE_VEIN,
    REGIONS,
    TUBULAR_REGIONS,
    VALVE,
    VEINS,
)
from lashape.anatomy.pose import PoseSearchResult, get_expected_position, search_pose
from lashape.anatomy.region_classifier import RegionPrediction
from lashape.anatomy.regions import RegionVolume
from lashape.anatomy.sections import Section, compute_sections
from lashape.diagnostics import Diagnostic
from lashape.errors import Doubt
from lashape.geometry.mesh import compute_norms
from lashape.geometry.occupancy import SURFACE_ISOVALUE, OccupancyVolume

# A region must be detected in more than this fraction of the passes. A middle vein is rare, so it needs more.
_MIN_DETECTION_RATE = 0.5
_MIN_MIDDLE_VEIN_DETECTION_RATE = 0.75
# A middle vein that is detected at this rate and then rejected is reported as an unnamed opening,
_MIN_SUSPECTED_DETECTION_RATE = 0.4
# unless it lies this near another ostium: the classifier can divide one thin vein between two classes.
_SAME_VEIN_MM = 5.0
# A thin tube between the right veins is a middle vein from this length, whatever the classifier predicts.
_MIN_UNSUPPORTED_TUBE_LENGTH_MM = 7.0
# A region is accepted if its opening has this diameter and blood continues this far beyond it.
_MIN_DIAMETER_MM = 3.0
_MIN_LENGTH_MM = 1.5
# An opening is uncertain if the ensemble's spread and the ostium criterion's standard deviation together exceed this,
_MAX_LEVEL_SD_MM = 3.5
# or if the classifier's confidence is below this,
_MIN_CONFIDENCE = 0.8
# or if the ostium criterion moves it further than this from the classifier's border,
_MAX_BORDER_DISTANCE_MM = 5.0
# or if it lies further than this from its expected position, relative to `OccupancyVolume.size`,
_MAX_RELATIVE_DISPLACEMENT = 0.5
# or if it is fused with the appendage within this distance of its ostium, so that no ridge separates them.
_PROXIMAL_FUSION_MM = 2.5
# Above this confidence, the classifier overrides the ostium criterion.
_HIGH_CONFIDENCE = 0.85
# A middle vein with this confidence may open this far distal to its neighbour's ostium, whose level is as uncertain.
_SHARED_ANTRUM_MM = 7.0
_MIN_ANTRUM_CONFIDENCE = 0.7
# A closed vein of at most the first length is a stump if two other veins reach the second.
_MAX_STUMP_LENGTH_MM = 5.5
_LONG_VEIN_MM = 8.0
# A stump is kept from this confidence. In training scans, what remains of a removed vein reaches 0.73.
_MIN_STUMP_CONFIDENCE = 0.8
_LENGTH_STEP_MM = 0.5
# Between two segmentations of a scan, an opening moves by about this constant over its diameter.
_DISPLACEMENT_TIMES_DIAMETER_MM2 = 22.0

# A mitral cap holds a few percent of the blood pool. A larger fraction than this beyond the valve is a ventricle.
_MAX_CAP_FRACTION = 0.2
# A hole within this distance beyond the predicted valve is the valve.
_MAX_VALVE_HOLE_DISTANCE_MM = 15.0
# Ray length for a valve section that does not close, relative to the radius of the predicted border.
_OPEN_VALVE_RAY_FACTOR = 1.4
# Masks do not show the annulus, and the valve moves by about this much between two segmentations of a scan.
_VALVE_REPEAT_ERROR_MM = 3.0
# The valve is uncertain above the first standard deviation. It is given the second if the classifier misses it.
_MAX_VALVE_UNCERTAINTY_MM = 10.0
_UNDETECTED_VALVE_UNCERTAINTY_MM = 15.0


@dataclass(frozen=True)
class _Candidate:
    """An opening under consideration, with the classifier's confidence in its region."""

    section: Section
    uncertainty_mm: float
    unsure: bool
    confidence: float = 1.0


def detect_anatomy(occupancy: OccupancyVolume, trust_shapes: bool = False) -> DetectedAnatomy:
    """Detect the openings of a left atrium in any pose.

    Args:
        occupancy: The blood pool.
        trust_shapes: Continue with a shape that fails a plausibility check. Its handedness is kept, and the failure
            becomes a warning.

    Raises:
        Doubt: The shape is mirrored, joined to a ventricle, or not an atrium with veins.
    """
    holes = find_holes(occupancy)
    valve_hole = holes[0] if holes and is_valve_sized(occupancy, holes[0]) else None
    extruded = extrude_holes(occupancy, [hole for hole in holes if hole is not valve_hole])
    pose_search = search_pose(extruded, valve_hole.centre if valve_hole else None)
    pose_diagnostics = _check_pose(pose_search, trust_shapes)
    has_ventricle = _check_ventricle(pose_search.best, trust_shapes)
    prediction, all_borders = run_ensemble(extruded, pose_search.best)
    borders = {name: border for name, border in all_borders.items() if _has_consensus(name, border)}
    pose = prediction.classifier_input.pose

    isolated = isolate_fused_regions(extruded, prediction)
    candidates = {}
    for name in TUBULAR_REGIONS:
        if name in borders and (candidate := _make_candidate(isolated.get(name, extruded), name, borders)):
            section = clamp_to_hole(occupancy, candidate.section, holes)
            displacement = compute_norms(section.centre - get_expected_position(extruded, pose, name)) / extruded.size
            is_displaced = displacement > _MAX_RELATIVE_DISPLACEMENT and not has_ventricle
            unsure = bool(candidate.unsure or is_displaced or (pose_diagnostics and name in ALL_VEINS))
            candidates[name] = replace(candidate, section=section, unsure=unsure)
    candidates = _remove_stumps(occupancy, _remove_branches(occupancy, candidates), holes)
    candidates = _rename_middle_vein(candidates)
    suspected_vein = _find_suspected_vein(all_borders.get(MIDDLE_VEIN), candidates)
    if MIDDLE_VEIN not in candidates and {"RSPV", "RIPV"} <= candidates.keys():
        tube = find_thin_tube(extruded, candidates["RSPV"].section, candidates["RIPV"].section)
        if tube and _is_middle_vein(tube, is_suspected=suspected_vein is not None):
            section = clamp_to_hole(occupancy, tube.section, holes)
            candidates[MIDDLE_VEIN] = _Candidate(section, _estimate_uncertainty(section, 0.0), unsure=True)
        elif tube:
            suspected_vein = tube.section.centre
    if (vein_count := sum(vein in candidates for vein in VEINS)) < 2 and not trust_shapes:
        raise Doubt(
            "anatomy.too_few_veins",
            "Fewer than two pulmonary veins were found on it (found: {vein_count}).",
            action="Segment the veins too, or use it as it is with {option.trust_shapes}.",
            vein_count=vein_count,
        )
    candidates[VALVE] = _make_valve_candidate(occupancy, pose, borders.get(VALVE), holes)

    openings = {name: candidate.section for name, candidate in candidates.items()}
    anatomy = DetectedAnatomy(
        openings,
        pose,
        unsure=frozenset(name for name, candidate in candidates.items() if candidate.unsure),
        cores=select_cores(occupancy, openings, prediction),
        uncertainty_mm={name: candidate.uncertainty_mm for name, candidate in candidates.items()},
        pose_diagnostics=pose_diagnostics,
        has_ventricle=has_ventricle,
        suspected_vein=suspected_vein,
    ).with_openings(occupancy, openings)
    return replace(anatomy, unsure=anatomy.unsure | _find_proximally_fused_veins(occupancy, anatomy))


def _has_consensus(name: str, ensemble: EnsembleBorder) -> bool:
    return ensemble.detection_rate > (_MIN_MIDDLE_VEIN_DETECTION_RATE if name == MIDDLE_VEIN else _MIN_DETECTION_RATE)


def _check_pose(pose_search: PoseSearchResult, trust_shapes: bool) -> tuple[Diagnostic, ...]:
    """Return the warnings about the pose. Without `trust_shapes`, raise `Doubt` for all but an ambiguous pose."""
    if pose_search.is_mirrored:
        if not trust_shapes:
            raise Doubt(
                MIRRORED.code,
                "It looks like a mirrored left atrium.",
                action="Check its axes and export it again, mirror it back with {option.reflect}, or use it as it is "
                "with {option.trust_shapes}.",
            )
        return (MIRRORED,)
    if not pose_search.best.is_upright:
        if not trust_shapes:
            raise Doubt(
                NOT_AN_ATRIUM.code,
                "It does not look like a left atrium with its veins.",
                action="Check that the segmentation is of the left atrium and includes the pulmonary veins, or use it "
                "as it is with {option.trust_shapes}.",
            )
        return (NOT_AN_ATRIUM,)
    return (AMBIGUOUS_POSE,) if pose_search.is_ambiguous else ()


def _check_ventricle(prediction: RegionPrediction, trust_shapes: bool) -> bool:
    """Return whether a ventricle is attached. Without `trust_shapes`, raise `Doubt` if one is."""
    if not prediction.is_upright or prediction.voxel_counts[VALVE] <= _MAX_CAP_FRACTION * len(prediction.voxels):
        return False
    if not trust_shapes:
        raise Doubt(
            "anatomy.ventricle_attached",
            "It seems to be joined to its ventricle: {fraction:.0%} of its volume lies beyond the mitral valve.",
            action="Segment the atrium alone, or cut the ventricle away at the valve with {option.trust_shapes}.",
            fraction=prediction.voxel_counts[VALVE] / len(prediction.voxels),
        )
    return True


def _make_candidate(occupancy: OccupancyVolume, name: str, borders: Mapping[str, EnsembleBorder]) -> _Candidate | None:
    """Section the tubular region `name` at its border among `borders`. Return None if the region is too small."""
    ensemble = borders[name]
    section = compute_border_section(occupancy, ensemble.border)
    is_too_short = occupancy(section.centre + _MIN_LENGTH_MM * section.normal) < SURFACE_ISOVALUE
    if section.diameter < _MIN_DIAMETER_MM or is_too_short:
        return None
    level_sd_mm = 0.0
    if name in VEINS:
        ostium, level_sd_mm = locate_ostium(occupancy, section)
        # The criterion can pass a bifurcation, where the section would hold a neighbouring vein or the appendage too.
        neighbours = [
            other.border.centre
            for other_name, other in borders.items()
            if other_name in (*VEINS, APPENDAGE) and other_name != name and other.border.confidence > _HIGH_CONFIDENCE
        ]
        if not ostium.covers(np.reshape(neighbours, (-1, 3))).any():
            section = ostium
    unsure = (
        np.hypot(level_sd_mm, ensemble.spread_mm) > _MAX_LEVEL_SD_MM
        or ensemble.detection_rate < 1
        or ensemble.border.confidence < _MIN_CONFIDENCE
        or compute_norms(section.centre - ensemble.border.centre) > _MAX_BORDER_DISTANCE_MM
        or not section.closed
    )
    return _Candidate(
        section, _estimate_uncertainty(section, ensemble.spread_mm), bool(unsure), ensemble.border.confidence
    )


def _estimate_uncertainty(section: Section, spread_mm: float) -> float:
    """Estimate the standard deviation in mm of the centre of `section`, given the ensemble's `spread_mm`."""
    return float(np.hypot(_DISPLACEMENT_TIMES_DIAMETER_MM2 / max(section.diameter, _MIN_DIAMETER_MM), spread_mm))


def _is_middle_vein(tube: ThinTube, is_suspected: bool) -> bool:
    """Return whether `tube` is named. A short one needs the classifier's support, since it may be a spike."""
    is_long = tube.length_mm >= _MIN_UNSUPPORTED_TUBE_LENGTH_MM
    return tube.section.closed and tube.section.diameter >= _MIN_DIAMETER_MM and (is_long or is_suspected)


def _remove_branches(occupancy: OccupancyVolume, candidates: dict[str, _Candidate]) -> dict[str, _Candidate]:
    """Remove each candidate that opens into another region instead of the body.

    That is common for a middle vein. For any other region it is unexpected, so the parent is marked as uncertain.
    """
    candidates = dict(candidates)
    for branch, parent in itertools.permutations(candidates, 2):
        if branch not in candidates or parent not in candidates:
            continue
        centre = candidates[branch].section.centre
        parent_section = candidates[parent].section
        height = parent_section.compute_heights(centre)
        radial_offset = parent_section.compute_radial_offsets(centre[None])[0]
        # Branches diverge by at most 1 mm per mm, which excludes most pairs before the region growing below.
        if height < 0 or radial_offset > height:
            continue
        if (
            branch == MIDDLE_VEIN
            and height < _SHARED_ANTRUM_MM
            and candidates[branch].confidence > _MIN_ANTRUM_CONFIDENCE
        ):
            continue
        if APPENDAGE in (branch, parent):
            # A vein beside the appendage is fused with it. Collinear with it, the two are one tube: the vein.
            if radial_offset < 0:
                del candidates[APPENDAGE]
                vein = parent if branch == APPENDAGE else branch
                candidates[vein] = replace(candidates[vein], unsure=True)
            continue
        other_sections = {name: candidate.section for name, candidate in candidates.items() if name != branch}
        regions = RegionVolume.from_openings(occupancy, other_sections)
        if regions.get_labels_at(centre[None])[0] != REGIONS.index(parent):
            continue
        del candidates[branch]
        if branch != MIDDLE_VEIN:
            candidates[parent] = replace(candidates[parent], unsure=True)
    return candidates


def _remove_stumps(
    occupancy: OccupancyVolume, candidates: dict[str, _Candidate], holes: list[Section]
) -> dict[str, _Candidate]:
    """Remove a short closed vein, such as a resection leaves, unless the other veins were clipped as short."""
    lengths_mm = {
        name: _measure_straight_length(occupancy, candidates[name].section)
        for name in VEINS
        if name in candidates and not find_hole_at(holes, candidates[name].section, _LONG_VEIN_MM)
    }
    if sum(length_mm >= _LONG_VEIN_MM for length_mm in lengths_mm.values()) < 2:
        return candidates
    candidates = dict(candidates)
    for name in [name for name, length_mm in lengths_mm.items() if length_mm <= _MAX_STUMP_LENGTH_MM]:
        if candidates[name].confidence < _MIN_STUMP_CONFIDENCE:
            del candidates[name]
        else:
            candidates[name] = replace(candidates[name], unsure=True)
    return candidates


def _rename_middle_vein(candidates: dict[str, _Candidate]) -> dict[str, _Candidate]:
    """Name a middle vein that is one of only two right veins after the missing one, and mark it as uncertain."""
    missing = [vein for vein in ("RSPV", "RIPV") if vein not in candidates]
    if MIDDLE_VEIN not in candidates or len(missing) != 1:
        return candidates
    others = {name: candidate for name, candidate in candidates.items() if name != MIDDLE_VEIN}
    return others | {missing[0]: replace(candidates[MIDDLE_VEIN], unsure=True)}


def _find_suspected_vein(middle_vein: EnsembleBorder | None, candidates: Mapping[str, _Candidate]) -> np.ndarray | None:
    """Return the (3,) position of a predicted `middle_vein` that is not among `candidates` under any name."""
    if middle_vein is None or middle_vein.detection_rate < _MIN_SUSPECTED_DETECTION_RATE or MIDDLE_VEIN in candidates:
        return None
    centre = middle_vein.border.centre
    is_named = any(compute_norms(own.section.centre - centre) < _SAME_VEIN_MM for own in candidates.values())
    return None if is_named else centre


def _measure_straight_length(occupancy: OccupancyVolume, section: Section) -> float:
    """Measure in mm how far blood continues along the normal of `section`, up to `_LONG_VEIN_MM`."""
    origins = np.vstack([section.centre, (section.ring + section.centre) / 2])
    distances = np.arange(0, _LONG_VEIN_MM, _LENGTH_STEP_MM)
    is_inside = np.cumprod(occupancy.sample_rays(origins, section.normal[None], distances) > SURFACE_ISOVALUE, axis=-1)
    return float(_LENGTH_STEP_MM * is_inside.sum(-1).max())


def _make_valve_candidate(
    occupancy: OccupancyVolume, pose: np.ndarray, ensemble: EnsembleBorder | None, holes: list[Section]
) -> _Candidate:
    if ensemble is None or occupancy(ensemble.border.centre) < SURFACE_ISOVALUE:
        return _Candidate(estimate_valve_section(occupancy, pose), _UNDETECTED_VALVE_UNCERTAINTY_MM, unsure=True)
    border = ensemble.border
    valve = compute_sections(occupancy, border.centre, border.normal, VALVE_RAY_LENGTH_MM)[0]
    spread_mm = ensemble.spread_mm
    if hole := find_hole_at(holes, valve, _MAX_VALVE_HOLE_DISTANCE_MM):
        # The annulus is saddle-shaped, so the plane is placed proximal to the whole rim.
        depth_mm = max(CAP_DEPTHS_MM[0], _MIN_LENGTH_MM - hole.compute_heights(hole.ring).min())
        valve = compute_sections(occupancy, hole.centre - depth_mm * hole.normal, hole.normal, VALVE_RAY_LENGTH_MM)[0]
    if not valve.closed:
        # The plane continues into the appendage or the ventricle, so the rays are limited to the border's size.
        ray_length_mm = _OPEN_VALVE_RAY_FACTOR * max(np.sqrt(border.area / np.pi), _MIN_DIAMETER_MM)
        valve = compute_sections(occupancy, border.centre, border.normal, ray_length_mm)[0]
        spread_mm = max(spread_mm, float(compute_norms(valve.centre - border.centre)))
    uncertainty_mm = float(np.hypot(_VALVE_REPEAT_ERROR_MM, spread_mm))
    return _Candidate(valve, uncertainty_mm, uncertainty_mm > _MAX_VALVE_UNCERTAINTY_MM)


def _find_proximally_fused_veins(occupancy: OccupancyVolume, anatomy: DetectedAnatomy) -> set[str]:
    if not anatomy.fused:
        return set()
    regions = RegionVolume.from_openings(occupancy, anatomy.openings, anatomy.cores)
    contacts = {vein: occupancy.to_world(regions.find_contact_voxels(vein, APPENDAGE)) for vein in anatomy.fused}
    return {
        vein
        for vein, points in contacts.items()
        if (anatomy.openings[vein].compute_heights(points) < _PROXIMAL_FUSION_MM).any()
    }
