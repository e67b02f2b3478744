import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import lashape
from lashape import AtrialModel, Cancelled, Cohort, Covariates
from lashape.cli.main import main
from lashape.cohort.prediction import apply_predictor
from lashape.geometry.mesh import Mesh
from lashape.io.meshes import read_mesh_with_arrays, write_vtp
from lashape.statistics.subject_table import SubjectTable
from support.assertions import get_codes, raises_diagnostic

# Deeper by 40% from front to back, at the same volume.
DEEPENING = np.array([1.4**-0.5, 1.4, 1.4**-0.5])


def sample_cohort(seed, count=30):
    """Sample registered shapes from the atlas, and a table in which the event marks the deepened ones."""
    rng = np.random.default_rng(seed)
    model = AtrialModel.load()
    events = np.arange(count) % 2
    shapes = np.array([model.pca.sample(rng) * (DEEPENING if event else 1) for event in events])
    ids = tuple(f"hospital_{seed}_case_{index}" for index in range(count))
    measurements = {"volume_ml": np.array([0.8e-3 * Mesh(shape, model.pca.triangles).volume for shape in shapes])}
    table = {"id": ids, "recurrence": events, "age": rng.integers(45, 75, count), "name": ["Jane Doe"] * count}
    table["days"] = np.where(events, rng.integers(20, 400, count), rng.integers(300, 700, count))
    return Cohort(ids, model, shapes, {}, measurements, Covariates.none(ids)), pd.DataFrame(table)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    cohort, table = sample_cohort(0)
    table.loc[29, "age"] = np.nan
    output = tmp_path_factory.mktemp("trained")
    return lashape.train(cohort, output, outcome="recurrence", subjects=table.sample(frac=1), adjust=["age"])


def test_training_detects_shape_and_writes_consistent_tables(trained):
    predictions = pd.read_csv(trained.directory / "predictions.csv").merge(sample_cohort(0)[1])
    performance = pd.read_csv(trained.directory / "performance.csv", index_col=["model", "metric"])
    assert len(predictions) == 29
    auc = performance.xs("auc", level="metric")
    assert auc.value["shape"] == pytest.approx(roc_auc_score(predictions.recurrence, predictions.risk), abs=1e-5)
    assert auc.value["shape"] > 0.9
    assert auc.value["difference"] == pytest.approx(auc.value["shape"] - auc.value["baseline"], abs=1e-5)
    assert auc.ci_low["difference"] > 0
    pd.testing.assert_frame_equal(trained.performance, performance, atol=1e-4)
    assert {"prediction.few_events", "prediction.subjects_omitted"} <= get_codes(trained.diagnostics)
    assert len(repr(trained)) + len(repr(trained.predictor)) < 200


def test_high_risk_shape_is_deeper(trained):
    low, high = (read_mesh_with_arrays(trained.directory / f"{name}_risk.vtp")[0] for name in ("low", "high"))
    width_ratio, depth_ratio, _ = high.points.std(0) / low.points.std(0)
    assert depth_ratio > 1.2
    assert width_ratio < 0.9


def test_only_the_predictions_name_a_subject(trained):
    paths = [path for path in trained.directory.rglob("*") if path.is_file()]
    assert [path.name for path in paths if b"hospital_0" in path.read_bytes()] == ["predictions.csv"]
    assert not [path for path in paths if b"Jane Doe" in path.read_bytes()]
    assert len(AtrialModel.load(trained.directory / "predictor").pca.variances) == 6
    figure_names = {path.stem for path in (trained.directory / "figures").iterdir()}
    assert figure_names == {"roc", "calibration", "risk_shapes", "risk_difference"}


def test_saved_predictor_validates_on_new_subjects_and_flags_unusual_ones(trained):
    cohort, table = sample_cohort(1)
    cohort.shapes[0] *= (1, 1, 2)
    cohort.measurements["volume_ml"][[1, 2]] = 900, np.nan
    table.loc[3, "age"] = 20
    subject_table = SubjectTable.from_columns(cohort.ids, table)
    result = apply_predictor(lashape.load_predictor(trained.directory), cohort, subject_table, {})
    np.testing.assert_array_equal(result.risks, apply_predictor(trained.predictor, cohort, subject_table, {}).risks)
    assert result.evaluation.get_discrimination().value > 0.85
    assert result.evaluation.sample_size.scans == 29
    flagged_inputs = [result.subject_diagnostics[name][0].parameters["inputs"][0] for name in cohort.ids[:4]]
    assert flagged_inputs == ["shape", "size", "size", "age"]
    frame = result.to_frame()
    assert frame.outside_training_range.tolist()[:4] == [True, True, False, True]
    assert frame.outside_training_range[4:].mean() < 0.2
    assert frame.risk.isna().tolist() == [index == 2 for index in range(30)]


