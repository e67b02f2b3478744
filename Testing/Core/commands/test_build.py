import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import SimpleITK as sitk
from benchmarks.cohorts import read_csv_rows
from benchmarks.harness import compute_dice
from scipy.spatial.transform import Rotation

import lashape
from lashape import InputError
from lashape.anatomy.parts import VEINS
from lashape.cli.main import main
from lashape.geometry.closest_points import SurfaceLocator
from lashape.io.meshes import read_mesh, read_mesh_with_arrays, write_vtp
from support.assertions import get_codes, raises_diagnostic
from support.shapes import make_ellipsoid, make_mask, make_synthetic_atrium


def transform_mesh_file(path, transform):
    mesh = read_mesh(path)
    write_vtp(path, mesh.with_points(transform(mesh.points)))


def test_the_demo_writes_everything_and_says_that_it_is_synthetic(demo):
    rows = read_csv_rows(demo.folder / "errors.csv")
    assert len(rows) == 6
    for row in rows:
        mesh, arrays = read_mesh_with_arrays(demo.folder / "registered" / f"{row['id']}.vtp")
        assert np.array_equal(mesh.triangles, demo.model.triangles)
        assert np.allclose(
            arrays["error_mm"],
            SurfaceLocator(read_mesh(demo.folder / "surfaces" / f"{row['id']}.vtp"))(mesh.points).distances,
            atol=1e-6,
        )
        assert float(row["surface_mean_mm"]) < 0.2
        assert float(row["ostium_mm"]) < 4
    scores = read_csv_rows(demo.folder / "scores.csv")
    assert np.std([float(row["mode_1"]) for row in scores], ddof=1) == pytest.approx(1, abs=1e-3)
    assert float(scores[0]["volume_ml"]) > 30
    html = (demo.folder / "report.html").read_text("utf-8")
    assert "synthetic" in str(demo)
    assert "subjects are synthetic" in html
    assert html.count("<img") >= 6
    assert not re.search(r"""(src|href)=["']?(https?:)?//""", html)


def test_the_demo_compares_its_groups_and_both_methods(demo):
    mean, effect, _ = demo.comparison(1)
    assert demo.summary["comparisons"][0]["title"] == "group: dilated minus control"
    assert np.average(effect, weights=mean.point_areas) > 1
    quality = demo.summary["quality"]
    assert len(quality["cpd"]["generalisation"]) == 5
    assert quality["anatomical"]["ostium_mm"] < quality["cpd"]["ostium_mm"]


def test_no_name_or_path_is_in_the_model_and_no_path_in_the_reports(demo):
    with np.load(demo.folder / "model.npz") as archive:
        # numpy stores text as UTF-32, so a search of the file's bytes would find none of it.
        texts = [str(array.tolist()) for array in archive.values() if array.dtype.kind in "SU"]
    assert any("anatomical" in text for text in texts)
    assert not any(identifier in text for text in texts for identifier in ("synthetic_0", demo.folder.name))
    assert b"synthetic_0" not in (demo.folder / "model.npz").read_bytes()
    assert "synthetic_0" not in str(demo.model.info)
    for name in ("report.html", "build.json", "errors.csv"):
        assert demo.folder.name not in (demo.folder / name).read_text("utf-8")


def test_plain_cpd_keeps_the_reference_and_sizes_and_user_text_is_escaped(study, tmp_path):
    for old, new in (("synthetic_01", "=1+1"), ("synthetic_02", "<b>x $y^$")):
        for extension in (".vtp", ".mrk.json"):
            (study / f"{old}{extension}").rename(study / f"{new}{extension}")
    assert (
        main(["build", str(study), "--method", "cpd", "--reference", "synthetic_03", "-o", str(tmp_path / "out")]) == 0
    )
    build = lashape.Build(tmp_path / "out")
    meshes = {row["id"]: build.registered(row["id"])[0] for row in build.subjects}
    assert np.array_equal(
        meshes["synthetic_03"].points, read_mesh(tmp_path / "out" / "surfaces" / "synthetic_03.vtp").points
    )
    assert np.allclose(
        build.model.mean,
        np.mean(
            [
                mesh.points - read_mesh(tmp_path / "out" / "surfaces" / f"{name}.vtp").centroid
                for name, mesh in meshes.items()
            ],
            axis=0,
        ),
    )
    assert build.get_column("surface_mean_mm").max() < 1.2
    assert build.get_column("ostium_mm").mean() < build.get_column("ostium_before_mm").mean()
    html = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "&lt;b&gt;x" in html
    assert "<b>" not in html
    assert all(
        "'=1+1" in [row["id"] for row in read_csv_rows(tmp_path / "out" / name)]
        for name in ("errors.csv", "scores.csv")
    )


