"""Readers and writers of third-party file formats. Every coordinate that they return is in LPS millimetres."""
