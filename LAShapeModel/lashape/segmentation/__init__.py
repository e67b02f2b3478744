"""Segmentation of the left atrium in MRI and CT."""
