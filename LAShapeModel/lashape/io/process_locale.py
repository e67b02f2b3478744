"""Protection of the process locale from native readers and writers."""

import locale
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def preserve_locale() -> Iterator[None]:
    """Restore the C library's locale after the block.

    The legacy .vtk code of ITK and VTK calls `std::locale::global`, which also resets the C locale to "C". That would
    change the caller's default text encoding, number formats and sort order.
    """
    saved_locale = locale.setlocale(locale.LC_ALL)
    try:
        yield
    finally:
        if locale.setlocale(locale.LC_ALL) != saved_locale:
            locale.setlocale(locale.LC_ALL, saved_locale)
