"""The choices that steer a registration."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from dosevox.core.errors import DosevoxError
from dosevox.core.options import Options, option
from dosevox.structures.names import is_open_ended, is_organ, spelling_key

Engine: TypeAlias = Literal["demons", "elastix"]

# Voxels double in size from level to level for as long as they stay within this.
COARSEST_MM = 12.0
# More organs than this come from auto-contouring, and only the largest then guide or score.
MOST_ORGANS = 24


@dataclass(frozen=True)
class RegistrationOptions(Options):
    """How patients are registered to a template."""

    structures: tuple[str, ...] = option(
        (), "They set the field, the affine and the guidance.", not_empty=True
    )
    guide: bool = option(True, "If false, only CT intensities drive the deformable step.")
    spacing_mm: float = option(
        2.0, "The voxel size of the finest level, and of the template's grid.", least=0.5, most=20
    )
    engine: Engine = option("demons", "Our demons, or elastix's B-splines.")
    open_ended: tuple[str, ...] | None = option(
        None,
        "Structures whose upper and lower ends are a contouring habit, and so neither guide nor "
        "score. By default rectum, oesophagus and cord.",
    )
    margin_mm: float = option(
        30.0, "How far the field reaches beyond the structures.", least=0, most=500
    )

    def has_open_ends(self, name: str) -> bool:
        if self.open_ended is None:
            return is_open_ended(name)
        return spelling_key(name) in map(spelling_key, self.open_ended)


def default_structures(names: Iterable[Iterable[str]]) -> tuple[str, ...]:
    """The organs that all patients have, given each patient's structures. Never a target."""
    patients = [list(own) for own in names]
    shared = set.intersection(*({spelling_key(n) for n in own} for own in patients or [[]]))
    organs = {spelling_key(n): n for own in patients[:1] for n in own if is_organ(n)}
    if not (chosen := sorted(name for key, name in organs.items() if key in shared)):
        raise DosevoxError(
            "No organ is contoured in every patient, so the registration has no field.",
            fix="Join the spellings under [structures], or name the organs in "
            "[registration] structures.",
        )
    return tuple(chosen)
