"""The node reference roles and node attributes that scenes store. Changing one needs a migration.

The role of a displayable node is `<view>/<name>`, where `<view>` is a value of `View`.
"""

# Set on every node that the module creates.
ROLE_ATTRIBUTE = "LAShapeModel.Role"
# Set on a patient's parameter node and on the patient's subject hierarchy folder.
PATIENT_ATTRIBUTE = "LAShapeModel.Patient"
# A patient's node is named `<patient name> <title>`.
TITLE_ATTRIBUTE = "LAShapeModel.Title"
# "yes" on a model whose colours need a legend.
LEGEND_ATTRIBUTE = "LAShapeModel.Legend"
# A checksum of a curve's control points as the module drew them.
DRAWN_ATTRIBUTE = "LAShapeModel.Drawn"

# A patient's inputs. The late-gadolinium scan may be the same node as the scan.
SCAN = "scan"
LGE = "lge"
SHAPE = "shape"
# A markups node on a model's mean, to carry over to the plan. Several patients may refer to it, and none owns it.
CARRY_SOURCE = "carry source"

# A patient's derived nodes.
ATRIUM_SURFACE = "atrium/wall"
OSTIUM_RINGS = "atrium/rings"
FIT_SURFACE = "fit/wall"
PLAN_SURFACE = "plan/wall"
LESIONS = "plan/lesions"
# Superseded nodes that may hold a user's edits.
ARCHIVED_PREFIX = "aside/"

# The session's nodes.
CURRENT_PATIENT = "patient"
ERROR_SURFACE = "errors/wall"
COMPARISON_SURFACE = "comparison/wall"
MODES_SURFACE = "modes/wall"
FLAT_MAP = "flat map"
COLOUR_SCALE_PREFIX = "colours "


def get_ostium_role(vein: str) -> str:
    """Return the role of the point list that holds one vein's ostium."""
    return f"atrium/{vein}"


def get_diameter_role(vein: str) -> str:
    """Return the role of the line that shows one vein's ostial diameter on the fit."""
    return f"fit/{vein} diameter"
