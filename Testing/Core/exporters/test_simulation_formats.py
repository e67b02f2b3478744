"""Simulation meshes as users receive them: the exported files, read without lashape's own readers."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import meshio
import numpy as np
import pytest
import vtk
from scipy.spatial import KDTree
from vtk.util.numpy_support import vtk_to_numpy

import lashape
from lashape.anatomy.parts import REGIONS, VEINS
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import Mesh, compute_dot_products, compute_norms, normalize_vectors
from lashape.geometry.voxelization import count_edge_triangles, trace_boundary_loops
from lashape.maps.atrial_coordinates import find_folded_triangles
from lashape.maps.fibres import FibreField
from support.assertions import raises_diagnostic
from support.shapes import make_synthetic_atrium

OPENINGS = (*VEINS, "MV")


def read_vtp(path):
    reader = vtk.vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    polydata = reader.GetOutput()
    arrays = {
        data.GetArrayName(index): vtk_to_numpy(data.GetArray(index))
        for data in (polydata.GetPointData(), polydata.GetCellData())
        for index in range(data.GetNumberOfArrays())
    }
    return Mesh.from_vtk(polydata), arrays


def read_opencarp(stem):
    elements = np.loadtxt(f"{stem}.elem", int, skiprows=1, usecols=(1, 2, 3, 4))
    return SimpleNamespace(
        points=np.loadtxt(f"{stem}.pts", skiprows=1) / 1000,
        triangles=elements[:, :3],
        tags=elements[:, 3],
        fibres=np.loadtxt(f"{stem}.lon", skiprows=1),
        rims={name: np.loadtxt(f"{stem}_rim_{name}.vtx", int, skiprows=2) for name in OPENINGS},
    )


def assert_simulation_ready(mesh, edge_length_mm, opening_count=5):
    assert mesh.edge_lengths.mean() == pytest.approx(edge_length_mm, rel=0.15)
    assert mesh.angles.min() > 20
    assert count_edge_triangles(mesh).max() == 2
    loops = trace_boundary_loops(mesh)
    assert len(loops) == opening_count
    for loop in loops:
        centred = mesh.points[loop] - mesh.points[loop].mean(0)
        assert np.abs(centred @ np.linalg.svd(centred)[2][2]).max() < 1e-3


def compute_folded_fraction(mesh, arrays):
    body_triangles = mesh.triangles[(arrays["region"][mesh.triangles] == 0).all(axis=1)]
    return find_folded_triangles(np.c_[arrays["uac_alpha"], arrays["uac_beta"]][body_triangles]).mean()


@pytest.fixture(scope="module")
def plan():
    """A plan whose voltage equals the x coordinate in cm plus 10, and is unmeasured in the inferior part."""
    atrium = make_synthetic_atrium()[0]
    x, _, z = atrium.wall.points.T
    values = {"bipolar_mv": np.where(z > np.median(z), 10 + x / 10, np.nan), "../LAT [ms]": z}
    return lashape.plan(replace(atrium, values=values))


@pytest.fixture(scope="module")
def exported(plan, tmp_path_factory):
    directory = tmp_path_factory.mktemp("plan")
    lashape.save_plan(plan, directory)
    return read_vtp(lashape.export(directory, "vtp", directory / "la.vtp", edge_length=0.6))


def test_surface_is_open_remeshed_and_on_the_patients_surface(plan, exported):
    mesh, arrays = exported
    assert_simulation_ready(mesh, 0.6)
    assert np.percentile(SurfaceLocator(plan.atrium.wall)(mesh.points[::7]).distances, 99) < 0.2
    assert set(arrays["rim"]) == {0, *map(REGIONS.index, OPENINGS)}
    assert set(np.flatnonzero(arrays["rim"])) == set(np.concatenate(trace_boundary_loops(mesh)))
    for name in VEINS:
        rim = mesh.points[arrays["rim"] == REGIONS.index(name)]
        assert 3 < plan.atrium.openings[name].compute_heights(rim).mean() < 10


def test_labels_and_maps_are_transferred_without_filling_gaps(plan, exported):
    mesh, arrays = exported
    assert set(arrays["region"]) == {0, 1, 2, 3, 4, 5}
    assert set(arrays["wall_segment"]) == set(range(9))
    x, _, z = mesh.points.T
    is_measured = np.isfinite(arrays["bipolar_mv"])
    assert np.allclose(arrays["bipolar_mv"][is_measured], 10 + x[is_measured] / 10, atol=0.2)
    assert not is_measured[z < np.median(plan.atrium.wall.points[:, 2]) - 2].any()
    assert is_measured[z > np.median(plan.atrium.wall.points[:, 2]) + 2].all()


def test_coordinates_have_the_standard_layout_and_few_folds(exported):
    mesh, arrays = exported
    coordinates = np.c_[arrays["uac_alpha"], arrays["uac_beta"]]
    assert np.allclose([coordinates.min(0), coordinates.max(0)], [[0, 0], [1, 1]], atol=0.005)
    assert compute_folded_fraction(mesh, arrays) < 0.01
    expected = {
        "RSPV": (0.11, 0.55),
        "RIPV": (0.13, 0.31),
        "LSPV": (0.88, 0.55),
        "LIPV": (0.87, 0.31),
        "LAA": (0.84, 0.87),
    }
    for name, position in expected.items():
        assert np.median(coordinates[arrays["region"] == REGIONS.index(name)], axis=0) == pytest.approx(
            position, abs=0.04
        )
    # The atrium is upright in LPS, so the posterior rim has the larger y and alpha increases towards larger x.
    is_valve = arrays["rim"] == REGIONS.index("MV")
    beta, y = arrays["uac_beta"][is_valve], mesh.points[is_valve, 1]
    assert np.minimum(beta, 1 - beta).max() < 0.02
    assert y[beta < 0.5].mean() > y[beta > 0.5].mean()
    assert np.corrcoef(arrays["uac_alpha"], mesh.points[:, 0])[0, 1] > 0.8
    is_posterior_wall = arrays["wall_segment"] == 3
    assert 0.3 < np.median(arrays["uac_beta"][is_posterior_wall]) < 0.5


def test_fibres_are_unit_tangents_that_circle_each_opening_and_descend_the_posterior_wall(plan, exported):
    mesh, arrays = exported
    fibres = arrays["fibre"]
    assert np.allclose(compute_norms(fibres), 1, atol=1e-5)
    assert np.allclose(compute_dot_products(fibres, normalize_vectors(mesh.area_vectors)), 0, atol=1e-4)
    for name in OPENINGS:
        is_near_rim = KDTree(mesh.points[arrays["rim"] == REGIONS.index(name)]).query(mesh.centres)[0] < 3
        assert np.median(np.abs(fibres[is_near_rim] @ plan.atrium.openings[name].normal)) < 0.15
    openings = plan.atrium.openings
    transverse = normalize_vectors(openings["LSPV"].centre - openings["RSPV"].centre)
    segments = arrays["wall_segment"][mesh.triangles[:, 0]]
    assert np.median(np.abs(fibres[segments == 3] @ transverse)) < 0.4
    assert np.median(np.abs(fibres[segments == 4] @ transverse)) > 0.6


def compute_arrival_times(files, source_rim):
    """Solve the anisotropic eikonal equation with fim-python on the unablated elements; ms at 1 by 0.4 mm/ms."""
    solver_module = pytest.importorskip("fimpy.solver")
    is_conducting = files.tags < 100
    vertices, triangles = np.unique(files.triangles[is_conducting], return_inverse=True)
    fibres = files.fibres[is_conducting]
    tensors = 0.4**2 * np.eye(3) + (1 - 0.4**2) * fibres[:, :, None] * fibres[:, None, :]
    solver = solver_module.create_fim_solver(files.points[vertices], triangles.reshape(-1, 3), tensors, np.float64)
    sources = np.flatnonzero(np.isin(vertices, files.rims[source_rim]))
    times = np.full(len(files.points), np.inf)
    times[vertices] = solver.comp_fim(sources, np.zeros(len(sources)))
    return np.where(times < 1e6, times, np.inf)


def test_eikonal_solver_is_blocked_by_a_planned_loop_but_not_by_a_loop_with_a_gap(plan, tmp_path):
    # Without the roof and floor lines, which would confine the wave to the posterior box.
    plan = replace(plan, lines={name: plan.lines[name] for name in ("left_antrum", "right_antrum")})
    loop = plan.lines["left_antrum"]
    gap_centre = loop.points[loop.points[:, 1].argmax()]
    rolled = np.roll(loop.points, -loop.points[:, 1].argmax(), axis=0)
    open_loop = replace(loop, points=rolled[compute_norms(rolled - gap_centre) > 6], closed=False)
    gap_plan = replace(plan, lines={**plan.lines, "left_antrum": open_loop})
    lashape.export(gap_plan, "opencarp", tmp_path / "gap", edge_length=1.5)
    lashape.export(plan, "opencarp", tmp_path / "closed", edge_length=1.5)

    closed = read_opencarp(tmp_path / "closed")
    for paced, neighbour in (("LSPV", "LIPV"), ("RIPV", "RSPV")):
        times = compute_arrival_times(closed, paced)
        assert [name for name in OPENINGS if np.isfinite(times[closed.rims[name]]).any()] == sorted(
            (paced, neighbour), key=OPENINGS.index
        )

    gap = read_opencarp(tmp_path / "gap")
    times = compute_arrival_times(gap, "LSPV")
    assert np.isfinite(times[gap.rims["MV"]]).all()
    assert np.isinf(times[gap.rims["RSPV"]]).all()
    # The wave leaves through the gap: the first tissue that only this plan activates lies beside it.
    is_new = np.isfinite(times) & np.isinf(compute_arrival_times(closed, "LSPV"))
    assert compute_norms(gap.points[is_new][times[is_new].argmin()] - gap_centre) < 8


def test_opencarp_files_are_consistent_with_each_other(plan, tmp_path):
    path = lashape.export(plan, "opencarp", tmp_path, edge_length=2)
    files = read_opencarp(tmp_path / "atrium")
    assert int(path.read_text().split()[0]) == len(files.points)
    assert int(path.with_suffix(".elem").read_text().split()[0]) == len(files.triangles) == len(files.fibres)
    assert set(files.tags % 100) == {0, 1, 2, 3, 4, 5}
    assert np.allclose(np.loadtxt(tmp_path / "atrium____LAT__ms_.dat"), files.points[:, 2], atol=0.3)
    is_ablated = np.loadtxt(tmp_path / "atrium_lesion.dat") == 1
    assert np.array_equal(is_ablated[files.triangles].any(axis=1), files.tags >= 100)
    loops = trace_boundary_loops(Mesh(files.points, files.triangles))
    assert {frozenset(loop) for loop in loops} == {frozenset(rim) for rim in files.rims.values()}


def test_stl_with_extensions_has_planar_ends_at_the_requested_distance(tmp_path):
    meshes = {}
    for radii in (0, 2):
        path = lashape.export(
            make_synthetic_atrium()[0], "stl", tmp_path / f"{radii}.stl", edge_length=2, extension=radii
        )
        stl = meshio.read(path)
        meshes[radii] = Mesh(stl.points.astype(float), stl.cells_dict["triangle"].astype(int))
        assert_simulation_ready(meshes[radii], 2)
    # Orientation is consistent if no half-edge occurs twice.
    assert len(np.unique(np.c_[meshes[2].get_half_edges()], axis=0)) == meshes[2].triangles.size
    rims, ends = (sorted(trace_boundary_loops(meshes[radii]), key=len) for radii in (0, 2))
    end_centres = np.array([meshes[2].points[end].mean(0) for end in ends])
    for rim in rims:
        ring = meshes[0].points[rim] - meshes[0].points[rim].mean(0)
        radius = np.sqrt(compute_norms(np.cross(ring, np.roll(ring, 1, 0)).sum(0)) / 2 / np.pi)
        assert np.abs(compute_norms(end_centres - meshes[0].points[rim].mean(0)) - 2 * radius).min() < 1


def test_fit_exports_the_patients_surface_or_else_the_fitted_template(tmp_path):
    atrium = make_synthetic_atrium()[0]
    x = atrium.wall.points[:, 0]
    # Ridges 4 mm apart, which the smooth template does not reproduce.
    ridged = atrium.with_points(atrium.wall.points + 0.4 * np.sin(x * np.pi / 2)[:, None] * atrium.wall.normals)
    fit = lashape.fit(ridged, tmp_path / "fit", report=False)
    (tmp_path / "old_fit").mkdir()
    shutil.copy(tmp_path / "fit" / "registered.vtp", tmp_path / "old_fit")
    for name, own, other in (("fit", ridged.wall, fit.atrium.wall), ("old_fit", fit.atrium.wall, ridged.wall)):
        mesh, arrays = read_vtp(lashape.export(tmp_path / name, "vtp", tmp_path / f"{name}.vtp", edge_length=1.5))
        assert_simulation_ready(mesh, 1.5)
        assert {"error_mm", "unusual_sd", "wall_segment"} <= set(arrays)
        assert SurfaceLocator(own)(mesh.points).distances.mean() < SurfaceLocator(other)(mesh.points).distances.mean()


def test_model_exports_a_virtual_cohort(tmp_path):
    lashape.export("atlas", "vtp", tmp_path, edge_length=2, samples=1)
    assert sorted(path.name for path in tmp_path.glob("*.vtp")) == ["mean.vtp", "sample_1.vtp"]
    areas = []
    for path in tmp_path.glob("*.vtp"):
        mesh, arrays = read_vtp(path)
        assert_simulation_ready(mesh, 2)
        assert compute_folded_fraction(mesh, arrays) < 0.02
        areas.append(mesh.areas.sum())
    assert areas[0] != pytest.approx(areas[1], rel=0.005)


def test_fibre_field_in_atrial_coordinates_is_mapped(tmp_path):
    """Fibres along alpha on the posterior wall and along beta on the anterior wall."""
    (tmp_path / "field.csv").write_text("alpha,beta,d_alpha,d_beta\n0.5,0.25,1,0\n0.5,0.75,0,-3\n")
    path = lashape.export("atlas", "vtp", tmp_path / "out", edge_length=2, samples=0, fibres=tmp_path / "field.csv")
    mesh, arrays = read_vtp(path / "mean.vtp")
    field = FibreField.from_mesh(mesh, np.c_[arrays["uac_alpha"], arrays["uac_beta"]], arrays["fibre"])
    along_alpha = np.abs(normalize_vectors(field.directions)[:, 0])
    assert np.percentile(along_alpha[field.coordinates[:, 1] < 0.45], 20) > 0.98
    assert np.percentile(along_alpha[field.coordinates[:, 1] > 0.55], 80) < 0.2


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("x,y,z\n1,2,3\n", "fibres.unreadable"),
        ("alpha,beta,d_alpha,d_beta\n50,25,1,0\n", "fibres.invalid_samples"),
        ("alpha,beta,d_alpha,d_beta\n0.5,0.5,0,0\n", "fibres.invalid_samples"),
        ("alpha,beta,d_alpha,d_beta\n0.5,text,1,0\n", "fibres.invalid_samples"),
    ],
)
def test_invalid_fibre_field_is_rejected(tmp_path, content, code):
    (tmp_path / "field.csv").write_text(content)
    with raises_diagnostic(code, path="field.csv"):
        lashape.export("atlas", "opencarp", tmp_path / "la", fibres=tmp_path / "field.csv")


@pytest.mark.parametrize(("name", "variant"), [("6799D6LEBH3NSRV1KH27", "trunk"), ("9DHWWP5Y66VDMPXISZ13", "middle")])
def test_real_variants_are_simulation_ready(data, tmp_path, name, variant):
    atrium = lashape.read_atrium(data / "lge" / "masks" / f"{name}.nrrd")
    assert variant in atrium.variant
    mesh, arrays = read_vtp(lashape.export(atrium, "vtp", tmp_path, edge_length=1.5))
    assert_simulation_ready(mesh, 1.5, 6 if variant == "middle" else 5)
    assert compute_folded_fraction(mesh, arrays) < 0.02
