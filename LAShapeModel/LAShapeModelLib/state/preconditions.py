"""The diagnostics for state that an operation needs and the session lacks.

The logic raises them, and the panel shows them as the tooltip of a disabled control.
"""

from lashape.diagnostics import Diagnostic, make_error
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.records import View

NO_ATRIUM = make_error(
    "scene.no_atrium", "There is no atrium yet.", action="Segment one, or select a segmentation or model."
)
NO_STUDY = make_error(
    "scene.no_study", "No study is open.", action="Open a study directory, or an empty directory to start one."
)
NO_BUILD = make_error("scene.no_build", "No build is open.", action="Build a model, or open a finished build.")


def check_shape(patient: PatientRecord | None) -> Diagnostic | None:
    """Return why a patient has no usable shape, if so. Surface points and partial surfaces count as shapes."""
    if patient and patient.shape_error:
        return Diagnostic.from_dict(patient.shape_error)
    return None if patient and patient.shape else NO_ATRIUM


def check_mesh(patient: PatientRecord | None) -> Diagnostic | None:
    """Return why a patient has no closed surface, if so."""
    return check_shape(patient) or (None if patient and patient.has_mesh else NO_ATRIUM)


def check_result(patient: PatientRecord | None, view: View) -> Diagnostic | None:
    """Return why a patient's fit or plan cannot be used, if it is missing or outdated."""
    if patient is None or not patient.get_surface(view):
        return make_error("scene.no_result", "There is no {result} yet.", result=view.value)
    if changed_inputs := patient.find_changed_inputs(view):
        return make_error(
            "scene.outdated_result",
            "The {result} of {patient} is outdated. Changed since it was made: {inputs}.",
            action="Run the {result} again, or undo the change.",
            result=view.value,
            patient=patient.name,
            inputs=[changed_input.value for changed_input in changed_inputs],
        )
    return None
