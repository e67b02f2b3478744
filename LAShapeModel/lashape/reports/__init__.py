"""Self-contained HTML reports, rendered without a display or OpenGL."""
