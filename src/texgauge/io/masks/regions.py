"""Read a mask file as the regions that it marks on a page or a volume of an image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from texgauge.core.errors import BadMaskError, UnreadableError
from texgauge.core.regions import bounding_box, has_soft_edges, mask_intensity
from texgauge.core.types import Array, Box, PathName
from texgauge.io.files import ImageFile, close_files, open_cached
from texgauge.io.masks.aligning import AlignedMask

EVERYTHING = (slice(None), slice(None))

#: A slice's number, the box of what is marked in it, and some arrays cut to that.
_Piece = tuple[int, Box, list[Array]]


class Region(NamedTuple):
    """Part of an image or a volume: `inside` has the shape of ``image[box]``; `None` for all."""

    name: str | None
    box: Box = EVERYTHING
    inside: Array | None = None
    note: str = ""
    #: Its class, such as the one that QuPath gives an annotation or a cell.
    category: str | None = None
    #: Why it cannot be measured, if the fault is its own and not that of the whole mask.
    problem: str | None = None


@dataclass(frozen=True)
class Regions:
    """The regions of a page or a volume. A label gets an array of its own only when it is used."""

    #: The union of the regions, or None for the whole image.
    inside: Array | None = None
    #: The values or colors that tell them apart, if there are several.
    labels: Array | None = None
    note: str = ""
    #: The part of the image that `inside` and `labels` cover.
    box: Box = EVERYTHING
    #: Regions with names, which may overlap. They take the place of `labels`.
    named: Sequence[Region] = ()

    def split(self) -> tuple[int, Iterator[Region]]:
        """Return the number of regions, and an iterator over them in the order of their labels."""
        if self.named:
            return len(self.named), iter(self.named)
        if self.labels is None or self.inside is None or not self.inside.any():
            return 1, iter([Region(None, self.box, self.inside, self.note)])
        marked = keys = self.labels[self.inside]
        if marked.ndim == 2:  # Each color becomes one sortable value.
            swapped = marked.astype(marked.dtype.newbyteorder(">"))
            keys = swapped.view(f"V{3 * marked.itemsize}")[:, 0]
        order = np.argsort(keys, kind="stable")
        keys, places = keys[order], np.flatnonzero(self.inside)[order]
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        values, shape = marked[order[starts]], self.inside.shape

        def region(value: Array, flat_indices: Array) -> Region:
            coordinates = np.array(np.unravel_index(flat_indices, shape))
            corner = coordinates.min(axis=1)
            coordinates -= corner[:, None]
            inside = np.zeros(coordinates.max(axis=1) + 1, bool)
            inside[*coordinates] = True
            origin = corner + [span.start or 0 for span in self.box]
            box = tuple(map(slice, origin.tolist(), (origin + inside.shape).tolist()))
            return Region(_label_name(value), box, inside)

        return len(starts), map(region, values, np.split(places, starts[1:]))


def read_regions(
    path: PathName,
    shape: tuple[int, ...],
    image: ImageFile | None = None,
    page: int | Sequence[int] = 0,
    *,
    labels: bool = False,
    names: Sequence[str] = (),
    invert: bool = False,
    resample: bool = False,
) -> Regions:
    """Read what a mask marks on a page of `image`, or on an array, of ``(rows, cols)`` `shape`.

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
            drawn = (file.named_regions(image, number, shape, resample) for number in pages)
            regions = _from_names(file.names, drawn, shape, volume, labels)
        else:
            planes = (
                _with_intensity(*file.aligned_values(image, number, shape, resample))
                for number in pages
            )
            regions = _from_values(file, planes, volume, labels)
    except BadMaskError as error:
        raise BadMaskError(f"the mask {path} does not fit: {error}") from None
    except (OSError, UnreadableError) as error:
        raise BadMaskError(str(error)) from error
    if file.pages == 1 and not file.names:
        close_masks()
    if not invert:
        return regions
    outside = np.ones((len(pages), *shape) if volume else shape, bool)
    outside[regions.box] = ~np.asarray(regions.inside)
    return Regions(outside, None, regions.note, (slice(None),) * outside.ndim)


def _with_intensity(values: Array, opacity: Array | None) -> tuple[Array, Array]:
    """Return a plane's intensity, scaled by its opacity, and its values."""
    return mask_intensity(values) if opacity is None else mask_intensity(values) * opacity, values


