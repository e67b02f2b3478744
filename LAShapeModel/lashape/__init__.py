"""Statistical shape models of the left atrium, from image to ablation plan. All coordinates are LPS millimetres.

The public names are listed in __init__.pyi. Each is imported on first use, so `import lashape` is fast.
"""

import ast
from importlib import import_module
from pathlib import Path

__version__ = "0.3.0"

_STUB = ast.parse(Path(__file__).with_suffix(".pyi").read_text("utf-8"))
_MODULES_BY_NAME = {
    alias.name: line.module for line in _STUB.body if isinstance(line, ast.ImportFrom) for alias in line.names
}
__all__ = sorted(_MODULES_BY_NAME)


def __getattr__(name: str) -> object:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'lashape' has no attribute {name!r}")
    return getattr(import_module(_MODULES_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
