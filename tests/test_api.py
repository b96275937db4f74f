"""Every public name is documented, and every type that it hands out is public."""

import inspect
import re
import sys
import typing
from collections.abc import Mapping
from typing import Any

import pytest

import dosevox as dv

PUBLIC = {name: getattr(dv, name) for name in dv.__all__}
FUNCTIONS = [name for name, value in PUBLIC.items() if not inspect.isclass(value)]


def has_section(function, title):
    return re.search(rf"^{title}\n-+$", inspect.getdoc(function) or "", re.MULTILINE)


def returned(function):
    function = inspect.unwrap(function)
    annotation = function.__annotations__["return"]
    holder = type("Holder", (), {"__annotations__": {"value": annotation}})
    late = {"pd": sys.modules["pandas"], **PUBLIC}  # Imported only for type checkers.
    return typing.get_type_hints(holder, late | function.__globals__)["value"]


def parts(kind):
    """A type and all types inside it. An array is one part."""
    yield kind
    if getattr(typing.get_origin(kind), "__module__", "") != "numpy":
        for argument in typing.get_args(kind):
            yield from parts(argument)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_returns_named_and_exported_types(name):
    found = list(parts(returned(PUBLIC[name])))
    assert not {Any, dict, Mapping} & set(found)
    ours = [kind for kind in found if inspect.isclass(kind) and "dosevox" in kind.__module__]
    assert [kind.__name__ for kind in ours if kind not in PUBLIC.values()] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_has_its_parameters_returns_and_an_example(name):
    function = PUBLIC[name]
    text = inspect.getdoc(function)
    headings = " ".join(re.findall(r"^\S.*(?=\n    \S)", text, re.MULTILINE))
    lacking = [
        p for p in inspect.signature(function).parameters if not re.search(rf"\b{p}\b", headings)
    ]
    if returned(function) is not type(None) and not has_section(function, "(Returns|Yields)"):
        lacking.append("Returns")
    if not has_section(function, "Examples"):
        lacking.append("Examples")
    assert lacking == []
