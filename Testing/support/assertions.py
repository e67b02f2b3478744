"""Assertions on typed diagnostics."""

from contextlib import contextmanager

import pytest

from lashape.errors import InputError


@contextmanager
def raises_diagnostic(code, error_type=InputError, /, match=None, **parameters):
    """Expect an `error_type` with this diagnostic code and these parameters. Yields pytest's `ExceptionInfo`."""
    with pytest.raises(error_type, match=match) as caught:
        yield caught
    diagnostic = caught.value.diagnostic
    assert diagnostic.code == code, diagnostic.render()
    assert {name: diagnostic.parameters[name] for name in parameters} == parameters
    assert diagnostic.render()  # Raises KeyError if a placeholder has no parameter.


def get_codes(diagnostics):
    """Return the set of the diagnostics' codes."""
    return {diagnostic.code for diagnostic in diagnostics}
