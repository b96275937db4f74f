site_name: dosevox
site_description: Where in the body radiotherapy dose causes a complication
strict: true
use_directory_urls: false
exclude_docs: "*.py"
hooks: [docs/generate.py]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
nav:
  - Tutorial: index.md
  - How to:
      - how-to/study.md
      - how-to/run.md
      - how-to/plan.md
      - how-to/replicate.md
      - how-to/share.md
      - how-to/surface.md
      - how-to/maps.md
      - how-to/models.md
      - how-to/validate.md
      - how-to/survival.md
      - how-to/radiomics.md
      - how-to/python.md
  - Explanation:
      - explanation/finding.md
      - explanation/study.md
      - explanation/registration.md
      - explanation/permutation-test.md
      - explanation/sources.md
      - explanation/models.md
      - explanation/robustness.md
  - Reference:
      - reference/commands.md
      - reference/study-file.md
      - reference/api.md
      - reference/inputs.md
      - reference/tables.md
      - reference/checks.md
      - reference/dose-metrics.md
      - reference/results.md
  - About:
      - evidence.md
      - speed.md
      - architecture.md
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            extensions: [docs/defaults.py]
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_root_heading: true
            show_source: false
