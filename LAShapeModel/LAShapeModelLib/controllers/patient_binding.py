"""The base of the controllers that work on one patient."""

from lashape.errors import InputError
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.preconditions import NO_ATRIUM
from LAShapeModelLib.state.session import Session


class PatientBinding:
    """Works on a fixed `patient`, as a job's result must, or by default on whoever is current at each call."""

    def __init__(self, session: Session, patient: PatientRecord | None = None) -> None:
        self._session = session
        self._bound_patient = patient

    @property
    def _optional_patient(self) -> PatientRecord | None:
        return self._bound_patient or self._session.patient

    @property
    def _patient(self) -> PatientRecord:
        patient = self._optional_patient
        if patient is None:
            raise InputError.from_diagnostic(NO_ATRIUM)
        if not patient.is_in_scene:
            raise InputError(
                "scene.patient_removed", "{patient} has been removed from the scene.", patient=patient.name
            )
        return patient
