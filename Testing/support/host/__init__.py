"""A test host that runs a Slicer scripted module without the Slicer application.

The MRML scene, module logics, displayable managers and `slicer.util` come from slicer-core. The Qt layer is emulated on
PySide6 and checked against the behaviour of real PythonQt, stored in `recorded/`. The emulation may be stricter than
Slicer, but never more permissive.
"""
