"""Declaration and validation of command options.

A command's options are the fields of one dataclass. The `Option` in a field's annotation holds its help text and its
valid range. The function's signature, the command-line flags, the worker's requests, the panel's widgets and the
reference pages are all derived from that declaration.
"""

import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, dataclass, fields
from enum import Enum, auto
from functools import wraps
from numbers import Number
from typing import Any, get_args

from lashape.errors import InputError
from lashape.runtime.atomic import PathLike
from lashape.runtime.progress import ProgressCallback, ignore_progress

# Annotations of PATH options that accept no in-memory object.
_PATH_ONLY_TYPES = (PathLike, PathLike | None, Sequence[PathLike])
# Characters of an invalid value's repr that an error quotes: enough to recognise it.
_MAX_QUOTED_LENGTH = 60


class OptionKind(Enum):
    SWITCH = auto()
    NUMBER = auto()
    INTEGER = auto()
    TEXT = auto()
    PATH = auto()  # In Python, the annotation may also allow the object that such a file holds.
    POINT = auto()  # Three coordinates.


@dataclass(frozen=True)
class Option:
    """The metadata of one option.

    Attributes:
        kind: The type of one value.
        help: One phrase, for the command-line help and the function's docstring.
        metavar: The value's name in the help. A tuple names each of a fixed number of values.
        alias: The option's name on the command line, if it differs from the field's name.
        positional: Whether the command line takes the value without a flag.
        required: Whether the command line requires the option although the function does not.
        many: Whether it takes a list of values after one flag.
        repeated: Whether it takes a list, with one flag per value.
        off_help: For a number that may also be True or False, the help text of the flag that disables it.
        choices: The valid values of a TEXT option.
        limits: The inclusive minimum and maximum of a NUMBER or INTEGER option.
    """

    kind: OptionKind
    help: str
    metavar: str | tuple[str, ...] | None = None
    alias: str | None = None
    positional: bool = False
    required: bool = False
    many: bool = False
    repeated: bool = False
    off_help: str | None = None
    choices: tuple[str, ...] | None = None
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class DeclaredOption:
    """One field of an options class.

    Attributes:
        name: The field's name, which is also the function's keyword.
        option: Its metadata.
        default: Its default, or `dataclasses.MISSING`.
        is_path_only: Whether it is a PATH option that accepts no in-memory object.
    """

    name: str
    option: Option
    default: Any
    is_path_only: bool = False

    @property
    def required(self) -> bool:
        return self.option.required or self.default is MISSING

    def validate_value(self, value: Any) -> Any:
        """Convert `value`, which may come from numpy, JSON or argparse, to plain Python values.

        Returns:
            The value, or a tuple of values for a list option. None selects the default.

        Raises:
            InputError: The value has the wrong type or is out of range.
        """
        if value is None:
            if self.default is MISSING:
                raise self._make_error("options.missing_value", "is required", value)
            return self.default
        if not (self.option.many or self.option.repeated):
            return self._validate_item(value)
        if isinstance(value, str) or not isinstance(value, Iterable) or self._is_single_point(value):
            value = [value]
        return tuple(self._validate_item(item) for item in value)

    def _is_single_point(self, value: Any) -> bool:
        return self.option.kind is OptionKind.POINT and len(value) > 0 and not hasattr(value[0], "__len__")

    def _validate_item(self, value: Any) -> Any:
        kind = self.option.kind
        if kind is OptionKind.PATH:
            return self._validate_path(value)
        if hasattr(value, "tolist"):
            value = value.tolist()
        match kind:
            case OptionKind.SWITCH:
                if value not in (True, False):
                    raise self._make_error("options.wrong_type", "must be True or False", value)
                return bool(value)
            case OptionKind.POINT:
                return self._validate_point(value)
            case OptionKind.NUMBER | OptionKind.INTEGER:
                return self._validate_number(value)
        return self._validate_text(value)

    def _validate_path(self, value: Any) -> Any:
        if self.is_path_only and not isinstance(value, str | os.PathLike):
            raise self._make_error("options.wrong_type", "must be a path", value)
        if isinstance(value, Number | bytes):
            raise self._make_error("options.wrong_type", "must be {description}", value, description=self.option.help)
        return value

    def _validate_text(self, value: Any) -> str | tuple[str, ...]:
        if isinstance(self.option.metavar, tuple):
            return tuple(map(str, value))
        if self.option.choices and value not in self.option.choices:
            choices = self.option.choices
            raise self._make_error("options.unknown_choice", "must be one of {choices}", value, choices=choices)
        if not isinstance(value, str | Number):
            raise self._make_error("options.wrong_type", "must be text", value)
        return str(value)

    def _validate_point(self, value: Any) -> tuple[float, float, float]:
        try:
            x, y, z = map(float, value)
        except (TypeError, ValueError):
            raise self._make_error("options.wrong_type", "must be three numbers, in LPS mm", value) from None
        return x, y, z

    def _validate_number(self, value: Any) -> float | bool:
        if self.option.off_help and (isinstance(value, bool) or value == 0):
            return bool(value)
        try:
            number = float(value)
        except (TypeError, ValueError):
            raise self._make_error("options.wrong_type", "must be a number", value) from None
        if self.option.limits:
            minimum, maximum = self.option.limits
            if not minimum <= number <= maximum:
                requirement = "must be from {minimum:,} to {maximum:,}"
                raise self._make_error("options.out_of_range", requirement, value, minimum=minimum, maximum=maximum)
        if self.option.kind is OptionKind.NUMBER:
            return number
        if not number.is_integer():
            raise self._make_error("options.wrong_type", "must be a whole number", value)
        return int(value)

    def _make_error(self, code: str, requirement: str, value: Any, **parameters: Any) -> InputError:
        quoted = repr(value)
        if len(quoted) > _MAX_QUOTED_LENGTH or "\n" in quoted:
            quoted = f"a {type(value).__name__}"
        template = "{option." + self.name + "} " + requirement + ", not {value}."
        return InputError(code, template, name=self.name, value=quoted, **parameters)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Base of every command's options. Construction validates each value. Fields without an `Option` are API-only."""

    progress: ProgressCallback = ignore_progress

    def __post_init__(self) -> None:
        for name, declared in get_declared_options(type(self)).items():
            object.__setattr__(self, name, declared.validate_value(getattr(self, name)))


