import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from PIL import Image

import lashape
from lashape import Build, Cancelled, SavedStatistics
from lashape.diagnostics import make_warning
from lashape.io.meshes import read_mesh_with_arrays, write_vtp
from lashape.model.quality import compute_quality_curves
from lashape.reports.statistics_section import draw_comparison_maps
from lashape.visualization.atrium_figures import rasterize_paired_views
from support.assertions import get_codes, raises_diagnostic
from support.directories import read_visible_files

IDS = [f"synthetic_0{number}" for number in range(1, 7)]
TABLE = pd.DataFrame(
    {
        "id": IDS,
        "name": ["Jane Doe"] * 3 + ["John Doe"] * 3,
        "dob": ["1950-01-01"] * 6,
        "arm": ["=sham", "<b>$x^$"] * 3,
        "age": [50, 63, 71, 58, 66, 77],
    }
)


def copy_build(build, directory):
    return shutil.copytree(build.folder, directory / "out", ignore=shutil.ignore_patterns("cache", "scan"))


def edit_summary(directory, edit):
    summary = json.loads((directory / "build.json").read_text("utf-8"))
    edit(summary)
    (directory / "build.json").write_text(json.dumps(summary), "utf-8")


def add_map(directory, name, make_values):
    """Add a surface map to a build. `make_values` takes a subject's index and its (N, 3) centred points."""
    for subdirectory in ("registered", "surfaces"):
        for index, subject_id in enumerate(IDS):
            path = directory / subdirectory / f"{subject_id}.vtp"
            mesh, arrays = read_mesh_with_arrays(path)
            is_body = arrays["region"] == 0
            values = np.where(is_body, make_values(index, mesh.points - mesh.centroid), np.nan)
            write_vtp(path, mesh, **arrays, body=is_body.astype(np.int32), **{name: values})
    edit_summary(directory, lambda summary: summary.update(maps=[name]))


@pytest.fixture
def directory(demo, tmp_path):
    return copy_build(demo, tmp_path)


@pytest.fixture(scope="module")
def retested(demo, tmp_path_factory):
    """The demo with a map and a flagged subject, tested against a table that holds names and markup."""
    directory = copy_build(demo, tmp_path_factory.mktemp("retested"))
    add_map(directory, "LAT/ms", lambda index, points: index)
    warning = make_warning("anatomy.example", "It may be upside down.").to_dict()
    edit_summary(directory, lambda summary: summary["subjects"][3].update(diagnostics=[warning]))
    (directory / "aligned.csv").unlink()
    table_path = directory.parent / "Ward 7 of Dr Roe.csv"
    TABLE.to_csv(table_path, index=False)
    lashape.stats(directory, subjects=table_path, test=["arm"], reference_levels=["=sham"])
    return directory


def test_effects_match_statsmodels_for_measurements_and_segments(retested):
    tests = pd.read_csv(retested / "tests.csv", index_col="outcome")
    design = np.column_stack([np.arange(6) % 2, TABLE.age, np.ones(6)])
    volumes = pd.read_csv(retested / "scores.csv").volume_ml
    posterior_areas = pd.read_csv(retested / "segments.csv").query("name == 'posterior'").area_cm2
    for outcome, values in {"volume_ml": volumes, "posterior_area_cm2": posterior_areas}.items():
        assert tests.effect[outcome] == pytest.approx(sm.OLS(values, design).fit().params.iloc[0], rel=1e-3)
    assert tests.loc["volume_ml", ["variable", "adjusted_for", "patients"]].tolist() == ["arm", "age", 6]
    assert tests.group_sizes["volume_ml"] == "'=sham: 3; <b>$x^$: 3"
    assert {"shape", "wall", "mode_1", "ridge_width_mm", "LAT/ms"} < set(tests.index)
    assert tests.family["septal_LAT/ms_mean"] == "segments"
    assert [row["title"] for row in Build(retested).summary["comparisons"]] == ["arm: <b>$x^$ minus =sham"]


def test_no_unused_column_and_no_path_reaches_the_results(retested):
    for name, content in read_visible_files(retested).items():
        for private_text in ("Jane Doe", "1950-01", "Dr Roe", str(retested.parent)):
            assert private_text.encode() not in content, name
    parameters = {diagnostic.code: diagnostic.parameters for diagnostic in Build(retested).diagnostics}
    assert parameters["table.columns_not_read"] == {"columns": ["name", "dob"]}
    assert "synthetic_04" in parameters["statistics.flagged_subjects_included"]["ids"]


