"""A process pool, and the main loop of its child processes.

Unlike `multiprocessing`, it needs no `__main__` guard in the user's script, limits each child to one BLAS thread so
that results do not depend on the worker count, reports which task a crashed child was running, and leaves no orphans.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, override

from lashape.errors import WorkerError
from lashape.runtime.threads import MALLOC_ENVIRONMENT, SINGLE_THREAD_ENVIRONMENT


def get_package_python_path() -> str:
    """Return a PYTHONPATH on which a child process imports this copy of lashape, whether or not it is installed."""
    return os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))


class ProcessPool(ThreadPoolExecutor):
    """An executor in which each of `worker_count` threads forwards its tasks to its own child process."""

    def __init__(self, worker_count: int) -> None:
        super().__init__(worker_count)
        self._thread_state = threading.local()
        self._processes: list[subprocess.Popen] = []
        self._lock = threading.Lock()
        self._is_closed = False

    @override
    def submit(self, function: Callable, /, *args: Any, **kwargs: Any) -> Future:
        return super().submit(self._run_task, pickle.dumps((function, args, kwargs)))

    @override
    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Kill the child processes without waiting for their tasks."""
        with self._lock:
            self._is_closed = True
        for process in self._processes:
            process.kill()
        super().shutdown(wait, cancel_futures=cancel_futures)
        for process in self._processes:
            with suppress(OSError):
                process.__exit__(None, None, None)

    def _run_task(self, task: bytes) -> Any:
        process = getattr(self._thread_state, "process", None)
        if process is None or process.poll() is not None:
            process = self._thread_state.process = self._start_process()
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            pickle.dump(task, process.stdin)
            process.stdin.flush()
            succeeded, value = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise WorkerError(
                "worker.crashed",
                "The worker process exited with code {exit_code}.",
                action="If memory ran out, lower {option.jobs}.",
                exit_code=process.wait(),
            ) from None
        if not succeeded:
            raise value
        return value

    def _start_process(self) -> subprocess.Popen:
        environment = os.environ | SINGLE_THREAD_ENVIRONMENT | MALLOC_ENVIRONMENT
        environment |= {"PYTHONPATH": get_package_python_path(), "PYTHONSAFEPATH": "1"}
        with self._lock:
            if self._is_closed:
                raise WorkerError("worker.pool_closed", "The process pool was shut down.")
            command = [sys.executable, "-m", __name__]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
            self._processes.append(process)
            return process


def detach_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Reserve standard input and output for a worker's protocol, so that no library can read or write them.

    File descriptor 1 is redirected to standard error, and 0 to the null device. The latter matters on Windows, where
    importing some extension modules hangs while another thread reads standard input.

    Returns:
        The request stream and the reply stream.
    """
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return requests, replies


def _serve_tasks() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = detach_standard_streams()
    tasks: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_tasks() -> None:
        try:
            while True:
                tasks.put(pickle.load(requests))
        finally:
            os._exit(0)  # The pipe closed, so the parent has exited.

    threading.Thread(target=read_tasks, daemon=True).start()
    while True:
        try:
            function, args, kwargs = pickle.loads(tasks.get())
            reply = pickle.dumps((True, function(*args, **kwargs)))
        except Exception as error:
            reply = pickle.dumps((False, error))
        replies.write(reply)
        replies.flush()


if __name__ == "__main__":
    _serve_tasks()
