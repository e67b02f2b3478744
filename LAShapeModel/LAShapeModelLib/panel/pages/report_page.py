"""One patient's report, and their exports for other programs."""

from functools import partial
from pathlib import Path
from typing import override

import slicer

from LAShapeModelLib.panel.controls import create_line_edit
from LAShapeModelLib.panel.export_controls import ExportChoice, ExportControls
from LAShapeModelLib.panel.messages import StatusMessage, Tone
from LAShapeModelLib.panel.page import NextAction, make_button_action, open_in_browser
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.panel.pages.fit_page import FitPage
from LAShapeModelLib.panel.plan_checks import get_plan_problems, show_plan_written
from LAShapeModelLib.state.records import View

_DICOM_SEG = "dicom-seg"
_FORMATS = {
    "CARTO": ExportChoice("carto", "atrium.vtk"),
    "Simulation mesh (.vtp)": ExportChoice("vtp", "atrium.vtp", ("edge_length", "extension", "lesion_width")),
    "Simulation mesh (.stl)": ExportChoice("stl", "atrium.stl", ("edge_length", "extension")),
    "openCARP": ExportChoice("opencarp", "atrium", ("edge_length", "lesion_width")),
    "DICOM SEG": ExportChoice(_DICOM_SEG, "atrium.dcm"),
}


class ReportPage(FitPage):
    page_id = PageId.REPORT
    icon_name = "report"
    views = (View.PLAN, View.FIT, View.ATRIUM)

    @override
    def create_widgets(self) -> None:
        self.case_label_edit = create_line_edit(
            "for example, case 17",
            "The report's heading. It holds no name, file name or DICOM tag unless you type one.",
        )
        self.case_label_edit.connect("textChanged(QString)", self.context.dispatcher.make_slot(self._store_case_label))
        self.report_button = self.create_button(
            "Write the report…", self._write_report, "One dated page: anatomy, measurements, scar and plan.", "report"
        )
        self.add_row("Case label", self.case_label_edit)
        self.add_row("", self.report_button)
        self.export_controls = ExportControls(self, _FORMATS, self._export)

    @override
    def refresh(self) -> None:
        patient = self.session.patient
        case_label = patient.case_label if patient else ""
        if self.case_label_edit.text.strip() != case_label:  # Setting it moves the cursor.
            self.case_label_edit.text = case_label
        self.case_label_edit.enabled = patient is not None
        self.enable_button(self.report_button, self._check_report())
        self.enable_button(self.export_controls.button, self._check_report())
        self.export_controls.refresh()

    @property
    @override
    def is_complete(self) -> bool:
        patient = self.session.patient
        return patient is not None and patient.reported_checksum == patient.compute_report_checksum()

    @override
    def get_hint(self) -> StatusMessage:
        patient = self.session.patient
        if unmet_precondition := self._check_report():
            return StatusMessage(unmet_precondition, Tone.WARNING if patient and patient.shape else Tone.HINT)
        if patient is None or not patient.has_current_result(View.PLAN):
            return StatusMessage("There is no plan, so the report will hold the anatomy, measurements and maps.")
        return get_plan_problems(patient) or StatusMessage("Type a case label, and write the report.")

    @override
    def get_next_action(self) -> NextAction | None:
        if self.is_complete:
            return NextAction("Done. Load the next scan", lambda: slicer.util.openAddDataDialog())
        return make_button_action(self.report_button)

    def _check_report(self) -> str:
        """An outdated plan blocks reports and exports, which would otherwise omit it without notice."""
        patient = self.session.patient
        return self.check_result(View.PLAN) if patient and patient.get_surface(View.PLAN) else self.check_shape()

    def _store_case_label(self) -> None:
        if self.session.patient:
            self.logic.patient.set_case_label(self.case_label_edit.text)

    def _write_report(self) -> None:
        patient = self.session.patient
        if patient is None:
            return
        directory = self.ask_directory(f"Select a directory for the report of {patient.name} alone")
        if not directory:
            return

        def on_written() -> None:
            patient.reported_checksum = patient.compute_report_checksum()
            if has_plan:
                show_plan_written(self.context)
            open_in_browser(Path(directory, "report.html"))

        has_plan = patient.has_current_result(View.PLAN)
        if has_plan:
            self.logic.patient.save_plan(directory)
            self.context.start_job(self.logic.report, directory, on_success=on_written)
        else:
            self.start_fit(output=directory, report=True, on_success=on_written)

    def _export(self) -> None:
        """Export the plan if there is one, and otherwise a new fit, which is written beside the export."""
        patient = self.session.patient
        choice, options = self.export_controls.choice, self.export_controls.options
        if patient is None:
            return
        if choice.format == _DICOM_SEG:
            options = patient.scan_source or {"image": self.ask_directory("Select the DICOM directory of this scan")}
            if not options["image"]:
                return
        directory = self.ask_directory(f"Select a directory for the export of {patient.name} alone")
        if not directory:
            return

        output = Path(directory, choice.file_name)
        if patient.has_current_result(View.PLAN):
            on_success = partial(show_plan_written, self.context)
            self.context.start_job(self.logic.export_plan, choice.format, output, on_success=on_success, **options)
        else:
            fit_directory = Path(directory, "fit")
            export = partial(self.context.start_job, self.logic.export, fit_directory, choice.format, output, **options)
            self.start_fit(output=fit_directory, on_success=export)
