"""Rendering of the Jinja templates in templates/, and the figures and tables that they take. All text is escaped."""

import base64
import io
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import jinja2

from lashape import __version__
from lashape.runtime.atomic import write_bytes
from lashape.visualization.print_style import DOTS_PER_INCH, use_print_style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png"}
# zlib level. Higher levels are much slower, and barely shrink a shaded rendering.
_PNG_COMPRESSION_LEVEL = 2
# Characters kept of a figure's file name, which leaves room for its directory within Windows' 260.
_MAX_FILE_NAME_LENGTH = 60


@dataclass(frozen=True)
class ReportFigure:
    """An encoded figure: its file name, which ends in .png or .svg, the file's bytes, and its caption."""

    file_name: str
    content: bytes
    caption: str

    @classmethod
    def from_figure(cls, figure: "Figure", name: str, caption: str, vector: bool = False) -> Self:
        """Encode a matplotlib figure.

        Args:
            figure: The figure.
            name: The file name, without its extension.
            caption: The caption, as plain text.
            vector: True for SVG, which suits charts. False for a PNG at print resolution, which suits renderings.
        """
        content = io.BytesIO()
        with use_print_style(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The caption repeats labels in any script.
            if vector:
                figure.savefig(content, format="svg", metadata={"Date": None})
            else:
                encoder_options = {"compress_level": _PNG_COMPRESSION_LEVEL}
                figure.savefig(content, format="png", dpi=DOTS_PER_INCH, pil_kwargs=encoder_options)
        return cls(f"{name}.{'svg' if vector else 'png'}", content.getvalue(), caption)

    @property
    def data_uri(self) -> str:
        """The content as a base64 data URI."""
        media_type = _MEDIA_TYPES[self.file_name.rpartition(".")[2]]
        return f"data:{media_type};base64,{base64.b64encode(self.content).decode()}"


@dataclass(frozen=True)
class TextTable:
    """A table of formatted cells. The columns indexed by `text_columns` are left-aligned, the rest right-aligned."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)

    @property
    def filled_columns(self) -> list[int]:
        """The indices of the columns with at least one non-empty cell. Only these are rendered."""
        return [index for index in range(len(self.headings)) if any(row[index] for row in self.rows)]


def format_decimal(value: float | None, decimals: int) -> str:
    """Format `value` with `decimals` decimal places, or return "" for None."""
    return "" if value is None else f"{value:z.{decimals}f}"


def save_figures(directory: Path, figures: Iterable[ReportFigure]) -> None:
    """Write each figure into `directory`. File names may contain users' text, so they are sanitised and made unique."""
    used_names = set()
    for index, figure in enumerate(figures):
        name = re.sub(r"[^\w.-]", "_", figure.file_name[-_MAX_FILE_NAME_LENGTH:]).lstrip(".")
        if name.casefold() in used_names:
            name = f"{index}_{name}"
        used_names.add(name.casefold())
        write_bytes(directory / name, figure.content)


def render_page(template: str, **context: object) -> str:
    """Render the file `template` of templates/ with the variables in `context`, and return the HTML."""
    return _get_environment().get_template(template).render(version=__version__, **context)


@cache
def _get_environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("lashape.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
