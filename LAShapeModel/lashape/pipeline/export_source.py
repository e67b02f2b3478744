"""Resolving the input of `export`, a path or an object, to an `ExportSource`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from zipfile import is_zipfile

import numpy as np

from lashape.ablation.lesion_plan import Plan
from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import REGIONS, VALVE
from lashape.anatomy.sections import Section
from lashape.defaults import ATLAS
from lashape.errors import InputError
from lashape.exporters.base import ExportSource
from lashape.geometry.closest_points import SurfaceLocator, interpolate_measured
from lashape.geometry.geodesics import extract_isocontours
from lashape.geometry.mesh import Mesh
from lashape.geometry.voxelization import count_edge_triangles
from lashape.io.file_types import make_file_type_error
from lashape.io.meshes import read_mesh_with_arrays
from lashape.io.paths import is_mesh_file
from lashape.maps.burden import IIR, find_voltage_map_name, get_default_map_name
from lashape.maps.model_segments import WALL_SEGMENT
from lashape.model.atlas import build_mean_atrium
from lashape.model.atrial_model import ModelSource, load_model, resolve_model_path
from lashape.model.patient_fit import Fit
from lashape.storage import build_directory, plan_directory
from lashape.storage.fit_directory import ATRIUM_FILE, REGISTERED_FILE, SUBJECTS_DIRECTORY

type AtriumReader = Callable[[Path], Atrium]

_LABEL_ARRAY_NAMES = ("region", WALL_SEGMENT)
# Smoothing steps that remove the zigzag from the border of a region before a ring is traced along it.
_BORDER_SMOOTHING_STEPS = 2


def load_export_source(source: ModelSource | Plan | Fit | Atrium, read_atrium: AtriumReader) -> ExportSource:
    """Load a model, a build, a plan, a fit or a mesh.

    Args:
        source: A path, "atlas", or the object itself.
        read_atrium: Detects the anatomy of a mesh file that has no labels. It is called only if a format needs them.

    Raises:
        InputError: If `source` is none of these.
    """
    if isinstance(source, Plan):
        return _make_atrium_source(source.atrium, source.checked())
    if isinstance(source, Atrium):
        return _make_atrium_source(source)
    if isinstance(source, Fit):
        mesh, subject = source.correspondence.wall, source.correspondence.subject
        load_atrium = partial(_add_fitted_maps, subject, mesh, source.maps)
        return ExportSource(mesh, load_atrium, source.maps, _find_measured_map_name(source.maps))
    if isinstance(source, str | PathLike) and source != ATLAS:
        return _load_path(Path(source), read_atrium)
    return _load_model_source(source)


def _load_path(path: Path, read_atrium: AtriumReader) -> ExportSource:
    if path.name == plan_directory.SUMMARY:
        path = path.parent
    if (path / plan_directory.SUMMARY).is_file():
        plan = plan_directory.load_plan(path)
        return _make_atrium_source(plan.atrium, plan)
    if (path / REGISTERED_FILE).is_file():
        path /= REGISTERED_FILE
    if is_mesh_file(path):
        mesh, arrays = read_mesh_with_arrays(path)
        maps = {name: values for name, values in arrays.items() if values.ndim == 1}
        return ExportSource(
            mesh, partial(_load_mesh_atrium, path, mesh, maps, read_atrium), maps, _find_measured_map_name(maps)
        )
    if path.is_file() and path.suffix != ".npz" and not is_zipfile(path):
        raise make_file_type_error(
            path,
            "a model, a fit, a plan or a mesh",
            "For a scan or a mask, run {command.fit} or {command.plan} first, and export its output directory.",
        )
    if (path / SUBJECTS_DIRECTORY).is_dir() and not resolve_model_path(path).exists():
        raise InputError(
            "export.study_source",
            "{path} holds the fits of a whole study.",
            action="Export one subject's directory from its `{subdirectory}` directory.",
            path=path.name,
            subdirectory=SUBJECTS_DIRECTORY,
        )
    directory = resolve_model_path(path).parent
    is_build = (directory / build_directory.SUMMARY_FILE).exists()
    return replace(_load_model_source(path), build_directory=directory if is_build else None)


def _load_model_source(source: ModelSource) -> ExportSource:
    model = load_model(source)
    return ExportSource(Mesh(model.mean, model.triangles), partial(build_mean_atrium, model), model=model)


def _make_atrium_source(atrium: Atrium, plan: Plan | None = None) -> ExportSource:
    return ExportSource(atrium.wall, lambda: atrium, atrium.values, get_default_map_name(atrium.values), plan)


def _find_measured_map_name(maps: Mapping[str, np.ndarray]) -> str | None:
    """Find the fibrosis or voltage map. A fitted mesh also holds error maps, which are not shown by default."""
    return IIR if IIR in maps else find_voltage_map_name(maps)


def _load_mesh_atrium(path: Path, mesh: Mesh, maps: Mapping[str, np.ndarray], read_atrium: AtriumReader) -> Atrium:
    """Use a fit's stored patient surface, or else the mesh's own labels, or else detect the anatomy."""
    atrium_path = path.with_name(ATRIUM_FILE)
    if path.name == REGISTERED_FILE and atrium_path.is_file():
        with np.load(atrium_path) as arrays:
            return _add_fitted_maps(Atrium.from_arrays(dict(arrays)), mesh, maps)
    regions = maps.get("region", np.empty(0))
    is_labelled = (
        WALL_SEGMENT in maps and REGIONS.index(VALVE) in regions and np.isin(regions, range(len(REGIONS))).all()
    )
    if not (is_labelled and (count_edge_triangles(mesh) == 2).all()):
        return read_atrium(path)
    openings = {}
    for index in np.unique(regions[regions > 0]).astype(int):
        indicator = mesh.smooth_values((regions == index).astype(float), _BORDER_SMOOTHING_STEPS)
        if loops := extract_isocontours(mesh, 0.5 - indicator):
            openings[REGIONS[index]] = Section.from_ring(loops[0])
    values = {name: values for name, values in maps.items() if name != "region"}
    return Atrium(mesh, regions.astype(int), openings, np.eye(3), values=values)


def _add_fitted_maps(subject: Atrium, fitted_mesh: Mesh, maps: Mapping[str, np.ndarray]) -> Atrium:
    """Transfer the maps that exist only on the fitted template, such as its errors, to the patient's own surface."""
    weights = SurfaceLocator(fitted_mesh)(subject.wall.points).compute_barycentric_weights()
    names = [name for name in maps if name not in subject.values and name not in _LABEL_ARRAY_NAMES]
    return replace(
        subject, values={**subject.values, **{name: interpolate_measured(weights, maps[name]) for name in names}}
    )
