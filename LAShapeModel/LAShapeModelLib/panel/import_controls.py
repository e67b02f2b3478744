"""The controls that open DICOM data or another program's segmentation, and resolve an ambiguous series or segment."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lashape.errors import InputError
from LAShapeModelLib.panel.controls import create_row, set_combo_items
from LAShapeModelLib.panel.messages import PANEL_STYLE, Tone
from LAShapeModelLib.panel.page import PanelPage
from LAShapeModelLib.steps import Steps

_AMBIGUOUS_SERIES_CODE = "dicom.ambiguous_series"
_SEGMENT_SEPARATOR = " + "


@dataclass(frozen=True)
class _PendingImport:
    """An import that needs the option `option_name`, whose possible values `choices` maps from their titles."""

    path: str
    options: dict[str, Any]
    option_name: str
    choices: dict[str, str] = field(default_factory=dict)


class ImportControls:
    """Adds its rows to `page`. The row for a choice is visible only while one is needed."""

    def __init__(self, page: PanelPage) -> None:
        self._page = page
        self._pending: _PendingImport | None = None
        self.directory_button = page.create_button(
            "DICOM directory…",
            lambda: self._start_import(
                page.ask_directory("Select DICOM data, or a directory with a mask per structure")
            ),
            "A scan, with its SEG or RTSTRUCT if it has one; or a directory with a mask per structure.",
            "open",
        )
        self.file_button = page.create_button(
            "Scan or mask file…",
            lambda: self._start_import(page.ask_input_file("Select a scan, a mask, a zip archive or a DICOMDIR")),
            "An image file, a zip archive of DICOM files, a DICOMDIR, a SEG or an RTSTRUCT.",
            "open",
        )
        self.choice_box = page.create_choice(
            tooltip=f"To join segments, type them with “{_SEGMENT_SEPARATOR}” between."
        )
        self.confirm_button = page.create_button("Open", self._confirm_choice, "Opens the selected series or segment.")
        self._choice_row = create_row([self.choice_box, self.confirm_button], stretches=(4, 1))
        page.add_row("", self.directory_button, self.file_button)
        page.add_row("", self._choice_row)

    def refresh(self) -> None:
        """Update the controls."""
        for button in (self.directory_button, self.file_button, self.confirm_button):
            self._page.enable_button(button)
        self._choice_row.visible = self._pending is not None

    def _start_import(self, path: str, **options: Any) -> None:
        def import_in_steps() -> Steps[None]:
            try:
                yield from self._page.logic.open_images_in_steps(path, **options)
            except InputError as error:
                if not self._offer_choice(error, path, options):
                    raise

        self._pending = None
        if path:
            self._page.context.run_blocking_steps(import_in_steps(), f"Reading {Path(path).name}…")

    def _offer_choice(self, error: InputError, path: str, options: dict[str, Any]) -> bool:
        """Return whether `error` lists series or segments to choose from."""
        diagnostic = error.diagnostic
        if error.code == _AMBIGUOUS_SERIES_CODE:
            choices = {cause.parameters["text"]: cause.parameters["label"] for cause in diagnostic.causes}
            self._pending = _PendingImport(path, options, "series", choices)
        elif names := diagnostic.parameters.get("segment_names"):
            self._pending = _PendingImport(path, options, "segments", {name: name for name in names})
        else:
            return False
        self.choice_box.editable = self._pending.option_name == "segments"
        set_combo_items(self.choice_box, list(self._pending.choices))
        self._page.context.show_message(
            f"{diagnostic.render_message(PANEL_STYLE)} Select one, and press Open.", Tone.PROMPT
        )
        return True

    def _confirm_choice(self) -> None:
        if pending := self._pending:
            text = self.choice_box.currentText
            value = pending.choices[text] if pending.option_name == "series" else text.split(_SEGMENT_SEPARATOR)
            self._start_import(pending.path, **pending.options | {pending.option_name: value})
