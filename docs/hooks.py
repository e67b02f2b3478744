"""MkDocs hooks that generate reference content from the source, so that it cannot go out of date.

A page requests content with an HTML comment: `<!-- options: COMMAND -->`, `<!-- classes -->` or `<!-- codes -->`.
"""

import ast
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import lashape
from lashape.cli.flags import format_flag
from lashape.cli.parser import format_help
from lashape.options import COMMANDS, OptionKind
from lashape.options.declaration import get_declared_options

_ROOT = Path(__file__).parents[1]
_SCREENSHOTS = "Resources/Screenshots"
_SEVERITIES = {"make_info": "info", "make_warning": "warning"} | dict.fromkeys(
    ("make_error", "InputError", "Doubt", "WorkerError"), "error"
)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the extension's screenshots, which live outside docs/."""
    for path in (_ROOT / _SCREENSHOTS).glob("*.png"):
        files.append(File.generated(config, f"{_SCREENSHOTS}/{path.name}", abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Expand the requests for generated content in one page."""
    markdown = markdown.replace(f"../{_SCREENSHOTS}", _SCREENSHOTS)
    markdown = re.sub(r"<!-- options: (\w+) -->", lambda match: _format_option_table(match[1]), markdown)
    markdown = re.sub("<!-- classes -->", lambda _: _format_class_directives(), markdown)
    return re.sub("<!-- codes -->", lambda _: _format_code_table(), markdown)


def _format_option_table(command: str) -> str:
    rows = ["| Option | Keyword | Meaning |", "|---|---|---|"]
    for name, declared in get_declared_options(COMMANDS[command]).items():
        text = declared.option.help if declared.option.kind is OptionKind.SWITCH else format_help(declared)
        if declared.option.choices:
            text += ". Choices: " + ", ".join(f"`{choice}`" for choice in declared.option.choices)
        rows.append(f"| `{format_flag(declared)}` | `{name}` | {text} |")
    return "\n".join(rows)


def _format_class_directives() -> str:
    classes = [value for value in (getattr(lashape, name) for name in lashape.__all__) if isinstance(value, type)]
    return "\n\n".join(f"::: {public_class.__module__}.{public_class.__name__}" for public_class in classes)


def _format_code_table() -> str:
    rows = {}
    for path in sorted((_ROOT / "LAShapeModel" / "lashape").rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case ast.Call(func=ast.Name(id=name), args=[ast.Constant(value=code), template]) if name in _SEVERITIES:
                    message = f"`{template.value}`" if isinstance(template, ast.Constant) else ""
                    rows.setdefault(code, f"| `{code}` | {_SEVERITIES[name]} | {message} |")
    return "\n".join(["| Code | Severity | Message |", "|---|---|---|", *(rows[code] for code in sorted(rows))])
