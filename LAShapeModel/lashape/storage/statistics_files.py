"""The files of a build that hold its tests, its cohort maps and its aligned coordinates."""

import json
import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, override

import numpy as np

from lashape.cohort.cohort import VOLUME, Cohort, add_volume_index, name_scores
from lashape.cohort.comparison import TESTED_MODE_COUNT, Outcomes, compare
from lashape.cohort.findings import FindingTable, StatisticalFinding, SurfaceComparison
from lashape.cohort.map_summary import summarise_map
from lashape.cohort.members import sample_evenly
from lashape.cohort.method_quality import MAX_QUALITY_SUBJECTS, MethodQuality, compute_patient_curves
from lashape.cohort.scalar_outcomes import compute_repeat_agreement
from lashape.cohort.screening import describe_threats_to_validity
from lashape.diagnostics import Diagnostic
from lashape.geometry.mesh import Mesh
from lashape.io.meshes import write_vtp
from lashape.io.tables import write_table, write_wide_table
from lashape.maps.burden import Thresholds
from lashape.migrations import migrate_statistics
from lashape.runtime.atomic import PathLike, replace_atomically, write_text
from lashape.runtime.progress import ProgressCallback
from lashape.statistics.agreement import Agreement
from lashape.statistics.columns import CovariateColumn
from lashape.statistics.covariates import Covariates
from lashape.storage.build_directory import ALIGNED_FILE, COMPARISONS_FILE, STATISTICS_FILE, TESTS_FILE, Build
from lashape.storage.manifest import STATE_DIRECTORY

if TYPE_CHECKING:
    import pandas as pd

COHORT_MAPS_FILE = "cohort_maps.vtp"
QUALITY_SHAPES_FILE = "quality_shapes.npz"
AGREEMENT_FILE = "agreement.csv"
REMEASURED_FILE = "remeasured.csv"
# The files that each run of the tests replaces or removes.
RESULT_FILES = (TESTS_FILE, COMPARISONS_FILE, STATISTICS_FILE, AGREEMENT_FILE, REMEASURED_FILE)
# In the state directory, because a path may name a patient or a hospital and must stay out of the shared results.
_TABLE_LOCATION_FILE = Path(STATE_DIRECTORY, "subject_table")
_IDS_KEY = "ids"


@dataclass(frozen=True)
class ComparisonRecord:
    """The summary of one contrast's test of shape, whose pointwise arrays are in comparisons.vtp.

    Attributes:
        number: The suffix of its arrays, from 1.
        title: The variable and the contrast.
        variable: The tested term.
        patients: The number of patients.
        paired: Whether within-patient changes were tested.
        p: The smallest corrected p of any point.
        p_shape: The p of the global test, or None if it could not be made.
        significant_percent: The percentage of the area with p at most 0.05.
        largest_effect_mm: The largest absolute effect.
    """

    number: int
    title: str
    variable: str
    patients: int
    paired: bool
    p: float
    p_shape: float | None
    significant_percent: float
    largest_effect_mm: float

    @classmethod
    def from_comparison(cls, comparison: SurfaceComparison) -> Self:
        """Summarise `comparison`."""
        shape = comparison.shape
        return cls(
            number=comparison.number,
            title=comparison.title,
            variable=comparison.contrast.variable,
            patients=len(comparison.contrast.patients),
            paired=comparison.contrast.paired,
            p=float(np.nan_to_num(shape.p, nan=1).min()),
            p_shape=_replace_nan(shape.p_overall),
            significant_percent=shape.significant_percent,
            largest_effect_mm=float(np.abs(np.nan_to_num(shape.effect)).max()),
        )

    def to_dict(self) -> dict[str, Any]:
        """Convert to JSON values."""
        return asdict(self)


