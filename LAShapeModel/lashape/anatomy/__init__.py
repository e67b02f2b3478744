"""Anatomical labelling of a left atrium: pose, openings, regions, trimming and measurements."""