def test_report_is_self_contained_and_escapes_labels(retested):
    report, sheet = ((retested / name).read_text("utf-8") for name in ("report.html", "quality.html"))
    assert "<b>" not in report
    assert set(re.findall(r'src="(.{5})', report)) == {"data:"}
    thumbnails = re.findall(r'src="([^"]+)"', sheet)
    assert sorted(thumbnails) == [f"quality/{subject_id}.svg" for subject_id in IDS]
    flagged_ids = Build(retested).record.flagged_ids
    assert set(thumbnails[: len(flagged_ids)]) == {f"quality/{subject_id}.svg" for subject_id in flagged_ids}
    for text in ("It may be upside down.", "on arm, adjusted for age", "Posterior area (cm²)"):
        assert text in report


def test_comparison_map_shows_the_effect_and_outlines_only_what_is_significant(demo, tmp_path):
    mean = demo.atrial_model.mean.wall
    effect = mean.points[:, 0] - mean.centroid[0]
    arrays = {"effect_mm_1": effect, "p_1": np.ones(len(effect)), "effect_mm_2": effect, "p_2": 1.0 * (effect < 10)}
    comparisons = [{"number": number, "title": "group"} for number in (1, 2)]
    black_pixel_counts = []
    for figure in draw_comparison_maps(rasterize_paired_views(mean), arrays, comparisons):
        (tmp_path / figure.file_name).write_bytes(figure.content)
        with Image.open(tmp_path / figure.file_name) as image:
            pixels = np.asarray(image)[80:, : image.width * 7 // 8, :3]
        assert (np.ptp(pixels, axis=2) > 30).mean() > 0.15
        black_pixel_counts.append((pixels.max(2) < 10).sum())
    assert black_pixel_counts[0] == 0
    assert black_pixel_counts[1] > 1000


def test_map_summary_is_nan_where_no_subject_was_measured(retested):
    arrays = read_mesh_with_arrays(retested / "cohort_maps.vtp")[1]
    is_body = Build(retested).model.arrays["regions"] == 0
    assert arrays["LAT/ms_mean"][is_body] == pytest.approx(2.5)
    assert arrays["LAT/ms_sd"][is_body] == pytest.approx(3.5**0.5)
    assert np.isnan(arrays["LAT/ms_mean"][~is_body]).all()


def test_aligned_coordinates_give_the_scores(demo):
    shapes = np.loadtxt(demo.folder / "aligned.csv", delimiter=",", skiprows=1, converters={0: len})[:, 1:]
    scores = [demo.model.project(shape.reshape(-1, 3))[0] for shape in shapes]
    assert scores == pytest.approx(pd.read_csv(demo.folder / "scores.csv").mode_1.tolist(), abs=1e-3)


def test_rerun_repeats_the_tests_and_removes_the_outdated_report(directory):
    expected = pd.read_csv(directory / "tests.csv")
    (directory / "figures" / "mine.png").write_text("a user's own")
    diagnostics = Build(directory).diagnostics
    result = lashape.stats(directory, report=False)
    for column in ("effect", "p"):
        np.testing.assert_allclose(result.to_frame()[column], expected[column], atol=0.01)
    assert Build(directory).diagnostics == diagnostics
    assert not (directory / "report.html").exists()
    assert [path.name for path in (directory / "figures").iterdir()] == ["mine.png"]


def test_recorded_table_is_read_again_and_saved_columns_replace_a_lost_one(directory):
    table_path = directory / "study" / "subjects.csv"
    TABLE.to_csv(table_path, index=False)
    assert lashape.stats(directory, test=["age"], report=False).findings[0].variable == "age"
    table_path.unlink()
    assert "statistics.saved_columns_used" in get_codes(lashape.stats(directory, report=False).diagnostics)
    with raises_diagnostic("statistics.column_not_saved"):
        lashape.stats(directory, test=["arm"], report=False)


def test_shuffled_data_frame_and_exclusion_give_the_effect_of_the_remaining_subjects(directory):
    volumes = pd.read_csv(directory / "scores.csv").volume_ml
    options = {"test": ["arm"], "adjust": [], "reference_levels": ["=sham"], "report": False}
    result = lashape.stats(directory, subjects=TABLE[::-1], exclude=["SYNTHETIC_02"], **options)
    finding = result.finding("arm", "volume_ml")
    assert finding.effect == pytest.approx(volumes[[3, 5]].mean() - volumes[[0, 2, 4]].mean(), abs=1e-3)
    assert (finding.patients, finding.missing) == (5, 1)
    assert SavedStatistics.of(Build(directory)).covariates.excluded == ("synthetic_02",)
    assert lashape.stats(directory, report=False).finding("arm", "volume_ml").patients == 6
    with raises_diagnostic("study.unknown_subject"):
        lashape.stats(directory, exclude=["nobody"], report=False)


def test_size_and_measurements_can_be_tested_and_adjusted_for(directory):
    scores = pd.read_csv(directory / "scores.csv")
    size = np.cbrt(1000 * scores.volume_ml)
    result = lashape.stats(directory, test=["sphericity_percent"], adjust=["size"], report=False)
    reference = sm.OLS(scores.area_cm2, np.column_stack([scores.sphericity_percent, size, np.ones(6)])).fit()
    assert result.finding("sphericity_percent", "area_cm2").effect == pytest.approx(reference.params.iloc[0], rel=0.01)
    assert {"volume_ml", "sphericity_percent"}.isdisjoint(result.to_frame().outcome)
    result = lashape.stats(directory, test=["group"], adjust=["volume_ml"], report=False)
    assert "statistics.volume_adjustment" in get_codes(result.diagnostics)


def test_another_threshold_is_applied_without_a_rebuild(directory):
    with raises_diagnostic("statistics.no_scar_map"):
        lashape.stats(directory, voltage_threshold=1, report=False)
    add_map(directory, "bipolar", lambda index, points: np.where(points[:, 2] < 3 * index, 0.8, 2))
    result = lashape.stats(directory, voltage_threshold=1, report=False)
    name = "low_voltage_burden_below_1_mV_percent"
    burdens = pd.read_csv(directory / "remeasured.csv")[name]
    surface, arrays = read_mesh_with_arrays(directory / "surfaces" / "synthetic_03.vtp")
    weights = surface.point_areas * arrays["body"]
    assert burdens[2] == pytest.approx(100 * np.average(arrays["bipolar"] < 1, weights=weights))
    assert result.finding("group", name).patients == 6
    assert result.finding("group", "inferior_bipolar_burden_percent").patients == 6
    lashape.stats(directory, report=False)
    assert not (directory / "remeasured.csv").exists()


def test_linking_repeat_scans_updates_curves_flags_and_agreement(directory):
    suspicion = make_warning("screening.suspected_repeat_scan", "Suspected repeat scan.").to_dict()
    edit_summary(directory, lambda summary: summary["subjects"][0].update(diagnostics=[suspicion]))
    before = Build(directory).record.quality
    patients = ["a", "b", "c"] * 2
    result = lashape.stats(directory, subjects={"id": IDS, "patient": patients})
    build = Build(directory)
    expected = compute_quality_curves(build.cohort().shapes, patients)["generalisation"]
    assert build.record.quality["anatomical"]["generalisation"] == pytest.approx(expected, abs=0.01)
    for method, curves in build.record.quality.items():
        assert curves["generalisation"][-1] > before[method]["generalisation"][-1]
    assert "screening.suspected_repeat_scan" not in (directory / "errors.csv").read_text("utf-8")
    errors = pd.read_csv(directory / "errors.csv", index_col="id")
    assert errors.flag.dropna().index.tolist() == build.record.flagged_ids
    volumes = pd.read_csv(directory / "scores.csv").volume_ml
    agreement = pd.read_csv(directory / "agreement.csv", index_col="measurement")
    assert agreement.bias["volume_ml"] == pytest.approx(volumes[3:].mean() - volumes[:3].mean(), abs=1e-3)
    assert result.to_agreement_frame().icc["mode_1"] == pytest.approx(agreement.icc["mode_1"], abs=1e-5)
    assert (directory / "figures" / "bland_altman.svg").is_file()


def test_rejected_or_cancelled_run_changes_nothing(directory):
    def cancel(stage, done, total):
        if stage == "Saving":
            raise Cancelled

    expected = read_visible_files(directory)
    with raises_diagnostic("statistics.no_group_column"):
        lashape.stats(directory, subjects=TABLE)
    with raises_diagnostic("statistics.nothing_testable"):
        lashape.stats(directory, subjects=TABLE.assign(site=TABLE.arm), test=["arm"], adjust=["site"])
    with pytest.raises(Cancelled):
        lashape.stats(directory, subjects=TABLE, test=["age"], report=False, progress=cancel)
    assert read_visible_files(directory) == expected