@dataclass(frozen=True, eq=False, repr=False)
class SavedStatistics(FindingTable):
    """A build's tests, as stored in its directory: `findings`, `diagnostics` and the following.

    Attributes:
        covariates: The columns that were read from the subject table.
        comparisons: The summary of each contrast's test of shape.
        agreement: The rows of agreement.csv, by measurement. Empty unless three patients have repeat scans.
        thresholds: The scar thresholds of the tested burdens and gaps.
    """

    covariates: Covariates
    comparisons: Sequence[ComparisonRecord] = ()
    agreement: Mapping[str, Agreement] = field(default_factory=dict)
    thresholds: Thresholds = field(default_factory=Thresholds)

    @classmethod
    def of(cls, build: Build, directory: Path | None = None) -> Self:
        """Read the tests of `build` from `directory`, by default its own. Without the file, there are none."""
        ids = build.record.ids
        path = (directory or build.folder) / STATISTICS_FILE
        if not path.is_file():
            return cls((), (), Covariates.none(ids), thresholds=build.record.thresholds)
        content = migrate_statistics(json.loads(path.read_text("utf-8")), list(map(dict, build.record.comparisons)))
        columns = {
            name: CovariateColumn(name, np.array(column["values"], float), tuple(column["levels"]))
            for name, column in content["columns"].items()
        }
        body_surface_m2 = content["body_surface_m2"]
        covariates = Covariates(
            ids,
            np.array(content["patients"]),
            columns,
            tuple(map(tuple, content["tested"])),
            tuple(content["adjusted"]),
            None if body_surface_m2 is None else np.array(body_surface_m2, float),
            tuple(map(Diagnostic.from_dict, content["table_diagnostics"])),
            tuple(content["excluded"]),
        )
        return cls(
            [StatisticalFinding(**_restore_nan(row)) for row in content["findings"]],
            tuple(map(Diagnostic.from_dict, content["diagnostics"])),
            covariates,
            [ComparisonRecord(**row) for row in content["comparisons"]],
            {name: Agreement(**_restore_nan(row)) for name, row in content.get("agreement", {}).items()},
            Thresholds(**content["thresholds"]) if "thresholds" in content else build.record.thresholds,
        )

    @property
    @override
    def headlines(self) -> list[str]:
        lines = super().headlines
        if volume := self.agreement.get(VOLUME):
            lines.append(
                f"Agreement of the volume in {volume.patients} patients with repeat scans: ICC {volume.icc:.2f}, "
                f"limits {volume.limit_low:z.1f} to {volume.limit_high:z.1f} mL. {AGREEMENT_FILE} has the rest."
            )
        return lines

    def to_agreement_frame(self) -> "pd.DataFrame":
        """Return the rows of agreement.csv, indexed by `measurement`."""
        from lashape.notebook import make_data_frame

        return make_data_frame({name: asdict(row) for name, row in self.agreement.items()}).T.rename_axis("measurement")

    def save(self, directory: Path) -> None:
        """Write statistics.json in `directory`, and tests.csv and agreement.csv if they have rows."""
        covariates = self.covariates
        content = {
            "patients": covariates.patients,
            "columns": {
                name: {"values": column.values, "levels": column.levels} for name, column in covariates.columns.items()
            },
            "tested": covariates.tested,
            "adjusted": covariates.adjusted,
            "excluded": covariates.excluded,
            "body_surface_m2": covariates.body_surface_m2,
            "table_diagnostics": [diagnostic.to_dict() for diagnostic in covariates.diagnostics],
            "findings": list(map(asdict, self.findings)),
            "comparisons": list(map(asdict, self.comparisons)),
            "diagnostics": [diagnostic.to_dict() for diagnostic in self.diagnostics],
            "agreement": {name: asdict(row) for name, row in self.agreement.items()},
            "thresholds": asdict(self.thresholds),
        }
        write_text(directory / STATISTICS_FILE, json.dumps(_replace_nan(content)))
        if self.findings:
            write_table(directory / TESTS_FILE, map(asdict, self.findings), number_format=".6g")
        if self.agreement:
            rows = ({"measurement": name, **asdict(row)} for name, row in self.agreement.items())
            write_table(directory / AGREEMENT_FILE, rows, number_format=".6g")


def write_statistics(
    directory: Path, cohort: Cohort, flagged_ids: Collection[str], thresholds: Thresholds, progress: ProgressCallback
) -> SavedStatistics:
    """Test `cohort` against its covariates, measure the agreement of its repeat scans, and write the results.

    Args:
        directory: Where the files are written.
        cohort: The subjects.
        flagged_ids: The subjects that have diagnostics.
        thresholds: The scar thresholds of the measurements, which also apply to the segments.
        progress: Called before each tested term.
    """
    outcomes = Outcomes.of(cohort, thresholds)
    statistics = compare(outcomes, cohort.covariates, progress=progress)
    scores = np.where(cohort.is_truncated[:, None], np.nan, cohort.scores[:, :TESTED_MODE_COUNT])
    scalars = {**add_volume_index(cohort.measurements, cohort.covariates), **name_scores(scores), **outcomes.segments}
    agreement = compute_repeat_agreement(scalars, cohort.covariates)
    diagnostics = [*cohort.covariates.diagnostics, *statistics.diagnostics]
    if statistics.findings:
        diagnostics += describe_threats_to_validity(cohort, flagged_ids)
    records = list(map(ComparisonRecord.from_comparison, statistics.comparisons))
    saved = SavedStatistics(statistics.findings, diagnostics, cohort.covariates, records, agreement, thresholds)
    saved.save(directory)
    _write_comparisons(directory, cohort.model.mean.wall, statistics.comparisons)
    return saved


