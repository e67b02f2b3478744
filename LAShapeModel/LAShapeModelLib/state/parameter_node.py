"""Typed values and node references in a `vtkMRMLScriptedModuleNode`, which the scene saves."""

import json
from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import Any

import slicer

from LAShapeModelLib.state.roles import ROLE_ATTRIBUTE


class ParameterNodeRecord(ABC):
    """Refers to nodes by role, never by name. Subclasses declare their values as `StoredValue`."""

    def __init__(self, scene: Any) -> None:
        self.scene = scene

    @abstractmethod
    def get_parameter_node(self, create: bool = False) -> Any:
        """Return the parameter node, or None if it does not exist and `create` is false."""

    def get_node(self, role: str) -> Any:
        """Return the node that has `role`, or None."""
        parameter_node = self.get_parameter_node()
        return parameter_node.GetNodeReference(role) if parameter_node else None

    def set_node(self, role: str, node: Any) -> None:
        """Give `role` to a node, or with None to no node."""
        self.get_parameter_node(create=True).SetNodeReferenceID(role, node.GetID() if node else None)

    def get_roles(self, prefix: str = "") -> list[str]:
        """Return the roles that start with `prefix` and have a node."""
        parameter_node = self.get_parameter_node()
        if parameter_node is None:
            return []
        roles = map(parameter_node.GetNthNodeReferenceRole, range(parameter_node.GetNumberOfNodeReferenceRoles()))
        return [role for role in roles if role.startswith(prefix) and self.get_node(role)]

    def get_or_create_node(self, role: str, class_name: str, name: str) -> Any:
        """Return the node that has `role`, renamed to `name`. A missing one is created hidden, as `class_name`."""
        node = self.get_node(role)
        if node is None:
            node = self.scene.AddNewNodeByClass(class_name, name)
            node.SetAttribute(ROLE_ATTRIBUTE, role)
            self.set_node(role, node)
            if node.IsA("vtkMRMLDisplayableNode"):
                node.CreateDefaultDisplayNodes()
                node.GetDisplayNode().SetVisibility(False)
        rename_node(node, name)
        return node

    def remove_nodes(self, *roles: str) -> None:
        """Remove the nodes that have these roles from the scene."""
        for node in filter(None, map(self.get_node, roles)):
            self.scene.RemoveNode(node)


class StoredValue[Value]:
    """A descriptor for one JSON parameter of a `ParameterNodeRecord`.

    Args:
        key: The parameter's name in saved scenes.
        default: The value while the parameter is unset.
        record_type: The dataclass of the value, or of each item if it is a list.
    """

    def __init__(self, key: str, default: Value, record_type: type | None = None) -> None:
        self.key = key
        self._default_json = json.dumps(default, default=asdict)
        self._record_type = record_type

    def __get__(self, record: ParameterNodeRecord, owner: type) -> Value:
        parameter_node = record.get_parameter_node()
        text = parameter_node.GetParameter(self.key) if parameter_node else ""
        value = json.loads(self._default_json if text in ("", "null") else text)
        if self._record_type and isinstance(value, list):
            value = [self._record_type(**item) for item in value]
        elif self._record_type and value is not None:
            value = self._record_type(**value)
        return value

    def __set__(self, record: ParameterNodeRecord, value: Value) -> None:
        record.get_parameter_node(create=True).SetParameter(self.key, json.dumps(value, default=asdict))


def rename_node(node: Any, name: str) -> None:
    """Rename a node, and clear its storage file name, which may now belong to another node."""
    if node.GetName() == name:
        return
    node.SetName(name)
    if isinstance(node, slicer.vtkMRMLStorableNode) and node.GetStorageNode():
        node.GetStorageNode().SetFileName("")
