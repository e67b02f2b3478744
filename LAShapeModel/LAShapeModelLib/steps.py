"""Cooperative multitasking on Slicer's main thread.

A long operation is a generator that yields between units of work, so that the event loop can run in between.
"""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, wait

type Steps[Result] = Generator[None, None, Result]

# How long one step blocks on the thread. The first timeout is longer, so that short work finishes in one step.
_FIRST_TIMEOUT_SECONDS = 0.08
_TIMEOUT_SECONDS = 0.02
# One thread, so that key repeat cannot start reading many large files concurrently.
_EXECUTOR = ThreadPoolExecutor(max_workers=1)


def run_to_completion[Result](steps: Steps[Result]) -> Result:
    """Run all steps without returning to the event loop, and return their result."""
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        return stop.value


def run_in_thread[Result](compute: Callable[[], Result]) -> Steps[Result]:
    """Run a blocking computation in the background thread.

    Slicer's idle event loop holds the GIL, so the thread progresses only while a step blocks on it.

    Args:
        compute: A function that does not access the MRML scene.

    Returns:
        Steps whose result is that of `compute`.
    """
    future = _EXECUTOR.submit(compute)
    try:
        wait([future], _FIRST_TIMEOUT_SECONDS)
        while not future.done():
            yield
            wait([future], _TIMEOUT_SECONDS)
        return future.result()
    finally:
        future.cancel()  # Dequeues the work if the generator is closed early.
