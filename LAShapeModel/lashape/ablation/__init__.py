"""Ablation plans: lesion lines, their checks, and the C-arm geometry."""
