"""One patient's ostia, and adding the patient to a study."""

from pathlib import Path
from typing import override

from LAShapeModelLib.panel.controls import create_line_edit
from LAShapeModelLib.panel.messages import StatusMessage, Tone, format_count
from LAShapeModelLib.panel.ostia_editor import OstiaEditor
from LAShapeModelLib.panel.page import NextAction, PanelPage, make_button_action, require
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.provenance import signatures_match


class OstiaPage(PanelPage):
    page_id = PageId.OSTIA
    icon_name = "ostia"

    @override
    def create_widgets(self) -> None:
        self._last_detection: tuple[PatientRecord, list[float]] | None = None
        self.editor = OstiaEditor(self)
        self.accept_button = self.create_button(
            "Accept", self.editor.accept_ostia, "Records that you have reviewed the ostia.", "accept"
        )
        self.id_edit = create_line_edit(
            "ID, not a name", "The subject's ID in the study. Do not use the patient's name."
        )
        self.id_edit.connect("textChanged(QString)", self.context.dispatcher.make_slot(self._store_typed_id))
        self.add_button = self.create_button(
            "Add to study", self._add_to_study, "Saves the atrium and its ostia in the open study.", "study"
        )
        self.add_row("", self.accept_button, self.id_edit, self.add_button)

    @override
    def refresh(self) -> None:
        no_mesh = self.check_mesh()
        ostia = self.editor.ostia
        self.editor.refresh(no_mesh)
        self.enable_button(
            self.accept_button,
            no_mesh,
            require(ostia and ostia.is_complete, "Place every ostium, or mark it absent."),
            require(not (ostia and ostia.reviewed), "Already accepted."),
        )

        patient = self.session.patient
        subject_id = None if no_mesh else self.logic.study.current_id
        id_text = subject_id or (patient.typed_subject_id if patient else "")
        if self.id_edit.text != id_text:  # Setting it moves the cursor.
            self.id_edit.text = id_text
        self.id_edit.enabled = not (no_mesh or subject_id)
        self.add_button.text = "Update study" if subject_id else "Add to study"
        if subject_id:
            self.enable_button(self.add_button, require(self._has_unsaved_outline, "The study has this outline."))
        else:
            self.enable_button(self.add_button, no_mesh, require(id_text.strip(), "Type an ID for the subject."))

    @property
    @override
    def is_complete(self) -> bool:
        patient = self.session.patient
        return bool(patient and patient.has_mesh and patient.ostia.reviewed)

    @override
    def get_hint(self) -> StatusMessage:
        if no_mesh := self.check_mesh():
            return StatusMessage(no_mesh)
        if self._has_unsaved_outline:
            text = (
                "The outline has changed since it was added to the study. Update study saves it, and so does a build."
            )
            return StatusMessage(text, Tone.WARNING)
        if not self.is_complete:
            return self.editor.make_hint(
                "Drag a point to move it, or press its button and click the vein. Then accept."
            )
        if subject_id := self.logic.study.current_id:
            return self.editor.make_hint(f"Accepted, and saved in the study as {subject_id}.")
        return self.editor.make_hint("Accepted. Go on to Measure, or type an ID and add this patient to a study.")

    @override
    def get_next_action(self) -> NextAction | None:
        return None if self.is_complete else make_button_action(self.accept_button, "Accept the ostia")

    @override
    def start_automatic_job(self) -> None:
        """Detect the ostia of a new or changed outline. An outline that was rejected is not tried again."""
        patient = self.session.patient
        if patient is None or not patient.has_mesh:
            return
        detection = patient, patient.shape_signature
        is_detected = signatures_match(patient.detection_shape_signature, patient.shape_signature)
        if not is_detected and detection != self._last_detection:
            self._last_detection = detection
            self.editor.detect_ostia()

    @property
    def _has_unsaved_outline(self) -> bool:
        return self.logic.study.current_id in self.logic.study.find_unsaved_outlines()

    def _store_typed_id(self) -> None:
        if patient := self.session.patient:
            patient.typed_subject_id = self.id_edit.text

    def _add_to_study(self) -> None:
        study = self.logic.study
        if self.check_study():
            directory = self.ask_directory("Select a study directory, or an empty one to start a study")
            if not directory:
                return
            study.open(directory)
        subject_id = study.current_id or self.id_edit.text.strip()
        study.add_current(subject_id)
        self.context.show_message(
            f"Saved as {subject_id}. The directory “{Path(self.session.study_directory).name}” now has "
            f"{format_count(len(study.entries), 'subject')}. Load the next scan, or go to Study to build the model."
        )
