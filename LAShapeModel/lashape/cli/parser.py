"""The argument parser, generated from the declared options."""

from argparse import SUPPRESS, ArgumentParser
from typing import Any

from lashape import __version__
from lashape.cli.flags import format_command_name, format_flag
from lashape.options import COMMANDS, DeclaredOption, OptionKind
from lashape.options.declaration import get_declared_options

_VALUE_TYPES = {OptionKind.NUMBER: float, OptionKind.INTEGER: int, OptionKind.POINT: float}


def make_parser() -> ArgumentParser:
    """Make the parser. Its namespace holds `command` and only the options that were given, under their keywords."""
    parser = ArgumentParser(
        prog="lashape", description="Shape models of the left atrium. Research software, not a medical device."
    )
    parser.add_argument("--version", action="version", version=f"lashape {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, options_class in COMMANDS.items():
        summary = options_class.__doc__
        subparser = subparsers.add_parser(
            format_command_name(name), help=summary, description=summary, argument_default=SUPPRESS, allow_abbrev=False
        )
        subparser.set_defaults(command=name)
        for declared in get_declared_options(options_class).values():
            _add_option(subparser, declared)
        subparser.add_argument("--json", action="store_true", help="print progress and the outcome as lines of JSON")
        subparser.add_argument("--cancel-file", metavar="PATH", help="cancel as soon as this file exists")
    return parser


def format_help(declared: DeclaredOption) -> str:
    """Return the help text of an option that takes values, with its default if that is a single value."""
    has_default = isinstance(declared.default, str | int | float) and declared.default != ""
    return declared.option.help + (f" (default: {declared.default})" if has_default else "")


def _add_option(parser: ArgumentParser, declared: DeclaredOption) -> None:
    option, flag = declared.option, format_flag(declared)
    if option.positional:
        parser.add_argument(declared.name, metavar=flag, help=option.help)
        return
    flags = ["-o", flag] if declared.name == "output" else [flag]
    if option.kind is OptionKind.SWITCH:
        action = "store_false" if declared.default else "store_true"
        parser.add_argument(*flags, dest=declared.name, action=action, help=option.help)
        return
    parser.add_argument(*flags, dest=declared.name, required=declared.required, **_get_value_keywords(declared))
    if option.off_help:
        parser.add_argument(f"--no-{flag[2:]}", dest=declared.name, action="store_false", help=option.off_help)


def _get_value_keywords(declared: DeclaredOption) -> dict[str, Any]:
    """Return the keywords of `add_argument` for an option that takes values."""
    option = declared.option
    metavar = ("X", "Y", "Z") if option.kind is OptionKind.POINT else option.metavar
    keywords: dict[str, Any] = {
        "type": _VALUE_TYPES.get(option.kind, str),
        "metavar": metavar,
        "choices": option.choices,
        "help": format_help(declared).replace("%", "%%"),
    }
    if isinstance(metavar, tuple):
        keywords["nargs"] = len(metavar)
    if option.many:
        keywords |= {"nargs": "+", "action": "extend"}
    if option.repeated:
        keywords["action"] = "append"
    return keywords
