"""TIFF, through tifffile."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from texgauge.core.limits import check_pages, check_pixels
from texgauge.core.types import Array
from texgauge.io.picture import EXPOSURE_TAGS, Pages, Picture, from_samples

_GRAY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def open_pages(path: Path, resources: ExitStack) -> Pages:
    """Every plane of every series; thumbnails and pyramid levels are not pages."""
    with _refusing_logged_damage():
        # OME series may span files, which a folder would then hold several times over.
        file = resources.enter_context(tifffile.TiffFile(path, is_ome=False))
        check_pages(len(file.pages))
        full_size = [series for series in file.series if not series.keyframe.is_reduced]
        planes: list[tuple[Any, int, int]] = []
        for series in full_size or file.series:
            frames = series.size // max(series.keyframe.size, 1)
            layers = series.keyframe.imagedepth * _gray_channels(series.keyframe)
            check_pages(len(planes) + frames * layers)
            planes += [(series, frame, layer) for frame in range(frames) for layer in range(layers)]
        if len(full_size) > 1 and full_size[0].kind == "generic":  # grouped by shape, not order
            planes.sort(key=lambda plane: plane[0][plane[1]].treeindex)
    return Pages(len(planes), lambda page: _read(file, *planes[page]))


def _read(file: tifffile.TiffFile, series: Any, frame: int, layer: int) -> Picture:
    tags = series.keyframe if series.is_truncated else series[frame].aspage()
    check_pixels(tags.imagelength * tags.imagedepth * _gray_channels(tags), tags.imagewidth)
    with _refusing_logged_damage():
        if series.is_truncated:  # ImageJ and MetaMorph describe only the first frame
            file.filehandle.seek(series.dataoffset + frame * tags.nbytes)
            raw = file.filehandle.read_array(file.byteorder + tags.dtype.char, tags.size)
        else:
            ends = map(sum, zip(tags.dataoffsets, tags.databytecounts, strict=False))
            if max(ends) > file.filehandle.size and tags.compression != COMPRESSION.NONE:
                raise ValueError("the file is cut short")  # some codecs would pad it instead
            raw = tags.asarray(maxworkers=1)
    depth, channel = divmod(layer, _gray_channels(tags))
    planes = raw.reshape(tags.shaped)[:, depth]
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    if samples.dtype == bool:
        samples = samples.astype(np.uint8)
    maximum = 2**tags.bitspersample - 1 if samples.dtype.kind == "u" else None

    if tags.photometric in _GRAY:
        colors = samples[..., channel : channel + 1]
        if tags.photometric == PHOTOMETRIC.MINISWHITE:
            colors = (maximum or (1 if samples.dtype.kind == "f" else -1)) - colors
    elif tags.photometric == PHOTOMETRIC.PALETTE:
        colors, maximum = _palette(tags.colormap)[samples[..., 0]], None
    elif tags.photometric == PHOTOMETRIC.RGB or (
        tags.photometric == PHOTOMETRIC.YCBCR and tags.compression in _JPEG  # decoded to RGB
    ):
        colors = samples[..., :3]
    else:
        model = getattr(tags.photometric, "name", tags.photometric)
        raise ValueError(f"its color model is {model}; save it as gray or RGB")
    if _has_alpha(tags):
        alpha = samples[..., [-len(tags.extrasamples)]]
        colors = np.concatenate([colors, alpha], axis=2)
    return from_samples(
        colors,
        orientation=tags.tags.valueof("Orientation", 1),
        maximum=maximum,
        icc=tags.iccprofile,
        exif=_exposure(tags.tags),
        lossy=tags.compression in _JPEG,
    )


def _has_alpha(tags: Any) -> bool:
    return bool(tags.extrasamples) and tags.extrasamples[0] in _ALPHA


def _gray_channels(tags: Any) -> int:
    """Samples that are neither color nor alpha are gray images of their own."""
    return int(tags.samplesperpixel) if tags.photometric in _GRAY and not _has_alpha(tags) else 1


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
def _refusing_logged_damage() -> Iterator[None]:
    """tifffile only logs that a stack is cut short, and goes on with the pages it found."""
    thread, damage = threading.get_ident(), []

    def catch(record: logging.LogRecord) -> bool:
        if record.thread != thread:
            return True
        message = record.getMessage()
        if record.levelno >= logging.ERROR and "TiffTag" not in message:  # not one odd tag
            damage.append(message.rpartition("> ")[2])
        return False

    tifffile.logger().addFilter(catch)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(catch)
    if damage:
        raise ValueError(f"the file is damaged or cut short ({damage[0]})")
