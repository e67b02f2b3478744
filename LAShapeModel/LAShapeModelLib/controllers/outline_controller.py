"""Writing the segmenter's masks into a patient's segmentation node, with undo for corrections."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from lashape.errors import InputError
from lashape.toolkit import flip_ras_lps
from LAShapeModelLib.controllers.mask_merge import merge_masks, pack_mask, unpack_mask
from LAShapeModelLib.controllers.patient_binding import PatientBinding
from LAShapeModelLib.controllers.undo import get_undo_stack
from LAShapeModelLib.mrml.shapes import compute_signature
from LAShapeModelLib.mrml.volumes import convert_node_to_image, set_segment_mask
from LAShapeModelLib.state import roles
from LAShapeModelLib.state.patient_lookup import replace_shape
from LAShapeModelLib.state.patient_record import PatientRecord
from LAShapeModelLib.state.provenance import signatures_match
from LAShapeModelLib.state.records import PackedMask, SegmentationClicks, View

# Faint enough to check the blood pool's edge through the fill.
_FILL_OPACITY = 0.2


@dataclass(frozen=True)
class _Correction:
    """The state before one correction, and the segment before and after it."""

    clicks: SegmentationClicks
    automatic_mask: PackedMask | None
    mask_before: PackedMask
    mask_after: PackedMask


class OutlineController(PatientBinding):
    """The segmentation that the module made from a patient's scan."""

    @property
    def has_manual_edits(self) -> bool:
        """Whether the shape is anything but the segmenter's unedited output."""
        patient = self._patient
        if not (patient.has_mesh and patient.clicks):
            return True
        return not signatures_match(patient.clicks.signature, compute_signature(patient.shape))

    def load_mask(self, mask: sitk.Image, clicks: SegmentationClicks, node: Any = None) -> Any:
        """Make the segmenter's output the patient's shape.

        Args:
            mask: The segmenter's output, in LPS.
            clicks: The points that it was made from.
            node: The segmentation node to write to, or None for a new one. If that is the patient's shape already and
                `clicks` correct it, its manual edits are preserved and the correction can be undone.

        Returns:
            The segmentation node.
        """
        patient = self._patient
        previous_clicks = patient.clicks
        is_correction = bool(clicks.inside or clicks.outside) and node is not None and node is patient.shape
        if is_correction and previous_clicks and patient.has_mesh:
            self._apply_correction(mask, clicks, previous_clicks)
        else:
            node = node or create_segmentation_node(patient)
            replace_shape(patient, node)
            set_segment_mask(node, mask)
            patient.clicks = replace(clicks, signature=compute_signature(node))
            get_undo_stack(patient, View.ATRIUM).clear()
        patient.automatic_mask = pack_mask(mask)
        return node

    def undo_correction(self) -> None:
        """Revert the last correction. Manual edits made since are preserved."""
        patient = self._patient
        undo_stack = get_undo_stack(patient, View.ATRIUM)
        if not (undo_stack and patient.clicks and patient.has_mesh):
            raise InputError("scene.nothing_to_undo", "There is nothing to undo.")
        correction: _Correction = undo_stack.pop()
        present_mask = convert_node_to_image(patient.shape, first_segment_only=True)
        restored_mask = merge_masks(
            unpack_mask(correction.mask_after), present_mask, unpack_mask(correction.mask_before)
        )
        set_segment_mask(patient.shape, restored_mask)
        patient.clicks = correction.clicks
        patient.automatic_mask = correction.automatic_mask

    def _apply_correction(
        self, mask: sitk.Image, clicks: SegmentationClicks, previous_clicks: SegmentationClicks
    ) -> None:
        patient = self._patient
        node = patient.shape
        mask_before = convert_node_to_image(node, first_segment_only=True)
        has_manual_edits = self.has_manual_edits
        if has_manual_edits:
            # Older scenes lack the automatic mask. Every difference then counts as an edit, except at the new click.
            base = unpack_mask(patient.automatic_mask) if patient.automatic_mask else mask
            old_points = previous_clicks.inside + previous_clicks.outside
            new_points = [flip_ras_lps(point) for point in clicks.inside + clicks.outside if point not in old_points]
            mask = merge_masks(base, mask_before, mask, new_points)
            if not np.any(sitk.GetArrayViewFromImage(mask)):
                raise InputError("scene.correction_empties_outline", "That correction would leave no outline.")
        set_segment_mask(node, mask)
        patient.clicks = replace(clicks, signature=[] if has_manual_edits else compute_signature(node))
        correction = _Correction(previous_clicks, patient.automatic_mask, pack_mask(mask_before), pack_mask(mask))
        get_undo_stack(patient, View.ATRIUM).append(correction)


def create_segmentation_node(patient: PatientRecord) -> Any:
    """Create an empty segmentation node on the grid of the patient's scan, for `replace_shape`."""
    node = patient.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetAttribute(roles.ROLE_ATTRIBUTE, roles.SHAPE)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity2DFill(_FILL_OPACITY)
    if patient.scan:
        node.SetReferenceImageGeometryParameterFromVolumeNode(patient.scan)
    return node
