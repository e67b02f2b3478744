"""Validation of a user's landmarks against the shape and the detected anatomy."""

import itertools
from collections.abc import Mapping

import numpy as np

from lashape.anatomy.detection_result import DetectedAnatomy
from lashape.anatomy.landmark_sections import SAME_OPENING_MM, require_opening_at
from lashape.anatomy.ostia import Ostia
from lashape.anatomy.parts import REGIONS, TUBULAR_REGIONS, VALVE, VEINS, VEINS_BY_SIDE
from lashape.anatomy.pose import estimate_pose, get_expected_position
from lashape.anatomy.regions import RegionVolume
from lashape.errors import Doubt, InputError
from lashape.geometry.coordinate_systems import flip_ras_lps
from lashape.geometry.mesh import compute_norms
from lashape.geometry.occupancy import SURFACE_ISOVALUE, OccupancyVolume

type _Positions = Mapping[str, np.ndarray]

# A landmark may lie this far outside the surface, since it may come from another segmentation of the scan.
MAX_OUTSIDE_DISTANCE_MM = 6.0
# Two openings are at least the sum of their radii apart, and the thinnest veins have a radius of 2.5 mm.
_MIN_SEPARATION_MM = 5.0
# A landmark further than this from the detected opening of the same name contradicts it.
_MAX_DETECTION_DISTANCE_MM = 30.0
# Largest distance of an opening from its expected position, relative to `OccupancyVolume.size`: 32 mm at 100 mL.
_MAX_RELATIVE_DISPLACEMENT = 0.7


def validate_landmarks(
    occupancy: OccupancyVolume, anatomy: DetectedAnatomy, ostia: Ostia, trust_shapes: bool = False
) -> None:
    """Reject landmarks that are impossible or implausible.

    Args:
        occupancy: The blood pool.
        anatomy: The anatomy detected on it.
        ostia: The landmarks.
        trust_shapes: Skip the plausibility checks.

    Raises:
        InputError: A landmark is not on this atrium, or two coincide.
        Doubt: A landmark lies on another region than its name says, or at no opening.
    """
    all_positions = {name: mark.position for name, mark in ostia.marks.items()}
    if outside := [name for name, point in all_positions.items() if _is_outside(occupancy, point)]:
        action, is_flipped = _suggest_file_action(occupancy, anatomy, all_positions)
        raise InputError(
            "landmarks.outside_atrium",
            "{names} not on this atrium.",
            action=action,
            names=outside,
            is_flipped=is_flipped,
        )
    # Unconfirmed proposals are never used, so they need no further check.
    confirmed = ostia.get_confirmed_positions()
    positions = {name: point for name, point in confirmed.items() if name in (*TUBULAR_REGIONS, VALVE)}
    _check_separation(positions)
    if trust_shapes or not positions:
        return
    _check_swaps(anatomy, positions)
    # With all four veins resolved, the user may be correcting a pose that detection itself reported as uncertain.
    is_correcting_pose = bool(anatomy.pose_diagnostics) and set(VEINS) <= {*positions, *ostia.absent}
    if not is_correcting_pose:
        distant = [name for name in VEINS if name in positions and _is_distant(anatomy, name, positions[name])]
        if len(distant) > 1:  # One alone may be a detection error.
            action, is_flipped = _suggest_file_action(occupancy, anatomy, all_positions)
            raise Doubt(
                "landmarks.far_from_veins",
                "{names} far from those veins.",
                action=action + " If they are right, accept them with {option.trust_shapes}.",
                names=distant,
                is_flipped=is_flipped,
            )
        _check_regions(occupancy, anatomy, positions, ostia.absent)
    pose = estimate_pose(occupancy, positions, anatomy.pose) if is_correcting_pose else anatomy.pose
    _check_positions(occupancy, anatomy, positions, pose)


def _is_outside(occupancy: OccupancyVolume, point: np.ndarray) -> bool:
    if not np.isfinite(point).all():
        return True
    if occupancy(point) >= SURFACE_ISOVALUE:
        return False
    return bool(compute_norms(occupancy.contour.points - point).min() > MAX_OUTSIDE_DISTANCE_MM)


def _is_distant(anatomy: DetectedAnatomy, name: str, point: np.ndarray) -> bool:
    detected = anatomy.openings.get(name)
    return detected is not None and bool(compute_norms(point - detected.centre) > _MAX_DETECTION_DISTANCE_MM)


def _suggest_file_action(
    occupancy: OccupancyVolume, anatomy: DetectedAnatomy, positions: _Positions
) -> tuple[str, bool]:
    """Return the action for landmarks that do not fit, and whether converting between RAS and LPS would fix them."""
    flipped = {name: flip_ras_lps(point) for name, point in positions.items()}
    if any(_is_outside(occupancy, point) or _is_distant(anatomy, name, point) for name, point in flipped.items()):
        return "Check that the file belongs to this subject.", False
    return "Flipping RAS and LPS would put them there: correct the coordinate system that the file states.", True


