"""A process that serves one command after another, so that only the first pays for imports and loading networks.

    python -m lashape.worker.server [SCRATCH_DIRECTORY]

Each line of standard input is a request from `lashape.options.make_request_line`. The replies are lines of JSON: any
number of `{"stage", "done", "total"}`, and then `CommandOutcome.to_dict()`. While idle, the worker runs the tasks of
`lashape.worker.prefetch`.

When standard input closes, the worker cancels its command, deletes SCRATCH_DIRECTORY and exits.
"""

import json
import os
import queue
import shutil
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from lashape.commands.execution import run_command
from lashape.errors import Cancelled
from lashape.runtime.pool import detach_standard_streams
from lashape.runtime.threads import configure_threads
from lashape.worker.prefetch import PRELOAD_STEPS, get_prefetch_task

# Time that a running command gets to cancel after the client disconnects. Commands report progress more often.
_SHUTDOWN_TIMEOUT_SECONDS = 5.0


class WorkerServer:
    """Reads request lines from `requests`, and writes reply lines to `replies`."""

    def __init__(self, requests: BinaryIO, replies: BinaryIO, scratch_directory: Path | None) -> None:
        self._requests = requests
        self._replies = replies
        self._scratch_directory = scratch_directory
        self._request_queue: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._disconnected = threading.Event()
        self._command_lock = threading.Lock()

    def serve_forever(self) -> None:
        """Handle requests in order. The process exits when `requests` closes."""
        threading.Thread(target=self._read_requests).start()
        for preload in PRELOAD_STEPS:
            if self._request_queue.empty():
                preload()
        while True:
            request = json.loads(self._request_queue.get())
            with self._command_lock:
                prefetch = self._handle_request(request)
            if prefetch and self._request_queue.empty():
                prefetch()

    def _read_requests(self) -> None:
        for line in self._requests:
            self._request_queue.put(line)
        self._disconnected.set()
        self._command_lock.acquire(timeout=_SHUTDOWN_TIMEOUT_SECONDS)
        if self._scratch_directory:
            shutil.rmtree(self._scratch_directory, ignore_errors=True)
        os._exit(0)

    def _handle_request(self, request: dict[str, Any]) -> Callable[[], object] | None:
        """Run one command, send its replies, and return the prefetch task for the likely next request."""

        def report_progress(stage: str, done: int, total: int) -> None:
            if self._disconnected.is_set() or _is_cancelled(request["cancel_file"]):
                raise Cancelled
            self._send_reply({"stage": stage, "done": done, "total": total})

        outcome = run_command(request["command"], request["options"], report_progress)
        # Must precede the reply, after which the client deletes the command's files.
        prefetch = None if outcome.error else get_prefetch_task(request["command"], request["options"])
        self._send_reply(outcome.to_dict())
        return prefetch

    def _send_reply(self, content: dict[str, Any]) -> None:
        try:
            self._replies.write(json.dumps(content).encode() + b"\n")
            self._replies.flush()
        except OSError:
            self._disconnected.set()


def _is_cancelled(cancel_file: str | None) -> bool:
    """Deleting the directory of `cancel_file` cancels too, since the client has then discarded the job."""
    return cancel_file is not None and (Path(cancel_file).exists() or not Path(cancel_file).parent.exists())


def _start_new_session() -> None:
    """Avoid CPU starvation on Linux, where the worker inherits Slicer's nice value of 19.

    The scheduler's autogrouping divides CPU time between sessions first, and applies nice values only within each.
    """
    if sys.platform == "linux" and os.getpgrp() != os.getpid():  # setsid fails for a process group leader.
        os.setsid()


if __name__ == "__main__":
    _start_new_session()
    configure_threads()
    try:
        WorkerServer(*detach_standard_streams(), Path(sys.argv[1]) if sys.argv[1:] else None).serve_forever()
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)  # The reader thread would otherwise keep the failed process alive.
