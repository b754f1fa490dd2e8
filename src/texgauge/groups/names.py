"""Names that people type: which spellings are one name, and which must be asked about."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from texgauge.core.text import first_few
from texgauge.io.tables import folded, is_blank

#: Punctuation and spaces that do not change a name. Signs do, and so does what parts two numbers.
_STRAY_MARKS = re.compile(r"[.,;:!?]+$|(?<!\d)[ _]+|[ _]+(?!\d)|(?<=[^\W\d])-(?=[^\W\d])")
#: A word with this many different letters is no allele or gene symbol, whose case would matter.
_MIN_WORD_LETTERS = 5


def words(name: str) -> list[str]:
    """Return the runs of letters in a name."""
    return re.findall(r"[^\W\d_]+", name)


def merge_slips(
    kind: str,
    uses: Mapping[str, Collection[object]],
    notes: list[str],
    is_slip: Callable[[Sequence[str]], bool],
) -> dict[str, str]:
    """Return the name that each spelling stands for, and add to `notes` what was decided.

    `uses` holds what each spelling was typed for. Spellings that differ in case are one name if
    the difference is in an ordinary word, if all but the usual one were typed only once, or if
    `is_slip` says so. Raise for spellings that differ in stray punctuation.
    """
    similar: dict[str, list[str]] = defaultdict(list)
    for name in sorted(uses, key=lambda name: -len(uses[name])):
        similar[_STRAY_MARKS.sub("", folded(name)) or name].append(name)
    meant = {name: name for name in uses}
    merged, apart = [], []
    for spellings in similar.values():
        usual, *others = spellings
        if not others:
            continue
        if odd := [name for name in others if folded(name) != folded(usual)]:
            raise ValueError(
                f"are {usual!r} and {odd[0]!r} one {kind}? If so, spell them alike; if not, give "
                "them names that differ in more than punctuation"
            )
        are_strays = len(uses[usual]) >= 3 and all(len(uses[name]) == 1 for name in others)
        if are_strays or _differ_in_ordinary_words(spellings) or is_slip(spellings):
            meant |= dict.fromkeys(others, usual)
            merged += [f"{name!r} as {usual!r}" for name in others]
        else:
            apart.append(" and ".join(map(repr, spellings)))
    if merged:
        notes.append(f"Taken for slips in the name of a {kind}, and read: {first_few(merged, 5)}.")
    if apart:
        notes.append(
            f"These differ only in case, and count as different {kind}s: {first_few(apart, 5)}. "
            "If they are one, spell them alike."
        )
    if placeholders := [repr(name) for name in uses if is_blank(name)]:
        notes.append(
            f"Taken as the name of a {kind}: {first_few(placeholders, 5)}. If it means that the "
            f"{kind} is unknown, drop those rows."
        )
    return meant


def _differ_in_ordinary_words(spellings: Iterable[str]) -> bool:
    return all(
        len(set(forms)) == 1 or len(set(forms[0].casefold())) >= _MIN_WORD_LETTERS
        for forms in zip(*map(words, spellings), strict=False)
    )
