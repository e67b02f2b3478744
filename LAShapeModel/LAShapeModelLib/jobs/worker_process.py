"""The persistent worker process. Inside Slicer's own process, threads stall and process pools hang."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import qt
import slicer

import lashape
from lashape.diagnostics import Diagnostic, make_error
from lashape.toolkit import MALLOC_ENVIRONMENT

# The exit code of the reply that is synthesised for a worker that ended without one.
_NO_REPLY_CODE = -1
# A worker exits within milliseconds of its input closing, unless the machine is overloaded.
_EXIT_TIMEOUT_MS = 1500

type ReplyListener = Callable[[dict[str, Any]], None]


class WorkerConnection:
    """Sends one request at a time to a worker, which is started on demand and restarted after it dies.

    The worker's scratch directory may hold patient data. The worker deletes it and exits when its standard input
    closes, which also happens if Slicer crashes.
    """

    def __init__(self) -> None:
        self._process: Any = None
        self._scratch_directory = Path()
        self._listener: ReplyListener | None = None
        self._stdout_buffer = b""
        self._last_stderr_line = ""
        slicer.app.connect("aboutToQuit()", self.stop)

    def create_job_directory(self) -> Path:
        """Return a new, empty directory for one job's files."""
        self.start()
        self._scratch_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self._scratch_directory))

    def start(self) -> None:
        """Start the worker, unless it is running, so that it loads its libraries ahead of the first request."""
        if self._process is not None:
            return
        self._scratch_directory = Path(tempfile.mkdtemp(prefix="LAShapeModel-", dir=slicer.app.temporaryPath))
        self._stdout_buffer = b""
        self._last_stderr_line = ""
        self._launch_process()

    def send_request(self, request_line: bytes, listener: ReplyListener) -> None:
        """Send a request. `listener` receives each progress message, then the reply, which has the key `code`."""
        self._listener = listener
        if self._process is None:  # It died after the job's directory was created.
            self._launch_process()
        if self._process is not None:
            self._process.write(qt.QByteArray(request_line))

    def wait_for_output(self, timeout_ms: int) -> None:
        """Block until the worker writes to standard output, if a request is pending."""
        if self._process is not None and self._listener is not None:
            self._process.waitForReadyRead(timeout_ms)

    def kill(self) -> None:
        """End the worker without waiting. Killing PythonSlicer ends only a launcher, so its input is closed too."""
        if self._process is not None:
            self._process.closeWriteChannel()
            self._process.kill()

    def stop(self) -> None:
        """End the worker, and block until it has exited."""
        process = self._process
        if process is None:
            return
        process.closeWriteChannel()
        if not process.waitForFinished(_EXIT_TIMEOUT_MS):
            process.kill()
            process.waitForFinished(_EXIT_TIMEOUT_MS)

    def _launch_process(self) -> None:
        module_directory = str(Path(lashape.__file__).parents[1])
        environment = qt.QProcessEnvironment.systemEnvironment()
        search_paths = filter(None, [module_directory, environment.value("PYTHONPATH")])
        environment.insert("PYTHONPATH", os.pathsep.join(search_paths))
        for name, value in MALLOC_ENVIRONMENT.items():
            environment.insert(name, value)

        process = self._process = qt.QProcess(slicer.app)
        process.setProcessEnvironment(environment)
        process.setWorkingDirectory(module_directory)
        process.connect("readyReadStandardOutput()", self._read_stdout)
        process.connect("readyReadStandardError()", self._read_stderr)
        process.connect("finished(int,QProcess::ExitStatus)", self._on_finished)
        process.connect("errorOccurred(QProcess::ProcessError)", self._on_error)
        python = shutil.which("PythonSlicer") or sys.executable
        process.start(python, ["-m", "lashape.worker.server", str(self._scratch_directory)])

    def _read_stdout(self) -> None:
        output = self._stdout_buffer + self._process.readAllStandardOutput().data()
        *lines, self._stdout_buffer = output.split(b"\n")
        for line in lines:
            if line.startswith((b'{"stage"', b'{"code"')):  # Libraries print other lines.
                self._dispatch_message(json.loads(line))

    def _read_stderr(self) -> None:
        if lines := self._process.readAllStandardError().data().decode(errors="replace").strip().splitlines():
            self._last_stderr_line = lines[-1]

    def _dispatch_message(self, message: dict[str, Any]) -> None:
        listener = self._listener
        if "code" in message:
            self._listener = None
        if listener:
            listener(message)

    def _on_error(self, error: int) -> None:
        if error == qt.QProcess.FailedToStart:  # Qt emits no `finished` after this error.
            self._release_process(
                make_error(
                    "worker.failed_to_start",
                    "The worker could not be started.",
                    action="Check that PythonSlicer is in Slicer's bin directory.",
                )
            )

    def _on_finished(self) -> None:
        self._read_stdout()
        self._release_process(
            make_error(
                "worker.stopped",
                "The worker stopped unexpectedly. It may have run out of memory. {last_output}",
                last_output=self._last_stderr_line,
            )
        )

    def _release_process(self, reason: Diagnostic) -> None:
        self._process.deleteLater()
        self._process = None
        shutil.rmtree(self._scratch_directory, ignore_errors=True)
        self._dispatch_message({"code": _NO_REPLY_CODE, "message": reason.message, "diagnostic": reason.to_dict()})


@cache
def get_worker() -> WorkerConnection:
    """Return this Slicer's only worker, which the panel and the console share."""
    return WorkerConnection()
