"""Image files as converters write them. Most hold a ramp, so the expected value of every voxel is known."""

import gzip
import locale
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter

import lashape
from lashape.geometry.image_grid import get_image_grid, set_image_grid
from lashape.io import itk_paths
from lashape.io.file_types import describe_file
from lashape.io.images import read_image, write_mask
from lashape.io.meshes import read_mesh, write_vtp
from lashape.io.shapes import read_shape
from support.assertions import raises_diagnostic
from support.dicom_series import RAMP_AXES, RAMP_ORIGIN, compute_ramp_error, make_ramp
from support.shapes import make_ellipsoid, make_mask, make_synthetic_atrium

MASK_VOXELS = (make_ramp() > 1000).astype("u1")


def make_image(voxels):
    image = sitk.GetImageFromArray(voxels)
    set_image_grid(image, RAMP_ORIGIN, RAMP_AXES)
    return image


def write_nifti(path, sform_axes, qform_code, sform_origin=RAMP_ORIGIN):
    """Write the ramp on the sform's grid, in a file whose qform is the default grid."""
    sitk.WriteImage(make_image(make_ramp(sform_axes, sform_origin).astype("f4")), path)
    content = bytearray(path.read_bytes())
    struct.pack_into("<2h", content, 252, qform_code, 2)
    struct.pack_into("<12f", content, 280, *(np.c_[sform_axes, sform_origin] * [[-1], [-1], [1]]).ravel())
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(("shear", "qform_code"), [(0.0004, 0), (0.0004, 1), (0.4, 0), (0.4, 1)])
def test_sheared_sform_is_applied(tmp_path, shear, qform_code):
    axes = RAMP_AXES.copy()
    axes[1, 2] = shear
    assert compute_ramp_error(read_image(write_nifti(tmp_path / "a.nii", axes, qform_code))) < 0.02


def test_sform_voxel_size_is_applied(tmp_path):
    assert compute_ramp_error(read_image(write_nifti(tmp_path / "a.nii", 1.5 * RAMP_AXES, 0))) < 0.01


@pytest.mark.parametrize(
    ("axes", "origin", "is_mirrored"),
    [(RAMP_AXES * [-1, 1, 1], RAMP_ORIGIN, True), (RAMP_AXES, RAMP_ORIGIN + 10, False)],
)
def test_conflicting_qform_and_sform_require_a_selection(tmp_path, axes, origin, is_mirrored):
    path = write_nifti(tmp_path / "a.nii", axes, 1, origin)
    with raises_diagnostic("image.ambiguous_grid", is_mirrored=is_mirrored):
        read_image(path)
    assert compute_ramp_error(read_image(path, "sform")) < 0.01
    assert all(map(np.allclose, get_image_grid(read_image(path, "qform")), (RAMP_ORIGIN, RAMP_AXES)))


def test_commands_accept_the_grid_selection(tmp_path):
    expected, occupancy = make_synthetic_atrium()
    sitk.WriteImage(make_mask(occupancy), path := tmp_path / "a.nii")
    content = bytearray(path.read_bytes())
    struct.pack_into("<f", content, 292, 500)  # The x coordinate of the sform's origin.
    path.write_bytes(content)
    with raises_diagnostic("image.ambiguous_grid"):
        lashape.read_atrium(path)
    positions = [
        lashape.read_atrium(path, series="qform").openings["RSPV"].centre,
        lashape.landmarks(path, series="qform").found["a"].marks["RSPV"].position,
        lashape.landmarks(tmp_path, series="qform", jobs=1).found["a"].marks["RSPV"].position,
    ]
    assert np.abs(positions - expected.openings["RSPV"].centre).max() < 3


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
@pytest.mark.parametrize("is_vector", [False, True])
def test_cine_is_rejected_before_loading(tmp_path, monkeypatch, name, is_vector):
    sitk.WriteImage(sitk.GetImageFromArray(np.ones((5, 6, 7, 8), "i2"), isVector=is_vector), tmp_path / name)
    monkeypatch.delattr(sitk.ImageFileReader, "Execute")
    is_stored_as_4d = not is_vector or name == "a.nii.gz"
    with raises_diagnostic("image.not_3d" if is_stored_as_4d else "image.not_scalar"):
        read_image(tmp_path / name)


