"""One module per command. Each reads its input, calls the pipeline, and writes its output."""
