"""The choices that steer a registration."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from dosevox.core.errors import DosevoxError
from dosevox.structures.names import is_open_ended, is_organ, spelling_key

Engine: TypeAlias = Literal["demons", "elastix"]

FIELD_MARGIN_MM = 30.0
# Voxels double in size from level to level for as long as they stay within this.
COARSEST_MM = 12.0


@dataclass(frozen=True)
class RegistrationOptions:
    """How patients are registered to a template.

    Attributes
    ----------
    structures
        They set the field, the affine and the guidance.
    guide
        If false, only CT intensities drive the deformable step.
    spacing_mm
        The voxel size of the finest level, and of the template's grid.
    engine
        Our demons, or elastix's B-splines.
    open_ended
        Structures whose upper and lower ends are a contouring habit, and so neither guide nor
        score. None means rectum, oesophagus and cord.
    """

    structures: tuple[str, ...]
    guide: bool = True
    spacing_mm: float = 2.0
    engine: Engine = "demons"
    open_ended: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "structures", _names(self.structures))
        if self.open_ended is not None:
            object.__setattr__(self, "open_ended", _names(self.open_ended))
        if not self.structures:
            raise DosevoxError(
                "Registration needs a structure to set its field.", fix="Name at least one organ."
            )
        if not 0.5 <= self.spacing_mm <= 20:
            raise DosevoxError(
                f"The registration's spacing is {self.spacing_mm} mm.", fix="Give 0.5 to 20."
            )
        if self.engine not in get_args(Engine):
            raise DosevoxError(
                f"There is no registration engine '{self.engine}'.",
                fix="Choose demons or elastix.",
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


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
