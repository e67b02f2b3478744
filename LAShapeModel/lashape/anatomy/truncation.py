"""Detection of the regions that the field of view truncates, whose measurements are withheld.

Contact with the image border is not sufficient: a mask cropped to its bounding box touches all six sides and is
complete, and every scan ends somewhere along the veins. Nor is it necessary: padding, resampling and meshing lose the
border and leave only a planar face.
"""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import cKDTree

from lashape.anatomy.holes import find_hole_at, find_holes, is_valve_sized
from lashape.anatomy.openings import MEAN_VALVE_NORMAL
from lashape.anatomy.parts import APPENDAGE, BODY, REGIONS, TUBULAR_REGIONS
from lashape.anatomy.planar_faces import PlanarFace, find_planar_faces
from lashape.anatomy.regions import RegionVolume
from lashape.anatomy.sections import Section
from lashape.geometry.mesh import normalize_vectors
from lashape.geometry.occupancy import OccupancyVolume

# Depths below a face at which the cross-sectional area is measured, clear of the smoothing.
_SAMPLE_DEPTHS_MM = (1.5, 4.5)
# Limit of the extrapolation beyond a face, however steeply the surface meets it.
_MAX_MISSING_DEPTH_MM = 15.0
# The body is truncated if the volume extrapolated beyond the image border exceeds this fraction of the total.
_MAX_MISSING_FRACTION_AT_BORDER = 0.03
# A mask that touches this many sides was cropped to its bounding box, so its border is not the scan's.
_BOX_SIDE_COUNT = 6

# Areas of planar faces are relative to the square of `OccupancyVolume.size`. Complete training masks reach 0.39, at the
# valve or where the outline ends on one slice. A larger face than this is a truncation.
_MAX_RELATIVE_FACE_AREA = 0.45
# A face within this angle of the valve's expected normal may be a flat mitral cap, so it may be as large as an annulus.
_VALVE_FACE_ANGLE = np.radians(40)
_MAX_RELATIVE_VALVE_FACE_AREA = 0.58
# Away from the valve, a smaller face is a truncation if it is an exact plane, to this RMS residual, and the surface
# meets it steeply enough to extrapolate to this fraction of the volume. Complete training masks reach 0.033.
_MIN_RELATIVE_FACE_AREA = 0.25
_MAX_PLANE_RESIDUAL_MM = 0.125
_MAX_MISSING_FRACTION_AT_FACE = 0.04

# An opening is truncated if its centre lies this near a face,
_MIN_FACE_DISTANCE_MM = 3.0
# or if this fraction of its ring lies within this depth of one. A round vein that only touches a face has less.
_MAX_RING_FRACTION = 0.3
_ON_FACE_DEPTH_MM = 0.2
# The appendage is clipped if this much of its surface lies on the image border. A round tip that touches it has less.
_MAX_APPENDAGE_BORDER_AREA_MM2 = 50.0
# Relative to `OccupancyVolume.size`. A wider hole cuts through the body, wherever it lies.
_MAX_RELATIVE_VALVE_DIAMETER = 1.25


def find_truncated_regions(regions: RegionVolume, openings: Mapping[str, Section], pose: np.ndarray) -> frozenset[str]:
    """Find the regions that the image border, a planar face or a hole truncates.

    Args:
        regions: The labelled blood pool.
        openings: Its openings by name.
        pose: (3, 3) rotation to the canonical pose.

    Returns:
        Names in `REGIONS`.
    """
    occupancy = regions.occupancy
    holes = find_holes(occupancy)
    border_faces = _get_border_faces(occupancy)
    cut_faces = [
        face
        for face in find_planar_faces(occupancy.contour)
        if not any(hole.covers((face.points.mean(0) - _MIN_FACE_DISTANCE_MM * face.normal)[None])[0] for hole in holes)
        and _is_truncating_face(regions, face, pose)
    ]
    truncated = {
        name
        for name in TUBULAR_REGIONS
        if name in openings and any(_is_on_face(openings[name], face) for face in border_faces + cut_faces)
    }
    if (
        cut_faces
        or sum(_estimate_missing_fraction(regions, face) for face in border_faces) > _MAX_MISSING_FRACTION_AT_BORDER
        or any(_is_hole_in_body(occupancy, hole, openings) for hole in holes)
    ):
        truncated.add(REGIONS[BODY])
    return frozenset(truncated)


