"""Quality, repeatability and speed of simulation meshes: python -m benchmarks.simulation_export [PART...]

`compare_published_atlases` needs LASHAPE_FIBRE_ATLASES set to src/3Processing/UAC_Codes/fibre_files/la/endo in a
checkout of github.com/pcmlab/atrialmtk. The others need LASHAPE_DATA.
"""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import lashape
from benchmarks.cohorts import load_cases
from benchmarks.harness import run_parts
from lashape.anatomy.parts import BODY, REGIONS, VALVE
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import Mesh, compute_dot_products, compute_norms
from lashape.geometry.open_remesh import remesh_open_surface
from lashape.geometry.voxelization import trace_boundary_loops
from lashape.io.fibre_fields import read_fibre_field
from lashape.maps.atrial_coordinates import compute_atrial_coordinates, find_folded_triangles
from lashape.simulation.simulation_mesh import SimulationMesh, SimulationSettings, build_simulation_mesh

# The held-out scans take these edge lengths in turn, in mm.
EDGE_LENGTHS_MM = (0.3, 0.5, 1.0, 1.5, 2.0)
# The second segmentation is meshed finely enough that its vertices sample the coordinates densely.
REPEAT_EDGE_LENGTH_MM = 0.7


def get_coordinates(result: SimulationMesh) -> np.ndarray:
    return np.column_stack([result.point_arrays["uac_alpha"], result.point_arrays["uac_beta"]])


def get_body_triangles(result: SimulationMesh) -> np.ndarray:
    return (result.point_arrays["region"][result.mesh.triangles] == BODY).all(axis=1)


def print_range(label: str, values: list[float]) -> None:
    print(f"{label}: median {np.median(values):.3g}, range {min(values):.3g} to {max(values):.3g}, n={len(values)}")


def measure_quality(result: SimulationMesh, source: Mesh, edge_length_mm: float) -> dict[str, float]:
    mesh = result.mesh
    body_coordinates = get_coordinates(result)[mesh.triangles[get_body_triangles(result)]]
    rims = [mesh.points[loop] - mesh.points[loop].mean(0) for loop in trace_boundary_loops(mesh)]
    return {
        "mean edge / requested": mesh.edge_lengths.mean() / edge_length_mm,
        "smallest angle (degrees)": mesh.angles.min(),
        "rim distance from its plane (mm)": max(np.abs(rim @ np.linalg.svd(rim, False)[2][2]).max() for rim in rims),
        "mean distance from the input (mm)": SurfaceLocator(source)(mesh.points[::10]).distances.mean(),
        f"folded body triangles at {edge_length_mm} mm (%)": 100 * find_folded_triangles(body_coordinates).mean(),
    }


def measure_repeatability(first: SimulationMesh, second: SimulationMesh) -> dict[str, float]:
    """Compare the positions that the same coordinates have on two meshes, and the coordinates at the same position."""
    is_body = first.point_arrays["region"] == BODY
    points, coordinates = first.mesh.points[is_body], get_coordinates(first)[is_body]
    distances = compute_norms(second.mesh.points[KDTree(get_coordinates(second)).query(coordinates)[1]] - points)
    differences = np.abs(get_coordinates(second)[KDTree(second.mesh.points).query(points)[1]] - coordinates)
    return {
        "mean displacement of equal coordinates (mm)": distances.mean(),
        "95th percentile of that displacement (mm)": np.percentile(distances, 95),
        "median change in alpha": np.median(differences[:, 0]),
        "median change in beta": np.median(differences[:, 1]),
    }


def measure_held_out_scans(scratch: Path) -> None:
    """Mesh each held-out expert mask, and compare its coordinates with those of a segmentation from its seed."""
    columns: dict[str, list[float]] = {}
    for index, case in enumerate(case for case in load_cases() if case.is_held_out):
        edge_length_mm = EDGE_LENGTHS_MM[index % len(EDGE_LENGTHS_MM)]
        atrium = lashape.read_atrium(case.get_path("masks"), trust_shapes=True)
        result = build_simulation_mesh(atrium, SimulationSettings(edge_length_mm))
        mask = lashape.segment(case.get_path("images"), case.seed, trust_shapes=True)
        repeat_atrium = lashape.read_atrium(mask, trust_shapes=True)
        repeat = build_simulation_mesh(repeat_atrium, SimulationSettings(REPEAT_EDGE_LENGTH_MM))
        row = measure_quality(result, atrium.wall, edge_length_mm) | measure_repeatability(result, repeat)
        print(
            case.name,
            f"{atrium.variant} / {repeat_atrium.variant}",
            *(f"{value:.3g}" for value in row.values()),
            flush=True,
        )
        for name, value in row.items():
            columns.setdefault(name, []).append(value)
    for name, values in columns.items():
        print_range(name, values)


