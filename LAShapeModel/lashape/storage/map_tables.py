"""segments.csv and gaps.csv: the per-segment values and the gaps round the veins of a fit, a plan or a build."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import VEINS_BY_SIDE
from lashape.io.tables import write_table
from lashape.maps.burden import (
    GAP_QUANTITIES,
    IIR,
    SNR_MEASUREMENT,
    Thresholds,
    compute_map_measurements,
    compute_segment_rows,
)
from lashape.maps.fibrosis import MapSettings
from lashape.maps.fibrosis_methods import UNRECORDED_METHOD, FibrosisProvenance
from lashape.maps.model_segments import WALL_SEGMENT, get_model_segments

if TYPE_CHECKING:  # A plan needs neither, and they are slow to import.
    from lashape.cohort.registered_cohort import RegisteredCohort
    from lashape.model.patient_fit import Fit

SEGMENTS_FILE = "segments.csv"
GAPS_FILE = "gaps.csv"

type Row = Mapping[str, str | float | None]


def read_generated_table(path: Path) -> list[dict[str, str]]:
    """Return the rows of a CSV file that lashape wrote, as text by column; none if `path` does not exist."""
    return list(csv.DictReader(path.read_text("utf-8").splitlines())) if path.is_file() else []


def compute_fit_segment_rows(fit: "Fit", thresholds: Thresholds) -> list[dict[str, str | float | None]]:
    """Return the rows of a fit's segments.csv, measured on the registered template."""
    correspondence = fit.correspondence
    provenance = FibrosisProvenance.from_map_provenance(correspondence.subject.map_provenance)
    return compute_segment_rows(
        correspondence.wall,
        fit.maps[WALL_SEGMENT],
        correspondence.values,
        thresholds.resolve_for_scan(provenance.snr),
        provenance.method,
    )


def write_fit_map_tables(directory: Path, fit: "Fit", thresholds: Thresholds) -> None:
    """Write a fit's segments.csv in `directory`, and gaps.csv if the patient has a scar map."""
    write_table(directory / SEGMENTS_FILE, compute_fit_segment_rows(fit, thresholds))
    write_patient_gaps(directory, fit.correspondence.subject, thresholds)


def write_patient_gaps(directory: Path, atrium: Atrium, thresholds: Thresholds) -> None:
    """Write gaps.csv in `directory`, if `atrium` has a fibrosis or voltage map."""
    method = FibrosisProvenance.from_map_provenance(atrium.map_provenance).method
    _write_rows(directory / GAPS_FILE, _make_gap_rows(compute_map_measurements(atrium, thresholds), thresholds, method))


def write_cohort_map_tables(directory: Path, cohort: "RegisteredCohort", settings: MapSettings) -> None:
    """Write a build's segments.csv in `directory`, and gaps.csv if any subject has a scar map.

    Areas are measured on each subject's own surface, whether or not the model removes size.
    """
    segments = get_model_segments(cohort.model)
    measurements = {subject_id: cohort.members[subject_id].measurements for subject_id in cohort.ids}
    rows = []
    for index, subject_id in enumerate(cohort.ids):
        subject_rows = compute_segment_rows(
            cohort.get_registered_surface(subject_id),
            segments,
            {name: values[index] for name, values in cohort.maps.items()},
            settings.thresholds.resolve_for_scan(measurements[subject_id].get(SNR_MEASUREMENT)),
            _get_subject_method(measurements[subject_id], settings),
        )
        rows += [{"id": subject_id, **row} for row in subject_rows]
    _write_rows(directory / SEGMENTS_FILE, rows)
    write_study_gaps(directory, measurements, settings)


def write_study_gaps(
    directory: Path, measurements_by_id: Mapping[str, Mapping[str, float | None]], settings: MapSettings
) -> None:
    """Write gaps.csv in `directory` from each subject's `compute_map_measurements`, if any subject has a scar map."""
    rows = [
        {"id": subject_id, **row}
        for subject_id, measurements in measurements_by_id.items()
        for row in _make_gap_rows(measurements, settings.thresholds, _get_subject_method(measurements, settings))
    ]
    _write_rows(directory / GAPS_FILE, rows)


def _get_subject_method(measurements: Mapping[str, float | None], settings: MapSettings) -> str:
    """Only an intensity ratio that was measured in a scan has a signal-to-noise ratio; any other came with a mesh."""
    return UNRECORDED_METHOD if measurements.get(SNR_MEASUREMENT) is None else settings.fibrosis_method


def _make_gap_rows(measurements: Mapping[str, float | None], thresholds: Thresholds, method: str) -> list[Row]:
    """Return a row per side from one subject's `compute_map_measurements`; none if it has no scar map."""
    is_fibrosis = "mean_IIR" in measurements
    name = IIR if is_fibrosis else "voltage"
    threshold = thresholds.resolve_for_scan(measurements.get(SNR_MEASUREMENT)).get_map_threshold(name)
    return [
        {
            "side": side,
            **{quantity: measurements[f"{side}_{quantity}"] for quantity in GAP_QUANTITIES},
            "map": name,
            "threshold": threshold,
            "method": str(method) if is_fibrosis else "",
        }
        for side in VEINS_BY_SIDE
        if f"{side}_{GAP_QUANTITIES[0]}" in measurements
    ]


def _write_rows(path: Path, rows: Iterable[Row]) -> None:
    """Write the union of the rows' columns. No file is written without a row."""
    rows = list(rows)
    columns = dict.fromkeys(column for row in rows for column in row)
    if rows:
        write_table(path, (columns | dict(row) for row in rows))
