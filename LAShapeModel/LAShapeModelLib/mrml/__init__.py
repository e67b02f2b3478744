"""Conversion between MRML nodes (RAS, possibly under a transform) and lashape's types (LPS world coordinates)."""
