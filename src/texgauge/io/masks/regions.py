"""The regions that a mask file marks on a page, made one at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from texgauge.core.errors import BadMaskError, UnreadableError
from texgauge.core.masks import is_soft, strength
from texgauge.core.types import Array, Box, PathName
from texgauge.io.images import ImageFile
from texgauge.io.masks.aligning import AlignedMask
from texgauge.io.recent import RecentFile

EVERYTHING = (slice(None), slice(None))

_recent = RecentFile(AlignedMask)


class Region(NamedTuple):
    """Part of an image: `inside` has the shape of ``image[box]``, or is `None` for all of it."""

    name: str | None
    box: Box = EVERYTHING
    inside: Array | None = None
    note: str = ""


@dataclass(frozen=True)
class Regions:
    """A page's regions. Only the one in use has an array of its own."""

    #: All of them together; `None` for the whole image.
    inside: Array | None = None
    #: The values or colors that tell them apart, if there are several.
    labels: Array | None = None
    note: str = ""

    def each(self) -> tuple[int, Iterator[Region]]:
        """Their number, and the regions in the order of their labels."""
        if self.labels is None or self.inside is None or not self.inside.any():
            return 1, iter([Region(None, inside=self.inside, note=self.note)])
        marked = keys = self.labels[self.inside]
        if marked.ndim == 2:  # one sortable value per color
            keys = marked.astype(marked.dtype.newbyteorder(">")).view(f"V{3 * marked.itemsize}")[
                :, 0
            ]
        order = np.argsort(keys, kind="stable")
        keys, places = keys[order], np.flatnonzero(self.inside)[order]
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        values, width = marked[order[starts]], self.inside.shape[1]

        def region(value: Array, own: Array) -> Region:
            rows, cols = np.divmod(own, width)
            top, left = int(rows[0]), int(cols.min())
            inside = np.zeros((rows[-1] - top + 1, cols.max() - left + 1), bool)
            inside[rows - top, cols - left] = True
            box = slice(top, top + len(inside)), slice(left, left + inside.shape[1])
            return Region(_label_name(value), box, inside)

        return len(starts), map(region, values, np.split(places, starts[1:]))


def read_regions(
    path: PathName,
    shape: tuple[int, ...],
    image: ImageFile | None = None,
    page: int = 0,
    *,
    labels: bool = False,
    invert: bool = False,
    resample: bool = False,
    as_shown: bool = False,
) -> Regions:
    """What a mask file marks on a page of `image`, or on an array, of ``(rows, cols)`` `shape`.

    Inside is whatever is not zero, black or transparent; with `labels`, each other value or color
    is a region. Any fault of the mask raises `BadMaskError`.

    A stack stays open until `close_masks`, for the next page or the next file of a scan's slices.
    """
    try:
        file = _recent.open(path, as_shown)
        values, opacity = file.onto(image, page, shape, resample)
    except BadMaskError as error:
        raise BadMaskError(f"the mask {path} does not fit: {error}") from None
    except (OSError, UnreadableError) as error:
        raise BadMaskError(str(error)) from error
    if file.pages == 1:
        close_masks()
    height = strength(values) if opacity is None else strength(values) * opacity
    inside, note = height != 0, ""
    if file.lossy or is_soft(height):
        kind = "a JPEG" if file.lossy else "soft-edged"
        if labels:
            raise BadMaskError(
                f"the mask {path} is {kind}, which mixes labels; save hard edges as PNG"
            )
        inside, note = height > height.max() / 2, f"the mask is {kind}: cut at half its maximum"
    return Regions(~inside if invert else inside, values if labels else None, note)


def close_masks() -> None:
    """Let go of the stack of masks that this thread read last."""
    _recent.close()


def _label_name(value: Array) -> str:
    if value.ndim and value.dtype == np.uint8:
        return "#" + value.tobytes().hex()
    return " ".join(str(int(v) if v == int(v) else v) for v in np.atleast_1d(value))
