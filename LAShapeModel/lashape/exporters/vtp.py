"""VTK XML PolyData, for ParaView, Slicer and solvers that read VTK."""

from pathlib import Path
from typing import override

import numpy as np

from lashape.exporters.surfaces import MeshFileExporter
from lashape.geometry.mesh import Mesh, add_vtk_arrays
from lashape.io.meshes import write_polydata, write_vtp
from lashape.simulation.simulation_mesh import SimulationMesh


class VtpExporter(MeshFileExporter):
    """Writes .vtp files. A simulation mesh has its labels, coordinates and maps per point, and fibres per triangle."""

    suffix = ".vtp"
    accepted_options = MeshFileExporter.accepted_options | {"extension"}

    @override
    def write_closed_mesh(self, path: Path, mesh: Mesh) -> None:
        write_vtp(path, mesh)

    @override
    def write_simulation_mesh(self, path: Path, result: SimulationMesh) -> None:
        polydata = result.mesh.to_vtk()
        add_vtk_arrays(polydata.GetPointData(), result.point_arrays)
        add_vtk_arrays(polydata.GetCellData(), {"fibre": result.fibres.astype(np.float32)})
        polydata.GetPointData().SetActiveScalars("region")
        polydata.GetCellData().SetActiveVectors("fibre")
        write_polydata(path, polydata)
