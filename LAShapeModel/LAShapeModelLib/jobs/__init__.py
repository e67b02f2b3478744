"""Running lashape commands in a worker process without blocking Slicer."""
