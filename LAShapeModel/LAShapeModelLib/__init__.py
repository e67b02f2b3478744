"""The part of the extension that needs Slicer.

Each package imports only from those after it: `panel`, `logic`, `controllers`, `jobs`, `scene`, `state`, `mrml`.
"""
