from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import lashape
from lashape import Landmark, Mesh, Ostia
from lashape.anatomy.ostia import PLACED, PROPOSED, SNAPPED
from lashape.anatomy.parts import VEINS
from lashape.cohort.registration_errors import RegistrationErrors
from lashape.maps.fibrosis import MapSettings
from lashape.registration.methods import AnatomicalMethod
from lashape.storage.build_summary import BuildSummary
from lashape.storage.build_tables import write_error_table
from support.assertions import get_codes


def test_snapped_and_placed_clicks_score_the_registration_and_proposals_do_not(tmp_path):
    model = lashape.AtrialModel.load()
    sources = {"a": [SNAPPED] * 4, "b": [SNAPPED] * 4, "c": [PLACED, SNAPPED, PLACED, PROPOSED]}
    shapes, ostia = {}, {}
    for (name, vein_sources), scale in zip(sources.items(), (1, 1.1, 0.9), strict=True):
        shapes[name] = Mesh(scale * model.pca.mean, model.pca.triangles)
        positions = [scale * model.mean.openings[vein].centre for vein in VEINS]
        ostia[name] = Ostia(dict(zip(VEINS, map(Landmark, positions, vein_sources), strict=True)))
    table = pd.DataFrame({"id": ["c", "a", "b"], "age": [70, 50, 60]})
    cohort = lashape.register_cohort(shapes, ostia=ostia, table=table, method="cpd", reference="a", jobs=1)
    assert cohort.to_frame().age.tolist() == [50, 60, 70]

    summary = BuildSummary.from_cohort(cohort, {}, MapSettings())
    write_error_table(tmp_path, summary)
    errors = pd.read_csv(tmp_path / "errors.csv", index_col="id")
    assert errors.snapped.tolist() == [" ".join(VEINS), " ".join(VEINS), VEINS[1]]
    assert summary.count_scoring_clicks() == (7, 5)
    for vein in VEINS:
        expected_mm = 0.1 * np.linalg.norm(model.mean.openings[vein].centre - model.mean.wall.centroid)
        assert errors[f"{vein}_before_mm"]["b"] == pytest.approx(expected_mm, abs=0.3)
        assert errors[f"{vein}_mm"]["b"] < expected_mm / 2
    assert errors.loc["c", [f"{vein}_mm" for vein in VEINS]].isna().tolist() == [False, False, False, True]
    assert errors.role["a"] == "reference"
    assert errors.loc["a", ["surface_mean_mm", "ostium_mm"]].isna().all()


def test_each_error_above_its_limit_gives_one_diagnostic():
    errors = RegistrationErrors(0.02, 0.02, 0.1, 0.0, 1.0, {}, {}, AnatomicalMethod.flag_limits)
    assert not errors.diagnostics
    diagnostics = replace(errors, expected_error_mm=20, flipped_percent=50).diagnostics
    assert get_codes(diagnostics) == {"registration.large_expected_error", "registration.folded"}
    assert "20.0 mm" in diagnostics[0].message
