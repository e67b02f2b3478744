"""A saved model is independent of the installed atlas, and records the networks that made it."""

from dataclasses import replace

import numpy as np
import pytest

import lashape
from lashape import AtrialModel
from lashape.geometry.mesh import compute_norms
from lashape.nn.manifest import get_network_identities
from lashape.registration import methods, prior
from support.assertions import get_codes


@pytest.fixture(scope="module")
def atrium(demo):
    return lashape.read_atrium(demo.folder / "study" / "synthetic_01.vtp")


def replace_installed_atlas(monkeypatch):
    """Install an atlas prior without modes and with twice the expected error."""
    atlas = prior.load_atlas_prior()
    calibration = replace(atlas.statistics.calibration, base_mm=2 * atlas.statistics.calibration.base_mm)
    changed = replace(
        atlas, statistics=replace(atlas.statistics, modes=0 * atlas.statistics.modes, calibration=calibration)
    )
    for module in (prior, methods):
        monkeypatch.setattr(module, "load_atlas_prior", lambda: changed)


@pytest.mark.parametrize("source", ["build", "atlas"])
def test_saved_model_is_independent_of_the_installed_atlas(demo, atrium, tmp_path, monkeypatch, source):
    model = AtrialModel.load(demo.folder if source == "build" else None)
    expected = model.fit(atrium)
    model.save(tmp_path / "model.npz")
    replace_installed_atlas(monkeypatch)
    result = AtrialModel.load(tmp_path / "model.npz").fit(atrium)
    assert np.array_equal(result.points, expected.points)
    assert np.array_equal(result.expected_error, expected.expected_error)
    without_own_prior = model.settings.method.register(replace(model.template, prior=None), atrium)
    assert compute_norms(without_own_prior.points - expected.points).mean() > 0.3


def test_truncated_atlas_registers_as_the_whole_atlas_does(atrium):
    atlas = AtrialModel.load()
    assert np.array_equal(atlas.truncate(2).fit(atrium).points, atlas.fit(atrium).points)


def test_model_records_its_networks_and_a_fit_notes_a_change(demo, atrium):
    model = demo.atrial_model
    assert model.networks == get_network_identities()
    assert "model.networks_changed" not in get_codes(lashape.fit(atrium, model=model).diagnostics)
    older = replace(model.pca, info={**model.pca.info, "networks": {**model.networks, "labeller": "0-0"}})
    assert lashape.fit(atrium, model=older).diagnostics[-1].parameters == {"networks": ["labeller"]}


def test_models_have_a_short_repr_a_data_frame_and_a_notebook_summary():
    atlas = AtrialModel.load()
    for model in (atlas, atlas.pca):
        assert len(repr(model)) < 200
        assert "<img" in model._repr_html_()
    pytest.importorskip("pandas")
    assert atlas.to_frame().loc[1, "variance_mm2"] == atlas.pca.variances[0]
