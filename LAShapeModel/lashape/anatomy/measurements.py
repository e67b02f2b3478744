"""The table of clinical measurements. Adding a row to `MEASUREMENTS` adds it to every table, report and panel."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.spatial.distance import cdist

from lashape.anatomy.appendage import AppendageGeometry, analyze_appendage
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.body_geometry import (
    compute_anteroposterior_diameter,
    compute_sphericity,
    extract_body_mesh,
)
from lashape.anatomy.parts import APPENDAGE, BODY, MIDDLE_VEIN, REGIONS, TRUNK, VALVE, VEINS
from lashape.anatomy.pose import MAX_POSE_ANGLE_DEGREES, compute_rotation_degrees
from lashape.anatomy.sections import Section
from lashape.geometry.geodesics import compute_curve_length, resample_curve
from lashape.geometry.mesh import Mesh
from lashape.geometry.voxelization import cap_holes

# Unit by name suffix, for values that are not in `MEASUREMENTS`, such as map burdens and indexed volumes.
_UNITS_BY_SUFFIX = {"_ml_m2": "mL/m²", "_ml": "mL", "_cm2": "cm²", "_mm2": "mm²", "_mm": "mm", "_percent": "%"}
# Decimal places by name suffix. Two segmentations of one scan differ by more than the last digit displayed.
_DECIMALS_BY_SUFFIX = dict.fromkeys(_UNITS_BY_SUFFIX, 0) | {"_mm2": -1, "_ratio": 1, "_IIR": 2, "_degrees": 0}
_DECIMALS_BY_SUFFIX |= {"_relative_gap": 2, "_gap_count": 0}
# Titles of undeclared values that cannot be derived from their names.
_TITLES = {"lge_snr": "Blood pool SNR"}
_DEFAULT_DECIMALS = 1
# Rings are compared at this spacing, well below a scan's voxel size.
_RING_SPACING_MM = 0.25
# Fewer subjects do not give a usable standard deviation.
_MIN_NORM_SUBJECT_COUNT = 3


class MeasurementUnavailable(Exception):
    """Raised while computing a measurement whose region is absent or incomplete. Its value is then None."""


class MeasurementInput:
    """The intermediate geometry that measurements share. A member raises `MeasurementUnavailable` if it is invalid."""

    def __init__(self, atrium: Atrium) -> None:
        self.atrium = atrium

    @cached_property
    def body(self) -> Mesh:
        """The open surface without the veins, trunk and appendage."""
        _require(REGIONS[BODY] not in self.atrium.cut_off)
        return extract_body_mesh(self.atrium)

    @cached_property
    def closed_body(self) -> Mesh:
        """`body` with its openings capped."""
        return cap_holes(self.body)

    @cached_property
    def oriented_body(self) -> Mesh:
        """`closed_body`, if the header's axes are the patient's."""
        _require(compute_rotation_degrees(self.atrium.pose) < MAX_POSE_ANGLE_DEGREES)
        return self.closed_body

    @property
    def appendage(self) -> AppendageGeometry:
        """The geometry of the appendage, if it is whole."""
        return _require(self._appendage)

    @cached_property
    def _appendage(self) -> AppendageGeometry | None:
        return analyze_appendage(self.atrium)

    def get_opening(self, name: str) -> Section:
        """Return the section of the opening `name`."""
        if name == APPENDAGE:  # The neck of a stump is wherever the segmentation happened to end.
            return self.appendage.ostium
        _require(name in self.atrium.openings and name not in self.atrium.cut_off)
        # The flat face that truncation leaves can be mistaken for the valve.
        _require(name != VALVE or REGIONS[BODY] not in self.atrium.cut_off)
        return self.atrium.openings[name]

    def measure_ring_distance(self, name: str, other_name: str) -> float:
        """Measure the shortest distance in mm between the rings of two openings."""
        rings = [
            resample_curve(self.get_opening(own).ring, _RING_SPACING_MM, closed=True) for own in (name, other_name)
        ]
        return float(cdist(*rings).min())


@dataclass(frozen=True)
class MeasurementSpec:
    """The declaration of one measurement.

    Attributes:
        name: Key in results and column name in tables. It ends with its unit.
        unit: Unit as displayed, or "" for a ratio.
        title: Name as displayed, without the unit.
        compute: Function that returns the value or raises `MeasurementUnavailable`.
        repeatability_limit: Half width, in `unit`, of the 95% limits of agreement between two segmentations of one
            MRI scan, from `benchmarks.measurement_repeatability`. None if the value repeats well enough to need none.
    """

    name: str
    unit: str
    title: str
    compute: Callable[[MeasurementInput], float]
    repeatability_limit: float | None = None


def _require[T](value: T | None) -> T:
    """Return `value`, or raise `MeasurementUnavailable` if it is None or False."""
    if not value:
        raise MeasurementUnavailable
    return value


def _declare_ring(prefix: str, title: str, opening: str, limits: tuple[float, float, float]) -> list[MeasurementSpec]:
    """Declare the area, diameters and diameter ratio of `opening`, with the repeatability `limits` of each kind."""

    def get_area(source: MeasurementInput) -> float:
        return source.get_opening(opening).area

    def get_largest(source: MeasurementInput) -> float:
        return source.get_opening(opening).diameters[0]

    def get_smallest(source: MeasurementInput) -> float:
        return source.get_opening(opening).diameters[1]

    def compute_ratio(source: MeasurementInput) -> float:
        return get_largest(source) / max(get_smallest(source), _RING_SPACING_MM)

    area_limit, diameter_limit, ratio_limit = limits
    return [
        MeasurementSpec(f"{prefix}_area_mm2", "mm²", f"{title} area", get_area, area_limit),
        MeasurementSpec(
            f"{prefix}_largest_diameter_mm", "mm", f"{title} largest diameter", get_largest, diameter_limit
        ),
        MeasurementSpec(
            f"{prefix}_smallest_diameter_mm", "mm", f"{title} smallest diameter", get_smallest, diameter_limit
        ),
        MeasurementSpec(f"{prefix}_diameter_ratio", "", f"{title} diameter ratio", compute_ratio, ratio_limit),
    ]


def _measure_extent(axis: int, source: MeasurementInput) -> float:
    return float(np.ptp(source.oriented_body.points[:, axis]))


def _measure_mitral_perimeter(source: MeasurementInput) -> float:
    return compute_curve_length(source.get_opening(VALVE).ring, closed=True)


def _measure_right_carina(source: MeasurementInput) -> float:
    _require(MIDDLE_VEIN not in source.atrium.openings)  # It occupies the carina.
    return source.measure_ring_distance("RSPV", "RIPV")


def _measure_left_carina(source: MeasurementInput) -> float:
    return source.measure_ring_distance("LSPV", "LIPV")


def _measure_ridge(source: MeasurementInput) -> float:
    return source.measure_ring_distance(APPENDAGE, TRUNK if TRUNK in source.atrium.openings else "LSPV")


MEASUREMENTS = (
    MeasurementSpec("volume_ml", "mL", "Volume", lambda source: source.closed_body.volume / 1000),
    MeasurementSpec("area_cm2", "cm²", "Area", lambda source: source.body.areas.sum() / 100),
    MeasurementSpec("sphericity_percent", "%", "Sphericity", lambda source: compute_sphericity(source.body)),
    MeasurementSpec("extent_left_right_mm", "mm", "Extent left right", partial(_measure_extent, 0)),
    MeasurementSpec("extent_front_back_mm", "mm", "Extent front back", partial(_measure_extent, 1)),
    MeasurementSpec("extent_head_foot_mm", "mm", "Extent head foot", partial(_measure_extent, 2)),
    *(measurement for vein in VEINS for measurement in _declare_ring(vein, vein, vein, (70, 3.5, 0.4))),
    *_declare_ring("appendage_neck", "Appendage neck", APPENDAGE, (100, 4, 0.3)),
    *_declare_ring("mitral_ring", "Mitral ring", VALVE, (280, 6, 0.2)),
    MeasurementSpec("mitral_ring_perimeter_mm", "mm", "Mitral ring perimeter", _measure_mitral_perimeter, 18),
    MeasurementSpec(
        "front_to_back_diameter_mm",
        "mm",
        "Front to back diameter",
        lambda source: compute_anteroposterior_diameter(source.oriented_body),
    ),
    MeasurementSpec("appendage_volume_ml", "mL", "Appendage volume", lambda source: source.appendage.volume_ml, 1.7),
    MeasurementSpec("right_carina_width_mm", "mm", "Right carina width", _measure_right_carina, 4),
    MeasurementSpec("left_carina_width_mm", "mm", "Left carina width", _measure_left_carina, 4),
    MeasurementSpec("ridge_width_mm", "mm", "Ridge width", _measure_ridge, 5),
    MeasurementSpec(
        "appendage_neck_perimeter_diameter_mm",
        "mm",
        "Appendage neck perimeter-derived diameter",
        lambda source: source.appendage.ostium.perimeter / np.pi,
        repeatability_limit=3.5,
    ),
    MeasurementSpec(
        "appendage_landing_zone_largest_diameter_mm",
        "mm",
        "Landing zone largest diameter",
        lambda source: _require(source.appendage.landing_zone).diameters[0],
        repeatability_limit=6,
    ),
    MeasurementSpec(
        "appendage_landing_zone_smallest_diameter_mm",
        "mm",
        "Landing zone smallest diameter",
        lambda source: _require(source.appendage.landing_zone).diameters[1],
        repeatability_limit=3,
    ),
    MeasurementSpec(
        "appendage_landing_zone_perimeter_diameter_mm",
        "mm",
        "Landing zone perimeter-derived diameter",
        lambda source: _require(source.appendage.landing_zone).perimeter / np.pi,
        repeatability_limit=3.5,
    ),
    MeasurementSpec("appendage_depth_mm", "mm", "Appendage depth", lambda source: source.appendage.depth_mm, 4.5),
    MeasurementSpec("appendage_length_mm", "mm", "Appendage length", lambda source: source.appendage.length_mm, 4.5),
    MeasurementSpec("appendage_bend_degrees", "°", "Appendage bend", lambda source: source.appendage.bend_degrees, 30),
)
MEASUREMENT_NAMES = tuple(measurement.name for measurement in MEASUREMENTS)
_MEASUREMENTS_BY_NAME = dict(zip(MEASUREMENT_NAMES, MEASUREMENTS, strict=True))


def compute_measurements(atrium: Atrium) -> dict[str, float | None]:
    """Compute every measurement of `atrium`.

    Returns:
        The value of each name in `MEASUREMENT_NAMES`. It is None if its region is absent, truncated or a stump, or
        if it is taken along the patient's axes and the header's axes are not the patient's.
    """
    source = MeasurementInput(atrium)
    values: dict[str, float | None] = {}
    for measurement in MEASUREMENTS:
        try:
            values[measurement.name] = float(measurement.compute(source))
        except MeasurementUnavailable:
            values[measurement.name] = None
    return values


def compute_cohort_norms(cohort: Sequence[Mapping[str, float | None]]) -> dict[str, list[float]]:
    """Compute `[mean, SD]` by measurement name from each subject's measurements in `cohort`, ignoring None."""
    norms = {}
    for name in MEASUREMENT_NAMES:
        values = [value for subject in cohort if (value := subject.get(name)) is not None]
        if len(values) >= _MIN_NORM_SUBJECT_COUNT:
            norms[name] = [float(np.mean(values)), float(np.std(values, ddof=1))]
    return norms


