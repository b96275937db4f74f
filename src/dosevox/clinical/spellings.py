"""Categories that differ by a slip of the hand."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from itertools import combinations

from dosevox.core.errors import Problem

# Signs, comparisons and whatever stands between two digits carry meaning: ER+, <65, 1-2.
_DECORATION = re.compile(
    r"""(?<!\d)[\s._,;:'"’`´/()]+|[\s._,;:'"’`´/()]+(?!\d)|(?<=[^\W\d])-(?=\w)"""
)
_RARE, _COMMON = 2, 10


def near_duplicates(counts: Mapping[str, int]) -> Iterator[Problem]:
    """A problem for each pair of words that are likely one category."""
    words = {word: count for word, count in counts.items() if any(map(str.isalpha, word))}
    alike: dict[str, list[str]] = {}
    for word in sorted(words, key=words.__getitem__):
        alike.setdefault(_bare(word), []).append(word)
    pairs = [pair for group in alike.values() for pair in combinations(group, 2)]
    common = [word for word, count in words.items() if count >= _COMMON]
    for rare in (word for word, count in words.items() if count <= _RARE):
        pairs += [(rare, word) for word in common if _is_typo(rare, word)]
    for first, second in dict.fromkeys(pairs):
        yield Problem(
            f"'{first}' ({words[first]}) and '{second}' ({words[second]}) look like two spellings "
            "of one category.",
            "Spell them alike or, if they do differ, rename one of them.",
        )


def is_misspelt(word: str, known: Collection[str]) -> bool:
    return any(_bare(word) == _bare(other) for other in known)


def _bare(word: str) -> str:
    """Without case, punctuation and the accents of Latin letters."""
    letters = re.sub(
        "(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", word.casefold())
    )
    return _DECORATION.sub("", letters)


def _is_typo(word: str, meant: str) -> bool:
    """One letter too many, too few or swapped. Acronyms, numerals and prefixes are meant."""
    differing = set(word.casefold().split()) ^ set(meant.casefold().split())
    if len(differing) != 2 or word.isupper() or meant.isupper():
        return False
    short, long = sorted(differing, key=len)
    is_word = (short + long).isalpha() and long.strip("ivx") and len(long) >= 4
    if not is_word or short[0] != long[0]:
        return False
    if len(short) < len(long):
        return any(long[:i] + long[i + 1 :] == short for i in range(len(long)))
    places = [i for i in range(len(long)) if short[i] != long[i]]
    is_swap = len(places) == 2 and places[1] == places[0] + 1 and sorted(short) == sorted(long)
    return is_swap or (len(places) == 1 and len(long) >= 6 and places[0] < len(long) - 1)
