"""U-Net inference in numpy, and the manifest of the shipped weights."""
