"""Qt slots with error handling, and the coalesced refresh that follows them."""

from collections.abc import Callable
from typing import Any

import qt

from lashape.errors import InputError
from LAShapeModelLib.state.session import Session

type Action = Callable[[], object]


class SlotDispatcher:
    """Wraps actions as slots. PythonQt only prints an exception that escapes a slot.

    Attributes:
        refresh_timer: Fires once after any number of calls to `schedule_refresh`.
        is_suspended: While true, slots do nothing. It is set while the panel itself updates its widgets.
    """

    def __init__(self, parent: Any, scene: Any, on_error: Callable[[Exception, Action], None]) -> None:
        self._parent = parent
        self._scene = scene
        self._on_error = on_error
        self.is_suspended = True
        self.refresh_timer = qt.QTimer(parent)
        self.refresh_timer.setSingleShot(True)

    @property
    def is_blocked(self) -> bool:
        return self.is_suspended or Session.is_migrating or bool(self._scene.IsBatchProcessing())

    def schedule_refresh(self, *_: object) -> None:
        """Refresh the panel in the next event loop iteration."""
        if not self.is_suspended:
            self.refresh_timer.start()

    def make_slot(self, action: Action, refresh_after: bool = True) -> Callable[[], None]:
        """Return a slot that runs `action`, and passes an error that the user can correct to `on_error`."""

        def slot() -> None:
            if self.is_blocked:
                return
            try:
                action()
            except (InputError, OSError) as error:
                self._on_error(error, action)
                self.schedule_refresh()
            finally:
                if refresh_after:
                    self.schedule_refresh()

        return slot

    def create_timer(self, interval_ms: int, action: Action, refresh_after: bool = True) -> Any:
        """Return a stopped single-shot timer that runs `action` as a slot."""
        timer = qt.QTimer(self._parent)
        timer.setSingleShot(True)
        timer.interval = interval_ms
        timer.connect("timeout()", self.make_slot(action, refresh_after))
        return timer
