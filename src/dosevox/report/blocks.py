"""What a report is made of. Every string in a block is shown as text, never as markup."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str


@dataclass(frozen=True)
class Heading:
    """A heading inside a section."""

    text: str


@dataclass(frozen=True)
class Note:
    """A boxed remark."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class Bullets:
    """A list."""

    items: Sequence[str]
    numbered: bool = False


@dataclass(frozen=True)
class Facts:
    """Key figures in large type, as (label, value) pairs."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Answers:
    """Questions, each with its answer's sentences. The first sentence stands out."""

    items: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Link:
    """A way to another page of the same folder: a block, or a cell of a table."""

    text: str
    path: str  # Relative, with forward slashes. Empty for the page itself.
    anchor: str = ""


@dataclass(frozen=True, eq=False)
class Table:
    """A sortable table. ``formats`` words a column's values, which still sort as numbers."""

    frame: "pd.DataFrame"
    caption: str = ""
    formats: Mapping[str, Callable[[Any], str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Chart:
    """A figure that ``draw`` puts onto one axis."""

    name: str
    caption: str
    draw: Callable[["Axes"], Any]
    size_in: tuple[float, float] = (4.6, 3.6)


@dataclass(frozen=True)
class Panels:
    """A figure whose axes ``draw`` lays out by itself. A ``common`` one is alike on all pages."""

    name: str
    caption: str
    draw: Callable[["Figure"], Any]
    size_in: tuple[float, float] = (9.6, 4.0)
    common: bool = False


@dataclass(frozen=True)
class Widget:
    """An interactive part: ``assets/<name>.html`` and ``.js``, and the JSON that they show."""

    name: str
    content: Mapping[str, Any]


@dataclass(frozen=True)
class Details:
    """Blocks that stay folded until the reader asks for them."""

    summary: str
    blocks: Sequence["Block"]


_Words: TypeAlias = Text | Heading | Note | Bullets | Facts | Answers | Link
Block: TypeAlias = _Words | Table | Chart | Panels | Widget | Details


@dataclass(frozen=True)
class Section:
    """A titled part of a report, listed in its contents. A folded one shows only its title."""

    title: str
    blocks: Sequence[Block]
    folded: bool = False


def walk(parts: Iterable[Section | Block]) -> Iterator[Block]:
    """Every block in reading order, folded ones included."""
    for part in parts:
        if isinstance(part, Section | Details):
            yield from walk(part.blocks)
        else:
            yield part
