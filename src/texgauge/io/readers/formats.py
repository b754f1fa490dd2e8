"""Which reader a file needs, from its first bytes."""

import re
import zlib
from pathlib import Path

_SIGNATURES = {
    "dicom": rb".{128}DICM",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "npy": rb"\x93NUMPY",
    "photo": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM.{12}[\x0c-\x7c]\0\0\0|RIFF....WEBP"
    rb"|P[1-6fF]\s+[\d#]|\0\0\0\x0c(jP  |JXL )|\xff\x4f\xff\x51|\xff\x0a|v/1\x01",
    "nifti": rb".{344}n\+1\0|....n\+2\0",
}
#: Files with these endings are taken for images, so that a damaged one gets a row. The last few
#: cannot be read; a row that says so serves better than silence.
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".jp2", ".jxl", ".exr"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".npy", ".dcm", ".dicom", ".nii", ".nii.gz"),
    *(".heic", ".avif", ".tga", ".psd", ".czi", ".nd2", ".lif"),
)


def reader_name(path: Path) -> str | None:
    """The module of `texgauge.io` that reads this file, if there is one."""
    with path.open("rb") as file:
        head = file.read(2048)
    if head.startswith(b"\x1f\x8b"):
        try:
            inner = zlib.decompressobj(31).decompress(head, 512)
        except zlib.error:
            return None
        return "nifti" if re.match(_SIGNATURES["nifti"], inner, re.DOTALL) else None
    if path.suffix.lower() == ".dcm" and head[:2] in (b"\x02\0", b"\x08\0"):  # no preamble
        return "dicom"
    matches = (name for name, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL))
    return next(matches, None)


def stem(name: str) -> str:
    """A file name without its image ending, which for ``scan.nii.gz`` is both parts."""
    ending = next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), "")
    return name[: len(name) - len(ending)]
