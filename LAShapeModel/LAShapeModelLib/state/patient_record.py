"""One patient in the scene: a scan or a shape, and everything derived from it."""

import zlib
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any, override

from LAShapeModelLib.state import roles
from LAShapeModelLib.state.parameter_node import ParameterNodeRecord, StoredValue, rename_node
from LAShapeModelLib.state.provenance import Provenance, ResultInput
from LAShapeModelLib.state.records import (
    FitCurves,
    FitSummary,
    FormattedMeasurement,
    PackedMask,
    PlanLineRow,
    PlanSettings,
    SegmentationClicks,
    StoredOstia,
    ThresholdSettings,
    View,
)

# The version of a patient's parameters. See `migrations`.
PATIENT_FORMAT_VERSION = 2


class PatientRecord(ParameterNodeRecord):
    """A patient's derived nodes carry the patient's name and share one subject hierarchy folder."""

    format_version = StoredValue[int]("format version", 1)
    name = StoredValue[str]("name", "")
    # The name that the scan or shape node had when the patient was last named after it.
    source_name = StoredValue[str]("source name", "")
    # Entered by the user, for reports.
    case_label = StoredValue[str]("case label", "")

    # The options `image` and `series` that read the scan, if the module loaded it.
    scan_source = StoredValue[dict[str, Any]]("scan source", {})
    # The shape's path, if the shape is a file and not a node.
    shape_file = StoredValue[str]("shape file", "")
    shape_signature = StoredValue[list[float]]("shape signature", [])
    # `Diagnostic.to_dict()` of the reason why the shape has no mesh.
    shape_error = StoredValue[dict[str, Any] | None]("shape error", None)
    # The axes of a file of points that does not state them.
    axes = StoredValue[str | None]("axes", None)
    clicks = StoredValue[SegmentationClicks | None]("clicks", None, SegmentationClicks)
    # The segmenter's last output. Its difference from the segmentation is the user's manual edits.
    automatic_mask = StoredValue[PackedMask | None]("automatic mask", None, PackedMask)
    # The shape's signature when the user confirmed the outline.
    checked_shape_signature = StoredValue[list[float]]("checked shape signature", [])
    lge_signature = StoredValue[list[float]]("lge signature", [])
    # Whether the user has overruled a doubt about the scan's segmentation, and one about the shape or ostia.
    is_scan_trusted = StoredValue[bool]("trusted scan", False)
    is_shape_trusted = StoredValue[bool]("trusted", False)

    ostia = StoredValue[StoredOstia]("ostia", StoredOstia(), StoredOstia)
    ostia_signature = StoredValue[list[float]]("ostia signature", [])
    # The rings last detected, to which clicks snap, and the signature of the shape that they were detected on.
    detected_rings = StoredValue[dict[str, list[list[float]]]]("found rings", {})
    detection_shape_signature = StoredValue[list[float]]("proposal basis", [])

    # The study and subject that this patient is saved to, and the content of its files when last written.
    study_directory = StoredValue[str]("study", "")
    subject_id = StoredValue[str]("subject", "")
    # The ID that the user has typed for this patient and not yet added.
    typed_subject_id = StoredValue[str]("typed subject id", "")
    saved_ostia_digest = StoredValue[str]("saved ostia", "")
    saved_shape_signature = StoredValue[list[float]]("subject basis", [])

    # The settings of the next fit and plan. A `model_path` of None is the atlas.
    thresholds = StoredValue[ThresholdSettings]("thresholds", ThresholdSettings(), ThresholdSettings)
    model_path = StoredValue[str | None]("model", None)
    plan_settings = StoredValue[PlanSettings]("plan settings", PlanSettings(), PlanSettings)

    fit_provenance = StoredValue[Provenance]("fit provenance", Provenance(), Provenance)
    fit_summary = StoredValue[FitSummary]("fit origin", FitSummary(), FitSummary)
    measurements = StoredValue[list[FormattedMeasurement]]("measurements", [], FormattedMeasurement)
    fit_curves = StoredValue[FitCurves]("fit curves", FitCurves(), FitCurves)
    visible_map = StoredValue[str]("shown map", "")

    # A plan's lines normally depend on the anatomy alone, so its fibrosis map has a provenance of its own.
    plan_provenance = StoredValue[Provenance]("plan provenance", Provenance(), Provenance)
    plan_map_provenance = StoredValue[Provenance]("plan map provenance", Provenance(), Provenance)
    # False for a plan that was opened from a directory or an older scene, which record no distances.
    are_plan_settings_known = StoredValue[bool]("plan settings known", False)
    plan_lines = StoredValue[list[PlanLineRow]]("plan lines", [], PlanLineRow)
    # Each curve's LPS control points when `plan_lines` was computed.
    checked_control_points = StoredValue[dict[str, list[list[float]]]]("checked control points", {})
    # `Atrium.to_label_arrays()`, without the point arrays, which the plan's model node holds.
    plan_labels = StoredValue[dict[str, Any]]("plan labels", {})
    plan_note = StoredValue[str]("plan note", "")
    has_plan_doubts = StoredValue[bool]("plan has doubts", False)
    # `compute_report_checksum()` when the patient's report was last written.
    reported_checksum = StoredValue[int | None]("reported checksum", None)

    def __init__(self, scene: Any, parameter_node: Any) -> None:
        super().__init__(scene)
        self._parameter_node = parameter_node

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PatientRecord) and other._parameter_node is self._parameter_node

    def __hash__(self) -> int:
        return hash(self._parameter_node)

    @override
    def get_parameter_node(self, create: bool = False) -> Any:
        return self._parameter_node

    @override
    def get_roles(self, prefix: str = "") -> list[str]:
        """Return the roles of the nodes that the patient owns."""
        return [role for role in super().get_roles(prefix) if role != roles.CARRY_SOURCE]

    @property
    def is_in_scene(self) -> bool:
        return bool(self.scene.IsNodePresent(self._parameter_node))

    @property
    def scan(self) -> Any:
        return self.get_node(roles.SCAN)

    @property
    def shape(self) -> Any:
        """The node or path, or None. If the file is missing, as on another computer, the saved mesh replaces it."""
        if not self.shape_file:
            return self.get_node(roles.SHAPE)
        path = Path(self.shape_file)
        return path if path.exists() else self.get_node(roles.ATRIUM_SURFACE)

    @property
    def has_mesh(self) -> bool:
        return bool(self.shape and self.get_node(roles.ATRIUM_SURFACE) and not self.shape_error)

    @property
    def present_lge_signature(self) -> list[float]:
        """The late-gadolinium scan's signature. Empty if there is none, or its node has been deleted."""
        return self.lge_signature if self.get_node(roles.LGE) else []

    def make_provenance(self, view: View) -> Provenance:
        """Return the provenance that a fit or a plan would have if it were computed now."""
        if view == View.FIT:
            settings = asdict(self.thresholds) | {"model": self.model_path}
            return Provenance(self.shape_signature, self.ostia_signature, self.present_lge_signature, settings=settings)
        return self.make_plan_provenance(self.plan_settings, self.thresholds)

    def make_plan_provenance(self, plan_settings: PlanSettings, thresholds: ThresholdSettings) -> Provenance:
        """Return the provenance of a plan with these settings. Only lines across scar gaps depend on the maps."""
        settings = asdict(plan_settings)
        del settings["spacing"]  # A new spacing places the lesions along the existing lines.
        if "gaps" not in plan_settings.lines:
            return Provenance(self.shape_signature, self.ostia_signature, settings=settings)
        settings |= asdict(thresholds)
        return Provenance(self.shape_signature, self.ostia_signature, self.present_lge_signature, settings=settings)

    def make_map_provenance(self, thresholds: ThresholdSettings | None = None) -> Provenance:
        """Return the provenance of a fibrosis map measured now, with `thresholds` or else the patient's own."""
        if not self.present_lge_signature:
            return Provenance()
        method = (thresholds or self.thresholds).fibrosis_method
        return Provenance(lge=self.lge_signature, settings={"fibrosis_method": str(method)})

    def compute_report_checksum(self) -> int:
        """Compute a checksum of everything that the patient's report depends on."""
        content = self.make_provenance(View.FIT), self.plan_settings, self.checked_control_points, self.case_label
        return zlib.crc32(repr(content).encode())

    def get_surface(self, view: View) -> Any:
        """Return the model node of the atrium, the fit or the plan, or None."""
        return self.get_node(f"{view}/wall")

    def find_changed_inputs(self, view: View) -> list[ResultInput]:
        """Return the inputs of the fit or plan that have changed since it was computed. Empty if there is none."""
        if view == View.ATRIUM or not self.get_surface(view):
            return []
        provenance = self.fit_provenance if view == View.FIT else self.plan_provenance
        return provenance.find_changed_inputs(self.make_provenance(view))

    def has_current_result(self, view: View) -> bool:
        """Return whether the fit or plan exists and is not outdated."""
        return bool(self.get_surface(view)) and not self.find_changed_inputs(view)

    def get_diameter_text(self, vein: str) -> str:
        """Return a vein's largest and smallest ostial diameter as "21 × 15 mm", or "" if the fit has none."""
        values = {row.name: row.value for row in self.measurements}
        diameters = [values.get(f"{vein}_{extreme}_diameter_mm", "") for extreme in ("largest", "smallest")]
        return f"{' × '.join(diameters)} mm" if all(diameter[:1].isdigit() for diameter in diameters) else ""

    def get_plan_curves(self) -> dict[str, Any]:
        """Return the plan's curve nodes by line name in the table's order, including those carried over."""
        nodes = {role.removeprefix("plan/"): self.get_node(role) for role in self.get_roles("plan/")}
        names = dict.fromkeys([*(row.name for row in self.plan_lines if row.name in nodes), *nodes])
        return {name: nodes[name] for name in names if nodes[name].IsA("vtkMRMLMarkupsCurveNode")}

    def get_derived_roles(self) -> list[str]:
        """Return the roles of all owned nodes but the scans."""
        return [role for role in self.get_roles() if role not in (roles.SCAN, roles.LGE)]

    def clear_values(self) -> None:
        """Reset every value but the name. Node references are kept."""
        name = self.name
        self._parameter_node.UnsetAllParameters()
        self.name = name
        self.format_version = PATIENT_FORMAT_VERSION

    @override
    def get_or_create_node(self, role: str, class_name: str, name: str) -> Any:
        """As the base class does, but `name` is the title that follows the patient's name."""
        is_new = self.get_node(role) is None
        node = super().get_or_create_node(role, class_name, f"{self.name} {name}")
        node.SetAttribute(roles.TITLE_ATTRIBUTE, name)
        if is_new:
            self.move_to_hierarchy_folder(node)
        return node

    def adopt_node(self, role: str, node: Any, title: str) -> None:
        """Take ownership of an existing node, and name it after the patient."""
        self.set_node(role, node)
        node.SetAttribute(roles.ROLE_ATTRIBUTE, role)
        node.SetAttribute(roles.TITLE_ATTRIBUTE, title)
        rename_node(node, f"{self.name} {title}")
        self.move_to_hierarchy_folder(node)

    def archive_node(self, role: str, suffix: str) -> None:
        """Free `role`, and keep its node hidden, with `suffix` in its name, because it may hold a user's edits."""
        node = self.get_node(role)
        number = next(number for number in count(1) if not self.get_node(f"{roles.ARCHIVED_PREFIX}{number}"))
        archived_role = f"{roles.ARCHIVED_PREFIX}{number}"
        self.set_node(role, None)
        if title := node.GetAttribute(roles.TITLE_ATTRIBUTE):
            self.adopt_node(archived_role, node, f"{title} ({suffix}{'' if number == 1 else f' {number}'})")
        else:
            self.set_node(archived_role, node)
        node.SetDisplayVisibility(False)

    def move_to_hierarchy_folder(self, node: Any) -> None:
        """Put a node in the patient's subject hierarchy folder, creating that if needed."""
        hierarchy = self.scene.GetSubjectHierarchyNode()
        folder_item = self._find_folder_item() or self._create_folder_item()
        if item := hierarchy.GetItemByDataNode(node):
            hierarchy.SetItemParent(item, folder_item)
        else:
            hierarchy.CreateItem(folder_item, node)

    def rename(self, name: str) -> None:
        """Rename the patient, the subject hierarchy folder and the derived nodes."""
        folder_item = self._find_folder_item()
        self.name = name
        if folder_item:
            self._name_folder_item(folder_item)
        self.update_node_names()

    def update_node_names(self) -> None:
        """Name the derived nodes after the patient, and mark those of an outdated result."""
        outdated_prefixes = tuple(f"{view}/" for view in (View.FIT, View.PLAN) if self.find_changed_inputs(view))
        for role in self.get_derived_roles():
            node = self.get_node(role)
            if title := node.GetAttribute(roles.TITLE_ATTRIBUTE):
                rename_node(node, f"{self.name} {title}{' (outdated)' if role.startswith(outdated_prefixes) else ''}")

    def _find_folder_item(self) -> int:
        """Return the folder's item ID, or 0. Item IDs change when a scene is opened, so none is stored."""
        hierarchy = self.scene.GetSubjectHierarchyNode()
        for role in self.get_derived_roles():
            item = hierarchy.GetItemByDataNode(self.get_node(role))
            parent = hierarchy.GetItemParent(item) if item else 0
            if parent and hierarchy.GetItemAttribute(parent, roles.PATIENT_ATTRIBUTE) == self.name:
                return parent
        return 0

    def _create_folder_item(self) -> int:
        hierarchy = self.scene.GetSubjectHierarchyNode()
        scan_item = hierarchy.GetItemByDataNode(self.scan) if self.scan else 0
        parent = hierarchy.GetItemParent(scan_item) if scan_item else hierarchy.GetSceneItemID()
        folder_item = hierarchy.CreateFolderItem(parent, self.name)
        self._name_folder_item(folder_item)
        return folder_item

    def _name_folder_item(self, folder_item: int) -> None:
        hierarchy = self.scene.GetSubjectHierarchyNode()
        hierarchy.SetItemName(folder_item, f"{self.name} left atrium")
        hierarchy.SetItemAttribute(folder_item, roles.PATIENT_ATTRIBUTE, self.name)
