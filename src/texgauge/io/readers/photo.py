"""Read PNG, JPEG and other everyday formats through OpenImageIO."""

import re
import struct
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import OpenImageIO

from texgauge.core.types import Array
from texgauge.core.validation import check_pages, check_pixels
from texgauge.io.color import SRGB, declared_space, exif_space
from texgauge.io.model import CHANNEL, EXPOSURE_TAGS, TIME, Picture, Series, from_samples
from texgauge.io.readers import deep_jpeg

oiio: Any = OpenImageIO


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """Return one plane, the frames of an animated GIF or WebP, or OpenEXR's named channels."""
    file = _open(path, resources)
    kind, spec = file.format_name(), file.spec()
    check_pixels(spec.height, spec.width)
    with path.open("rb") as stream:
        head = stream.read(4096)
    metadata = _png_metadata(path) if kind == "png" else _color_metadata(path, kind, spec, head)
    names = list(spec.channelnames)
    colors = {name.upper() for name in names} - {"A"}
    if kind == "openexr" and len(colors) > 1 and not colors >= {"R", "G", "B"}:
        if "RY" in colors:
            raise ValueError("it holds luminance and chroma; save it as RGB")

        def read_channel(number: int) -> Picture:
            return from_samples(_decode(file, 0, number, number + 1))

        return [Series(read_channel, [(CHANNEL, len(names))], channels=names)]
    frames = 1
    if kind in ("gif", "webp"):
        counter = _open(path, resources)  # seeking past the end spoils a WebP reader
        while counter.seek_subimage(frames, 0):
            frames += 1
            check_pages(frames)
    return [Series(partial(_read, path, file, head, metadata), [(TIME, frames)])]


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