def _check_separation(positions: _Positions) -> None:
    for first, second in itertools.combinations(positions, 2):
        if (distance_mm := compute_norms(positions[first] - positions[second])) < _MIN_SEPARATION_MM:
            raise InputError(
                "landmarks.coincident",
                "{first} and {second} are {distance_mm:.1f} mm apart; the minimum is {min_distance_mm:.0f} mm.",
                action="Move one to its own opening, or mark that vein as absent.",
                first=first,
                second=second,
                distance_mm=distance_mm,
                min_distance_mm=_MIN_SEPARATION_MM,
            )


def _check_swaps(anatomy: DetectedAnatomy, positions: _Positions) -> None:
    def is_at_opening(name: str, other_name: str) -> bool:
        own_distance, other_distance = (
            compute_norms(positions[name] - anatomy.openings[opening].centre) for opening in (name, other_name)
        )
        return bool(other_distance < min(SAME_OPENING_MM, own_distance))

    if anatomy.pose_diagnostics:
        return
    for first, second in itertools.combinations([name for name in positions if name in anatomy.openings], 2):
        if is_at_opening(first, second) and is_at_opening(second, first):
            raise Doubt(
                "landmarks.swapped",
                "{first} and {second} seem to be swapped.",
                action="Swap their names, or accept them with {option.trust_shapes}.",
                first=first,
                second=second,
            )


def _check_regions(
    occupancy: OccupancyVolume, anatomy: DetectedAnatomy, positions: _Positions, absent: frozenset[str]
) -> None:
    """Reject a landmark in another region, unless it plausibly corrects the detected name."""
    regions = RegionVolume.from_openings(occupancy, anatomy.openings)
    regions_by_landmark = {name: _find_tubular_region(regions, anatomy, point) for name, point in positions.items()}
    for name, region in regions_by_landmark.items():
        if region is None or region == name:
            continue
        # A region may take a neighbour's name if its own name is reassigned, or if its detection was uncertain.
        is_reassigned = region in absent or (region in positions and regions_by_landmark[region] != region)
        is_uncertain = region in anatomy.unsure or name not in anatomy.openings
        # Two veins that were detected as one are marked side by side, never along one axis.
        is_plausible = is_reassigned or (is_uncertain and not _are_coaxial(anatomy, region, name, positions))
        if _get_side(name) != _get_side(region) or not is_plausible:
            raise Doubt(
                "landmarks.wrong_region",
                "{name} is marked on {region}.",
                action="Move or rename it, or accept it with {option.trust_shapes}.",
                name=name,
                region=region,
            )


def _find_tubular_region(regions: RegionVolume, anatomy: DetectedAnatomy, point: np.ndarray) -> str | None:
    """Find the vein or appendage that contains `point`, or just proximal to whose opening it lies."""
    region = REGIONS[regions.get_labels_at(point[None])[0]]
    if region in TUBULAR_REGIONS:
        return region
    distances = {
        name: compute_norms(opening.centre - point)
        for name, opening in anatomy.openings.items()
        if name in TUBULAR_REGIONS and opening.compute_radial_offsets(point[None])[0] < 0
    }
    nearest = min(distances, key=distances.__getitem__, default=None)
    return nearest if nearest and distances[nearest] < SAME_OPENING_MM else None


def _are_coaxial(anatomy: DetectedAnatomy, region: str, name: str, positions: _Positions) -> bool:
    """Return whether the landmarks `region` and `name` lie along the axis of the opening `region`."""
    if region not in positions:
        return False
    lateral_distance = compute_norms(np.cross(positions[name] - positions[region], anatomy.openings[region].normal))
    return bool(lateral_distance < _MIN_SEPARATION_MM)


def _get_side(name: str) -> str:
    """Return the group of openings that can be confused with `name`. The appendage belongs with the left veins."""
    if name == VALVE:
        return VALVE
    return "right" if name in VEINS_BY_SIDE["right"] else "left"


def _check_positions(
    occupancy: OccupancyVolume, anatomy: DetectedAnatomy, positions: _Positions, pose: np.ndarray
) -> None:
    for name, point in positions.items():
        detected = anatomy.openings.get(name)
        if detected and compute_norms(point - detected.centre) < SAME_OPENING_MM:
            continue
        distance_mm = compute_norms(point - get_expected_position(occupancy, pose, name))
        if distance_mm > _MAX_RELATIVE_DISPLACEMENT * occupancy.size:
            raise Doubt(
                "landmarks.unexpected_position",
                "{name} lies {distance_mm:.0f} mm from the usual position of that opening.",
                action="Move or delete it, or accept it with {option.trust_shapes}.",
                name=name,
                distance_mm=distance_mm,
            )
        if name != VALVE:
            require_opening_at(occupancy, name, point, anatomy.openings)
