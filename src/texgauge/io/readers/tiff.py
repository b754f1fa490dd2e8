"""Read TIFF and its many dialects through tifffile: sort pages into series, and decode planes."""

import logging
import math
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile
from tifffile import logger as tiff_logger

from texgauge.core.types import Array, Box, Spacing
from texgauge.core.validation import MAX_PIXELS, check_pages, check_pixels
from texgauge.io.color import exif_space
from texgauge.io.model import (
    CHANNEL,
    EXPOSURE_TAGS,
    SLICE,
    UNNAMED,
    Level,
    Picture,
    Series,
    from_samples,
)
from texgauge.io.readers import tiff_metadata, zeiss_sem

#: The axis for each of tifffile's letters. S is a sample, and E a wavelength.
_AXES = {**tiff_metadata.AXIS_LETTERS, "S": CHANNEL, "E": CHANNEL}
_SIDE_IMAGE = re.compile(r"(thumbnail|label|macro|overview|preview|map)( image)?", re.I)
#: tifffile's flags for files that describe no axes beyond their sequence of pages.
_PLAIN_FLAGS = {"uniform", "volumetric", "fei", "sem", "geotiff", "gdal", "micromanager"}

_ALL = (slice(None), slice(None))
_GRAY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """Return a file's series, without thumbnails, labels, overviews and pyramid levels."""
    with _raise_logged_errors():
        file = resources.enter_context(TiffFile(path, is_ome=False, is_mmstack=False))
        check_pages(len(file.pages))
        spacing = tiff_metadata.pixel_size(file)
        if acquisitions := tiff_metadata.acquisitions(file):
            listed = {page for image in acquisitions for page in image.pages}
            if max(listed) >= len(file.pages):
                raise ValueError(
                    "the file is cut short: it lacks planes that its header lists; copy it again"
                )
            others = (page for page in range(len(file.pages)) if page not in listed)
            series = [_acquisition_series(file, image, spacing) for image in acquisitions]
            series += _runs_of_pages(file, others, spacing)
        elif file.flags - {"ome", "mmstack"} <= _PLAIN_FLAGS:
            series = _runs_of_pages(file, range(len(file.pages)), spacing)
        else:
            series = list(_described_series(file, spacing))
        series = series or [_page_stack(file, [0], spacing)]  # It holds only a reduced image.
    return [image for image in series if not _SIDE_IMAGE.fullmatch(image.name or "")] or series


def _acquisition_series(
    file: TiffFile, image: tiff_metadata.Acquisition, spacing: Spacing | None
) -> Series:
    pages = sorted(image.pages)
    stack = _page_stack(file, pages, image.spacing or spacing)
    layers = len(stack) // len(pages)
    return replace(
        stack,
        axes=[*image.axes, *stack.axes[1:]],
        present=[image.pages[page] * layers + layer for page in pages for layer in range(layers)],
        name=image.name,
        channels=image.channels if layers == 1 else (),
        slice_spacing=image.slice_spacing,
    )


def _runs_of_pages(file: TiffFile, pages: Iterable[int], spacing: Spacing | None) -> list[Series]:
    """Return a series for each run of pages with the same shape and color model.

    No parsed page is kept, so a long stack takes no more memory than one page.
    """
    parsed: Iterator[tuple[int, Any]] = ((n, file.pages.get(n, cache=False)) for n in pages)
    kinds = ((number, (p.shaped, p.photometric)) for number, p in parsed if not p.is_reduced)
    grouped = groupby(kinds, lambda pair: pair[1])
    runs = [[number for number, _ in run] for (shape, _), run in grouped if math.prod(shape)]
    if len(runs) > 1:  # tifffile recognizes a pyramid even if its levels are not marked as reduced.
        levels = (level for series in file.series for level in series.levels[1:])
        reduced = {page.treeindex for level in levels for page in level if page is not None}
        runs = [run for run in runs if (run[0],) not in reduced]
    return [_page_stack(file, run, spacing) for run in runs]


def _page_stack(file: TiffFile, pages: Sequence[int], spacing: Spacing | None) -> Series:
    def page(frame: int) -> Any:
        return file.pages.get(pages[frame], cache=False)

    return _frame_series(file, page, [(UNNAMED, len(pages))], spacing)


