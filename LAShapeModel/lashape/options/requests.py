"""Serialisation of a command's options as one line of JSON: the request that Slicer sends to its worker."""

import json
import os
from pathlib import Path
from typing import Any

from lashape.defaults import ATLAS
from lashape.options.declaration import OptionKind, Options, get_declared_options


def encode_request(command: str, options: Options, cancel_file: object) -> bytes:
    """Encode a request. Paths are made absolute, because the worker has its own working directory.

    Args:
        command: A key of `COMMANDS`.
        options: The command's validated options.
        cancel_file: Path whose existence cancels the command, or None.

    Returns:
        One newline-terminated line of JSON.
    """
    keywords = {}
    for name, declared in get_declared_options(type(options)).items():
        value = getattr(options, name)
        keywords[name] = _make_absolute(value) if declared.option.kind is OptionKind.PATH else value
    request = {"command": command, "options": keywords, "cancel_file": _make_absolute(cancel_file)}
    return json.dumps(request).encode() + b"\n"


def _make_absolute(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_make_absolute(item) for item in value]
    if value is None or value == ATLAS:
        return value
    return os.fspath(Path(value).absolute())
