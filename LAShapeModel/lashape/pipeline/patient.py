"""Reading one patient's input from the options that `read_atrium`, `fit` and `plan` share."""

from dataclasses import replace

from lashape.anatomy.ostia import Ostia
from lashape.errors import InputError
from lashape.io.shapes import Shape
from lashape.io.study import find_ostia_file
from lashape.options.patient import PatientShapeOptions
from lashape.pipeline.load_atrium import AtriumSource, get_rotation_to_lps, is_surface, select_paths
from lashape.pipeline.surface_maps import get_map_settings
from lashape.runtime.atomic import PathLike


def find_ostia_input(shape: object, options: PatientShapeOptions) -> PathLike | Ostia | None:
    """Return `options.landmarks`, or else the ostium file beside `shape` if that is a path and has one."""
    if options.landmarks is not None:
        return options.landmarks
    return next(map(find_ostia_file, select_paths(shape)), None)


def read_source(shape: Shape, options: PatientShapeOptions) -> AtriumSource:
    """Read `shape` with the ostia and scan that `options` name, converted to LPS and reflected as they specify."""
    source = AtriumSource.from_shape(shape, tuple(options.segments), options.series)
    source = source.with_ostia(find_ostia_input(shape, options))
    if options.axes:
        if not is_surface(shape):
            raise InputError(
                "axes.given_for_mask",
                "{name} is a mask, whose header defines its axes.",
                action="Leave out {option.axes}, or correct the header.",
                name=source.name,
            )
        source = source.transform(get_rotation_to_lps(shape, options.axes))
    source = replace(source.with_scan(options.image, options.series), map_settings=get_map_settings(options))
    return source.reflect() if options.reflect else source
