"""The file names of a build's report. This module imports none of the packages that draw it."""

from pathlib import Path

from lashape.runtime.packages import require_packages
from lashape.storage.file_names import REPORT_FILE

QUALITY_SHEET_FILE = "quality.html"
FIGURES_DIRECTORY = "figures"
THUMBNAILS_DIRECTORY = "quality"


def list_report_files(build_directory: Path) -> list[str]:
    """List the relative paths of the files in `build_directory` that a new report replaces."""
    figure_paths = (build_directory / FIGURES_DIRECTORY).glob("*")
    return [REPORT_FILE, QUALITY_SHEET_FILE, *(f"{FIGURES_DIRECTORY}/{path.name}" for path in figure_paths)]


def require_report_packages() -> None:
    """Raise `InputError` unless the packages that render reports are installed."""
    require_packages("matplotlib", "jinja2")
