"""The ostial diameters of a fit, drawn on the anatomy."""

import numpy as np
import slicer
from scipy.spatial.distance import cdist

from lashape.toolkit import COLOURS_BY_REGION, VEINS
from LAShapeModelLib.mrml.markups import set_control_points
from LAShapeModelLib.scene import display
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.patient_record import PatientRecord

_GLYPH_SIZE_MM = 1.5
_LINE_THICKNESS = 0.6


def draw_diameters(patient: PatientRecord) -> None:
    """Draw the longest chord of each ostium's ring, labelled with the fit's measurement."""
    rings = patient.fit_curves.rings
    for vein in VEINS:
        role = roles.get_diameter_role(vein)
        text = patient.get_diameter_text(vein)
        if not text or vein not in rings:
            patient.remove_nodes(role)
            continue
        ring = np.array(rings[vein])
        chord = ring[list(np.unravel_index(cdist(ring, ring).argmax(), (len(ring), len(ring))))]
        lower, upper = chord[np.argsort(chord[:, 2])]
        # Label superior veins at the top and inferior ones at the bottom, so that neighbours do not overlap.
        endpoints = [lower, upper] if vein[1] == "S" else [upper, lower]

        node = patient.get_or_create_node(role, "vtkMRMLMarkupsLineNode", f"{vein} diameter")
        with slicer.util.NodeModify(node):
            set_control_points(node, np.array(endpoints))
            node.SetNthControlPointLabel(0, "")
            node.SetNthControlPointLabel(1, f"{vein} {text}")
            node.SetLocked(True)
        display.style_control_points(node, COLOURS_BY_REGION[vein], _GLYPH_SIZE_MM)
        node.GetDisplayNode().SetVisibility2D(False)
        node.GetDisplayNode().SetLineThickness(_LINE_THICKNESS)
