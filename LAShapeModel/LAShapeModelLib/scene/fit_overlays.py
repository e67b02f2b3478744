"""Curves drawn on a patient's fit: the gaps in the scar, and the appendage's closure geometry."""

import numpy as np
import slicer

from lashape import Atrium
from lashape.toolkit import (
    APPENDAGE,
    CLOSED_CURVE,
    COLOURS_BY_REGION,
    GAP_COLOUR,
    OPEN_CURVE,
    Markup,
    Thresholds,
    analyze_appendage,
    get_gap_strokes,
)
from LAShapeModelLib.mrml.models import set_model_polylines
from LAShapeModelLib.scene import curves
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.records import FitCurves

GAPS_ROLE = "fit/gaps"
_APPENDAGE_ROLE_PREFIX = "fit/appendage "
_CENTRELINE = "centreline"
_LANDING_ZONE = "landing zone"
_LANDING_ZONE_COLOUR = (0.8, 0.2, 0.8)
_GAP_RADIUS_MM = 1.0


def compute_fit_curves(atrium: Atrium, thresholds: Thresholds) -> FitCurves:
    """Compute the curves from the patient's own surface. This does not access the scene."""
    appendage_curves = {}
    if geometry := analyze_appendage(atrium):
        appendage_curves = {_CENTRELINE: geometry.centreline.tolist(), "ostium": geometry.ostium.ring.tolist()}
        if geometry.landing_zone:
            appendage_curves[_LANDING_ZONE] = geometry.landing_zone.ring.tolist()
    rings = {name: opening.ring.tolist() for name, opening in atrium.openings.items()}
    return FitCurves(
        rings, [stroke.points.tolist() for stroke in get_gap_strokes(atrium, thresholds)], appendage_curves
    )


def draw_gaps(patient: PatientRecord) -> None:
    """Draw the fit's gaps as tubes, if it has any."""
    if gaps := patient.fit_curves.gaps:
        model = patient.get_or_create_node(GAPS_ROLE, "vtkMRMLModelNode", "scar gaps")
        set_model_polylines(model, list(map(np.array, gaps)), radius_mm=_GAP_RADIUS_MM)
        model.GetDisplayNode().SetColor(*GAP_COLOUR)


def draw_appendage(patient: PatientRecord, is_visible: bool) -> None:
    """Create or remove the appendage's centreline, ostium and landing zone, which show through the surface."""
    if not is_visible:
        patient.remove_nodes(*patient.get_roles(_APPENDAGE_ROLE_PREFIX))
        return
    for name, points in patient.fit_curves.appendage.items():
        colour = _LANDING_ZONE_COLOUR if name == _LANDING_ZONE else COLOURS_BY_REGION[APPENDAGE]
        markup = Markup.from_positions(
            OPEN_CURVE if name == _CENTRELINE else CLOSED_CURVE, name, np.array(points), colour
        )
        node = curves.draw_markup(patient, f"{_APPENDAGE_ROLE_PREFIX}{name}", f"appendage {name}", markup)
        node.SetLocked(True)
        with slicer.util.NodeModify(node.GetDisplayNode()):
            node.GetDisplayNode().SetOccludedVisibility(True)
            node.GetDisplayNode().SetOccludedOpacity(0.9)
