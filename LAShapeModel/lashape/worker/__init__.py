"""The long-lived worker process that runs commands for the Slicer module."""
