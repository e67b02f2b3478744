"""The exceptions that a user can act on. Each front end renders their `Diagnostic` instead of a traceback."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

from lashape.diagnostics import Diagnostic, make_error


class DiagnosticError(Exception):
    """An exception that holds a `Diagnostic`. It takes the arguments of `make_error`."""

    diagnostic: Diagnostic

    def __init__(self, code: str, template: str, /, *, action: str = "", **parameters: object) -> None:
        super().__init__()
        self.diagnostic = make_error(code, template, action=action, **parameters)

    @classmethod
    def from_diagnostic(cls, diagnostic: Diagnostic) -> Self:
        """Make the exception for an existing `diagnostic`."""
        error = cls.__new__(cls)
        error.diagnostic = diagnostic
        return error

    @property
    def code(self) -> str:
        """The diagnostic's code."""
        return self.diagnostic.code

    def __str__(self) -> str:
        return self.diagnostic.render()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.code!r}, {str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_diagnostic, (self.diagnostic,), self.__dict__


class InputError(DiagnosticError, ValueError):
    """An input or option is invalid. `diagnostic` names the cause and suggests an action."""


class Doubt(InputError):
    """A plausibility check failed, for example because a shape looks mirrored. `trust_shapes=True` overrides it."""


class BadSubjects(InputError):
    """Some subjects of a study are invalid. `causes` holds the error of each, by subject ID."""

    causes: dict[str, InputError]

    @classmethod
    def from_causes(cls, causes: Mapping[str, InputError], subject_count: int) -> Self:
        """Make one error that lists `causes`, by subject ID, for a study of `subject_count` subjects."""
        error = cls(
            "study.invalid_subjects",
            "{invalid_count} of {subject_count} subjects cannot be used.",
            action="Correct them, or leave them out with {option.exclude}.",
            invalid_count=len(causes),
            subject_count=subject_count,
        )
        diagnostics = tuple(cause.diagnostic.with_source(subject_id) for subject_id, cause in causes.items())
        error.diagnostic = replace(error.diagnostic, causes=diagnostics)
        error.causes = dict(causes)
        return error


class WorkerError(DiagnosticError, RuntimeError):
    """A worker process or a cluster failed. The diagnostic names the subject that was being processed."""


class Cancelled(Exception):
    """Raised by a progress callback to cancel a command."""


@contextmanager
def add_error_source(source: object) -> Iterator[None]:
    """Prefix `str(source)`, such as a file's path, to the diagnostic of any `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        error.diagnostic = error.diagnostic.with_source(source)
        raise
