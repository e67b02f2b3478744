"""Entry point of the `lashape` program."""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from lashape.cli.flags import make_diagnostic_style
from lashape.cli.parser import make_parser
from lashape.cli.reporters import make_reporter
from lashape.commands.execution import run_command
from lashape.runtime.threads import configure_memory, configure_threads


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` and return its exit code.

    With `argv` None, the arguments come from `sys.argv`, and the process's threads and signals are configured too.
    """
    options = vars(make_parser().parse_args(argv))
    command = options.pop("command")
    cancel_file = Path(options.pop("cancel_file")) if "cancel_file" in options else None
    reporter = make_reporter(options.pop("json", False), cancel_file, make_diagnostic_style(command))
    if argv is None:
        configure_threads()
        configure_memory()
        atexit.register(gc.freeze)  # The final garbage collections would scan every imported module, for 0.2 s.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
    outcome = run_command(command, options, reporter)
    reporter.report_outcome(outcome)
    return outcome.exit_code
