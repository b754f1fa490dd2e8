"""Sort the pages of a TIFF into series."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffFile

from texgauge.core.types import Array, Spacing
from texgauge.core.validation import check_pages, check_pixels
from texgauge.io.model import CHANNEL, SLICE, UNNAMED, Picture, Series, from_samples
from texgauge.io.readers.tiff import instruments
from texgauge.io.readers.tiff.microscopes import LETTERS, Acquisition, acquisitions
from texgauge.io.readers.tiff.planes import gray_samples, read_plane, refusing_logged_damage

#: tifffile's letters; S is a sample, and E a wavelength.
_AXES = {**LETTERS, "S": CHANNEL, "E": CHANNEL}
_SIDE_IMAGE = re.compile(r"(thumbnail|label|macro|overview|preview|map)( image)?", re.I)
#: What tifffile finds in a file whose pages are all there is to it.
_PLAIN = {"uniform", "volumetric", "fei", "sem", "geotiff", "gdal", "micromanager"}


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """Thumbnails, labels, overviews and pyramid levels are not pages."""
    with refusing_logged_damage():
        file = resources.enter_context(TiffFile(path, is_ome=False, is_mmstack=False))
        check_pages(len(file.pages))
        spacing = instruments.pixel_size(file)
        if found := acquisitions(file):
            listed = {page for each in found for page in each.pages}
            if max(listed) >= len(file.pages):
                raise ValueError("the file is cut short: it lacks planes that its header lists")
            others = (page for page in range(len(file.pages)) if page not in listed)
            series = [_acquired(file, each, spacing) for each in found]
            series += _runs(file, others, spacing)
        elif file.flags - {"ome", "mmstack"} <= _PLAIN:
            series = _runs(file, range(len(file.pages)), spacing)
        else:
            series = list(_described(file, spacing))
        series = series or [_stack(file, [0], spacing)]  # it holds only a reduced image
    return [each for each in series if not _SIDE_IMAGE.fullmatch(each.name or "")] or series


def _acquired(file: TiffFile, found: Acquisition, spacing: Spacing | None) -> Series:
    pages = sorted(found.pages)
    stack = _stack(file, pages, found.spacing or spacing)
    layers = len(stack) // len(pages)
    return replace(
        stack,
        axes=[*found.axes, *stack.axes[1:]],
        present=[found.pages[page] * layers + layer for page in pages for layer in range(layers)],
        name=found.name,
        channels=found.channels if layers == 1 else (),
        slice_spacing=found.slice_spacing,
    )


def _runs(file: TiffFile, pages: Iterable[int], spacing: Spacing | None) -> list[Series]:
    """Each run of alike pages. No page is kept, so a long stack takes no more memory than one."""
    parsed: Iterator[tuple[int, Any]] = ((n, file.pages.get(n, cache=False)) for n in pages)
    kinds = ((number, (p.shaped, p.photometric)) for number, p in parsed if not p.is_reduced)
    grouped = groupby(kinds, lambda pair: pair[1])
    runs = [[number for number, _ in run] for (shape, _), run in grouped if math.prod(shape)]
    if len(runs) > 1:  # tifffile knows a pyramid also if its levels are not marked as reduced
        levels = (level for series in file.series for level in series.levels[1:])
        reduced = {page.treeindex for level in levels for page in level if page is not None}
        runs = [run for run in runs if (run[0],) not in reduced]
    return [_stack(file, run, spacing) for run in runs]


def _stack(file: TiffFile, pages: Sequence[int], spacing: Spacing | None) -> Series:
    def page(frame: int) -> Any:
        return file.pages.get(pages[frame], cache=False)

    return _of_frames(file, page, [(UNNAMED, len(pages))], spacing)


def _of_frames(
    file: TiffFile,
    page: Callable[[int], Any],
    axes: Sequence[tuple[str, int]],
    spacing: Spacing | None,
    offset: Callable[[int], int | None] = lambda frame: None,
) -> Series:
    first = page(0)
    depths, samples = first.imagedepth, gray_samples(first)

    def read(number: int) -> Picture:
        frame, layer = divmod(number, depths * samples)
        return read_plane(file, page(frame), layer, spacing, offset(frame))

    return Series(read, [*axes, (SLICE, depths), (CHANNEL, samples)])


def _described(file: TiffFile, spacing: Spacing | None) -> Iterator[Series]:
    """The series of ImageJ, tifffile, slide scanners and other writers that describe theirs."""
    if file.series[0].kind in ("generic", "uniform"):
        yield from _runs(file, range(len(file.pages)), spacing)
        return
    for series in file.series:
        if series.size and not series.keyframe.is_reduced:
            found = _with_axes(file, series, spacing)
            yield replace(
                found,
                name=series.name or None,
                channels=instruments.channel_names(file, series, found.length(CHANNEL)),
                slice_spacing=instruments.slice_spacing(file),
            )


def _with_axes(file: TiffFile, series: Any, spacing: Spacing | None) -> Series:
    key = series.keyframe
    frames = series.size // key.size

    def page(frame: int) -> Any:
        return key if series.is_truncated else series[frame].aspage()

    def offset(frame: int) -> int | None:
        return series.dataoffset + frame * key.nbytes if series.is_truncated else None

    found = _of_frames(file, page, [(UNNAMED, frames)], spacing, offset)
    lengths = dict(zip(series.axes, series.shape, strict=True))
    if (lengths.get("Y"), lengths.get("X")) != (key.imagelength, key.imagewidth):
        return _across_pages(series, spacing, found) if {"Y", "X"} <= lengths.keys() else found
    named = [
        (_AXES.get(letter, UNNAMED), length)
        for letter, length in zip(series.axes, series.shape, strict=True)
        if letter not in "YX" and length > 1
    ]
    if key.samplesperpixel > 1:  # the samples, as colors or planes, come last in `found`
        at = -2 if key.shaped[0] > 1 and key.imagedepth > 1 else -1
        sample_axis = named.pop(at) if len(named) >= -at else (CHANNEL, key.samplesperpixel)
        named += [sample_axis] * (gray_samples(key) > 1)
    fits = math.prod(length for _, length in named) == len(found)
    return replace(found, axes=named) if fits else found


def _across_pages(series: Any, spacing: Spacing | None, stored: Series) -> Series:
    """An array such as (rows, cols, markers), which tifffile writes as a page for each row."""
    check_pixels(series.size, 1)
    places = [series.axes.index(letter) for letter in "YX"]
    others = [(a, n) for a, n in zip(series.axes, series.shape, strict=True) if a not in "YX"]

    @cache
    def whole() -> Array:
        return np.moveaxis(np.asarray(series.asarray(maxworkers=1)), places, (-2, -1))

    def read(number: int) -> Picture:
        plane = whole()[np.unravel_index(number, whole().shape[:-2])]
        return from_samples(plane[..., None], spacing=spacing)

    axes = [(_AXES.get(letter, UNNAMED), length) for letter, length in others]
    return Series(read, axes, as_stored=stored)
