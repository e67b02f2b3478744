"""Speed and accuracy measurements, and the scripts that rebuild the shipped data."""
