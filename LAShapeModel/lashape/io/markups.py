"""Slicer point lists and curves. They are written as .mrk.json, and also read from .fcsv, .csv and .xlsx."""

import csv
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from lashape.errors import InputError
from lashape.geometry.coordinate_systems import flip_ras_lps
from lashape.io.file_types import detect_file_type, make_file_type_error
from lashape.io.paths import (
    IMAGE_EXTENSIONS,
    LANDMARK_EXTENSIONS,
    MESH_EXTENSIONS,
    TABLE_EXTENSIONS,
    make_corrupt_file_error,
    make_file_error,
    read_text,
    require_file,
    split_file_extension,
)
from lashape.io.point_tables import read_point_table
from lashape.runtime.atomic import PathLike, write_text

# Slicer's markup types, and its statuses of a control point that is placed, skipped or not yet placed.
POINT_LIST, OPEN_CURVE, CLOSED_CURVE = "Fiducial", "Curve", "ClosedCurve"
DEFINED, ABSENT, UNDEFINED = "defined", "missing", "undefined"
_SCHEMA_URL = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_FCSV_STATUSES = {"0": UNDEFINED, "1": "preview", "2": DEFINED, "3": ABSENT}
_FCSV_FRAMES = {"0": "RAS", "1": "LPS"}
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_MM_PER_UNIT = {"mm": 1.0, "um": 1e-3, "cm": 10.0, "m": 1e3}
_SLICER_DEFAULT_COLOUR = (1.0, 0.5, 0.5)


@dataclass(frozen=True, eq=False)
class ControlPoint:
    """A labelled point. `position` (3,) is in LPS mm, and is meaningful only if `status` is `DEFINED`."""

    label: str
    position: np.ndarray
    status: str = DEFINED
    description: str = ""


@dataclass(frozen=True, eq=False)
class Markup:
    """A point list or a curve.

    Attributes:
        kind: Slicer's markup type, such as `POINT_LIST`.
        colour: RGB from 0 to 1.
        notes: JSON metadata, stored under the top-level key `lashape`. Slicer ignores it, and drops it on saving.
        declared_frame: "LPS" or "RAS" as the file declared it, or None if it declared none and was read as LPS.
    """

    kind: str
    name: str
    points: list[ControlPoint]
    colour: tuple[float, ...] = _SLICER_DEFAULT_COLOUR
    notes: dict[str, Any] = field(default_factory=dict)
    declared_frame: str | None = "LPS"

    @classmethod
    def from_positions(
        cls, kind: str, name: str, positions: np.ndarray, colour: tuple[float, ...] = _SLICER_DEFAULT_COLOUR
    ) -> Self:
        """Make a markup from (n, 3) `positions` in LPS mm, labelled 1 to n."""
        points = [ControlPoint(str(number), position) for number, position in enumerate(positions, start=1)]
        return cls(kind, name, points, colour)

    @property
    def positions(self) -> np.ndarray:
        """(n, 3) positions of the defined points, in LPS mm."""
        return np.array([point.position for point in self.points if point.status == DEFINED]).reshape(-1, 3)


def read_markups(path: PathLike) -> list[Markup]:
    """Read every point list and curve in the file at `path`, in LPS mm. An unknown extension is read as JSON."""
    path = Path(path)
    require_file(path)
    name, extension = split_file_extension(path)
    if extension in TABLE_EXTENSIONS:
        return [_read_table_markup(path, name)]
    if extension in (*IMAGE_EXTENSIONS, *MESH_EXTENSIONS) or detect_file_type(path):
        raise make_file_type_error(path, "a list of points", f"Provide one of {', '.join(LANDMARK_EXTENSIONS)}.")
    try:
        markups = [_read_fcsv(path, name)] if extension == ".fcsv" else _read_json(path, name)
    except InputError:
        raise
    except (ValueError, KeyError, IndexError, TypeError, AttributeError, csv.Error, RecursionError) as error:
        raise make_corrupt_file_error(path, "Slicer markups", f"{type(error).__name__}: {error}") from None
    if not all(np.isfinite(markup.positions).all() for markup in markups):
        raise make_file_error(
            path,
            "markups.non_finite_points",
            "Some coordinates are NaN or infinite.",
            action="Place those points again.",
        )
    return markups


def write_markups(path: PathLike, markups: Iterable[Markup]) -> None:
    """Write the non-empty `markups` atomically as one .mrk.json file, with the `notes` of the first one."""
    markups = list(markups)
    entries = [_serialize_markup(markup) for markup in markups if markup.points]
    content: dict[str, Any] = {"@schema": _SCHEMA_URL, "markups": entries}
    if markups and markups[0].notes:
        content["lashape"] = markups[0].notes
    write_text(path, json.dumps(content))


