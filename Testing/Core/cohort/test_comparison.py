import numpy as np
import pytest
from benchmarks import simulated_studies as studies
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lashape import Covariates, Outcomes, compare
from lashape.cohort.displacement import compute_outward_displacements
from lashape.geometry.mesh import compute_dot_products
from support.assertions import get_codes, raises_diagnostic


def make_ids(count):
    return tuple(f"s{index}" for index in range(count))


def run_comparison(columns, shapes=None, test=(), adjust=None, **outcomes):
    mean = studies.get_mean_mesh()
    subject_count = len(next(iter(columns.values())))
    if shapes is None:
        shapes = mean.points + studies.sample_deviations(np.random.default_rng(0), subject_count)
    covariates = Covariates.from_columns(make_ids(subject_count), columns, test, adjust)
    return compare(Outcomes(mean, shapes, **outcomes), covariates, permutations=399)


def test_adjustment_removes_confounding_and_keeps_a_real_effect():
    study = studies.simulate_age_confounding(np.random.default_rng(0))
    adjusted = run_comparison(study.columns, study.shapes, ["group", "factor"])
    assert adjusted.finding("group").p > 0.01 > adjusted.finding("factor").p
    assert adjusted.finding("group").adjusted_for == "age; sex"
    assert run_comparison(study.columns, study.shapes, adjust=[]).finding("group").p < 0.01
    bulge = adjusted.finding("factor", "wall")
    assert bulge.effect == pytest.approx(8, abs=2)
    assert bulge.group_sizes == "0: 20; 1: 20"


def test_focal_change_is_localised_despite_misalignment():
    mean = studies.get_mean_mesh()
    dent, distances = studies.make_bump(mean, -4, 12)
    before = mean.points + studies.sample_deviations(np.random.default_rng(0), 8)
    after = (before + dent) @ Rotation.from_rotvec([0.01, 0, -0.01]).as_matrix() + 0.3
    columns = {"time": ["before"] * 8 + ["after"] * 8, "patient": [*range(8)] * 2, "age": [*range(8), *range(1, 9)]}
    [comparison] = run_comparison(columns, np.vstack([before, after]), ["time"]).comparisons
    is_significant = comparison.shape.p <= 0.05
    assert is_significant[distances < 6].all()
    assert not is_significant[distances > 12].any()
    assert comparison.shape.effect.min() == pytest.approx(-4, abs=0.5)


