"""A geometric search for a right middle vein, which can be too thin or too short for the region classifier."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lashape.anatomy.sections import Section, find_narrowest_section
from lashape.geometry.distance_transform import compute_clamped_depths
from lashape.geometry.mesh import compute_norms, normalize_vectors
from lashape.geometry.occupancy import SURFACE_ISOVALUE, OccupancyVolume, find_voxel_indices

# The search covers this many 1 mm voxels on each side of the midpoint between the right ostia.
_SEARCH_HALF_SIDE_VOXELS = 30
# A tube is what a ball cannot reach. The smaller ball separates it from a thin neighbouring vein.
_BALL_RADII_VOXELS = (5, 4)
# Distances beyond the ball's reach: where a tube starts, the end of its base, and the most that is measured.
_TUBE_START_MM = 1.5
_BASE_LENGTH_MM = 2.5
_MAX_LENGTH_MM = 9
# In half of the training scans, protrusions between the right veins that are no middle vein reached 3.4 mm.
_MIN_LENGTH_MM = 4.0
# The base lies within this distance of the midpoint between the ostia.
_MAX_BASE_DISTANCE_MM = 18.0
# A tube that leaves a vein further beyond its ostium, within this radial distance of its ring, is a branch.
_MAX_BRANCH_HEIGHT_MM = 2.0
_BRANCH_RADIAL_MARGIN_MM = 4.0
# A tube that passes this close to a vein's axis, at these heights beyond its ostium, is that vein.
_AXIS_DISTANCE_MM = 1.5
_AXIS_HEIGHTS_MM = np.array([2.0, 5.0, 8.0])
# The section may tilt this far from the tube's direction, which a short tube defines poorly.
_MAX_TILT_DEGREES = 40.0


@dataclass(frozen=True, eq=False)
class ThinTube:
    """A protrusion with the narrowest `section` through its base, and its `length_mm` beyond the body."""

    section: Section
    length_mm: float


def find_thin_tube(occupancy: OccupancyVolume, superior: Section, inferior: Section) -> ThinTube | None:
    """Find the longest thin tube that opens between or beside the right ostia `superior` and `inferior`, if any."""
    midpoint = (superior.centre + inferior.centre) / 2
    candidates = []
    for points, lengths_mm in _generate_protrusions(occupancy, midpoint):
        base = points[lengths_mm < lengths_mm.min() + _BASE_LENGTH_MM - _TUBE_START_MM].mean(0)
        is_between = compute_norms(base - midpoint) < _MAX_BASE_DISTANCE_MM
        if is_between and not any(_is_part_of_vein(ostium, base, points) for ostium in (superior, inferior)):
            candidates.append((float(lengths_mm.max()), base, normalize_vectors(points.mean(0) - base)))
    if not candidates:
        return None
    length_mm, base, direction = max(candidates, key=lambda candidate: candidate[0])
    return ThinTube(find_narrowest_section(occupancy, base, direction, _MAX_TILT_DEGREES), length_mm)


def _generate_protrusions(occupancy: OccupancyVolume, centre: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the (n, 3) voxel centres of each long protrusion near `centre`, and their (n,) distances from the body."""
    middle = np.round(occupancy.to_index(centre)).astype(int)
    start = np.maximum(middle - _SEARCH_HALF_SIDE_VOXELS, 0)
    is_inside = occupancy.field[tuple(map(slice, start, middle + _SEARCH_HALF_SIDE_VOXELS))] > SURFACE_ISOVALUE
    depths_mm = compute_clamped_depths(is_inside, max(_BALL_RADII_VOXELS) + 1)
    for radius in _BALL_RADII_VOXELS:
        lengths_mm = compute_clamped_depths(depths_mm <= radius, radius + _MAX_LENGTH_MM) - radius
        labels = ndimage.label(is_inside & (lengths_mm > _TUBE_START_MM))[0]
        for label in np.unique(labels[is_inside & (lengths_mm >= _MIN_LENGTH_MM)]):
            voxels = find_voxel_indices(labels == label)
            yield occupancy.to_world(voxels + start), lengths_mm[tuple(voxels.T)]


def _is_part_of_vein(ostium: Section, base: np.ndarray, points: np.ndarray) -> bool:
    """Return whether the protrusion with (n, 3) `points` and this `base` is the vein of `ostium`, or its branch."""
    axis = ostium.centre + _AXIS_HEIGHTS_MM[:, None] * ostium.normal
    height_mm = ostium.compute_heights(base)
    is_branch = (
        height_mm > _MAX_BRANCH_HEIGHT_MM
        and ostium.compute_radial_offsets(base[None])[0] < _BRANCH_RADIAL_MARGIN_MM + height_mm / 2
    )
    return bool(is_branch or compute_norms(points[:, None] - axis).min() < _AXIS_DISTANCE_MM)
