"""The layout of a build directory, and `Build`, which reads one."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lashape.cohort.cohort import Cohort, stack_values_by_name
from lashape.diagnostics import PYTHON_STYLE, Diagnostic, DiagnosticStyle, join_messages
from lashape.geometry.mesh import Mesh
from lashape.io.meshes import read_mesh, read_mesh_with_arrays, write_vtp
from lashape.migrations import migrate_build_summary
from lashape.model.atrial_model import MODEL_FILE_NAME, AtrialModel
from lashape.model.shape_model import ShapeModel
from lashape.registration.correspondence import Correspondence
from lashape.runtime.atomic import PathLike, write_text
from lashape.statistics.covariates import Covariates
from lashape.statistics.permutation import format_p_value
from lashape.storage.build_summary import FORMAT_VERSION, BuildSummary
from lashape.storage.file_names import REPORT_FILE, SCORES_FILE
from lashape.storage.manifest import STATE_DIRECTORY, Manifest, compute_checksum, compute_checksums, is_contained_path
from lashape.storage.map_tables import GAPS_FILE, SEGMENTS_FILE
from lashape.storage.output import ManagedOutput
from lashape.storage.summary_file import read_summary

if TYPE_CHECKING:
    import pandas as pd

SUMMARY_FILE = "build.json"
ERRORS_FILE = "errors.csv"
TESTS_FILE = "tests.csv"
COMPARISONS_FILE = "comparisons.vtp"
STATISTICS_FILE = "statistics.json"
ALIGNED_FILE = "aligned.csv"
# A build fails before its long work if one of these exists and is the user's.
TOP_LEVEL_FILES = (
    MODEL_FILE_NAME,
    ERRORS_FILE,
    SCORES_FILE,
    SEGMENTS_FILE,
    GAPS_FILE,
    COMPARISONS_FILE,
    TESTS_FILE,
    STATISTICS_FILE,
    ALIGNED_FILE,
    REPORT_FILE,
    SUMMARY_FILE,
)
PER_SUBJECT_DIRECTORIES = ("surfaces", "registered", "proposed_ostia", "segmented", "quality")
# Round upper limits for the colour scale of errors. The scale takes the first that exceeds the worst subject's 95th
# percentile by the factor below, so that the remaining 5% are not all saturated.
_ERROR_SCALE_LIMITS_MM = (1.0, 2.0, 3.0, 5.0, 10.0, 15.0, 20.0)
_ERROR_SCALE_FACTOR = 1.5


def get_build_output(directory: PathLike, inputs: Iterable[PathLike] = ()) -> ManagedOutput:
    """Return the output for writing the build in `directory`, which will not replace any of `inputs`.

    Users may delete the state directory, so the checksums in build.json serve as the fallback manifest.
    """
    summary_path = Path(directory, SUMMARY_FILE)
    try:
        listed_files = json.loads(summary_path.read_text("utf-8"))["files"]
        files = {name: checksum for name, checksum in listed_files.items() if is_contained_path(name)}
        fallback = Manifest(dict.fromkeys(TOP_LEVEL_FILES, "") | files | {SUMMARY_FILE: compute_checksum(summary_path)})
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
        fallback = None
    return ManagedOutput(directory, "build", inputs=inputs, keep_edits=True, fallback_manifest=fallback)


def get_cache_directory(build_directory: PathLike) -> Path:
    """Return the directory of the build's `ArrayCache`."""
    return Path(build_directory).absolute() / STATE_DIRECTORY / "cache"


def write_registered(
    directory: Path, template_arrays: Mapping[str, np.ndarray], subject_id: str, correspondence: Correspondence
) -> None:
    """Write registered/<subject_id>.vtp in `directory`, with its errors, its maps and the (N,) `template_arrays`."""
    arrays = {**correspondence.get_error_maps(), **template_arrays}
    arrays |= {name: values for name, values in correspondence.values.items() if name not in arrays}
    write_vtp(directory / "registered" / f"{subject_id}.vtp", correspondence.wall, **arrays)