def _frame_series(
    file: TiffFile,
    page: Callable[[int], Any],
    axes: Sequence[tuple[str, int]],
    spacing: Spacing | None,
    offset: Callable[[int], int | None] = lambda frame: None,
) -> Series:
    """Return the planes of frames on `axes`. `page` and `offset` locate a frame by its number."""
    first = page(0)
    depths, samples = first.imagedepth, _gray_samples(first)

    def read(number: int) -> Picture:
        frame, layer = divmod(number, depths * samples)
        return _read_plane(file, page(frame), layer, spacing, offset(frame))

    def levels(number: int) -> list[Level]:
        frame, layer = divmod(number, depths * samples)
        if offset(frame) is not None or not _is_read_in_boxes(file, first):
            return []
        full = page(frame)
        size = spacing or tiff_metadata.resolution_spacing(full)
        return [
            Level(own.shaped[2:4], partial(_read_plane, file, own, layer, size, None))
            for own in (full, *_reductions(file, full))
        ]

    return Series(read, [*axes, (SLICE, depths), (CHANNEL, samples)], levels=levels)


def _is_read_in_boxes(file: TiffFile, page: Any) -> bool:
    """Strips are as wide as the image, so they are read apart only if the whole is too large."""
    is_cut = page.is_tiled or (math.prod(page.shaped[2:4]) > MAX_PIXELS and page.rowsperstrip < 512)
    has_bar = file.is_sem or file.is_fei
    return bool(is_cut and page.tags.valueof("Orientation", 1) == 1 and not has_bar)


def _reductions(file: TiffFile, page: Any) -> list[Any]:
    """Return the pages that show the same plane at lower resolutions."""
    reduced = list(page.pages or ())
    for series in () if reduced else (own for own in file.series if len(own.levels) > 1):
        if page.offset in (offsets := [own and own.offset for own in series]):
            at = offsets.index(page.offset)
            reduced = [level[at] for level in series.levels[1:] if len(level) == len(series)]

    def is_level(other: Any) -> bool:
        factors = np.divide(page.shaped[2:4], other.shaped[2:4])
        is_alike = (other.dtype, other.samplesperpixel) == (page.dtype, page.samplesperpixel)
        return bool(is_alike and 1.1 < factors.min() > 0.95 * factors.max())

    return list(filter(is_level, (own.aspage() for own in reduced if own is not None)))


def _described_series(file: TiffFile, spacing: Spacing | None) -> Iterator[Series]:
    """Yield the series of ImageJ, tifffile, slide scanners and others that describe theirs."""
    if file.series[0].kind in ("generic", "uniform"):
        yield from _runs_of_pages(file, range(len(file.pages)), spacing)
        return
    for series in file.series:
        if series.size and not series.keyframe.is_reduced:
            planes = _with_axes(file, series, spacing)
            yield replace(
                planes,
                name=series.name or None,
                channels=tiff_metadata.channel_names(file, series, planes.length(CHANNEL)),
                slice_spacing=tiff_metadata.slice_spacing(file),
            )


def _with_axes(file: TiffFile, series: Any, spacing: Spacing | None) -> Series:
    """Convert one of tifffile's series, with its named axes if they account for every plane."""
    keyframe = series.keyframe
    frames = series.size // keyframe.size

    def page(frame: int) -> Any:
        return keyframe if series.is_truncated else series[frame].aspage()

    def offset(frame: int) -> int | None:
        return series.dataoffset + frame * keyframe.nbytes if series.is_truncated else None

    planes = _frame_series(file, page, [(UNNAMED, frames)], spacing, offset)
    lengths = dict(zip(series.axes, series.shape, strict=True))
    if (lengths.get("Y"), lengths.get("X")) != (keyframe.imagelength, keyframe.imagewidth):
        return _across_pages(series, spacing) if {"Y", "X"} <= lengths.keys() else planes
    named = [
        (_AXES.get(letter, UNNAMED), length)
        for letter, length in zip(series.axes, series.shape, strict=True)
        if letter not in "YX" and length > 1
    ]
    if keyframe.samplesperpixel > 1:  # The samples, as colors or planes, come last in `planes`.
        position = -2 if keyframe.shaped[0] > 1 and keyframe.imagedepth > 1 else -1
        sample_axis = (
            named.pop(position) if len(named) >= -position else (CHANNEL, keyframe.samplesperpixel)
        )
        if _gray_samples(keyframe) > 1:
            named.append(sample_axis)
    fits = math.prod(length for _, length in named) == len(planes)
    return replace(planes, axes=named) if fits else planes


