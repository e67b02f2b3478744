"""The typed content of build.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from lashape.anatomy.parts import VEINS
from lashape.cohort.method_quality import MethodQuality
from lashape.cohort.registered_cohort import RegisteredCohort
from lashape.diagnostics import Diagnostic, Severity, join_codes, join_messages
from lashape.maps.burden import Thresholds
from lashape.maps.fibrosis import MapSettings
from lashape.maps.fibrosis_methods import FibrosisMethod
from lashape.model.settings import ModelSettings

FORMAT_VERSION = 1
_REFERENCE_ROLE = "reference"
# The keys of build.json that are copied from `ShapeModel.info`.
_MODEL_INFO_KEYS = ("settings", "libraries", "networks", "cohort", "synthetic", "norms")


@dataclass(frozen=True)
class SubjectRecord:
    """One subject of a finished build.

    Attributes:
        id: The subject ID.
        is_reference: Whether the subject initialised the template.
        errors: Registration errors by their column in errors.csv, None where one does not apply.
        expected_error_mm: The mean expected error, or None if the method has none.
        variant: The pulmonary vein variant.
        guiding_veins: The veins whose ostia constrained the registration.
        snapped_veins: The veins whose clicks were snapped to the centre of an ostium.
        uncertain_veins: The veins that were detected with low confidence.
        doubts: The messages of the atrium's own warnings, joined by semicolons.
        diagnostics: Every reason to review the subject. The console, errors.csv and the report all show this list.
        user_ostia: The LPS positions of the user's ostia, by vein.
        mapped_ostia: The LPS positions of the template's ostia on the subject, by vein.
        measurements: Values by name, None where one could not be made.
        pose: 3 x 3 rotation to the canonical pose.
    """

    id: str
    is_reference: bool
    errors: Mapping[str, float | None]
    expected_error_mm: float | None
    variant: str
    guiding_veins: tuple[str, ...]
    snapped_veins: tuple[str, ...]
    uncertain_veins: tuple[str, ...]
    doubts: str
    diagnostics: tuple[Diagnostic, ...]
    user_ostia: Mapping[str, list[float]]
    mapped_ostia: Mapping[str, list[float]]
    measurements: Mapping[str, float | None]
    pose: list[list[float]]

    @classmethod
    def from_cohort(cls, cohort: RegisteredCohort, subject_id: str) -> Self:
        """Make the record of the subject `subject_id` of `cohort`."""
        member, errors = cohort.members[subject_id], cohort.errors[subject_id]
        return cls(
            id=subject_id,
            is_reference=subject_id == cohort.reference,
            errors=errors.to_columns(),
            expected_error_mm=errors.expected_error_mm,
            variant=member.variant,
            guiding_veins=member.guiding_veins,
            snapped_veins=member.snapped_veins,
            uncertain_veins=tuple(member.unsure),
            doubts=join_messages(_select_warnings(member.diagnostics)),
            diagnostics=cohort.diagnostics[subject_id],
            user_ostia={vein: position.tolist() for vein, position in member.user_ostia.items()},
            mapped_ostia={vein: position.tolist() for vein, position in errors.mapped_ostia.items()},
            measurements=member.measurements,
            pose=member.pose.tolist(),
        )

    @classmethod
    def from_dict(cls, row: Mapping[str, Any]) -> Self:
        """Invert `to_dict`."""
        return cls(
            id=row["id"],
            is_reference=row["role"] == _REFERENCE_ROLE,
            errors={
                name: value
                for name, value in row.items()
                if name.endswith(("_mm", "_percent")) and name != "expected_error_mm"
            },
            expected_error_mm=row["expected_error_mm"],
            variant=row["variant"],
            guiding_veins=tuple(row["guided"].split()),
            snapped_veins=tuple(row["snapped"].split()),
            uncertain_veins=tuple(row["unsure"].split()),
            doubts=row["doubts"],
            diagnostics=tuple(map(Diagnostic.from_dict, row["diagnostics"])),
            user_ostia=row["marked"],
            mapped_ostia=row["carried"],
            measurements=row["measurements"],
            pose=row["pose"],
        )

    @property
    def warnings(self) -> list[Diagnostic]:
        """The diagnostics that ask for a review. The subject is *flagged* if there are any."""
        return _select_warnings(self.diagnostics)

    def to_error_row(self) -> dict[str, Any]:
        """Return the subject's row of errors.csv."""
        return {
            "id": self.id,
            **self.errors,
            "guided": " ".join(self.guiding_veins),
            "variant": self.variant,
            "unsure": " ".join(self.uncertain_veins),
            "flag": join_messages(self.warnings),
            "doubts": self.doubts,
            "expected_error_mm": self.expected_error_mm,
            "codes": join_codes(self.warnings),
            "role": _REFERENCE_ROLE if self.is_reference else "",
            "snapped": " ".join(self.snapped_veins),
        }

    def to_dict(self) -> dict[str, Any]:
        """Convert to JSON values."""
        return self.to_error_row() | {
            "diagnostics": [diagnostic.to_dict() for diagnostic in self.diagnostics],
            "marked": self.user_ostia,
            "carried": self.mapped_ostia,
            "measurements": self.measurements,
            "pose": self.pose,
        }


