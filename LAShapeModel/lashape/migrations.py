"""Upgrades of what earlier releases stored. Each function takes the content of a file and returns today's form.

Readers call these once, on loading, so no other code knows of older layouts. Scenes are upgraded by
`LAShapeModelLib.state.migrations`.
"""

import json
from typing import Any

from lashape.anatomy.legacy_doubts import parse_legacy_doubts
from lashape.defaults import IIR_THRESHOLD, LESION_SPACING_MM, LOW_VOLTAGE_MV
from lashape.diagnostics import make_error, make_info, make_warning

type JsonObject = dict[str, Any]


def migrate_build_summary(summary: JsonObject) -> JsonObject:
    """Upgrade a build.json that holds its notes and its subjects' flags as text."""
    if "diagnostics" in summary:
        return summary
    defaults = {"maps": [], "thresholds": {"iir": IIR_THRESHOLD, "voltage_mv": LOW_VOLTAGE_MV}}
    return {
        **defaults,
        **summary,
        "subjects": [_migrate_subject(row, summary["reference"]) for row in summary["subjects"]],
        "comparisons": [{"p_shape": None, "variable": "group"} | row for row in summary["comparisons"]],
        "diagnostics": _convert_notes(summary["notes"]),
    }


def migrate_statistics(content: JsonObject, comparisons: list[JsonObject]) -> JsonObject:
    """Upgrade a statistics.json that holds its notes as text. `comparisons` are the rows of the build's summary."""
    if "diagnostics" in content:
        return content
    return content | {
        "diagnostics": _convert_notes(content["notes"]),
        "table_diagnostics": _convert_notes(content["table_notes"]),
        "excluded": [],
        "comparisons": comparisons,
    }


def migrate_plan_summary(content: JsonObject) -> JsonObject:
    """Upgrade a plan.json that lacks its labels, or holds its lines' faults as text."""
    migrated = {"spacing": LESION_SPACING_MM, "thresholds": {}, "maps": [], "case_label": "", **content}
    if not migrated.get("labels"):
        # The labels are only in the note: "Anatomy: typical. Check the ostia of RSPV, LIPV."
        variant, _, veins = content["note"].removeprefix("Anatomy: ").partition(" Check the ostia of ")
        unsure = veins.rstrip(".").replace(",", " ").split()
        doubts = [f"unsure of {vein}" for vein in unsure]
        migrated["labels"] = {"variant": variant.rstrip("."), "unsure": unsure, "doubts": doubts}
    if "line_diagnostics" not in content:
        # Such a plan also predates the choice of estimator, so its intensity ratio is the "maximum".
        migrated["line_diagnostics"] = {
            name: make_error("line.stored_fault", "{text}", text=fault).to_dict() if fault else None
            for name, fault in content["faults"].items()
        }
        if "iir" in migrated["maps"]:
            provenance = json.dumps({"method": "maximum"})
            migrated["labels"] = {**migrated["labels"], "map_provenance/iir": provenance}
    return migrated


def _migrate_subject(row: JsonObject, reference: str | None) -> JsonObject:
    doubts = _split_clauses(row.get("doubts", ""))
    flags = [clause for clause in _split_clauses(row["flag"]) if clause not in doubts]
    diagnostics = [make_warning("legacy.flag", "{text}.", text=flag[:1].upper() + flag[1:]) for flag in flags]
    diagnostics += parse_legacy_doubts(doubts)
    return {"expected_error_mm": None, "doubts": "", **row} | {
        "role": "reference" if row["id"] == reference else "",
        "snapped": "",
        "diagnostics": [diagnostic.to_dict() for diagnostic in diagnostics],
    }


def _split_clauses(text: str) -> list[str]:
    return [clause for clause in text.split("; ") if clause]


def _convert_notes(notes: list[str]) -> list[JsonObject]:
    return [make_info("legacy.note", "{text}", text=text).to_dict() for text in notes]
