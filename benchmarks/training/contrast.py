"""Random tissue intensities for a phantom, on the segmenter's scale: background 0 and atrial blood 1."""

import numpy as np

from benchmarks.training.phantom import Tissue

_LEFT_HEART = [
    Tissue.AORTA,
    Tissue.LEFT_VENTRICLE,
    Tissue.DISTAL_VEIN,
    Tissue.TRANSITIONAL_VEIN,
    Tissue.BODY,
    Tissue.VEIN,
    Tissue.APPENDAGE,
    Tissue.APPENDAGE_MIDDLE,
    Tissue.APPENDAGE_TIP,
]
_RIGHT_HEART = [Tissue.VENA_CAVA, Tissue.RIGHT_ATRIUM, Tissue.RIGHT_VENTRICLE, Tissue.PULMONARY_ARTERY]
_VEINS = [Tissue.DISTAL_VEIN, Tissue.TRANSITIONAL_VEIN, Tissue.VEIN]
_CT_FRACTION = 0.75


def draw_contrast(rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Draw the contrast of a CT or an MR angiogram.

    Returns:
        The intensity of each `Tissue`, which is negative for lung in CT, and the standard deviation of the noise.
    """
    levels, noise_sd = _draw_ct(rng) if rng.random() < _CT_FRACTION else _draw_mr_angiogram(rng)
    levels[[Tissue.AORTA, Tissue.LEFT_VENTRICLE]] *= rng.normal(1, 0.05) + rng.normal(0, 0.02, 2)
    levels[_VEINS] *= rng.normal(1, 0.04)
    # Slow filling and trabeculae make the appendage dimmer towards its tip.
    dimming = rng.uniform(0, rng.choice([0.15, 0.55])) * (1 - levels[Tissue.WALL])
    levels[Tissue.APPENDAGE :] -= dimming * np.array([0.15, 0.6, 1])
    levels[Tissue.RIDGE] = levels[Tissue.WALL] + rng.uniform(-0.3, 0.3) * (1 - levels[Tissue.WALL])
    return levels, noise_sd


def _draw_ct(rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Draw Hounsfield units for anything from a venous-phase chest CT to a cardiac angiogram, and normalise them."""
    uniform = rng.uniform
    blood = np.exp(uniform(np.log(120), np.log(700)))
    levels = np.zeros(len(Tissue))
    levels[_LEFT_HEART] = blood
    is_equilibrium = rng.random() < (0.7 if blood < 250 else 0.25)
    right_heart = blood * (uniform(0.85, 1.15) if is_equilibrium else np.exp(uniform(-1.5, 0.6)))
    levels[_RIGHT_HEART] = np.maximum(right_heart * np.exp(rng.normal(0, 0.05 if is_equilibrium else 0.2, 4)), 45)
    if rng.random() < 0.3:
        levels[Tissue.VENA_CAVA] = uniform(300, 1500)
    levels[Tissue.CARDIAC_VEIN] = uniform(60, blood)
    levels[[Tissue.LUNG, Tissue.AIRWAY]] = uniform(-900, -650), -980
    levels[Tissue.FAT] = uniform(-120, -30)
    levels[[Tissue.SOFT_TISSUE, Tissue.LIVER]] = uniform(10, 70), uniform(40, 130)
    levels[Tissue.MYOCARDIUM] = min(uniform(55, 140), 0.65 * blood)
    levels[Tissue.WALL] = uniform(0, min(110, 0.6 * blood))
    levels[[Tissue.MARROW, Tissue.CORTICAL_BONE]] = uniform(80, 320), uniform(300, 900)
    # Normalisation maps about -200 HU to 0, or air if it does not recognise the image as CT.
    background = uniform(-300, -140) if rng.random() < 0.93 else -1000
    return (levels - background) / (blood - background), uniform(5, min(50, 0.2 * blood)) / (blood - background)


def _draw_mr_angiogram(rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Draw a contrast-enhanced MR angiogram or another bright-blood sequence, whose tissues vary independently."""
    uniform = rng.uniform
    levels = uniform(0.2, 1, len(Tissue)) * uniform(0.1, 0.7)
    levels[_LEFT_HEART] = 1
    levels[[*_RIGHT_HEART, Tissue.CARDIAC_VEIN]] = uniform(0.3, 1.3) * np.exp(rng.normal(0, 0.12, 5))
    levels[[Tissue.LUNG, Tissue.AIRWAY]] = uniform(0, 0.2), 0
    if rng.random() < 0.2:
        levels[Tissue.FAT] = uniform(0.6, 1.5)
    return levels, uniform(0.02, 0.14)
