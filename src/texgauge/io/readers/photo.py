"""PNG, JPEG and other everyday formats, through OpenImageIO."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO

from texgauge.core.limits import check_pages, check_pixels
from texgauge.io.picture import EXPOSURE_TAGS, Pages, Picture, from_samples

oiio: Any = OpenImageIO


def open_pages(path: Path, resources: ExitStack) -> Pages:
    """One page, or the frames of an animated GIF or WebP."""
    file = _open(path, resources)
    check_pixels(file.spec().height, file.spec().width)
    with path.open("rb") as stream:
        head = stream.read(4096)
    if file.format_name() == "png" and b"\0\0\0\x08acTL" in head.partition(b"IDAT")[0]:
        raise ValueError("it is an animated PNG; save the frames as a TIFF stack")
    frames = 1
    if file.format_name() in ("gif", "webp"):
        counter = _open(path, resources)  # seeking past the end spoils a WebP reader
        while counter.seek_subimage(frames, 0):
            frames += 1
            check_pages(frames)
    return Pages(frames, lambda page: _read(file, page, head))


def _open(path: Path, resources: ExitStack) -> Any:
    config = oiio.ImageSpec()
    config["oiio:UnassociatedAlpha"] = 1  # or colors come back multiplied by alpha
    name = str(path)
    if name != name.encode(errors="replace").decode():  # OpenImageIO takes only Unicode names
        name = f"/dev/fd/{resources.enter_context(path.open('rb')).fileno()}"
    file = oiio.ImageInput.open(name, config)
    if not file:
        raise ValueError(oiio.geterror())
    resources.callback(file.close)
    return file


def _read(file: Any, page: int, head: bytes) -> Picture:
    file.seek_subimage(page, 0)
    spec = file.spec()
    if spec.nchannels > 4:
        raise ValueError(f"it has {spec.nchannels} channels; save it as gray, RGB or a TIFF stack")
    samples = file.read_image(page, 0, 0, spec.nchannels, oiio.UNKNOWN)
    if samples is None or file.has_error:  # a cut JPEG still returns an array
        raise ValueError(file.geterror() or "the file is damaged or cut short")
    maximum = _stored_maximum(file.format_name(), spec, head) if samples.dtype.kind == "u" else None
    if maximum is not None and maximum < (full := np.iinfo(samples.dtype).max):
        # Undo the stretch to the type's range, whether it rounded or cut.
        counts = (np.arange(full + 1, dtype=np.int64) * maximum + maximum // 2) / full
        samples = np.rint(counts).astype(samples.dtype)[samples]
    icc = spec.getattribute("ICCProfile")
    exif = {
        tag: spec.getattribute(tag) or spec.getattribute(f"Exif:{tag}") for tag in EXPOSURE_TAGS
    }
    return from_samples(
        samples,
        orientation=spec.get_int_attribute("Orientation", 1),
        maximum=maximum,
        # A CMYK JPEG arrives as RGB, which its profile no longer describes.
        icc=None if icc is None or bytes(icc[16:20]) == b"CMYK" else bytes(icc),
        exif={tag: value for tag, value in exif.items() if value is not None},
        lossy=file.format_name() == "jpeg",
    )


def _stored_maximum(kind: str, spec: Any, head: bytes) -> int | None:
    if kind == "pnm" and head[1:2] in b"2356":
        return int(re.sub(rb"#[^\r\n]*", b" ", head).split()[3])
    if kind in ("jpeg2000", "jpegxl") and (bits := spec.getattribute("oiio:BitsPerSample")):
        return int(2**bits - 1)
    return None
