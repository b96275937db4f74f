"""Keep the template's outline out of a shareable copy, whichever release wrote the results."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.results.study_result import StudyResult
from dosevox.structures.names import is_body
from dosevox.structures.skin import Skin
from dosevox.structures.structure import Structure
from dosevox.study.anatomy.faceless import faceless, veiled
from dosevox.study.anatomy.packing import pack_anatomy, unpack_anatomy
from dosevox.study.prediction.voxel_section import decode_arrays, encode_arrays


def outline_names(result: StudyResult) -> set[str]:
    """The structures that follow the skin. It refuses results whose maps have one's shape."""
    names = set(filter(is_body, result.structures))
    if (ct := result.template.get("ct")) is not None and min(ct.grid.shape) > 1:
        masks = {name: Structure.from_mask(mask) for name, mask in result.structures.items()}
        found = _following(ct, masks)
        shaping = found & set(result.summary["analysis"]["region"] or ())
        if shaping and result.summary["format_version"] == 1:
            raise DosevoxError(
                f"The analysis region '{min(shaping)}' follows the skin, so these maps show the "
                "template patient's outline.",
                file=result.folder or "",
                fix="Run the study again with this release, which uses the cohort's mean outline.",
            )
        names |= found
    return names


def shared_structures(result: StudyResult, names: Collection[str]) -> dict[str, Volume]:
    """These of the template's structures, with those blurred that might show a face after all."""
    chosen = {name: result.structures[name] for name in result.structures if name in names}
    ct = result.template.get("ct")
    if ct is None or min(ct.grid.shape) == 1 or result.summary.get("shareable"):
        return chosen
    masks = veiled({name: mask.array > 0 for name, mask in chosen.items()}, ct)
    return chosen | {name: Volume(mask, ct.grid) for name, mask in masks.items()}


@lru_cache(maxsize=1)  # All models of a study hold the same.
def faceless_anatomy(packed: str, guides: tuple[str, ...]) -> str:
    """An older model's anatomy without outlines. One that guides gives way to the mean CT's."""
    anatomy = unpack_anatomy(decode_arrays(packed), "the model's anatomy")
    ct, structures = anatomy.ct, dict(anatomy.structures)
    assert ct is not None
    outlines = _following(ct, structures)
    organs = {
        n: s.mask(ct.grid) for n, s in structures.items() if not (n in outlines or is_body(n))
    }
    if not ((stand_ins := veiled(organs, ct)) or outlines):
        return packed
    for name in outlines:
        own = structures.pop(name)
        if name in guides:
            stand_ins[name] = faceless(own.coverage(ct.grid) > 0.25, ct)
    for name, inside in stand_ins.items():
        structures[name] = Structure.from_mask(Volume(inside, ct.grid), name=name)
    return encode_arrays(pack_anatomy(ct, structures))


def _following(ct: Volume, structures: Mapping[str, Structure]) -> set[str]:
    """Those named as the body were always replaced by the mean CT's."""
    skin = Skin(ct)
    return {
        name
        for name, structure in structures.items()
        if structure.volume_cc > 0
        and not is_body(name)
        and skin.is_followed_by(structure, is_cropped=True)
    }
