"""The spelling of options and commands on the command line."""

from lashape.diagnostics import DiagnosticStyle
from lashape.options import COMMANDS, DeclaredOption, OptionKind
from lashape.options.declaration import get_declared_options


def format_flag(declared: DeclaredOption) -> str:
    """Return the flag of an option, or the metavar of a positional one. A switch that defaults to on is negated.

    >>> options = get_declared_options(COMMANDS["build"])
    >>> [format_flag(options[name]) for name in ("remove_size", "report", "segments", "study")]
    ['--remove-size', '--no-report', '--segment', 'STUDY']
    """
    option = declared.option
    if option.positional:
        return str(option.metavar or declared.name.upper())
    prefix = "--no-" if option.kind is OptionKind.SWITCH and declared.default else "--"
    return prefix + (option.alias or declared.name).replace("_", "-")


def format_command_name(command: str) -> str:
    """Return the subcommand for the function called `command`."""
    return command.replace("_", "-")


def make_diagnostic_style(command: str) -> DiagnosticStyle:
    """Make the style that renders a diagnostic of `command` with flags. Other commands' options are resolved too."""
    declared_options: dict[str, DeclaredOption] = {}
    for options_class in (*COMMANDS.values(), COMMANDS[command]):
        declared_options |= get_declared_options(options_class)
    return DiagnosticStyle(
        format_option=lambda name: format_flag(declared_options[name]) if name in declared_options else f"`{name}`",
        format_command=lambda name: f"`lashape {format_command_name(name)}`",
    )
