"""A MkDocs hook that fills each ``<!-- generated: NAME -->`` from the code."""

import ast
import inspect
import json
import re
import typing
from itertools import pairwise

import typer.main
from pydantic import BaseModel
from pydantic_core import PydanticUndefined

import dosevox as dv
from dosevox.core.options import Options
from dosevox_cli.main import app

SUBJECTS = {
    "Studies and results": ("study", "results", "report", "synthetic"),
    "Tests and sources": ("inference",),
    "Models": ("ntcp", "regression"),
    "Dose, images and tables": ("geometry", "structures", "clinical", "dose", "io"),
    "Registration": ("registration",),
    "Radiomics": ("radiomics",),
    "Errors and progress": ("core",),
}


def api():
    subject_of = {package: title for title, packages in SUBJECTS.items() for package in packages}
    names = {title: [] for title in SUBJECTS}
    for name in sorted(dv.__all__, key=str.casefold):
        names[subject_of[getattr(dv, name).__module__.split(".")[1]]].append(name)
    for title, members in names.items():
        yield f"## {title}\n"
        yield from (f"::: dosevox.{name}\n" for name in members)


def commands(command=None, path="dosevox"):
    command = command or typer.main.get_command(app)
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{path} {name}")
    if hasattr(command, "commands"):
        return
    yield f"## `{path}`\n\n{command.help}\n"
    yield "| Argument | Meaning |\n|---|---|"
    context = typer.Context(command)
    for spelling, meaning in filter(None, (p.get_help_record(context) for p in command.params)):
        spelling = re.sub(r" <(list\[\w+\]|str|path)>", " …" * spelling.startswith("-"), spelling)
        yield _row(f"`{spelling}`", meaning.replace("[", "\\["))
    yield ""


def study_file(kind=dv.Study, path=()):
    keys = list(_keys(kind))
    below = {name: found for name, annotation, *_ in keys if (found := _section_in(annotation))}
    yield f"## `[{'.'.join(path)}]`\n" if path else "## At the top\n"
    if path:
        about = re.sub(r"^``.*``: ", "", inspect.getdoc(kind).split("\n\n")[0])
        yield f"{about[0].upper()}{about[1:]}\n"
    yield "| Key | Default | Meaning |\n|---|---|---|"
    yield from (_row(f"`{name}`", *rest) for name, _, *rest in keys if name not in below)
    yield ""
    listed = {}
    for name, (section, is_named) in below.items():
        slot = "<id>" if name == "patients" else "<name>"
        place = (*path, name, slot) if is_named else (*path, name)
        if section in listed:
            yield f"## `[{'.'.join(place)}]`\n\nThe keys of `[{listed[section]}]`.\n"
        else:
            listed[section] = ".".join(place)
            yield from study_file(section, place)


def _keys(kind):
    """Each key's name, type, default and help."""
    if issubclass(kind, Options):
        for name, option in kind.declared().items():
            limits = option.limits and f" Give {option.limits}."
            yield name, option.annotation, _code(option.default), option.help + limits
        return
    helps = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("dosevox") and not base.__name__.endswith("Keys"):
            for key, text in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
                if isinstance(key, ast.AnnAssign) and isinstance(text, ast.Expr):
                    helps[key.target.id] = text.value.value
    for name, field in kind.model_fields.items():
        default = None if field.default is PydanticUndefined else field.default
        choices = " or ".join(map(_code, _literals(field.annotation)))
        text = helps.get(name) or field.description or ""
        meaning = text + (f" One of {choices}." if " or " in choices else "")
        yield name, field.annotation, "required" if field.is_required() else _code(default), meaning


def _literals(annotation):
    parts = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return parts
    return [value for part in parts for value in _literals(part)]


def _section_in(annotation):
    """The section that a key holds, and whether it holds one for each name."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel | Options):
        return annotation, False
    found = next(filter(None, map(_section_in, typing.get_args(annotation))), None)
    return found and (found[0], found[1] or typing.get_origin(annotation) is dict)


def _code(value):
    return "" if value in (None, (), [], {}, "") else f"`{json.dumps(value, default=str)}`"


def _row(*cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


PAGES = {"api": api, "commands": commands, "study-file": study_file}


def on_page_markdown(markdown, **_):
    return re.sub(r"<!-- generated: (\S+) -->", lambda mark: "\n".join(PAGES[mark[1]]()), markdown)
