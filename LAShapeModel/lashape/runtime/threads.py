"""Thread configuration of the processes that lashape starts.

BLAS threads busy-wait, so on a loaded machine several are much slower than one. Their count also changes the rounding
of sums. lashape therefore limits native libraries to one thread, and distributes large independent tasks over Python
threads, which block while they wait.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

_THREAD_COUNT_VARIABLE = "LASHAPE_THREADS"
_BLAS_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# Environment of a pool's child processes, which together already occupy every core.
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    (*_BLAS_THREAD_VARIABLES, "VTK_SMP_MAX_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", _THREAD_COUNT_VARIABLE),
    "1",
)
# Thresholds in bytes. By default glibc unmaps each large array when it is freed, and the next one page-faults again.
MALLOC_ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": str(2**26),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
# The parameter numbers of those thresholds in glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
# Processing one patient yields too few independent tasks to use more threads.
_MAX_THREAD_COUNT = 8


def count_available_cores() -> int:
    """Return the number of cores on which this process may run."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def configure_threads() -> None:
    """Give BLAS one thread and lashape the cores, unless the user has set a BLAS thread count.

    Call it before numpy is imported, in a process that runs one command at a time.
    """
    if any(os.environ.get(name, "1") != "1" for name in _BLAS_THREAD_VARIABLES):
        return
    os.environ.update(dict.fromkeys(_BLAS_THREAD_VARIABLES, "1"))
    os.environ.setdefault(_THREAD_COUNT_VARIABLE, str(min(count_available_cores(), _MAX_THREAD_COUNT)))


def configure_memory() -> None:
    """Apply `MALLOC_ENVIRONMENT`'s thresholds to this process, if its C library is glibc."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, int(MALLOC_ENVIRONMENT["MALLOC_MMAP_THRESHOLD_"]))
        mallopt(_M_TRIM_THRESHOLD, int(MALLOC_ENVIRONMENT["MALLOC_TRIM_THRESHOLD_"]))


def get_thread_count() -> int:
    """Return LASHAPE_THREADS. It defaults to 1, because in a user's own process BLAS already uses the cores."""
    return max(int(os.environ.get(_THREAD_COUNT_VARIABLE, "1")), 1)


def map_on_threads[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to `items` on up to `get_thread_count()` threads, and return the results in order.

    It is faster than a loop only if `function` releases the GIL, as large numpy operations do.
    """
    thread_count = min(get_thread_count(), len(items))
    if thread_count <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(thread_count) as executor:
        return list(executor.map(function, items))


def run_with_prefetch[Result](task: Callable[[], Result], prefetch: Callable[[], object] | None) -> Result:
    """Return `task()`. If a second thread is available, `prefetch` fills a cache for a later step meanwhile."""
    if prefetch is None or get_thread_count() == 1:
        return task()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(prefetch)  # An exception is dropped here, and raised again by the step that needs the result.
        return task()
