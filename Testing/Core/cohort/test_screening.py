from dataclasses import replace

import numpy as np
import pytest

from lashape import AtrialModel, Cohort, Covariates
from lashape.cohort.screening import group_repeat_scans, screen_subjects
from support.assertions import get_codes


@pytest.fixture
def cohort():
    model = AtrialModel.load()
    rng = np.random.default_rng(0)
    shapes = np.array([model.pca.sample(rng) for _ in range(30)])
    ids = tuple(f"s{index}" for index in range(30))
    return Cohort(ids, model, shapes, {}, {"volume_ml": rng.normal(100, 15, 30)}, Covariates.none(ids))


def get_flagged_codes(cohort):
    return {subject_id: get_codes(own) for subject_id, own in screen_subjects(cohort).items() if own}


def link_patients(cohort, *indices):
    patients = {"patient": ["x" if index in indices else None for index in range(len(cohort.ids))]}
    return replace(cohort, covariates=Covariates.from_columns(cohort.ids, patients))


def test_outliers_are_flagged(cohort):
    assert not get_flagged_codes(cohort)
    cohort.shapes[3] *= 1.7
    cohort.measurements["volume_ml"][5] = 20
    assert get_flagged_codes(cohort) == {"s3": {"screening.shape_outlier"}, "s5": {"screening.volume_outlier"}}


def test_repeat_scans_are_flagged_until_linked_and_share_a_group(cohort):
    cohort.shapes[9] = cohort.shapes[2] + 0.2 * (cohort.shapes[9] - cohort.model.pca.mean)
    assert get_flagged_codes(cohort) == {name: {"screening.suspected_repeat_scan"} for name in ("s2", "s9")}
    assert screen_subjects(cohort)["s2"][0].parameters["ids"] == ["s9"]
    assert not get_flagged_codes(link_patients(cohort, 2, 9))
    groups = group_repeat_scans(link_patients(cohort, 9, 20))
    assert np.flatnonzero(groups == groups[2]).tolist() == [2, 9, 20]
    assert len(set(groups)) == 28
