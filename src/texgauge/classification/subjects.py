"""Find the examples that are copies or tiles of one image, which must never be split in a test."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage, sparse

from texgauge.core.color import ColorImage, Crop
from texgauge.core.regions import area_means
from texgauge.core.types import Array
from texgauge.descriptors.material import unit_rows

_SIDE, _EDGE = 32, 64
#: Thumbnails that correlate this well are copies. So are those above the second, unless half of a
#: class is that alike, as the parts of one design are.
_SAME, _ALIKE = 0.995, 0.9
#: Two edges join if they correlate this well, and by this much better than either does with
#: another.
_SEAM, _LEAD, _ROUGHER = 0.55, 0.1, 2
#: Examples are compared within runs of this many that have like signatures.
_RUN = 2000


class Likeness(NamedTuple):
    """The fine detail of a whole image and of its edges, as unit vectors; 0 where it has none."""

    thumbnail: Array
    #: The left, right, top and bottom edge, each followed by the line beside it.
    edges: Array

    @classmethod
    def of(cls, image: ColorImage) -> Self:
        thumbnail, edges = np.zeros((_SIDE, _SIDE)), np.zeros((4, 2, _EDGE))
        rows, cols = image.pixels.shape[:2]
        skip = (slice(None, None, max(side // 512, 1)) for side in (rows, cols))
        if min(rows, cols) >= _SIDE:
            gray = Crop(image, tuple(skip)).planes()[0]
            thumbnail = area_means(gray, thumbnail.shape)
            thumbnail -= ndimage.uniform_filter(thumbnail, 3)
        if min(rows, cols) >= _SIDE and image.inside is None:
            for lines, (axis, end) in zip(edges, product((1, 0), (1, -1)), strict=True):
                box = (slice(None), slice(2) if end > 0 else slice(-2, None))[:: 2 * axis - 1]
                own = np.moveaxis(Crop(image, box).planes()[0], axis, 0)[::end]
                lines[:] = area_means(own.repeat(-(-_EDGE // own.shape[1]), 1), (2, _EDGE))
            edges -= ndimage.uniform_filter1d(edges, 9)
        flat = thumbnail.reshape(1, -1), edges.reshape(-1, _EDGE)
        return cls(*(unit_rows(own.round(6)).astype(np.float32) for own in flat))


def copies(thumbnails: Array, labels: Array, order: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the pairs that show one picture, though resized, turned, mirrored or compressed."""
    for run in _runs(order):
        own = thumbnails[run].reshape(-1, _SIDE, _SIDE)
        forms = (np.rot90(x, turn, (1, 2)) for x in (own, own[:, ::-1]) for turn in range(4))
        flat, likeness = own.reshape(len(run), -1), np.zeros((len(run),) * 2, np.float32)
        for form in forms:
            np.maximum(likeness, flat @ form.reshape(len(run), -1).T, out=likeness)
        alike = likeness > _ALIKE
        is_rare = alike.sum(axis=1) <= np.maximum(np.bincount(labels[run])[labels[run]] / 2, 2)
        first, second = np.nonzero((likeness > _SAME) | (alike & is_rare & is_rare[:, None]))
        yield run[first], run[second]


def neighbors(edges: Array, labels: Array, order: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the pairs of one class of which one goes on where the other ends."""
    for run in _runs(order):
        for (starts, _), (ends, beside) in np.moveaxis(
            edges[run].reshape(-1, 2, 2, 2, _EDGE), 0, 3
        ):
            fits, each = ends @ starts.T, np.arange(len(run))
            best = fits.argmax(axis=1)
            own, fits[each, best] = fits[each, best], -1
            # Stripes fit at any place, and so also fit the other's far edge.
            rivals = fits.max(axis=1), fits.max(axis=0)[best], (ends * ends[best]).sum(axis=1)
            joins = (own > _SEAM) & (own > _LEAD + np.max(rivals, axis=0))
            # A seam is about as smooth as the step from one line to the next.
            joins &= 1 - own < 0.02 + _ROUGHER * (1 - (ends * beside).sum(axis=1))
            joins &= labels[run] == labels[run[best]]
            yield run[joins], run[best[joins]]


def joined(keys: Sequence[object], pairs: Sequence[tuple[Array, Array]]) -> Array:
    """Number the sets of examples that share a key or are linked by pairs."""
    first: dict[object, int] = {}
    by_key = (
        np.arange(len(keys)),
        np.array([first.setdefault(key, n) for n, key in enumerate(keys)]),
    )
    ends = tuple(map(np.concatenate, zip(by_key, *pairs, strict=True)))
    links = sparse.coo_array((np.ones(len(ends[0])), ends), (len(keys),) * 2)
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1])


def _runs(order: Array) -> Iterator[Array]:
    return (order[at : at + _RUN] for at in range(0, max(len(order) - _RUN // 2, 1), _RUN // 2))
