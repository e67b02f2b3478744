"""The section that a user's landmark defines, and whether that section is an opening at all."""

from collections.abc import Mapping

import numpy as np

from lashape.anatomy.holes import find_holes
from lashape.anatomy.parts import APPENDAGE, TUBULAR_REGIONS
from lashape.anatomy.sections import Section, compute_sections, find_narrowest_section, project_inside
from lashape.errors import Doubt
from lashape.geometry.mesh import compute_norms, normalize_vectors
from lashape.geometry.occupancy import SURFACE_ISOVALUE, OccupancyVolume

# A landmark within this distance of an opening's centre marks that opening.
SAME_OPENING_MM = 10.0
# Range of area-derived diameters of a single vein's ostium, and the largest of an appendage neck.
VEIN_DIAMETER_RANGE_MM = (4.0, 26.0)
_MAX_APPENDAGE_DIAMETER_MM = 35.0
# A section through a landmark has entered the body if its area exceeds that of the detected opening by these factors:
# when parallel to that opening, and when tilted by up to `_MAX_TILT_DEGREES` to minimise its area.
_MAX_PARALLEL_AREA_RATIO = 1.6
_MAX_TILTED_AREA_RATIO = 2.5
_MAX_TILT_DEGREES = 40
# A tube continues for at least this fraction of its diameter beyond a section. A shallow cap of the body does not.
_MIN_LENGTH_TO_DIAMETER = 0.3


def compute_landmark_section(occupancy: OccupancyVolume, point: np.ndarray, detected: Mapping[str, Section]) -> Section:
    """Compute the section through a landmark, parallel to the nearest detected opening where that gives a ring.

    Args:
        occupancy: The blood pool.
        point: (3,) landmark in LPS mm.
        detected: The detected openings by name.
    """
    point = project_inside(occupancy, point)
    nearest = min(detected.values(), key=lambda opening: compute_norms(opening.centre - point), default=None)
    if nearest is None or compute_norms(nearest.centre - point) > SAME_OPENING_MM + nearest.diameter / 2:
        return find_narrowest_section(occupancy, point, normalize_vectors(point - occupancy.centroid))
    section = compute_sections(occupancy, point, nearest.normal)[0]
    if section.closed and section.area < _MAX_PARALLEL_AREA_RATIO * nearest.area:
        return section
    section = find_narrowest_section(occupancy, point, nearest.normal, _MAX_TILT_DEGREES)
    if section.closed and section.area < _MAX_TILTED_AREA_RATIO * nearest.area:
        return section
    return nearest.transformed(np.eye(3), nearest.compute_heights(point) * nearest.normal)


def require_opening_at(
    occupancy: OccupancyVolume, name: str, point: np.ndarray, detected: Mapping[str, Section]
) -> None:
    """Raise `Doubt` if the landmark `name` at the (3,) `point` lies in the body and not at or in a vein or appendage.

    The landmark may be at an opening that is not among the `detected` ones.
    """
    point = project_inside(occupancy, point)
    openings = [opening for own, opening in detected.items() if own in TUBULAR_REGIONS]
    if any(_is_at_or_beyond(opening, point) for opening in (*openings, *find_holes(occupancy))):
        return
    section = find_narrowest_section(occupancy, point, normalize_vectors(point - occupancy.centroid))
    max_diameter_mm = _MAX_APPENDAGE_DIAMETER_MM if name == APPENDAGE else VEIN_DIAMETER_RANGE_MM[1]
    distal_point = section.centre + _MIN_LENGTH_TO_DIAMETER * section.diameter * section.normal
    if section.closed and section.diameter < max_diameter_mm and occupancy(distal_point) > SURFACE_ISOVALUE:
        return
    raise Doubt(
        "landmarks.in_body",
        "{name} at LPS {position:.0f} lies in the body of the atrium, at no opening.",
        action="Move it to where that vein or appendage meets the body, or accept it with {option.trust_shapes}.",
        name=name,
        position=point,
    )


def _is_at_or_beyond(opening: Section, point: np.ndarray) -> bool:
    """Return whether `point` is near the centre of `opening`, or in a 45° cone distal to its ring."""
    height_mm = opening.compute_heights(point)
    is_distal = height_mm > 0 and opening.compute_radial_offsets(point[None])[0] < height_mm
    return bool(is_distal or compute_norms(opening.centre - point) < SAME_OPENING_MM)
