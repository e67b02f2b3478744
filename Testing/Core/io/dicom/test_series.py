"""DICOM scans as scanners, archives and anonymisers write them."""

import shutil
import tracemalloc
import zipfile

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.fileset import FileSet

from lashape.io.dicom import pixels, sources
from lashape.io.dicom.series import list_dicom_contents
from lashape.io.images import read_image
from support.assertions import raises_diagnostic
from support.dicom_series import RAMP_AXES, RAMP_ORIGIN, compute_ramp_error, make_dataset, make_ramp, write_dicom_series

RAMP = make_ramp()


def list_labels(path):
    return [volume.label for volume in list_dicom_contents(path).volumes]


def write_slabs(directory, starts, offset=0, **attributes):
    """Write slabs of 6 slices that start at the slice indices `starts`. A callable attribute gets the slab index."""
    for index, start in enumerate(starts):
        origin = RAMP_ORIGIN + start * RAMP_AXES[:, 2]
        values = {keyword: value(index) if callable(value) else value for keyword, value in attributes.items()}
        write_dicom_series(directory, make_ramp(origin=origin)[:6] + offset, origin, **values)


def write_multi_frame_file(path, volumes):
    """Join `volumes` as the time points of one enhanced file, with a rescale per frame."""
    slices = [
        pydicom.dcmread(file)
        for number, voxels in enumerate(volumes, start=1)
        for file in write_dicom_series(path.with_name("slices"), voxels, TemporalPositionIndex=number)
    ]
    dataset = slices[0]
    dataset.PerFrameFunctionalGroupsSequence = [
        make_dataset(
            PlanePositionSequence=[make_dataset(ImagePositionPatient=item.ImagePositionPatient)],
            FrameContentSequence=[make_dataset(TemporalPositionIndex=item.TemporalPositionIndex)],
            PixelValueTransformationSequence=[
                make_dataset(RescaleSlope=item.RescaleSlope, RescaleIntercept=item.RescaleIntercept)
            ],
        )
        for item in slices
    ]
    dataset.PixelData = b"".join(item.PixelData for item in slices)
    dataset.NumberOfFrames = len(slices)
    dataset.save_as(path)
    return path


@settings(max_examples=8)
@given(degrees=st.floats(-25, 25))
def test_gantry_tilt_is_resampled_onto_an_orthogonal_grid(tmp_path_factory, degrees):
    axes = RAMP_AXES.copy()
    axes[1:, 1] = 1.25 * np.cos(np.radians(degrees)), 1.25 * np.sin(np.radians(degrees))
    directory = tmp_path_factory.mktemp("tilted")
    write_dicom_series(directory, make_ramp(axes, size=(20, 48, 6)), axes=axes)
    image = read_image(directory)
    direction = np.reshape(image.GetDirection(), (3, 3))
    assert np.allclose(direction.T @ direction, np.eye(3), atol=1e-5)
    assert compute_ramp_error(image) < 0.1
    assert image.GetMetaData("Modality") == "MR"


