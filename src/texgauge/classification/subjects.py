"""Find the examples that are copies or tiles of one image, which must never be split in a test."""

from collections.abc import Iterator, Sequence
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
_SEAM, _LEAD = 0.6, 0.15
#: Examples are compared within runs of this many that have like signatures.
_RUN = 2000


class Likeness(NamedTuple):
    """The fine detail of a whole image and of its edges, as unit vectors; 0 where it has none."""

    thumbnail: Array
    #: The left, right, top and bottom edge.
    edges: Array

    @classmethod
    def of(cls, image: ColorImage) -> Self:
        thumbnail, edges = np.zeros((_SIDE, _SIDE)), np.zeros((4, _EDGE))
        rows, cols = image.pixels.shape[:2]
        skip = (slice(None, None, max(side // 512, 1)) for side in (rows, cols))
        if min(rows, cols) >= _SIDE:
            gray = Crop(image, tuple(skip)).planes()[0]
            thumbnail = area_means(gray, thumbnail.shape)
            thumbnail -= ndimage.uniform_filter(thumbnail, 3)
        if min(rows, cols) >= _SIDE and image.inside is None:
            everything = slice(None)
            ends = [(everything, slice(1)), (everything, slice(-1, None))]
            for edge, box in zip(edges, ends + [box[::-1] for box in ends], strict=True):
                line = Crop(image, box).planes()[0].ravel()
                edge[:] = area_means(line.repeat(-(-_EDGE // len(line))), (_EDGE,))
            edges -= ndimage.uniform_filter1d(edges, 9, axis=1)
        detail = (unit_rows(np.round(x, 6)) for x in (thumbnail.reshape(1, -1), edges))
        return cls(*(x.astype(np.float32) for x in detail))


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


def neighbors(edges: Array, order: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the pairs of which one goes on where the other ends."""
    for run in _runs(order):
        for starts, ends in edges[run].reshape(-1, 2, 2, _EDGE).transpose(1, 2, 0, 3):
            fits, each = ends @ starts.T, np.arange(len(run))
            best = fits.argmax(axis=1)
            own, fits[each, best] = fits[each, best], -1
            # Stripes fit at any place, and so also fit the other's far edge.
            rivals = fits.max(axis=1), fits.max(axis=0)[best], (ends * ends[best]).sum(axis=1)
            joins = (own > _SEAM) & (own > _LEAD + np.max(rivals, axis=0))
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
