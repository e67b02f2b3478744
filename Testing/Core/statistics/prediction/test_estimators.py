import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import brier_score_loss, roc_auc_score

from lashape.statistics.prediction.estimators import fit_penalized_model, fit_with_block_penalties
from lashape.statistics.prediction.metrics import compute_concordance, evaluate_risks
from lashape.statistics.prediction.outcome import ClinicalOutcome, compute_log_rank_p, estimate_event_frequency

generators = st.integers(0, 999).map(np.random.default_rng)


def simulate_survival(rng, linear_predictor, horizon=1.0):
    event_times = rng.exponential(np.exp(-linear_predictor))
    censoring_times = rng.uniform(0, 3, len(event_times))
    return ClinicalOutcome(event_times <= censoring_times, np.minimum(event_times, censoring_times), horizon)


def index_rows(rows):
    return {(row.model, row.metric): row for row in rows}


def test_logistic_fit_matches_statsmodels():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, 3))
    events = rng.random(80) < expit(features @ [1, -0.5, 0] - 0.7)
    penalties = np.array([0.1, 5, 50])
    fit = fit_penalized_model(features, ClinicalOutcome(events), penalties)
    reference = sm.Logit(events, sm.add_constant(features))
    parameters = np.r_[fit.intercept, fit.coefficients]
    assert reference.score(parameters) == pytest.approx(np.r_[0, penalties * fit.coefficients], abs=1e-3)
    expected_covariance = np.linalg.inv(np.diag(np.r_[0, penalties]) - reference.hessian(parameters))[1:, 1:]
    assert fit.covariance == pytest.approx(expected_covariance)


def test_cox_fit_matches_the_equivalent_poisson_regression_of_scikit_learn():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(30, 2))
    outcome = simulate_survival(rng, features @ [1, -0.5])
    fit = fit_penalized_model(features, outcome, np.full(2, 3.0))

    # Without ties, Cox regression is Poisson regression on the risk sets, with a free intercept for each event time.
    event_times = outcome.times[outcome.events]
    event_indices, subjects = np.nonzero(outcome.times >= event_times[:, None])
    intercept_scale = 1e3
    design = np.hstack([features[subjects], intercept_scale * np.eye(len(event_times))[event_indices]])
    reference = PoissonRegressor(alpha=3 / len(design), fit_intercept=False, solver="newton-cholesky", tol=1e-10)
    reference.fit(design, outcome.times[subjects] == event_times[event_indices])
    assert fit.coefficients == pytest.approx(reference.coef_[:2], abs=1e-3)
    cumulative_hazard = np.exp(intercept_scale * reference.coef_[2:])[event_times <= outcome.horizon].sum()
    assert np.exp(fit.intercept) == pytest.approx(cumulative_hazard, rel=1e-3)


def test_cox_fit_and_c_index_match_lifelines_with_tied_times():
    index = np.arange(40)
    features = np.column_stack([np.sin(index), np.cos(3 * index)])
    outcome = ClinicalOutcome(index % 3 > 0, np.round(6 - 3 * features[:, 0] + index * 7 % 5), 8)
    fit = fit_penalized_model(features, outcome, np.full(2, 1e-8))
    # From lifelines 0.30.3: CoxPHFitter().fit(...), its params_ and concordance_index_, and multivariate_logrank_test.
    assert fit.coefficients == pytest.approx([1.99997, -0.02381], abs=1e-4)
    assert compute_concordance(features @ fit.coefficients, outcome, np.ones((1, 40))) == pytest.approx([0.8118609])
    assert compute_log_rank_p(outcome, index % 4) == pytest.approx(0.7327822, abs=1e-6)


@pytest.mark.parametrize("is_survival", [False, True])
def test_block_without_signal_is_shrunk_and_block_with_signal_is_not(is_survival):
    rng = np.random.default_rng(1)
    features = rng.normal(size=(300, 21))
    linear_predictor = features[:, 1:11] @ np.full(10, 0.4)
    binary_outcome = ClinicalOutcome(rng.random(300) < expit(linear_predictor))
    outcome = simulate_survival(rng, linear_predictor) if is_survival else binary_outcome
    fit = fit_with_block_penalties(features, outcome, [10, 10])
    assert fit.coefficients[1:11].mean() == pytest.approx(0.4, abs=0.1)
    assert fit.penalties[11] > 10 * fit.penalties[1]


@given(generators)
def test_weighted_auc_matches_scikit_learn(rng):
    events, risks, weights = np.arange(30) % 3 == 0, rng.integers(0, 8, 30) / 8, rng.random((2, 30))
    expected = [roc_auc_score(events, risks, sample_weight=row) for row in weights]
    assert compute_concordance(risks, ClinicalOutcome(events), weights) == pytest.approx(expected)


@given(generators)
def test_uncensored_c_index_matches_somers_d(rng):
    times, risks = rng.integers(0, 12, 30).astype(float), rng.integers(0, 8, 30) / 8
    [c_index] = compute_concordance(risks, ClinicalOutcome(np.ones(30, bool), times), np.ones((1, 30)))
    assert c_index == pytest.approx((1 - stats.somersd(times, risks).statistic) / 2)


@given(generators)
def test_event_frequency_matches_the_kaplan_meier_estimate_of_scipy(rng):
    times, events = np.r_[rng.integers(1, 10, 39), 12].astype(float), rng.random(40) < 0.6
    outcome = ClinicalOutcome(events, times, horizon=6)
    expected = stats.ecdf(stats.CensoredData.right_censored(times, ~events)).cdf.evaluate(6)
    assert estimate_event_frequency(outcome, np.arange(40))[0] == pytest.approx(expected)


@pytest.mark.parametrize("is_survival", [False, True])
def test_true_risks_are_calibrated_and_overconfident_ones_are_not(is_survival):
    rng = np.random.default_rng(0)
    linear_predictor = rng.normal(size=800)
    if is_survival:
        outcome, link = simulate_survival(rng, linear_predictor), lambda value: -np.expm1(-np.exp(value))
    else:
        outcome, link = ClinicalOutcome(rng.random(800) < expit(linear_predictor)), expit
    patients = np.arange(800)
    rows = index_rows(evaluate_risks(link(linear_predictor / 2), link(linear_predictor), outcome, patients, patients))
    for key, expected in {
        ("shape", "calibration_slope"): 1,
        ("baseline", "calibration_slope"): 2,
        ("shape", "observed_expected_ratio"): 1,
    }.items():
        assert rows[key].value == pytest.approx(expected, rel=0.15)
        assert 0.1 < (rows[key].ci_high - rows[key].ci_low) / expected < 0.5
    assert rows["difference", "brier"].value < 0


def test_bootstrap_resamples_patients_so_duplicate_scans_do_not_narrow_intervals():
    rng = np.random.default_rng(0)
    events, (baseline_risks, risks), patients = np.arange(40) % 2 == 0, rng.random((2, 40)), np.arange(40)
    expected = evaluate_risks(baseline_risks, risks, ClinicalOutcome(events), patients, patients)
    assert index_rows(expected)["shape", "brier"].value == pytest.approx(brier_score_loss(events, risks))
    scans = np.repeat(patients, rng.integers(1, 4, 40))
    actual = evaluate_risks(baseline_risks[scans], risks[scans], ClinicalOutcome(events[scans]), scans, scans)
    for actual_row, expected_row in zip(actual, expected, strict=True):
        assert vars(actual_row) == pytest.approx(vars(expected_row))
