"""The legacy ASCII VTK dialect that CARTO imports."""

from collections.abc import Sequence
from pathlib import Path
from typing import override

from lashape.diagnostics import log_diagnostic, make_info
from lashape.errors import InputError
from lashape.exporters.base import Exporter, format_rows, log_patient_warnings
from lashape.exporters.carto_colours import ColouredSurface, colour_surface
from lashape.geometry.mesh import Mesh
from lashape.runtime.atomic import write_text
from lashape.visualization.colour_scales import ColourScale

_NO_MAP = "none"


class CartoExporter(Exporter):
    """Writes the source's closed surface as one .vtk file, coloured by a map and by its plan."""

    accepted_options = frozenset({"map"})

    @override
    def write(self, path: Path) -> None:
        write_text(path, _format_polydata(self._colour_source(), self.settings.patient))
        if plan := self.source.plan:
            log_patient_warnings(plan.atrium, plan)

    def _colour_source(self) -> Mesh | ColouredSurface:
        source, plan = self.source, self.source.plan
        name = source.default_map if self.settings.map is None else self.settings.map
        if name is None or name == _NO_MAP:
            return source.surface if plan is None else colour_surface(source.surface, plan=plan)
        if name not in source.maps:
            raise InputError(
                "export.unknown_map",
                "The source has no map named {name!r}.",
                action="Set {option.map} to one of {choices}.",
                name=name,
                choices=[*source.maps, _NO_MAP],
            )
        values = source.maps[name].astype(float)
        scale = ColourScale.usual(name, values, plan.thresholds.resolve_for_atrium(plan.atrium) if plan else None)
        template = "The colours show the {label}, from {low:.4g} to {high:.4g}."
        log_diagnostic(make_info("export.colour_range", template, label=scale.label, low=scale.low, high=scale.high))
        return colour_surface(source.surface, values, scale, plan)


def _format_polydata(surface: Mesh | ColouredSurface, patient: Sequence[str]) -> str:
    """Format the file in VTK 4's cell layout, which CARTO requires. `patient` is a first name, last name and ID."""
    mesh = surface.mesh if isinstance(surface, ColouredSurface) else surface
    patient_fields = " ".join("_".join(field.split()) or "Anonymous" for field in patient)
    sections = [
        f"# vtk DataFile Version 4.1\nPatientData {patient_fields}\nASCII\nDATASET POLYDATA\n",
        f"POINTS {len(mesh.points)} float\n",
        format_rows("%.4f %.4f %.4f", mesh.points),
        f"POLYGONS {len(mesh.triangles)} {4 * len(mesh.triangles)}\n",
        format_rows("3 %d %d %d", mesh.triangles),
        f"POINT_DATA {len(mesh.points)}\n",
    ]
    if isinstance(surface, ColouredSurface):
        sections += [
            "SCALARS scalars float\nLOOKUP_TABLE lookup_table\n",
            format_rows("%.4f", surface.scalars),
            f"LOOKUP_TABLE lookup_table {len(surface.table)}\n",
            format_rows("%.3f %.3f %.3f 1.0", surface.table),
        ]
    sections += ["NORMALS Normals float\n", format_rows("%.4f %.4f %.4f", mesh.normals)]
    return "".join(sections)
