"""How a wall is unfolded."""

from dataclasses import dataclass
from typing import Literal

from dosevox.core.options import Options, option


@dataclass(frozen=True)
class SurfaceOptions(Options):
    """Keywords of `surface_map`, and keys of ``[surface]``."""

    rows: int = option(50, "The cells along the organ.", least=3, most=2000)
    columns: int = option(50, "The cells around the organ, at equal angles.", least=3, most=2000)
    method: Literal["auto", "centreline", "axial", "sac"] = option(
        "auto",
        'How to unfold it. "auto" takes a bladder or another rounded organ as a sac, and cuts the '
        "rest across their centreline.",
    )
    length_mm: float | None = option(
        None,
        "The length of a tube that the rows span, from its inferior end or around the anchor. "
        "Absent: all of it, in equal shares.",
        above=0,
        most=2000,
    )
