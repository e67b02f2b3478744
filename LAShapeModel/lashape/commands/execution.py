"""Execution of a command for a front end: every result or exception becomes a `CommandOutcome`."""

import os
from dataclasses import dataclass, replace
from enum import IntEnum
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import lashape
from lashape.diagnostics import LOGGER, PYTHON_STYLE, Diagnostic, DiagnosticStyle, make_error
from lashape.errors import BadSubjects, Cancelled, DiagnosticError, Doubt, InputError
from lashape.runtime.packages import make_missing_package_diagnostic
from lashape.runtime.progress import ProgressCallback

# Capacity of the buffer of logged warnings: one per subject of the largest study would still fit.
_MAX_WARNING_COUNT = 100_000


class ExitCode(IntEnum):
    SUCCESS = 0
    FAILURE = 1
    INVALID_INPUT = 2
    CANCELLED = 130


@dataclass(frozen=True)
class CommandOutcome:
    """How a command ended.

    Attributes:
        exit_code: The process's exit code.
        result: The command's return value, on success.
        error: Why it failed, otherwise.
        warnings: The diagnostics that it logged.
    """

    exit_code: ExitCode
    result: object = None
    error: DiagnosticError | None = None
    warnings: tuple[Diagnostic, ...] = ()

    def render_message(self, style: DiagnosticStyle = PYTHON_STYLE) -> str:
        """Render the error, or a summary of the result, spelling options in `style`."""
        if self.error:
            return self.error.diagnostic.render(style)
        if isinstance(self.result, Path):
            return f"Wrote {self.result}"
        return self.result.describe(style) if hasattr(self.result, "describe") else str(self.result)

    def to_dict(self, style: DiagnosticStyle = PYTHON_STYLE) -> dict[str, Any]:
        """Convert to the last JSON reply. `doubt` is true if trusting the shape would override the error."""
        causes = self.error.causes if isinstance(self.error, BadSubjects) else {}
        return {
            "code": self.exit_code,
            "message": self.render_message(style),
            **_describe_error(self.error),
            "warnings": [warning.to_dict() for warning in self.warnings],
            "subjects": {subject_id: _describe_error(error) for subject_id, error in causes.items()},
        }


def run_command(command: str, options: dict[str, Any], progress: ProgressCallback) -> CommandOutcome:
    """Call `lashape.<command>(**options, progress=progress)`, collecting its logged warnings and any exception.

    An unexpected exception propagates only if the environment variable LASHAPE_DEBUG is set.
    """
    handler = BufferingHandler(_MAX_WARNING_COUNT)
    LOGGER.addHandler(handler)
    try:
        outcome = CommandOutcome(ExitCode.SUCCESS, getattr(lashape, command)(**options, progress=progress))
    except InputError as error:
        outcome = CommandOutcome(ExitCode.INVALID_INPUT, error=error)
    except DiagnosticError as error:
        outcome = CommandOutcome(ExitCode.FAILURE, error=error)
    except (Cancelled, KeyboardInterrupt):
        message = "Cancelled. Earlier results are unchanged, and a build resumes where it stopped."
        outcome = CommandOutcome(ExitCode.CANCELLED, error=DiagnosticError("runtime.cancelled", message))
    except Exception as error:
        outcome = CommandOutcome(ExitCode.FAILURE, error=DiagnosticError.from_diagnostic(_diagnose_failure(error)))
    finally:
        LOGGER.removeHandler(handler)
    warnings = [record.msg for record in handler.buffer if isinstance(record.msg, Diagnostic)]
    return replace(outcome, warnings=tuple(warnings))


def _diagnose_failure(error: Exception) -> Diagnostic:
    if isinstance(error, OSError):
        return make_error("runtime.os_error", "{reason}", reason=error)
    if isinstance(error, MemoryError):
        action = "Close other programs, or lower {option.jobs}."
        return make_error("runtime.out_of_memory", "There is not enough memory.", action=action)
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        return make_missing_package_diagnostic(error.name)
    if os.environ.get("LASHAPE_DEBUG"):
        raise error
    return make_error(
        "runtime.internal_error",
        "Unexpected {error_type}: {reason}.",
        action="Please report it. The environment variable LASHAPE_DEBUG=1 shows the traceback.",
        error_type=type(error).__name__,
        reason=error,
    )


def _describe_error(error: DiagnosticError | None) -> dict[str, Any]:
    return {"diagnostic": error.diagnostic.to_dict() if error else None, "doubt": isinstance(error, Doubt)}