def write_summary(directory: Path, summary: BuildSummary, removed_files: Collection[str] = ()) -> None:
    """Write build.json in `directory`, listing the files there and those of `summary` except `removed_files`."""
    files = {name: checksum for name, checksum in summary.files.items() if name not in removed_files}
    files |= compute_checksums(directory)
    files.pop(SUMMARY_FILE, None)
    write_text(directory / SUMMARY_FILE, json.dumps(replace(summary, files=files).to_dict()))


class Build:
    """A finished build, read from its directory.

    Args:
        folder: The directory that `build` wrote.
        diagnostics: Diagnostics of the run that made it, which are shown but not stored.

    Attributes:
        record: The typed content of build.json.
        settings: The model's settings.
        diagnostics: What the user should know about the build as a whole.
    """

    def __init__(self, folder: PathLike, diagnostics: Sequence[Diagnostic] = ()) -> None:
        self.folder = Path(folder)
        ManagedOutput(folder, "build").recover()
        content = read_summary(self.folder / SUMMARY_FILE, "build", FORMAT_VERSION)
        self.record = BuildSummary.from_dict(migrate_build_summary(content))
        self.settings = self.record.settings
        self.diagnostics = (*diagnostics, *self.record.diagnostics)

    def with_record(self, record: BuildSummary) -> Self:
        """Return the same directory described by `record`, such as a summary that is not yet written."""
        build = type(self)(self.folder)
        build.record, build.diagnostics = record, record.diagnostics
        return build

    @cached_property
    def summary(self) -> dict[str, Any]:
        """`record` as JSON values."""
        return self.record.to_dict()

    @cached_property
    def subjects(self) -> list[dict[str, Any]]:
        """A dictionary per subject, worst first, with the columns of errors.csv and `measurements`."""
        return [subject.to_dict() for subject in self.record.subjects_worst_first]

    @property
    def notes(self) -> list[str]:
        """`diagnostics` as text."""
        return [diagnostic.render() for diagnostic in self.diagnostics]

    @cached_property
    def model(self) -> ShapeModel:
        """The PCA model."""
        return ShapeModel.load(self.folder / MODEL_FILE_NAME)

    @cached_property
    def atrial_model(self) -> AtrialModel:
        """The PCA model with its template, method and norms."""
        return AtrialModel(self.model)

    @property
    def error_scale_mm(self) -> float:
        """The upper limit of the colour scale of mesh-to-mesh distance, which all subjects share."""
        required_mm = _ERROR_SCALE_FACTOR * self.get_column("surface_p95_mm").max()
        return next((limit for limit in _ERROR_SCALE_LIMITS_MM if limit >= required_mm), _ERROR_SCALE_LIMITS_MM[-1])

    def get_column(self, name: str) -> np.ndarray:
        """Return the non-empty values in the column `name` of errors.csv, worst subject first."""
        return self.record.get_error_column(name)

    def registered(self, subject: str) -> tuple[Mesh, np.ndarray]:
        """Read the template registered to `subject`, and its (N,) two-way distance to the subject's surface in mm."""
        mesh, arrays = self.registered_with_arrays(subject)
        return mesh, arrays["two_way_error_mm"]

    def registered_with_arrays(self, subject: str) -> tuple[Mesh, dict[str, np.ndarray]]:
        """Read the template registered to `subject`, in that subject's frame, with all its (N,) arrays by name."""
        return read_mesh_with_arrays(self.folder / "registered" / f"{subject}.vtp")

    def read_surface(self, subject_id: str) -> Mesh:
        """Read the subject's own surface, to which the template was registered."""
        return read_mesh(self.folder / "surfaces" / f"{subject_id}.vtp")

    def comparison(self, number: int) -> tuple[Mesh, np.ndarray, np.ndarray]:
        """Read the test of shape `number`, from 1: the mean shape, the (N,) effect in mm and the (N,) corrected p."""
        mesh, arrays = read_mesh_with_arrays(self.folder / COMPARISONS_FILE)
        return mesh, arrays[f"effect_mm_{number}"], arrays[f"p_{number}"]

    def cohort(self, covariates: Covariates | None = None) -> Cohort:
        """Load the subjects as aligned arrays, in the order of scores.csv, with `covariates` or with none."""
        ids = self.record.ids
        shapes = np.empty((len(ids), *self.model.mean.shape))
        maps = []
        for shape, subject_id in zip(shapes, ids, strict=True):
            mesh, arrays = self.registered_with_arrays(subject_id)
            centre = 0.0 if self.settings.removes_pose else self.read_surface(subject_id).centroid
            shape[:] = self.atrial_model.align_points(mesh.points - centre)
            maps.append({name: arrays[name] for name in self.record.map_names if name in arrays})
        measurements = stack_values_by_name([subject.measurements for subject in self.record.subjects])
        covariates = covariates or Covariates.none(ids)
        return Cohort(ids, self.atrial_model, shapes, stack_values_by_name(maps), measurements, covariates)

    def to_frame(self) -> "pd.DataFrame":
        """Return the columns of errors.csv and the measurements, with a row per subject indexed by ID."""
        from lashape.notebook import make_data_frame

        return make_data_frame([own.to_error_row() | dict(own.measurements) for own in self.record.subjects], "id")

    def describe(self, style: DiagnosticStyle = PYTHON_STYLE) -> str:
        """Summarise the errors, tests and diagnostics in a few lines, spelling options in `style`."""
        noun = "synthetic subjects" if self.record.is_synthetic else "subjects"
        lines = [f"Built a model of {len(self.record.subjects)} {noun} in {self.folder}.", *self._describe_errors()]
        for comparison in self.record.comparisons:
            if comparison["p_shape"] is not None:
                lines.append(f"Shape by {comparison['title']} (p {format_p_value(comparison['p_shape'])}).")
        for subject in self.record.subjects_worst_first:
            if subject.warnings:
                lines.append(f"Check {subject.id}: {join_messages(subject.warnings)}.")
        return "\n".join(lines + [diagnostic.render(style) for diagnostic in self.diagnostics])

    def _describe_errors(self) -> list[str]:
        if len(expected := self.get_column("expected_error_mm")):
            lines = [f"Expected error: {expected.mean():.1f} mm between two segmentations of one scan."]
        else:
            lines = [f"Surface error: {self.get_column('surface_mean_mm').mean():.2f} mm."]
        if len(offsets := self.get_column("ostium_mm")):
            before_mm = self.get_column("ostium_before_mm").mean()
            lines.append(f"Ostium error: {offsets.mean():.1f} mm, from {before_mm:.1f} mm before registration.")
            click_count, snapped_count = self.record.count_scoring_clicks()
            if snapped_count:
                lines.append(f"{snapped_count} of the {click_count} clicks were snapped to the centre of an ostium.")
        elif any(subject.guiding_veins for subject in self.record.subjects):
            lines.append("The ostia guided the registration, so they cannot score it. A blind build measures them.")
        return lines

    def __str__(self) -> str:
        return self.describe()

    def __repr__(self) -> str:
        return f"Build({str(self.folder)!r}, {len(self.record.subjects)} subjects)"

    def _repr_html_(self) -> str:
        from lashape.notebook import render_summary_html

        facts = {
            "Subjects": len(self.record.subjects),
            "Flagged for review": ", ".join(self.record.flagged_ids) or "none",
            "Modes": len(self.model.variances),
            "Errors": " ".join(self._describe_errors()),
        }
        mean = self.atrial_model.mean
        return render_summary_html("Left atrial shape model", facts, mean.wall, mean.regions, self.diagnostics)
