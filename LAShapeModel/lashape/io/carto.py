"""The .mesh files that CARTO exports: an electroanatomical map, or a CT or MR surface that was merged with one."""

import io
import re
from dataclasses import dataclass

import numpy as np

from lashape.geometry.coordinate_systems import ROTATIONS_TO_LPS
from lashape.geometry.mesh import Mesh

# CARTO's sentinel for a point without a measurement.
CARTO_MISSING_VALUE = -10000.0
# The column of a triangle's group ID. Negative groups are hidden, such as the cut-outs at the veins and the valve.
_GROUP_COLUMN = 6
_ARRAY_NAMES = {
    "Unipolar": "unipolar_mv",
    "Bipolar": "bipolar_mv",
    "LAT": "activation_ms",
    "Impedance": "impedance_ohm",
    "Force": "force_g",
    "µBi": "micro_bipolar_mv",
}
_SECTION = re.compile(r"(?ms)^\[(\w+)\](.*?)(?=^\[|\Z)")
_ROW = re.compile(r"(?m)^[ \t]*\d+[ \t]*=(.*)$")


@dataclass(frozen=True, eq=False)
class CartoMesh:
    """The visible surface of a .mesh file.

    Attributes:
        mesh: The surface with N vertices, in LPS mm.
        values: (N,) measurements by name, with NaN where there is none. Arrays without any measurement are omitted.
        source_frame: The frame of the file's coordinates, as a key of `ROTATIONS_TO_LPS`.
    """

    mesh: Mesh
    values: dict[str, np.ndarray]
    source_frame: str


def parse_carto_mesh(content: bytes) -> CartoMesh:
    """Parse a .mesh file. Raises `ValueError`, `KeyError` or `IndexError` if it is corrupt."""
    sections = dict(_SECTION.findall(content.decode("latin-1").replace("\r", "")))
    attributes = dict(re.findall(r"(?m)^(\w+)[ \t]*=(.*)$", sections["GeneralAttributes"]))
    vertices = _parse_rows(sections["VerticesSection"], int(attributes["NumVertex"]))
    faces = _parse_rows(sections["TrianglesSection"], int(attributes["NumTriangle"]))

    values = {}
    names = attributes.get("ColorsNames", "").split()
    if names and _ROW.search(sections["VerticesColorsSection"]):
        columns = _parse_rows(sections["VerticesColorsSection"], len(vertices)).T
        for name, column in zip(names, columns, strict=False):  # Exported files have an unnamed last column.
            is_missing = np.abs(column) == -CARTO_MISSING_VALUE
            if not is_missing.all():
                values[_ARRAY_NAMES.get(name, re.sub(r"\W", "_", name.lower()))] = np.where(is_missing, np.nan, column)

    # A merged image surface keeps the scanner's coordinates. It has neither a colour count nor measurements.
    source_frame = "carto" if "NumVertexColors" in attributes or values else "lps"
    points = vertices[:, :3] @ ROTATIONS_TO_LPS[source_frame].T
    triangles = faces[faces[:, _GROUP_COLUMN] >= 0, :3].astype(np.int64)
    return CartoMesh(Mesh(points, triangles), values, source_frame)


def _parse_rows(section: str, expected_count: int) -> np.ndarray:
    lines = _ROW.findall(section)
    if not lines or len(lines) != expected_count:
        raise ValueError(f"expected {expected_count} rows, found {len(lines)}")
    return np.loadtxt(io.StringIO("\n".join(lines)), ndmin=2)
