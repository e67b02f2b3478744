"""The result of fitting an existing model to every subject of a study."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from lashape.diagnostics import PYTHON_STYLE, Diagnostic, DiagnosticStyle, Severity, join_codes, join_messages
from lashape.model.atrial_model import AtrialModel
from lashape.model.patient_fit import Fit

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class FittedSubject:
    """What a study's result keeps of one subject's `Fit`, for a template of N points.

    Attributes:
        aligned_points: (N, 3) the registered points in the model's frame, in mm.
        is_complete: Whether the body lies within the field of view. Otherwise `aligned_points` is not its true shape.
        measurements: By name, each measurement, or None if it is unavailable.
        maps: By name, the subject's own (N,) surface values, such as fibrosis or voltage.
        expected_error_mm: The mean expected error, or None if the method has none.
        variant: The pattern of the pulmonary veins.
        diagnostics: Those of the atrium and of the fit.
    """

    aligned_points: np.ndarray
    is_complete: bool
    measurements: Mapping[str, float | None]
    maps: Mapping[str, np.ndarray]
    expected_error_mm: float | None
    variant: str
    diagnostics: tuple[Diagnostic, ...]

    @classmethod
    def from_fit(cls, fit: Fit) -> Self:
        """Extract the values from `fit`, without its meshes or its model."""
        correspondence = fit.correspondence
        return cls(
            fit.aligned_points,
            fit.is_complete,
            fit.values,
            correspondence.values,
            correspondence.mean_expected_error_mm,
            correspondence.subject.variant,
            fit.diagnostics,
        )

    @property
    def warnings(self) -> list[Diagnostic]:
        """The diagnostics that ask for a review."""
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity != Severity.INFO]


@dataclass(frozen=True, eq=False)
class StudyFit:
    """A model fitted to S subjects.

    Attributes:
        model: The model, with K modes.
        subjects: Each subject's result, by ID.
        diagnostics: Those that concern the whole study.
    """

    model: AtrialModel
    subjects: Mapping[str, FittedSubject]
    diagnostics: tuple[Diagnostic, ...] = ()

    def __repr__(self) -> str:
        return f"<StudyFit: {len(self.subjects)} subjects, {len(self.model.pca.variances)} scores each>"

    def __str__(self) -> str:
        return self.describe()

    def _repr_html_(self) -> str:
        from lashape.notebook import render_summary_html

        facts = {
            "Subjects": len(self.subjects),
            "To review": ", ".join(self.flagged_ids) or "none",
            "Modes": len(self.model.pca.variances),
            "Compared with": self.model.cohort_name,
        }
        mean_points = np.mean([subject.aligned_points for subject in self.subjects.values()], axis=0)
        mean = self.model.mean
        title = "Fit to a study, with its mean shape"
        return render_summary_html(title, facts, mean.wall.with_points(mean_points), mean.regions, self.diagnostics)

    @property
    def ids(self) -> tuple[str, ...]:
        """The subject IDs, in the order of the rows of `scores`."""
        return tuple(self.subjects)

    @property
    def flagged_ids(self) -> list[str]:
        """The IDs of the subjects that have a warning."""
        return [subject_id for subject_id, subject in self.subjects.items() if subject.warnings]

    @cached_property
    def scores(self) -> np.ndarray:
        """(S, K) each subject's score on each mode, in standard deviations. NaN for a truncated atrium."""
        scores = np.array([self.model.pca.project(subject.aligned_points) for subject in self.subjects.values()])
        scores[[not subject.is_complete for subject in self.subjects.values()]] = np.nan
        return scores

    def to_rows(self) -> list[dict[str, object]]:
        """Return the rows of scores.csv, which all have the same keys."""
        measurement_names = dict.fromkeys(name for subject in self.subjects.values() for name in subject.measurements)
        return [
            {
                "id": subject_id,
                **{name: subject.measurements.get(name) for name in measurement_names},
                **{f"mode_{number}": score for number, score in enumerate(scores.tolist(), start=1)},
                "expected_error_mm": subject.expected_error_mm,
                "variant": subject.variant,
                "doubts": join_messages(subject.warnings),
                "diagnostic_codes": join_codes(subject.diagnostics),
            }
            for (subject_id, subject), scores in zip(self.subjects.items(), self.scores, strict=True)
        ]

    def to_frame(self) -> "pd.DataFrame":
        """Return the rows of scores.csv as a DataFrame indexed by `id`."""
        from lashape.notebook import make_data_frame

        return make_data_frame(self.to_rows(), index="id")

    def describe(self, style: DiagnosticStyle = PYTHON_STYLE) -> str:
        """Summarise the result as text, spelling options in `style`."""
        lines = [f"Fitted {len(self.subjects)} subjects. Compared with: {self.model.cohort_name}."]
        lines += [diagnostic.render(style) for diagnostic in self.diagnostics]
        lines += [f"Review {name}: {join_messages(self.subjects[name].warnings)}." for name in self.flagged_ids]
        return "\n".join(lines)