def test_guiding_ostia_never_score_and_neither_do_proposals(study, tmp_path):
    (study / "synthetic_01.mrk.json").unlink()
    lashape.landmarks(study / "synthetic_01.vtp", study / "synthetic_01.mrk.json")
    build = lashape.build(study, tmp_path / "out", report=False)
    rows = read_csv_rows(tmp_path / "out" / "errors.csv")
    assert not any(row[f"{name}_mm"] for row in rows for name in (*VEINS, "ostium"))
    assert "cannot score" in str(build)
    assert [bool(row["RSPV_guided_residual_mm"]) for row in rows] == [False, True, True, True]
    assert not (tmp_path / "out" / "report.html").exists()
    assert "guided (" in lashape.report(tmp_path / "out").read_text("utf-8")


def test_the_model_is_nearly_invariant_to_pose_subject_order_and_reference(demo, tmp_path):
    for index in range(6):
        mesh = read_mesh(demo.folder / "study" / f"synthetic_0{index + 1}.vtp")
        write_vtp(
            tmp_path / "study" / f"{9 - index}.vtp",
            mesh.with_points(Rotation.random(random_state=index).apply(mesh.points) + 100 * index),
        )
    other = next(str(10 - int(row["id"][-1])) for row in demo.subjects[::-1] if row["id"] != demo.summary["reference"])
    build = lashape.build(tmp_path / "study", tmp_path / "out", reference=other, report=False)
    assert build.model.variances[:2] == pytest.approx(demo.model.variances[:2], rel=0.08)
    assert build.model.total_variance == pytest.approx(demo.model.total_variance, rel=0.05)
    assert "build.extents_withheld" in get_codes(build.diagnostics)


def test_size_is_removed_when_asked(study, tmp_path):
    for index, scale in ((2, 1.2), (3, 0.85), (4, 1.1)):
        shutil.copy(study / "synthetic_01.vtp", study / f"synthetic_0{index}.vtp")
        transform_mesh_file(study / f"synthetic_0{index}.vtp", lambda points, scale=scale: points * scale)
        (study / f"synthetic_0{index}.mrk.json").unlink()
    kept, removed = (
        lashape.build(study, tmp_path / "out", method="cpd", remove_size=remove, report=False).model
        for remove in (False, True)
    )
    assert removed.total_variance < 0.02 * kept.total_variance


def test_every_bad_subject_is_listed_at_once(study, tmp_path):
    transform_mesh_file(study / "synthetic_01.vtp", lambda points: points / 1000)
    transform_mesh_file(study / "synthetic_02.vtp", lambda points: points * (-1, 1, 1))
    transform_mesh_file(study / "synthetic_03.vtp", lambda points: points * (-1, -1, 1))
    write_vtp(study / "ball.vtp", make_ellipsoid(30))
    with pytest.raises(InputError, match=r"(?s)4 of 5.*ball.*trust_shapes.*01.*metres.*02.*mirrored.*03.*patient axes"):
        lashape.build(study, tmp_path / "out", method="cpd")
    assert not (tmp_path / "out" / "model.npz").exists()


def test_a_badly_registered_subject_is_flagged_and_comes_first(study, tmp_path):
    mesh = read_mesh(study / "synthetic_04.vtp")
    write_vtp(
        study / "spiky.vtp",
        mesh.with_points(mesh.points + 9 * mesh.normals * np.maximum(np.sin(mesh.points / 4).prod(1), 0)[:, None]),
    )
    with ThreadPoolExecutor(2) as threads:
        build = lashape.build(
            study,
            tmp_path / "out",
            method="cpd",
            lambda_=1e6,
            reference="synthetic_01",
            trust_shapes=True,
            executor=threads,
        )
    assert build.subjects[0]["flag"]
    assert not build.subjects[-1]["flag"]
    assert "need a check" in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.parametrize("settings", [None, {"method": "cpd"}, {"method": "cpd", "remove_size": True, "trim": 6}])
