"""Runs `Steps` one per event loop iteration."""

from LAShapeModelLib.panel.dispatcher import SlotDispatcher
from LAShapeModelLib.steps import Steps


class StepRunner:
    """Runs one generator at a time, and refreshes the panel when it ends."""

    def __init__(self, dispatcher: SlotDispatcher) -> None:
        self._dispatcher = dispatcher
        self._steps: Steps[object] | None = None
        self._timer = dispatcher.create_timer(0, self._run_step, refresh_after=False)

    @property
    def is_running(self) -> bool:
        return self._steps is not None

    def start(self, steps: Steps[object]) -> None:
        """Run the first step now, and discard any unfinished earlier steps."""
        self._steps = steps
        self._run_step()

    def stop(self) -> None:
        """Discard the remaining steps."""
        self._steps = None
        self._timer.stop()

    def _run_step(self) -> None:
        steps = self._steps
        if steps is None:
            return
        self._steps = None  # It stays None if the step raises.
        try:
            next(steps)
        except StopIteration:
            self._dispatcher.schedule_refresh()
        else:
            self._steps = steps
            self._timer.start()
