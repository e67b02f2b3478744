"""The wall segments of a model's template. A model stores them, so that a fit need not register the atlas again."""

from dataclasses import replace

import numpy as np

from lashape.maps.flat_map import compute_wall_segments
from lashape.model.atrial_model import AtrialModel

# The name of the segments' array in models and meshes.
WALL_SEGMENT = "wall_segment"


def get_model_segments(model: AtrialModel) -> np.ndarray:
    """Return the (N,) segment of each template vertex: 1 to 8, or 0 on veins and valve. Computed if not stored."""
    stored = model.pca.arrays.get(WALL_SEGMENT)
    return compute_wall_segments(model.template.atrium) if stored is None else stored


def add_wall_segments(model: AtrialModel) -> AtrialModel:
    """Return a copy of `model` that stores its template's segments."""
    return AtrialModel(replace(model.pca, arrays={**model.pca.arrays, WALL_SEGMENT: get_model_segments(model)}))


def get_template_label_arrays(model: AtrialModel) -> dict[str, np.ndarray]:
    """Return the (N,) labels that all of the model's subjects share, by their array names in files."""
    return {"region": model.template.atrium.regions.astype(np.int32), WALL_SEGMENT: get_model_segments(model)}
