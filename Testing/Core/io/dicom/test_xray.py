import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lashape import InputError
from lashape.ablation.carm_geometry import CArm
from lashape.io.dicom.xray import CArmOverrides, read_xray
from support.assertions import raises_diagnostic
from support.dicom_series import make_dataset
from support.xrays import GEOMETRY, write_xray

POINT = np.array([[10.0, -5, 20]])


@pytest.mark.parametrize(
    ("primary", "secondary", "point", "expected_mm"),
    [
        (0, 0, (10, 0, 20), (20, -40)),
        (0, 0, (10, -125, 0), (16, 0)),
        (90, 0, (0, 10, 0), (20, 0)),
        (-90, 0, (100, 10, 0), (-25, 0)),
        (0, 30, (0, 0, 40), (0, -66.617)),
    ],
)
def test_projection_matches_similar_triangles(primary, secondary, point, expected_mm):
    carm = CArm(primary, secondary, 1000, 500, (101, 201), (0.5, 0.25))
    assert (carm.project(np.array([point], float))[0] - (50, 100)) * (0.5, 0.25) == pytest.approx(expected_mm, abs=1e-3)


@given(st.floats(-120, 120), st.floats(-45, 45), st.tuples(*[st.floats(-60, 60)] * 3))
def test_projection_matches_a_ray_through_a_rotated_gantry(primary, secondary, point):
    gantry = Rotation.from_euler("ZX", (primary, -secondary), degrees=True)
    source, middle, right, down = gantry.apply([(0, 720, 0), (0, -220, 0), (0.2, 0, 0), (0, 0, -0.2)])
    column, row, _ = np.linalg.solve(np.c_[right, down, source - point], source - middle)
    projected = CArm(primary, secondary).project(np.array([point]))[0]
    assert projected == pytest.approx((511.5 + column, 511.5 + row), abs=1e-6)


def test_attributes_give_the_geometry(tmp_path):
    carm, image = read_xray(write_xray(tmp_path, ImagerPixelSpacing=[0.3, 0.4]))
    assert carm == CArm(-30, 10, 1000, 750, size=(16, 12), pixel=(0.4, 0.3))
    assert image.shape == (12, 16)
    assert image[0, 0] == 1
    assert image[5, 5] == 0


def test_monochrome1_image_is_inverted(tmp_path):
    image = read_xray(write_xray(tmp_path, PhotometricInterpretation="MONOCHROME1"))[1]
    assert image[0, 0] == 0
    assert image[5, 5] == 1


@pytest.mark.parametrize("unknown", [None, "", 0])
def test_missing_attributes_are_listed_and_can_be_overridden(tmp_path, unknown):
    missing = dict.fromkeys(["DistanceSourceToDetector", "DistanceSourceToPatient", "ImagerPixelSpacing"], unknown)
    path = write_xray(tmp_path, PositionerPrimaryAngle="", **missing)
    with raises_diagnostic("xray.missing_geometry", match="x.dcm.*0018,1510.*0018,1110.*0018,1111.*0018,1164"):
        read_xray(path)
    carm = read_xray(path, CArmOverrides(45, None, 1100, 800, 0.25))[0]
    assert carm == CArm(45, 10, 1100, 800, size=(16, 12), pixel=(0.25, 0.25))


def test_magnification_gives_a_missing_distance(tmp_path):
    path = write_xray(tmp_path, DistanceSourceToPatient=None, EstimatedRadiographicMagnificationFactor=1.25)
    assert read_xray(path)[0].source_to_isocentre == 800


@pytest.mark.parametrize(
    ("letters", "signs", "order"),
    [
        (["L", "F"], (1, 1), [0, 1]),
        (["RP", "F"], (-1, 1), [0, 1]),
        (["R", "H"], (-1, -1), [0, 1]),
        (["H", "L"], (-1, 1), [1, 0]),
    ],
)
def test_patient_orientation_transforms_the_projection(tmp_path, letters, signs, order):
    centre = np.array([7.5, 5.5])
    default_position = read_xray(write_xray(tmp_path))[0].project(POINT)[0] - centre
    oriented_position = read_xray(write_xray(tmp_path, PatientOrientation=letters))[0].project(POINT)[0] - centre
    assert oriented_position == pytest.approx(default_position[order] * signs)


