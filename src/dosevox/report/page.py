"""One offline HTML file, with its figures saved beside it."""

import base64
import functools
import hashlib
import itertools
import numbers
import re
from collections.abc import Callable, Sequence
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import jinja2
import numpy as np
import pandas as pd

from dosevox import __version__
from dosevox.io.files import atomic_path, write_text
from dosevox.report.blocks import Block, Chart, Link, Panels, Section, Table, Widget, walk
from dosevox.report.figures import render
from dosevox.report.wording import MISSING, number

Drawn: TypeAlias = dict[str, dict[str, bytes]]  # By a figure's name, its files.


def write_page(
    path: str | PathLike[str],
    *,
    title: str,
    sections: Sequence[Section],
    subtitle: str = "",
    figures: str | PathLike[str] | None = None,
    pages: Sequence[Link] = (),
    drawn: Drawn | None = None,
) -> Path:
    """Write a report that needs no other file and no network.

    Parameters
    ----------
    path
        The HTML file.
    title, subtitle
        The head of the page.
    sections
        Its content. Sections without blocks are left out.
    figures
        The folder that takes each figure as PNG and SVG: by default ``<path's stem>_figures``.
    pages
        The pages that belong with this one, and itself, in their order.
    drawn
        Keeps the common figures of those pages, so that each is drawn once.
    """
    target = Path(path)
    folder = target.with_name(f"{target.stem}_figures") if figures is None else Path(figures)
    blocks = list(walk(sections))
    drawings = [block for block in blocks if isinstance(block, Chart | Panels)]
    pictures = _save_figures(drawings, folder, {} if drawn is None else drawn)
    widgets = dict.fromkeys(block.name for block in blocks if isinstance(block, Widget))
    style, script = (_assets(["page", *widgets], suffix) for suffix in (".css", ".js"))
    # Only our own style and script may run, and nothing may be fetched.
    policy = (
        "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; "
        f"style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    )
    page = _templates().get_template("page.html")
    head = {"title": title, "subtitle": subtitle, "version": __version__, "policy": policy}
    head |= {"style": style, "script": script}
    shown = [section for section in sections if section.blocks]
    write_text(target, page.render(head, sections=shown, pictures=pictures, pages=pages))
    return target


def page_files(folder: Path, page: str, figures: str) -> list[str]:
    """If we wrote this page: its name and those of its figures, as paths below the folder."""
    text = (folder / page).read_text("utf-8", "replace") if (folder / page).is_file() else ""
    stems = re.findall(r'<span class="file">(\w+)\.png', text)
    names = [f"{figures}/{stem}.{suffix}" for stem in stems for suffix in ("png", "svg")]
    return [page, *names] if "dosevox" in text else []


def fragment(blocks: Sequence[Block]) -> str:
    """Text and tables as bare HTML, for a notebook."""
    return _templates().get_template("blocks.html").render(blocks=blocks)


class _Picture(NamedTuple):
    stem: str
    svg_base64: str


def _save_figures(
    pictures: Sequence[Chart | Panels], folder: Path, drawn: Drawn
) -> dict[int, _Picture]:
    """Save each figure, and return it by the identity of its block."""
    saved: dict[int, _Picture] = {}
    for picture in pictures:
        wanted = re.sub(r"[^a-z0-9]+", "_", picture.name.lower())[:80].strip("_") or "figure"
        stems = itertools.chain([wanted], (f"{wanted}_{n}" for n in itertools.count(2)))
        taken = {other.stem for other in saved.values()}
        stem = next(stem for stem in stems if stem not in taken)
        files = drawn.get(stem) or render(picture)
        if isinstance(picture, Panels) and picture.common:
            drawn[stem] = files
        for suffix, content in files.items():
            with atomic_path(folder / f"{stem}.{suffix}") as scratch:
                scratch.write_bytes(content)
        saved[id(picture)] = _Picture(stem, base64.b64encode(files["svg"]).decode())
    return saved


def _asset(name: str) -> str:
    return (resources.files("dosevox.report") / "assets" / name).read_text(encoding="utf-8")


def _assets(names: Sequence[str], suffix: str) -> str:
    """Each name's file, and those that add to it as ``<name>.<part><suffix>``."""
    files = sorted(file.name for file in (resources.files("dosevox.report") / "assets").iterdir())
    own = (file for name in names for file in files if file.startswith(f"{name}."))
    return "".join(_asset(file) for file in own if file.endswith(suffix))


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(kind=_kind, identity=id, rows=_rows, numeric=_numeric_columns)
    templates.filters["anchor"] = _anchor
    return templates


def _anchor(title: str) -> str:
    return "section-" + re.sub(r"\W+", "-", title.lower()).strip("-")


def _kind(block: Block) -> str:
    return type(block).__name__


def _numeric_columns(table: Table) -> list[bool]:
    dtypes = table.frame.infer_objects().dtypes
    return [dtype.kind in "iuf" for dtype in dtypes]


def _rows(table: Table) -> list[list[tuple[str | Link, float | None]]]:
    """Each cell's text, with the number that it sorts by."""
    formats = [table.formats.get(column) for column in table.frame.columns]
    return [
        [_cell(value, wording) for value, wording in zip(row, formats, strict=True)]
        for row in table.frame.itertuples(index=False, name=None)
    ]


def _cell(value: Any, wording: Callable[[Any], str] | None) -> tuple[str | Link, float | None]:
    if isinstance(value, Link):
        return value, None
    if pd.isna(value) is True:
        return MISSING, None
    if isinstance(value, bool | np.bool_):
        return wording(value) if wording else "yes" if value else "no", None
    if isinstance(value, numbers.Integral):
        return (wording or str)(value), int(value)
    if isinstance(value, numbers.Real):
        return (wording or number)(float(value)), float(f"{value:.6g}")
    return (wording or str)(value), None
