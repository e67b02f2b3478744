"""The callback through which long operations report progress."""

from collections.abc import Callable

# Called with the stage's name, the completed step count and the total step count. It cancels by raising `Cancelled`.
ProgressCallback = Callable[[str, int, int], object]


def ignore_progress(stage: str, done: int, total: int) -> None:
    """The default `ProgressCallback`, which does nothing."""
