"""Values on the endocardial surface: fibrosis, voltage, gaps, wall segments, coordinates and the flat map."""
