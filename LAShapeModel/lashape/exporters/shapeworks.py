"""A ShapeWorks project: each subject's surface, and the template's vertices as its particles."""

import json
from pathlib import Path
from typing import override

from lashape.errors import InputError
from lashape.exporters.base import Exporter, format_rows
from lashape.io.meshes import write_vtp
from lashape.runtime.atomic import write_text
from lashape.storage.build_directory import Build

_PARTICLE_FORMAT = "%.5f %.5f %.5f"


class ShapeWorksExporter(Exporter):
    """Writes a build as `<name>.swproj`, with its meshes and particles in `<name>_data`."""

    @override
    def resolve_path(self, output: Path) -> Path:
        return output if output.suffix == ".swproj" else output / "atria.swproj"

    @override
    def write(self, path: Path) -> None:
        if self.source.build_directory is None:
            raise InputError(
                "export.build_required",
                "A ShapeWorks project holds every subject, but the source is not a build.",
                action="Give the output directory of {command.build}.",
            )
        build = Build(self.source.build_directory)
        cohort = build.cohort()
        rows = []
        for index, (subject_id, aligned_points) in enumerate(zip(cohort.ids, cohort.shapes, strict=True)):
            self.settings.progress("Exporting the subjects", index, len(cohort.ids))
            stem = f"{path.stem}_data/{subject_id}"
            row = {
                "name": subject_id,
                "shape_1": f"{stem}.vtp",
                "groomed_1": f"{stem}.vtp",
                "local_particles_1": f"{stem}_local.particles",
                "world_particles_1": f"{stem}_world.particles",
            }
            local_points = build.registered(subject_id)[0].points
            write_vtp(path.parent / row["shape_1"], build.read_surface(subject_id))
            write_text(path.parent / row["local_particles_1"], format_rows(_PARTICLE_FORMAT, local_points))
            write_text(path.parent / row["world_particles_1"], format_rows(_PARTICLE_FORMAT, aligned_points))
            rows.append(row)
        write_text(path, json.dumps({"data": rows, "project": {"version": "2"}}, indent=1))
