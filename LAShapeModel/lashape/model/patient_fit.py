"""The result of fitting a model to one patient: the registered atrium, its maps, measurements and scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypedDict

import numpy as np
from scipy.special import ndtr

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.measurements import (
    MEASUREMENT_NAMES,
    compute_interval,
    format_patient_measurement,
    get_measurement_title,
)
from lashape.diagnostics import Diagnostic, join_codes
from lashape.model.atrial_model import AtrialModel
from lashape.registration.correspondence import Correspondence

if TYPE_CHECKING:
    import pandas as pd

# The scores of later modes depend too much on the segmentation to be reported for one patient.
REPORTED_MODE_COUNT = 5
_SUMMARY_MEASUREMENTS = ("volume_ml", "area_cm2", "sphericity_percent")


class MeasurementRow(TypedDict):
    """A row of measurements.csv.

    `z` and `percentile` assume a normal distribution in the cohort. `interval_low` and `interval_high` bound the value
    expected from another segmentation, for the measurements that repeat poorly.
    """

    measurement: str
    value: float | None
    cohort_mean: float | None
    cohort_sd: float | None
    z: float | None
    percentile: float | None
    cohort: str
    doubts: str
    diagnostic_codes: str
    interval_low: float | None
    interval_high: float | None


@dataclass(frozen=True, eq=False)
class Fit:
    """A model fitted to one patient.

    Attributes:
        model: The model that was fitted.
        correspondence: Its template on the patient.
        maps: By name, (N,) values at the template's points.
        values: By name, each measurement, or None if it is unavailable.
        note: The anatomy, the diagnostics and the accuracy of the fit, as sentences.
        diagnostics: Those of the atrium, followed by those of the fit.
    """

    model: AtrialModel
    correspondence: Correspondence
    maps: Mapping[str, np.ndarray]
    values: Mapping[str, float | None]
    note: str
    diagnostics: tuple[Diagnostic, ...] = ()

    def __repr__(self) -> str:
        volume = f"{self.values['volume_ml']:.0f} mL" if self.is_complete else "truncated"
        variant = self.correspondence.subject.variant
        facts = [volume, variant, f"{len(self.scores)} scores", join_codes(self.diagnostics)]
        return f"<Fit: {', '.join(filter(None, facts))}>"

    def __str__(self) -> str:
        lines = [f"{title}: {text}" for title, text in self._format_summary().items()]
        return "\n".join([self.note, *lines, f"Compared with: {self.cohort_name}."])

    def _repr_html_(self) -> str:
        from lashape.notebook import render_summary_html

        facts = {
            "Anatomy": self.correspondence.subject.variant or None,
            **self._format_summary(),
            "Expected error (mm)": self.correspondence.mean_expected_error_mm,
            "Compared with": self.cohort_name,
        }
        upright = self.atrium.to_canonical_pose()
        return render_summary_html("Fit to one patient", facts, upright.wall, upright.regions, self.diagnostics)

    @property
    def atrium(self) -> Atrium:
        """The template on the patient, with the patient's variant and diagnostics."""
        return self.correspondence.atrium

    @cached_property
    def aligned_points(self) -> np.ndarray:
        """(N, 3) the registered points in the model's frame, aligned as the model's own subjects were."""
        return self.model.align_points(self.correspondence.centred_points)

    @property
    def scores(self) -> np.ndarray:
        """(K,) the patient's score on each of the model's modes, in standard deviations."""
        return self.model.pca.project(self.aligned_points)

    @property
    def is_complete(self) -> bool:
        """Whether the body lies within the field of view. Otherwise tables omit the scores."""
        return self.values["volume_ml"] is not None

    @property
    def cohort_name(self) -> str:
        """A description of the cohort with which the patient is compared."""
        return self.model.cohort_name

    @property
    def measurements(self) -> list[MeasurementRow]:
        """The rows of measurements.csv: each measurement, followed by the leading scores."""
        rows = [self._make_row(name, value, self.model.norms.get(name)) for name, value in self.values.items()]
        for number, score in enumerate(self.scores[:REPORTED_MODE_COUNT].tolist(), start=1):
            rows.append(self._make_row(f"mode_{number}", score if self.is_complete else None, (0.0, 1.0)))
        return rows

    def to_frame(self) -> "pd.DataFrame":
        """Return `measurements` as a DataFrame indexed by `measurement`."""
        from lashape.notebook import make_data_frame

        return make_data_frame(self.measurements, index="measurement")

    def _make_row(self, name: str, value: float | None, norm: Sequence[float] | None) -> MeasurementRow:
        mean, sd = norm or (None, None)
        z = (value - mean) / sd if value is not None and mean is not None and sd else None
        low, high = compute_interval(name, value) or (None, None)
        return MeasurementRow(
            measurement=name,
            value=value,
            cohort_mean=mean,
            cohort_sd=sd,
            z=z,
            percentile=None if z is None else float(100 * ndtr(z)),
            cohort=self.cohort_name,
            doubts="; ".join(self.correspondence.subject.doubts),
            diagnostic_codes=join_codes(self.diagnostics),
            interval_low=low,
            interval_high=high,
        )

    def _format_summary(self) -> dict[str, str]:
        """Return the text of the main measurements and of those of the surface maps, by title."""
        names = {*_SUMMARY_MEASUREMENTS, *(self.values.keys() - set(MEASUREMENT_NAMES))}
        summary = {}
        for row in self.measurements:
            name, value = row["measurement"], row["value"]
            if name in names:
                text = "not measured" if value is None else format_patient_measurement(name, value)
                percentile = "" if row["percentile"] is None else f" (percentile {row['percentile']:.0f})"
                summary[get_measurement_title(name)] = text + percentile
        return summary
