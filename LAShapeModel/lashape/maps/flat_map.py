"""The atlas's wall segments and disc parameterisation, transferred to any atrium."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np
from scipy.spatial import cKDTree

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.parts import APPENDAGE, BODY, VALVE
from lashape.geometry.closest_points import SurfaceLocator, interpolate_measured
from lashape.geometry.geodesics import extract_isocontours, resample_curve
from lashape.geometry.mesh import Mesh, compute_norms
from lashape.maps.disc_parameterisation import DiscMesh, parameterise_on_disc
from lashape.maps.segments import APPENDAGE_SEGMENT, construct_segments, propagate_labels
from lashape.model.atlas import build_mean_atrium, load_atlas
from lashape.model.shape_model import ShapeModel
from lashape.registration.anatomical import register_anatomy
from lashape.runtime.arrays import Arrays, add_key_prefix, select_by_key_prefix

_ARRAY_PREFIX = "flat_map/"
_CURVE_STEP_MM = 0.5
# One curve step covers about 0.01 disc radii. A far longer one has jumped across a hole or a fold.
_MAX_DISC_STEP = 0.08
# The displacement that takes the atlas's annulus to the atrium's decays over this distance, short of the ostia.
_ANNULUS_BLEND_RADIUS_MM = 20.0
_ANNULUS_POINT_COUNT = 48


@dataclass(frozen=True, eq=False)
class FlatMap:
    """The standard disc on one atrium. Create it with `flat_map`.

    The disc is always the atlas's mesh, so it is the same for every subject and model and has no inverted triangle.

    Attributes:
        atrium: Labelled surface with N vertices.
        atlas_wall: The atlas's mesh of A vertices, registered to `atrium`.
    """

    atrium: Atrium
    atlas_wall: Mesh

    @property
    def disc(self) -> DiscMesh:
        return get_standard_disc()

    @cached_property
    def segments(self) -> np.ndarray:
        """(N,) the atrium's wall segments: 1 to 8, or 0 on veins and valve."""
        atrium, atlas_segments = self.atrium, get_atlas_segments()
        votes = self._atlas_locator(atrium.wall.points).interpolate(np.eye(atlas_segments.max() + 1)[atlas_segments])
        # The atrium's own regions, not the atlas's, bound its body.
        segments = np.where(atrium.regions == BODY, votes.argmax(axis=1), 0)
        segments[atrium.get_region_mask(APPENDAGE)] = APPENDAGE_SEGMENT
        return segments.astype(np.int32)

    def values(self, values: np.ndarray) -> np.ndarray:
        """Interpolate the atrium's (N,) `values` at the disc's A vertices. Unmeasured areas stay NaN."""
        weights = SurfaceLocator(self.atrium.wall)(self.atlas_wall.points).compute_barycentric_weights()
        return interpolate_measured(weights, values)

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Map (n, 3) points on the atrium to (n, 2) disc positions; NaN on veins, appendage and valve."""
        return self._atlas_locator(points).interpolate(self.disc.points)

    def project_curve(self, points: np.ndarray, closed: bool = False) -> np.ndarray:
        """Map an (n, 3) curve on the atrium to (m, 2) disc positions, with NaN where it leaves the disc."""
        if not len(points):
            return np.empty((0, 2))
        if closed:
            points = np.vstack([points, points[:1]])
        positions = self.project_points(resample_curve(points, _CURVE_STEP_MM))
        positions[1:][compute_norms(np.diff(positions, axis=0)) > _MAX_DISC_STEP] = np.nan
        return positions

    @cached_property
    def _atlas_locator(self) -> SurfaceLocator:
        return SurfaceLocator(self.atlas_wall)


@lru_cache(maxsize=4)
def flat_map(atrium: Atrium) -> FlatMap:
    """Register the atlas's disc to an atrium.

    Args:
        atrium: A patient's atrium, or a model's template or mean, whose flat map serves all of its subjects.
    """
    mean = get_atlas_mean()
    if np.array_equal(atrium.wall.triangles, mean.wall.triangles):
        return FlatMap(atrium, atrium.wall)
    registered = mean.wall.with_points(register_anatomy(mean, atrium))
    return FlatMap(atrium, _match_annulus(atrium, registered))


def compute_wall_segments(atrium: Atrium) -> np.ndarray:
    """Return the (N,) EHRA/EACVI segment of each of the atrium's vertices: 1 to 8, or 0 on veins and valve."""
    return flat_map(atrium).segments


