"""Storage and diagnostics of an `Atrium`."""

from dataclasses import replace

import numpy as np
import pytest

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.diagnostics import APPENDAGE_INCOMPLETE, make_uncertain_opening_warning
from lashape.diagnostics import make_warning
from support.shapes import make_ellipsoid

SURFACE = make_ellipsoid(30, 50)
ATRIUM = Atrium(SURFACE, np.zeros(50, int), {}, np.eye(3))
REQUIRED_ARRAYS = {"regions": ATRIUM.regions, "pose": ATRIUM.pose}


def test_labels_survive_serialisation():
    fields = {
        "unsure": frozenset({"LIPV"}),
        "diagnostics": (make_uncertain_opening_warning("LIPV"), APPENDAGE_INCOMPLETE),
        "cut_off": frozenset({"body"}),
        "uncertainty_mm": {"LIPV": 3.5},
        "trim_mm": None,
        "reviewed": True,
        "map_provenance": {"iir": {"estimator": "peak", "snr": 7.5}},
    }
    restored = Atrium.from_arrays(replace(ATRIUM, **fields, boundary_uncertainty_mm=np.ones(50)).to_arrays())
    assert {name: getattr(restored, name) for name in fields} == fields
    assert restored.boundary_uncertainty_mm.tolist() == [1] * 50


def test_optional_arrays_have_defaults():
    atrium = Atrium.from_label_arrays(SURFACE, REQUIRED_ARRAYS)
    assert (atrium.trim_mm, atrium.cut_off, atrium.reviewed, atrium.diagnostics) == (10, frozenset(), False, ())


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("unsure of the mitral valve", "anatomy.uncertain_opening"),
        ("no LIPV was found", "anatomy.vein_not_found"),
        ("what may be a vein at LPS -12 0 675 has no name", "anatomy.unnamed_opening"),
        ("the edge of the scan or mesh cuts off part of the body, LSPV, the appendage", "anatomy.truncated"),
        ("a ventricle was cut away where the valve seems to be", "anatomy.ventricle_removed"),
        ("it could be mirrored or lie another way round, so its parts may be misnamed", "anatomy.ambiguous_pose"),
        ("the late-gadolinium scan covers only 61% of the body", "fibrosis.stored_doubt"),
        ("text with {braces}", "anatomy.stored_doubt"),
    ],
)
def test_stored_doubts_gain_a_code_and_keep_their_text(text, code):
    atrium = Atrium.from_label_arrays(SURFACE, REQUIRED_ARRAYS | {"doubts": np.array([text])})
    assert [diagnostic.code for diagnostic in atrium.diagnostics] == [code]
    assert atrium.doubts == (text,)


def test_only_unreviewed_anatomy_warnings_make_labels_unreliable():
    assert ATRIUM.with_diagnostics(make_warning("fibrosis.noisy", "Noisy."), APPENDAGE_INCOMPLETE).is_reliable
    uncertain = ATRIUM.with_diagnostics(make_uncertain_opening_warning("LSPV"))
    assert not uncertain.is_reliable
    assert replace(uncertain, reviewed=True).is_reliable
