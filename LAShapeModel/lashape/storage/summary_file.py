"""The JSON file that identifies a directory as a command's output, and holds its format version."""

import json
from pathlib import Path
from typing import Any

from lashape.errors import InputError


def read_summary(path: Path, command: str, newest_version: int) -> dict[str, Any]:
    """Read a summary file.

    Args:
        path: The JSON file.
        command: The command that writes it, such as "build".
        newest_version: The highest format version that this release reads.

    Raises:
        InputError: The file is missing or invalid, or has a newer format version.
    """
    try:
        summary = json.loads(path.read_text("utf-8"))
        is_newer = summary["format_version"] > newest_version
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        raise InputError(
            "storage.no_result",
            "{directory} holds no finished {result}.",
            action="Give the directory that {command." + command + "} wrote.",
            directory=path.parent,
            result=command,
        ) from None
    if is_newer:
        raise InputError(
            "storage.newer_format",
            "{directory} has format version {version}, but this release reads up to version {newest_version}.",
            action="Upgrade lashape.",
            directory=path.parent,
            version=summary["format_version"],
            newest_version=newest_version,
        )
    return summary
