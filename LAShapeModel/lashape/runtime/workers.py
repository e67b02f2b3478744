"""Execution of one task per subject on any `concurrent.futures` executor."""

import queue
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn

from lashape.diagnostics import make_error
from lashape.errors import BadSubjects, InputError, WorkerError
from lashape.runtime.cluster import open_cluster
from lashape.runtime.pool import ProcessPool
from lashape.runtime.progress import ProgressCallback
from lashape.runtime.threads import count_available_cores

# Interval of progress reports while waiting, and so the latency of cancellation.
_POLL_INTERVAL_SECONDS = 0.2


@dataclass(frozen=True)
class SubjectExecutor:
    """Runs per-subject tasks with progress reporting.

    Attributes:
        executor: Runs the tasks.
        progress: The caller's callback.
        check_health: Raises `WorkerError` if the executor can no longer finish its tasks.
    """

    executor: Executor
    progress: ProgressCallback
    check_health: Callable[[], None] | None = None

    @property
    def local_pool(self) -> Executor | None:
        """The executor if it is a `ProcessPool`, whose children have the same packages as this process."""
        return self.executor if isinstance(self.executor, ProcessPool) else None

    def map_subjects[Result](
        self,
        stage: str,
        function: Callable[..., Result],
        arguments: Mapping[str, tuple],
        on_result: Callable[[str, Result], object] | None = None,
    ) -> dict[str, Result]:
        """Call `function` once per subject.

        Args:
            stage: The name under which progress is reported.
            function: A picklable function.
            arguments: Its positional arguments, by subject ID.
            on_result: Called in this process with each subject ID and result, in order of completion.

        Returns:
            The results by subject ID, in the order of `arguments`.

        Raises:
            BadSubjects: Lists every subject that raised `InputError`, after all have run.
            WorkerError: A task failed in any other way.
        """
        results: dict[str, Result] = {}
        input_errors: dict[str, InputError] = {}
        for subject_id, future in self._iterate_completed(stage, function, arguments):
            error = WorkerError("worker.task_dropped", "Its task was dropped.") if future.cancelled() else None
            match error or future.exception():
                case None:
                    results[subject_id] = future.result()
                    if on_result:
                        on_result(subject_id, results[subject_id])
                case InputError() as input_error:
                    input_errors[subject_id] = input_error
                case failure:
                    self._raise_failure(subject_id, failure)
        if input_errors:
            causes = {subject_id: input_errors[subject_id] for subject_id in arguments if subject_id in input_errors}
            raise BadSubjects.from_causes(causes, len(arguments))
        return {subject_id: results[subject_id] for subject_id in arguments}

    def _iterate_completed(
        self, stage: str, function: Callable, arguments: Mapping[str, tuple]
    ) -> Iterator[tuple[str, Future]]:
        completed: queue.SimpleQueue[Future] = queue.SimpleQueue()
        pending: dict[Future, str] = {}
        self.progress(stage, 0, len(arguments))
        try:
            for subject_id, subject_arguments in arguments.items():
                future = self.executor.submit(function, *subject_arguments)
                pending[future] = subject_id
                future.add_done_callback(completed.put)
            while pending:
                try:
                    future = completed.get(timeout=_POLL_INTERVAL_SECONDS)
                except queue.Empty:
                    if self.check_health:
                        self.check_health()
                    self.progress(stage, len(arguments) - len(pending), len(arguments))
                    continue
                subject_id = pending.pop(future)
                self.progress(stage, len(arguments) - len(pending), len(arguments))
                yield subject_id, future
        finally:
            for future in pending:
                future.cancel()

    def _raise_failure(self, subject_id: str, error: BaseException) -> NoReturn:
        if self.check_health:  # A lost cluster is reported as such, not as this subject's failure.
            self.check_health()
        if isinstance(error, OSError | ModuleNotFoundError):
            raise error
        if isinstance(error, WorkerError):
            diagnostic = error.diagnostic
        else:
            template = "Unexpected {error_type}: {reason}"
            diagnostic = make_error("worker.task_failed", template, error_type=type(error).__name__, reason=error)
        raise WorkerError.from_diagnostic(diagnostic.with_source(f"Subject {subject_id}")) from error


@contextmanager
def open_subject_executor(
    jobs: int | None, executor: Executor | None, scheduler: str | None, progress: ProgressCallback
) -> Iterator[SubjectExecutor]:
    """Yield a `SubjectExecutor` on the first of these that is given.

    Args:
        jobs: The size of a local process pool, used if the next two are None. None means one process per core.
        executor: The caller's executor, which is left open.
        scheduler: The address of a Dask scheduler.
        progress: The caller's callback.
    """
    if executor is not None:
        yield SubjectExecutor(executor, progress)
    elif scheduler:
        with open_cluster(scheduler) as cluster:
            yield SubjectExecutor(cluster.executor, progress, cluster.check_health)
    else:
        with ProcessPool(jobs or count_available_cores()) as pool:
            yield SubjectExecutor(pool, progress)
