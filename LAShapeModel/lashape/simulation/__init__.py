"""Simulation-ready meshes: an atrium opened at its veins and valve, remeshed, with coordinates, fibres and lesions."""
