"""Hypothesis tests, agreement and outcome prediction on plain arrays. Nothing here depends on the atrial anatomy."""
