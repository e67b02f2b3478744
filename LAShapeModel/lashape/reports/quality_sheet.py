"""The quality-control sheet: a thumbnail of every subject, with the flagged ones first."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.measurements import format_measurement
from lashape.anatomy.parts import BODY, REGIONS
from lashape.anatomy.sections import Section
from lashape.diagnostics import Diagnostic
from lashape.geometry.geodesics import extract_isocontours
from lashape.io.meshes import read_mesh_with_arrays
from lashape.reports.report_files import THUMBNAILS_DIRECTORY
from lashape.reports.templating import ReportFigure
from lashape.runtime.atomic import write_bytes
from lashape.runtime.progress import ProgressCallback
from lashape.storage.build_directory import Build
from lashape.storage.build_summary import SubjectRecord
from lashape.visualization.subject_thumbnail import render_subject_thumbnail


@dataclass(frozen=True)
class QualitySheetEntry:
    """One subject on the sheet: a line of `facts`, the `warnings` to review, and the path of its thumbnail."""

    id: str
    facts: str
    warnings: list[Diagnostic]
    thumbnail_path: Path

    @property
    def relative_url(self) -> str:
        """The thumbnail's URL from a page in the build directory."""
        return f"{THUMBNAILS_DIRECTORY}/{quote(self.thumbnail_path.name)}"

    @property
    def data_uri(self) -> str:
        """The thumbnail's content, for a self-contained page."""
        return ReportFigure(self.thumbnail_path.name, self.thumbnail_path.read_bytes(), "").data_uri


def make_sheet_entries(build: Build, output_directory: Path, progress: ProgressCallback) -> list[QualitySheetEntry]:
    """Make an entry per subject, worst first. Thumbnails that `build` lacks are rendered into `output_directory`."""
    entries = []
    subjects = build.record.subjects_worst_first
    for index, subject in enumerate(subjects):
        relative_path = Path(THUMBNAILS_DIRECTORY, f"{subject.id}.svg")
        path = build.folder / relative_path
        if not path.is_file():
            progress("Drawing the subjects", index, len(subjects))
            path = output_directory / relative_path
            write_bytes(path, render_subject_thumbnail(load_subject_atrium(build, subject)))
        entries.append(QualitySheetEntry(subject.id, _format_facts(subject), subject.warnings, path))
    return entries


def load_subject_atrium(build: Build, subject: SubjectRecord) -> Atrium:
    """Load the surface of `subject` from `build`. Its rings are reconstructed from the borders of its regions."""
    surface, arrays = read_mesh_with_arrays(build.folder / "surfaces" / f"{subject.id}.vtp")
    regions = arrays["region"].astype(int)
    openings = {}
    for region in np.unique(regions[regions != BODY]):
        smoothed_mask = surface.average_neighbours(surface.average_neighbours((regions == region).astype(float)))
        if borders := extract_isocontours(surface, 0.5 - smoothed_mask):
            openings[REGIONS[region]] = Section.from_ring(borders[0])
    return Atrium(surface, regions, openings, np.array(subject.pose), unsure=frozenset(subject.uncertain_veins))


def _format_facts(subject: SubjectRecord) -> str:
    facts = [subject.variant]
    if (volume_ml := subject.measurements["volume_ml"]) is not None:
        facts.append(f"{format_measurement('volume_ml', volume_ml)} mL")
    if subject.expected_error_mm is not None:
        facts.append(f"expected error {subject.expected_error_mm:.1f} mm")
    return "; ".join(filter(None, facts))
