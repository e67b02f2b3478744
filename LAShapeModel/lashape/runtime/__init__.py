"""Executors, caches, progress reporting and atomic writes. Nothing here depends on anatomy."""
