import numpy as np
import pytest
import SimpleITK as sitk

import lashape
from lashape import InputError
from lashape.geometry.mesh import compute_norms
from lashape.geometry.occupancy import compute_bounding_box
from lashape.io.shapes import extract_atrium_from_mask
from support.shapes import make_mask, make_synthetic_atrium


def test_a_mask_in_memory_gives_the_atrium_of_its_mesh():
    truth, occupancy = make_synthetic_atrium()
    atrium = lashape.read_atrium(make_mask(occupancy))
    assert compute_norms(atrium.openings["RSPV"].centre - truth.openings["RSPV"].centre) < 3


def test_a_correspondence_maps_values_and_points_in_both_directions():
    atrium = lashape.read_atrium(make_synthetic_atrium()[0].wall.to_vtk())
    correspondence = lashape.AtrialModel.load().fit(atrium)
    height = atrium.wall.points[:, 2]
    is_low = height < np.median(height)
    mapped = correspondence.values_to_template(np.where(is_low, height, np.nan))
    template_height = correspondence.points[:, 2]
    assert np.nanmedian(np.abs(mapped - template_height)) < 0.1
    assert np.isnan(mapped[template_height > np.median(height) + 2]).all()
    assert np.nanmedian(np.abs(correspondence.values_to_subject(mapped) - height)) < 0.1
    sample_points = atrium.wall.points[::200]
    assert (
        np.median(
            compute_norms(
                correspondence.points_to_subject(correspondence.points_to_template(sample_points)) - sample_points
            )
        )
        < 0.3
    )


def test_a_model_rejects_an_atrium_with_another_trim_length():
    with pytest.raises(InputError, match="trim"):
        lashape.fit(lashape.read_atrium(make_synthetic_atrium()[0].wall, trim=False))


def test_ostia_are_matched_to_subject_ids_ignoring_case():
    atrium = lashape.read_atrium(make_synthetic_atrium()[0].wall)
    with pytest.raises(lashape.BadSubjects) as caught:
        lashape.register_cohort(dict.fromkeys("abc", atrium), ostia={"A": lashape.Ostia()}, jobs=1)
    assert {name: error.code for name, error in caught.value.causes.items()} == {"a": "cohort.atrium_already_labelled"}


def test_mutating_a_result_does_not_affect_the_next_call():
    mask = make_mask(make_synthetic_atrium()[1])
    atrium, ostia = lashape.read_atrium(mask), lashape.landmarks(mask).found["shape"]
    wall, ostium = atrium.wall.points.copy(), ostia.marks["RSPV"].position.copy()
    atrium.wall.points[:] += 50
    ostia.marks["RSPV"].position[:] += 50
    assert np.array_equal(lashape.read_atrium(mask).wall.points, wall)
    assert np.array_equal(lashape.landmarks(mask).found["shape"].marks["RSPV"].position, ostium)


def test_masks_that_differ_only_in_origin_or_field_of_view_have_distinct_cache_entries():
    mask = make_mask(make_synthetic_atrium()[1])
    translated_mask = sitk.Image(mask)
    translated_mask.SetOrigin(np.add(mask.GetOrigin(), 0.01))
    cropped_mask = mask[
        tuple(
            slice(int(side.start), int(side.stop)) for side in compute_bounding_box(sitk.GetArrayViewFromImage(mask).T)
        )
    ]
    whole, translated, cropped = map(extract_atrium_from_mask, (mask, translated_mask, cropped_mask))
    assert np.allclose(translated.centroid - whole.centroid, 0.01)
    assert cropped.cut_faces
    assert not whole.cut_faces
