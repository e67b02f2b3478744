"""The report of one patient's new, persistent and lost scar."""

import numpy as np

from lashape.maps.flat_map import flat_map
from lashape.maps.scar_change import ScarChange, ScarState
from lashape.model.atrial_model import AtrialModel
from lashape.reports.case_header import make_fingerprint_header
from lashape.reports.scar_section import FLAT_MAP_PIXELS, make_png_figure
from lashape.reports.templating import TextTable, format_decimal, render_page
from lashape.visualization.annotated_views import AnnotatedViews
from lashape.visualization.colour_scales import SCAR_STATE_COLOURS
from lashape.visualization.flat_map_image import render_flat_colours


def render_scar_change_report(change: ScarChange, model: AtrialModel, case_label: str = "") -> str:
    """Render a self-contained HTML page.

    Args:
        change: The comparison, on the template of `model`.
        model: The model that both fits used.
        case_label: The text that heads the page. The page holds no other name, and no path.
    """
    colours = np.array([SCAR_STATE_COLOURS[ScarState(state)] for state in change.states.tolist()])
    views = AnnotatedViews(change.atrium).render(colours)
    flat_image = render_flat_colours(flat_map(model.mean), colours, FLAT_MAP_PIXELS)
    rows = [[region.capitalize(), *(format_decimal(area, 1) for area in areas)] for region, *areas in change.areas]
    return render_page(
        "scar_change.html",
        header=make_fingerprint_header(change.fingerprint, case_label),
        diagnostics=change.atrium.diagnostics,
        method=change.method,
        legend={
            state.name.capitalize(): "rgb({:.0%} {:.0%} {:.0%})".format(*colour)
            for state, colour in SCAR_STATE_COLOURS.items()
        },
        views=make_png_figure(views, "views", "The change on the later scan's atrium."),
        flat_map=make_png_figure(flat_image, "flat_map", "The same on the flat map."),
        areas=TextTable(("Region", "New (cm²)", "Persistent (cm²)", "Lost (cm²)", "Measured (cm²)"), rows),
    )
