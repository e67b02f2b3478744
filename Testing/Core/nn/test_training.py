import numpy as np
import pytest
from benchmarks.training.contrast import draw_contrast
from benchmarks.training.distance_fields import DistanceField
from benchmarks.training.phantom import SourceAtrium, Tissue, generate_phantom
from benchmarks.training.scans import TrainingOpening
from scipy import ndimage

from lashape.nn.unet import DATA_DIRECTORY, UNet


def make_opening(centre, normal, radius_mm):
    normal = np.divide(normal, np.linalg.norm(normal))
    return TrainingOpening(list(centre), list(normal), radius_mm, list(centre + 8 * normal), radius_mm)


def test_phantom_has_a_connected_atrium_whose_appendage_touches_no_vein():
    veins = {
        "RSPV": make_opening((-32, -2, 10), (-0.9, -0.2, 0.4), 8),
        "RIPV": make_opening((-30, 12, -3), (-0.7, 0.6, 0), 7),
        "LSPV": make_opening((16, 6, 19), (0.8, -0.2, 0.5), 6),
    }
    neck, valve = make_opening((18, -9, 16), (0.4, -0.4, 0.8), 8), make_opening((18, -9, -12), (0.6, -0.6, -0.4), 15)
    trunks = DistanceField()
    for vein in veins.values():
        trunks.add_tube([vein.centre, vein.tip], vein.radius_mm)
    body = DistanceField(24).add_tube([(-14, 0, 0), (8, 0, 0)], 22)
    appendage = DistanceField().add_tube([neck.centre, neck.tip], neck.radius_mm)
    labels = generate_phantom(
        SourceAtrium(body, trunks, appendage, veins | {"LAA": neck, "MV": valve}), np.random.default_rng(0)
    )
    assert np.count_nonzero(labels >= Tissue.APPENDAGE) > 2000
    is_distal_vein = (labels == Tissue.VEIN) & (body.values > 2)
    assert not (ndimage.binary_dilation(labels >= Tissue.APPENDAGE) & is_distal_vein).any()
    assert np.bincount(ndimage.label(labels >= Tissue.BODY)[0].ravel())[1:].max() > 0.99 * np.sum(labels >= Tissue.BODY)
    assert {Tissue.AORTA, Tissue.PULMONARY_ARTERY, Tissue.LEFT_VENTRICLE, Tissue.DISTAL_VEIN} <= set(np.unique(labels))


def test_synthetic_blood_is_brighter_than_its_wall():
    rng = np.random.default_rng(0)
    levels = np.array([draw_contrast(rng)[0] for _ in range(200)])
    assert np.allclose(levels[:, Tissue.BODY], 1)
    assert (levels[:, Tissue.APPENDAGE_TIP] > levels[:, Tissue.WALL]).all()


def test_numpy_network_agrees_with_the_pytorch_one(tmp_path):
    torch = pytest.importorskip("torch")
    from benchmarks.training.unet import TorchUNet

    torch.manual_seed(0)
    network, volumes = TorchUNet((4, 6, 8, 8), 3, has_residual_layers=True), torch.randn(2, 1, 16, 32, 32)
    for _ in range(20):
        network(volumes)
    expected = network.eval()(volumes[:1])[0].detach().permute(1, 2, 3, 0).numpy()
    assert np.allclose(UNet(network.export_weights())(volumes[0, 0].numpy()), expected, atol=1e-4)
    network.save_weights(tmp_path / "weights.npz")
    assert torch.allclose(TorchUNet.from_weights(tmp_path / "weights.npz")(volumes), network(volumes), atol=0.02)


def test_unfolding_the_normalisation_keeps_the_output():
    torch = pytest.importorskip("torch")
    from benchmarks.training.unet import TorchUNet

    network, volumes = TorchUNet.from_weights(DATA_DIRECTORY / "appendage.npz"), torch.rand(1, 1, 32, 32, 32)
    expected = network(volumes)
    network.unfold_normalisation(lambda: network(volumes))
    assert torch.allclose(network(volumes), expected, atol=0.01)
    assert network.layers["encode1"][0].weight.square().mean().sqrt().item() == pytest.approx(0.03, rel=0.01)
