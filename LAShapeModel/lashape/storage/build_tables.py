"""The per-subject tables of a build directory."""

from pathlib import Path

from lashape.cohort.cohort import Cohort, add_volume_index, name_scores
from lashape.io.tables import write_table
from lashape.storage.build_directory import ERRORS_FILE
from lashape.storage.build_summary import BuildSummary
from lashape.storage.file_names import SCORES_FILE

# Later modes explain too little variance to be worth a column of scores.csv.
_MAX_SCORE_COLUMN_COUNT = 50


def write_error_table(directory: Path, summary: BuildSummary) -> None:
    """Write errors.csv in `directory`. The errors of plain CPD's reference are left empty: it is not registered."""
    rows = (
        subject.to_error_row() | ({} if summary.is_registered(subject) else dict.fromkeys(subject.errors))
        for subject in summary.subjects
    )
    write_table(directory / ERRORS_FILE, rows)


def write_score_table(directory: Path, cohort: Cohort, file_name: str = SCORES_FILE) -> None:
    """Write `file_name` in `directory`: each subject's measurements and leading mode scores."""
    columns = add_volume_index(cohort.measurements, cohort.covariates)
    columns |= name_scores(cohort.scores[:, :_MAX_SCORE_COLUMN_COUNT])
    rows = (
        {"id": subject_id, **{name: float(values[index]) for name, values in columns.items()}}
        for index, subject_id in enumerate(cohort.ids)
    )
    write_table(directory / file_name, rows)
