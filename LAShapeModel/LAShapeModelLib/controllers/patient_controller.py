"""`logic.patient`: one patient's fit and plan, and the inputs and settings that they depend on."""

from typing import Any

from lashape.errors import InputError
from LAShapeModelLib.controllers.fit_controller import FitController
from LAShapeModelLib.controllers.plan_controller import PlanController
from LAShapeModelLib.mrml.shapes import compute_signature
from LAShapeModelLib.scene import visibility
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.records import PlanSettings, ThresholdSettings, View


class PatientController(FitController, PlanController):
    """Changing an input or a setting here marks the results that depend on it as outdated."""

    @property
    def name(self) -> str | None:
        """The patient's name in the scene, or None if no patient is current."""
        patient = self._optional_patient
        return patient.name if patient else None

    def set_case_label(self, case_label: str) -> None:
        """Set the text that identifies this patient in reports. Nothing else in a report does."""
        self._patient.case_label = case_label.strip()

    def set_lge(self, volume: Any) -> None:
        """Set the volume node in which fibrosis is measured, or None. This outdates the fit, not the lines."""
        patient = self._patient
        if volume is patient.get_node(roles.LGE):
            return
        owner = self._session.find_owner(volume) if volume else None
        if owner and owner != patient:
            if owner.get_derived_roles() or owner.scan is not volume:
                raise InputError(
                    "scene.scan_of_another_patient",
                    "{volume} is the scan of another patient in the scene, {patient}.",
                    volume=volume.GetName(),
                    patient=owner.name,
                )
            self._session.scene.RemoveNode(owner.get_parameter_node())  # The volume has only been viewed.
        patient.lge_signature = compute_signature(volume) if volume else []
        patient.set_node(roles.LGE, volume)
        self._update_results()

    def follow_lge_edits(self) -> None:
        """Take in a change to the late-gadolinium scan's voxels or transform."""
        patient = self._patient
        volume = patient.get_node(roles.LGE)
        signature = compute_signature(volume) if volume else []
        if signature != patient.lge_signature:
            patient.lge_signature = signature
            self._update_results()

    def set_thresholds(self, thresholds: ThresholdSettings) -> None:
        """Set what counts as fibrosis and low voltage, for this patient and for those added later."""
        self._patient.thresholds = self._session.default_thresholds = thresholds
        self._update_results()

    def set_model(self, model_path: str | None) -> None:
        """Set the model to fit: a build directory or model file, or None for the atlas."""
        self._patient.model_path = model_path
        self._update_results()

    def set_plan_settings(self, settings: PlanSettings) -> None:
        """Set the plan's settings, for this patient and for those added later. A new spacing applies at once."""
        patient = self._patient
        patient.plan_settings = settings
        self._session.default_plan_settings = PlanSettings(
            settings.lines, settings.front, settings.behind, settings.spacing
        )
        if patient.has_current_result(View.PLAN):
            self.plan()
        self._update_results()

    def _update_results(self) -> None:
        patient = self._patient
        if patient.get_surface(View.PLAN):
            self.colour_plan()
        patient.update_node_names()
        visibility.update_visibility(self._session)
