"""The choices and defaults that the functions, the command line and the panel share. It imports nothing."""

ANATOMICAL, CPD = "anatomical", "cpd"
METHODS = (ANATOMICAL, CPD)
# The axes that a mesh or points may be given in.
AXES = ("lps", "ras", "carto")
# Selects the shipped model wherever a model's path is accepted.
ATLAS = "atlas"
# With fewer subjects, PCA has under two modes and leave-one-out validation is impossible.
MIN_SUBJECT_COUNT = 3
# CPD's kernel width in RMS radii, and its regularisation weight: the values of Myronenko and Song.
CPD_BETA = 2.0
CPD_LAMBDA = 2.0
# How much of each vein is kept beyond its ostium, as in the Left Atrial Segmentation Challenge.
TRIM_MM = 10.0
# A shorter stump has no closed cross-section, and no scan shows a longer vein.
TRIM_LIMITS_MM = (2, 100)
# The distance from the ostia to the antral loops, and the maximum inter-lesion distance: common practice, uncited.
ANTRAL_DISTANCE_MM = 8.0
LESION_SPACING_MM = 5.0
# The choices of the option `lines`, and the lines that each adds to the two antral loops.
LINE_CHOICES = {
    "isolation": (),
    "box": ("roof", "floor"),
    "roof": ("roof",),
    "floor": ("floor",),
    "mitral": ("mitral",),
    "gaps": (),
}
ALL_LINES = ("box", "mitral")
# Wall is fibrotic above this ratio of its intensity to the blood's. Centres differ, and use 0.97 to 1.32.
IIR_THRESHOLD = 1.2
# Wall has low voltage below this bipolar amplitude, as in OpenEP.
LOW_VOLTAGE_MV = 0.5
