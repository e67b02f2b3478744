import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation

from lashape.geometry.distance_transform import compute_clamped_depths
from lashape.geometry.rasterization import rasterize_triangles
from lashape.geometry.resampling import resample_affine

SEEDS = st.integers(0, 2**16)


@given(SEEDS)
def test_resampling_matches_scipy_inside_and_fills_outside(seed):
    rng = np.random.default_rng(seed)
    values = rng.random(rng.integers(6, 12, 3), np.float32)
    linear = Rotation.random(random_state=rng).as_matrix() * rng.uniform(0.4, 1.5, 3)
    offset, shape = rng.uniform(1, 4, 3), (5, 7, 6)
    resampled = resample_affine(values, linear, offset, shape, np.nan)
    expected = ndimage.affine_transform(values, linear, offset, shape, order=1, cval=np.nan)
    is_inside = np.isfinite(expected)
    assert np.allclose(resampled[is_inside], expected[is_inside], atol=1e-3)
    indices = np.moveaxis(np.indices(shape), 0, -1) @ linear.T + offset
    assert np.isnan(resampled[((indices < -0.51) | (indices > np.array(values.shape) - 0.49)).any(-1)]).all()


@given(SEEDS, st.integers(1, 13))
def test_clamped_depths_match_the_exact_distance_transform(seed, max_voxels):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(2, 20, 3)) > 0.003
    mask[0, 0, 0] = False
    expected = np.minimum(ndimage.distance_transform_edt(mask), max_voxels)
    assert np.allclose(compute_clamped_depths(mask, max_voxels), expected)


@given(SEEDS, st.booleans())
def test_triangulated_square_covers_every_pixel_and_interpolates_its_position(seed, is_on_pixels):
    rng = np.random.default_rng(seed)
    points = np.vstack([[(0, 0), (0, 12), (12, 0), (12, 12)], rng.uniform(0, 12, (15, 2))])
    points = points.round() if is_on_pixels else points
    triangles = rng.permuted(Delaunay(points).simplices, axis=1)
    faces, pixels, weights = rasterize_triangles(points, triangles)
    assert set(map(tuple, pixels.tolist())) == set(np.ndindex(13, 13))
    assert np.allclose(np.einsum("pc,pcd->pd", weights, points[triangles[faces]]), pixels)
