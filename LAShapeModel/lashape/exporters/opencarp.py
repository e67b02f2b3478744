"""openCARP's text formats: .pts, .elem and .lon, with node sets as .vtx and point data as .dat."""

import re
from pathlib import Path
from typing import override

import numpy as np

from lashape.anatomy.parts import REGIONS
from lashape.exporters.base import format_rows
from lashape.exporters.surfaces import DEFAULT_STEM, MEAN_NAME, SurfaceExporter
from lashape.runtime.atomic import write_text
from lashape.simulation.simulation_mesh import SimulationMesh

# An ablated element's tag is its region number plus this.
LESION_TAG_OFFSET = 100
_MICROMETRES_PER_MM = 1000
_MESH_SUFFIXES = (".pts", ".elem", ".lon")


class OpenCarpExporter(SurfaceExporter):
    """Writes a patient or a model's mean under the output's stem, and other model shapes under `<stem>_<shape>`."""

    @override
    def resolve_path(self, output: Path) -> Path:
        if output.is_dir():
            return output / f"{DEFAULT_STEM}.pts"
        return output.with_suffix(".pts") if output.suffix in _MESH_SUFFIXES else output.with_name(f"{output.name}.pts")

    @override
    def write(self, path: Path) -> None:
        if self.source.model is None:
            _write_mesh_files(path.parent, path.stem, self.build_patient_mesh())
        else:
            for name, result in self.generate_model_meshes(sample_count=0):
                _write_mesh_files(path.parent, path.stem if name == MEAN_NAME else f"{path.stem}_{name}", result)
        write_text(path.with_name(f"{path.stem}_README.txt"), self._describe_files(path.stem))

    def _describe_files(self, stem: str) -> str:
        """Describe the files, whose formats allow no comments."""
        origin = "rule-based" if self.settings.fibres is None else "mapped from the supplied field"
        tags = ", ".join(f"{tag} {name}" for tag, name in enumerate(REGIONS[:-1]))
        return (
            f"{stem}.pts: vertices of the endocardial surface, in LPS micrometres.\n"
            f"{stem}.elem: triangles, tagged {tags}. Ablated triangles add {LESION_TAG_OFFSET} to their tag.\n"
            f"{stem}.lon: one fibre direction per triangle. They are {origin}, not measured in this patient.\n"
            f"{stem}_rim_<opening>.vtx: the vertices of each rim, in order.\n"
            f"{stem}_<array>.dat: one value per vertex; nan where nothing was measured.\n"
        )


def _write_mesh_files(directory: Path, stem: str, result: SimulationMesh) -> None:
    mesh, arrays = result.mesh, result.point_arrays
    # A triangle takes the median region of its corners, and is ablated if any corner is, so that a band has no gap.
    tags = np.sort(arrays["region"][mesh.triangles], axis=1)[:, 1]
    if "lesion" in arrays:
        tags += LESION_TAG_OFFSET * (arrays["lesion"][mesh.triangles] == 1).any(axis=1)
    contents = {
        ".pts": f"{len(mesh.points)}\n" + format_rows("%.2f %.2f %.2f", _MICROMETRES_PER_MM * mesh.points),
        ".elem": f"{len(mesh.triangles)}\n" + format_rows("Tr %d %d %d %d", np.column_stack([mesh.triangles, tags])),
        ".lon": "1\n" + format_rows("%.6f %.6f %.6f", result.fibres),  # The header counts directions per element.
    }
    for name, vertices in result.rims.items():
        contents[f"_rim_{name}.vtx"] = f"{len(vertices)}\nintra\n" + format_rows("%d", vertices)
    for name, values in arrays.items():
        # A map's name comes from the user's files, so it may not be a valid or a distinct file name.
        file_stem = re.sub(r"[^\w-]", "_", name)
        while f"_{file_stem}.dat".lower() in map(str.lower, contents):
            file_stem += "_"
        contents[f"_{file_stem}.dat"] = format_rows("%.6g", values)
    for suffix, text in contents.items():
        write_text(directory / f"{stem}{suffix}", text)
