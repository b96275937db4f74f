"""What is known of one patient's anatomy and treatment."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dosevox.geometry.volume import Volume
from dosevox.structures.structure import Structure


@dataclass(frozen=True, eq=False)
class Patient:
    """A CT in HU, a dose in Gy and structures by name. What the source lacks is None or absent.

    ``fractions`` counts the fractions of the whole treatment. ``notes`` holds what a reader of the
    results should know about the source, such as a dose that is RBE-weighted.
    """

    id: str
    ct: Volume | None = None
    dose: Volume | None = None
    structures: Mapping[str, Structure] = field(default_factory=dict)
    fractions: float | None = None
    notes: tuple[str, ...] = ()
