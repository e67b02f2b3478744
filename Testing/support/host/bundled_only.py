"""Installed as sitecustomize.py, this restricts imports to Slicer's bundled packages and the module under test."""

import os
import sys
from importlib.machinery import PathFinder

_BUNDLED_PACKAGES = (
    "numpy",
    "scipy",
    "vtk",
    "vtkmodules",
    "SimpleITK",
    "packaging",
    "pydicom",
    "charset_normalizer",
    "slicer",
    "slicer_core",
)
_HOST_PACKAGES = ("support", "Application", "PySide6", "shiboken6", "shibokensupport", "sitecustomize")


class _ImportGuard:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if (
            path is not None
            or name in (*_BUNDLED_PACKAGES, *_HOST_PACKAGES, *sys.stdlib_module_names)
            or name.startswith(("_sysconfig", "vtk"))
        ):
            return None
        if name in ("lashape", "LAShapeModelLib") and os.environ["DROPPED_IN"] in sys.path:
            return PathFinder.find_spec(name, [os.environ["DROPPED_IN"]])
        raise ModuleNotFoundError(f"the guard refused {name}", name=name)


sys.meta_path.insert(0, _ImportGuard)