def get_declared_options(options_class: type[Options]) -> dict[str, DeclaredOption]:
    """Return the options of `options_class` by name, with those that may be passed by position first."""
    declared = {}
    for field in sorted(fields(options_class), key=lambda field: field.kw_only is True):
        for option in getattr(field.type, "__metadata__", ()):
            is_path_only = get_args(field.type)[0] in _PATH_ONLY_TYPES
            declared[field.name] = DeclaredOption(field.name, option, field.default, is_path_only)
    return declared


def command[**Parameters, CommandOptions: Options, Result](
    options_class: Callable[Parameters, CommandOptions],
) -> Callable[[Callable[[CommandOptions], Result]], Callable[Parameters, Result]]:
    """Decorate a function of one `options_class` instance so that it takes the class's fields as its arguments.

    The decorated function's signature and docstring list the fields, for editors, mypy and `help`.
    """

    def decorate(run: Callable[[CommandOptions], Result]) -> Callable[Parameters, Result]:
        @wraps(run)
        def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            return run(options_class(*arguments, **keywords))

        parameters = inspect.signature(options_class).parameters.values()
        unannotated = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
        call.__signature__ = inspect.signature(run).replace(parameters=unannotated)  # type: ignore[attr-defined]
        declared_options = get_declared_options(options_class).values()  # type: ignore[arg-type]
        lines = [f"    {declared.name}: {_describe_keyword(declared)}" for declared in declared_options]
        lines.append("    progress: called with the stage, the steps done and their total; raise `Cancelled` to cancel")
        call.__doc__ = "\n".join([inspect.cleandoc(run.__doc__ or ""), "", "Args:", *lines])
        return call

    return decorate


def _describe_keyword(declared: DeclaredOption) -> str:
    if declared.option.kind is OptionKind.SWITCH and declared.default:
        return f"False to {declared.option.help}"
    return declared.option.help
