# Install the hooks with: pre-commit install
repos:
  - repo: local
    hooks:
      # Uses the checkout's own environment, so that the hook and CI run the same versions of ruff and mypy.
      - id: lint
        name: ruff, import-linter and mypy
        entry: ./run lint
        language: system
        types_or: [python, pyi, toml]
        pass_filenames: false
      - id: no-scans
        name: no scan, mask or mesh is committed
        entry: Image and mesh files may hold patient data. Generate test data with Testing/support instead.
        language: fail
        files: (?i)\.(nrrd|nhdr|nii|nii\.gz|mha|mhd|dcm|vtp|vtk|stl|ply|obj)$
