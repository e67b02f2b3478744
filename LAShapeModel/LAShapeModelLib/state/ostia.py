"""A patient's `Ostia`, to and from the stored values and the point lists that the user can drag."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lashape import Landmark, Ostia
from lashape.diagnostics import Diagnostic
from lashape.toolkit import PROPOSED, VEINS, format_landmark_description, parse_landmark_description
from LAShapeModelLib.mrml.markups import convert_node_to_markup
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.provenance import signatures_match
from LAShapeModelLib.state.records import StoredOstia


def read_stored_ostia(patient: PatientRecord) -> Ostia:
    """Return the ostia as last stored, without any later drag or deletion."""
    stored = patient.ostia
    marks = {
        name: parse_landmark_description(np.array(position), description)
        for name, (position, description) in stored.marks.items()
    }
    rings = {name: np.array(ring) for name, ring in stored.rings.items()}
    diagnostics = tuple(map(Diagnostic.from_dict, stored.diagnostics))
    return Ostia(marks, frozenset(stored.absent), stored.reviewed, rings, stored.variant, diagnostics=diagnostics)


def read_scene_ostia(patient: PatientRecord) -> Ostia:
    """Return the ostia with the positions that their point lists have now. A moved ostium has no ring."""
    stored = read_stored_ostia(patient)
    # Deleting the mesh clears the view. It must not delete the ostia from the study's files.
    if not patient.get_node(roles.ATRIUM_SURFACE):
        return stored

    marks = dict(stored.marks)
    for vein in VEINS:
        node = patient.get_node(roles.get_ostium_role(vein))
        if points := convert_node_to_markup(node).points if node else []:
            marks[vein] = parse_landmark_description(points[0].position, points[0].description)
        else:
            marks.pop(vein, None)
    moved_names = find_moved_landmarks(stored.marks, marks)
    rings = {name: ring for name, ring in stored.rings.items() if name in marks and name not in moved_names}
    is_reviewed = stored.reviewed and set(stored.marks) <= set(marks)
    return replace(stored, marks=marks, absent=stored.absent - set(marks), reviewed=is_reviewed, rings=rings)


def find_moved_landmarks(before: Mapping[str, Landmark], after: Mapping[str, Landmark]) -> list[str]:
    """Return the names in `after` that are new or have another position than in `before`."""
    return [
        name
        for name, mark in after.items()
        if name not in before or not signatures_match(before[name].position.tolist(), mark.position.tolist())
    ]


def store_ostia(patient: PatientRecord, ostia: Ostia) -> None:
    """Store the ostia and their signature. The point lists are not changed."""
    marks = {name: (mark.position.tolist(), format_landmark_description(mark)) for name, mark in ostia.marks.items()}
    rings = convert_rings_to_lists(ostia.rings)
    diagnostics = [diagnostic.to_dict() for diagnostic in ostia.diagnostics]
    patient.ostia = StoredOstia(marks, rings, sorted(ostia.absent), ostia.reviewed, ostia.variant, diagnostics)
    patient.ostia_signature = _compute_ostia_signature(ostia)
    if not patient.detected_rings:
        patient.detected_rings = rings


def compute_ostia_digest(ostia: Ostia) -> str:
    """Return text that differs between ostia that would be written as different files."""
    marks = [(name, mark.position.round(3).tolist(), str(mark.source)) for name, mark in sorted(ostia.marks.items())]
    return repr((marks, sorted(ostia.absent), ostia.reviewed))


def convert_rings_to_lists(rings: Mapping[str, np.ndarray]) -> dict[str, list[list[float]]]:
    """Convert (n, 3) rings to JSON types."""
    return {name: ring.tolist() for name, ring in rings.items()}


def _compute_ostia_signature(ostia: Ostia) -> list[float]:
    """Cover the user's corrections only. Proposals are a function of the shape, which has its own signature."""
    signature: list[float] = []
    for index, vein in enumerate(VEINS):
        if vein in ostia.absent:
            signature += [index]
        elif vein in ostia.marks and ostia.marks[vein].source != PROPOSED:
            signature += [index, *ostia.marks[vein].position.tolist()]
    return signature
