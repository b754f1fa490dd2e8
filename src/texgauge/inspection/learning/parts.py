"""Which samples show one part: by their labels, or because one is a copy of another."""

import hashlib
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from texgauge.core.types import Array

_SIDE = 16
#: A turned copy, also if it was compressed anew, is this much nearer than other samples are.
_NEARER = 0.15
_NEIGHBORS = 16  # a part has eight turned and flipped views
_COMPARED = 64  # samples that tell how far apart they usually are


def thumbnail(light: Array) -> Array:
    """A small square of a plane's means, which turns and flips exactly as the plane does."""
    from PIL import Image

    filled = np.nan_to_num(light - np.nanmean(light, dtype=float).astype(np.float32))
    means = Image.fromarray(filled).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    return np.asarray(means)


def digests(features: Array) -> list[bytes]:
    """Equal for exact copies. They order samples by what they show, not by how they were listed."""
    return [hashlib.sha256(row.round(6).tobytes()).digest() for row in features]


def number_parts(labels: Sequence[Hashable | None], keys: list[bytes], thumbnails: Array) -> Array:
    """The part of each sample, from 0, in the order of the lowest of its samples' `keys`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not keys:
        return np.zeros(0, int)
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    pairs, firsts = list(_turned_copies(thumbnails[order])), dict[Hashable, int]()
    for rank, index in enumerate(order):
        for tie in [("copy", keys[index]), ("label", labels[index])]:
            if tie[1] is not None:
                pairs.append((rank, firsts.setdefault(tie, rank)))
    ties = coo_array((np.ones(len(pairs)), np.transpose(pairs)), shape=(len(keys),) * 2)
    return np.asarray(connected_components(ties, directed=False)[1][np.argsort(order)])


def _turned_copies(thumbnails: Array) -> Iterator[tuple[int, int]]:
    from scipy.spatial import KDTree

    count = len(thumbnails)
    turns = [np.rot90(thumbnails, k, (1, 2)) for k in range(4)]
    views = np.array([*turns, *(each[:, ::-1] for each in turns)]).reshape(8, count, -1)

    def distances(first: Array, second: Array) -> Array:
        """From each view of the first samples to the second as they are."""
        return np.asarray(
            [np.linalg.norm(view[first] - views[0, second], axis=1) for view in views]
        )

    few = np.triu_indices(min(count, _COMPARED), 1)
    if not len(few[0]) or not (near := _NEARER * np.median(distances(*few).min(axis=0))):
        return
    # The mean of all views is the same for copies, and no farther apart than any pair of views.
    alike = views.mean(axis=0)
    _, found = KDTree(alike).query(alike, _NEIGHBORS, distance_upper_bound=near)
    first, second = np.nonzero(found < count)[0], found[found < count]
    apart = distances(first, second)
    copies = apart[1:].min(axis=0) < np.minimum(near, _NEARER * apart[0])
    yield from zip(first[copies].tolist(), second[copies].tolist(), strict=True)
