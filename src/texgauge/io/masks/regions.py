"""Read a mask file as the regions that it marks on a page or a volume of an image."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from texgauge.core.errors import BadMaskError, UnreadableError
from texgauge.core.regions import bounding_box, round_labels, threshold_mask
from texgauge.core.types import Array, Box, PathName
from texgauge.core.validation import as_array, as_numbers
from texgauge.io.files import ImageFile, close_files, open_cached
from texgauge.io.masks.aligning import AlignedMask
from texgauge.io.masks.drawings import DrawnMask
from texgauge.io.masks.outlines import is_drawing
from texgauge.io.masks.reading import with_intensity
from texgauge.io.masks.structures import Patch, PlacedStructures, Structure, choose, union_of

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

    def merged(self) -> "Regions":
        """Return their union as the one region. Raise if any of them is faulty."""
        for region in self.named:
            if region.problem is not None:
                raise BadMaskError(
                    f"its region {region.name!r} is faulty: {region.problem}. "
                    "To leave it out, name the others with --region"
                )
        return Regions(self.inside, None, self.note, self.box)

    def split(self) -> tuple[int, Iterator[Region]]:
        """Return the number of regions, and an iterator over them in the order of their labels."""
        if self.named:
            return len(self.named), iter(self.named)
        if self.labels is None or self.inside is None or not self.inside.any():
            return 1, iter([Region(None, self.box, self.inside, self.note)])
        from scipy import ndimage

        marked = keys = self.labels[self.inside]
        numbers = np.zeros(self.inside.shape, np.int32)
        values: Any
        if keys.ndim == 1 and keys.dtype.kind in "ui" and 0 < keys.min() <= keys.max() <= 2**20:
            numbers[self.inside], values = keys, np.arange(1, int(keys.max()) + 1)
        else:
            if marked.ndim == 2:  # Each color becomes one sortable value.
                swapped = marked.astype(marked.dtype.newbyteorder(">"))
                keys = swapped.view(f"V{3 * marked.itemsize}")[:, 0]
            _, first, ranks = np.unique(keys, return_index=True, return_inverse=True)
            numbers[self.inside], values = ranks + 1, marked[first]
        boxes = {n: box for n, box in enumerate(ndimage.find_objects(numbers), 1) if box}
        starts = [span.start or 0 for span in self.box]

        def region(number: int, box: Box) -> Region:
            moved = (slice(a + s.start, a + s.stop) for a, s in zip(starts, box, strict=True))
            return Region(_label_name(values[number - 1]), tuple(moved), numbers[box] == number)

        return len(boxes), map(region, boxes, boxes.values())


def read_regions(
    path: PathName,
    shape: tuple[int, ...],
    image: ImageFile | None = None,
    page: int | Sequence[int] = 0,
    *,
    labels: bool = False,
    names: Sequence[str] = (),
    union: bool = False,
    invert: bool = False,
    resample: bool = False,
    slide: Sequence[int] = (),
) -> Regions:
    """Read what a mask marks on a page of `image`, or on an array, of ``(rows, cols)`` `shape`.

    Several pages are the slices of a volume. Each named structure is a region, and with `labels`
    so is each value or color. `names` picks some of either. `union` makes them one region, and
    `invert` gives what is outside that. Any fault of the whole mask raises `BadMaskError`.
    On a `slide` of that shape, `shape` is the grid at some spacing, and named regions come without
    their union.

    A stack stays open until `close_masks`, for the next page or the next file of a scan's slices.
    """
    volume = isinstance(page, Sequence)
    pages = page if isinstance(page, Sequence) else [page]
    try:
        file = open_cached(path, DrawnMask) if is_drawing(path) else open_cached(path, AlignedMask)
        if isinstance(file, DrawnMask) or file.has_structures:
            placed = (
                file.placed(image, pages[0], shape, slide or shape)
                if isinstance(file, DrawnMask)
                else file.placed(image, pages[0], shape, resample)
            )
            numbers = [image.locate(number).number if image else 0 for number in pages]
            named = _from_structures(placed, numbers, volume, names)
            nothing = Regions(np.zeros((0, 0), bool), box=(slice(0, 0),) * 2, named=named)
            regions = nothing if slide and not invert else _gathered(named, shape, volume)
        else:
            is_single_page = file.pages == 1
            try:
                if image is not None:
                    file.unstack_colors(image.locate(pages[0]).series)
                planes = (file.aligned_values(image, number, shape, resample) for number in pages)
                size = len(pages) * math.prod(shape)
                regions = _from_values(file, planes, size, volume, labels or bool(names))
                if names:
                    all_labels = partial(file.cached, "labels", partial(_all_labels, file))
                    regions = _chosen_labels(regions, names, all_labels, shape, volume)
            finally:
                if is_single_page:
                    close_masks()
        if union or invert:
            merged = regions.merged()
            regions = regions if slide and not invert else merged
    except BadMaskError as error:
        raise BadMaskError(f"the mask {path} does not fit: {error}") from None
    except (OSError, UnreadableError) as error:
        raise BadMaskError(str(error)) from error
    if not invert:
        return regions
    outside = np.ones((len(pages), *shape) if volume else shape, bool)
    outside[regions.box] = ~np.asarray(regions.inside)
    return Regions(outside, None, regions.note, (slice(None),) * outside.ndim)


def with_labels(mask: Any, names: Sequence[str]) -> Array:
    """Return where an array of labels has one of these values. Raise if it lacks any."""
    values = round_labels(as_numbers(np.ma.filled(as_array(mask), 0), "mask"))
    if note := threshold_mask(values)[1]:
        raise BadMaskError(_no_labels(note))
    labels = {_label_name(value): value for value in np.unique(values) if value}
    chosen = choose([Structure(name) for name in labels], names)
    if problem := next((label.problem for label in chosen if label.problem), None):
        raise BadMaskError(problem)
    return np.isin(values, [labels[label.name] for label in chosen])


def _from_values(
    file: AlignedMask,
    planes: Iterator[tuple[Array, Array | None]],
    size: int,
    volume: bool,
    labels: bool,
) -> Regions:
    """Return the regions of a mask of values, from its values and opacity on `size` pixels."""
    box: Box = EVERYTHING
    if volume:
        arrays = (with_intensity(*plane) for plane in planes)
        pieces = [piece for depth, pair in enumerate(arrays) for piece in _cropped(depth, pair)]
        box, (intensity, values) = _assemble(pieces, 2)
    else:
        intensity, values = with_intensity(*next(planes))
    # One page of a stack may be all background, so a mask without a zero is judged as a whole.
    low, high = file.range_without_zero or np.zeros((2, 3))
    lacks_outside = bool((low != high).any())
    probabilities = lacks_outside and low.min() > 0 and high.max() <= 1
    inside, note = threshold_mask(
        intensity, lossy=file.lossy, probabilities=probabilities, cropped=size - intensity.size
    )
    if note and labels:
        raise BadMaskError(_no_labels(note))
    if lacks_outside and not (note or labels):
        raise BadMaskError(
            "it has several values and no zero or black, so it does not say which are outside; "
            "choose with --region VALUE, measure each with --labels, or set the outside to 0"
        )
    return Regions(inside, values if labels else None, note, box)


def _no_labels(note: str) -> str:
    return f"it has no labels ({note}); save labels with hard edges, as PNG or TIFF"


def _all_labels(file: AlignedMask) -> list[Structure]:
    """Return the labels on any page of a mask of values."""
    names: dict[str | None, None] = {}
    for page in range(file.pages):
        intensity, values = with_intensity(*file.values(page))
        names |= dict.fromkeys(region.name for region in Regions(intensity != 0, values).split()[1])
    return [Structure(name) for name in names if name is not None]


def _chosen_labels(
    regions: Regions,
    names: Sequence[str],
    all_labels: Callable[[], list[Structure]],
    shape: tuple[int, ...],
    volume: bool,
) -> Regions:
    """Return the labels of these `names`. One that only other pages have is no fault."""
    chosen = [region for region in regions.split()[1] if region.name in names]
    if missing := [name for name in names if all(name != region.name for region in chosen)]:
        lacking = (label for label in choose(all_labels(), missing) if label.problem)
        chosen += [Region(label.name, problem=label.problem) for label in lacking]
    return _gathered(chosen, shape, volume)


def _from_structures(
    placed: PlacedStructures,
    numbers: Sequence[int],
    volume: bool,
    names: Sequence[str],
) -> list[Region]:
    """Return the chosen structures that are faulty, or that lie on these planes of the image."""
    problems = {structure.problem for structure in placed.structures}
    if len(problems) == 1 and (problem := problems.pop()):  # The fault is that of the whole mask.
        raise BadMaskError(problem)
    chosen = choose(placed.structures, names)
    sound = {structure.name for structure in chosen if structure.problem is None}
    patches = defaultdict(list)
    for depth, number in enumerate(numbers):
        for name, (box, inside) in placed.patches(number, sound):
            in_volume = Patch((slice(depth, depth + 1), *box), inside[None])
            patches[name].append(in_volume if volume else Patch(box, inside))
    regions = []
    for name, category, problem, note, _ in chosen:
        if problem is not None:
            regions.append(Region(name, category=category, problem=problem))
        elif name in patches or (volume and placed.in_every_volume):
            regions.append(Region(name, *union_of(patches[name], 2 + volume), note, category))
    return regions


def _gathered(regions: Sequence[Region], shape: tuple[int, ...], volume: bool) -> Regions:
    """Return named regions with their union, which on a page covers the whole page."""
    patches = [Patch(region.box, region.inside) for region in regions if region.inside is not None]
    if volume:
        box, inside = union_of(patches, 3)
    else:
        box, inside = EVERYTHING, np.zeros(shape, bool)
        for patch in patches:
            inside[patch.box] |= patch.inside
    return Regions(inside, box=box, named=regions)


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
    """Close the masks that this thread read last."""
    close_files(AlignedMask)
    close_files(DrawnMask)


def _label_name(value: Array) -> str:
    """Name a label by its value, or an 8-bit color as ``#rrggbb``."""
    if value.ndim and value.dtype == np.uint8:
        return "#" + value.tobytes().hex()
    return " ".join(str(int(v) if v == int(v) else v) for v in np.atleast_1d(value))
