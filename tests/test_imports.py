"""No files import each other in a circle. ``lint-imports`` holds the layers of the folders."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import dosevox

SOURCE = Path(dosevox.__file__).parent


def is_convenience(node):
    """A method, such as ``.save`` or ``.plot``, that imports a function only to call it."""
    if not isinstance(node, ast.FunctionDef):
        return False
    body = node.body[1:] if ast.get_docstring(node) else node.body
    statements = [each for each in body if not isinstance(each, ast.ImportFrom)]
    return len(statements) == 1


def imports(node):
    if isinstance(node, ast.ImportFrom):
        yield from (node.module, *(f"{node.module}.{each.name}" for each in node.names))
    elif isinstance(node, ast.Import):
        yield from (each.name for each in node.names)
    elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    else:
        for child in ast.iter_child_nodes(node):
            if not (isinstance(node, ast.ClassDef) and is_convenience(child)):
                yield from imports(child)


def test_no_files_form_a_cycle():
    graph = {
        ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): set(
            imports(ast.parse(path.read_bytes()))
        )
        for path in SOURCE.rglob("*.py")
    }
    assert "dosevox.core.errors" in graph["dosevox.core.options"]
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        pytest.fail(" <- ".join(error.args[1]))