def _across_pages(series: Any, spacing: Spacing | None) -> Series:
    """Read an array such as (rows, cols, markers), which tifffile writes as a page for each row."""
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
    return Series(read, axes)


def _gray_samples(page: Any) -> int:
    """Return the number of planes in a pixel: samples that are neither color nor alpha count."""
    return int(page.samplesperpixel) if page.photometric in _GRAY and not _has_alpha(page) else 1


def _read_plane(
    file: TiffFile,
    page: Any,
    layer: int,
    spacing: Spacing | None,
    offset: int | None,
    box: Box | None = None,
) -> Picture:
    """Decode one plane of a page. `layer` counts the page's depths, and within each its samples.

    `offset` is where the pixels lie in a file that describes only its first frame. With a
    `box`, only that is decoded.
    """
    depth, sample = divmod(layer, _gray_samples(page))
    if box is None:
        check_pixels(page.imagelength, page.imagewidth)
    with _raise_logged_errors():
        samples = _samples(file, page, depth, sample, offset, box)
    if samples.dtype == bool:
        samples = samples.astype(np.uint8)
    maximum = 2**page.bitspersample - 1 if samples.dtype.kind == "u" else None
    alpha = [samples[..., [-len(page.extrasamples)]]] if _has_alpha(page) else []
    color = page.photometric == PHOTOMETRIC.RGB or (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG  # decoded to RGB
    )
    if not color and page.photometric not in (*_GRAY, PHOTOMETRIC.PALETTE):
        model = getattr(page.photometric, "name", page.photometric)
        raise ValueError(f"its color model is {model}; save it as gray or RGB")
    stored = samples[..., : 3 if color else 1]
    exif = page.tags.valueof("ExifTag", {})
    interoperability = exif.get("InteroperabilityTag", {})

    def picture(values: Array, **metadata: Any) -> Picture:
        return from_samples(
            np.concatenate([values, *alpha], axis=2) if alpha else values,
            orientation=page.tags.valueof("Orientation", 1),
            icc=page.iccprofile,
            space=exif_space(exif.get("ColorSpace"), interoperability.get("InteroperabilityIndex")),
            exif=_exposure(page.tags),
            lossy=page.compression in _JPEG,
            spacing=spacing or tiff_metadata.resolution_spacing(page),
            **tiff_metadata.excluded_area(file, page, stored),
            **metadata,
        )

    if color or page.photometric == PHOTOMETRIC.MINISBLACK:
        ambiguous_alpha = samples.itemsize > 1 or page.shaped[0] > 1
        return picture(stored, maximum=maximum, ambiguous_alpha=ambiguous_alpha)
    # What is left has a palette or is inverted. In microscopy that is only how it is displayed.
    first = file.pages.first
    if first.is_imagej or first.is_ome or first.is_lsm or first.is_stk or first.is_micromanager:
        return picture(stored, maximum=maximum)
    if first.is_sem and zeiss_sem.annotation_codes(page.colormap) is not None:
        return picture(stored, maximum=maximum)
    by_tifffile = first.is_shaped or first.software.startswith("tifffile")
    codes = stored[..., 0] if by_tifffile else None
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = _palette(page.colormap)
        return picture(palette[stored[..., 0]], first_color=palette[0], codes=codes)
    white = maximum or (1 if stored.dtype.kind == "f" else -1)
    return picture(white - stored, maximum=maximum, codes=codes)


