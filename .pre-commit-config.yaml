# These are the tools of the "lint" extra, so they agree with .ci/run.
exclude: ^tests/(stored/\d+|reference)/
repos:
  - repo: local
    hooks:
      - id: ruff
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        types_or: [python, pyi]
        pass_filenames: false
      - id: lint-imports
        name: layers
        entry: .venv/bin/lint-imports
        language: system
        types: [python]
        pass_filenames: false
