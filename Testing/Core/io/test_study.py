import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from lashape.io.study import find_ostia_file, is_study_directory, read_study, require_subjects
from lashape.io.subject_ids import make_valid_subject_id
from lashape.storage.manifest import Manifest, get_manifest_path
from support.assertions import raises_diagnostic
from support.dicom_series import write_dicom_series

SCAN = np.random.default_rng(0).integers(0, 900, (9, 12, 12), "i2")


def create_empty_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(exist_ok=True, parents=True)
        (directory / name).touch()


def get_ids(study):
    return [subject.id for subject in study.subjects]


def get_skipped_names(study):
    return {diagnostic.code: diagnostic.parameters["names"] for diagnostic in study.diagnostics}


def test_unrelated_files_are_skipped_and_duplicate_ids_are_errors(tmp_path):
    create_empty_files(tmp_path, "a.b (1).STL", "a.b (1).fcsv", "c.nhdr", "c.raw", "d.vtp", "D.nii.gz", "e.off")
    create_empty_files(tmp_path, ".DS_Store", "._x.stl", "Thumbs.db")
    study = read_study(tmp_path)
    assert [
        (subject.id.lower(), bool(subject.ostia), subject.error and subject.error.code) for subject in study.subjects
    ] == [
        ("a.b (1)", True, None),
        ("c", False, None),
        ("d", False, "study.duplicate_id"),
    ]
    assert get_skipped_names(study) == {"study.skipped_files": ["e.off"]}
    with raises_diagnostic("study.too_few_subjects", subject_count=2):
        require_subjects(read_study(tmp_path, exclude=["c"]), 3)
    with raises_diagnostic("study.unknown_excluded_ids", ids=["z"]):
        read_study(tmp_path, exclude=["z"])


@given(st.text(max_size=20))
def test_any_name_becomes_a_valid_file_name(name):
    subject_id = make_valid_subject_id(name)
    assert make_valid_subject_id(subject_id) == subject_id
    assert set(subject_id).isdisjoint("/\\")
    assert not subject_id.startswith(".")


def test_dicom_directories_archives_and_structure_directories_are_subjects(tmp_path):
    paths = write_dicom_series(tmp_path / "p1" / "DICOM" / "0001", SCAN)
    shutil.copy(paths[0], tmp_path / "slice.dcm")
    shutil.make_archive(tmp_path / "p2", "zip", tmp_path / "p1")
    create_empty_files(tmp_path, "p3/heart_atrium_left.nii.gz", "p4/segmentations/heart_atrium_left.nii.gz")
    create_empty_files(tmp_path, "p5/mask.nrrd", "p6.mrk.json")
    shutil.make_archive(tmp_path / "backup", "zip", tmp_path / "p5")
    study = read_study(tmp_path)
    assert get_ids(study) == ["p1", "p2", "p3", "p4"]
    assert get_skipped_names(study) == {
        "study.skipped_files": ["backup.zip", "slice.dcm"],
        "study.skipped_directories": ["p5"],
        "study.unmatched_points": ["p6.mrk.json"],
    }
    with raises_diagnostic("study.single_subject"):
        read_study(tmp_path / "p3")


def test_study_is_distinguished_from_the_directory_of_one_patient(tmp_path):
    write_dicom_series(tmp_path / "study" / "p1" / "scout", SCAN[:2])
    write_dicom_series(tmp_path / "study" / "p1" / "cta", SCAN, SeriesNumber=2)
    write_dicom_series(tmp_path / "study" / "p2", SCAN, PatientID="H4712")
    create_empty_files(
        tmp_path, "masks/left_atrium.nrrd", "structures/p3/heart_atrium_left.nii.gz", "nnunet/labelsTr/a.nii.gz"
    )
    for name in ("study", "masks", "structures", "nnunet"):
        assert is_study_directory(tmp_path / name), name
    for name in ("study/p1", "study/p2", "structures/p3", "masks/left_atrium.nrrd"):
        assert not is_study_directory(tmp_path / name), name