def _samples(
    file: TiffFile, page: Any, depth: int, sample: int, offset: int | None, box: Box | None
) -> Array:
    """Decode ``(rows, cols, n)`` samples: the one gray sample, or all of a picture's."""
    separate, depths = page.shaped[:2]
    gray = _gray_samples(page) > 1
    wanted = [sample] if gray and separate > 1 else range(separate)
    if offset is not None:
        file.filehandle.seek(offset)
        whole = file.filehandle.read_array(file.byteorder + page.dtype.char, page.size)
        planes = whole.reshape(page.shaped)[wanted, depth]
    elif box is not None:
        planes = np.array([_from_segments(file, page, plane, depth, box) for plane in wanted])
    else:
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if max(ends) > file.filehandle.size and page.compression != COMPRESSION.NONE:
            # Some codecs would pad it instead.
            raise ValueError("the file is cut short; copy it again")
        if len(wanted) == separate and depths == 1:
            check_pixels(page.imagelength * _gray_samples(page), page.imagewidth)
            planes = page.asarray(maxworkers=1).reshape(page.shaped)[:, 0]
        else:
            planes = np.array([_from_segments(file, page, plane, depth, _ALL) for plane in wanted])
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    return np.asarray(samples[..., [sample]] if gray and separate == 1 else samples)


def _from_segments(file: TiffFile, page: Any, plane: int, depth: int, box: Box) -> Array:
    """Decode a box of one of a page's planes, from only the strips or tiles that it touches."""
    _, depths, *shape, contiguous = page.shaped
    (top, bottom, _), (left, right, _) = map(slice.indices, box, shape)
    height, width = page.tile[-2:] if page.is_tiled else (page.rowsperstrip, shape[1])
    down, across = -(-shape[0] // height), -(-shape[1] // width)
    first = (plane * -(-depths // page.tiledepth) + depth // page.tiledepth) * down * across
    result = np.full((bottom - top, right - left, contiguous), page.nodata, page.dtype)
    touched = range(top // height, -(-bottom // height)), range(left // width, -(-right // width))
    for row, col in product(*touched):
        index, y, x = first + row * across + col, row * height, col * width
        file.filehandle.seek(page.dataoffsets[index])
        data = file.filehandle.read(page.databytecounts[index])
        if len(data) < page.databytecounts[index] and page.compression != COMPRESSION.NONE:
            raise ValueError("the file is cut short; copy it again")
        tables = {"jpegtables": page.jpegtables, "jpegheader": page.jpegheader}
        segment, (_, start, *_), _ = page.decode(data or None, index, **tables)
        if segment is not None:
            part = segment[
                depth - start, max(top - y, 0) : bottom - y, max(left - x, 0) : right - x
            ]
            result[max(y - top, 0) :, max(x - left, 0) :][: len(part), : part.shape[1]] = part
    return result


def _has_alpha(page: Any) -> bool:
    return bool(page.extrasamples) and page.extrasamples[0] in _ALPHA


def _palette(colormap: Array) -> Array:
    """Return a palette's colors, as ``uint8`` where that loses nothing.

    Palettes are 16-bit, but most hold 8-bit colors times 257, times 256, or unscaled.
    """
    for factor in (257, 256, 1):
        if not (colormap % factor).any() and colormap.max() // factor < 256:
            return (colormap.T // factor).astype(np.uint8)
    return colormap.T


def _exposure(tags: Any) -> dict[str, float]:
    """Return the exposure settings from the EXIF directory, or from the page's own tags.

    TIFF/EP and Pillow put them among the latter.
    """
    exif = {name: tags.valueof(name) for name in (*EXPOSURE_TAGS, "ISOSpeedRatings")}
    exif = {name: value for name, value in exif.items() if value is not None}
    exif |= tags.valueof("ExifTag", {})
    exif = {"PhotographicSensitivity": exif.get("ISOSpeedRatings"), **exif}
    values = {name: np.ravel(exif[name]) for name in EXPOSURE_TAGS if exif.get(name) is not None}
    return {name: float(v[0] / (math.prod(v[1:2]) or 1)) for name, v in values.items()}


@contextmanager
def _raise_logged_errors() -> Iterator[None]:
    """Raise for the errors that tifffile only logs, such as a stack that is cut short."""
    thread, damage = threading.get_ident(), []

    def catch(record: logging.LogRecord) -> bool:
        if record.thread != thread:
            return True
        message = record.getMessage()
        # One odd tag is no damage to the pixels.
        if record.levelno >= logging.ERROR and "TiffTag" not in message:
            damage.append(message.rpartition("> ")[2])
        return False

    tiff_logger().addFilter(catch)
    try:
        yield
    finally:
        tiff_logger().removeFilter(catch)
    if damage:
        raise ValueError(f"the file is damaged or cut short ({damage[0]})")
