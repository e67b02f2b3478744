"""The table of groups, covariates and outcomes that belongs to the open build."""

from pathlib import Path

from LAShapeModelLib.panel.page import PanelPage

NO_TABLE = "Select a table with a column id, and a column for each group, covariate or outcome."
_DEFAULT_FILE_NAME = "subjects.csv"


class SubjectsTableChooser:
    """Its `button` selects the table for every page, and `poll_column_names` reports changes to one page."""

    def __init__(self, page: PanelPage) -> None:
        self._page = page
        self._version: tuple[Path, int] | None = None
        self.button = page.create_button("Table…", self._ask_table, "By default the study's subjects.csv.", "open")

    @property
    def path(self) -> Path | None:
        """The table selected for this build, or else that of the study which contains the build."""
        if self._page.check_build():
            return None
        session = self._page.session
        build_directory = Path(session.build_directory)
        candidates = [Path(session.subjects_table_path)] if session.subjects_table_path else []
        candidates += [build_directory.parent / _DEFAULT_FILE_NAME, build_directory / "study" / _DEFAULT_FILE_NAME]
        return next((path for path in candidates if path.is_file()), None)

    def poll_column_names(self) -> list[str] | None:
        """Return the table's column names if it has changed since the last call, and otherwise None."""
        path = self.path
        version = (path, path.stat().st_mtime_ns) if path else None
        if version == self._version:
            return None
        self._version = version
        from lashape.toolkit import read_column_names

        return read_column_names(path) if path else []

    def _ask_table(self) -> None:
        if path := self._page.ask_input_file("Select the table of subjects", "CSV (*.csv)"):
            self._page.session.subjects_table_path = path
