"""The preparation of the benchmarks' data."""

import numpy as np
import pytest
import SimpleITK as sitk
from benchmarks.cohorts import read_csv_rows
from benchmarks.prepare_data import LABELS_DIRECTORY, reorient_to_recorded_grid


def test_an_original_mask_is_reoriented_to_the_recorded_grid_and_another_is_rejected(data):
    original = sitk.GetArrayFromImage(sitk.ReadImage(data / "other" / "la_003_misleading_header.nii.gz"))
    grids = {row["case"]: row for row in read_csv_rows(LABELS_DIRECTORY / "ssfp" / "grids.csv")}
    _, mask = reorient_to_recorded_grid(original, original, grids["la_003"])
    expected = sitk.ReadImage(data / "ssfp" / "masks" / "la_003.nrrd")
    assert np.array_equal(sitk.GetArrayViewFromImage(mask), sitk.GetArrayViewFromImage(expected))
    assert np.allclose(mask.GetOrigin() + mask.GetSpacing(), expected.GetOrigin() + expected.GetSpacing())
    with pytest.raises(SystemExit, match="la_005"):
        reorient_to_recorded_grid(original[::4, ::4, ::4], original[::4, ::4, ::4], grids["la_005"])
