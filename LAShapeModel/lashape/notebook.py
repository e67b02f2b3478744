"""Jupyter and pandas representations of results. Result classes import this module inside their methods."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from lashape.diagnostics import Diagnostic
from lashape.geometry.mesh import Mesh
from lashape.runtime.packages import require_packages
from lashape.visualization.canvas import png_bytes
from lashape.visualization.renderer import REGION_COLOURS, rasterize_standard_views

if TYPE_CHECKING:
    import pandas as pd

# Side of each view in pixels: three fit a notebook's cell.
_VIEW_SIZE = 260


def render_summary_html(
    title: str,
    facts: Mapping[str, object],
    mesh: Mesh | None = None,
    regions: np.ndarray | None = None,
    diagnostics: Iterable[Diagnostic] = (),
) -> str:
    """Render the return value of a `_repr_html_` method. All text is escaped.

    Args:
        title: The heading.
        facts: Rows of a two-column table, by label. Floats are shown to three significant digits, and None is omitted.
        mesh: A surface with N vertices, in LPS mm, to show from three sides.
        regions: (N,) indices into `REGIONS`, which colour `mesh`.
        diagnostics: Listed below the table.
    """
    parts = [f"<h4>{escape(title)}</h4>"]
    if mesh is not None:
        colours = REGION_COLOURS[0 if regions is None else regions]
        rgb = np.hstack([view.shade(colours) for view in rasterize_standard_views(mesh, _VIEW_SIZE).values()]) / 255
        encoded = base64.b64encode(png_bytes(np.dstack([rgb, np.ones(rgb.shape[:2])]))).decode()
        parts.append(f'<img alt="Posterior, anterior and left lateral views" src="data:image/png;base64,{encoded}">')
    parts.append("<table>")
    for label, value in facts.items():
        if value is not None:
            text = (
                np.format_float_positional(value, 3, fractional=False, trim="-") if isinstance(value, float) else value
            )
            parts.append(f"<tr><th>{escape(label)}</th><td>{escape(str(text))}</td></tr>")
    parts.append("</table>")
    parts += [f"<p><code>{escape(own.code)}</code> {escape(own.render())}</p>" for own in diagnostics]
    return "".join(parts)


def make_data_frame(
    content: Mapping[str, Any] | Sequence[Mapping[str, Any]], index: str | None = None
) -> "pd.DataFrame":
    """Make a DataFrame from columns by name, or from a list of rows, with the column `index` as its index."""
    require_packages("pandas")
    import pandas as pd

    frame = pd.DataFrame(content)
    return frame if index is None else frame.set_index(index)
