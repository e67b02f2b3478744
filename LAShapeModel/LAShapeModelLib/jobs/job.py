"""The life cycle of one command: writing its inputs, running in the worker, and loading its result."""

import shutil
from collections.abc import Callable, Generator, Iterator
from typing import Any, ClassVar

import qt
import slicer

from lashape.diagnostics import Diagnostic
from lashape.errors import Cancelled, Doubt, InputError, WorkerError
from lashape.options import make_request_line
from LAShapeModelLib.jobs.request import JobRequest
from LAShapeModelLib.jobs.worker_process import get_worker
from LAShapeModelLib.steps import Steps

_SUCCESS_CODE = 0
_BAD_INPUT_CODE = 2
_CANCELLED_MESSAGE = "Cancelled. Earlier results are untouched."
_CANCELLED_TOO_LATE_MESSAGE = "It had finished before it could be cancelled, so its files have been written."
# A cancelled worker that has not reached a progress callback within this time is killed.
_CANCEL_TIMEOUT_MS = 1500
_POLL_INTERVAL_MS = 20


class Job:
    """A running or finished command. Its steps run one per event loop iteration.

    Attributes:
        running: False once the job has a `result` or an `error`.
        stage: What the command is doing, with `done` of `total` units complete.
        message: How the job ended, with any warnings.
        summary: The command's description of its result, without the warnings.
        warnings: The warnings that the command logged.
        subject_errors: By ID, why each subject of a study was rejected.
        is_automatic: Whether the panel started it unprompted. A command from the console then waits for it.
    """

    # The running job, whichever logic started it: the panel and the console share one worker.
    current: ClassVar["Job | None"] = None

    def __init__(self, request: JobRequest, scene: Any, on_change: Callable[[], None]) -> None:
        self.command = request.command
        self.patient = request.patient
        self.writes_user_files = request.writes_user_files
        self.stage = "Starting"
        self.done = self.total = 0
        self.running = True
        self.is_cancelled = False
        self.is_automatic = False
        self.message = self.summary = ""
        self.warnings: list[Diagnostic] = []
        self.result: Any = None
        self.error: Exception | None = None
        self.subject_errors: dict[str, InputError] = {}

        self._request = request
        self._scene = scene
        self._on_change = on_change
        self._worker = get_worker()
        self._cancel_file = request.scratch_directory / "cancel"
        self._request_line = make_request_line(request.command, request.options, self._cancel_file)
        self._is_sent = False
        self._has_reply = False
        self._steps: Iterator[None] = self._send_in_steps()
        self._step_timer = _create_single_shot_timer(self._run_step)
        self._kill_timer = _create_single_shot_timer(self._worker.kill)
        self._scene_close_tag = scene.AddObserver(scene.StartCloseEvent, lambda *_: self.stop())

    def start(self) -> None:
        """Run the first step."""
        Job.current = self
        self._run_step()

    def cancel(self) -> None:
        """Request cancellation. The job has stopped once it is no longer `running`."""
        if not self.running or self.is_cancelled:
            return
        self.is_cancelled = True
        if self._has_reply:  # A partly loaded result would leave the scene inconsistent.
            self._finish_loading()
        elif self._is_sent:
            self._cancel_file.touch()
            self._kill_timer.start(_CANCEL_TIMEOUT_MS)
            self._on_change()
        else:
            self._finish(Cancelled(_CANCELLED_MESSAGE))

    def stop(self) -> None:
        """Cancel, and block until the job has ended."""
        self.cancel()
        if self.running and not self._has_reply:
            self._worker.stop()
        self._finish_loading()

    def wait(self) -> Any:
        """Run the event loop until the job ends. Returns its result, or raises its error."""
        while self.running:
            self._worker.wait_for_output(_POLL_INTERVAL_MS)
            slicer.app.processEvents()
        if self.error:
            raise self.error
        return self.result

    def _finish_loading(self) -> None:
        while self.running and self._has_reply:
            self._run_step()

    def _run_step(self) -> None:
        try:
            next(self._steps)
        except StopIteration:
            if self._has_reply and self.running:
                self._finish(None)
        except Exception as error:
            self._finish(error)
        else:
            self._step_timer.start(0)

    def _send_in_steps(self) -> Steps[None]:
        yield from self._request.input_steps
        self._is_sent = True
        self._worker.send_request(self._request_line, self._on_worker_message)

    def _on_worker_message(self, message: dict[str, Any]) -> None:
        if "code" in message:
            self._has_reply = True
            self._kill_timer.stop()
            self._steps = self._load_in_steps(message)
            self._step_timer.start(0)
        else:
            self.stage, self.done, self.total = message["stage"], message["done"], message["total"]
            self._on_change()

    def _load_in_steps(self, reply: dict[str, Any]) -> Steps[None]:
        has_written_files = reply["code"] == _SUCCESS_CODE and self.writes_user_files
        if self.is_cancelled and not has_written_files:
            raise Cancelled(_CANCELLED_MESSAGE)
        if reply["code"] == _BAD_INPUT_CODE:
            self.subject_errors = {
                subject_id: self._decode_input_error(cause) for subject_id, cause in reply["subjects"].items()
            }
            raise self._decode_input_error(reply)
        if reply["code"] != _SUCCESS_CODE:
            raise WorkerError.from_diagnostic(self._request.decode_diagnostic(reply["diagnostic"]))

        self._request.summary = self._request.replace_temporary_paths(reply["message"])
        self.summary = _CANCELLED_TOO_LATE_MESSAGE if self.is_cancelled else self._request.summary
        self.warnings = [self._request.decode_diagnostic(warning) for warning in reply["warnings"]]
        self.message = "\n".join([self.summary, *map(str, self.warnings)])
        result = self._request.load_result()
        self.result = (yield from result) if isinstance(result, Generator) else result

    def _decode_input_error(self, content: dict[str, Any]) -> InputError:
        error_type = Doubt if content["doubt"] else InputError
        return error_type.from_diagnostic(self._request.decode_diagnostic(content["diagnostic"]))

    def _finish(self, error: Exception | None) -> None:
        self._steps = iter(())  # Closes any file that an unfinished step holds open.
        self._step_timer.stop()
        self._scene.RemoveObserver(self._scene_close_tag)
        shutil.rmtree(self._request.scratch_directory, ignore_errors=True)
        Job.current = None
        self.running = False
        self.error = error
        if error:
            self.message = str(error)
        self._on_change()


def _create_single_shot_timer(slot: Callable[[], None]) -> Any:
    timer = qt.QTimer()
    timer.setSingleShot(True)
    timer.connect("timeout()", slot)
    return timer
