"""The shared behaviour of the formats that hold one surface per file."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, override

import numpy as np

from lashape.diagnostics import Diagnostic, log_diagnostic, make_warning
from lashape.errors import InputError
from lashape.exporters.base import Exporter, log_patient_warnings
from lashape.geometry.mesh import Mesh
from lashape.io.fibre_fields import read_fibre_field
from lashape.maps.model_segments import WALL_SEGMENT, get_model_segments
from lashape.model.atrial_model import AtrialModel
from lashape.simulation.simulation_mesh import (
    DEFAULT_EDGE_LENGTH_MM,
    DEFAULT_LESION_WIDTH_MM,
    SimulationMesh,
    SimulationSettings,
    build_simulation_mesh,
)

MEAN_NAME = "mean"
# The stem of a patient's file when the output is a directory.
DEFAULT_STEM = "atrium"
# Each mode is written this many standard deviations either side of the mean.
_MODE_SD = 2
_DEFAULT_MODE_COUNT = 3
_DEFAULT_SAMPLE_COUNT = 5


class SurfaceExporter(Exporter):
    """Provides the shapes of a model, and the simulation meshes of a model or a patient."""

    accepted_options = frozenset({"edge_length", "lesion_width", "fibres"})

    def generate_model_shapes(self, mode_count: int, sample_count: int) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the name and (N, 3) points of the mean, modes and samples. The options override the two counts."""
        model, settings = self.get_model(), self.settings
        yield MEAN_NAME, model.mean
        for mode in range(min(mode_count if settings.modes is None else settings.modes, len(model.variances))):
            yield f"mode_{mode + 1}_minus_{_MODE_SD}sd", model.shape([0] * mode + [-_MODE_SD])
            yield f"mode_{mode + 1}_plus_{_MODE_SD}sd", model.shape([0] * mode + [_MODE_SD])
        rng = np.random.default_rng(settings.seed)
        sample_count = sample_count if settings.samples is None else settings.samples
        for index in range(sample_count):
            settings.progress("Drawing random shapes", index, sample_count)
            yield f"sample_{index + 1}", model.sample(rng)

    def build_patient_mesh(self) -> SimulationMesh:
        """Build the simulation mesh of the source's patient, and log every warning about it."""
        settings = self._make_simulation_settings()
        atrium, plan = self.source.load_atrium(), self.source.plan
        self.settings.progress("Meshing", 0, 1)
        result = build_simulation_mesh(atrium, settings, plan.lines.values() if plan else None)
        log_patient_warnings(atrium, plan)
        for diagnostic in result.diagnostics:
            log_diagnostic(diagnostic)
        return result

    def generate_model_meshes(self, sample_count: int) -> Iterator[tuple[str, SimulationMesh]]:
        """Yield the name and simulation mesh of each model shape. A shape that cannot be opened is skipped."""
        settings = self._make_simulation_settings()
        model = AtrialModel(self.get_model())
        mean = replace(model.mean, values={WALL_SEGMENT: get_model_segments(model)})
        for name, points in self.generate_model_shapes(0, sample_count):
            try:
                result = build_simulation_mesh(mean.with_points(points), settings)
            except InputError as error:
                if name == MEAN_NAME:
                    raise
                log_diagnostic(_make_skipped_warning(name, error))
                continue
            for diagnostic in result.diagnostics:
                log_diagnostic(diagnostic.with_source(name))
            yield name, result

    def _make_simulation_settings(self) -> SimulationSettings:
        settings = self.settings
        return SimulationSettings(
            edge_length_mm=settings.edge_length or DEFAULT_EDGE_LENGTH_MM,
            extension_radii=settings.extension or 0.0,
            lesion_width_mm=settings.lesion_width or DEFAULT_LESION_WIDTH_MM,
            fibre_field=None if settings.fibres is None else read_fibre_field(settings.fibres),
        )


class MeshFileExporter(SurfaceExporter):
    """Writes a patient as one file, and a model as a directory of files.

    A model's shapes are closed meshes in correspondence, unless an option asks for simulation meshes.
    """

    suffix: ClassVar[str]

    @abstractmethod
    def write_closed_mesh(self, path: Path, mesh: Mesh) -> None:
        """Write one of a model's shapes with the template's triangles."""

    @abstractmethod
    def write_simulation_mesh(self, path: Path, result: SimulationMesh) -> None:
        """Write an open, remeshed surface."""

    @property
    @override
    def writes_directory(self) -> bool:
        return self.source.model is not None

    @override
    def resolve_path(self, output: Path) -> Path:
        if self.writes_directory or (output.suffix.lower() == self.suffix and not output.is_dir()):
            return output
        return output / f"{DEFAULT_STEM}{self.suffix}"

    @override
    def write(self, path: Path) -> None:
        if self.source.model is None:
            self.write_simulation_mesh(path, self.build_patient_mesh())
        elif self.settings.edge_length or self.settings.extension or self.settings.fibres:
            for name, result in self.generate_model_meshes(_DEFAULT_SAMPLE_COUNT):
                self.write_simulation_mesh(path / f"{name}{self.suffix}", result)
        else:
            for name, points in self.generate_model_shapes(_DEFAULT_MODE_COUNT, _DEFAULT_SAMPLE_COUNT):
                self.write_closed_mesh(path / f"{name}{self.suffix}", self.source.surface.with_points(points))


def _make_skipped_warning(name: str, error: InputError) -> Diagnostic:
    return make_warning(
        "export.shape_skipped", "{name} was not written: {cause}", name=name, cause=error.diagnostic.message
    )
