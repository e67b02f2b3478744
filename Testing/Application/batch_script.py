"""The batch script of the console's reference page, so that the tests run what users copy."""

import re
from pathlib import Path

_PAGE = Path(__file__).parents[2] / "docs" / "reference" / "slicer-console.md"


def write_batch_script(directory):
    """Extract the script into `directory`, and return its path."""
    path = directory / "job.py"
    path.write_text(re.search(r"(?s)```python\n(# job\.py.*?)```", _PAGE.read_text("utf-8"))[1])
    return path