def test_a_fit_gives_a_training_subject_the_scores_of_its_build(demo, study, tmp_path, settings):
    build = lashape.build(study, tmp_path / "out", report=False, **settings) if settings else demo
    rows = {row["id"]: row for row in read_csv_rows(build.folder / "scores.csv")}
    for subject in ("synthetic_01", "synthetic_02"):
        measurements = lashape.fit(study / f"{subject}.vtp", model=build.folder).measurements
        assert {"volume_ml", "mode_1"} <= {row["measurement"] for row in measurements}
        for row in measurements:
            assert row["value"] == pytest.approx(float(rows[subject][row["measurement"]]), abs=2e-3)
    wall = lashape.plan(read_mesh(study / "synthetic_01.vtp"), model=build.folder).atrium.wall
    assert np.array_equal(wall.points, build.read_surface("synthetic_01").points)
    assert np.allclose(build.cohort().scores[:, 0], [float(row["mode_1"]) for row in rows.values()], atol=2e-3)


def test_one_subject_can_be_reflected_while_the_others_are_not(study, tmp_path):
    transform_mesh_file(study / "synthetic_02.vtp", lambda points: points * (-1, 1, 1))
    (study / "synthetic_02.mrk.json").unlink()
    build = lashape.build(study, tmp_path / "out", method="cpd", reflect=["SYNTHETIC_02"], report=False)
    assert [row["id"] for row in build.subjects if "anatomy.reflected" in row["codes"]] == ["synthetic_02"]
    assert build.get_column("surface_mean_mm").max() < 1.2
    with raises_diagnostic("study.unknown_subject", unknown_ids=["nobody"]):
        lashape.build(study, tmp_path / "out", trust=["nobody"])


def test_a_corrected_mask_is_used_untouched_and_the_scan_is_not_segmented(demo, study, tmp_path):
    mask = make_mask(make_synthetic_atrium(7)[1])
    (study / "corrected").mkdir()
    sitk.WriteImage(mask, study / "corrected" / "a.nrrd")
    shutil.copy(demo.folder / "scan" / "synthetic.nrrd", study / "a.nrrd")
    sitk.WriteImage(mask, study / "b.nrrd")  # Copied over its scan.
    (study / "seeds.csv").write_text("id,seed_x,seed_y,seed_z\na,0,0,0\nb,0,0,0\n")
    others = ["synthetic_02", "synthetic_03", "synthetic_04"]
    build = lashape.build(study, tmp_path / "out", method="cpd", report=False, exclude=others)
    expected = lashape.read_atrium(mask, trim=False).wall.points
    assert np.allclose(build.read_surface("a").points, expected)
    assert np.allclose(build.read_surface("b").points, expected)
    assert not (build.folder / "segmented").exists()


def test_real_images_and_seeds_give_the_experts_masks_and_the_labelled_ostia(real_images, data, tmp_path):
    ostia = data / "ssfp" / "ostia"
    assert main(["build", str(real_images), "--landmarks", str(ostia), "--blind", "-o", str(tmp_path)]) == 0
    build = lashape.Build(tmp_path)
    assert len(build.model.variances) == 2
    assert build.get_column("ostium_mm").mean() < 3.5
    for row in build.subjects:
        assert max(row[f"{vein}_mm"] or 0 for vein in VEINS) < 8
        masks = (directory / f"{row['id']}.nrrd" for directory in (tmp_path / "segmented", data / "ssfp" / "masks"))
        assert compute_dice(*map(sitk.ReadImage, masks)) > 0.9


def test_the_console_the_table_and_the_report_flag_the_same_subjects(study, tmp_path):
    shutil.copy(study / "synthetic_01.vtp", study / "repeat.vtp")
    build = lashape.build(study, tmp_path / "out", method="cpd", reference="synthetic_02")
    rows = {row["id"]: row for row in read_csv_rows(build.folder / "errors.csv")}
    flagged_ids = {subject_id for subject_id, row in rows.items() if row["flag"]}
    assert "screening.suspected_repeat_scan" in rows["repeat"]["codes"].split()
    assert set(re.findall(r"(?m)^Check (\w+):", str(build))) == flagged_ids
    assert f"{len(flagged_ids)} of the subjects need a check" in (build.folder / "report.html").read_text("utf-8")
    assert (rows["synthetic_02"]["role"], rows["synthetic_02"]["surface_mean_mm"]) == ("reference", "")
