"""Names, label order and colours of the atrium's regions and openings."""

VEINS = ("RSPV", "RIPV", "LSPV", "LIPV")
APPENDAGE = "LAA"
MIDDLE_VEIN = "RMPV"
TRUNK = "LCPV"
VALVE = "MV"
ALL_VEINS = (*VEINS, MIDDLE_VEIN)
# The regions that protrude from the body and are separated from it by a planar section.
TUBULAR_REGIONS = (*VEINS, APPENDAGE, MIDDLE_VEIN)
VEINS_BY_SIDE = {"left": ("LSPV", "LIPV"), "right": ("RSPV", "RIPV", MIDDLE_VEIN)}
# A region's label is its index in this tuple. Stored files depend on the order.
REGIONS = ("body", *VEINS, APPENDAGE, MIDDLE_VEIN, VALVE)
BODY = 0

OPENING_FULL_NAMES = {
    "RSPV": "right superior pulmonary vein",
    "RIPV": "right inferior pulmonary vein",
    "LSPV": "left superior pulmonary vein",
    "LIPV": "left inferior pulmonary vein",
    APPENDAGE: "appendage neck",
    MIDDLE_VEIN: "right middle pulmonary vein",
    TRUNK: "left common trunk",
    VALVE: "mitral cap",
}
# RGB from 0 to 1. The four veins have the colours of the published CPD experiment.
COLOURS_BY_REGION: dict[str, tuple[float, ...]] = {
    "body": (0.86, 0.78, 0.74),
    "RSPV": (0.0, 0.42, 0.12),
    "RIPV": (0.45, 0.88, 0.35),
    "LSPV": (0.05, 0.15, 0.65),
    "LIPV": (0.45, 0.75, 1.0),
    APPENDAGE: (0.95, 0.6, 0.15),
    MIDDLE_VEIN: (0.2, 0.68, 0.55),
    TRUNK: (0.5, 0.35, 0.8),
    VALVE: (0.75, 0.35, 0.35),
}