@pytest.mark.parametrize("attributes", [{"FieldOfViewHorizontalFlip": "YES"}, {"FieldOfViewRotation": 90}])
def test_transformed_field_of_view_requires_an_orientation(tmp_path, attributes):
    with raises_diagnostic("xray.missing_orientation"):
        read_xray(write_xray(tmp_path, **attributes))
    assert read_xray(tmp_path / "x.dcm", CArmOverrides(orientation=("R", "F")))[0].turn == ((-1, 0), (0, 1))
    assert read_xray(write_xray(tmp_path, PatientOrientation=["R", "F"], **attributes))[0].turn == ((-1, 0), (0, 1))


@pytest.mark.parametrize(("start", "increments"), [(-100, 60), (-100, [0, 60, 120]), (0, [-100, -40, 20])])
def test_rotational_run_has_angles_per_frame_and_one_orientation(tmp_path, start, increments):
    path = write_xray(
        tmp_path,
        frames=3,
        PositionerMotion="DYNAMIC",
        PositionerPrimaryAngle=start,
        PositionerPrimaryAngleIncrement=increments,
        PositionerSecondaryAngleIncrement=0,
        PatientOrientation=["A", "F"],
    )
    for frame, angle in enumerate((-100, -40, 20), start=1):
        carm, image = read_xray(path, frame=frame)
        assert (carm.primary, carm.secondary, carm.turn) == (angle, 10, CArm().turn)
        assert image[frame - 1, 0] == 1
        assert image.sum() == 16


def test_enhanced_geometry_is_read_from_functional_groups(tmp_path):
    shared = make_dataset(
        XRayGeometrySequence=[make_dataset(DistanceSourceToIsocenter=785.0, DistanceSourceToDetector=1200)],
        FramePixelDataPropertiesSequence=[make_dataset(ImagerPixelSpacing=[0.6, 0.6])],
    )
    per_frame = [
        make_dataset(
            PositionerPositionSequence=[make_dataset(PositionerPrimaryAngle=angle, PositionerSecondaryAngle=-5)],
            PatientOrientationInFrameSequence=[make_dataset(PatientOrientation=[rightward, "F"])],
        )
        for angle, rightward in ((0, "R"), (90, "A"))
    ]
    path = write_xray(
        tmp_path,
        frames=2,
        SOPClassUID="1.2.840.10008.5.1.4.1.1.12.1.1",
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=per_frame,
        **dict.fromkeys(GEOMETRY),
    )
    carm, image = read_xray(path, frame=2)
    assert carm == CArm(90, -5, 1200, 785, (16, 12), (0.6, 0.6), turn=((-1, 0), (0, 1)))
    assert image[1, 0] == 1


@pytest.mark.parametrize(
    ("attributes", "frame", "code"),
    [
        ({}, 4, "xray.frame_out_of_range"),
        ({}, 0, "xray.frame_out_of_range"),
        ({"Modality": "CT"}, 1, "xray.wrong_modality"),
        ({"DetectorPrimaryAngle": 15}, 1, "xray.tilted_detector"),
        ({"PositionerMotion": "DYNAMIC"}, 2, "xray.missing_geometry"),
        ({"PositionerPrimaryAngleIncrement": [1, 2]}, 1, "xray.missing_geometry"),
        ({"PositionerPrimaryAngle": 90, "PatientOrientation": ["L", "F"]}, 1, "carm.inconsistent_orientation"),
        ({"PatientOrientation": ["CR", "V"]}, 1, "carm.invalid_orientation"),
        ({"DistanceSourceToDetector": 100, "DistanceSourceToPatient": 75}, 1, "carm.invalid_distances"),
    ],
)
def test_unsupported_geometry_is_rejected(tmp_path, attributes, frame, code):
    with raises_diagnostic(code, match="x.dcm"):
        read_xray(write_xray(tmp_path, frames=3, **attributes), frame=frame)


@given(st.floats(0, 0.9))
def test_truncated_file_is_rejected(tmp_path, fraction):
    path = write_xray(tmp_path, frames=3)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match="x.dcm"):
        read_xray(path, frame=3)


def test_real_compressed_cine_requires_only_distances_and_pixel_size(data):
    path = data / "dicom" / "xray_cine.dcm"
    with raises_diagnostic("xray.missing_geometry", fields=["source_to_detector", "source_to_isocentre", "pixel"]):
        read_xray(path)
    geometry = CArmOverrides(source_to_detector=940, source_to_isocentre=720, pixel_size=0.35)
    (carm, first), (_, last) = read_xray(path, geometry), read_xray(path, geometry, frame=96)
    assert (carm.primary, carm.secondary, carm.size) == (-32, 2, (512, 512))
    assert 0.01 < np.abs(first - last).mean() < 0.2
