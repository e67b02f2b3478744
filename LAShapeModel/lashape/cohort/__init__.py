"""Subjects in correspondence: their template, registration errors, screening and group comparisons."""
