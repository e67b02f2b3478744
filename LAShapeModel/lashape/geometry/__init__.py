"""Triangle meshes, occupancy volumes, remeshing, geodesics, Laplace solves and Procrustes alignment."""