def test_nested_and_duplicated_slices_are_read_without_localizers(tmp_path):
    paths = write_dicom_series(tmp_path / "a" / "b", RAMP)
    paths[3].rename(tmp_path / "moved.IMA")
    shutil.copy(paths[4], tmp_path / "copy")
    (tmp_path / "README.TXT").write_text("A disc")
    write_dicom_series(tmp_path / "scout", RAMP[:3], SeriesNumber=2)
    write_dicom_series(tmp_path / "same", RAMP[:1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    assert np.allclose(sitk.GetArrayFromImage(read_image(tmp_path)), RAMP, atol=0.01)


def test_missing_or_truncated_slice_is_rejected(tmp_path):
    paths = write_dicom_series(tmp_path, RAMP, AcquisitionNumber=lambda k: k // 5)
    paths[5].unlink()
    with raises_diagnostic("dicom.uneven_slices", min_gap_mm=2, max_gap_mm=4):
        read_image(tmp_path)
    paths[0].write_bytes(paths[0].read_bytes()[:400])
    with raises_diagnostic("file.corrupt", match=paths[0].name):
        read_image(tmp_path)


def test_compressed_slices_are_read(tmp_path):
    for path in write_dicom_series(tmp_path, RAMP):
        dataset = pydicom.dcmread(path)
        dataset.compress(pydicom.uid.RLELossless)
        dataset.save_as(path)
    assert np.allclose(sitk.GetArrayFromImage(read_image(tmp_path)), RAMP, atol=0.01)


def test_metadata_describes_the_sequence_and_not_the_patient(tmp_path):
    write_dicom_series(tmp_path, RAMP, ScanningSequence=["GR", "IR"], InversionTime=280)
    image = read_image(tmp_path)
    metadata = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    assert metadata == {"Modality": "MR", "ScanningSequence": "GR\\IR", "InversionTime": "280.0"}


def test_several_series_are_listed_without_patient_names(tmp_path):
    write_dicom_series(tmp_path / "Doe 1", RAMP, SeriesNumber=3, SeriesDescription="LGE")
    write_dicom_series(tmp_path / "Doe 2", RAMP + 50, SeriesNumber=12, SeriesDescription="MRA")
    for series in (None, "1", "cine"):
        with raises_diagnostic("dicom.ambiguous_series") as caught:
            read_image(tmp_path, series)
        listing = [cause.message for cause in caught.value.diagnostic.causes]
        assert listing == ["3: MR LGE (20 x 24 x 10)", "12: MR MRA (20 x 24 x 10)"]
        assert "Doe" not in str(caught.value)
    assert compute_ramp_error(read_image(tmp_path, "3")) < 0.01
    assert compute_ramp_error(read_image(tmp_path, "mra"), 50) < 0.01


@pytest.mark.parametrize(
    "make_attributes",
    [
        lambda phase: {"EchoNumbers": phase},
        lambda phase: {"TriggerTime": 90 * phase},
        lambda phase: {"ScanOptions": f"GATE{phase}"},
        lambda phase: {"ConvolutionKernel": f"B{phase}0f"},
        lambda phase: {"ContentTime": f"12000{phase}"},
        lambda phase: {"ContentTime": lambda k: f"120{phase}{k:02}.5"},
        lambda phase: {"InstanceNumber": lambda k: 2 * k + phase},
        lambda phase: {"InstanceNumber": lambda k: 10 * phase - k},
    ],
)
def test_phases_of_one_series_are_separated(tmp_path, make_attributes):
    for phase in (2, 1):
        write_dicom_series(tmp_path, RAMP + 50 * phase, **make_attributes(phase))
    assert list_labels(tmp_path) == ["1.1", "1.2"]
    assert compute_ramp_error(read_image(tmp_path, "1.1"), 50) < 0.01
    assert compute_ramp_error(read_image(tmp_path, "1.2"), 100) < 0.01


@pytest.mark.parametrize("second_numbers", [lambda k: k, lambda k: 9 - k])
def test_indistinguishable_phases_are_separated_only_by_directory(tmp_path, second_numbers):
    for name, directories in {"mixed": "aa", "apart": "ab"}.items():
        write_dicom_series(tmp_path / name / directories[0], RAMP, InstanceNumber=lambda k: k)
        write_dicom_series(tmp_path / name / directories[1], RAMP + 50, InstanceNumber=second_numbers)
    with raises_diagnostic("dicom.ambiguous_phases"):
        read_image(tmp_path / "mixed")
    assert compute_ramp_error(read_image(tmp_path / "apart", "1.2"), 50) < 0.01


@pytest.mark.parametrize(
    "make_attributes",
    [
        lambda percent: {"NominalPercentageOfCardiacPhase": percent},
        lambda percent: {"ScanOptions": ["XOP", f"TP{percent}PC0688"]},
        lambda percent: {"ImageComments": f"59bpm, {percent}%, 66ms", "SeriesDescription": "Func 0 - 90 %"},
        lambda percent: {"SeriesDescription": f"CorCTA 0.75 {percent} %", "SeriesNumber": 200 + percent},
    ],
)
def test_cardiac_phase_is_selected_by_percentage(tmp_path, make_attributes):
    for percent in (75, 5, 40):
        write_dicom_series(tmp_path, RAMP + percent, **make_attributes(percent))
    volumes = list_dicom_contents(tmp_path).volumes
    assert [volume.phase_percent for volume in volumes] == [5, 40, 75]
    assert "75%" in str(volumes[2]).replace(" %", "%")
    for series, percent in {"75": 75, "5%": 5, "40.0": 40}.items():
        assert compute_ramp_error(read_image(tmp_path, series), percent) < 0.01
    with raises_diagnostic("dicom.ambiguous_series", match_count=0):
        read_image(tmp_path, "90")


@pytest.mark.parametrize(
    ("starts", "attributes"),
    [
        ((0, 6, 12), {"AcquisitionNumber": lambda slab: slab + 1}),
        ((0, 5), {"AcquisitionNumber": lambda slab: slab + 1}),
        ((10, 5, 0), {"AcquisitionNumber": lambda slab: slab + 1}),
        ((0, 4, 8), {"ContentTime": lambda slab: f"12000{slab}"}),
        ((0, 4.5, 9.8), {"AcquisitionNumber": lambda slab: slab + 1}),
        ((0, 5), {"AcquisitionNumber": lambda slab: slab + 1, "ScanOptions": lambda slab: f"TP7{slab}PC0688"}),
        ((0, 5, 10), {}),
    ],
)
def test_slabs_are_merged_into_one_volume(tmp_path, starts, attributes):
    write_slabs(tmp_path, starts, **attributes)
    image = read_image(tmp_path)
    assert image.GetOrigin() == pytest.approx(RAMP_ORIGIN)
    assert (image.GetDepth() - 1) * image.GetSpacing()[2] == pytest.approx(2 * (max(starts) + 5))
    assert compute_ramp_error(image) < 0.01


@pytest.mark.parametrize(
    "make_attributes",
    [
        lambda phase: {"ScanOptions": f"TP{phase}0PC0688", "AcquisitionNumber": lambda slab: slab},
        lambda phase: {"ContentTime": lambda slab: f"120{phase}0{slab}", "AcquisitionNumber": lambda slab: slab},
        lambda phase: {"AcquisitionNumber": lambda slab: 3 * phase + slab},
    ],
)
def test_each_phase_of_a_slab_acquisition_is_one_volume(tmp_path, make_attributes):
    for phase in (1, 2):
        write_slabs(tmp_path, (0, 5, 10), 50 * phase, **make_attributes(phase))
    assert list_labels(tmp_path) == ["1.1", "1.2"]
    image = read_image(tmp_path, "1.2")
    assert image.GetDepth() == 16
    assert compute_ramp_error(image, 100) < 0.01


@pytest.mark.parametrize("series_number", [1, lambda k: k + 1])
def test_series_with_a_uid_per_slice_is_one_volume(tmp_path, series_number):
    write_dicom_series(tmp_path, RAMP, SeriesInstanceUID=lambda k: f"1.2.9.{k}", SeriesNumber=series_number)
    assert np.allclose(sitk.GetArrayFromImage(read_image(tmp_path)), RAMP, atol=0.01)


def test_zip_archive_is_read_within_its_size_limit(tmp_path, monkeypatch):
    path = tmp_path / "scan.ZIP"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in write_dicom_series(tmp_path / "scan", RAMP):
            archive.write(file, f"DICOM/1/{file.name}")
        archive.writestr("__MACOSX/._a.dcm", "metadata")
        archive.writestr("viewer.exe", bytes(1_000_000))
    assert np.allclose(sitk.GetArrayFromImage(read_image(path)), RAMP, atol=0.01)
    monkeypatch.setattr(sources, "MAX_ARCHIVE_BYTES", 500_000)
    with raises_diagnostic("file.too_large", max_size_mb=0.5):
        read_image(path)


def test_unusable_zip_archive_is_named_with_its_cause(tmp_path):
    path = tmp_path / "scan.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("scan.nii", bytes(1000))
    with raises_diagnostic("dicom.no_files", container="zip archive"):
        read_image(path)
    content = bytearray(path.read_bytes())
    content[content.index(b"PK\x01\x02") + 8] |= 1  # The encryption flag in the central directory.
    path.write_bytes(content)
    with raises_diagnostic("dicom.unreadable_archive", reason="is password-protected"):
        read_image(path)
    path.write_bytes(content[:500])
    with raises_diagnostic("file.corrupt", file_format="a zip archive"):
        read_image(path)


def test_dicomdir_gives_the_files_that_it_references(tmp_path):
    file_set = FileSet()
    for path in write_dicom_series(tmp_path / "slices", RAMP, StudyID="1", InstanceNumber=lambda k: k + 1):
        file_set.add(path)
    file_set.write(tmp_path / "disc")
    write_dicom_series(tmp_path / "disc" / "unlisted", RAMP + 50, SeriesNumber=2)
    (tmp_path / "disc" / "PT000000").rename(tmp_path / "disc" / "pt000000")
    assert np.allclose(sitk.GetArrayFromImage(read_image(tmp_path / "disc" / "DICOMDIR")), RAMP, atol=0.01)
    next((tmp_path / "disc" / "pt000000").rglob("IM*")).unlink()
    with raises_diagnostic("dicom.referenced_files_missing", missing_count=1):
        read_image(tmp_path / "disc" / "DICOMDIR")


@pytest.mark.parametrize("is_compressed", [False, True])
def test_multi_frame_file_gives_each_volume_with_its_rescale(tmp_path, is_compressed):
    path = write_multi_frame_file(tmp_path / "both", [RAMP + 50, RAMP + 100])
    if is_compressed:
        dataset = pydicom.dcmread(path)
        dataset.compress(pydicom.uid.RLELossless)
        dataset.save_as(path)
    with raises_diagnostic("dicom.ambiguous_series", count=2):
        read_image(path)
    assert compute_ramp_error(read_image(path, "time point 2"), 100) < 0.01


def test_only_the_selected_phase_is_decoded(tmp_path, monkeypatch):
    for percent in (40, 75):
        write_dicom_series(tmp_path, RAMP + percent, NominalPercentageOfCardiacPhase=percent)
    decoded_phases, decode = [], pixels._decode_dataset

    def record_phase(module, dataset):
        decoded_phases.append(dataset.NominalPercentageOfCardiacPhase)
        return decode(module, dataset)

    monkeypatch.setattr(pixels, "_decode_dataset", record_phase)
    list_dicom_contents(tmp_path)
    assert decoded_phases == []
    read_image(tmp_path, "75")
    assert decoded_phases == [75] * len(RAMP)


def test_other_phases_of_a_multi_frame_file_are_not_loaded(tmp_path):
    path = write_multi_frame_file(tmp_path / "cine", [make_ramp(size=(256, 256, 2))] * 20)
    tracemalloc.start()
    read_image(path, "1.7")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 0.7 * path.stat().st_size


def test_real_files_are_positioned_by_their_attributes(data):
    image = read_image(data / "dicom" / "tilted_phantom")
    last = pydicom.dcmread(data / "dicom" / "tilted_phantom" / "I40")
    row_step = last.PixelSpacing[0] * np.array(last.ImageOrientationPatient[3:], float)
    column = np.array(last.ImagePositionPatient, float) + 256 * last.PixelSpacing[1] * np.eye(3)[0]
    values = [image.EvaluateAtPhysicalPoint((column + row * row_step).tolist()) for row in range(20, 490)]
    assert np.abs(values - (last.pixel_array[20:490, 256] - 1024.0)).mean() < 10

    path = data / "dicom" / "enhanced_two_volumes.dcm"
    assert list_labels(path) == ["801.1", "801.2"]
    magnitude = sitk.GetArrayFromImage(read_image(path, "801.1"))
    assert np.allclose(magnitude, 1.27985348 * pydicom.dcmread(path).pixel_array[:32])
    with raises_diagnostic("dicom.no_volume", contents=["X-ray images"]):
        read_image(data / "dicom" / "xray_cine.dcm")


def test_real_phases_with_restarting_instance_numbers_are_not_mixed(data):
    first, second = (sitk.GetArrayFromImage(read_image(data / "failing" / "two_phases", name)) for name in ("40", "75"))
    assert first.shape == (20, 48, 48)
    assert np.array_equal(np.roll(first, 6, axis=1), second)
