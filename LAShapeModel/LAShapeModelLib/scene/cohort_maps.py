"""A build's maps on its mean shape: each comparison's effects, and the mean of each measured map."""

from dataclasses import dataclass

import numpy as np

from lashape import Build, Mesh
from lashape.toolkit import COHORT_MAPS_FILE, COMPARISONS_FILE, SIGNIFICANCE_LEVEL, ColourScale, read_mesh_with_arrays
from LAShapeModelLib.scene.surface_colours import DIVERGING_PALETTE, get_colour_scale, get_measured_map_title

# A narrower colour scale would make noise look like an effect.
_MIN_EFFECT_RANGE = 0.1


@dataclass(frozen=True)
class CohortMapChoice:
    """One map that a build offers.

    Attributes:
        title: Its name in the panel.
        number: The comparison, counted from 1, or None for the cohort's mean.
        name: The measured map, or "" for the shape.
    """

    title: str
    number: int | None
    name: str = ""


@dataclass(frozen=True, eq=False)
class CohortMapSurface:
    """The mean surface, its (N,) point arrays, and the name and scale of the array to display."""

    mesh: Mesh
    arrays: dict[str, np.ndarray]
    visible_array: str
    scale: ColourScale | None


def list_cohort_maps(build: Build) -> list[CohortMapChoice]:
    """Return the maps that `read_cohort_map` can read from a build."""
    titles = {name: get_measured_map_title(name) for name in build.record.map_names}
    choices = [
        CohortMapChoice(f"{title}: {comparison['title']}", number, name)
        for number, comparison in enumerate(build.record.comparisons, start=1)
        for name, title in ({"": "Shape"} | titles).items()
    ]
    if (build.folder / COHORT_MAPS_FILE).exists():
        choices += [CohortMapChoice(f"Mean {title}", None, name) for name, title in titles.items()]
    return choices


def read_cohort_map(build: Build, choice: CohortMapChoice) -> CohortMapSurface:
    """Read one map. The displayed array of a comparison is zero wherever its effect is not significant."""
    if choice.number is None:
        mesh, arrays = read_mesh_with_arrays(build.folder / COHORT_MAPS_FILE)
        mean = arrays[f"{choice.name}_mean"]
        scale = get_colour_scale(choice.name, mean, build.record.thresholds)
        return CohortMapSurface(mesh, {"mean": mean, "sd": arrays[f"{choice.name}_sd"]}, "mean", scale)

    if choice.name:
        mesh, arrays = read_mesh_with_arrays(build.folder / COMPARISONS_FILE)
        untested = np.full(len(mesh.points), np.nan)
        effect = arrays.get(f"{choice.name}_effect_{choice.number}", untested)
        p_values = arrays.get(f"{choice.name}_p_{choice.number}", untested)
        array_name, label = "effect", "Effect"
    else:
        mesh, effect, p_values = build.comparison(choice.number)
        array_name, label = "effect_mm", "Outward (mm)"

    limit = max(float(f"{np.abs(np.nan_to_num(effect)).max():.2g}"), _MIN_EFFECT_RANGE)
    visible_array = f"significant_{array_name}"
    arrays = {array_name: effect, "p": p_values, visible_array: np.where(p_values <= SIGNIFICANCE_LEVEL, effect, 0.0)}
    scale = ColourScale(f"{label} where p <= {SIGNIFICANCE_LEVEL}", -limit, limit, DIVERGING_PALETTE)
    return CohortMapSurface(mesh, arrays, visible_array, scale)
