"""The build's report, and the model for other programs."""

from pathlib import Path
from typing import override

from LAShapeModelLib.panel.export_controls import ExportChoice, ExportControls
from LAShapeModelLib.panel.messages import StatusMessage
from LAShapeModelLib.panel.page import NextAction, PanelPage, make_button_action, open_in_browser
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.state.records import View

_FORMATS = {
    "Meshes (.vtp)": ExportChoice("vtp", "", ("edge_length", "extension")),
    "Meshes (.stl)": ExportChoice("stl", "", ("edge_length", "extension")),
    "Statismo and Scalismo": ExportChoice("statismo", "model.h5"),
    "ShapeWorks": ExportChoice("shapeworks"),
    "openCARP": ExportChoice("opencarp", "atrium", ("edge_length",)),
    "CARTO": ExportChoice("carto", "atrium.vtk"),
}


class ExportPage(PanelPage):
    page_id = PageId.EXPORT
    icon_name = "export"
    views = (View.MODES,)

    @override
    def create_widgets(self) -> None:
        self.report_button = self.create_button(
            "Write the report", self._write_report, "Writes report.html beside the model, and opens it.", "report"
        )
        self.add_row("", self.report_button)
        self.export_controls = ExportControls(self, _FORMATS, self._export)

    @override
    def enter(self) -> None:
        self.logic.results.show_scores(self.session.mode_scores)

    @override
    def refresh(self) -> None:
        self.enable_button(self.report_button, self.check_build())
        self.enable_button(self.export_controls.button)
        self.export_controls.refresh()

    @override
    def get_hint(self) -> StatusMessage:
        if self.check_build():
            return StatusMessage("No build is open, so the shipped atlas is exported.")
        return StatusMessage("The report shows every subject, the model's quality and the comparisons.")

    @override
    def get_next_action(self) -> NextAction | None:
        return make_button_action(self.export_controls.button if self.check_build() else self.report_button)

    def _write_report(self) -> None:
        path = Path(self.session.build_directory, "report.html")
        self.context.start_job(self.logic.report, on_success=lambda: open_in_browser(path))

    def _export(self) -> None:
        choice = self.export_controls.choice
        if directory := self.ask_directory("Export into"):
            output = Path(directory, choice.file_name)
            self.context.start_job(self.logic.export, None, choice.format, output, **self.export_controls.options)