def write_cohort_arrays(directory: Path, cohort: Cohort, quality: Mapping[str, MethodQuality] | None = None) -> None:
    """Write `cohort`'s aligned coordinates and map summaries in `directory`, and the shapes behind its `quality`."""
    column_names = [f"{axis}{point}" for point in range(1, cohort.shapes.shape[1] + 1) for axis in "xyz"]
    write_wide_table(directory / ALIGNED_FILE, column_names, cohort.ids, cohort.shapes.reshape(len(cohort.ids), -1))
    arrays: dict[str, np.ndarray] = {}
    for name, values in cohort.maps.items():
        summary = summarise_map(values)
        arrays |= {f"{name}_mean": summary.mean, f"{name}_sd": summary.sd, f"{name}_subjects": summary.subjects}
    if arrays:
        write_vtp(directory / COHORT_MAPS_FILE, cohort.model.mean.wall, **arrays)
    if quality:
        content: dict[str, Any] = {method: method_quality.shapes for method, method_quality in quality.items()}
        content[_IDS_KEY] = next(iter(quality.values())).ids
        with replace_atomically(directory / QUALITY_SHAPES_FILE) as path, path.open("wb") as file:
            np.savez(file, **content)


def recompute_quality_curves(directory: Path, cohort: Cohort) -> dict[str, dict[str, Any]]:
    """Recompute a build's quality curves for the patient links of `cohort.covariates`.

    Args:
        directory: The build's directory.
        cohort: Its subjects.

    Returns:
        By method name, the curves and the number of `subjects`. A build without quality_shapes.npz has no shapes of the
        baseline method, so the result then holds only the model's own.
    """
    if (directory / QUALITY_SHAPES_FILE).is_file():
        with np.load(directory / QUALITY_SHAPES_FILE) as archive:
            shapes_by_method = dict(archive)
        ids = shapes_by_method.pop(_IDS_KEY).tolist()
    else:
        indices = sample_evenly(range(len(cohort.ids)), MAX_QUALITY_SUBJECTS)
        ids = [cohort.ids[index] for index in indices]
        shapes_by_method = {cohort.model.settings.method.name: cohort.shapes[indices]}
    return {
        method: {**compute_patient_curves(shapes, ids, cohort.patients_by_id), "subjects": len(ids)}
        for method, shapes in shapes_by_method.items()
    }


def record_table_location(build_directory: PathLike, table_path: PathLike | None) -> None:
    """Record where the build's subject table is, so that `stats` can read other columns. None deletes the record."""
    record_path = Path(build_directory, _TABLE_LOCATION_FILE)
    if table_path is None:
        record_path.unlink(missing_ok=True)
        return
    table, directory = Path(table_path).resolve(), Path(build_directory).resolve()
    # A relative path survives moving the study and the build together. Across Windows drives there is none.
    location = table.relative_to(directory, walk_up=True) if table.drive == directory.drive else table
    record_path.write_bytes(os.fsencode(location.as_posix()))


def find_recorded_table(build_directory: Path) -> Path | None:
    """Return the table that `record_table_location` recorded, or None if there is no record or no such file."""
    record_path = build_directory / _TABLE_LOCATION_FILE
    if not record_path.is_file():
        return None
    table_path = (build_directory.resolve() / os.fsdecode(record_path.read_bytes())).resolve()
    return table_path if table_path.is_file() else None


def _write_comparisons(directory: Path, mean: Mesh, comparisons: Sequence[SurfaceComparison]) -> None:
    arrays = {}
    for comparison in comparisons:
        arrays[f"effect_mm_{comparison.number}"] = comparison.shape.effect
        arrays[f"p_{comparison.number}"] = comparison.shape.p
        for name, effect in comparison.maps.items():
            arrays[f"{name}_effect_{comparison.number}"] = effect.effect
            arrays[f"{name}_p_{comparison.number}"] = effect.p
    if arrays:
        write_vtp(directory / COMPARISONS_FILE, mean, **arrays)


def _replace_nan(value: Any) -> Any:
    """Convert `value` recursively to JSON values, with None for NaN."""
    if isinstance(value, dict):
        return {key: _replace_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_replace_nan(item) for item in (value.tolist() if isinstance(value, np.ndarray) else value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _restore_nan(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key: math.nan if value is None else value for key, value in row.items()}
