"""The size and matplotlib style of figures for print."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import matplotlib

# Journals' usual requirement for a two-column figure: 183 mm wide, at 300 dots per inch.
WIDTH_INCHES = 7.2
DOTS_PER_INCH = 300
# Font sizes suit that width. SVG text stays editable text, and users' labels are never parsed as mathtext.
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.0,
    "svg.fonttype": "none",
    "svg.hashsalt": "lashape",
    "text.parse_math": False,
}


def use_print_style() -> "matplotlib.rc_context":
    """Return the context manager, also usable as a decorator, within which figures are created and saved."""
    import matplotlib

    return matplotlib.rc_context(_STYLE)
