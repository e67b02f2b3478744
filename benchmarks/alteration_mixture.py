"""The random mixture of alterations on which the region classifier is trained."""

import numpy as np

from benchmarks.alterations import LabelledVolume
from lashape.anatomy.parts import APPENDAGE, MIDDLE_VEIN, VEINS


def apply_random_alterations(rng: np.random.Generator, original: LabelledVolume) -> LabelledVolume:
    """Return a copy of `original` with random variants of anatomy and random artefacts of acquisition."""
    volume = original.copy()
    if rng.random() < 0.3:
        volume.cut_valve(rng)
    _alter_veins(rng, volume)
    if APPENDAGE in volume.openings:
        _alter_appendage(rng, volume)
    source = rng.choice(["mri", "ct", "clipped", "shell"], p=[0.25, 0.3, 0.2, 0.25])
    max_length_mm = rng.choice([4, 12])
    for vein in volume.veins:
        if source == "ct" and rng.random() < 0.88:
            volume.grow_vein_tree(rng, vein)
        elif source == "clipped":
            volume.clip_region(vein, rng.uniform(2, max_length_mm))
        elif source == "shell" and rng.random() < 0.6:
            volume.clip_region(vein, rng.uniform(4, 14))
        elif source == "mri" and vein in VEINS and rng.random() < 0.03:
            volume.bend_vein_onto_body(rng, vein)
    if {"LSPV", APPENDAGE} <= set(volume.openings):
        if rng.random() < 0.12:
            volume.fuse_appendage(rng)
        elif rng.random() < 0.25:
            volume.close_ridge(rng)
    if rng.random() < 0.06:
        volume.add_ventricle(rng)
    if source == "shell" and rng.random() < 0.8:
        volume.dilate_surface(rng)
    if rng.random() < (0.9 if source == "shell" else 0.25):
        volume.roughen_surface(rng, rng.uniform(0.4, 1.6), spike_count=rng.choice([0, 8, 25]))
    if rng.random() < 0.04:
        volume.cut_roof(rng)
    return volume


def _alter_veins(rng: np.random.Generator, volume: LabelledVolume) -> None:
    for vein in volume.veins:
        if rng.random() < 0.12:
            volume.move_vein(rng, vein, radius_range=(2.5, 8.5))
    if rng.random() < 0.35:
        volume.add_middle_vein(rng, radius_range=(2.0, 4.8))
        if MIDDLE_VEIN in volume.openings and rng.random() < 0.25:
            volume.clip_region(MIDDLE_VEIN, rng.uniform(4, 8))
    if rng.random() < 0.25 and set(VEINS) <= set(volume.openings):
        volume.remove_region(str(rng.choice(VEINS)), rng.uniform(0.6, 4))


def _alter_appendage(rng: np.random.Generator, volume: LabelledVolume) -> None:
    alteration = rng.choice(["none", "remove", "grow", "clip"], p=[0.3, 0.13, 0.45, 0.12])
    if alteration == "remove":
        volume.remove_region(APPENDAGE, rng.uniform(0.6, 4))
        return
    if alteration == "grow":
        volume.grow_appendage(rng)
    elif alteration == "clip":
        volume.clip_region(APPENDAGE, rng.uniform(3, 10))
    if rng.random() < 0.25:
        volume.widen_appendage_base(rng)
