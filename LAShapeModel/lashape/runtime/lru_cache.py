"""An in-memory least-recently-used cache, for a process that receives several requests about one patient."""

import threading
from collections import OrderedDict
from collections.abc import Callable


class LruCache[Value]:
    """Holds `size` values under caller-made keys. `functools.lru_cache` cannot be used, since arrays are unhashable."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: OrderedDict[str, Value] = OrderedDict()
        self._lock = threading.Lock()

    def get_or_compute(self, key: str, compute: Callable[[], Value]) -> Value:
        """Return the value for `key`, calling `compute` on a miss. Thread-safe; `compute` runs outside the lock."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key]
        value = compute()
        with self._lock:
            self._values[key] = value
            if len(self._values) > self._size:
                self._values.popitem(last=False)
        return value
