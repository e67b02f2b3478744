"""Readers of fibre fields given in universal atrial coordinates."""

from pathlib import Path

import numpy as np

from lashape.errors import InputError
from lashape.geometry.mesh import Mesh, compute_norms
from lashape.maps.fibres import FibreField
from lashape.runtime.atomic import PathLike

_COLUMNS = ("alpha", "beta", "d_alpha", "d_beta")
# The files of one fibre atlas in atrialmtk: the mesh in openCARP's format, and its vertices' coordinates.
_ATLAS_STEM = "Labelled"
_ATLAS_COORDINATES_FILE = "Labelled_Coords_2D_Rescaling_v3_C.pts"
# Coordinates may exceed the unit square by this much, from rounding or extrapolation.
_COORDINATE_TOLERANCE = 0.05


def read_fibre_field(path: PathLike) -> FibreField:
    """Read a CSV file with the columns alpha, beta, d_alpha and d_beta, or the directory of an atrialmtk atlas.

    Raises:
        InputError: If the file cannot be parsed, or holds values that are not coordinates and directions.
    """
    path = Path(path)
    try:
        field = _read_atlas(path) if path.is_dir() else _read_csv(path)
    except (OSError, ValueError, IndexError) as error:
        raise InputError(
            "fibres.unreadable",
            "{path} cannot be read as a fibre field: {cause}",
            action="Give a comma-separated file with the columns {columns}, or the directory of an atrialmtk atlas.",
            path=path.name,
            cause=str(error),
            columns=_COLUMNS,
        ) from None
    is_valid = (np.abs(field.coordinates - 0.5) <= 0.5 + _COORDINATE_TOLERANCE).all(axis=1)
    is_valid &= np.isfinite(field.directions).all(axis=1) & (compute_norms(field.directions) > 0)
    if not is_valid.all() or not len(is_valid):
        raise InputError(
            "fibres.invalid_samples",
            "{path} has {valid_count} valid samples of {sample_count}.",
            action="Each sample needs alpha and beta from 0 to 1, and a finite direction that is not zero.",
            path=path.name,
            valid_count=is_valid.sum(),
            sample_count=len(is_valid),
        )
    return field


def _read_csv(path: Path) -> FibreField:
    table = np.genfromtxt(path, delimiter=",", names=True, case_sensitive="lower", encoding="utf-8-sig", ndmin=1)
    values = np.column_stack([table[name] for name in _COLUMNS])
    return FibreField(values[:, :2], values[:, 2:])


def _read_atlas(directory: Path) -> FibreField:
    def read_columns(name: str, columns: tuple[int, ...]) -> np.ndarray:
        return np.loadtxt(directory / name, skiprows=1, usecols=columns, ndmin=2)

    triangles = read_columns(f"{_ATLAS_STEM}.elem", (1, 2, 3)).astype(int)
    mesh = Mesh(read_columns(f"{_ATLAS_STEM}.pts", (0, 1, 2)), triangles)
    # The header line of a .lon file is optional, so the rows are counted from the end.
    fibre_rows = (directory / f"{_ATLAS_STEM}.lon").read_text("ascii").strip().splitlines()[-len(triangles) :]
    fibres = np.loadtxt(fibre_rows, usecols=(0, 1, 2), ndmin=2)
    return FibreField.from_mesh(mesh, read_columns(_ATLAS_COORDINATES_FILE, (0, 1)), fibres)
