"""Decode one plane of a TIFF page."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile
from tifffile import logger as tiff_logger

from texgauge.core.types import Array, Spacing
from texgauge.core.validation import check_pixels
from texgauge.io.color import exif_space
from texgauge.io.model import EXPOSURE_TAGS, Picture, from_samples
from texgauge.io.readers.tiff.instruments import not_specimen, resolution

_GRAY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def gray_samples(page: Any) -> int:
    """Samples that are neither color nor alpha are gray images of their own."""
    return int(page.samplesperpixel) if page.photometric in _GRAY and not _has_alpha(page) else 1


def read_plane(
    file: TiffFile, page: Any, layer: int, spacing: Spacing | None, offset: int | None = None
) -> Picture:
    """A `layer` counts the page's depths, and within each its `gray_samples`.

    `offset` is where the pixels lie in a file that describes only its first frame.
    """
    depth, sample = divmod(layer, gray_samples(page))
    check_pixels(page.imagelength, page.imagewidth)
    with refusing_logged_damage():
        samples = _samples(file, page, depth, sample, offset)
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
    index = exif.get("InteroperabilityTag", {})

    def picture(values: Array, **facts: Any) -> Picture:
        return from_samples(
            np.concatenate([values, *alpha], axis=2) if alpha else values,
            orientation=page.tags.valueof("Orientation", 1),
            icc=page.iccprofile,
            space=exif_space(exif.get("ColorSpace"), index.get("InteroperabilityIndex")),
            exif=_exposure(page.tags),
            lossy=page.compression in _JPEG,
            spacing=spacing or resolution(page),
            **not_specimen(file, stored),
            **facts,
        )

    def on_screen(**facts: Any) -> Picture:
        if page.photometric == PHOTOMETRIC.PALETTE:
            palette = _palette(page.colormap)
            return picture(palette[stored[..., 0]], first_color=palette[0], **facts)
        white = maximum or (1 if stored.dtype.kind == "f" else -1)
        return picture(white - stored, maximum=maximum, **facts)

    if color or page.photometric == PHOTOMETRIC.MINISBLACK:
        doubtful = samples.itemsize > 1 or page.shaped[0] > 1
        return picture(stored, maximum=maximum, doubtful=doubtful)
    first = file.pages.first
    if first.is_imagej or first.is_ome or first.is_lsm or first.is_stk or first.is_micromanager:
        return replace(picture(stored, maximum=maximum), shown=on_screen)  # only a display table
    by_tifffile = first.is_shaped or first.software.startswith("tifffile")
    return on_screen(codes=stored[..., 0] if by_tifffile else None)


def _samples(file: TiffFile, page: Any, depth: int, sample: int, offset: int | None) -> Array:
    """``(rows, cols, n)``: the one gray sample, or all of a picture's."""
    separate, depths = page.shaped[:2]
    gray = gray_samples(page) > 1
    wanted = [sample] if gray and separate > 1 else range(separate)
    if offset is not None:
        file.filehandle.seek(offset)
        whole = file.filehandle.read_array(file.byteorder + page.dtype.char, page.size)
        planes = whole.reshape(page.shaped)[wanted, depth]
    else:
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if max(ends) > file.filehandle.size and page.compression != COMPRESSION.NONE:
            raise ValueError("the file is cut short")  # some codecs would pad it instead
        if len(wanted) == separate and depths == 1:
            check_pixels(page.imagelength * gray_samples(page), page.imagewidth)
            planes = page.asarray(maxworkers=1).reshape(page.shaped)[:, 0]
        else:
            planes = np.array([_from_segments(file, page, plane, depth) for plane in wanted])
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    return np.asarray(samples[..., [sample]] if gray and separate == 1 else samples)


def _from_segments(file: TiffFile, page: Any, plane: int, depth: int) -> Array:
    """One of a page's many planes, from only its own strips or tiles."""
    separate, depths, rows, cols, contiguous = page.shaped
    bands = -(-depths // page.tiledepth)
    count = len(page.dataoffsets) // (separate * bands)
    first = (plane * bands + depth // page.tiledepth) * count
    result = np.zeros((rows, cols, contiguous), page.dtype)
    for index in range(first, first + count):
        file.filehandle.seek(page.dataoffsets[index])
        data = file.filehandle.read(page.databytecounts[index]) or None
        segment, (_, start, top, left, _), _ = page.decode(data, index, jpegtables=page.jpegtables)
        if segment is not None:
            part = segment[depth - start, : rows - top, : cols - left]
            result[top : top + part.shape[0], left : left + part.shape[1]] = part
    return result


def _has_alpha(page: Any) -> bool:
    return bool(page.extrasamples) and page.extrasamples[0] in _ALPHA


def _palette(colormap: Array) -> Array:
    """Palettes are 16-bit, but most hold 8-bit colors times 257, times 256, or as they are."""
    for factor in (257, 256, 1):
        if not (colormap % factor).any() and colormap.max() // factor < 256:
            return (colormap.T // factor).astype(np.uint8)
    return colormap.T


def _exposure(tags: Any) -> dict[str, float]:
    """From the EXIF directory, or from the page's own, where TIFF/EP and Pillow put them."""
    exif = {name: tags.valueof(name) for name in (*EXPOSURE_TAGS, "ISOSpeedRatings")}
    exif = {name: value for name, value in exif.items() if value is not None}
    exif |= tags.valueof("ExifTag", {})
    exif = {"PhotographicSensitivity": exif.get("ISOSpeedRatings"), **exif}
    values = {name: np.ravel(exif[name]) for name in EXPOSURE_TAGS if exif.get(name) is not None}
    return {name: float(v[0] / (math.prod(v[1:2]) or 1)) for name, v in values.items()}


@contextmanager
def refusing_logged_damage() -> Iterator[None]:
    """tifffile only logs that a stack is cut short, and goes on with the pages it found."""
    thread, damage = threading.get_ident(), []

    def catch(record: logging.LogRecord) -> bool:
        if record.thread != thread:
            return True
        message = record.getMessage()
        if record.levelno >= logging.ERROR and "TiffTag" not in message:  # not one odd tag
            damage.append(message.rpartition("> ")[2])
        return False

    tiff_logger().addFilter(catch)
    try:
        yield
    finally:
        tiff_logger().removeFilter(catch)
    if damage:
        raise ValueError(f"the file is damaged or cut short ({damage[0]})")
