"""The top row of the panel: the current patient, and the standard 3D views."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer

from LAShapeModelLib.panel.context import PanelContext
from LAShapeModelLib.panel.controls import create_combo_box, set_combo_items
from LAShapeModelLib.scene import camera, visibility
from LAShapeModelLib.state.records import PATIENT_VIEWS, View

_VIEW_TOOLTIPS = {
    "PA": "View from the posterior.",
    "AP": "View from the anterior.",
    "LAO": f"Left anterior oblique view, {camera.STANDARD_VIEW_ANGLES['LAO']:.0f}°.",
    "RAO": f"Right anterior oblique view, {-camera.STANDARD_VIEW_ANGLES['RAO']:.0f}°.",
}


class PanelHeader:
    """Names the current patient, and offers the other patients and every scan in the scene."""

    def __init__(self, context: PanelContext, select_patient: Callable[[Any], None]) -> None:
        self._session = context.session
        self._select_patient = select_patient
        self._choices: list[Any] = []
        self.patient_box = create_combo_box(on_activated=context.make_user_slot(self._on_patient_selected))
        self.patient_box.styleSheet = "QComboBox { font-weight: bold }"
        self.patient_box.toolTip = "The patient that the panel works on: always the one whose scan is in the slices."

        self.widget = qt.QWidget()
        layout = qt.QHBoxLayout(self.widget)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addWidget(self.patient_box, 1)
        self.view_buttons = {}
        for name, tooltip in _VIEW_TOOLTIPS.items():
            button = self.view_buttons[name] = qt.QToolButton()
            button.text = name
            button.toolTip = tooltip
            button.connect(
                "clicked()", context.dispatcher.make_slot(partial(camera.set_standard_view, self._session, name))
            )
            layout.addWidget(button)

    def refresh(self) -> None:
        """Update the list of patients from the scene."""
        session = self._session
        patients = session.patients
        unowned_scans = [
            volume
            for volume in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode", session.scene)
            if volume.GetClassName() == "vtkMRMLScalarVolumeNode"
            and not volume.GetHideFromEditors()
            and not session.find_owner(volume)
        ]
        names = [patient.name for patient in patients]
        self._choices = [*names, *unowned_scans]
        titles = [*names, *(scan.GetName() for scan in unowned_scans)]
        visible_patient = session.patient if visibility.get_patient_view(session) else None
        if visible_patient is None:
            self._choices.insert(0, None)
            titles.insert(0, self._get_placeholder(has_choices=bool(titles)))
        set_combo_items(self.patient_box, titles)
        self.patient_box.currentIndex = patients.index(visible_patient) if visible_patient else 0

    def _get_placeholder(self, has_choices: bool) -> str:
        """Describe what is displayed instead of a patient, whose name must never appear above another subject."""
        session = self._session
        if session.view == View.STUDY:
            return f"Study: {Path(session.study_directory).name}" if session.study_directory else "No study yet"
        if session.view in PATIENT_VIEWS:
            return "No patient: select one" if has_choices else "No patient: load a scan"
        if not session.build_directory:
            return "The shipped atlas"
        return f"The model, on {session.visible_subject_id}" if session.view == View.ERRORS else "The model"

    def _on_patient_selected(self) -> None:
        if choice := self._choices[self.patient_box.currentIndex]:
            self._select_patient(choice)
