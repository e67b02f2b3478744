"""The members of Qt, CTK and Slicer classes that PythonQt exposes, as recorded from Slicer."""

import json
import re
from functools import cache
from pathlib import Path

RECORDINGS_DIRECTORY = Path(__file__).parent / "recorded"


def _expand_overloads(entries):
    """Map each method name to its signatures, with one signature per number of optional arguments supplied."""
    overloads = {}
    for entry in entries:
        name, argument_list = re.match(r"(\w+)\((.*)\)", entry).groups()
        arguments = argument_list.split(",") if argument_list else []
        required_count = sum(not argument.endswith("?") for argument in arguments)
        for count in range(len(arguments), required_count - 1, -1):
            overloads.setdefault(name, []).append(",".join(argument.rstrip("?") for argument in arguments[:count]))
    return overloads


def _load_recorded_classes():
    classes = json.loads((RECORDINGS_DIRECTORY / "qt-api.json").read_text("utf-8"))["classes"]
    for name, entry in json.loads((RECORDINGS_DIRECTORY / "slicer-api.json").read_text("utf-8"))["classes"].items():
        callables = entry.get("decorators", []) + entry.get("slots", []) + entry.get("invokables", [])
        classes[name] = entry | {
            "signals": _expand_overloads(entry.get("signals", [])),
            "methods": _expand_overloads(callables),
        }
    return classes


RECORDED_CLASSES = _load_recorded_classes()


@cache
def get_members(name):
    """Map each member of class `name` to its kind and its signatures, type or value. A property hides a method."""
    entry = RECORDED_CLASSES.get(name) or RECORDED_CLASSES["QWidget"]
    members_by_name = dict(get_members(entry["base"])) if entry.get("base") else {}
    for kind in ("methods", "signals"):
        for member, signatures in entry.get(kind, {}).items():
            inherited_kind, inherited = members_by_name.get(member, (kind, []))
            if inherited_kind != "property":
                members_by_name[member] = (
                    kind,
                    signatures + [s for s in inherited if inherited_kind == kind and s not in signatures],
                )
    members_by_name |= {member: ("enum", value) for member, value in entry.get("enums", {}).items()}
    properties = entry.get("properties", [])
    return members_by_name | {
        member: ("property", properties[member] if isinstance(properties, dict) else None) for member in properties
    }


def get_member(name, attribute):
    return get_members(name).get(attribute, (None, None))
