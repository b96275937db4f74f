"""Which names stand for a volume that a dose was aimed at."""

import re

from dosevox.structures.names import is_aid

# From the volume that the dose follows most closely. A word before the kind, as in "Lung-PTV",
# may mean that the target was cut out, so only a few prefixes are taken.
_PREFIX = r"(?:\d+|[hil]r|i)?[\s_-]*"
_KINDS = (
    r"ptv|pzv|zielvol|planning[\s_-]*target|target|(?:volume[\s_-]*)?cible|bersaglio|doelvol",
    r"[ci]tv|boost",
    r"gtv|tumou?r|tumeur|lesion",
)


def target_rank(name: str) -> int | None:
    """0 for a planning target, 1 for a clinical one, 2 for a tumour; None for all else."""
    # A dose or a margin in the name makes no planning aid of a target.
    if is_aid(re.sub(r"(?i)(?<![a-z])(c?gy|[cm]m)(?![a-z])", "", name)):
        return None
    ranks = (n for n, kind in enumerate(_KINDS) if re.match(f"{_PREFIX}(?:{kind})", name.lower()))
    return next(ranks, None)