def test_predict_registers_a_study_with_only_the_shared_directory(trained, tmp_path):
    shutil.copytree(trained.directory / "predictor", tmp_path / "shared")
    mean = trained.predictor.model.mean.wall
    for name, scale in (("deep", DEEPENING), ("usual", 1)):
        write_vtp(tmp_path / "study" / f"{name}.vtp", mean.with_points(mean.points * scale))
    with raises_diagnostic("prediction.missing_columns", columns=["age"]):
        lashape.predict(tmp_path / "study", tmp_path / "out", predictor=tmp_path / "shared")
    (tmp_path / "study" / "subjects.csv").write_text("id,Age,recurrence\nusual,60,no\ndeep,60,yes\n")
    arguments = ["predict", tmp_path / "study", "--predictor", tmp_path / "shared", "-o", tmp_path / "out", "--jobs", 1]
    assert main(list(map(str, arguments))) == 0
    risks = pd.read_csv(tmp_path / "out" / "predictions.csv", index_col="id").risk
    assert risks["usual"] < 0.5 < risks["deep"]
    assert pd.read_csv(tmp_path / "out" / "performance.csv").metric[0] == "auc"
    assert "External validation" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_time_to_event_is_predicted_from_a_map_with_gaps():
    cohort, table = sample_cohort(2)
    rng = np.random.default_rng(0)
    voltage = rng.normal(2, 0.3, cohort.shapes.shape[:2])
    voltage[:, :2000] += table.days.to_numpy()[:, None] / 500
    voltage[rng.random(voltage.shape) < 0.05] = np.nan
    options = {"outcome": "recurrence", "time": "days", "horizon": 365, "features": ["maps"]}
    result = lashape.train(replace(cohort, maps={"voltage": voltage}), subjects=table, **options)
    assert result.performance.value["shape", "c_index"] > 0.85
    assert result.risks.mean() == pytest.approx((table.recurrence & (table.days <= 365)).mean(), abs=0.1)
    with raises_diagnostic("prediction.no_complete_subject"):
        apply_predictor(result.predictor, cohort, SubjectTable.from_columns(cohort.ids, {}), {})


def test_unlinked_copies_of_a_scan_do_not_leak():
    cohort, _ = sample_cohort(3, 20)
    scans, ids = np.tile(np.arange(20), 2), tuple(map(str, range(40)))
    volumes = {"volume_ml": cohort.measurements["volume_ml"][scans]}
    doubled = Cohort(ids, cohort.model, cohort.shapes[scans], {}, volumes, Covariates.none(ids))
    result = lashape.train(doubled, outcome="event", subjects={"event": scans < 10})
    assert result.risks[:20] == pytest.approx(result.risks[20:])
    assert result.evaluation.get_discrimination().value < 0.7
    assert "prediction.suspected_repeat_scans" in get_codes(result.diagnostics)


def test_command_line_trains_a_cox_model_on_a_build(demo, tmp_path):
    rows = [f"synthetic_0{index},{int(index < 6)},{30 * index}" for index in range(1, 7)]
    (tmp_path / "outcomes.csv").write_text("\n".join(["id,event,days", *rows]))
    arguments = ["train", demo.folder, "--outcome", "event", "--time", "days", "--subjects", tmp_path / "outcomes.csv"]
    assert main(list(map(str, [*arguments, "-o", tmp_path / "out"]))) == 0
    assert pd.read_csv(tmp_path / "out" / "performance.csv").metric[0] == "c_index"
    assert (tmp_path / "out" / "figures" / "kaplan_meier.svg").is_file()
    assert json.loads((tmp_path / "out" / "predictor" / "predictor.json").read_text())["horizon"] == 150


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"outcome": "rare"}, "prediction.too_few_events"),
        ({"outcome": "age"}, "prediction.outcome_not_binary"),
        ({"outcome": "stroke"}, "table.unknown_column"),
        ({"adjust": ["recurrence"]}, "prediction.outcome_as_input"),
        ({"adjust": ["days"], "time": "days"}, "prediction.outcome_as_input"),
        ({"adjust": ["name"]}, "prediction.unusable_covariate"),
        ({"horizon": 100}, "prediction.horizon_without_time"),
        ({"time": "days", "horizon": 1}, "prediction.horizon_out_of_range"),
        ({"features": ["maps"]}, "prediction.no_features"),
        ({"subjects": [1, 0]}, "table.wrong_type"),
        ({"build": np.zeros(3)}, "options.wrong_type"),
    ],
)
def test_invalid_training_request_writes_nothing(options, code, tmp_path):
    cohort, table = sample_cohort(0, 12)
    defaults = {"build": cohort, "outcome": "recurrence", "subjects": table.assign(rare=table.index < 4)}
    with raises_diagnostic(code):
        lashape.train(output=tmp_path / "out", **defaults | options)
    assert not (tmp_path / "out").exists()


def test_cancelled_training_and_damaged_predictor_are_reported(trained, tmp_path):
    def cancel(stage, done, total):
        if done == 1:
            raise Cancelled

    cohort, table = sample_cohort(0, 12)
    with pytest.raises(Cancelled):
        lashape.train(cohort, tmp_path / "out", outcome="recurrence", subjects=table, progress=cancel)
    assert not (tmp_path / "out").exists()
    with raises_diagnostic("storage.no_result"):
        lashape.load_predictor(tmp_path)
    weights = shutil.copytree(trained.directory / "predictor", tmp_path / "copy") / "weights.npz"
    weights.write_bytes(weights.read_bytes()[:1000])
    with raises_diagnostic("prediction.damaged_predictor"):
        lashape.load_predictor(tmp_path / "copy")
