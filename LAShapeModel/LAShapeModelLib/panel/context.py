"""The services that the panel's pages share: slots, jobs, messages, clicks and navigation."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import invalidate_caches
from typing import Any

import slicer

from lashape.diagnostics import Severity
from lashape.errors import Cancelled, DiagnosticError, Doubt, InputError
from LAShapeModelLib.jobs.job import Job
from LAShapeModelLib.jobs.worker_process import get_worker
from LAShapeModelLib.logic import LAShapeModelLogic
from LAShapeModelLib.panel.dispatcher import Action, SlotDispatcher
from LAShapeModelLib.panel.messages import StatusMessage, Tone, render_diagnostic, render_error
from LAShapeModelLib.panel.page_id import PageId
from LAShapeModelLib.panel.point_picker import PointPicker
from LAShapeModelLib.panel.scene_observer import SceneObserver
from LAShapeModelLib.panel.step_runner import StepRunner
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.steps import Steps

_MISSING_PACKAGE_CODE = "runtime.missing_package"


@dataclass(frozen=True)
class _PanelJob:
    job: Job
    on_success: Action | None
    on_input_error: Callable[[Job], object] | None
    restart: Action


@dataclass(frozen=True)
class PatientMessage:
    """The outcome of the last action. It is discarded when `patient` is no longer current."""

    message: StatusMessage
    patient: PatientRecord | None
    overrule: Action | None = None


class PanelContext:
    """A page holds this, and never the panel or another page.

    Attributes:
        page_id: The visible page.
        open_page: Switches to a page, and displays what it works on.
        outcome: The message that replaces the page's hint until the user's next action.
        blocking_steps: Work in Slicer's own process, during which the pages are disabled.
        subject_loader: Loads a study's subject. The pages stay enabled, and the user's next action cancels it.
        subject_errors: By ID, why subjects stopped the last job on the study.
    """

    def __init__(
        self,
        logic: LAShapeModelLogic,
        parent_widget: Any,
        open_page: Callable[[PageId], None],
        select_patient: Callable[[Any], None],
    ) -> None:
        self.logic = logic
        self.session = logic.session
        self.page_id = PageId.SEGMENT
        self.open_page = open_page
        self.outcome: PatientMessage | None = None
        self.subject_errors: dict[str, InputError] = {}
        self.dispatcher = SlotDispatcher(parent_widget, self.session.scene, self._on_action_error)
        self.observer = SceneObserver(logic, self.dispatcher, select_patient)
        self.picker = PointPicker(self.session.scene, self.make_user_slot)
        self.blocking_steps = StepRunner(self.dispatcher)
        self.blocking_description = ""
        self.subject_loader = StepRunner(self.dispatcher)
        self._panel_job: _PanelJob | None = None

    @property
    def has_job(self) -> bool:
        """Whether a job is running, or has ended and not yet been handled."""
        return self.logic.is_busy or self._panel_job is not None

    def make_user_slot(self, action: Action) -> Callable[[], None]:
        """Return a slot for a deliberate action, which first clears the last message and processes pending drags."""

        def run_action() -> None:
            self.outcome = None
            self.subject_loader.stop()
            self.observer.flush_drags()
            action()

        return self.dispatcher.make_slot(run_action)

    def start_job(
        self,
        command: Callable[..., Job],
        *arguments: Any,
        on_success: Action | None = None,
        on_input_error: Callable[[Job], object] | None = None,
        **options: Any,
    ) -> None:
        """Start one of the logic's commands in the background.

        Args:
            command: The logic's method.
            arguments: Its positional arguments.
            on_success: Called afterwards, unless another patient has become current.
            on_input_error: Called with the job if its input was rejected.
            options: Its keyword arguments.
        """

        def start() -> None:
            self._panel_job = _PanelJob(command(*arguments, wait=False, **options), on_success, on_input_error, start)

        start()

    def handle_finished_job(self) -> None:
        """Report how the panel's job ended, if it has, and call its callback."""
        panel_job = self._panel_job
        if panel_job is None or panel_job.job.running:
            return
        self._panel_job = None
        job = panel_job.job
        self.observer.skip_debounce()
        if isinstance(job.error, Cancelled):
            self.show_message(job.message, Tone.HINT)
        elif job.error:
            is_restartable = job.patient in (None, self.session.patient)
            if is_restartable and self._offer_installation(job.error, panel_job.restart):
                return
            self.show_error(job.error, self._make_overrule_action(job.patient, panel_job.restart, job.command))
            if panel_job.on_input_error and isinstance(job.error, InputError):
                panel_job.on_input_error(job)
        else:
            if job.writes_user_files:
                has_warning = any(warning.severity != Severity.INFO for warning in job.warnings)
                text = "\n".join([job.summary, *map(render_diagnostic, job.warnings)])
                self.show_message(text, Tone.WARNING if has_warning else Tone.SUCCESS)
            if panel_job.on_success and job.patient in (None, self.session.patient):
                panel_job.on_success()

    def run_blocking_steps(self, steps: Steps[object], description: str) -> None:
        """Run `steps` with the pages disabled and `description` in the status bar."""
        self.blocking_description = description
        self.blocking_steps.start(steps)

    def show_message(self, text: str, tone: Tone = Tone.SUCCESS) -> None:
        """Show the outcome of an action."""
        self.outcome = PatientMessage(StatusMessage(text, tone), self.session.patient)

    def show_error(self, error: Exception, overrule: Action | None = None) -> None:
        """Show an error. If it is a `Doubt`, the status bar offers to run `overrule`."""
        message = StatusMessage(render_error(error), Tone.ERROR)
        self.outcome = PatientMessage(message, self.session.patient, overrule if isinstance(error, Doubt) else None)

    def _install_packages(self, packages: list[str]) -> bool:
        """Offer to install packages that a command needs. Returns whether they were installed."""
        question = f"This needs {', '.join(packages)}, which Slicer does not include. Download and install now?"
        if not slicer.util.confirmOkCancelDisplay(question):
            return False
        try:
            slicer.util.pip_install(packages)
        except Exception as error:
            raise InputError(
                "scene.install_failed",
                "Installing {packages} failed: {reason}",
                action="Check the network connection.",
                packages=packages,
                reason=str(error),
            ) from None
        invalidate_caches()
        get_worker().stop()  # The next worker finds the new packages.
        return True

    def _offer_installation(self, error: Exception, retry: Action) -> bool:
        """If `error` reports missing packages, offer to install them and `retry`. Returns whether it reports them."""
        if not (isinstance(error, DiagnosticError) and error.code == _MISSING_PACKAGE_CODE):
            return False
        packages = error.diagnostic.parameters["packages"]
        if self._install_packages(packages):
            retry()
        else:
            self.show_message(f"Nothing was written, because this needs {', '.join(packages)}.", Tone.WARNING)
        return True

    def _on_action_error(self, error: Exception, action: Action) -> None:
        self.show_error(error, self._make_overrule_action(self.session.patient, action))

    def _make_overrule_action(self, patient: PatientRecord | None, retry: Action, command: str = "") -> Action | None:
        if patient is None or patient != self.session.patient:
            return None

        def overrule() -> None:
            if command == "segment":
                patient.is_scan_trusted = True
            else:
                patient.is_shape_trusted = True
                if subject_id := self.logic.study.current_id:
                    self.logic.study.trust(subject_id)
            retry()

        return overrule
