"""Selection of the reference subject, and construction of a mean template from registered subjects."""

import numpy as np
from scipy.spatial import cKDTree

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.openings import estimate_valve_section
from lashape.anatomy.parts import APPENDAGE, BODY, REGIONS, VALVE, VEINS
from lashape.geometry.closest_points import SurfaceLocator
from lashape.geometry.mesh import Mesh, normalize_vectors
from lashape.geometry.remesh import remesh, remesh_to_point_count
from lashape.geometry.voxelization import convert_mesh_to_occupancy

# Gives edges of about 1.5 mm on a typical atrium. Variances are sums over points, so all models use the same count.
TEMPLATE_POINT_COUNT = 7500
# The shape descriptor samples this many probe points on an ellipsoid with the semi-axes of a typical atrium.
_PROBE_COUNT = 300
_PROBE_SEMI_AXES_MM = (42, 28, 34)
# Lower limit and smoothing of the ratio between a point's area on the mean and its mean area on the subjects.
_MIN_AREA_RATIO = 0.25
_AREA_RATIO_SMOOTHING_STEPS = 5
# One more iteration than a subject's surface needs, because some edges must halve.
_REMESHING_ITERATION_COUNT = 5
# Area per vertex of a mesh of equilateral triangles, in squared edge lengths.
_AREA_PER_POINT = 3**0.5 / 2


def compute_shape_descriptor(surface: Mesh) -> np.ndarray:
    """Return the (P,) distances in mm to `surface` from fixed probe points around its centroid."""
    probes = normalize_vectors(np.random.default_rng(0).normal(size=(_PROBE_COUNT, 3))) * _PROBE_SEMI_AXES_MM
    return cKDTree(surface.points - surface.centroid).query(probes)[0]


def rank_by_typicality(descriptors: np.ndarray) -> np.ndarray:
    """Return the row indices of (S, P) shape `descriptors` by increasing distance from their median."""
    return np.argsort(np.abs(descriptors - np.median(descriptors, axis=0)).mean(1), kind="stable")


def find_template_defects(atrium: Atrium) -> list[str]:
    """List the reasons why `atrium` cannot be a template, which needs every opening and spherical topology."""
    defects = [f"it has no {name}" for name in (*VEINS, APPENDAGE) if name not in atrium.openings]
    if atrium.wall.genus > 0:
        defects.append("two of its regions are fused")
    return defects


def build_mean_template(template: Atrium, shapes: np.ndarray) -> Atrium:
    """Average registered subjects, and remesh the mean so that its triangles are uniform on a typical subject.

    Averaging shrinks the most variable regions, such as the appendage, so they get smaller triangles.

    Args:
        template: The current template, with N points.
        shapes: (S, N, 3) its points on each subject, in canonical pose, in mm.

    Returns:
        A labelled atrium with `TEMPLATE_POINT_COUNT` points.
    """
    mean = template.with_points(np.mean(shapes, axis=0))
    subject_areas = np.mean([template.wall.with_points(points).point_areas for points in shapes], axis=0)
    area_ratios = mean.wall.point_areas / subject_areas
    for _ in range(_AREA_RATIO_SMOOTHING_STEPS):
        area_ratios = mean.wall.average_neighbours(area_ratios)
    edge_lengths = np.sqrt(
        area_ratios.clip(_MIN_AREA_RATIO, 1) * subject_areas.sum() / (TEMPLATE_POINT_COUNT * _AREA_PER_POINT)
    )
    locator = SurfaceLocator(mean.wall)
    tree = cKDTree(mean.wall.points)

    def get_edge_lengths(points: np.ndarray) -> np.ndarray:
        return edge_lengths[tree.query(points)[1]]

    def project_points(points: np.ndarray) -> np.ndarray:
        return locator(points).points

    surface = remesh(mean.wall, get_edge_lengths, project_points, _REMESHING_ITERATION_COUNT)
    surface = remesh_to_point_count(surface, TEMPLATE_POINT_COUNT, get_edge_lengths, project_points)
    regions = locator(surface.points).interpolate(np.eye(len(REGIONS))[mean.regions]).argmax(1)
    regions[regions > REGIONS.index(APPENDAGE)] = BODY
    openings = {name: mean.openings[name] for name in (*VEINS, APPENDAGE)}
    openings[VALVE] = estimate_valve_section(convert_mesh_to_occupancy(surface), np.eye(3))
    return Atrium(surface, regions, openings, np.eye(3)).label_mitral_cap()
