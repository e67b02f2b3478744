"""DICOM SEG and RTSTRUCT input, and SEG output."""

import json
import shutil
import subprocess
import sysconfig
from typing import NamedTuple

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, Delaunay
from scipy.spatial.transform import Rotation

import lashape
from lashape.geometry.image_grid import get_image_grid
from lashape.io.dicom.scanline import fill_outlines
from lashape.io.dicom.seg_writer import write_atrium_seg, write_mask_seg
from lashape.io.images import read_image, read_subject_images
from lashape.io.meshes import write_vtp
from lashape.io.shapes import extract_atrium_from_mask, read_shape
from lashape.io.study import is_unsegmented_dicom, read_study
from support.assertions import raises_diagnostic
from support.dicom_series import make_dataset, save_dataset, write_dicom_series
from support.shapes import are_volumes_close, make_mask, make_synthetic_atrium, replace_voxels

highdicom = pytest.importorskip("highdicom")

RADII_MM = np.array([30.0, 22.0, 20.0])
ELLIPSOID_VOLUME_MM3 = 4 / 3 * np.pi * RADII_MM.prod()


class SourceScan(NamedTuple):
    directory: object
    paths: list
    mask: sitk.Image
    voxels: np.ndarray


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    """A DICOM series that covers the synthetic atrium, and the atrium's mask on its grid."""
    mask = make_mask(make_synthetic_atrium()[1], (1.5, 1.25, 2.5))
    voxels = sitk.GetArrayFromImage(mask)
    directory = tmp_path_factory.mktemp("scan")
    intensities = 200 + 300.0 * voxels + np.random.default_rng(0).normal(0, 20, voxels.shape)
    paths = write_dicom_series(directory, intensities, *get_image_grid(mask), SliceThickness=2.5)
    return SourceScan(directory, paths, mask, voxels)


def write_seg(path, source_paths, masks, segmentation_type="BINARY", **options):
    """Write the (k, j, i) `masks`, by segment name, with highdicom. It omits empty frames."""
    code = highdicom.sr.CodedConcept("80891009", "SCT", "Heart")
    segmentation = highdicom.seg.Segmentation(
        [pydicom.dcmread(source_path) for source_path in source_paths],
        np.stack(list(masks.values()), axis=-1),
        segmentation_type,
        [highdicom.seg.SegmentDescription(number, name, code, code, "MANUAL") for number, name in enumerate(masks, 1)],
        *(highdicom.UID(), options.pop("series_number", 300), highdicom.UID(), 1, "test", "test", "1", "1"),
        **options,
    )
    segmentation.save_as(path)
    return path


def make_ellipsoid_contours(offsets_mm, radii_mm=RADII_MM):
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    scales = {z: np.sqrt(1 - (z / radii_mm[2]) ** 2) for z in offsets_mm}
    return [
        np.c_[s * radii_mm[0] * np.cos(angles), s * radii_mm[1] * np.sin(angles), [z] * 90] for z, s in scales.items()
    ]


def write_rtstruct(path, contours_by_name):
    dataset = make_dataset(
        SOPClassUID=pydicom.uid.RTStructureSetStorage,
        SOPInstanceUID="1.2.5",
        Modality="RTSTRUCT",
        PatientName="Doe^Jane",
        StructureSetROISequence=[make_dataset(ROINumber=n, ROIName=name) for n, name in enumerate(contours_by_name, 1)],
        ROIContourSequence=[
            make_dataset(
                ReferencedROINumber=number,
                ContourSequence=[
                    make_dataset(ContourGeometricType="CLOSED_PLANAR", ContourData=contour.round(2).ravel().tolist())
                    for contour in contours
                ],
            )
            for number, contours in enumerate(contours_by_name.values(), 1)
        ],
    )
    return save_dataset(path, dataset)


def compute_mask_volume(image):
    return np.count_nonzero(sitk.GetArrayViewFromImage(image)) * np.prod(image.GetSpacing())


@pytest.mark.parametrize(
    ("segmentation_type", "options"),
    [
        ("BINARY", {}),
        ("FRACTIONAL", {"max_fractional_value": 100}),
        ("LABELMAP", {}),
        ("LABELMAP", {"transfer_syntax_uid": pydicom.uid.JPEGLSLossless}),
    ],
)
def test_seg_segment_is_selected_by_name(tmp_path, scan, segmentation_type, options):
    aorta = np.zeros_like(scan.voxels)
    aorta[2:9, :2, :2] = 1
    masks = {"aorta": aorta, "Left atrium": scan.voxels}
    if segmentation_type == "FRACTIONAL":
        masks = {name: np.where(mask, 0.6, 0.4) for name, mask in masks.items()}
    path = write_seg(tmp_path / "seg", scan.paths, masks, segmentation_type, **options)
    with raises_diagnostic("mask.ambiguous_segments", segment_names=["aorta", "Left atrium"]):
        read_shape(path)
    with raises_diagnostic("mask.segment_not_found", name="LV"):
        read_shape(path, ["LV"])
    occupancy = read_shape(path, ["left atrium"])
    assert are_volumes_close(occupancy, extract_atrium_from_mask(scan.mask))
    assert occupancy.cut_faces == ()


