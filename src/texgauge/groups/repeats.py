"""Pseudoreplication: files that count as subjects, but look like repeats of fewer subjects.

Names such as ``m3_12.png`` suggest ways to gather files into subjects. Dates and well names suggest
them too, so a way counts only if a nested analysis of variance finds that its values cluster.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from texgauge.core.types import Array
from texgauge.groups.design import Member
from texgauge.io.readers.formats import stem

#: The chances of doubting an honest study whose names suggest subjects: by how the names begin,
#: which is the usual habit, and by any other part. Both were tuned with ``benchmarks/groups.py``.
_LEADING_LEVEL, _OTHER_LEVEL = 0.03, 0.01
#: Parts of a name beyond this many, from either end, are not tried.
_MAX_PARTS = 12
_PART = re.compile(r"\d+|[^\W\d_]+")
#: A numbered part of a specimen.
_FIELD = re.compile(r"(?<![a-z])(field|fov|roi|section|slice)[\W_]*\d+", re.I)


class Repeats(NamedTuple):
    #: The subject that each supposed subject seems to be a repeat of.
    subjects: dict[Member, str]
    cause: str


def find_repeats(
    members: Sequence[Member], outcomes: Sequence[Mapping[Member, float]]
) -> Repeats | None:
    """Return the subjects that `members` seem to be repeats of, given each outcome's values."""
    names = [stem(member.subject) for member in members]
    groups = _labels([member.group for member in members])

    # ``mouse1_field2`` needs no test, and a group of one mouse would allow none.
    specimens = [_FIELD.sub("", name).strip("_- .") for name in names]
    subjects = [
        specimen if specimen != name and re.search(r"\d", specimen) else member.subject
        for member, name, specimen in zip(members, names, specimens, strict=True)
    ]
    if len({*zip(groups, subjects, strict=True)}) < len(members):
        return _repeats(members, subjects, "are named as parts of one specimen")

    parts = [tuple(_PART.findall(name)) for name in names]
    values = np.array([[outcome.get(m, np.nan) for m in members] for outcome in outcomes])
    tried = {groups.tobytes(), np.arange(len(members)).tobytes()}
    sizes = range(1, min(max(map(len, parts)), _MAX_PARTS) + 1)
    leading = [way for size in sizes for way in (slice(size), slice(-size))]
    others = [way for size in sizes for way in (slice(-size, None), slice(size - 1, size + 1))]
    for level, ways in ((_LEADING_LEVEL, leading), (_OTHER_LEVEL, others)):
        tests = []
        for way in ways:
            labels = _labels([(m.group, own[way]) for m, own in zip(members, parts, strict=True)])
            if labels.tobytes() not in tried:
                tried.add(labels.tobytes())
                p_values = (_clustering_p(row, groups, labels) for row in values)
                tests += [(p, way) for p in p_values if p is not None]
        tests.sort(key=lambda test: test[0])
        # Simes's method holds the level over all ways and outcomes, which are much alike.
        if any(p <= level * rank / len(tests) for rank, (p, _) in enumerate(tests, 1)):
            subjects = [_span(name, tests[0][1]) for name in names]
            return _repeats(members, subjects, "have like names, and such files have like values")
    return None


def _span(name: str, way: slice) -> str:
    """Return the piece of a name that holds these of its parts."""
    parts = list(_PART.finditer(name))[way]
    return name[parts[0].start() : parts[-1].end()] if parts else name


def _labels(keys: Sequence[object]) -> Array:
    """Number the keys in order of appearance, so that equal partitions get equal labels."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _clustering_p(values: Array, groups: Array, labels: Array) -> float | None:
    """Return the p-value of the F test that the clusters within groups have one mean.

    Each group is scaled to unit variance, since the test assumes equal spreads. Return `None` if
    no group has both several clusters and a repeat.
    """
    between = within = between_df = within_df = 0.0
    for group in range(groups.max() + 1):
        chosen = (groups == group) & np.isfinite(values)
        _, clusters, sizes = np.unique(labels[chosen], return_inverse=True, return_counts=True)
        own = values[chosen]
        if not 1 < len(sizes) < len(own) or not np.ptp(own):
            continue
        own = (own - own.mean()) / own.std(ddof=1)
        means = np.bincount(clusters, own) / sizes
        between += float(sizes @ means**2)
        within += float(np.sum((own - means[clusters]) ** 2))
        between_df += len(sizes) - 1
        within_df += len(own) - len(sizes)
    if not between_df:
        return None
    ratio = between / between_df / max(within / within_df, 1e-12)
    return float(special.fdtrc(between_df, within_df, ratio))


def _repeats(members: Sequence[Member], subjects: Sequence[str], evidence: str) -> Repeats:
    first: dict[Member, str] = {}
    example = ""
    for member, subject in zip(members, subjects, strict=True):
        earlier = first.setdefault(Member(member.group, subject), member.subject)
        if not example and earlier != member.subject:
            example = f"{earlier} and {member.subject}"
    cause = (
        f"repeats of one subject: {example} {evidence}, so there may be {len(first)} subjects "
        f"and not {len(members)}"
    )
    return Repeats(dict(zip(members, subjects, strict=True)), cause)
