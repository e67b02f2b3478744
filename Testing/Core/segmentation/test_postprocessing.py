import numpy as np
from scipy import ndimage

from lashape.segmentation.parts import ClassifiedShape
from lashape.segmentation.patch import Patch
from lashape.segmentation.plausibility import check_plausibility
from lashape.segmentation.postprocessing import keep_one_component, separate_appendage_from_veins


def make_touching_parts():
    """Return the probability and part labels of a block from which a vein and an appendage rise side by side."""
    probability = np.zeros((30, 20, 24), np.float32)
    is_vein, is_appendage = np.zeros((2, *probability.shape), bool)
    probability[2:12, 2:18, 2:22] = 1
    is_vein[12:28, 6:14, 4:12] = True
    is_appendage[12:28, 6:14, 12:20] = True
    probability[is_vein | is_appendage] = 1
    return probability, is_vein, is_appendage


def test_touching_appendage_and_vein_are_separated_and_stay_attached_to_the_body():
    probability, is_vein, is_appendage = make_touching_parts()
    mask = separate_appendage_from_veins(probability, is_vein, is_appendage) > 0.5
    assert ndimage.label(mask[12:], np.ones((3, 3, 3)))[1] == 2
    assert ndimage.label(mask)[1] == 1
    assert np.array_equal(mask[:11], probability[:11] > 0.5)


def test_vein_label_on_the_tip_of_the_appendage_does_not_cut_it_off():
    probability, is_vein, is_appendage = make_touching_parts()
    probability[is_vein] = 0
    is_vein[:] = False
    is_vein[22:], is_appendage[22:] = True, False
    assert np.array_equal(separate_appendage_from_veins(probability, is_vein, is_appendage), probability)


def test_islands_are_removed_and_cavities_filled():
    expected = make_touching_parts()[0]
    probability = expected.copy()
    probability[6, 10, 10], probability[28, 1, 1] = 0, 1
    assert np.array_equal(keep_one_component(probability) > 0.5, expected > 0.5)


def test_box_is_not_a_plausible_atrium():
    box = np.zeros((96, 96, 128), np.float32)
    box[30:60, 30:60, 20:100] = 1
    assert check_plausibility(ClassifiedShape(Patch(box, np.zeros(3))), agreement=1).code.startswith(
        "segmentation.implausible"
    )
