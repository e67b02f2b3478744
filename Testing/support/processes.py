"""Child Python processes that import this checkout's lashape."""

import os
import subprocess
import sys

from lashape.runtime.pool import get_package_python_path

CHILD_ENVIRONMENT = os.environ | {"PYTHONPATH": get_package_python_path(), "OPENBLAS_NUM_THREADS": "1"}
# Far longer than any child needs on a loaded machine.
TIMEOUT_SECONDS = 300


def run_python(code, *arguments):
    """Run `python -c code arguments...` and return the `CompletedProcess`."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=CHILD_ENVIRONMENT, timeout=TIMEOUT_SECONDS)
