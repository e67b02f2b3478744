"""How well the panel tells a scan's own outline from another patient's: python -m benchmarks.scan_match

Each expert mask is compared with its own scan, and with other scans of its cohort after being centred on their atria.
That is harder than the usual mistake, in which the other outline is also displaced. Run it in the Slicer environment.
"""

import numpy as np
import SimpleITK as sitk

from benchmarks.cohorts import ScanCase, load_cases
from lashape.toolkit import get_image_grid, read_image, read_shape
from LAShapeModelLib.controllers.scan_match import MIN_EDGE_AGREEMENT, compute_edge_agreement
from LAShapeModelLib.mrml.volumes import NodeVoxels

# The threshold was chosen on this many training scans of each cohort.
_TRAINING_CASE_COUNT = 12


def compare_cases(cases: list[ScanCase]) -> tuple[list[float], list[float]]:
    """Return the edge agreements of the matching pairs, and of all other pairs."""
    surfaces = [read_shape(case.get_path("masks")).contour for case in cases]
    matching, mismatched = [], []
    for case, own_surface in zip(cases, surfaces, strict=True):
        image = read_image(case.get_path("images"))
        origin, axes = get_image_grid(image)
        scan = NodeVoxels(sitk.GetArrayViewFromImage(image), origin, axes.T)
        for surface in surfaces:
            centred = surface.with_points(surface.points - surface.centroid + own_surface.centroid)
            (matching if surface is own_surface else mismatched).append(compute_edge_agreement(centred, scan))
    return matching, mismatched


if __name__ == "__main__":
    for is_held_out in (False, True):
        for cohort in ("lge", "ssfp"):
            cohort_cases = [case for case in load_cases() if case.cohort == cohort and case.is_held_out == is_held_out]
            own, other = map(np.array, compare_cases(cohort_cases[: None if is_held_out else _TRAINING_CASE_COUNT]))
            print(
                f"{'held-out' if is_held_out else 'training'} {cohort}:",
                f"own {own.min():.2f} to {own.max():.2f}, {(own < MIN_EDGE_AGREEMENT).sum()} of {len(own)} doubted;",
                f"other {other.min():.2f} to {other.max():.2f},",
                f"{(other >= MIN_EDGE_AGREEMENT).sum()} of {len(other)} accepted",
                flush=True,
            )
