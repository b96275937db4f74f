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
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_root_heading: true
            show_source: false
