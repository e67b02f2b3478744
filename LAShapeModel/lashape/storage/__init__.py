"""lashape's own directories and files: typed records, transactional writes, manifests and migrations."""