def test_seg_beside_its_scan_is_the_mask_and_keeps_the_truncation(tmp_path, scan):
    slice_count = len(scan.paths) // 2
    for path in scan.paths[:slice_count]:
        shutil.copy(path, tmp_path)
    assert is_unsegmented_dicom(tmp_path)
    write_seg(tmp_path / "calcium.dcm", scan.paths[:slice_count], {"calcium": scan.voxels[:slice_count]})
    assert read_subject_images(tmp_path).mask is None
    write_seg(tmp_path / "atrium.dcm", scan.paths[:slice_count], {"LA": scan.voxels[:slice_count]}, series_number=301)
    assert not is_unsegmented_dicom(tmp_path)
    assert read_subject_images(tmp_path).scan.GetDepth() == slice_count
    assert read_image(tmp_path).GetMetaData("Modality") == "MR"
    assert are_volumes_close(read_shape(tmp_path), extract_atrium_from_mask(scan.mask[:, :, :slice_count]))
    assert len(read_shape(tmp_path).cut_faces) > 0

    write_seg(tmp_path / "second.dcm", scan.paths[:slice_count], {"LA": scan.voxels[:slice_count]}, series_number=302)
    with raises_diagnostic("dicom.ambiguous_series", count=2):
        read_shape(tmp_path)
    assert read_subject_images(tmp_path, series="302").mask is not None


@pytest.mark.parametrize(
    ("offsets_mm", "rotation_degrees"),
    [
        (np.arange(-19, 20, 2.0), 0),
        (np.arange(-19.5, 20, 1.0), 35),
        (np.r_[np.arange(-19.5, -5, 1.0), np.arange(-3.5, 16, 2.0), np.arange(15.5, 20, 1.0)], 0),
    ],
)
def test_rtstruct_gives_the_volume_and_position_of_its_contours(tmp_path, offsets_mm, rotation_degrees):
    rotation, centre = Rotation.from_euler("x", rotation_degrees, degrees=True), np.array([10, -150, 600])
    contours = [rotation.apply(contour) + centre for contour in make_ellipsoid_contours(offsets_mm)]
    path = write_rtstruct(tmp_path / "rs.dcm", {"BODY": [5 * contour for contour in contours[:2]], "LA": contours})
    with raises_diagnostic("mask.ambiguous_segments", segment_names=["BODY", "LA"]):
        read_shape(path)
    occupancy = read_shape(path, ["LA"])
    assert occupancy.volume == pytest.approx(ELLIPSOID_VOLUME_MM3, rel=0.02)
    assert occupancy.centroid == pytest.approx(centre, abs=0.5)
    assert occupancy.cut_faces == ()


def test_rtstruct_inner_contour_is_a_hole(tmp_path):
    contours = make_ellipsoid_contours(np.arange(-19.5, 20)) + make_ellipsoid_contours(
        np.arange(-9.5, 10), RADII_MM / 2
    )
    image = read_image(write_rtstruct(tmp_path / "rs.dcm", {"LA": contours}))
    assert compute_mask_volume(image) == pytest.approx(7 / 8 * ELLIPSOID_VOLUME_MM3, rel=0.01)


def test_rtstruct_is_the_same_with_its_scan_and_in_a_study(tmp_path, scan):
    path = write_rtstruct(tmp_path / "a.dcm", {"heart_atrium_left": make_ellipsoid_contours(np.arange(-19, 20, 2.0))})
    shutil.copytree(scan.directory, tmp_path / "a")
    shutil.copy(path, shutil.copytree(scan.directory, tmp_path / "b"))
    first, second = read_study(tmp_path).subjects
    assert (first.path, first.scan_path) == (path, tmp_path / "a")
    assert are_volumes_close(read_shape(first.path), read_shape(second.path))


def test_unusable_rtstruct_is_rejected(tmp_path):
    with raises_diagnostic("dicom.no_contours"):
        read_shape(write_rtstruct(tmp_path / "rs.dcm", {"LA": make_ellipsoid_contours([0])}))
    path = write_rtstruct(tmp_path / "rs.dcm", {"LA": make_ellipsoid_contours(np.arange(-19, 20, 2.0))})
    path.write_bytes(path.read_bytes()[:-9000])
    with raises_diagnostic("file.corrupt"):
        read_shape(path)


@given(st.integers(0, 10_000))
def test_filled_convex_outline_matches_a_point_in_hull_test(seed):
    points = np.random.default_rng(seed).uniform(-4, 16, (8, 2))
    starts, ends = points[ConvexHull(points).simplices.T]
    expected = Delaunay(points).find_simplex(np.indices((10, 12)).T) >= 0
    assert np.array_equal(fill_outlines(starts, ends, (12, 10)), expected)


