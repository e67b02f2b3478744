"""The result of training a predictor or of applying one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lashape.cohort.predictor import OUT_OF_RANGE_CODE, Predictor, SampleSize
from lashape.diagnostics import PYTHON_STYLE, Diagnostic, DiagnosticStyle, join_codes, join_messages
from lashape.statistics.prediction.metrics import (
    AUC,
    BASELINE_MODEL,
    MODEL_DIFFERENCE,
    SHAPE_MODEL,
    PerformanceRow,
    has_added_value,
)
from lashape.statistics.prediction.outcome import ClinicalOutcome

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Predicted risks compared with the outcomes, in the E scans that have both.

    Attributes:
        baseline_risks, risks: (E,) the risks of the baseline model and of the shape model.
        outcome: The observed outcomes.
        patients: (E,) patient indices.
        sample_size: The numbers of scans, patients and events.
        rows: The rows of performance.csv, starting with the AUC or C-index.
    """

    baseline_risks: np.ndarray
    risks: np.ndarray
    outcome: ClinicalOutcome
    patients: np.ndarray
    sample_size: SampleSize
    rows: Sequence[PerformanceRow]

    @property
    def metric_title(self) -> str:
        """The name of the discrimination metric."""
        return "AUC" if self.rows[0].metric == AUC else "C-index"

    @property
    def shows_added_value(self) -> bool:
        """Whether the shape model discriminates significantly better than both the baseline and chance."""
        return has_added_value(self.rows)

    def get_discrimination(self, model: str = SHAPE_MODEL) -> PerformanceRow:
        """Return the AUC or C-index of `model`: "baseline", "shape" or "difference"."""
        return next(row for row in self.rows if row.model == model)


@dataclass(frozen=True, eq=False, repr=False)
class PredictionResult:
    """The risks of S subjects: out of fold from `train`, or from the frozen predictor in `predict`.

    Attributes:
        predictor: The frozen predictor.
        is_cross_validated: Whether this is the result of training.
        ids: The subject IDs.
        risks: (S,) probabilities of the event by the shape model, NaN where none could be predicted.
        baseline_risks: (S,) those by the baseline model.
        evaluation: The comparison with the outcomes, or None if they are unknown.
        diagnostics: Those that concern the whole analysis. Their messages name no subject.
        subject_diagnostics: The reasons to review each subject, by ID.
        directory: Where the files were written, or None.
    """

    predictor: Predictor
    is_cross_validated: bool
    ids: tuple[str, ...]
    risks: np.ndarray
    baseline_risks: np.ndarray
    evaluation: Evaluation | None
    diagnostics: Sequence[Diagnostic]
    subject_diagnostics: Mapping[str, Sequence[Diagnostic]]
    directory: Path | None = None

    @property
    def performance(self) -> "pd.DataFrame":
        """The rows of performance.csv, indexed by `model` and `metric`. Empty if the outcomes are unknown."""
        from lashape.notebook import make_data_frame

        rows = list(map(asdict, self.evaluation.rows if self.evaluation else ()))
        columns = {field.name: [row[field.name] for row in rows] for field in fields(PerformanceRow)}
        return make_data_frame(columns).set_index(["model", "metric"])

    @property
    def headlines(self) -> list[str]:
        """A few sentences that summarise the result."""
        predictor, evaluation = self.predictor, self.evaluation
        lines = [f"Predicted {predictor.risk_description} for {np.isfinite(self.risks).sum()} subjects."]
        if evaluation:
            size = evaluation.sample_size
            kind = "Cross-validated" if self.is_cross_validated else "External validation"
            baseline, shape, difference = (
                format_interval(evaluation.get_discrimination(model))
                for model in (BASELINE_MODEL, SHAPE_MODEL, MODEL_DIFFERENCE)
            )
            conclusion = "adds predictive value" if evaluation.shows_added_value else "shows no clear added value"
            lines += [
                f"{kind} {evaluation.metric_title} (95% CI) in {size.patients} patients with {size.events} events:",
                f"Baseline ({', '.join(predictor.features.baseline_names)}): {baseline}.",
                f"With {', '.join(predictor.shape_model.terms)}: {shape}.",
                f"Difference: {difference}. The shape model {conclusion}.",
            ]
        return lines

    def to_rows(self) -> list[dict[str, object]]:
        """Return the rows of predictions.csv."""
        risk_groups = self.predictor.assign_risk_groups(self.risks).tolist()
        rows = []
        for index, subject_id in enumerate(self.ids):
            row = {
                "id": subject_id,
                "risk": float(self.risks[index]),
                "baseline_risk": float(self.baseline_risks[index]),
                "risk_group": risk_groups[index],
            }
            if not self.is_cross_validated:
                diagnostics = self.subject_diagnostics[subject_id]
                row["outside_training_range"] = any(diagnostic.code == OUT_OF_RANGE_CODE for diagnostic in diagnostics)
                row |= {"flag": join_messages(diagnostics), "codes": join_codes(diagnostics)}
            rows.append(row)
        return rows

    def to_frame(self) -> "pd.DataFrame":
        """Return the rows of predictions.csv, indexed by `id`."""
        from lashape.notebook import make_data_frame

        return make_data_frame(self.to_rows(), index="id")

    def describe(self, style: DiagnosticStyle = PYTHON_STYLE) -> str:
        """Summarise the result and its diagnostics as text, spelling options in `style`."""
        lines = self.headlines
        lines += [f"Check {name}: {join_messages(own)}." for name, own in self.subject_diagnostics.items() if own]
        return "\n".join(lines + [diagnostic.render(style) for diagnostic in self.diagnostics])

    def __str__(self) -> str:
        return self.describe()

    def __repr__(self) -> str:
        text = f"PredictionResult({self.predictor.risk_description!r}, {len(self.ids)} subjects"
        if self.evaluation:
            text += f", {self.evaluation.rows[0].metric}={self.evaluation.get_discrimination().value:.2f}"
        return text + ")"

    def _repr_html_(self) -> str:
        from lashape.notebook import render_summary_html

        facts: dict[str, object] = {"Subjects": len(self.ids)}
        if evaluation := self.evaluation:
            for model in (BASELINE_MODEL, SHAPE_MODEL, MODEL_DIFFERENCE):
                facts[f"{evaluation.metric_title}, {model}"] = format_interval(evaluation.get_discrimination(model))
        title = f"Prediction of {self.predictor.risk_description}, with the high-risk shape"
        high_risk_shape, regions = self.predictor.risk_shapes[1], self.predictor.model.mean.regions
        return render_summary_html(title, facts, high_risk_shape, regions, self.diagnostics)


def format_interval(row: PerformanceRow, decimals: int = 2) -> str:
    """Format the value of `row` with its confidence interval.

    >>> format_interval(PerformanceRow("shape", "auc", 0.714, 0.6, 0.81))
    '0.71 (0.60 to 0.81)'
    """
    return "{:z.{n}f} ({:z.{n}f} to {:z.{n}f})".format(row.value, row.ci_low, row.ci_high, n=decimals)
