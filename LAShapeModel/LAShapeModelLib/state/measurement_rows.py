"""A fit's measurements, formatted for display."""

from collections.abc import Mapping

from lashape.toolkit import format_measurement, get_measurement_title
from LAShapeModelLib.state.records import FormattedMeasurement


def convert_measurement_row(row: Mapping[str, str]) -> FormattedMeasurement:
    """Format a row of measurements.csv."""
    name = row["measurement"]
    value = format_measurement(name, float(row["value"]) if row["value"] else None)
    percentile = f"{float(row['percentile']):.0f}" if row["percentile"] else ""
    interval = ""
    if row.get("interval_low") and row.get("interval_high"):
        interval = " to ".join(format_measurement(name, float(row[key])) for key in ("interval_low", "interval_high"))
    return FormattedMeasurement(get_measurement_title(name), value, percentile, name, interval)
