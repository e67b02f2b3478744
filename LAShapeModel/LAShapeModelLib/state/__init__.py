"""What a scene saves: the session, its patients, the provenance of their results, and migrations."""