@pytest.mark.parametrize("suffix", ["_0000", ""])
def test_nnunet_images_are_paired_with_their_labels(tmp_path, suffix):
    ids = ["case_0000", "case_0001"]
    create_empty_files(tmp_path, *(f"labelsTr/{subject_id}.nii.gz" for subject_id in ids), "dataset.json")
    create_empty_files(tmp_path, *(f"imagesTr/{subject_id}{suffix}.nii.gz" for subject_id in ids))
    create_empty_files(tmp_path, f"imagesTs/new{suffix}.nii.gz", "case_0001.mrk.json")
    if suffix:
        create_empty_files(tmp_path, "imagesTr/case_0000_0001.nii.gz")
    study = read_study(tmp_path)
    assert get_ids(study) == [*ids, "new"]
    assert study.diagnostics == []
    _, labelled, unlabelled = study.subjects
    assert labelled.path == tmp_path / "labelsTr" / "case_0001.nii.gz"
    assert labelled.scan_path == tmp_path / "imagesTr" / f"case_0001{suffix}.nii.gz"
    assert labelled.ostia == tmp_path / "case_0001.mrk.json"
    assert (unlabelled.path.parent.name, unlabelled.scan_path) == ("imagesTs", None)
    assert get_ids(read_study(tmp_path / "imagesTr")) == ids


def test_subjects_table_is_found_in_any_spreadsheet_format(tmp_path):
    create_empty_files(tmp_path, "a.nrrd", "Subjects.XLSX")
    assert read_study(tmp_path).table_path.name == "Subjects.XLSX"
    assert read_study(tmp_path).diagnostics == []
    create_empty_files(tmp_path, "subjects.csv")
    assert read_study(tmp_path).table_path.name == "subjects.csv"
    assert get_skipped_names(read_study(tmp_path)) == {"study.skipped_tables": ["Subjects.XLSX"]}


def test_unmatched_seeds_are_reported(tmp_path):
    create_empty_files(tmp_path, "study/a.nrrd", "study/b.nrrd")
    seeds_path = tmp_path / "seeds.csv"
    seeds_path.write_text("id,x,y,z\na,1,2,3\nb,4,5,6\nbb,7,8,9\n")
    study = read_study(tmp_path / "study", exclude=["b"], seeds=seeds_path)
    assert [subject.seed for subject in study.subjects] == [(1, 2, 3)]
    assert [diagnostic.parameters["rows"] for diagnostic in study.diagnostics] == [["bb (line 4)"]]
    seeds_path.write_text("id,x,y,z\nc,1,2,3\n")
    with raises_diagnostic("study.no_matching_seeds"):
        read_study(tmp_path / "study", seeds=seeds_path)


def test_generated_results_are_not_subjects(tmp_path):
    create_empty_files(tmp_path, "wall.vtp", "registered.vtp", "mean.stl", "results/build.json", "results/mean.vtp")
    assert get_ids(read_study(tmp_path)) == ["mean", "registered", "wall"]
    create_empty_files(tmp_path, "plan.json", "roof.mrk.json", "measurements.csv", "report.html")
    Manifest({"mean.stl": ""}).save(get_manifest_path(tmp_path, "export"))
    study = read_study(tmp_path)
    assert study.subjects == []
    assert study.diagnostics == []


def test_correction_is_found_in_its_directory_or_beside_its_scan(tmp_path):
    create_empty_files(tmp_path, "a.nrrd", "c.nrrd", "corrected/A.seg.nrrd")
    sitk.WriteImage(sitk.GetImageFromArray(SCAN), tmp_path / "b.nrrd")
    sitk.WriteImage(sitk.GetImageFromArray((SCAN > 400).astype("u1")), tmp_path / "b.nii.gz")
    assert [
        (subject.path.name, subject.correction_path, subject.error) for subject in read_study(tmp_path).subjects
    ] == [
        ("a.nrrd", tmp_path / "corrected" / "A.seg.nrrd", None),
        ("b.nrrd", tmp_path / "b.nii.gz", None),
        ("c.nrrd", None, None),
    ]
    create_empty_files(tmp_path, "corrected/b.nrrd")
    assert read_study(tmp_path).subjects[1].error.code == "study.duplicate_id"
    create_empty_files(tmp_path, "corrected/c_fixed.nrrd")
    with raises_diagnostic("study.unmatched_corrections", filenames=["c_fixed.nrrd"]):
        read_study(tmp_path)


def test_ostia_beside_a_shape_are_found_as_in_a_study(tmp_path):
    create_empty_files(tmp_path, "a.vtp", "A.CSV", "a.seed.mrk.json", "b.stl", "b.xlsx", "points.csv")
    assert find_ostia_file(tmp_path / "a.vtp") == read_study(tmp_path).subjects[0].ostia == tmp_path / "A.CSV"
    assert find_ostia_file(tmp_path / "b.stl") is None
    assert find_ostia_file(tmp_path / "points.csv") is None
    create_empty_files(tmp_path, "a.fcsv")
    with raises_diagnostic("study.duplicate_id"):
        find_ostia_file(tmp_path / "a.vtp")
