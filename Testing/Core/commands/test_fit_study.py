"""`fit` on a whole study."""

import numpy as np
import pytest
from benchmarks.cohorts import read_csv_rows

import lashape
from lashape import BadSubjects
from support.assertions import raises_diagnostic


def test_study_reproduces_the_scores_of_its_build(demo, study, tmp_path):
    result = lashape.fit(study, tmp_path / "out", model=demo.folder, exclude=["synthetic_03", "synthetic_04"], jobs=1)
    assert result.ids == ("synthetic_01", "synthetic_02")
    assert result.flagged_ids == []
    expected_rows = read_csv_rows(demo.folder / "scores.csv")[:2]
    columns = ["volume_ml", *(f"mode_{number}" for number in range(1, len(demo.model.variances) + 1))]
    for row, expected in zip(read_csv_rows(tmp_path / "out" / "scores.csv"), expected_rows, strict=True):
        assert row["id"] == expected["id"]
        assert [float(row[name]) for name in columns] == pytest.approx([float(expected[n]) for n in columns], abs=2e-3)
    link = "subjects/synthetic_02/report.html"
    assert link in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert (tmp_path / "out" / link).is_file()


def test_atlas_gives_every_score_as_for_one_patient(study):
    result = lashape.fit(study, exclude=["synthetic_02", "synthetic_03", "synthetic_04"], jobs=1)
    assert np.allclose(result.scores, [lashape.fit(study / "synthetic_01.vtp").scores])
    assert len(repr(result)) < 200
    assert "<img" in result._repr_html_()
    pytest.importorskip("pandas")
    assert result.to_frame().loc["synthetic_01", "mode_30"] == result.scores[0, 29]


def test_invalid_subjects_are_listed_together_and_nothing_is_written(tmp_path):
    (tmp_path / "study").mkdir()
    for name in ("a", "b"):
        (tmp_path / "study" / f"{name}.vtp").write_text("not a mesh")
    with pytest.raises(BadSubjects) as caught:
        lashape.fit(tmp_path / "study", tmp_path / "out", jobs=1)
    assert set(caught.value.causes) == {"a", "b"}
    assert not list((tmp_path / "out").glob("[!.]*"))


def test_option_for_one_patient_is_rejected(study):
    with raises_diagnostic("fit.inapplicable_option", name="reflect"):
        lashape.fit(study, reflect=True)


def test_build_directory_is_not_overwritten(demo, study):
    with raises_diagnostic("fit.output_holds_build"):
        lashape.fit(study, demo.folder)
