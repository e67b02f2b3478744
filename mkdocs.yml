site_name: LAShapeModel
site_description: Statistical shape models of the left atrium. Research software, not a medical device.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [LAShapeModel]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 2
            filters: ["!^_"]
            docstring_options: {warnings: false}
nav:
  - index.md
  - Guides:
      - guide/slicer.md
      - guide/cohort-study.md
      - guide/cpd-experiment.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - reference/classes.md
      - reference/slicer-console.md
      - reference/inputs.md
      - reference/formats.md
      - reference/diagnostics.md
      - reference/segmentation.md
      - reference/anatomy.md
      - reference/registration.md
      - reference/statistics.md
      - reference/prediction.md
      - reference/surface-maps.md
      - reference/ablation.md
      - reference/exports.md
      - reference/slicer-module.md
  - validation.md
