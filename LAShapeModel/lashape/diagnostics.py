"""Errors, warnings and notes as data, which the command line, the panel and the reports each render.

A diagnostic's message and suggested action are `str.format` templates over its parameters. They refer to options and
commands as `{option.trust_shapes}` and `{command.build}`, which a `DiagnosticStyle` spells for one front end.

>>> diagnostic = make_warning("study.unknown_ids", "{ids} not found.", action="Check {option.exclude}.", ids=["a", "b"])
>>> diagnostic.code, diagnostic.message
('study.unknown_ids', 'a, b not found.')
>>> diagnostic.render(DiagnosticStyle(format_option=str.upper))
'a, b not found. Check EXCLUDE.'
"""

import logging
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Self, override

type ParameterValue = str | int | float | bool | list[ParameterValue] | None

LOGGER = logging.getLogger("lashape")


class Severity(StrEnum):
    """INFO needs no action, WARNING asks for a review of the result, and ERROR means that there is no valid result."""

    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class DiagnosticStyle:
    """How one front end spells an option and a command, given their Python names. The default suits the Python API."""

    format_option: Callable[[str], str] = "`{}`".format
    format_command: Callable[[str], str] = "`{}`".format


PYTHON_STYLE = DiagnosticStyle()


@dataclass(frozen=True)
class Diagnostic:
    """One error, warning or note.

    Attributes:
        code: Stable identifier, `<topic>.<name>`. Programs filter on it and never on the text.
        severity: How serious the condition is.
        template: Format string that states the condition.
        parameters: JSON values of the placeholders in `template` and `action`. Lists are rendered comma-separated.
        action: Format string that suggests what to do, or "".
        source: The file or subject concerned, rendered as a prefix, or "".
        causes: The diagnostics that this one summarises, rendered as a list below it.
    """

    code: str
    severity: Severity
    template: str
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)
    action: str = ""
    source: str = ""
    causes: tuple["Diagnostic", ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", {name: _to_json_value(own) for name, own in self.parameters.items()})

    @property
    def topic(self) -> str:
        """The part of `code` before the first dot, such as "anatomy"."""
        return self.code.partition(".")[0]

    @property
    def message(self) -> str:
        """The condition as text, without the source or the suggested action."""
        return self.render_message()

    def render_message(self, style: DiagnosticStyle = PYTHON_STYLE) -> str:
        """Render the condition alone, spelling options and commands in `style`."""
        return _TemplateFormatter(style).vformat(self.template, (), self.parameters)

    def render_action(self, style: DiagnosticStyle = PYTHON_STYLE) -> str:
        """Render the suggested action alone, spelling options and commands in `style`."""
        return _TemplateFormatter(style).vformat(self.action, (), self.parameters)

    def render(self, style: DiagnosticStyle = PYTHON_STYLE) -> str:
        """Render the source, the condition, the suggested action and a line per cause, in `style`."""
        text = " ".join(filter(None, [self.render_message(style), self.render_action(style)]))
        heading = f"{self.source}: {text}" if self.source else text
        return "\n".join([heading, *(f"- {cause.render(style)}" for cause in self.causes)])

    def with_source(self, source: object) -> Self:
        """Return a copy whose source starts with `str(source)`."""
        return replace(self, source=f"{source}: {self.source}" if self.source else str(source))

    def to_dict(self) -> dict[str, Any]:
        """Convert to JSON values. `message` is included for readers that do not render templates."""
        return {
            "code": self.code,
            "severity": self.severity.value,
            "message": self.message,
            "template": self.template,
            "parameters": dict(self.parameters),
            "action": self.action,
            "source": self.source,
            "causes": [cause.to_dict() for cause in self.causes],
        }

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Invert `to_dict`."""
        return cls(
            content["code"],
            Severity(content["severity"]),
            content["template"],
            content["parameters"],
            content["action"],
            content["source"],
            tuple(map(cls.from_dict, content["causes"])),
        )

    def __str__(self) -> str:
        return self.render()


def make_info(code: str, template: str, /, *, action: str = "", **parameters: object) -> Diagnostic:
    """Make a `Diagnostic` of severity INFO. The keywords other than `action` are its parameters."""
    return Diagnostic(code, Severity.INFO, template, parameters, action)


def make_warning(code: str, template: str, /, *, action: str = "", **parameters: object) -> Diagnostic:
    """Make a `Diagnostic` of severity WARNING. The keywords other than `action` are its parameters."""
    return Diagnostic(code, Severity.WARNING, template, parameters, action)


def make_error(code: str, template: str, /, *, action: str = "", **parameters: object) -> Diagnostic:
    """Make a `Diagnostic` of severity ERROR. The keywords other than `action` are its parameters."""
    return Diagnostic(code, Severity.ERROR, template, parameters, action)


def log_diagnostic(diagnostic: Diagnostic) -> None:
    """Report a warning that belongs to no result. Python prints it, and the other front ends render it themselves."""
    LOGGER.warning(diagnostic)


def join_messages(diagnostics: Iterable[Diagnostic]) -> str:
    """Join the messages of `diagnostics` with semicolons, for one cell of a table."""
    return "; ".join(diagnostic.message.removesuffix(".") for diagnostic in diagnostics)


def join_codes(diagnostics: Iterable[Diagnostic]) -> str:
    """Join the distinct codes of `diagnostics` with spaces, for one cell of a table."""
    return " ".join(dict.fromkeys(diagnostic.code for diagnostic in diagnostics))


class _TemplateFormatter(string.Formatter):
    """Resolves a placeholder by its whole name, so that a template read from a file cannot access attributes."""

    def __init__(self, style: DiagnosticStyle) -> None:
        self._namespaces = {"option": style.format_option, "command": style.format_command}

    @override
    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, str]:
        namespace, _, name = field_name.partition(".")
        return self._namespaces[namespace](name) if name else kwargs[field_name], field_name

    @override
    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, list):
            return ", ".join(self.format_field(item, format_spec) for item in value)
        return format(value, format_spec)


def _to_json_value(value: Any) -> ParameterValue:
    """Convert numpy values and sequences to plain ones, and any other object, such as a path, to its text."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return value if value is None or isinstance(value, int | float) else str(value)
