import numpy as np
import SimpleITK as sitk

from lashape.visualization.canvas import Canvas, png_bytes


def test_png_has_the_canvas_lines_and_upright_text(tmp_path):
    canvas = Canvas(60, 40)
    canvas.draw_polyline(np.array([[5.0, 5], [20, 5], [np.nan, np.nan], [40, 5], [99, 5]]), (1, 0, 0), 3)
    canvas.draw_text("T", (30, 28), 20)
    (tmp_path / "a.png").write_bytes(png_bytes(canvas.pixels))
    pixels = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.png"))
    assert pixels[5, [10, 30, 59]].tolist() == [[255, 0, 0, 255], [0, 0, 0, 0], [255, 0, 0, 255]]
    row_opacities = pixels[15:, :, 3].sum(axis=1)
    assert row_opacities[:13].sum() > 1.5 * row_opacities[13:].sum() > 0
