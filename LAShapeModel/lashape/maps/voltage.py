"""Recognition of bipolar voltage maps by name, and their conversion to millivolts."""

import re
from collections.abc import Mapping

import numpy as np

from lashape.diagnostics import Diagnostic, make_warning

# Matched against a name in lower case without punctuation. It covers CARTO's, EnSite's and pyCEPS's names.
_BIPOLAR_NAME = re.compile(
    r"(?P<quantity>(bi|bip|bipolar)(voltage|volt|system)?|volt(age)?s?(bi|bip|bipolar)?|pp|peak(2|to)peak)"
    r"(?P<unit>v?mv|millivolts?|v|volts|[uµμ]v|microvolts?)?"
)
# The unit is inferred from this percentile of the positive values, which ignores a few artefacts.
_UNIT_PERCENTILE = 98
# Mapping systems' noise floor is 0.03 to 0.05 mV, and no atrial electrogram reaches 30 mV. So a map that stays below
# 0.03 is in volts.
_MIN_AMPLITUDE_MV = 0.03
# A map is in microvolts if a tenth of its values exceed this.
_MAX_AMPLITUDE_MV = 50.0
_MICROVOLT_PERCENTILE = 90
_MILLIVOLTS_PER_UNIT = {"V": 1000.0, "mV": 1.0, "µV": 0.001}
# The name of a converted map whose own name states another unit.
_CONVERTED_NAME = "bipolar_mV"


def is_bipolar_voltage(name: str) -> bool:
    """Return whether a map's `name` denotes the bipolar voltage, in any unit.

    >>> [is_bipolar_voltage(name) for name in ("Bipolar", "voltage (mV)", "P-P", "unipolar voltage", "LAT")]
    [True, True, True, False, False]
    """
    return _match_name(name) is not None


def infer_voltage_unit(voltages: np.ndarray) -> str:
    """Return "V", "mV" or "µV": the unit in which the (N,) `voltages` are plausible atrial amplitudes.

    >>> [infer_voltage_unit(scale * np.array([0.2, 2.0])) for scale in (0.001, 1, 1000)]
    ['V', 'mV', 'µV']
    """
    measured = voltages[voltages > 0]
    if not len(measured):
        return "mV"
    if np.percentile(measured, _UNIT_PERCENTILE) < _MIN_AMPLITUDE_MV:
        return "V"
    return "µV" if np.percentile(measured, _MICROVOLT_PERCENTILE) >= _MAX_AMPLITUDE_MV else "mV"


def is_millivolt_map(name: str, values: np.ndarray) -> bool:
    """Return whether the map `name` with these (N,) `values` can be compared with a voltage threshold in mV."""
    return is_bipolar_voltage(name) and infer_voltage_unit(values) == "mV"


def convert_voltages_to_millivolts(values: Mapping[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[Diagnostic]]:
    """Rescale each bipolar voltage map that is in volts or microvolts.

    The values decide the unit, since exporters label columns unreliably.

    Args:
        values: Named (n,) measurements. Those that are not a bipolar voltage are passed through.

    Returns:
        The measurements, and a warning for each one that was rescaled.
    """
    converted, diagnostics = {}, []
    for name, samples in values.items():
        match = _match_name(name)
        unit = infer_voltage_unit(samples) if match else "mV"
        if match is None or unit == "mV":
            converted[name] = samples
            continue
        is_renamed = match["unit"] is not None and _CONVERTED_NAME not in {*values, *converted}
        converted[_CONVERTED_NAME if is_renamed else name] = samples * _MILLIVOLTS_PER_UNIT[unit]
        diagnostics.append(
            make_warning(
                "voltage.unit_converted",
                "The voltage map {name} has a median of {median:.3g}, so it was read as {unit} and converted to mV.",
                action="Check the unit in which the map was exported.",
                name=name,
                median=np.median(samples[samples > 0]),
                unit={"V": "volts", "µV": "microvolts"}[unit],
            )
        )
    return converted, diagnostics


def _match_name(name: str) -> re.Match[str] | None:
    return _BIPOLAR_NAME.fullmatch(re.sub(r"[\W_]", "", name).lower())
