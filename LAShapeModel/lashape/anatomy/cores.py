"""Seed points from the region classifier, for the borders that the openings and the watershed do not determine.

A broad contact has no constriction for the watershed to find. Without seeds, a distal vein that lies against the body
could be labelled as body, and an appendage without a neck as the vein that it touches.
"""

from collections.abc import Mapping

import numpy as np

from lashape.anatomy.parts import APPENDAGE, BODY, MIDDLE_VEIN, REGIONS, TUBULAR_REGIONS
from lashape.anatomy.region_classifier import RegionPrediction
from lashape.anatomy.regions import RegionVolume
from lashape.anatomy.sections import Section
from lashape.geometry.occupancy import SURFACE_ISOVALUE, OccupancyVolume

# A region is seeded only from this distance beyond its opening, whose level the classifier does not decide.
_MIN_HEIGHT_MM = 4.0
# For the same reason, the body is not seeded within this radial distance of an opening's extrusion.
_BODY_CLEARANCE_MM = 3.0
# Seeds are used only if the watershed contradicts this many of one region's, about 30 mm³.
_MIN_CONTRADICTED_COUNT = 10


def select_cores(
    occupancy: OccupancyVolume, openings: Mapping[str, Section], prediction: RegionPrediction
) -> dict[str, np.ndarray]:
    """Select (n, 3) seed points by region, or none if the watershed from `openings` agrees with `prediction`."""
    regions = RegionVolume.from_openings(occupancy, openings)
    tubular_openings = {name: opening for name, opening in openings.items() if name in TUBULAR_REGIONS}
    cores = {}
    for name, opening in tubular_openings.items():
        points = prediction.get_core_points(name, opening.centre + _MIN_HEIGHT_MM * opening.normal)
        cores[name] = points[opening.compute_heights(points) > _MIN_HEIGHT_MM]
        if name != MIDDLE_VEIN and MIDDLE_VEIN in openings:  # The classifier may have taken it for a branch.
            cores[name] = cores[name][~openings[MIDDLE_VEIN].covers(cores[name])]
    # An appendage that has no opening counts as body.
    body_points = np.vstack(
        [prediction.get_core_points(name) for name in (REGIONS[BODY], APPENDAGE) if name not in cores]
    )
    body_points = body_points[regions.get_labels_at(body_points) != BODY]
    for opening in tubular_openings.values():
        is_in_extrusion = opening.compute_radial_offsets(body_points) < _BODY_CLEARANCE_MM
        body_points = body_points[~is_in_extrusion]
    cores[REGIONS[BODY]] = body_points
    cores = {name: points[occupancy(points) > SURFACE_ISOVALUE] for name, points in cores.items()}
    contradicted_counts = [
        np.sum(regions.get_labels_at(points) != REGIONS.index(name)) for name, points in cores.items()
    ]
    return cores if max(contradicted_counts) >= _MIN_CONTRADICTED_COUNT else {}
