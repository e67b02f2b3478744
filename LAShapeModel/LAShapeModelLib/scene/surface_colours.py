"""The maps that a surface can be coloured by, and their scales. The 3D view and the flat map share them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lashape.toolkit import (
    BLUE_TO_RED,
    IIR,
    SEGMENT_COLOURS,
    SEGMENT_NAMES,
    WALL_SEGMENT,
    ColourScale,
    Thresholds,
    get_default_map_name,
)
from LAShapeModelLib.scene import display
from LAShapeModelLib.state.session import Session

REGION = "region"
EXPECTED_ERROR = "expected_error_mm"
SURFACE_DISTANCE = "two_way_error_mm"
# Zero is a neutral grey, so that no effect cannot be mistaken for a small one.
DIVERGING_PALETTE = ((0.15, 0.33, 0.68), (0.85, 0.85, 0.85), (0.7, 0.06, 0.13))

# Fixed ranges, so that patients are comparable. The expected error of most points is 1 to 6 mm.
_FIXED_SCALES = {
    EXPECTED_ERROR: ColourScale("Expected error (mm)", 0.0, 6.0, BLUE_TO_RED),
    SURFACE_DISTANCE: ColourScale("Mesh to mesh (mm)", 0.0, 1.0, BLUE_TO_RED),
    "uncertainty_mm": ColourScale("Uncertainty (mm)", 0.0, 3.0, BLUE_TO_RED),
    "unusual_sd": ColourScale("Unusual (SD)", -3.0, 3.0, DIVERGING_PALETTE),
}
_LABEL_MAP_TITLES = {REGION: "Veins and appendage", WALL_SEGMENT: "Wall segments"}
_MEASURED_MAP_TITLES = {IIR: "Fibrosis (intensity ratio)"}
# The one-way distance underestimates the error.
_HIDDEN_MAPS = ("error_mm",)


def get_map_titles(arrays: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Return the titles of the displayable point arrays by name: errors, then labels, then measured maps."""
    titles = {name: scale.label for name, scale in _FIXED_SCALES.items() if name in arrays}
    titles |= {name: title for name, title in _LABEL_MAP_TITLES.items() if name in arrays}
    return titles | {name: get_measured_map_title(name) for name in select_measured_maps(arrays)}


def get_measured_map_title(name: str) -> str:
    """Return the title of a measured map. One from a user's file keeps its name."""
    return _MEASURED_MAP_TITLES.get(name, name)


def select_measured_maps(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the point arrays that were measured on the patient, such as fibrosis and voltage."""
    derived_names = (*_FIXED_SCALES, *_LABEL_MAP_TITLES, *_HIDDEN_MAPS)
    return {name: values for name, values in arrays.items() if name not in derived_names}


def choose_initial_map(arrays: Mapping[str, np.ndarray]) -> str:
    """Return the name of the main measured map, or else of the wall segments or the regions."""
    return get_default_map_name(select_measured_maps(arrays)) or (WALL_SEGMENT if WALL_SEGMENT in arrays else REGION)


def get_colour_scale(name: str, values: np.ndarray, thresholds: Thresholds) -> ColourScale | None:
    """Return a map's scale, or None for a label map."""
    if name in _LABEL_MAP_TITLES:
        return None
    return _FIXED_SCALES.get(name) or ColourScale.usual(name, values, thresholds)


def colour_surface(session: Session, model: Any, name: str, scale: ColourScale | None) -> None:
    """Colour a model node by its point array `name`, with the scale from `get_colour_scale`."""
    if scale:
        display.colour_by_scale(session, model, name, scale)
    elif name == WALL_SEGMENT:
        colours = dict(zip(["vein or valve", *SEGMENT_NAMES.values()], SEGMENT_COLOURS, strict=True))
        display.colour_by_label(session, model, name, "Wall segments", colours)
    else:
        display.colour_by_region(session, model)
