"""Shape models: PCA on corresponding points, and PCA together with its template and registration method."""
