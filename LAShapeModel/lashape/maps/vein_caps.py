"""The caps that close a surface across the trimmed ends of its veins, where the heart has no wall."""

import numpy as np

from lashape.anatomy.parts import MIDDLE_VEIN, REGIONS, VEINS
from lashape.geometry.mesh import Mesh, normalize_vectors

# A cap's normals lie within 50° of its vein's axis.
_MIN_AXIS_COSINE = 0.64
# So do those of the flare at the ostium, so a cap must also lie in this distal fraction of the vein's length.
_DISTAL_FRACTION = 0.6


def find_vein_caps(wall: Mesh, regions: np.ndarray) -> np.ndarray:
    """Find the vertices on the veins' caps.

    Args:
        wall: Closed surface with N vertices.
        regions: (N,) index of each vertex's region in `REGIONS`.

    Returns:
        (N,) mask of the caps.
    """
    cap_mask = np.zeros(len(regions), bool)
    for name in (*VEINS, MIDDLE_VEIN):
        vein_mask = regions == REGIONS.index(name)
        if not vein_mask.any():
            continue
        # By Stokes' theorem, the area-weighted normals of a patch sum to the normal of its boundary: the ostium.
        axis = normalize_vectors(wall.point_areas[vein_mask] @ wall.normals[vein_mask])
        heights = wall.points[vein_mask] @ axis
        is_distal = heights > heights.max() - _DISTAL_FRACTION * np.ptp(heights)
        cap_mask[vein_mask] = is_distal & (wall.normals[vein_mask] @ axis > _MIN_AXIS_COSINE)
    return cap_mask
