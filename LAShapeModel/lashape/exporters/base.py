"""The interface between the `export` command and the writer of each format."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np

from lashape.ablation.lesion_plan import Plan
from lashape.anatomy.atrium import Atrium
from lashape.diagnostics import log_diagnostic
from lashape.errors import InputError
from lashape.geometry.mesh import Mesh
from lashape.model.shape_model import ShapeModel
from lashape.runtime.atomic import PathLike
from lashape.runtime.progress import ProgressCallback
from lashape.visualization.plan_drawing import format_line_name


@dataclass(frozen=True, eq=False)
class ExportSource:
    """What is exported: a model, or one patient.

    Attributes:
        surface: The source's own mesh of N vertices. For a model it is the mean.
        load_atrium: Returns the labelled atrium. For an unlabelled mesh, it detects the anatomy.
        maps: (N,) arrays on `surface`, by name.
        default_map: The map to show unless the user names another.
        plan: The patient's plan, if there is one.
        model: The model, or None for a patient.
        build_directory: The build that the model belongs to, if it was given by path.
    """

    surface: Mesh
    load_atrium: Callable[[], Atrium]
    maps: Mapping[str, np.ndarray] = field(default_factory=dict)
    default_map: str | None = None
    plan: Plan | None = None
    model: ShapeModel | None = None
    build_directory: Path | None = None


@dataclass(frozen=True, kw_only=True)
class ExportSettings:
    """The fields of `ExportOptions` that exporters read, with the same meanings. None means not given."""

    format: str
    edge_length: float | None
    extension: float | None
    lesion_width: float | None
    fibres: PathLike | None
    modes: int | None
    samples: int | None
    seed: int
    map: str | None
    patient: Sequence[str]
    image: PathLike | None
    series: str | None
    progress: ProgressCallback


class Exporter(ABC):
    """Writes one source in one format."""

    # The format-specific options that this format accepts. The command refuses the others.
    accepted_options: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, source: ExportSource, settings: ExportSettings) -> None:
        self.source = source
        self.settings = settings

    @property
    def writes_directory(self) -> bool:
        """Whether the output is a directory of files, instead of one main file with optional companions."""
        return False

    def resolve_path(self, output: Path) -> Path:
        """Return the main file, or the directory, that the user's `output` stands for."""
        return output

    @abstractmethod
    def write(self, path: Path) -> None:
        """Write the output at `path`, a staging location that is published only if this method returns."""

    def get_model(self) -> ShapeModel:
        """Return the source's model, or raise `InputError` if the source is one patient."""
        if self.source.model is None:
            raise InputError(
                "export.model_required",
                "The {format} format holds a shape model, but the source is one patient.",
                action="Give a model or a build, or choose another {option.format}.",
                format=self.settings.format,
            )
        return self.source.model


def log_patient_warnings(atrium: Atrium, plan: Plan | None) -> None:
    """Log the diagnostics of an atrium and of its plan's lines, which the exported files cannot carry."""
    for diagnostic in atrium.diagnostics:
        log_diagnostic(diagnostic)
    if plan is None:
        return
    for name, line in plan.lines.items():
        outcome = "FAILED its check" if line.diagnostic else "needs review"
        for diagnostic in plan.get_check(name).diagnostics:
            if diagnostic not in atrium.diagnostics:
                log_diagnostic(diagnostic.with_source(f"{format_line_name(name)} {outcome}"))


def format_rows(row_format: str, rows: np.ndarray) -> str:
    """Format each row of a 1D or 2D array as a line of text, with a printf-style `row_format`."""
    text = io.StringIO()
    np.savetxt(text, rows, fmt=row_format)
    return text.getvalue()
