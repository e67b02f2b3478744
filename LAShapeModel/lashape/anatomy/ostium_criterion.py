"""The LASC 2013 ostium criterion: the last section of a vein before it widens abruptly or merges with a neighbour.

The criterion alone is sensitive to surface noise, so it is combined with the classifier's border as a prior.
"""

import numpy as np
from scipy.special import expit

from lashape.anatomy.sections import Section, compute_radial_directions, compute_sections
from lashape.geometry.mesh import compute_norms, normalize_vectors
from lashape.geometry.occupancy import SURFACE_ISOVALUE, OccupancyVolume

# The vein ends where its largest diameter grows faster than this, in mm per mm, for two steps.
_GROWTH_THRESHOLD = 1.2
# Scale of the logistic function around that threshold, in mm per mm.
_GROWTH_SCALE = 0.2
# A jump in diameter of this size in one step indicates, with this probability, a merge with the neighbouring vein.
_MERGE_JUMP_MM = 3.5
_MERGE_PROBABILITY = 0.7
# Each step's probability of being the ostium is clipped to this distance from 0 and 1.
_MIN_STEP_PROBABILITY = 0.04
# Standard deviation of the classifier's border about the reference ostium, along the vein.
_BORDER_SD_MM = 2.2
# Weight of the border in the result. The criterion is nearer the reference, but the border is more repeatable.
_BORDER_WEIGHT = 0.25
# The averaged section has entered the body if its area exceeds the expected area by this factor.
_MAX_AREA_RATIO = 1.25

# Tracking starts up to this many 1 mm steps distal to the border, and ends this far proximal to it.
_MAX_DISTAL_STEPS = 6
_MAX_PROXIMAL_DISTANCE_MM = 8
_MAX_SECTION_COUNT = 17
# It starts at least this far from the vein's rounded end, which would satisfy the criterion,
_MIN_TIP_DISTANCE_MM = 4.0
# and neither where the vein is thinner than this, nor beyond a bifurcation, where the area grows by this factor.
_MIN_DIAMETER_MM = 4.0
_BIFURCATION_AREA_RATIO = 1.4
# Without a limit, the narrowest section of a stump would tilt until it cut only the tip.
_MAX_TILT = np.radians(20)

# Each step evaluates its current normal and six others at this angle to it.
_TRIAL_TILT = np.radians(15)
_TRIAL_AZIMUTHS = np.linspace(0, 2 * np.pi, 6, endpoint=False)
# The normals are weighted by area to minus this power: a section 2% smaller weighs nearly three times as much.
_AREA_EXPONENT = 50
# Area factor for a section that does not close.
_OPEN_SECTION_PENALTY = 1.5
# Rays extend this far beyond the previous ring, which suffices to detect the widening.
_RAY_MARGIN_MM = 7


def locate_ostium(occupancy: OccupancyVolume, estimate: Section) -> tuple[Section, float]:
    """Locate a vein's ostium near the section `estimate` of `occupancy`.

    Returns:
        The ostium, and the standard deviation of its position along the vein in mm.
    """
    tracked, parallel_widths = _track_vein(occupancy, estimate)
    widths = np.array([section.diameters[0] for section in tracked])
    growth = np.diff(widths)
    sustained_growth = np.minimum(growth, np.r_[growth[1:], np.inf])
    widening = expit((sustained_growth - _GROWTH_THRESHOLD) / _GROWTH_SCALE)
    merging = _MERGE_PROBABILITY * expit(parallel_widths - widths[:-1] - _MERGE_JUMP_MM)
    hazard = np.clip(np.maximum(widening, merging), _MIN_STEP_PROBABILITY, 1 - _MIN_STEP_PROBABILITY)
    survival = np.r_[1, np.cumprod(1 - hazard)[:-1]]

    sections = tracked[:-1]
    centres = np.array([section.centre for section in sections])
    normals = np.array([section.normal for section in sections])
    heights = estimate.compute_heights(centres)
    posterior = hazard * survival * np.exp(-0.5 * (heights / _BORDER_SD_MM) ** 2)
    posterior /= posterior.sum()
    centre = (1 - _BORDER_WEIGHT) * posterior @ centres + _BORDER_WEIGHT * estimate.centre
    normal = (1 - _BORDER_WEIGHT) * posterior @ normals + _BORDER_WEIGHT * estimate.normal
    ostium = compute_sections(occupancy, centre, normalize_vectors(normal))[0]
    if not ostium.closed or ostium.area >= _MAX_AREA_RATIO * (posterior @ [section.area for section in sections]):
        ostium = sections[posterior.argmax()]
    return ostium, float(np.sqrt(posterior @ (heights - posterior @ heights) ** 2))


def _advance_section(occupancy: OccupancyVolume, section: Section, step_mm: float) -> tuple[Section, Section]:
    """Return the section `step_mm` distal to `section`, tilted towards the narrowest, and the same without tilt.

    The trial normals are averaged, because selecting one would make the result depend on the atrium's orientation.
    """
    normal = section.normal
    point = section.centre + step_mm * normal
    ray_length_mm = float(compute_norms(section.ring - section.centre).max()) + _RAY_MARGIN_MM
    tilted = np.cos(_TRIAL_TILT) * normal + np.sin(_TRIAL_TILT) * compute_radial_directions(normal, _TRIAL_AZIMUTHS)
    normals = np.vstack([normal, tilted])
    trials = compute_sections(occupancy, point, normals, ray_length_mm)
    areas = np.array([max(trial.area, 1) * (1 if trial.closed else _OPEN_SECTION_PENALTY) for trial in trials])
    mean_normal = normalize_vectors((areas.min() / areas) ** _AREA_EXPONENT @ normals)
    return compute_sections(occupancy, point, mean_normal, ray_length_mm)[0], trials[0]


def _track_vein(occupancy: OccupancyVolume, estimate: Section) -> tuple[list[Section], np.ndarray]:
    """Return sections 1 mm apart from the vein into the body, and the largest diameter of each untilted successor."""
    section = estimate
    for _ in range(_MAX_DISTAL_STEPS):
        if occupancy(section.centre + _MIN_TIP_DISTANCE_MM * section.normal) < SURFACE_ISOVALUE:
            break
        distal = _advance_section(occupancy, section, 1)[0]
        if (
            not distal.closed
            or distal.diameter < _MIN_DIAMETER_MM
            or distal.area > _BIFURCATION_AREA_RATIO * section.area
            or distal.normal @ estimate.normal < np.cos(_MAX_TILT)
        ):
            break
        section = distal
    sections = [section]
    parallel_widths = []
    while len(sections) < _MAX_SECTION_COUNT:
        section, parallel = _advance_section(occupancy, section, -1)
        parallel_widths.append(parallel.diameters[0])
        sections.append(section)
        if not section.closed or estimate.compute_heights(section.centre) < -_MAX_PROXIMAL_DISTANCE_MM:
            break
    return sections, np.array(parallel_widths)
