"""A cohort's per-segment values, and the agreement of its scalar outcomes between repeat scans."""

from collections.abc import Mapping

import numpy as np

from lashape.cohort.cohort import Cohort, stack_values_by_name
from lashape.maps.burden import SNR_MEASUREMENT, Thresholds, compute_segment_rows
from lashape.maps.model_segments import get_model_segments
from lashape.statistics.agreement import MIN_REPEATED_PATIENTS, Agreement, compute_agreement, group_repeated_values
from lashape.statistics.covariates import Covariates

# The columns of segments.csv that describe the patient. The others describe how a map was measured.
_SEGMENT_OUTCOME_SUFFIXES = ("area_cm2", "_mean", "_burden_percent")


def compute_segment_outcomes(cohort: Cohort, thresholds: Thresholds) -> dict[str, np.ndarray]:
    """Measure each segment on the aligned shapes of `cohort`, with scar defined by `thresholds`.

    Returns:
        (S,) values by `<segment>_<column of segments.csv>`, such as "posterior_iir_burden_percent". The areas of a
        truncated subject are NaN.
    """
    segments, mean = get_model_segments(cohort.model), cohort.model.mean.wall
    snrs = cohort.measurements.get(SNR_MEASUREMENT, np.full(len(cohort.ids), np.nan))
    is_truncated = cohort.is_truncated
    subjects = []
    for index, points in enumerate(cohort.shapes):
        maps = {name: values[index] for name, values in cohort.maps.items()}
        rows = compute_segment_rows(mean.with_points(points), segments, maps, thresholds.resolve_for_scan(snrs[index]))
        subjects.append(
            {
                f"{str(row['name']).replace(' ', '_')}_{column}": value
                for column in rows[0]
                for row in rows
                if column.endswith(_SEGMENT_OUTCOME_SUFFIXES)
                and not isinstance(value := row[column], str)
                and not (column == "area_cm2" and is_truncated[index])
            }
        )
    return stack_values_by_name(subjects)


def order_repeat_scans(covariates: Covariates) -> np.ndarray:
    """Return the indices of the included scans: in order of the tested columns, such as time, and then as given."""
    keys = [covariates.columns[name].values for term in covariates.tested for name in term]
    order = np.lexsort([np.arange(len(covariates.ids)), *reversed(keys)])
    return order[covariates.is_included[order]]


def compute_repeat_agreement(columns: Mapping[str, np.ndarray], covariates: Covariates) -> dict[str, Agreement]:
    """Return the agreement of each of the (S,) `columns` that enough patients of `covariates` have twice, by name."""
    order = order_repeat_scans(covariates)
    patients = covariates.patients[order]
    return {
        name: compute_agreement(values[order], patients)
        for name, values in columns.items()
        if len(group_repeated_values(values[order], patients)) >= MIN_REPEATED_PATIENTS
    }