def _from_values(
    file: AlignedMask, planes: Iterator[tuple[Array, Array]], volume: bool, labels: bool
) -> Regions:
    """Return the regions of a mask of values, which is thresholded if its edges are soft."""
    box: Box = EVERYTHING
    if volume:
        pieces = [piece for depth, arrays in enumerate(planes) for piece in _cropped(depth, arrays)]
        box, (intensity, values) = _assemble(pieces, 2)
    else:
        intensity, values = next(planes)
    if not (file.lossy or has_soft_edges(intensity)):
        return Regions(intensity != 0, values if labels else None, "", box)
    kind = "a JPEG" if file.lossy else "soft-edged"
    if labels:
        raise BadMaskError(f"it is {kind}, which mixes labels; save hard edges as PNG")
    inside = intensity > intensity.max(initial=0) / 2
    return Regions(inside, None, f"the mask is {kind}: cut at half its maximum", box)


def _from_names(
    names: list[str],
    planes: Iterator[dict[str, Array]],
    shape: tuple[int, ...],
    volume: bool,
    labels: bool,
) -> Regions:
    """Return the regions of a segmentation or a structure set, from their masks on each plane."""
    # The key None stands for the union of the regions.
    pieces: dict[str | None, list[_Piece]] = {name: [] for name in (None, *names)}
    for depth, masks in enumerate(planes):
        if labels:
            for name, inside in masks.items():
                pieces[name] += _cropped(depth, [inside])
        if masks:
            pieces[None] += _cropped(depth, [np.any([*masks.values()], axis=0)])
    regions = []
    for key, region_pieces in pieces.items():
        box, (inside,) = _assemble(region_pieces, 1)
        if not volume:
            box, inside = box[1:], np.asarray(inside.any(axis=0))
        regions.append(Region(key, box, inside))
    union, *named = regions
    if not volume:  # The mask of a page covers the whole page.
        inside = np.zeros(shape, bool)
        inside[union.box] = union.inside
        union = Region(None, EVERYTHING, inside)
        named = [region for region in named if np.any(region.inside)]
    note = ""
    if len(names) > 1 and not labels:
        note = f"all {len(names)} regions of the mask together; --labels measures each"
    return Regions(union.inside, None, note, union.box, named if labels else ())


def _cropped(depth: int, arrays: Sequence[Array]) -> list[_Piece]:
    """Crop a slice's arrays to where the first is not zero. Return one piece, or none if empty."""
    if not arrays[0].any():
        return []
    box = bounding_box(arrays[0] != 0)
    return [(depth, box, [array[box].copy() for array in arrays])]


def _assemble(pieces: list[_Piece], count: int) -> tuple[Box, list[Array]]:
    """Return the box around all pieces, and each of their `count` arrays as a volume in it."""
    if not pieces:
        return (slice(0, 0),) * 3, [np.zeros((0, 0, 0), bool)] * count
    starts = np.array([(depth, box[0].start, box[1].start) for depth, box, _ in pieces])
    stops = np.array([(depth + 1, box[0].stop, box[1].stop) for depth, box, _ in pieces])
    low, high, volumes = starts.min(axis=0), stops.max(axis=0), []
    for parts in zip(*(arrays for *_, arrays in pieces), strict=True):
        # A page of a color mask that is all gray is read as gray.
        color = (3,) if any(part.ndim == 3 for part in parts) else ()
        volumes.append(np.zeros((*(high - low), *color), np.result_type(*{p.dtype for p in parts})))
        for start, stop, part in zip(starts - low, stops - low, parts, strict=True):
            volumes[-1][*map(slice, start, stop)] = np.atleast_3d(part) if color else part
    return tuple(map(slice, low.tolist(), high.tolist())), volumes


def close_masks() -> None:
    """Close the stack of masks that this thread read last."""
    close_files(AlignedMask)


def _label_name(value: Array) -> str:
    """Name a label by its value, or an 8-bit color as ``#rrggbb``."""
    if value.ndim and value.dtype == np.uint8:
        return "#" + value.tobytes().hex()
    return " ".join(str(int(v) if v == int(v) else v) for v in np.atleast_1d(value))
