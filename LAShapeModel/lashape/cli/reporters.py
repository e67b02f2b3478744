"""Output of progress and outcomes to a terminal, a log file or another program."""

import json
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, override

from lashape.commands.execution import CommandOutcome
from lashape.diagnostics import DiagnosticStyle
from lashape.errors import Cancelled

# Interval between progress lines in a log file: rare enough that a short command prints none.
_LOG_INTERVAL_SECONDS = 30.0
_BAR_FORMAT = "{desc:38} {percentage:3.0f}%|{bar}| {n}/{total} [{elapsed}<{remaining}]"


class Reporter(ABC):
    """A `ProgressCallback` that raises `Cancelled` once `cancel_file` exists, and renders diagnostics in `style`."""

    def __init__(self, cancel_file: Path | None, style: DiagnosticStyle) -> None:
        self._cancel_file = cancel_file
        self._style = style

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self._cancel_file and self._cancel_file.exists():
            raise Cancelled
        self.report_progress(stage, done, total)

    @abstractmethod
    def report_progress(self, stage: str, done: int, total: int) -> None:
        """Show that `done` of the `total` steps of `stage` are complete."""

    def report_outcome(self, outcome: CommandOutcome) -> None:
        """Print the result to standard output, and any warnings or error to standard error."""
        for warning in outcome.warnings:
            print(warning.render(self._style), file=sys.stderr)
        if outcome.error:
            print(f"lashape: {outcome.render_message(self._style)}", file=sys.stderr)
        else:
            print(outcome.render_message(self._style))


class JsonLinesReporter(Reporter):
    """Prints one JSON object per event. If the reader closes the pipe, printing raises, which ends the command."""

    @override
    def report_progress(self, stage: str, done: int, total: int) -> None:
        print(json.dumps({"stage": stage, "done": done, "total": total}), flush=True)

    @override
    def report_outcome(self, outcome: CommandOutcome) -> None:
        print(json.dumps(outcome.to_dict(self._style)), flush=True)


class LogReporter(Reporter):
    """Prints a progress line at most every `_LOG_INTERVAL_SECONDS`."""

    def __init__(self, cancel_file: Path | None, style: DiagnosticStyle) -> None:
        super().__init__(cancel_file, style)
        self._last_report_time = time.monotonic()

    @override
    def report_progress(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() - self._last_report_time > _LOG_INTERVAL_SECONDS:
            self._last_report_time = time.monotonic()
            print(f"{stage}: {done} of {total}", file=sys.stderr, flush=True)


class ProgressBarReporter(Reporter):
    """Draws a progress bar on one terminal line, and clears it at the end."""

    _bar: Any = None

    @override
    def report_progress(self, stage: str, done: int, total: int) -> None:
        from tqdm import tqdm

        if self._bar is None:
            self._bar = tqdm(total=total, desc=stage, bar_format=_BAR_FORMAT, leave=False)
        elif total != self._bar.total or done < self._bar.n:
            self._bar.reset(total)
        self._bar.update(done - self._bar.n)
        self._bar.set_description_str(stage)

    @override
    def report_outcome(self, outcome: CommandOutcome) -> None:
        if self._bar is not None:
            self._bar.close()
        super().report_outcome(outcome)


def make_reporter(as_json: bool, cancel_file: Path | None, style: DiagnosticStyle) -> Reporter:
    """Make the JSON reporter if `as_json`, a progress bar if standard error is a terminal, or else the log reporter."""
    if as_json:
        return JsonLinesReporter(cancel_file, style)
    return ProgressBarReporter(cancel_file, style) if sys.stderr.isatty() else LogReporter(cancel_file, style)