@cache
def get_standard_disc() -> DiscMesh:
    """Return the disc parameterisation of the atlas's mean."""
    return DiscMesh.from_arrays(_get_flat_map_arrays())


def get_atlas_segments() -> np.ndarray:
    """Return the (A,) segments of the atlas's body, continued over its veins, appendage and valve."""
    return _get_flat_map_arrays()["segments"]


def add_flat_map_arrays(atlas: ShapeModel) -> ShapeModel:
    """Return an `atlas` that stores its mean's disc and segments, which saves each process most of a second."""
    arrays = add_key_prefix(_ARRAY_PREFIX, _compute_flat_map_arrays(build_mean_atrium(atlas)))
    return replace(atlas, arrays={**atlas.arrays, **arrays})


@cache
def _get_flat_map_arrays() -> Arrays:
    return select_by_key_prefix(_ARRAY_PREFIX, load_atlas().arrays) or _compute_flat_map_arrays(get_atlas_mean())


def _compute_flat_map_arrays(mean: Atrium) -> Arrays:
    segments = propagate_labels(mean.wall, np.where(mean.regions == BODY, construct_segments(mean), 0))
    return {**parameterise_on_disc(mean).to_arrays(), "segments": segments}


def _match_annulus(atrium: Atrium, atlas_wall: Mesh) -> Mesh:
    """Slide the registered atlas along the surface until the disc's rim is the atrium's annulus.

    Otherwise a mitral line that reaches the annulus could appear to stop short of it.
    """
    valve_mask = atrium.get_region_mask(VALVE)
    if not valve_mask.any():
        return atlas_wall
    rim = _sample_annulus(atlas_wall, get_atlas_mean().get_region_mask(VALVE))
    annulus = _sample_annulus(atrium.wall, valve_mask)
    pairings = [np.roll(annulus, offset, axis=0) for offset in range(_ANNULUS_POINT_COUNT)]
    rim_displacements = min(pairings, key=lambda paired: ((paired - rim) ** 2).sum()) - rim
    distances, nearest = cKDTree(rim).query(atlas_wall.points, k=_ANNULUS_POINT_COUNT // 4)
    weights = 1 / (1 + distances**2) ** 2
    displacements = np.einsum("nk,nkd->nd", weights / weights.sum(axis=1, keepdims=True), rim_displacements[nearest])
    blend = np.clip(1 - distances[:, 0] / _ANNULUS_BLEND_RADIUS_MM, 0, 1)
    points = atlas_wall.points + blend[:, None] * displacements
    points[blend > 0] = SurfaceLocator(atrium.wall)(points[blend > 0]).points
    return atlas_wall.with_points(points)


def _sample_annulus(wall: Mesh, valve_mask: np.ndarray) -> np.ndarray:
    """Return `_ANNULUS_POINT_COUNT` evenly spaced points on the boundary of the (N,) `valve_mask`."""
    loop = resample_curve(extract_isocontours(wall, 0.5 - valve_mask)[0], _CURVE_STEP_MM, closed=True)
    return loop[np.linspace(0, len(loop), _ANNULUS_POINT_COUNT, endpoint=False).astype(int)]


@cache
def get_atlas_mean() -> Atrium:
    """Return the labelled mean of the installed atlas."""
    return build_mean_atrium(load_atlas())
