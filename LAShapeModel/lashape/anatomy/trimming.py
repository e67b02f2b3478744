"""Trimming of the veins to one length, their separation from the appendage, and removal of a ventricle."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from lashape.anatomy.detection_result import DetectedAnatomy
from lashape.anatomy.openings import CAP_DEPTHS_MM
from lashape.anatomy.parts import ALL_VEINS, APPENDAGE, BODY, REGIONS, VALVE
from lashape.anatomy.regions import RegionVolume
from lashape.anatomy.sections import depth_to_occupancy
from lashape.geometry.occupancy import OccupancyVolume, find_voxel_indices

# A contact voxel below this occupancy was already removed with the distal vein.
_MIN_CONTACT_OCCUPANCY = 0.3
# Half width of the gap between a vein and the appendage, which leaves room for the surface's triangles.
_GAP_HALF_WIDTH_MM = 1.5
# The gap does not affect voxels further than this from the contact.
_GAP_MARGIN_VOXELS = 5


def trim_veins(regions: RegionVolume, anatomy: DetectedAnatomy, trim_mm: float) -> OccupancyVolume:
    """Cut each vein of `regions` parallel to its ostium, `trim_mm` beyond it, and separate it from the appendage."""
    occupancy = regions.occupancy
    field = occupancy.field.copy()
    for name in ALL_VEINS:
        if opening := anatomy.openings.get(name):
            is_vein = regions.labels == REGIONS.index(name)
            heights = opening.compute_heights(occupancy.to_world(find_voxel_indices(is_vein)))
            field[is_vein] *= depth_to_occupancy(trim_mm - heights)
    for vein in anatomy.fused:
        contact = regions.find_contact_voxels(vein, APPENDAGE)
        contact = contact[field[tuple(contact.T)] > _MIN_CONTACT_OCCUPANCY]
        if len(contact):
            _carve_gap(field, contact)
    return replace(occupancy, field=field).keep_largest_component()


def remove_ventricle(occupancy: OccupancyVolume, anatomy: DetectedAnatomy) -> OccupancyVolume:
    """Return `occupancy` with its body ending in a flat cap just beyond the valve of `anatomy`."""
    is_body = RegionVolume.from_openings(occupancy, anatomy.openings).labels == BODY
    heights = anatomy.openings[VALVE].compute_heights(occupancy.to_world(find_voxel_indices(is_body)))
    field = occupancy.field.copy()
    field[is_body] *= depth_to_occupancy(CAP_DEPTHS_MM[0] - heights)
    return replace(occupancy, field=field).keep_largest_component()


def _carve_gap(field: np.ndarray, contact: np.ndarray) -> None:
    """Clear `field` in place around the (n, 3) voxel indices `contact`."""
    start = np.maximum(contact.min(0) - _GAP_MARGIN_VOXELS, 0)
    box = tuple(map(slice, start, contact.max(0) + _GAP_MARGIN_VOXELS + 1))
    is_background = np.ones(field[box].shape, bool)
    is_background[tuple((contact - start).T)] = False
    field[box] *= depth_to_occupancy(ndimage.distance_transform_edt(is_background) - _GAP_HALF_WIDTH_MM)
