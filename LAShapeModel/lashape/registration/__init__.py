"""Coherent Point Drift, and the methods that register a template to a subject."""
