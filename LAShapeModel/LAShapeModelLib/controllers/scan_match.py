"""Whether an outline was drawn on a given scan. Geometry cannot tell, since a centre's scans often share one grid."""

import numpy as np
from scipy import ndimage

from lashape import Mesh
from LAShapeModelLib.mrml.volumes import NodeVoxels

# No mismatched pair of training scans exceeded 0.56. `benchmarks.scan_match` measures both error rates.
MIN_EDGE_AGREEMENT = 0.57
# The strongest edge lies on the endocardium, or in late-gadolinium scans on the outer side of the enhanced wall.
_EDGE_OFFSETS_MM = (0.0, 1.5)
_SMOOTHING_SIGMA_MM = 1.0
_GRADIENT_HALF_STEP_MM = 0.7
_CROP_MARGIN_MM = 6.0
_SAMPLE_POINT_COUNT = 2000


def compute_edge_agreement(surface: Mesh, scan: NodeVoxels) -> float:
    """Compute the normalised gradient field similarity of a surface and a scan.

    That is the mean squared cosine between the surface's normal and the intensity gradient, so it does not depend on
    the scan's contrast or its sign.

    Args:
        surface: A closed endocardial surface with outward normals, in LPS mm.
        scan: An intensity volume.

    Returns:
        1 if every point lies on an edge parallel to the surface, 1/3 for random gradients, and 0 outside the scan.
    """
    stride = max(len(surface.points) // _SAMPLE_POINT_COUNT, 1)
    points, normals = surface.points[::stride], surface.normals[::stride]
    lps_to_kji = np.linalg.inv(scan.axes)[:, ::-1]
    spacing_mm = np.linalg.norm(scan.axes, axis=1)[::-1]
    indices = (points - scan.origin) @ lps_to_kji
    start = np.clip(indices.min(axis=0) - _CROP_MARGIN_MM / spacing_mm, 0, scan.array.shape).astype(int)
    stop = np.clip(indices.max(axis=0) + _CROP_MARGIN_MM / spacing_mm, 0, scan.array.shape).astype(int)
    if np.any(stop <= start):
        return 0.0
    crop = scan.array[tuple(map(slice, start, stop))]
    smoothed = ndimage.gaussian_filter(crop, _SMOOTHING_SIGMA_MM / spacing_mm, output=np.float32)

    def sample(positions: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(smoothed, ((positions - scan.origin) @ lps_to_kji - start).T, order=1)

    agreements = []
    for offset_mm in _EDGE_OFFSETS_MM:
        centres = points + offset_mm * normals
        steps = _GRADIENT_HALF_STEP_MM * np.eye(3)
        gradients = np.column_stack([sample(centres + step) - sample(centres - step) for step in steps])
        squared_norms = np.maximum(np.vecdot(gradients, gradients), np.finfo(np.float32).tiny)
        agreements.append(float(np.mean(np.vecdot(gradients, normals) ** 2 / squared_norms)))
    return max(agreements)