def is_appendage_clipped(regions: RegionVolume) -> bool:
    """Return whether the appendage of `regions` ends at a hole of the mesh or at the border of the image."""
    occupancy = regions.occupancy
    label = REGIONS.index(APPENDAGE)
    if any(np.mean(regions.get_labels_at(hole.ring) == label) > 0.5 for hole in find_holes(occupancy)):
        return True
    surface = occupancy.contour
    is_appendage = regions.label_vertices(surface) == label
    return any(
        surface.point_areas[is_appendage] @ (face.compute_depths(surface.points[is_appendage]) < 0)
        > _MAX_APPENDAGE_BORDER_AREA_MM2
        for face in _get_border_faces(occupancy)
    )


def _get_border_faces(occupancy: OccupancyVolume) -> list[PlanarFace]:
    """Orient each of `occupancy.cut_faces` by the side of the bounding box on which it lies.

    A plane fit would fail on a single row of voxels.
    """
    if not occupancy.cut_faces:
        return []
    interior_indices = np.rint(occupancy.to_index(occupancy.interior_points))
    first, last = interior_indices.min(axis=0), interior_indices.max(axis=0)
    axis_normals = normalize_vectors(np.linalg.inv(occupancy.axes))
    faces = {}
    for points in occupancy.cut_faces:
        indices = occupancy.to_index(points)
        side = int(np.argmin([*(indices.max(axis=0) - first), *(last - indices.min(axis=0))]))
        faces[PlanarFace(points, np.vstack([axis_normals, -axis_normals])[side])] = side
    return [] if len(set(faces.values())) == _BOX_SIDE_COUNT else list(faces)


def _is_truncating_face(regions: RegionVolume, face: PlanarFace, pose: np.ndarray) -> bool:
    relative_area = _compute_body_fraction(regions, face) * face.area_mm2 / regions.occupancy.size**2
    if -face.normal @ (MEAN_VALVE_NORMAL @ pose) > np.cos(_VALVE_FACE_ANGLE):
        return relative_area > _MAX_RELATIVE_VALVE_FACE_AREA
    return relative_area > _MAX_RELATIVE_FACE_AREA or (
        relative_area > _MIN_RELATIVE_FACE_AREA
        and face.compute_depths(face.points).std() < _MAX_PLANE_RESIDUAL_MM
        and _estimate_missing_fraction(regions, face) > _MAX_MISSING_FRACTION_AT_FACE
    )


def _compute_body_fraction(regions: RegionVolume, face: PlanarFace) -> float:
    return float(np.mean(regions.get_labels_at(face.points) == BODY))


def _estimate_missing_fraction(regions: RegionVolume, face: PlanarFace) -> float:
    """Extrapolate the body's cross-sectional area linearly beyond `face`, as a fraction of the whole volume."""
    body_fraction = _compute_body_fraction(regions, face)
    if not body_fraction:
        return 0.0
    depths_mm = face.compute_depths(regions.get_region_points(REGIONS[BODY]))
    shallow_area, deep_area = (np.maximum(1 - np.abs(depths_mm - depth), 0).sum() for depth in _SAMPLE_DEPTHS_MM)
    area_gradient = (deep_area - shallow_area) / (_SAMPLE_DEPTHS_MM[1] - _SAMPLE_DEPTHS_MM[0])
    face_area = max(shallow_area - area_gradient * _SAMPLE_DEPTHS_MM[0], 0)
    missing_depth_mm = min(face_area / max(area_gradient, 1e-6), _MAX_MISSING_DEPTH_MM)
    return float(body_fraction * face_area * missing_depth_mm / 2 / regions.occupancy.volume)


def _is_on_face(opening: Section, face: PlanarFace) -> bool:
    tree = cKDTree(face.points)
    is_near = tree.query(opening.ring)[0] < _MIN_FACE_DISTANCE_MM
    is_on_face = is_near & (face.compute_depths(opening.ring) < _ON_FACE_DEPTH_MM)
    return bool(is_on_face.mean() > _MAX_RING_FRACTION or tree.query(opening.centre)[0] < _MIN_FACE_DISTANCE_MM)


def _is_hole_in_body(occupancy: OccupancyVolume, hole: Section, openings: Mapping[str, Section]) -> bool:
    """Return whether `hole` is too wide for a vein and is not the valve."""
    if hole.diameter > _MAX_RELATIVE_VALVE_DIAMETER * occupancy.size:
        return True
    is_named = any(find_hole_at([hole], opening, hole.diameter / 2) for opening in openings.values())
    return is_valve_sized(occupancy, hole) and not is_named