def compare_published_coordinates(directory: Path) -> np.ndarray:
    """Return the median differences in alpha and beta on the body of one of atrialmtk's meshes, with its labels."""
    points = np.loadtxt(directory / "Labelled.pts", skiprows=1) / 1000
    elements = np.loadtxt(directory / "Labelled.elem", int, skiprows=1, usecols=(1, 2, 3, 4))
    published = np.loadtxt(directory / "Labelled_Coords_2D_Rescaling_v3_C.pts", skiprows=1)[: len(points), :2]
    source_regions = np.zeros(len(points), int)
    # The lowest tag is the body. The meshes number the veins inconsistently, so their coordinates identify them.
    for tag in np.unique(elements[:, 3])[1:]:
        vertices = elements[elements[:, 3] == tag, :3].ravel()
        alpha, beta = np.median(published[vertices], axis=0)
        name = "LAA" if beta > 0.7 else f"{'L' if alpha > 0.5 else 'R'}{'S' if beta > 0.45 else 'I'}PV"
        source_regions[vertices] = REGIONS.index(name)
    source = Mesh(points, elements[:, :3])
    source = (source if source.volume > 0 else Mesh(points, elements[:, 2::-1])).extract_largest_component()
    mesh = remesh_open_surface(source, source.normals, 1.2)
    nearest = KDTree(points).query(mesh.points)[1]
    regions = source_regions[nearest]
    loops = sorted(trace_boundary_loops(mesh), key=len)
    rims = {REGIONS[np.bincount(regions[loop]).argmax()]: loop for loop in loops}
    rims[VALVE] = rims.pop("body")
    coordinates = compute_atrial_coordinates(mesh, regions, rims).interpolate(SurfaceLocator(mesh)(mesh.points))
    return np.median(np.abs(coordinates - published[nearest])[regions == BODY], axis=0)


def compare_published_atlases(scratch: Path) -> None:
    """Compare the coordinates with atrialmtk's, and the rule-based fibres with its atlases mapped onto the mean."""
    root = Path(os.environ["LASHAPE_FIBRE_ATLASES"])
    mean = lashape.AtrialModel.load().mean
    rule_based = build_simulation_mesh(mean, SimulationSettings(1.0))
    is_body = get_body_triangles(rule_based)
    for directory in sorted(path for path in root.iterdir() if path.is_dir()):
        mapped = build_simulation_mesh(mean, SimulationSettings(1.0, fibre_field=read_fibre_field(directory)))
        angles = np.degrees(np.arccos(np.abs(compute_dot_products(rule_based.fibres, mapped.fibres)).clip(max=1)))
        print(f"atlas {directory.name}: median fibre angle on the body {np.median(angles[is_body]):.0f} degrees")
        if directory.name.isdigit():
            print("  median difference in alpha and beta:", compare_published_coordinates(directory).round(3))


def measure_speed(scratch: Path) -> None:
    """Time the commands from a late-gadolinium scan to openCARP files at 0.3 mm, each in a new process."""
    case = next(case for case in load_cases() if case.is_held_out and case.cohort == "lge")
    image, mask, plan = case.get_path("images"), scratch / "mask.nrrd", scratch / "plan"
    commands = (
        ["segment", image, "--seed", *case.seed, "-o", mask],
        ["plan", mask, "--image", image, "--no-report", "-o", plan],
        ["export", plan, "--format", "opencarp", "--edge-length", 0.3, "-o", scratch / "atrium"],
    )
    previous_cpu_seconds = 0.0
    for arguments in commands:
        start_time = time.perf_counter()
        subprocess.run([sys.executable, "-m", "lashape", *map(str, arguments)], check=True, capture_output=True)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_seconds = usage.ru_utime + usage.ru_stime
        print(
            f"{arguments[0]}: {time.perf_counter() - start_time:.1f} s elapsed, "
            f"{cpu_seconds - previous_cpu_seconds:.1f} s of CPU, peak so far {usage.ru_maxrss / 1024:.0f} MB"
        )
        previous_cpu_seconds = cpu_seconds
    print("triangles:", (scratch / "atrium.elem").read_text().split(maxsplit=1)[0])


if __name__ == "__main__":
    run_parts(measure_speed, measure_held_out_scans, compare_published_atlases)
