"""The module's state: the patients in the scene, the current one, and the open study and build."""

import re
from collections.abc import Callable
from typing import Any, ClassVar, override

import slicer

from lashape.errors import InputError
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.parameter_node import ParameterNodeRecord, StoredValue
from LAShapeModelLib.state.patient_record import PATIENT_FORMAT_VERSION, PatientRecord
from LAShapeModelLib.state.provenance import Provenance
from LAShapeModelLib.state.records import BuildSettings, PlanSettings, ThresholdSettings, View

_SINGLETON_TAG = "LAShapeModel"


class Session(ParameterNodeRecord):
    """All state is in the scene, so a saved scene restores it. The session's own nodes display the open build."""

    view = StoredValue[str]("view", View.ATRIUM)
    is_flat_map_visible = StoredValue[bool]("shows flat map", False)
    # The settings last chosen in the panel, which a new patient starts with.
    default_thresholds = StoredValue[ThresholdSettings]("thresholds", ThresholdSettings(), ThresholdSettings)
    default_plan_settings = StoredValue[PlanSettings]("plan settings", PlanSettings(), PlanSettings)

    study_directory = StoredValue[str]("study", "")
    excluded_ids = StoredValue[list[str]]("excluded", [])
    trusted_ids = StoredValue[list[str]]("trusted", [])
    reflected_ids = StoredValue[list[str]]("reflected", [])
    build_settings = StoredValue[BuildSettings]("settings", BuildSettings(), BuildSettings)

    build_directory = StoredValue[str]("build", "")
    # None unless the panel made the open build from the open study.
    build_provenance = StoredValue[Provenance | None]("build provenance", None, Provenance)
    subjects_table_path = StoredValue[str]("subjects table", "")
    # The output of the last `train` or `predict`.
    prediction_directory = StoredValue[str]("prediction", "")
    visible_map = StoredValue[str]("shown map", "")
    visible_subject_id = StoredValue[str]("shown subject", "")
    visible_chart = StoredValue[str]("shown chart", "")
    # The mode sliders, in standard deviations.
    mode_scores = StoredValue[list[float]]("scores", [])

    # A class variable, because a logic made in the console works on the same scene as the panel's.
    listeners: ClassVar[list[Callable[[], None]]] = []
    # While a file loads, Slicer runs the event loop on every added node. The panel must not see a half-migrated scene.
    is_migrating: ClassVar[bool] = False

    def notify_listeners(self) -> None:
        """Announce that the state has changed."""
        for listener in list(self.listeners):
            listener()

    @override
    def get_parameter_node(self, create: bool = False) -> Any:
        node = self.scene.GetSingletonNode(_SINGLETON_TAG, "vtkMRMLScriptedModuleNode")
        if node is None and create:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(_SINGLETON_TAG)
            node.SetAttribute("ModuleName", _SINGLETON_TAG)
            node = self.scene.AddNode(node)
        return node

    @property
    def patient(self) -> PatientRecord | None:
        """The current patient. Use `visibility.show_patient` to change it together with the views."""
        parameter_node = self.get_node(roles.CURRENT_PATIENT)
        return PatientRecord(self.scene, parameter_node) if parameter_node else None

    @patient.setter
    def patient(self, patient: PatientRecord | None) -> None:
        self.set_node(roles.CURRENT_PATIENT, patient.get_parameter_node() if patient else None)

    @property
    def patients(self) -> list[PatientRecord]:
        nodes = slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode", self.scene)
        return [PatientRecord(self.scene, node) for node in nodes if node.GetAttribute(roles.PATIENT_ATTRIBUTE)]

    def find_owner(self, node: Any) -> PatientRecord | None:
        """Return the patient whose scan, shape or derived node this is."""
        for patient in self.patients:
            if any(patient.get_node(role) is node for role in patient.get_roles()):
                return patient
        return None

    def find_shape_owner(self, shape: Any, scan: Any) -> PatientRecord | None:
        """Return the owner of the node `shape`, if any. Raise `InputError` if it does not also own the node `scan`."""
        owner = self.find_owner(shape)
        if owner and owner != self.find_owner(scan):
            raise InputError(
                "scene.shape_of_another_patient",
                "{shape} belongs to {patient}, not to {scan}.",
                shape=shape.GetName(),
                patient=owner.name,
                scan=scan.GetName(),
            )
        return owner

    def get_or_create_scan_patient(self, volume: Any) -> PatientRecord:
        """Return the owner of a volume node, or a new patient whose scan it is."""
        patient = self.find_owner(volume)
        if patient is None:
            patient = self.add_patient(volume.GetName())
            patient.set_node(roles.SCAN, volume)
        return patient

    def add_patient(self, name: str) -> PatientRecord:
        """Add a patient with no nodes and the default settings. `name` is made unique."""
        parameter_node = slicer.vtkMRMLScriptedModuleNode()
        parameter_node.SetName("LAShapeModel patient")
        parameter_node.SetAttribute(roles.PATIENT_ATTRIBUTE, "yes")
        patient = PatientRecord(self.scene, self.scene.AddNode(parameter_node))
        patient.format_version = PATIENT_FORMAT_VERSION
        self.apply_default_settings(patient)
        self.rename_patient(patient, name)
        return patient

    def apply_default_settings(self, patient: PatientRecord) -> None:
        """Give a patient the settings that were last chosen in the panel."""
        patient.thresholds = self.default_thresholds
        patient.plan_settings = self.default_plan_settings

    def rename_patient(self, patient: PatientRecord, name: str) -> None:
        """Rename a patient, adding a number if Slicer would otherwise save two patients' nodes to one file."""
        used_names = {_normalise_file_name(other.name) for other in self.patients if other != patient}
        unique_name = name
        number = 1
        while _normalise_file_name(unique_name) in used_names:
            number += 1
            unique_name = f"{name} ({number})"
        patient.source_name = name
        patient.rename(unique_name)

    def synchronise_patients(self) -> None:
        """Remove patients whose nodes were all deleted, and rename those whose source was renamed or imported twice."""
        used_names = set()
        for patient in self.patients:
            if not patient.get_roles() and not (patient.shape_file and patient == self.patient):
                self.scene.RemoveNode(patient.get_parameter_node())
                continue
            source = patient.scan or patient.get_node(roles.SHAPE)
            if source and not source.GetAttribute(roles.ROLE_ATTRIBUTE) and source.GetName() != patient.source_name:
                self.rename_patient(patient, source.GetName())
            elif _normalise_file_name(patient.name) in used_names:
                self.rename_patient(patient, patient.source_name)
            used_names.add(_normalise_file_name(patient.name))


def _normalise_file_name(name: str) -> str:
    """Slicer drops some characters from file names, and Windows and macOS ignore case."""
    return re.sub(r"[^a-z0-9_()-]", "", name.lower())
