"""A PLY parser. VTK's reader drops custom properties, and crashes the process on a truncated file."""

import re
from dataclasses import dataclass, field

import numpy as np

_NUMPY_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
_ELEMENT_DECLARATION = re.compile(r"(?ms)^element +(\S+) +(\d+)(.*?)(?=^element|\Z)")
_PROPERTY_DECLARATION = re.compile(r"(?m)^property +(?:list +(\w+) +)?(\w+) +(\S+)")
_VERTEX_INDEX_PROPERTIES = ("vertex_indices", "vertex_index")

# A property's name, the type of its length if it is a list, and the type of its values.
type _Property = tuple[str, np.dtype | None, np.dtype]


@dataclass(frozen=True, eq=False)
class PlyMesh:
    """The polygons of a PLY file.

    Attributes:
        points: (N, 3) coordinates.
        point_arrays: (N,) scalar properties by name.
        face_sizes: (F,) vertex count of each face.
        vertex_indices: The vertices of all faces, concatenated.
        face_arrays: (F,) scalar properties by name.
    """

    points: np.ndarray
    point_arrays: dict[str, np.ndarray]
    face_sizes: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    vertex_indices: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    face_arrays: dict[str, np.ndarray] = field(default_factory=dict)


def parse_ply(content: bytes) -> PlyMesh:
    """Parse an ASCII or binary PLY file. Raises `ValueError`, `KeyError` or `TypeError` if it is corrupt."""
    header_end = re.search(rb"end_header[ \t]*\r?\n", content)
    if header_end is None:
        raise ValueError("no end_header line")
    header = content[: header_end.start()].decode("latin-1")
    body = content[header_end.end() :]
    is_ascii = re.search(r"(?m)^format +ascii", header) is not None
    if is_ascii:  # Parsed from here on as a binary file in which every value is a double.
        body = np.array(body.split(), float).tobytes()

    def get_storage_dtype(type_name: str) -> np.dtype:
        if is_ascii:
            return np.dtype(float)
        return np.dtype(_NUMPY_TYPES.get(type_name, type_name)).newbyteorder(
            ">" if "binary_big_endian" in header else "<"
        )

    elements, list_lengths = {}, {}
    offset = 0
    for element, row_count, text in _ELEMENT_DECLARATION.findall(header):
        declarations = _PROPERTY_DECLARATION.findall(text)
        properties = [
            (name, get_storage_dtype(length_type) if length_type else None, get_storage_dtype(value_type))
            for length_type, value_type, name in declarations
        ]
        values, list_lengths[element], offset = _read_element(body, offset, int(row_count), properties)
        elements[element] = {
            name: values[name].astype(_NUMPY_TYPES.get(value_type, value_type)) for _, value_type, name in declarations
        }

    def get_scalar_properties(element: str) -> dict[str, np.ndarray]:
        return {name: values for name, values in elements[element].items() if name not in list_lengths[element]}

    points = np.column_stack([elements["vertex"].pop(axis) for axis in "xyz"]).astype(float)
    index_property = next((name for name in _VERTEX_INDEX_PROPERTIES if name in elements.get("face", {})), None)
    if index_property is None:
        return PlyMesh(points, get_scalar_properties("vertex"))
    face_sizes, vertex_indices = list_lengths["face"][index_property], elements["face"][index_property]
    return PlyMesh(points, get_scalar_properties("vertex"), face_sizes, vertex_indices, get_scalar_properties("face"))


def _read_element(
    body: bytes, offset: int, row_count: int, properties: list[_Property]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], int]:
    """Return each property's flattened values, each list property's lengths, and the offset of the next element."""
    values: dict[str, list[np.ndarray]] = {name: [np.zeros(0)] for name, _, _ in properties}
    lengths = {name: [np.zeros(0)] for name, length_dtype, _ in properties if length_dtype is not None}
    batch_size = row_count
    while row_count > 0 and properties:
        # Read a batch with the layout of the next row, and keep the leading rows that really have it.
        layout = _read_row_layout(body, offset, properties)
        available_count = (len(body) - offset) // layout.itemsize
        if available_count == 0:
            raise ValueError("the file is truncated")
        rows = np.frombuffer(body, layout, min(row_count, batch_size, available_count), offset)
        for name in lengths:
            mismatches = np.flatnonzero(rows[f"{name} length"] != layout[name].shape[0])
            rows = rows[: mismatches[0]] if len(mismatches) else rows
        if not len(rows):
            raise ValueError("a list length is not an integer")
        for name in values:
            values[name].append(rows[name].ravel())
        for name in lengths:
            lengths[name].append(rows[f"{name} length"])
        offset += rows.nbytes
        row_count -= len(rows)
        batch_size = 2 * len(rows)
    return (
        {name: np.concatenate(batches) for name, batches in values.items()},
        {name: np.concatenate(batches).astype(int) for name, batches in lengths.items()},
        offset,
    )


def _read_row_layout(body: bytes, offset: int, properties: list[_Property]) -> np.dtype:
    fields: list[tuple] = []
    for name, length_dtype, value_dtype in properties:
        if length_dtype is None:
            fields.append((name, value_dtype))
            offset += value_dtype.itemsize
        else:
            length = int(np.frombuffer(body, length_dtype, 1, offset)[0])
            fields += [(f"{name} length", length_dtype), (name, value_dtype, (length,))]
            offset += length_dtype.itemsize + length * value_dtype.itemsize
    return np.dtype(fields)
