"""Conversion between MRML nodes and lashape's types and files."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk

from lashape.toolkit import (
    SurfaceLocator,
    flip_ras_lps,
    get_image_grid,
    read_image,
    read_markups,
    read_mesh_with_arrays,
    read_ostia,
    read_shape,
)
from support.assertions import raises_diagnostic
from support.shapes import make_mask, make_synthetic_atrium

ATRIUM, OCCUPANCY = make_synthetic_atrium()


def load_label_map(path, mask):
    sitk.WriteImage(mask, path)
    return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "mask", 1)


def create_segmentation(mask):
    from LAShapeModelLib.mrml.volumes import set_segment_mask

    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.CreateDefaultDisplayNodes()
    set_segment_mask(node, mask)
    return node


def make_rigid_transform():
    transform = vtk.vtkTransform()
    transform.Translate(30, -10, 5)
    transform.RotateWXYZ(25, 1, 2, 3)
    return transform


def make_thin_plate_spline():
    source_points, target_points = vtk.vtkPoints(), vtk.vtkPoints()
    for index, corner in enumerate(120.0 * np.indices((2, 2, 2)).reshape(3, 8).T - 60):
        source_points.InsertNextPoint(corner)
        target_points.InsertNextPoint(corner + 9 * (index == 0) + 20)
    transform = vtk.vtkThinPlateSplineTransform()
    transform.SetSourceLandmarks(source_points)
    transform.SetTargetLandmarks(target_points)
    transform.SetBasisToR()
    return transform


def save_node(node, path):
    storage_node = node.CreateDefaultStorageNode()
    storage_node.SetFileName(str(path))
    assert storage_node.WriteData(node)
    storage_node.UnRegister(None)
    return path


@pytest.mark.parametrize("node_type", ["model", "label map", "segmentation"])
@pytest.mark.parametrize("make_transform", [make_rigid_transform, make_thin_plate_spline])
def test_shape_under_a_transform_is_meshed_in_world_coordinates(host, logic, tmp_path, node_type, make_transform):
    from LAShapeModelLib.mrml.models import get_model_mesh, set_model_mesh

    if node_type == "model":
        node = host.scene.AddNewNodeByClass("vtkMRMLModelNode")
        set_model_mesh(node, ATRIUM.wall)
    elif node_type == "label map":
        node = load_label_map(tmp_path / "a.nrrd", sitk.DICOMOrient(make_mask(OCCUPANCY), "ASR"))
    else:
        node = create_segmentation(make_mask(OCCUPANCY))
    transform = make_transform()
    transform_node = host.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform_node.SetAndObserveTransformToParent(transform)
    node.SetAndObserveTransformNodeID(transform_node.GetID())

    logic.atrium.use(node)
    expected = flip_ras_lps([transform.TransformPoint(point) for point in flip_ras_lps(ATRIUM.wall.points[::20])])
    mesh = get_model_mesh(logic.session.patient.get_node("atrium/wall"))
    assert SurfaceLocator(mesh)(expected).distances.mean() < 0.35


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"])
def test_volume_of_any_type_reaches_the_worker_unchanged(host, tmp_path, dtype):
    from LAShapeModelLib.mrml.shapes import write_source
    from LAShapeModelLib.mrml.volumes import convert_node_to_image

    voxels = np.arange(24).astype(dtype).reshape(2, 3, 4)
    volume = host.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    slicer.util.updateVolumeFromArray(volume, voxels)
    volume.SetIJKToRASDirections(0, 1, 0, 0, 0, -1, 1, 0, 0)
    volume.SetSpacing(0.3, 1 / 3, 2)
    volume.SetOrigin(1e-5, -2, 300.1)
    image = read_image(write_source(volume, tmp_path / "a"))
    assert sitk.GetArrayFromImage(image).tolist() == voxels.tolist()
    assert np.vstack(get_image_grid(image)) == pytest.approx(np.vstack(get_image_grid(convert_node_to_image(volume))))


def test_unrelated_segments_must_be_hidden(logic):
    node = create_segmentation(make_mask(OCCUPANCY))
    aorta_id = node.GetSegmentation().AddEmptySegment("", "Aorta")
    with raises_diagnostic("scene.unrelated_segments", segments=["Left atrium", "Aorta"]):
        logic.atrium.use(node)
    node.GetDisplayNode().SetSegmentVisibility(aorta_id, False)
    logic.atrium.use(node)
    assert logic.atrium.occupancy.volume == pytest.approx(OCCUPANCY.volume, rel=0.02)


@pytest.mark.parametrize("is_truncated", [False, True])
def test_segment_touches_the_border_of_its_mask_only_at_the_border_of_its_scan(host, is_truncated):
    from LAShapeModelLib.mrml.volumes import convert_node_to_image

    mask = make_mask(OCCUPANCY)
    node = create_segmentation(mask[:, :, : mask.GetSize()[2] // 2] if is_truncated else mask)
    voxels = sitk.GetArrayFromImage(convert_node_to_image(node))
    touched_faces = [bool(voxels.take(end, axis).any()) for axis in range(3) for end in (0, -1)]
    assert touched_faces == [False, is_truncated, False, False, False, False]


def test_meshes_keep_their_position_between_slicer_and_lashape(host, demo, tmp_path):
    path = demo.folder / "registered" / "synthetic_01.vtp"
    mesh = read_mesh_with_arrays(path)[0]
    model = slicer.modules.models.logic().AddModel(str(path))
    assert np.allclose(slicer.util.arrayFromModelPoints(model), flip_ras_lps(mesh.points))
    for extension in ("vtp", "vtk", "stl", "ply", "obj"):
        saved_mesh = read_mesh_with_arrays(save_node(model, tmp_path / f"a.{extension}"))[0]
        assert np.allclose(saved_mesh.centroid, mesh.centroid, atol=1e-2)


def test_ostia_keep_their_position_and_source_between_slicer_and_lashape(host, demo, tmp_path):
    path = demo.folder / "proposed_ostia" / "synthetic_01.mrk.json"
    node = host.scene.GetNodeByID(slicer.modules.markups.logic().LoadMarkups(str(path)))
    assert np.allclose(slicer.util.arrayFromMarkupsControlPoints(node), flip_ras_lps(read_markups(path)[0].positions))
    assert read_ostia(save_node(node, tmp_path / "a.mrk.json")).has_only_proposals


def test_saved_segmentation_keeps_its_position(logic, tmp_path):
    logic.atrium.use(load_label_map(tmp_path / "mask.nrrd", make_mask(OCCUPANCY)))
    path = save_node(create_segmentation(make_mask(OCCUPANCY)), tmp_path / "a.seg.nrrd")
    assert np.allclose(read_shape(path).centroid, logic.atrium.occupancy.centroid, atol=0.01)


@pytest.mark.parametrize("is_compressed", [True, False])
def test_slicer_saves_the_modules_models(logic, demo, tmp_path, is_compressed):
    """VTK 9.6.0 crashes when it writes uncompressed cells whose offsets are implicit."""
    logic.atrium.use(demo.folder / "study" / "synthetic_01.vtp")
    for model in (logic.session.patient.get_node("atrium/wall"), logic.results.show_shape([1])):
        storage_node = slicer.vtkMRMLModelStorageNode()
        storage_node.SetFileName(str(tmp_path / "model.vtp"))
        storage_node.SetUseCompression(is_compressed)
        assert storage_node.WriteData(model)
        triangles = read_mesh_with_arrays(tmp_path / "model.vtp")[0].triangles
        assert len(triangles) == model.GetPolyData().GetNumberOfCells()