def _read(path: Path, file: Any, head: bytes, metadata: dict[str, Any], page: int) -> Picture:
    file.seek_subimage(page, 0)
    kind, spec = file.format_name(), file.spec()
    if spec.nchannels > 4 and kind != "openexr":  # there R, G, B and A come first
        raise ValueError(f"it has {spec.nchannels} channels; save it as gray, RGB or a TIFF stack")
    if kind == "jpeg" and (bits := deep_jpeg.precision(path)) > 8:
        samples, maximum = np.atleast_3d(deep_jpeg.decode(path.read_bytes())), 2**bits - 1
    elif kind == "jpeg2000" and deep_jpeg.is_signed_jpeg2000(head):
        samples, maximum = np.atleast_3d(imagecodecs.jpeg2k_decode(path.read_bytes())), None
    else:
        samples = _decode(file, page, 0, min(spec.nchannels, 4))
        maximum = _stored_maximum(path, kind, spec, head, samples)
        if maximum is not None and maximum < (full := np.iinfo(samples.dtype).max):
            # Undo the stretch to the type's range, whether it rounded or cut.
            counts = (np.arange(full + 1, dtype=np.int64) * maximum + maximum // 2) / full
            samples = np.rint(counts).astype(samples.dtype)[samples]
    icc = spec.getattribute("ICCProfile")
    exif = {
        tag: spec.getattribute(tag) or spec.getattribute(f"Exif:{tag}") for tag in EXPOSURE_TAGS
    }
    picture = from_samples(
        samples,
        orientation=spec.get_int_attribute("Orientation", 1),
        maximum=maximum,
        # A CMYK JPEG arrives as RGB, which its profile no longer describes.
        icc=None if icc is None or bytes(icc[16:20]) == b"CMYK" else bytes(icc),
        exif={tag: value for tag, value in exif.items() if value is not None},
        lossy=kind == "jpeg",
        **metadata,
    )
    if picture.alpha is None or _declares_alpha(kind, spec, head):
        return picture
    return replace(picture, alpha=None)


def _decode(file: Any, page: int, first: int, stop: int) -> Array:
    samples: Array | None = file.read_image(page, 0, first, stop, oiio.UNKNOWN)
    if samples is None or file.has_error:  # a cut JPEG still returns an array
        raise ValueError(file.geterror() or "the file is damaged or cut short")
    return samples


def _stored_maximum(path: Path, kind: str, spec: Any, head: bytes, samples: Array) -> int | None:
    """Return the file's own largest value, for formats whose `samples` OpenImageIO stretches."""
    if samples.dtype.kind != "u":
        return None
    if kind == "pnm" and head[1:2] in b"2356":
        return int(re.sub(rb"#[^\r\n]*", b" ", head).split()[3])
    if kind == "jpeg2000" and (bits := spec.getattribute("oiio:BitsPerSample")):
        return int(2**bits - 1)
    if kind == "jpegxl" and samples.dtype == np.uint16:
        return deep_jpeg.jpegxl_maximum(path, samples)
    return None


def _declares_alpha(kind: str, spec: Any, head: bytes) -> bool:
    """Return whether the last channel is declared as alpha, and is not padding or other data."""
    if kind == "bmp":  # the fourth byte is unused, unless the header has a bit mask for alpha
        size, compression, alpha_bits = struct.unpack_from("<14xI12xI32xI", head.ljust(70))
        return bool(alpha_bits and (size >= 56 or compression == 6))
    return kind != "openexr" or spec.channelnames[:4][-1].upper() in ("A", "ALPHA")


def _color_metadata(path: Path, kind: str, spec: Any, head: bytes) -> dict[str, Any]:
    """Return the color space and the palette's first color, which OpenImageIO does not give."""
    if kind == "openexr":  # always linear
        stated = spec.getattribute("chromaticities")
        return {"space": declared_space(1.0, (*stated[6:], *stated[:6]) if stated else SRGB)}
    if kind == "jpeg" and (code := spec.getattribute("Exif:ColorSpace")) not in (None, 1):
        from PIL.ExifTags import IFD
        from PIL.JpegImagePlugin import JpegImageFile

        with JpegImageFile(path) as jpeg:
            tags = jpeg.getexif()
            index = IFD.Interop in tags.get_ifd(IFD.Exif) and tags.get_ifd(IFD.Interop).get(1)
        return {"space": exif_space(code, index)}
    if kind == "gif" and head[10] & 0x80:
        return {"first_color": np.frombuffer(head[13:16], np.uint8)}
    if kind == "bmp" and spec.get_int_attribute("bmp:bitsperpixel", 24) <= 8:
        start = 14 + int.from_bytes(head[14:18], "little")
        return {"first_color": np.frombuffer(head[start : start + 3], np.uint8)[::-1]}
    return {}


def _png_metadata(path: Path) -> dict[str, Any]:
    """Return what `_color_metadata` does, from the chunks that precede a PNG's pixels."""
    chunks: dict[bytes, bytes] = {}
    with path.open("rb") as stream:
        offset = stream.seek(8)
        while len(start := stream.read(40)) > 8 and start[4:8] != b"IDAT":
            length = int.from_bytes(start[:4])
            chunks[start[4:8]] = start[8 : 8 + length]
            offset = stream.seek(offset + length + 12)
    if b"acTL" in chunks:
        raise ValueError("it is an animated PNG; save the frames as a TIFF stack")
    metadata: dict[str, Any] = {}
    if chunks[b"IHDR"][9] == 3:
        metadata["first_color"] = np.frombuffer(chunks[b"PLTE"][:3], np.uint8)
    if b"sRGB" not in chunks and chunks.keys() & {b"gAMA", b"cHRM"}:
        exponent, chromaticities = (
            int.from_bytes(chunks.get(b"gAMA", b"")),
            chunks.get(b"cHRM", b""),
        )
        stated = (
            tuple(np.frombuffer(chromaticities, ">u4") / 1e5) if len(chromaticities) == 32 else SRGB
        )
        metadata["space"] = declared_space(1e5 / exponent if exponent else None, stated)
    return metadata