def test_non_ascii_paths_are_copied_where_simpleitk_rejects_them(tmp_path, monkeypatch):
    directory = tmp_path / "Müller 心"
    directory.mkdir()
    for name in ("é.nhdr", "é.mhd"):
        sitk.WriteImage(make_image(MASK_VOXELS), directory / name)
    opened_paths = []
    set_filename, write_image = sitk.ImageFileReader.SetFileName, sitk.WriteImage

    def record_read(reader, path):
        opened_paths.append(path)
        set_filename(reader, path)

    def record_write(image, path, **options):
        opened_paths.append(path)
        write_image(image, path, **options)

    monkeypatch.setattr(itk_paths, "ASCII_ONLY", True)
    monkeypatch.setattr(sitk.ImageFileReader, "SetFileName", record_read)
    monkeypatch.setattr(sitk, "WriteImage", record_write)
    write_mask(directory / "é.nii.gz", make_image(MASK_VOXELS))
    for name in ("é.nhdr", "é.mhd", "é.nii.gz"):
        assert np.array_equal(sitk.GetArrayFromImage(read_image(directory / name)), MASK_VOXELS)
    assert len(opened_paths) == 5
    assert all(map(str.isascii, opened_paths))


def test_written_mask_has_no_patient_metadata(tmp_path):
    mask = make_image(MASK_VOXELS)
    mask.SetMetaData("patient", "Jane Doe")
    write_mask(tmp_path / "a.nrrd", mask)
    assert b"Doe" not in (tmp_path / "a.nrrd").read_bytes()
    assert mask.HasMetaDataKey("patient")


def test_failed_write_names_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sitk, "WriteImage", lambda image, path, **options: Path(path).write_bytes(b"NRRD"))
    with pytest.raises(OSError, match="a.nrrd"):
        write_mask(tmp_path / "a.nrrd", make_image(MASK_VOXELS))
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def restore_locale():
    original_locale = locale.setlocale(locale.LC_ALL)
    yield
    locale.setlocale(locale.LC_ALL, original_locale)


def test_readers_and_writers_preserve_the_locale(tmp_path, restore_locale):
    sitk.WriteImage(make_image(MASK_VOXELS), tmp_path / "image.vtk")
    writer = vtkPolyDataWriter()
    writer.SetInputData(make_ellipsoid(30, 100).to_vtk())
    writer.SetFileName(str(tmp_path / "mesh.vtk"))
    writer.Write()
    expected_locale = locale.setlocale(locale.LC_ALL, "C.UTF-8")
    operations = [
        lambda: read_image(tmp_path / "image.vtk"),
        lambda: write_vtp(tmp_path / "mesh.vtp", read_mesh(tmp_path / "mesh.vtk")),
        lambda: read_mesh(tmp_path / "mesh.vtp"),
        *(
            lambda name=name: write_mask(tmp_path / name, make_image(MASK_VOXELS))
            for name in ("a.nrrd", "a.mha", "a.nii")
        ),
    ]
    for operation in operations:
        operation()
        assert locale.setlocale(locale.LC_ALL) == expected_locale


@pytest.mark.parametrize(
    ("name", "content", "description"),
    [
        ("scan.7z", b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
        ("scan.tar.gz", gzip.compress(b"data"), "a gzip archive"),
        ("report.dcm", b"%PDF-1.7", "a PDF document"),
        ("screenshot.png", b"\x89PNG\r\n", "a picture without patient geometry"),
        ("scan.nii.gz", b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        ("scan.nrrd", b"", "empty"),
        ("ostia.fcsv", b"# Markups", "a table or a list of points"),
        ("scan.xyz", b"1 2 3", "in an unsupported format (.xyz)"),
    ],
)
@pytest.mark.parametrize("read", [read_image, read_shape])
def test_unreadable_file_is_named_by_its_type(tmp_path, read, name, content, description):
    (tmp_path / name).write_bytes(content)
    with raises_diagnostic("file.wrong_type", actual=description, match=name):
        read(tmp_path / name)


def test_zip_based_formats_are_distinguished(tmp_path):
    np.savez(tmp_path / "model.npz", mean=[1])
    with zipfile.ZipFile(tmp_path / "scene.mrb", "w") as archive:
        archive.writestr("scene/scene.mrml", "")
    assert describe_file(tmp_path / "model.npz") == "a NumPy archive, such as a shape model"
    assert describe_file(tmp_path / "scene.mrb") == "a Slicer scene"
