"""The regions that a mask file marks on a page, made one at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from texgauge.core.errors import BadMaskError, UnreadableError
from texgauge.core.regions import bounding_box, is_soft, strength
from texgauge.core.types import Array, Box, PathName
from texgauge.io.files import ImageFile, close_files, open_cached
from texgauge.io.masks.aligning import AlignedMask

EVERYTHING = (slice(None), slice(None))


class Region(NamedTuple):
    """Part of an image or a volume: `inside` has the shape of ``image[box]``; `None` for all."""

    name: str | None
    box: Box = EVERYTHING
    inside: Array | None = None
    note: str = ""


@dataclass(frozen=True)
class Regions:
    """The regions of a page or a volume. Of labels, only the one in use has an array of its own."""

    #: All of them together; `None` for the whole image.
    inside: Array | None = None
    #: The values or colors that tell them apart, if there are several.
    labels: Array | None = None
    note: str = ""
    #: The part of the image that those two cover.
    box: Box = EVERYTHING
    #: In place of labels: regions with names, which may overlap.
    named: Sequence[Region] = ()

    def each(self) -> tuple[int, Iterator[Region]]:
        """Their number, and the regions in the order of their labels."""
        if self.named:
            return len(self.named), iter(self.named)
        if self.labels is None or self.inside is None or not self.inside.any():
            return 1, iter([Region(None, self.box, self.inside, self.note)])
        marked = keys = self.labels[self.inside]
        if marked.ndim == 2:  # one sortable value per color
            swapped = marked.astype(marked.dtype.newbyteorder(">"))
            keys = swapped.view(f"V{3 * marked.itemsize}")[:, 0]
        order = np.argsort(keys, kind="stable")
        keys, places = keys[order], np.flatnonzero(self.inside)[order]
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        values, shape = marked[order[starts]], self.inside.shape

        def region(value: Array, own: Array) -> Region:
            spots = np.array(np.unravel_index(own, shape))
            spots -= (corner := spots.min(axis=1))[:, None]
            inside = np.zeros(spots.max(axis=1) + 1, bool)
            inside[*spots] = True
            ends = zip(corner.tolist(), inside.shape, self.box, strict=True)
            box = (slice(first := (at.start or 0) + start, first + n) for start, n, at in ends)
            return Region(_label_name(value), tuple(box), inside)

        return len(starts), map(region, values, np.split(places, starts[1:]))


def read_regions(
    path: PathName,
    shape: tuple[int, ...],
    image: ImageFile | None = None,
    page: int | Sequence[int] = 0,
    *,
    labels: bool = False,
    invert: bool = False,
    resample: bool = False,
) -> Regions:
    """What a mask file marks on a page of `image`, or on an array, of ``(rows, cols)`` `shape`.

    Several pages are the slices of a volume. Inside is whatever is not zero, black or transparent;
    with `labels`, each other value, color or segment is a region. Any fault of the mask raises
    `BadMaskError`.

    A stack stays open until `close_masks`, for the next page or the next file of a scan's slices.
    """
    volume = isinstance(page, Sequence)
    pages = page if isinstance(page, Sequence) else [page]
    try:
        file = open_cached(path, AlignedMask)
        if file.names:
            drawn = (file.drawn(image, each, shape, resample) for each in pages)
            found = _of_names(file.names, drawn, shape, volume, labels)
        else:
            planes = (_marks(*file.onto(image, each, shape, resample)) for each in pages)
            found = _of_values(file, planes, volume, labels)
    except BadMaskError as error:
        raise BadMaskError(f"the mask {path} does not fit: {error}") from None
    except (OSError, UnreadableError) as error:
        raise BadMaskError(str(error)) from error
    if file.pages == 1 and not file.names:
        close_masks()
    if not invert:
        return found
    outside = np.ones((len(pages), *shape) if volume else shape, bool)
    outside[found.box] = ~np.asarray(found.inside)
    return Regions(outside, None, found.note, (slice(None),) * outside.ndim)


def _marks(values: Array, opacity: Array | None) -> tuple[Array, Array]:
    """A plane's heights, and its values."""
    return strength(values) if opacity is None else strength(values) * opacity, values


