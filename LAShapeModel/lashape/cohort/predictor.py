"""A frozen outcome predictor, and its application to a cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from lashape.cohort.cohort import SIZE, Cohort, add_size
from lashape.diagnostics import Diagnostic, make_warning
from lashape.geometry.mesh import Mesh, compute_dot_products
from lashape.maps.fibrosis import MapSettings
from lashape.model.atrial_model import AtrialModel
from lashape.statistics.prediction.features import FeatureBlock, PredictorInputs
from lashape.statistics.prediction.metrics import PerformanceRow
from lashape.statistics.prediction.risk_model import RiskModel
from lashape.statistics.prediction.table_encoding import CovariateEncoding, OutcomeEncoding
from lashape.statistics.subject_table import SubjectTable

if TYPE_CHECKING:
    import pandas as pd

SHAPE_BLOCK = "shape"
MEASUREMENT_BLOCK = "measurements"
RISK_GROUPS = ("low", "intermediate", "high")
OUT_OF_RANGE_CODE = "prediction.outside_training_range"
# Shapes and maps are sampled at about this many points, 3 mm apart, which resolves their leading components.
_SAMPLED_POINT_COUNT = 1500
# A subject with less of a block measured gets no risk, because it would rest mostly on imputed values.
_MIN_MEASURED_FRACTION = 0.5


@dataclass(frozen=True)
class FeatureSelection:
    """The inputs of a predictor besides size.

    Attributes:
        covariates: The baseline covariates.
        uses_shape: Whether the aligned points are a feature block.
        measurement_names: The measurements that form a block.
        map_names: The surface maps, each of which is a block.
    """

    covariates: tuple[CovariateEncoding, ...]
    uses_shape: bool
    measurement_names: tuple[str, ...]
    map_names: tuple[str, ...]

    @property
    def baseline_names(self) -> list[str]:
        """A label for each column of `PredictorInputs.baseline`."""
        return [SIZE, *(name for covariate in self.covariates for name in covariate.feature_names)]

    def extract_inputs(self, cohort: Cohort, table: SubjectTable) -> PredictorInputs:
        """Extract the features of `cohort`, whose covariates are in `table`. An unknown value is NaN."""
        measurements = add_size(cohort.measurements)
        table = replace(table, derived_columns=measurements)
        baseline = np.column_stack([measurements[SIZE], *(covariate.encode(table) for covariate in self.covariates)])
        subject_count, point_count, _ = cohort.shapes.shape
        points = slice(None, None, max(point_count // _SAMPLED_POINT_COUNT, 1))
        blocks = {}
        if self.uses_shape:
            blocks[SHAPE_BLOCK] = FeatureBlock(cohort.shapes[:, points].reshape(subject_count, -1), is_field=True)
        if self.measurement_names:
            columns = [measurements.get(name, np.full(subject_count, np.nan)) for name in self.measurement_names]
            blocks[MEASUREMENT_BLOCK] = FeatureBlock(np.column_stack(columns), is_field=False)
        for name in self.map_names:
            values = cohort.maps.get(name, np.full((subject_count, point_count), np.nan))
            blocks[f"{name} map"] = FeatureBlock(values[:, points], is_field=True)
        return PredictorInputs(baseline, blocks)


@dataclass(frozen=True)
class SampleSize:
    """The numbers of `scans` and `patients` in an analysis, and of the patients with and without an event."""

    scans: int
    patients: int
    events: int
    non_events: int


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """Everything needed to predict an outcome from a new scan. It holds no subject's ID, shape or values.

    Attributes:
        model: The shape model that new subjects are registered with.
        outcome: The columns of the predicted outcome.
        horizon: The time by which the risk applies, or None for a binary outcome.
        features: The inputs.
        baseline_model: The model of size and the baseline covariates.
        shape_model: The model that adds the feature blocks.
        risk_group_limits: The two risks that separate `RISK_GROUPS`: the tertiles of the out-of-fold risks.
        risk_displacement: (N, 3) mm from the mean shape to the high-risk shape, at constant size.
        map_settings: How the training cohort's scar was measured.
        training_size: The size of the training sample.
        training_performance: The cross-validated performance.
    """

    model: AtrialModel
    outcome: OutcomeEncoding
    horizon: float | None
    features: FeatureSelection
    baseline_model: RiskModel
    shape_model: RiskModel
    risk_group_limits: tuple[float, float]
    risk_displacement: np.ndarray
    map_settings: MapSettings
    training_size: SampleSize
    training_performance: Sequence[PerformanceRow]

    @property
    def risk_description(self) -> str:
        """What a predicted risk is the probability of."""
        event = f"{self.outcome.column} = {self.outcome.event_level}"
        return event if self.horizon is None else f"{event} by {self.outcome.time_column} {self.horizon:g}"

    @property
    def risk_shapes(self) -> tuple[Mesh, Mesh]:
        """The typical shapes at 2 SD below and above the mean of the risk that the feature blocks add."""
        mean = self.model.mean.wall
        low, high = (mean.with_points(mean.points + sign * self.risk_displacement) for sign in (-1, 1))
        return low, high

    @property
    def risk_difference_mm(self) -> np.ndarray:
        """(N,) the outward distance from the low-risk shape to the high-risk shape."""
        return 2 * compute_dot_products(self.risk_displacement, self.model.mean.wall.normals)

    def assign_risk_groups(self, risks: np.ndarray) -> np.ndarray:
        """Return the name in `RISK_GROUPS` for each of (S,) `risks`, and "" for NaN."""
        names = np.array(RISK_GROUPS)[np.searchsorted(self.risk_group_limits, risks)]
        return np.where(np.isnan(risks), "", names)

    def predict_risks(self, inputs: PredictorInputs) -> tuple[np.ndarray, np.ndarray, list[list[Diagnostic]]]:
        """Predict the risks of S subjects from `features.extract_inputs`.

        Returns:
            The (S,) risks of the baseline model and of the shape model, NaN for a subject with incomplete inputs, and
            each subject's diagnostics for incomplete inputs and for values outside the training range.
        """
        baseline_names = self.features.baseline_names
        is_missing = dict(zip(baseline_names, np.isnan(inputs.baseline).T, strict=True))
        for name, term in self.shape_model.terms.items():
            fractions = term.transform.compute_measured_fractions(inputs.blocks[name].values)
            is_missing[name] = fractions < _MIN_MEASURED_FRACTION
        is_outside = dict(zip(baseline_names, self.shape_model.find_baseline_outliers(inputs).T, strict=True))
        is_outside |= self.shape_model.find_block_outliers(inputs)

        diagnostics: list[list[Diagnostic]] = [[] for _ in inputs.size]
        for index, subject_diagnostics in enumerate(diagnostics):
            if names := _select_names(is_missing, index):
                template = "No risk was predicted, because these inputs are missing: {inputs}."
                subject_diagnostics.append(make_warning("prediction.missing_inputs", template, inputs=names))
            elif names := _select_names(is_outside, index):
                template = "Outside the training range in {inputs}, so the risk is an extrapolation."
                subject_diagnostics.append(make_warning(OUT_OF_RANGE_CODE, template, inputs=names))
        is_incomplete = np.any(list(is_missing.values()), axis=0)
        baseline_risks, shape_risks = (
            np.where(is_incomplete, np.nan, model.predict_risks(inputs))
            for model in (self.baseline_model, self.shape_model)
        )
        return baseline_risks, shape_risks, diagnostics

    def to_frame(self) -> "pd.DataFrame":
        """Return the shape model's baseline coefficients: log odds or log hazard ratios per unit, indexed by input."""
        from lashape.notebook import make_data_frame

        columns = {"input": self.features.baseline_names, "coefficient": self.shape_model.baseline_coefficients}
        return make_data_frame(columns, index="input")

    def __repr__(self) -> str:
        inputs = [*self.features.baseline_names, *self.shape_model.terms]
        return f"Predictor({self.risk_description!r}, inputs={inputs}, {self.training_size.patients} patients)"


def _select_names(masks: Mapping[str, np.ndarray], index: int) -> list[str]:
    return [name for name, mask in masks.items() if mask[index]]