def compute_interval(name: str, value: float | None) -> tuple[float, float] | None:
    """Compute the range in which another segmentation of the scan would put the measurement `name`, 95% of the time.

    Returns:
        The lower and upper limit, or None if `value` is None or the measurement repeats well enough to need none.
    """
    measurement = _MEASUREMENTS_BY_NAME.get(name)
    if value is None or math.isnan(value) or measurement is None or measurement.repeatability_limit is None:
        return None
    minimum = 0.0 if measurement.unit else 1.0  # A ratio of the largest to the smallest diameter is at least 1.
    return max(value - measurement.repeatability_limit, minimum), value + measurement.repeatability_limit


def get_measurement_title(name: str) -> str:
    """Return the title and unit of the measurement `name`. Those of an undeclared name are derived from it.

    >>> get_measurement_title("RSPV_area_mm2"), get_measurement_title("mode_1"), get_measurement_title("scar_percent")
    ('RSPV area (mm²)', 'Mode 1', 'Scar (%)')
    """
    if measurement := _MEASUREMENTS_BY_NAME.get(name):
        title, unit = measurement.title, measurement.unit
    else:
        suffix = next((suffix for suffix in _UNITS_BY_SUFFIX if name.endswith(suffix)), "")
        title = _TITLES.get(name) or (name[0].upper() + name[1:]).removesuffix(suffix).replace("_", " ")
        unit = _UNITS_BY_SUFFIX.get(suffix, "")
    return f"{title} ({unit})" if unit else title


def format_measurement(name: str, value: float | None, extra_digits: int = 0) -> str:
    """Format `value` with the precision that the measurement `name` supports, plus `extra_digits` for a cohort mean.

    >>> format_measurement("volume_ml", 112.46), format_measurement("RSPV_area_mm2", 247.3)
    ('112', '250')
    >>> format_measurement("mode_1", -0.04), format_measurement("area_cm2", None)
    ('0.0', 'not measured')
    """
    if value is None or math.isnan(value):
        return "not measured"
    matches = (decimals for suffix, decimals in _DECIMALS_BY_SUFFIX.items() if name.endswith(suffix))
    decimals = next(matches, _DEFAULT_DECIMALS) + extra_digits
    return f"{round(value, decimals) + 0.0:.{max(decimals, 0)}f}"  # Adding zero converts -0.0 to 0.0.


def format_patient_measurement(name: str, value: float | None) -> str:
    """Format one patient's `value` of the measurement `name`, followed by `compute_interval` if there is one."""
    text = format_measurement(name, value)
    if interval := compute_interval(name, value):
        text += " ({} to {})".format(*(format_measurement(name, limit) for limit in interval))
    return text
