"""`lashape export`: a model, a fit, a plan or a mesh, in another tool's format."""

from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name

from lashape.commands.read_atrium import read_atrium
from lashape.errors import InputError
from lashape.exporters.base import Exporter, ExportSettings
from lashape.exporters.registry import EXPORTER_CLASS_PATHS
from lashape.model.atrial_model import resolve_model_path
from lashape.options.declaration import command
from lashape.options.export import FORMAT_SPECIFIC_OPTIONS, ExportOptions
from lashape.pipeline.export_source import load_export_source
from lashape.pipeline.load_atrium import select_paths
from lashape.storage.output import ManagedOutput


@command(ExportOptions)
def export(options: ExportOptions) -> Path:
    """Write a model or one patient for another tool, and return the path of the main file or of the directory.

    As vtp, stl or opencarp, a patient becomes a simulation mesh: open at the veins and the valve, and remeshed.
    """
    options.progress("Exporting", 0, 1)
    exporter_class: type[Exporter] = resolve_name(EXPORTER_CLASS_PATHS[options.format])
    _check_format_options(options, exporter_class)
    settings = ExportSettings(**{field.name: getattr(options, field.name) for field in fields(ExportSettings)})
    exporter = exporter_class(load_export_source(options.model, read_atrium), settings)

    path = exporter.resolve_path(Path(options.output))
    inputs = [*map(resolve_model_path, select_paths(options.model)), *select_paths(options.fibres, options.image)]
    if exporter.writes_directory:
        output = ManagedOutput(path, f"export-{options.format}", inputs=inputs)
        output.check_writable()
    else:
        output = ManagedOutput.for_file(path, inputs)
        output.check_writable([path.name])
    with output.open_transaction(options.progress) as staging_directory:
        exporter.write(staging_directory if exporter.writes_directory else staging_directory / path.name)
    return path


def _check_format_options(options: ExportOptions, exporter_class: type[Exporter]) -> None:
    for name in FORMAT_SPECIFIC_OPTIONS:
        if getattr(options, name) is not None and name not in exporter_class.accepted_options:
            raise InputError(
                "export.option_not_applicable",
                "{option." + name + "} does not apply to the {format} format.",
                action="Omit it, or choose another {option.format}.",
                format=options.format,
                option_name=name,
            )
