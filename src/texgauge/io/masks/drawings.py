"""Lay the objects of a drawing from QuPath or ImageJ on the planes of an image."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from texgauge.core.types import PathName
from texgauge.core.validation import MAX_PIXELS
from texgauge.io.files import ImageFile
from texgauge.io.masks.outlines import Outline, read_outlines
from texgauge.io.masks.polygons import fill_even_odd
from texgauge.io.masks.structures import Patch, Structure, union_of
from texgauge.io.model import SLICE, TIME, UNNAMED, Picture, Series, distinct

#: Where a pixel's center is in a drawing. It is moved a little, so that a center on the line
#: between two objects belongs to just one: as in ImageJ, to the one on its left.
_PIXEL_CENTER = np.array([0.5 - 1e-6, 0.5 - 1e-9])

#: The series that stands for an image that was given as an array.
_ARRAY = Series(lambda number: Picture(np.empty((0, 0))))

#: An object's index along each axis of the image that confines it.
_Position = tuple[tuple[str, int], ...]


class DrawnMask(ImageFile):
    """A drawing. It has no pixels, and is an `ImageFile` only so that `open_cached` keeps it."""

    def __init__(self, path: PathName) -> None:
        self.path, self._cache, self._resources, self.is_open = Path(path), {}, ExitStack(), True
        with self._naming_errors():
            outlines = read_outlines(self.path)
            self._outlines = [
                outline._replace(name=outline.name or str(number))
                for number, outline in enumerate(outlines, 1)
                if outline.polygons or outline.problem
            ]
            if not self._outlines:
                raise ValueError("it holds no object with an area; points and lines are no regions")
        self._placed: PlacedOutlines | None = None

    def placed(
        self, image: ImageFile | None, page: int, shape: tuple[int, ...], drawn_on: Sequence[int]
    ) -> "PlacedOutlines":
        """Return its objects on the series that a page of the image belongs to.

        They were `drawn_on` a page of that shape, and are filled on a grid of `shape`.
        """
        series = image.locate(page).series if image else _ARRAY
        if not (self._placed and self._placed.image is series and self._placed.shape == shape):
            scale = np.divide(shape, drawn_on)[::-1]
            outlines = [
                own._replace(polygons=[[ring * scale for ring in rings] for rings in own.polygons])
                for own in self._outlines
            ]
            self._placed = PlacedOutlines(outlines, series, shape)
        return self._placed


class PlacedOutlines:
    """Drawn objects on one series of an image. Each is filled once, and only within its box."""

    in_every_volume = False

    def __init__(self, outlines: Sequence[Outline], image: Series, shape: tuple[int, ...]) -> None:
        self.image, self.shape, self._outlines = image, shape, outlines
        positions = _positions(outlines, image)
        self._names = _region_names(outlines, positions)
        self._filled: dict[int, Patch] = {}
        self._by_position: dict[_Position, list[int]] = defaultdict(list)
        structures: dict[str, Structure] = {}
        for index, (name, position) in enumerate(zip(self._names, positions, strict=True)):
            self._by_position[position].append(index)
            structure = self._structure(name, outlines[index], position)
            known = structures.setdefault(name, structure)
            structures[name] = known._replace(
                problem=known.problem or structure.problem, note=known.note or structure.note
            )
        self.structures = list(structures.values())

    def patches(self, number: int, names: Container[str]) -> Iterator[tuple[str, Patch]]:
        """Yield the pixels of each object of these `names` that is on a plane."""
        place = self.image.place(number)
        for position, indices in self._by_position.items():
            if all((getattr(place, axis) or 0) == index for axis, index in position):
                yield from (
                    (self._names[i], self._patch(i)) for i in indices if self._names[i] in names
                )

    def _patch(self, index: int) -> Patch:
        if index not in self._filled:
            parts = [
                fill_even_odd([ring - _PIXEL_CENTER for ring in rings], self.shape)
                for rings in self._outlines[index].polygons
            ]
            self._filled[index] = union_of(parts)
        return self._filled[index]

    def _structure(self, name: str, outline: Outline, position: _Position) -> Structure:
        structure = Structure(name, outline.category, outline.problem)
        if outline.problem:
            return structure
        points = np.concatenate([ring for rings in outline.polygons for ring in rings])
        low, high, size = points.min(axis=0), points.max(axis=0), self.shape[::-1]
        if any(not 0 <= index < self.image.length(axis) for axis, index in position):
            problem = "it was drawn on a slice or a time that the image lacks; check the pair"
            return structure._replace(problem=problem)
        if (high <= 0).any() or (low >= size).any():
            problem = "it lies beside the image, so it may belong to another; check the pair"
            return structure._replace(problem=problem)
        if np.prod(np.minimum(high, size) - np.maximum(low, 0)) > MAX_PIXELS:
            problem = f"it spans over {MAX_PIXELS // 10**6:,} megapixels; pass a coarser --spacing"
            return structure._replace(problem=problem)
        if (low < -0.5).any() or (high - 0.5 > size).any():
            return structure._replace(note="the region is cut at the image's edge")
        return structure


def _positions(outlines: Sequence[Outline], image: Series) -> list[_Position]:
    """Return where each object lies on the axes of the image."""
    stack_axes = [axis for axis in (SLICE, TIME, UNNAMED) if image.length(axis) > 1]
    indices = {axis: {getattr(o, axis) for o in outlines} - {None} for axis in (SLICE, TIME)}
    axis_of = {}
    for axis, stated_indices in indices.items():
        if axis in stack_axes:
            axis_of[axis] = axis
        elif (
            any(stated_indices) and len(stack_axes) == 1 and not any(indices.get(stack_axes[0], ()))
        ):
            axis_of[axis] = stack_axes[0]  # Programs name the axis of a plain stack at will.
        elif len(stated_indices) > 1:
            axis_of[axis] = axis
    # What was drawn on one plane of a stack also serves an image of one plane, as its projection.
    uses_pages = stack_axes or len({outline.page for outline in outlines} - {None}) > 1
    positions = []
    for outline in outlines:
        position: dict[str, int] = {}
        for stated, axis in axis_of.items():
            if (index := getattr(outline, stated)) is not None:
                position[axis] = position.get(axis, 0) or index
        if uses_pages and outline.page is not None:
            if outline.page < len(image):
                position = {axis: getattr(image.place(outline.page), axis) for axis in stack_axes}
            else:
                position = {UNNAMED: outline.page}
        positions.append(tuple(position.items()))
    return positions


def _region_names(outlines: Sequence[Outline], positions: Sequence[_Position]) -> list[str]:
    """Return the region of each object. Those of one name are one, unless they share a plane."""
    names = [str(outline.name) for outline in outlines]
    counts = Counter(zip(names, positions, strict=True))
    repeated = {name for (name, _), count in counts.items() if count > 1}
    pairs = zip(names, distinct(names), strict=True)
    return [numbered if name in repeated else name for name, numbered in pairs]
