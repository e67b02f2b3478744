"""The holes of an open mesh, which mark where it was clipped at the veins and the valve."""

from dataclasses import replace

import numpy as np

from lashape.anatomy.sections import Section, compute_sections, depth_to_occupancy
from lashape.geometry.occupancy import OccupancyVolume

# Diameters relative to `OccupancyVolume.size`. A hole under 4.6 mm at 100 mL is a mesh defect or a distal branch.
_MIN_RELATIVE_DIAMETER = 0.1
# Veins are narrower than this.
_MIN_RELATIVE_VALVE_DIAMETER = 0.52
# Extruded by this length, a clipped vein resembles those in the classifier's training data.
_EXTRUSION_LENGTH_MM = 9.0
# The extrusion starts this far inside the hole, below the rounded edge of its cap.
_EXTRUSION_OVERLAP_MM = 1.5
# Occupancy is sampled this far to either side of a hole to orient it.
_ORIENTATION_OFFSET_MM = 2.5
# An opening lies at least this far proximal to its hole, so that the hole's cap belongs to the vein.
_MIN_HOLE_DISTANCE_MM = 2.0
# If the section there exceeds the hole's area by this factor, the hole is flush with the body and supplies the ring.
_FLUSH_AREA_RATIO = 1.6


def find_holes(occupancy: OccupancyVolume) -> list[Section]:
    """Find the holes of `occupancy` that are large enough to be openings, largest first, with outward normals."""
    holes = []
    for rim in occupancy.rims:
        hole = Section.from_ring(rim)
        if hole.diameter < _MIN_RELATIVE_DIAMETER * occupancy.size:
            continue
        points = (hole.ring + hole.centre) / 2
        offset = _ORIENTATION_OFFSET_MM * hole.normal
        if occupancy(points + offset).mean() > occupancy(points - offset).mean():
            hole = Section.from_ring(rim[::-1])
        holes.append(hole)
    return sorted(holes, key=lambda hole: -hole.area)


def is_valve_sized(occupancy: OccupancyVolume, hole: Section) -> bool:
    """Return whether `hole` is too wide for a vein of `occupancy`."""
    return hole.diameter > _MIN_RELATIVE_VALVE_DIAMETER * occupancy.size


def extrude_holes(occupancy: OccupancyVolume, holes: list[Section]) -> OccupancyVolume:
    """Return `occupancy` with a tube on each of `holes`, so that a vein clipped at its ostium can be classified."""
    if not holes:
        return occupancy
    margin = int(_EXTRUSION_LENGTH_MM)
    field = np.pad(occupancy.field, margin)
    extruded = replace(occupancy, field=field, origin=occupancy.to_world(np.full(3, -margin)))
    for hole in holes:
        end_rings = np.vstack([hole.ring - _ORIENTATION_OFFSET_MM * hole.normal, hole.ring + margin * hole.normal])
        indices = extruded.to_index(end_rings)
        start = np.maximum(indices.min(0).astype(int) - 2, 1)
        stop = np.minimum(indices.max(0).astype(int) + 3, np.array(field.shape) - 1)
        points = extruded.to_world(np.indices(stop - start).reshape(3, -1).T + start)
        heights = hole.compute_heights(points)
        axial_depths = np.minimum(heights + _EXTRUSION_OVERLAP_MM, _EXTRUSION_LENGTH_MM - heights)
        depths = np.minimum(-hole.compute_radial_offsets(points), axial_depths)
        box = tuple(map(slice, start, stop))
        field[box] = np.maximum(field[box], depth_to_occupancy(depths).reshape(stop - start))
    return extruded


def find_hole_at(holes: list[Section], opening: Section, max_distance_mm: float) -> Section | None:
    """Find the one of `holes` that is coaxial with `opening` and at most `max_distance_mm` distal to it."""
    for hole in holes:
        is_coaxial = hole.compute_radial_offsets(opening.centre[None])[0] < 0 and hole.normal @ opening.normal > 0
        if is_coaxial and -max_distance_mm < hole.compute_heights(opening.centre) < _EXTRUSION_LENGTH_MM:
            return hole
    return None


def clamp_to_hole(occupancy: OccupancyVolume, opening: Section, holes: list[Section]) -> Section:
    """Move an `opening` that lies on the extrusion of one of `holes` back onto the surface of `occupancy`."""
    hole = find_hole_at(holes, opening, _MIN_HOLE_DISTANCE_MM)
    if hole is None:
        return opening
    section = compute_sections(occupancy, hole.centre - _MIN_HOLE_DISTANCE_MM * hole.normal, hole.normal)[0]
    if section.closed and section.area < _FLUSH_AREA_RATIO * hole.area:
        return section
    ring = hole.resample_ring(hole.ring[0] - hole.centre, len(opening.ring))
    return Section.from_ring(ring - (hole.compute_heights(ring) + _MIN_HOLE_DISTANCE_MM)[:, None] * hole.normal)