def test_uniform_scaling_is_outward_everywhere_unless_size_is_removed():
    mean = studies.get_mean_mesh()
    growth = 0.2 * (mean.points - mean.centroid)
    [retained] = compute_outward_displacements((mean.points + growth)[None], mean, np.zeros(1))
    [removed] = compute_outward_displacements((mean.points + growth)[None], mean, np.zeros(1), remove_size=True)
    assert retained == pytest.approx(compute_dot_products(growth, mean.normals), abs=1e-3)
    assert removed == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    ("columns", "min_p"),
    [
        ({"group": [0, 0, 0, 1, 1, 1]}, 0.1),
        ({"group": [0, 0, 0, 1, 1, 1], "age": [50, 61, 72, 55, 66, 70]}, 0.1),
        ({"group": [0, 1] * 5, "patient": np.arange(10) // 2}, 0.0625),
        ({"group": [0, 0, 0, 0, 1, 1, 1, 1]}, None),
    ],
)
def test_design_that_cannot_reach_significance_is_reported(columns, min_p):
    group = np.array(columns["group"])
    volumes = 100 + 1000 * group + np.random.default_rng(0).normal(size=len(group))
    result = run_comparison(columns, measurements={"volume_ml": volumes})
    reported = [diagnostic.parameters["min_p"] for diagnostic in result.diagnostics]
    assert reported == pytest.approx([min_p] if min_p else [])
    finding = result.finding("group", "volume_ml")
    assert bool(finding.note) == bool(min_p)
    assert finding.p >= min_p - 1e-9 if min_p else finding.p <= 0.05


def test_omitted_subjects_are_counted_and_named():
    columns = {"group": ["AF"] * 6 + ["control"] * 6 + ["contorl", None], "age": [None, *range(13)]}
    columns["bsa"] = [2.0] * 11 + [None] * 3
    result = run_comparison(columns, measurements={"volume_ml": np.arange(14.0) ** 2, "area_cm2": np.full(14, np.nan)})
    no_group, no_age, misspelt = (diagnostic.parameters for diagnostic in result.diagnostics)
    assert (no_group["column"], no_group["ids"]) == ("group", ["s13"])
    assert (no_age["column"], no_age["ids"]) == ("age", ["s0"])
    assert misspelt["level"] == "contorl"
    volume, volume_index = (result.finding("group", name) for name in ("volume_ml", "volume_index_ml_m2"))
    assert (volume.group_sizes, volume.missing) == ("control: 6; AF: 5", 2)
    assert (volume_index.group_sizes, volume_index.missing) == ("control: 5; AF: 5", 4)
    assert "area_cm2" not in set(result.to_frame()["outcome"])


def test_truncated_subject_is_omitted_from_the_tests_of_shape():
    scores = np.random.default_rng(0).normal(size=(10, 2))
    result = run_comparison({"group": [0, 1] * 5}, scores=scores, cut_off=np.arange(10) == 4)
    assert [(own.code, own.parameters["ids"]) for own in result.diagnostics] == [
        ("statistics.truncated_subjects", ["s4"])
    ]
    assert [result.finding("group", outcome).patients for outcome in ("shape", "mode_1")] == [9, 9]


def test_variable_that_is_collinear_with_a_confound_is_not_tested():
    result = run_comparison({"group": [0, 1] * 5, "sex": ["f", "m"] * 5})
    assert not result.findings
    assert get_codes(result.diagnostics) == {"statistics.collinear_confounds"}


def test_group_and_time_also_test_their_interaction():
    study = studies.simulate_group_by_time(np.random.default_rng(0))
    is_treated = (study.columns["group"] * study.columns["time"])[:, None, None]
    shapes = study.shapes + is_treated * studies.make_bump(studies.get_mean_mesh(), 6, 20)[0]
    result = run_comparison(study.columns, shapes, ["group", "time"])
    assert [comparison.contrast.variable for comparison in result.comparisons] == ["group", "time", "group:time"]
    assert result.finding("group:time").p <= 0.05
    assert result.finding("group:time").paired


def test_map_is_tested_only_where_it_was_measured():
    rng = np.random.default_rng(0)
    group = np.arange(30) % 2
    voltage = rng.normal(2, 0.3, (30, studies.POINT_COUNT))
    voltage[:, :50] -= 1.5 * group[:, None]
    voltage[rng.random(voltage.shape) < 0.15] = np.nan
    voltage[group == 1, 500:] = np.nan
    result = run_comparison({"group": group}, maps={"voltage": voltage})
    effect = result.comparisons[0].maps["voltage"]
    assert (effect.p[:50] <= 0.05).all()
    assert (effect.p[50:500] > 0.01).all()
    assert np.isnan(effect.p[500:]).all()
    assert effect.effect[:50].mean() == pytest.approx(-1.5, abs=0.05)
    assert result.finding("group", "voltage").p <= 0.05


def test_covariates_are_matched_to_outcomes_by_id():
    mean, ids = studies.get_mean_mesh(), make_ids(8)
    outcomes = Outcomes(mean, np.array([mean.points] * 8), {"volume_ml": np.arange(8.0)}, ids=ids)
    covariates = Covariates.from_columns(ids[::-1], {"group": [1] * 4 + [0] * 4})
    assert compare(outcomes, covariates, 19).finding("group", "volume_ml").effect == pytest.approx(4)
    with raises_diagnostic("statistics.wrong_type", name="covariates", actual_type="dict"):
        compare(outcomes, {"group": [0, 1] * 4})
    with raises_diagnostic("statistics.subject_count_mismatch"):
        compare(outcomes, Covariates.none(ids[:5]))


subject_rows = st.fixed_dictionaries(
    {
        "group": st.sampled_from(["a", "b", "c", None]),
        "time": st.sampled_from([0, 1, 6, None]),
        "age": st.sampled_from([50, 61.5, 70, 70, None]),
        "patient": st.sampled_from([0, 1, 2, 3, 4, None]),
        "volume_ml": st.sampled_from([80, 90.5, 120, np.nan]),
    }
)
# Complete rows of four more patients in each group, which make every term estimable whatever rows are added.
COMPLETE_ROWS = [
    {
        "group": "ab"[patient % 2],
        "time": time,
        "age": 40 + patient,
        "patient": patient,
        "volume_ml": 90 + patient * time,
    }
    for patient in range(10, 18)
    for time in (0, 6)
]


@pytest.mark.filterwarnings("error")
@given(st.lists(subject_rows, max_size=10), st.sampled_from(["group", "time", "group:time"]))
def test_irregular_rows_never_invalidate_an_estimable_design(irregular_rows, term):
    rows = COMPLETE_ROWS + irregular_rows
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    result = run_comparison(columns, test=[term], measurements={"volume_ml": np.array(columns["volume_ml"], float)})
    shape = result.finding(term)
    assert shape.patients >= 8
    assert 0 < shape.p <= 1
    assert shape.ci_low < shape.effect < shape.ci_high
    if any(row[name] is None for row in rows for name in term.split(":")):
        assert "statistics.missing_values" in get_codes(result.diagnostics)
