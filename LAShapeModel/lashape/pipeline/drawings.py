"""Transfer of markups that a user drew on a model's mean to a patient."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lashape.errors import InputError
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.geodesics import resample_curve
from lashape.geometry.mesh import Mesh
from lashape.io.markups import CLOSED_CURVE, DEFINED, Markup, read_markups, write_markups
from lashape.io.paths import split_file_extension
from lashape.registration.correspondence import Correspondence
from lashape.runtime.atomic import PathLike

# An ostium's centre is about this far from the surface. A markup that is farther was drawn on another shape.
_MAX_DISTANCE_TO_MEAN_MM = 12.0
# A curve is mapped at a spacing below the template's edge length, and written at about one edge length.
_MAPPING_SPACING_MM = 1.0
_OUTPUT_SPACING_MM = 1.5


def read_drawings(paths: Sequence[PathLike], mean: Mesh) -> dict[str, list[Markup]]:
    """Read the markups files `paths`, which were drawn on the model's `mean`.

    Returns:
        The non-empty markups of each file, by the name of the file to which they will be written.
    """
    drawings: dict[str, list[Markup]] = {}
    for path in map(Path, paths):
        name = f"carried_{split_file_extension(path)[0]}.mrk.json"
        if name in drawings:
            template = "{path} has the same name as another file in {option.carry}."
            raise InputError("drawings.duplicate_name", template, action="Rename one.", path=path)
        drawings[name] = [markup for markup in read_markups(path) if len(markup.positions)]
        distances_mm = [SurfaceLocator(mean)(markup.positions).distances.max() for markup in drawings[name]]
        if max(distances_mm, default=0) > _MAX_DISTANCE_TO_MEAN_MM:
            raise InputError(
                "drawings.not_on_mean",
                "{path} lies up to {distance_mm:.0f} mm from the model's mean.",
                action="Draw it on this model's mean.",
                path=path,
                distance_mm=max(distances_mm),
            )
    return drawings


def carry_drawings(
    drawings: Mapping[str, Sequence[Markup]], mean: Mesh, correspondence: Correspondence
) -> dict[str, list[Markup]]:
    """Map `drawings` from the model's `mean` to the subject of `correspondence`, keeping their keys."""
    return {
        name: [_map_markup(markup, mean, correspondence) for markup in markups] for name, markups in drawings.items()
    }


def write_drawings(directory: Path, drawings: Mapping[str, Sequence[Markup]]) -> None:
    """Write each list of markups in `drawings` to the file in `directory` that its key names."""
    for name, markups in drawings.items():
        write_markups(directory / name, markups)


def _map_markup(markup: Markup, mean: Mesh, correspondence: Correspondence) -> Markup:
    """A curve is projected onto the patient's surface. Other points keep their offset from the surface."""
    if markup.kind.endswith("Curve"):
        is_closed = markup.kind == CLOSED_CURVE
        on_mean = SurfaceLocator(mean)(resample_curve(markup.positions, _MAPPING_SPACING_MM, is_closed))
        curve = resample_curve(on_mean.interpolate(correspondence.points), _OUTPUT_SPACING_MM, is_closed)
        return Markup.from_positions(markup.kind, markup.name, SurfaceLocator(correspondence.wall)(curve).points)
    defined_points = [point for point in markup.points if point.status == DEFINED]
    positions = correspondence.points_to_subject(markup.positions, source_mesh=mean)
    points = [replace(point, position=position) for point, position in zip(defined_points, positions, strict=True)]
    return replace(markup, points=points)
