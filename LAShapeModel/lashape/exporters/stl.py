"""Binary STL, for flow meshers and 3D printers. It holds geometry only."""

from pathlib import Path
from typing import override

from lashape.exporters.surfaces import MeshFileExporter
from lashape.geometry.mesh import Mesh
from lashape.io.meshes import write_stl
from lashape.simulation.simulation_mesh import SimulationMesh


class StlExporter(MeshFileExporter):
    """Writes .stl files."""

    suffix = ".stl"
    accepted_options = frozenset({"edge_length", "extension"})

    @override
    def write_closed_mesh(self, path: Path, mesh: Mesh) -> None:
        write_stl(path, mesh)

    @override
    def write_simulation_mesh(self, path: Path, result: SimulationMesh) -> None:
        write_stl(path, result.mesh)
