"""Plans and scar maps on the first synthetic atrium."""

from dataclasses import replace
from functools import cache

import numpy as np
from benchmarks.scar_phantom import make_ring_predicate

from lashape.ablation.lesion_plan import Plan
from lashape.ablation.lines import plan_lines
from lashape.anatomy.atrium import Atrium
from lashape.diagnostics import make_warning
from support.shapes import make_ellipsoid, make_synthetic_atrium

SPHERE = Atrium(make_ellipsoid(30), np.zeros(3000, int), {}, np.eye(3))


@cache
def make_plan():
    """Return the five default lines, on a map that is scar on the left, healthy on the right and unmeasured between."""
    atrium = make_synthetic_atrium()[0]
    leftward_mm = atrium.wall.points[:, 0] - atrium.wall.centroid[0]
    ratios = np.select([leftward_mm > 10, leftward_mm < -10], [2.0, 0.5], np.nan)
    return Plan(replace(atrium, values={"iir": ratios}), plan_lines(atrium))


def make_failing_plan():
    """Return an unchecked plan whose left loop encircles the right veins, with a warning that contains markup."""
    plan = make_plan()
    atrium = plan.atrium.with_diagnostics(make_warning("anatomy.example", "<b>unsure</b> of LIPV"))
    return Plan(atrium, {"left_antrum": plan.lines["right_antrum"]})


def paint_rings(right_gap_mm=0.0, gap_start_fraction=0.0):
    """Return the (N,) mask of scar along both planned loops, with a gap in the right one."""
    plan = make_plan()
    left = make_ring_predicate(plan.lines["left_antrum"].points)
    right = make_ring_predicate(plan.lines["right_antrum"].points, right_gap_mm, gap_start_fraction)
    return left(plan.atrium.wall.points) | right(plan.atrium.wall.points)


def make_scarred_atrium(scar_mask):
    """Return the atrium with an intensity ratio of 1.6 on the (N,) `scar_mask`, and 0.9 elsewhere."""
    return replace(make_plan().atrium, values={"iir": np.where(scar_mask, 1.6, 0.9)})