def test_exported_seg_is_read_by_dcmqi_and_references_its_scan(tmp_path, scan):
    pytest.importorskip("dcmqi")
    atrium = make_synthetic_atrium()[0]
    path = tmp_path / "atrium.dcm"
    write_atrium_seg(path, atrium.wall, atrium.regions, scan.directory)
    executable = shutil.which("segimage2itkimage", path=sysconfig.get_path("scripts"))
    arguments = ["--inputDICOM", path, "--outputDirectory", tmp_path, "--outputType", "nrrd", "--prefix", "s"]
    subprocess.run([executable, *arguments], check=True, capture_output=True, timeout=120)
    segments = [
        item for group in json.loads((tmp_path / "s-meta.json").read_text())["segmentAttributes"] for item in group
    ]
    masks = {item["SegmentLabel"]: sitk.ReadImage(tmp_path / f"s-{item['labelID']}.nrrd") != 0 for item in segments}
    assert list(masks) == ["Left atrium", "RSPV", "RIPV", "LSPV", "LIPV", "Left atrial appendage"]
    assert sum(map(compute_mask_volume, masks.values())) == pytest.approx(atrium.wall.volume, rel=0.01)
    for label, name in zip(masks, (None, "RSPV", "RIPV", "LSPV", "LIPV", "LAA"), strict=True):
        if name:
            point = atrium.openings[name].centre + 3 * atrium.openings[name].normal
            assert masks[label][masks[label].TransformPhysicalPointToIndex(point.tolist())] == 1

    dataset, source = pydicom.dcmread(path), pydicom.dcmread(scan.paths[0])
    reference = dataset.ReferencedSeriesSequence[0]
    assert reference.SeriesInstanceUID == source.SeriesInstanceUID
    assert source.SOPInstanceUID in [item.ReferencedSOPInstanceUID for item in reference.ReferencedInstanceSequence]
    for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert dataset[keyword] == source[keyword]
    assert read_shape(path).volume == pytest.approx(extract_atrium_from_mask(scan.mask).volume, rel=0.02)


def test_cropped_mask_round_trips_through_seg(tmp_path, scan):
    write_mask_seg(tmp_path / "mask.dcm", scan.mask[1:, 2:, :], scan.directory)
    assert are_volumes_close(read_shape(tmp_path / "mask.dcm"), extract_atrium_from_mask(scan.mask))
    shifted = replace_voxels(scan.mask, scan.voxels)
    shifted.SetOrigin(np.add(shifted.GetOrigin(), (0, 0, 60)).tolist())
    with raises_diagnostic("dicom.atrium_outside_scan"):
        write_mask_seg(tmp_path / "other.dcm", shifted, scan.directory)


def test_export_command_writes_a_seg_only_with_a_dicom_scan(tmp_path, scan):
    atrium = make_synthetic_atrium()[0]
    write_vtp(mesh_path := tmp_path / "a.vtp", atrium.wall)
    output = tmp_path / "a.dcm"
    with raises_diagnostic("dicom.source_required"):
        lashape.export(mesh_path, "dicom-seg", output)
    with raises_diagnostic("file.wrong_type", actual="a surface mesh"):
        lashape.export(mesh_path, "dicom-seg", output, image=mesh_path)
    with raises_diagnostic("export.patient_geometry_required"):
        lashape.export(lashape.load_model(), "dicom-seg", output, image=scan.directory)
    lashape.export(mesh_path, "dicom-seg", output, image=scan.directory)
    assert read_shape(output).volume == pytest.approx(atrium.wall.volume, rel=0.05)


@pytest.mark.parametrize(("name", "segments"), [("two_segments.dcm", ["left atrium"]), ("rtstruct.dcm", [])])
def test_real_segmentation_gives_the_volume_of_its_mask(data, name, segments):
    expected = read_shape(data / "ssfp" / "masks" / "la_003.nrrd")
    occupancy = read_shape(data / "failing" / name, segments)
    assert occupancy.volume == pytest.approx(expected.volume, rel=0.005)
    assert occupancy.centroid == pytest.approx(expected.centroid, abs=0.1)
    assert occupancy.cut_faces == ()


@pytest.mark.parametrize(("name", "series"), [("enhanced_two_volumes.dcm", "801.2"), ("tilted_phantom", None)])
def test_seg_of_a_real_enhanced_or_tilted_scan_round_trips(data, tmp_path, name, series):
    image = read_image(data / "dicom" / name, series)
    voxels = np.zeros(image.GetSize()[::-1], "u1")
    voxels[1:-1, 25:40, 10:30] = 1
    write_mask_seg(tmp_path / "mask.dcm", replace_voxels(image, voxels), data / "dicom" / name, series)
    loaded = sitk.Resample(read_image(tmp_path / "mask.dcm"), image, interpolator=sitk.sitkNearestNeighbor)
    assert np.array_equal(sitk.GetArrayViewFromImage(loaded), voxels)
    if series:
        source_groups = pydicom.dcmread(data / "dicom" / name).PerFrameFunctionalGroupsSequence
        groups = pydicom.dcmread(tmp_path / "mask.dcm").PerFrameFunctionalGroupsSequence[0]
        frame_number = groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber
        assert frame_number > image.GetDepth()
        assert source_groups[frame_number - 1].PlanePositionSequence == groups.PlanePositionSequence
