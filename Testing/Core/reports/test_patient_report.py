import re
from dataclasses import replace
from datetime import date

import pytest

import lashape
from lashape.commands.plan import rewrite_plan_report
from lashape.maps.burden import Thresholds
from lashape.reports.case_header import make_case_header
from lashape.reports.patient_report import render_plan_report, write_patient_report
from support.plans import make_failing_plan, make_plan, make_scarred_atrium, paint_rings
from support.shapes import make_synthetic_atrium


@pytest.fixture(scope="module")
def page():
    atrium = replace(make_scarred_atrium(paint_rings(20)), map_provenance={"iir": {"method": "mean", "snr": 9.0}})
    return render_plan_report(replace(make_plan(), atrium=atrium, case_label="<i>Case 7</i>"))


def test_report_has_anatomy_plan_scar_and_measurements(page):
    assert re.findall("<h2>(.*)</h2>", page) == ["Anatomy", "Ablation plan", "Scar", "Measurements"]
    left = make_plan().lines["left_antrum"]
    assert re.search(f"(?s)Left antral loop.*?>{left.length:.0f}<.*?>{left.enclosed_cm2:.1f}<.*?>passed<", page)
    assert re.search(r">Right</td><td[^>]*>1</td><td[^>]*>(1[6-9]|2[0-4])</td>", page)
    for text in ("Posterior box", "Fibrosis burden above IIR 1.2", "8 septal", "uncorrected mean", "Volume (mL)"):
        assert text in page


def test_report_is_dated_and_shows_the_label_as_text(page):
    assert "&lt;i&gt;Case 7&lt;/i&gt;" in page
    assert "<i>" not in page
    assert f"{date.today():%Y}-" in page


def test_case_code_distinguishes_patients_and_ignores_maps():
    atria = [make_synthetic_atrium()[0], make_plan().atrium, make_synthetic_atrium(2)[0]]
    first, with_map, second = (make_case_header(atrium, "same label").title for atrium in atria)
    assert first == with_map != second


def test_report_starts_with_failures_and_doubts():
    page = render_plan_report(make_failing_plan().checked())
    assert page.index("Left antral loop FAILED") < page.index("&lt;b&gt;unsure") < page.index("<img")
    assert ">passed<" not in page


def test_report_without_a_plan_or_maps_has_anatomy_and_measurements(tmp_path):
    path = write_patient_report(tmp_path / "Smith.html", make_synthetic_atrium()[0], Thresholds())
    page = path.read_text("utf-8")
    assert re.findall("<h2>(.*)</h2>", page) == ["Anatomy", "Measurements"]
    assert "Smith" not in re.sub(r"base64,[^\"]*", "", page)


def test_rewritten_report_follows_edited_curves_and_keeps_the_label(tmp_path):
    lashape.plan(make_synthetic_atrium()[0], tmp_path, lines=["isolation"], case_label="Case 12")
    assert "FAILED" not in (tmp_path / "report.html").read_text("utf-8")
    edited = (tmp_path / "right_antrum.mrk.json").read_bytes()
    (tmp_path / "left_antrum.mrk.json").write_bytes(edited)
    page = rewrite_plan_report(tmp_path).read_text("utf-8")
    assert "Left antral loop FAILED" in page
    assert "Case 12" in page
    assert (tmp_path / "left_antrum.mrk.json").read_bytes() == edited
    assert not list(tmp_path.glob("edited*"))
