"""Summaries of surface maps: fibrosis burden, low-voltage area, gaps round the veins and per-segment values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import BODY, VEINS_BY_SIDE
from lashape.defaults import IIR_THRESHOLD, LOW_VOLTAGE_MV
from lashape.errors import InputError
from lashape.geometry.mesh import Mesh
from lashape.maps.fibrosis_methods import IIR as IIR
from lashape.maps.fibrosis_methods import UNRECORDED_METHOD, FibrosisProvenance
from lashape.maps.gaps import Encirclement, find_encirclement
from lashape.maps.voltage import is_millivolt_map

# The EHRA/EACVI segments by number. Veins and valve have the number 0.
SEGMENT_NAMES = {
    1: "left antrum",
    2: "right antrum",
    3: "posterior",
    4: "anterior",
    5: "appendage",
    6: "lateral",
    7: "inferior",
    8: "septal",
}
# The measurement that holds a late-gadolinium scan's signal-to-noise ratio.
SNR_MEASUREMENT = "lge_snr"
# The attributes of `Encirclement` that are reported as the measurements `<side>_<attribute>`.
GAP_QUANTITIES = ("gap_length_mm", "gap_count", "relative_gap", "path_unmeasured_percent")
MM2_PER_CM2 = 100
# Allowed thresholds. They cover every published value, and reject percentages and microvolts.
_THRESHOLD_RANGES = {"iir": (0.5, 3.0), "voltage_mv": (0.01, 5.0), "blood_sd": (0.0, 10.0)}


@dataclass(frozen=True)
class Thresholds:
    """The limits beyond which the wall counts as scar. The field names are keys of stored files.

    Attributes:
        iir: Intensity ratio above which the wall is fibrotic.
        voltage_mv: Bipolar voltage below which it has low voltage.
        blood_sd: If set, it replaces `iir`: the wall is fibrotic above the blood pool's mean plus this many of its
            standard deviations. That limit differs by scan; see `resolve_for_scan`.
    """

    iir: float = IIR_THRESHOLD
    voltage_mv: float = LOW_VOLTAGE_MV
    blood_sd: float | None = None

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in _THRESHOLD_RANGES.items():
            value = getattr(self, name)
            if value is not None and not minimum <= value <= maximum:
                raise InputError(
                    "maps.threshold_out_of_range",
                    "The threshold {name} must be from {minimum:g} to {maximum:g}, not {value}.",
                    name=name,
                    minimum=minimum,
                    maximum=maximum,
                    value=value,
                )

    def resolve_for_scan(self, snr: float | None) -> Self:
        """Express `blood_sd` as the intensity ratio `iir` of one scan.

        Args:
            snr: The scan's blood-pool mean over its standard deviation; None or NaN if unknown.

        Returns:
            Thresholds without `blood_sd`. If `snr` is unknown they are unchanged, and give no fibrosis burden.
        """
        if self.blood_sd is None or snr is None or not snr > 0:
            return self
        return replace(self, iir=min(1 + self.blood_sd / snr, _THRESHOLD_RANGES["iir"][1]), blood_sd=None)

    def resolve_for_atrium(self, atrium: Atrium) -> Self:
        """Call `resolve_for_scan` with the signal-to-noise ratio that `atrium` records."""
        return self.resolve_for_scan(FibrosisProvenance.from_map_provenance(atrium.map_provenance).snr)

    def get_map_threshold(self, name: str) -> float | None:
        """Return the threshold of the scar map `name` in its own unit. None if `blood_sd` is unresolved."""
        if name != IIR:
            return self.voltage_mv
        return self.iir if self.blood_sd is None else None


@dataclass(frozen=True)
class RegionMapSummary:
    """One map summarised over one region of the surface.

    Attributes:
        measured_percent: Percentage of the region's area that has a value.
        mean: Area-weighted mean. None if nothing was measured.
        scar_area_cm2: Area beyond the threshold. None if nothing was measured or the map has no threshold.
        burden_percent: `scar_area_cm2` as a percentage of the measured area.
    """

    measured_percent: float
    mean: float | None = None
    scar_area_cm2: float | None = None
    burden_percent: float | None = None


def describe_thresholds(thresholds: Thresholds, has_fibrosis: bool) -> str:
    """Return the sentence that defines scar: by the intensity ratio if `has_fibrosis`, or else by voltage."""
    if not has_fibrosis:
        return f"Scar is wall with a bipolar voltage below {thresholds.voltage_mv:g} mV."
    if thresholds.blood_sd is None:
        return f"Scar is wall with an intensity ratio above {thresholds.iir:g}."
    return f"Scar is wall brighter than the blood pool's mean plus {thresholds.blood_sd:g} SD."


def find_voltage_map_name(values: Mapping[str, np.ndarray]) -> str | None:
    """Return the name of the bipolar voltage in mV among the named (N,) `values`, preferring one named "bi…"."""
    names = [name for name in values if is_millivolt_map(name, values[name])]
    return min(names, key=lambda name: "bi" not in name.lower(), default=None)


def find_scar_map_name(values: Mapping[str, np.ndarray]) -> str | None:
    """Return the name of the map that defines scar among the named (N,) `values`: fibrosis, or else voltage."""
    return IIR if IIR in values else find_voltage_map_name(values)


def get_default_map_name(values: Mapping[str, np.ndarray]) -> str | None:
    """Return the name of the map to display by default: the scar map, or else the first of `values`."""
    return find_scar_map_name(values) or next(iter(values), None)


def get_body_mask(atrium: Atrium) -> np.ndarray:
    """Return the (N,) mask of the vertices outside the veins, a common trunk, the appendage and the valve."""
    return (atrium.regions == BODY) & ~atrium.compute_trunk_mask()


def compute_scar_margin(name: str, values: np.ndarray, thresholds: Thresholds) -> np.ndarray | None:
    """Compute how far each value lies beyond its map's threshold.

    Args:
        name: The map's name.
        values: (N,) values of the map.
        thresholds: Limits of scar, resolved for this scan.

    Returns:
        (N,) margins in the map's unit: positive on scar, NaN where unmeasured. None if the map has no threshold.
    """
    if name == IIR:
        return values - thresholds.iir if thresholds.blood_sd is None else None
    if is_millivolt_map(name, values):
        # Mapping systems write 0 or a negative value where they have no voltage.
        return np.where(values > 0, thresholds.voltage_mv - values, np.nan)
    return None


def summarise_region(
    wall: Mesh, name: str, values: np.ndarray, region_mask: np.ndarray, thresholds: Thresholds
) -> RegionMapSummary:
    """Summarise one map over a region.

    Args:
        wall: Surface with N vertices, in mm.
        name: The map's name, which selects its threshold.
        values: (N,) values, NaN where unmeasured.
        region_mask: (N,) mask of the region.
        thresholds: Limits of scar, resolved for this scan.
    """
    margin = compute_scar_margin(name, values, thresholds)
    is_measured = region_mask & np.isfinite(values if margin is None else margin)
    if not is_measured.any():
        return RegionMapSummary(0.0)

    areas = wall.point_areas
    measured_percent = float(100 * areas[is_measured].sum() / areas[region_mask].sum())
    mean = float(np.average(values[is_measured], weights=areas[is_measured]))
    if margin is None:
        return RegionMapSummary(measured_percent, mean)
    scar_mm2 = float(areas[is_measured & (margin > 0)].sum())
    burden_percent = float(100 * scar_mm2 / areas[is_measured].sum())
    return RegionMapSummary(measured_percent, mean, scar_mm2 / MM2_PER_CM2, burden_percent)


@lru_cache(maxsize=2)  # The measurements, gaps.csv and the report each need the same patient's gaps.
def find_gaps(atrium: Atrium, thresholds: Thresholds) -> Mapping[str, Encirclement | None]:
    """Find the gaps in the scar round each side's veins, from fibrosis or else from low voltage.

    Args:
        atrium: Labelled surface with its maps.
        thresholds: Limits of scar.

    Returns:
        By side ("left", "right"), its encirclement; None if the side has no vein or too few measurements. Empty if
        the atrium has no scar map.
    """
    name = find_scar_map_name(atrium.values)
    if name is None:
        return {}
    margin = compute_scar_margin(name, atrium.values[name], thresholds.resolve_for_atrium(atrium))
    return {side: None if margin is None else find_encirclement(atrium, side, margin) for side in VEINS_BY_SIDE}


def compute_map_measurements(atrium: Atrium, thresholds: Thresholds) -> dict[str, float | None]:
    """Measure the body's fibrosis and low voltage, and the gaps round the veins.

    Args:
        atrium: Labelled surface with its maps.
        thresholds: Limits of scar. A burden's name states its threshold, so equal names are comparable.

    Returns:
        Values by measurement name; None where one cannot be measured. Empty if the atrium has no scar map.
    """
    measurements: dict[str, float | None] = {}
    body_mask = get_body_mask(atrium)
    if IIR in atrium.values:
        snr = FibrosisProvenance.from_map_provenance(atrium.map_provenance).snr
        fibrosis = summarise_region(atrium.wall, IIR, atrium.values[IIR], body_mask, thresholds.resolve_for_scan(snr))
        limit = f"IIR_{thresholds.iir:g}" if thresholds.blood_sd is None else f"blood_{thresholds.blood_sd:g}_SD"
        measurements[f"fibrosis_burden_above_{limit}_percent"] = fibrosis.burden_percent
        measurements["mean_IIR"] = fibrosis.mean
        measurements["body_with_IIR_percent"] = fibrosis.measured_percent
        measurements[SNR_MEASUREMENT] = snr
    if (name := find_voltage_map_name(atrium.values)) is not None:
        voltage = summarise_region(atrium.wall, name, atrium.values[name], body_mask, thresholds)
        measurements[f"low_voltage_area_below_{thresholds.voltage_mv:g}_mV_cm2"] = voltage.scar_area_cm2
        measurements[f"low_voltage_burden_below_{thresholds.voltage_mv:g}_mV_percent"] = voltage.burden_percent
        measurements["body_with_voltage_percent"] = voltage.measured_percent
    for side, encirclement in find_gaps(atrium, thresholds).items():
        for quantity in GAP_QUANTITIES:
            measurements[f"{side}_{quantity}"] = None if encirclement is None else getattr(encirclement, quantity)
    return measurements


def compute_segment_rows(
    wall: Mesh,
    segments: np.ndarray,
    values: Mapping[str, np.ndarray],
    thresholds: Thresholds,
    fibrosis_method: str = UNRECORDED_METHOD,
) -> list[dict[str, str | float | None]]:
    """Compute one subject's rows of segments.csv.

    Args:
        wall: Surface with N vertices, in mm.
        segments: (N,) wall segment of each vertex.
        values: Named (N,) maps on `wall`.
        thresholds: Limits of scar, resolved for this scan.
        fibrosis_method: The estimator that made the map "iir".

    Returns:
        A row per segment: its area, and each map's mean and coverage. Scar maps add their burden and threshold.
    """
    rows = []
    scar_map_names = (IIR, find_voltage_map_name(values))
    for number, segment_name in SEGMENT_NAMES.items():
        segment_mask = segments == number
        row: dict[str, str | float | None] = {
            "segment": number,
            "name": segment_name,
            "area_cm2": float(wall.point_areas[segment_mask].sum() / MM2_PER_CM2),
        }
        for name, map_values in values.items():
            summary = summarise_region(wall, name, map_values, segment_mask, thresholds)
            row[f"{name}_mean"] = summary.mean
            row[f"{name}_measured_percent"] = summary.measured_percent
            if name in scar_map_names:
                row[f"{name}_burden_percent"] = summary.burden_percent
                row[f"{name}_threshold"] = thresholds.get_map_threshold(name)
            if name == IIR:
                row[f"{name}_method"] = str(fibrosis_method)
        rows.append(row)
    return rows