@dataclass(frozen=True)
class BuildSummary:
    """The description of a finished build.

    Attributes:
        model_info: The entries of `ShapeModel.info` that describe the build.
        reference: The ID of the subject that initialised the template, or None if the atlas did.
        subjects: The subjects, in the order of scores.csv.
        map_names: The surface maps that at least one subject has.
        thresholds: The thresholds at which the maps' burdens were measured.
        fibrosis_method: The estimator of the intensity ratio maps.
        quality: `MethodQuality.to_dict()` by method name.
        comparisons: `ComparisonRecord.to_dict()` for each test of shape.
        diagnostics: What the user should know about the build as a whole.
        files: The checksum of each generated file, by relative path.
    """

    model_info: Mapping[str, Any]
    reference: str | None
    subjects: tuple[SubjectRecord, ...]
    map_names: tuple[str, ...]
    thresholds: Thresholds
    fibrosis_method: FibrosisMethod
    quality: Mapping[str, Mapping[str, Any]]
    comparisons: tuple[Mapping[str, Any], ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_cohort(
        cls, cohort: RegisteredCohort, quality: Mapping[str, MethodQuality], map_settings: MapSettings
    ) -> Self:
        """Summarise `cohort`, given the `quality` of each method and how its maps were measured."""
        return cls(
            model_info=_select_model_info(cohort.model.pca.info),
            reference=cohort.reference,
            subjects=tuple(SubjectRecord.from_cohort(cohort, subject_id) for subject_id in cohort.ids),
            map_names=tuple(cohort.maps),
            thresholds=map_settings.thresholds,
            fibrosis_method=map_settings.fibrosis_method,
            quality={method: method_quality.to_dict() for method, method_quality in quality.items()},
        )

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Invert `to_dict`."""
        return cls(
            model_info=_select_model_info(content),
            reference=content["reference"],
            subjects=tuple(map(SubjectRecord.from_dict, content["subjects"])),
            map_names=tuple(content["maps"]),
            thresholds=Thresholds(**content["thresholds"]),
            fibrosis_method=FibrosisMethod(content.get("fibrosis_method", FibrosisMethod.MAXIMUM)),
            quality=content["quality"],
            comparisons=tuple(content["comparisons"]),
            diagnostics=tuple(map(Diagnostic.from_dict, content["diagnostics"])),
            files=content["files"],
        )

    @cached_property
    def settings(self) -> ModelSettings:
        return ModelSettings.from_json(self.model_info["settings"])

    @property
    def map_settings(self) -> MapSettings:
        return MapSettings(self.thresholds, self.fibrosis_method)

    @property
    def is_synthetic(self) -> bool:
        return self.model_info["synthetic"]

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(subject.id for subject in self.subjects)

    @property
    def flagged_ids(self) -> list[str]:
        """The IDs of the subjects that need a review."""
        return [subject.id for subject in self.subjects if subject.warnings]

    @property
    def subjects_worst_first(self) -> list[SubjectRecord]:
        """The flagged subjects and then the others, each by decreasing error."""

        def get_sort_key(subject: SubjectRecord) -> tuple[bool, float]:
            return not subject.warnings, -(subject.expected_error_mm or subject.errors["surface_mean_mm"] or 0)

        return sorted(self.subjects, key=get_sort_key)

    def is_registered(self, subject: SubjectRecord) -> bool:
        """Return False for plain CPD's reference, which is the template itself and so has no registration error."""
        return self.settings.method.uses_anatomy or not subject.is_reference

    def get_error_column(self, name: str) -> np.ndarray:
        """Return the registered subjects' values in the column `name` of errors.csv, without the empty cells."""
        return np.array([row[name] for row in self._registered_error_rows if row[name] is not None])

    @cached_property
    def _registered_error_rows(self) -> list[dict[str, Any]]:
        return [subject.to_error_row() for subject in self.subjects_worst_first if self.is_registered(subject)]

    def count_scoring_clicks(self) -> tuple[int, int]:
        """Return how many of the user's ostia score the registration, and how many of those were snapped."""
        is_snapped = [
            vein in subject.snapped_veins
            for subject in filter(self.is_registered, self.subjects)
            for vein in VEINS
            if subject.errors[f"{vein}_mm"] is not None
        ]
        return len(is_snapped), sum(is_snapped)

    def to_dict(self) -> dict[str, Any]:
        """Convert to JSON values. `notes` repeats the diagnostics as text."""
        return {
            "format_version": FORMAT_VERSION,
            **self.model_info,
            "reference": self.reference,
            "subjects": [subject.to_dict() for subject in self.subjects],
            "maps": list(self.map_names),
            "thresholds": asdict(self.thresholds),
            "fibrosis_method": str(self.fibrosis_method),
            "quality": self.quality,
            "comparisons": list(self.comparisons),
            "notes": [diagnostic.render() for diagnostic in self.diagnostics],
            "diagnostics": [diagnostic.to_dict() for diagnostic in self.diagnostics],
            "files": self.files,
        }


def _select_model_info(content: Mapping[str, Any]) -> dict[str, Any]:
    return {key: content[key] for key in _MODEL_INFO_KEYS if key in content}


def _select_warnings(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    return [diagnostic for diagnostic in diagnostics if diagnostic.severity is not Severity.INFO]
