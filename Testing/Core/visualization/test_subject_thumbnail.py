"""The thumbnails of the quality-control sheet."""

from base64 import b64decode
from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import SimpleITK as sitk
from PIL import Image

from lashape.geometry.mesh import compute_norms
from lashape.visualization.subject_thumbnail import render_subject_thumbnail
from support.shapes import make_mask, make_synthetic_atrium


def test_the_contour_follows_the_blood_pool_in_each_slice():
    atrium, occupancy = make_synthetic_atrium()
    scan = sitk.ConstantPad(sitk.PermuteAxes(make_mask(occupancy), (2, 0, 1)), (30,) * 3, (30,) * 3)
    image, *tiles = ElementTree.fromstring(render_subject_thumbnail(atrium, scan))
    pixels = np.asarray(Image.open(BytesIO(b64decode(image.get("href").partition(",")[2]))).convert("L"))
    names = {text.text for tile in tiles[:3] for text in tile.findall("{*}text")}
    assert {"RSPV", "RIPV", "LSPV", "LIPV", "LAA", "MV"} < names
    assert len(tiles) == 6
    for tile, tile_pixels in list(zip(tiles, np.hsplit(pixels, 6), strict=True))[3:]:
        outline = np.array([point.split(",") for point in tile.find("{*}polyline").get("points").split()], float)
        edge = np.argwhere((tile_pixels > 60) & (tile_pixels < 200))[:, ::-1]
        assert np.median(compute_norms(outline[:, None] - edge).min(1)) < 1
