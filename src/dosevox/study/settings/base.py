"""What all sections of a study's settings share."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WrapValidator,
    create_model,
)

from dosevox.core.errors import DosevoxError
from dosevox.core.options import Option, Options


class Section(BaseModel):
    """A table of the study file. It is frozen, and refuses keys that it does not know."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        coerce_numbers_to_str=True,
    )


def _beside_study_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).absolute()


def as_list(value: Any) -> Any:
    """Let one value stand for a list of one."""
    return [value] if isinstance(value, str | int | float) else value


def lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def collected(value: Any, check: Callable[[Any], Any]) -> Any:
    """Run a check of our own so that pydantic lists its refusal beside all the others."""
    try:
        return check(value)
    except DosevoxError as error:
        raise ValueError(error) from error


def _checker(option: Option) -> Callable[[Any], Any]:
    return lambda value: collected(value, option.checked)


def keys_of(group: type[Options], *, unset: Collection[str] | None = None) -> Any:
    """A section with a key for each option of a group, to derive from.

    With ``unset``, it has only those keys, and None stands for one that is not given.
    """
    keys: dict[str, Any] = {}
    for name, option in group.declared().items():
        if unset is None or name in unset:
            kind = tuple[option.item_kind, ...] if option.is_list else option.kind  # type: ignore[name-defined]
            check = BeforeValidator(_checker(option))
            default = option.default if unset is None else None
            keys[name] = (
                Annotated[kind, check] | None if default is None else Annotated[kind, check],
                Field(default, description=option.help),
            )
    return create_model(f"{group.__name__}Keys", __base__=Section, **keys)


# Relative to the study file or, for a study built in Python, to the working folder.
StudyPath = Annotated[Path, AfterValidator(_beside_study_file)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Codes = Annotated[tuple[bool | float | str, ...], BeforeValidator(as_list)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(as_list)]
# For a dataclass that checks itself.
SelfChecking = WrapValidator(collected)