def _serialize_markup(markup: Markup) -> dict[str, Any]:
    control_points = [
        {
            "id": str(number),
            "label": point.label,
            "description": point.description,
            "position": np.round(point.position, 4).tolist(),
            "positionStatus": point.status,
        }
        for number, point in enumerate(markup.points, start=1)
    ]
    return {
        "type": markup.kind,
        "name": markup.name,
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "controlPoints": control_points,
        "display": {
            "selectedColor": markup.colour,
            "pointLabelsVisibility": markup.kind == POINT_LIST and not markup.points[0].label.isdigit(),
            "propertiesLabelVisibility": False,
            "glyphScale": 2.0 if markup.kind == POINT_LIST else 1.0,
        },
    }


def _convert_to_lps(position: Any, frame: str) -> np.ndarray:
    frame = frame.strip().upper()
    if frame not in ("LPS", "RAS"):
        raise ValueError(f"unknown coordinate system {frame}")
    point = np.array(position, float).reshape(3)
    return flip_ras_lps(point) if frame == "RAS" else point


def _read_json(path: Path, default_name: str) -> list[Markup]:
    content = json.loads(read_text(path))
    markups = []
    for entry in content["markups"]:
        unit = entry.get("coordinateUnits", "mm")  # A string, or a coded term whose first item is that string.
        mm_per_unit = _MM_PER_UNIT[unit if isinstance(unit, str) else unit[0]]
        frame = entry.get("coordinateSystem", "LPS")
        markup = Markup(
            kind=entry.get("type", POINT_LIST),
            name=entry.get("name") or default_name,
            points=[_parse_control_point(point, frame, mm_per_unit) for point in entry.get("controlPoints", [])],
            notes=dict(content.get("lashape", {})),
            declared_frame=frame.strip().upper() if "coordinateSystem" in entry else None,
        )
        markups.append(markup)
    return markups


def _parse_control_point(entry: dict[str, Any], frame: str, mm_per_unit: float) -> ControlPoint:
    status = entry.get("positionStatus", DEFINED if entry.get("position") else UNDEFINED).strip().lower()
    if status not in _FCSV_STATUSES.values():
        raise ValueError(f"unknown positionStatus {status}")
    position = mm_per_unit * _convert_to_lps(entry["position"], frame) if status == DEFINED else np.zeros(3)
    return ControlPoint(str(entry.get("label", "")), position, status, str(entry.get("description", "")))


def _read_fcsv(path: Path, name: str) -> Markup:
    # Slicer can write a spurious line break before a point's status.
    text = re.sub(r"(?m)\n(?=,\d,\d$)", "", read_text(path))
    if not text.strip():
        raise ValueError("no content")
    header = dict(re.findall(r"(?m)^\W*#\s*(\w+)\s*=\s*([\w,]+)", text))
    column_names = header.get("columns", _FCSV_COLUMNS).rstrip(",").split(",")
    declared_frame = header.get("CoordinateSystem", "").rstrip(",")
    if not declared_frame and column_names[0] == "label":  # Slicer 3 put the label first, and always used RAS.
        declared_frame = "RAS"
    frame = _FCSV_FRAMES.get(declared_frame, declared_frame or "LPS")

    points = []
    lines = (line for line in text.splitlines() if not re.match(r"\W*#|\W*$", line))
    for cells in csv.reader(lines, skipinitialspace=True):
        row = dict(zip([*column_names, "status"], cells, strict=False))
        status = _FCSV_STATUSES.get(row.get("status", "").strip(), DEFINED)
        position = _convert_to_lps([row[axis] for axis in "xyz"], frame) if status == DEFINED else np.zeros(3)
        points.append(ControlPoint(row["label"], position, status, row.get("desc", "")))
    return Markup(POINT_LIST, name, points, declared_frame=frame.upper() if declared_frame else None)


def _read_table_markup(path: Path, name: str) -> Markup:
    table = read_point_table(path)
    labels = table.get_texts("label", "name", "structure", "vein", "landmark", "ostium", "id")
    statuses = [DEFINED if is_defined else UNDEFINED for is_defined in table.is_defined]
    points = list(map(ControlPoint, labels, table.positions, statuses, table.get_texts("description")))
    return Markup(POINT_LIST, name, points, declared_frame=table.declared_frame)
