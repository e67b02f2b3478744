"""Conversion between detected anatomy and landmarks: proposals, interactive placement, and users' corrections."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lashape.anatomy.detection_result import DetectedAnatomy
from lashape.anatomy.landmark_sections import (
    SAME_OPENING_MM,
    VEIN_DIAMETER_RANGE_MM,
    compute_landmark_section,
    require_opening_at,
)
from lashape.anatomy.landmark_validation import MAX_OUTSIDE_DISTANCE_MM
from lashape.anatomy.openings import VALVE_RAY_LENGTH_MM, estimate_valve_section
from lashape.anatomy.ostia import PROPOSED, SNAPPED, Landmark, Ostia
from lashape.anatomy.ostium_criterion import locate_ostium
from lashape.anatomy.parts import APPENDAGE, BODY, REGIONS, TUBULAR_REGIONS, VALVE, VEINS
from lashape.anatomy.pose import MAX_POSE_ANGLE_DEGREES, compute_rotation_degrees, estimate_pose
from lashape.anatomy.regions import RegionVolume
from lashape.anatomy.sections import Section, compute_sections, find_narrowest_section, project_inside
from lashape.errors import InputError
from lashape.geometry.mesh import compute_norms, normalize_vectors
from lashape.geometry.occupancy import SURFACE_ISOVALUE, OccupancyVolume

# A point within this distance of the surface was picked on it, in a 3D view.
_ON_SURFACE_MM = 1.5
# A new landmark replaces any other within this distance.
_SAME_LANDMARK_MM = 1.0
# Uncertainty of a user's landmark: half a voxel.
_USER_UNCERTAINTY_MM = 0.5
# A valve landmark moves the valve plane only if it lies further from it than the depth of the cap.
_MIN_VALVE_CORRECTION_MM = 6.0


def propose_landmarks(anatomy: DetectedAnatomy) -> Ostia:
    """Propose a landmark at the centre of each opening of `anatomy`, for a user to review."""
    openings = anatomy.openings
    return Ostia(
        marks={name: Landmark(opening.centre, PROPOSED, name in anatomy.unsure) for name, opening in openings.items()},
        rings={name: opening.ring for name, opening in openings.items()},
        variant=anatomy.variant,
        diagnostics=anatomy.diagnostics,
    )


def place_landmark(
    occupancy: OccupancyVolume,
    ostia: Ostia,
    detected_rings: Mapping[str, np.ndarray],
    vein: str,
    point: np.ndarray,
    trust_shapes: bool = False,
) -> Ostia:
    """Apply a click. On a vein's surface it snaps to the centre of the ostium; elsewhere it acts as `move_landmark`.

    Args:
        occupancy: The blood pool.
        ostia: The current landmarks.
        detected_rings: (n, 3) ring of each detected opening, by name.
        vein: Name of the landmark to place.
        point: (3,) position of the click in LPS mm.
        trust_shapes: Accept a point in the body.

    Returns:
        `ostia` with the new landmark and its ring.

    Raises:
        InputError: `point` lies outside the atrium.
        Doubt: `point` lies in the body, at no opening.
    """
    if _measure_surface_distance(occupancy, point) <= _ON_SURFACE_MM:
        detected = {name: Section.from_ring(ring) for name, ring in detected_rings.items() if name in TUBULAR_REGIONS}
        if section := _snap_to_ostium(occupancy, detected, point):
            return _set_landmark(ostia, vein, Landmark(section.centre, SNAPPED), section.ring)
    return move_landmark(occupancy, ostia, detected_rings, vein, point, trust_shapes)


def move_landmark(
    occupancy: OccupancyVolume,
    ostia: Ostia,
    detected_rings: Mapping[str, np.ndarray],
    vein: str,
    point: np.ndarray,
    trust_shapes: bool = False,
) -> Ostia:
    """Apply a drag. The landmark stays at `point` and gets the ring that a fit or plan will measure there.

    The arguments, result and errors are those of `place_landmark`.
    """
    distance_mm = _measure_surface_distance(occupancy, point)
    if distance_mm > _ON_SURFACE_MM and occupancy(point) < SURFACE_ISOVALUE:
        raise InputError(
            "landmarks.missed_atrium",
            "The point for {name} missed the atrium by {distance_mm:.0f} mm.",
            action="Place it on the {name}.",
            name=vein,
            distance_mm=distance_mm,
        )
    detected = {name: Section.from_ring(ring) for name, ring in detected_rings.items()}
    if not trust_shapes:
        require_opening_at(occupancy, vein, point, detected)
    return _set_landmark(ostia, vein, Landmark(point), compute_landmark_section(occupancy, point, detected).ring)


def apply_landmarks(occupancy: OccupancyVolume, anatomy: DetectedAnatomy, ostia: Ostia) -> DetectedAnatomy:
    """Override the `anatomy` detected on `occupancy` with the confirmed `ostia`, clearing the warnings they answer."""
    confirmed = ostia.get_confirmed_positions()
    landmarks = {name: point for name, point in confirmed.items() if name in TUBULAR_REGIONS}
    if not confirmed and not ostia.absent:
        return anatomy
    resolved = {*confirmed, *ostia.absent}
    reviewed = set(VEINS) <= resolved
    openings = {name: compute_landmark_section(occupancy, point, anatomy.openings) for name, point in landmarks.items()}
    for name, detected in anatomy.openings.items():
        is_renamed = any(
            compute_norms(detected.centre - other.centre) < detected.diameter / 3 for other in openings.values()
        )
        if name not in (*landmarks, *ostia.absent) and not is_renamed:
            openings[name] = detected

    pose = estimate_pose(occupancy, landmarks, anatomy.pose)
    if compute_rotation_degrees(pose @ anatomy.pose.T) > MAX_POSE_ANGLE_DEGREES:
        # The detected pose was wrong, so every opening that the user has not marked is misnamed.
        openings = {name: openings[name] for name in landmarks} | {VALVE: estimate_valve_section(occupancy, pose)}
    else:
        pose = anatomy.pose
    if VALVE in confirmed and VALVE in openings:
        openings[VALVE] = _correct_valve(occupancy, confirmed[VALVE], openings[VALVE])

    uncertainty_mm = {name: value for name, value in anatomy.uncertainty_mm.items() if name in openings}
    corrected = replace(
        anatomy,
        pose=pose,
        cores=_select_valid_cores(anatomy, openings),
        unsure=frozenset(name for name in anatomy.unsure if name in openings and name not in resolved),
        uncertainty_mm=uncertainty_mm | dict.fromkeys(landmarks, _USER_UNCERTAINTY_MM),
        pose_diagnostics=() if reviewed else anatomy.pose_diagnostics,
        absent=ostia.absent,
        reviewed=reviewed,
    )
    return corrected.with_openings(occupancy, openings)


def _measure_surface_distance(occupancy: OccupancyVolume, point: np.ndarray) -> float:
    return float(compute_norms(occupancy.contour.points - point).min())


def _set_landmark(ostia: Ostia, vein: str, landmark: Landmark, ring: np.ndarray) -> Ostia:
    coincident = [
        name for name, old in ostia.marks.items() if compute_norms(old.position - landmark.position) < _SAME_LANDMARK_MM
    ]
    for name in (vein, *coincident):
        ostia = ostia.without_landmark(name)
    return replace(
        ostia, marks=ostia.marks | {vein: landmark}, rings=ostia.rings | {vein: ring}, absent=ostia.absent - {vein}
    )


def _snap_to_ostium(occupancy: OccupancyVolume, detected: Mapping[str, Section], point: np.ndarray) -> Section | None:
    """Find the opening of the vein or appendage on whose surface `point` lies, or None for a point on the body."""
    interior_point = project_inside(occupancy, point)
    region = REGIONS[RegionVolume.from_openings(occupancy, detected).get_labels_at(interior_point[None])[0]]
    if region in detected:
        return detected[region]
    distances = {name: compute_norms(own.ring - point).min() for name, own in detected.items() if name != APPENDAGE}
    if distances and min(distances.values()) < MAX_OUTSIDE_DISTANCE_MM:
        return detected[min(distances, key=distances.__getitem__)]
    # The vein was not detected: start from the midpoint of the chord along the inward normal.
    surface = occupancy.contour
    min_diameter_mm, max_diameter_mm = VEIN_DIAMETER_RANGE_MM
    normal = surface.normals[compute_norms(surface.points - point).argmin()]
    chord = interior_point - np.arange(max_diameter_mm)[:, None] * normal
    midpoint = chord[int(np.argmax(occupancy(chord) < SURFACE_ISOVALUE)) // 2]
    section = find_narrowest_section(occupancy, midpoint, normalize_vectors(midpoint - occupancy.centroid))
    if section.closed and min_diameter_mm < section.diameter < max_diameter_mm:
        return locate_ostium(occupancy, section)[0]
    return None


def _select_valid_cores(anatomy: DetectedAnatomy, openings: Mapping[str, Section]) -> dict[str, np.ndarray]:
    """Select the cores of `anatomy` that still apply to the corrected `openings`."""
    unchanged = {
        name
        for name, opening in openings.items()
        if name in anatomy.openings and compute_norms(opening.centre - anatomy.openings[name].centre) < SAME_OPENING_MM
    }
    cores = {
        name: points[openings[name].compute_heights(points) > 0]
        for name, points in anatomy.cores.items()
        if name in unchanged
    }
    # The body's core may lie in a region that the user has added or moved.
    if REGIONS[BODY] in anatomy.cores and unchanged == set(openings):
        cores[REGIONS[BODY]] = anatomy.cores[REGIONS[BODY]]
    return cores


def _correct_valve(occupancy: OccupancyVolume, point: np.ndarray, detected: Section) -> Section:
    if abs(detected.compute_heights(point)) < _MIN_VALVE_CORRECTION_MM:
        return detected
    return compute_sections(occupancy, project_inside(occupancy, point), detected.normal, VALVE_RAY_LENGTH_MM)[0]
