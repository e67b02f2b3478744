"""Coherent Point Drift (Myronenko and Song, 2010) on plain arrays, with numpy and scipy only."""
