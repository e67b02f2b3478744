"""Subjects in correspondence, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lashape.model.atrial_model import AtrialModel
from lashape.statistics.covariates import Covariates

if TYPE_CHECKING:
    import pandas as pd

VOLUME = "volume_ml"
VOLUME_INDEX = "volume_index_ml_m2"
# The cube root of the body's volume, in mm. Coordinates are linear in this length, but not in the volume itself.
SIZE = "size"
_CUBIC_MM_PER_ML = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """S subjects in correspondence on a template of N points. Every array is in the order of `ids`.

    Attributes:
        ids: The subject IDs.
        model: The model that was built from them.
        shapes: (S, N, 3) aligned shapes, in mm in the model's frame.
        maps: (S, N) surface maps by name, NaN where not measured.
        measurements: (S,) values by name, NaN where not measured.
        covariates: The patient links and the selected columns of the subject table.
    """

    ids: tuple[str, ...]
    model: AtrialModel
    shapes: np.ndarray
    maps: Mapping[str, np.ndarray]
    measurements: Mapping[str, np.ndarray]
    covariates: Covariates

    def __post_init__(self) -> None:
        if self.covariates.ids != self.ids and set(self.covariates.ids) == set(self.ids):
            object.__setattr__(self, "covariates", self.covariates.reorder(self.ids))

    @cached_property
    def scores(self) -> np.ndarray:
        """(S, K) each subject's score on each mode, in standard deviations."""
        pca = self.model.pca
        modes = pca.modes.reshape(len(pca.variances), pca.mean.size)
        projections = self.shapes.reshape(len(self.ids), -1) @ modes.T - modes @ pca.mean.ravel()
        return projections / np.sqrt(pca.variances)

    @property
    def is_truncated(self) -> np.ndarray:
        """The (S,) mask of the subjects whose body extends beyond the scan, and which therefore have no volume."""
        return np.isnan(self.measurements[VOLUME])

    @property
    def patients_by_id(self) -> dict[str, int]:
        """Each subject's patient index."""
        return dict(zip(self.covariates.ids, self.covariates.patients.tolist(), strict=True))

    def to_frame(self) -> "pd.DataFrame":
        """Return the covariates, `size`, the measurements and all scores, with a row per subject indexed by ID."""
        from lashape.notebook import make_data_frame

        columns = {**self.covariates.to_columns(), **add_size(self.measurements), **name_scores(self.scores)}
        return make_data_frame({"id": self.ids, **columns}, index="id")

    def _repr_html_(self) -> str:
        from lashape.notebook import render_summary_html

        facts = {
            "Subjects": len(self.ids),
            "Patients": len(set(self.covariates.patients.tolist())),
            "Modes": len(self.model.pca.variances),
            "Maps": ", ".join(self.maps) or None,
        }
        return render_summary_html("Cohort, with its mean shape", facts, self.model.mean.wall, self.model.mean.regions)

    def __repr__(self) -> str:
        subject_count, point_count, _ = self.shapes.shape
        return (
            f"{type(self).__name__}({subject_count} subjects, {point_count} points, "
            f"{len(self.model.pca.variances)} modes, maps={list(self.maps)})"
        )


def add_size(measurements: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the (S,) `measurements`, preceded by `SIZE`.

    >>> add_size({"volume_ml": np.array([125.0])})["size"]
    array([50.])
    """
    return {SIZE: np.cbrt(_CUBIC_MM_PER_ML * measurements[VOLUME]), **measurements}


def add_volume_index(measurements: Mapping[str, np.ndarray], covariates: Covariates) -> dict[str, np.ndarray]:
    """Return the (S,) `measurements`, with the volume index after the volume if `covariates` has body surface areas."""
    extended = {}
    for name, values in measurements.items():
        extended[name] = values
        if name == VOLUME and covariates.body_surface_m2 is not None:
            extended[VOLUME_INDEX] = values / covariates.body_surface_m2
    return extended


def name_scores(scores: np.ndarray) -> dict[str, np.ndarray]:
    """Return the columns of (S, K) `scores` as `mode_1` to `mode_K`."""
    return {f"mode_{number}": column for number, column in enumerate(scores.T, start=1)}


def stack_values_by_name(subjects: Sequence[Mapping[str, np.ndarray | float | None]]) -> dict[str, np.ndarray]:
    """Stack the values of each name into one array with a row per subject, NaN where a subject has none.

    >>> stack_values_by_name([{"a": 1.0}, {"a": None, "b": 2.0}])
    {'a': array([ 1., nan]), 'b': array([nan,  2.])}
    """
    stacked: dict[str, np.ndarray] = {}
    for row, values_by_name in enumerate(subjects):
        for name, value in values_by_name.items():
            if name not in stacked:
                stacked[name] = np.full((len(subjects), *np.shape(np.asarray(value))), np.nan)
            if value is not None:
                stacked[name][row] = value
    return stacked