def _of_values(
    file: AlignedMask, planes: Iterator[tuple[Array, Array]], volume: bool, labels: bool
) -> Regions:
    box, (height, values) = _stacked(enumerate(planes), 2) if volume else (EVERYTHING, next(planes))
    if not (file.lossy or is_soft(height)):
        return Regions(height != 0, values if labels else None, "", box)
    kind = "a JPEG" if file.lossy else "soft-edged"
    if labels:
        raise BadMaskError(f"it is {kind}, which mixes labels; save hard edges as PNG")
    inside = height > height.max(initial=0) / 2
    return Regions(inside, None, f"the mask is {kind}: cut at half its maximum", box)


def _of_names(
    names: list[str],
    planes: Iterator[dict[str, Array]],
    shape: tuple[int, ...],
    volume: bool,
    labels: bool,
) -> Regions:
    pieces: dict[str | None, list[_Piece]] = {name: [] for name in (None, *names)}
    for at, drawn in enumerate(planes):
        for name, inside in drawn.items() if labels else ():
            pieces[name] += _cropped(at, [inside])
        pieces[None] += _cropped(at, [np.any([*drawn.values()], axis=0)]) if drawn else []
    regions = []
    for key, own in pieces.items():
        box, (inside,) = _assembled(own, 1)
        regions.append(
            Region(key, box, inside)
            if volume
            else Region(key, box[1:], np.asarray(inside.any(axis=0)))
        )
    together, *named = regions
    if not volume:  # a page's mask covers the page
        inside = np.zeros(shape, bool)
        inside[together.box] = together.inside
        together = Region(None, EVERYTHING, inside)
        named = [each for each in named if np.any(each.inside)]
    note = f"all {len(names)} regions of the mask together; --labels measures each"
    note *= len(names) > 1 and not labels
    return Regions(together.inside, None, note, together.box, named if labels else ())


#: A slice's number, the box of what is marked in it, and some arrays cut to that.
_Piece = tuple[int, Box, list[Array]]


def _cropped(at: int, arrays: Sequence[Array]) -> list[_Piece]:
    if not arrays[0].any():
        return []
    box = bounding_box(arrays[0] != 0)
    return [(at, box, [array[box].copy() for array in arrays])]


def _stacked(planes: Iterator[tuple[int, Sequence[Array]]], count: int) -> tuple[Box, list[Array]]:
    return _assembled([piece for at, arrays in planes for piece in _cropped(at, arrays)], count)


def _assembled(pieces: list[_Piece], count: int) -> tuple[Box, list[Array]]:
    """The box around all pieces, and each of their `count` arrays as a volume that fills it."""
    if not pieces:
        return (slice(0, 0),) * 3, [np.zeros((0, 0, 0), bool)] * count
    starts = np.array([(at, box[0].start, box[1].start) for at, box, _ in pieces])
    stops = np.array([(at + 1, box[0].stop, box[1].stop) for at, box, _ in pieces])
    low, high, volumes = starts.min(axis=0), stops.max(axis=0), []
    for parts in zip(*(arrays for *_, arrays in pieces), strict=True):
        # A page of a color mask that is all gray is read as gray.
        color = (3,) * any(part.ndim == 3 for part in parts)
        volumes.append(np.zeros((*(high - low), *color), np.result_type(*{p.dtype for p in parts})))
        for start, stop, part in zip(starts - low, stops - low, parts, strict=True):
            volumes[-1][*map(slice, start, stop)] = np.atleast_3d(part) if color else part
    return tuple(map(slice, low.tolist(), high.tolist())), volumes


def close_masks() -> None:
    """Let go of the stack of masks that this thread read last."""
    close_files(AlignedMask)


def _label_name(value: Array) -> str:
    if value.ndim and value.dtype == np.uint8:
        return "#" + value.tobytes().hex()
    return " ".join(str(int(v) if v == int(v) else v) for v in np.atleast_1d(value))
