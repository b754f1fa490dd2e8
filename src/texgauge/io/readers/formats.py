"""Recognize file formats: which reader a file needs, and which files its pixels come from.

Importing this module imports no reader or its library.
"""

import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice, takewhile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from texgauge.core.validation import MAX_PAGES

#: For each reader, a pattern of the first bytes of its files.
_SIGNATURES = {
    "dicom": rb".{128}DICM",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "npy": rb"\x93NUMPY",
    "photo": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM.{12}[\x0c-\x7c]\0\0\0|RIFF....WEBP"
    rb"|P[1-6fF]\s+[\d#]|\0\0\0\x0c(jP  |JXL )|\xff\x4f\xff\x51|\xff\x0a|v/1\x01",
    "nifti": rb".{344}n\+1\0|....n\+2\0",
    "itk": rb"NRRD000|(Comment\s*=[^\n]*\s+)?(ObjectType\s*=\s*Image|NDims\s*=)",
    "nikon": rb"\xda\xce\xbe\x0a",
    "leica": rb"\x70\0\0\0....\x2a",
    "zeiss": rb"ZISRAWFILE",
}
#: For the readers that are optional: what they read, and the extra that has their libraries.
EXTRAS = {
    **dict.fromkeys(("dicom", "nifti", "itk"), ("DICOM, NIfTI, NRRD and MetaImage", "medical")),
    **dict.fromkeys(("nikon", "leica", "zeiss"), ("ND2, LIF and CZI", "microscopy")),
    "zarr": ("OME-Zarr images", "microscopy"),
}
#: The signatures and endings of formats that have no reader. Such a file gets a row that says so.
_FOREIGN = {
    "Analyze or two-file NIfTI": (None, ".img .img.gz"),
    "MINC, FreeSurfer or GIPL": (None, ".mnc .mgh .mgz .gipl"),
    "Zeiss ZVI": (None, ".zvi"),
    "Olympus": (rb"OLYMPUSRAWFORMAT", ".oib .oif .oir .vsi"),
    "Imaris, DeltaVision or MCD": (None, ".ims .dv .r3d .ics .mcd"),
    "a slide scanner's own": (None, ".mrxs .vms .vmu .isyntax .kfb"),
    "an electron microscope's own": (rb".{208}MAP ", ".mrc .mrcs .dm3 .dm4 .ser .emd"),
    "a surface scanner's own": (rb"GWYP", ".gwy .spm .ibw .sxm .sur .x3p .vk4 .vk6 .opd .plux"),
    "FITS": (rb"SIMPLE  =", ".fits .fts"),
    "HEIF or AVIF": (rb"....ftyp(hei[cxs]|mif1|avi[fs])", ".heic .heif .avif"),
    "a camera's raw format": (rb"FUJIFILMCCD-RAW|IIRO|IIU\0", ".cr3 .crw .orf .raf .rw2"),
    "Photoshop or GIMP": (rb"8BPS|gimp xcf", ".psd .psb .xcf"),
    "a rare picture format": (rb"qoif|#\?RADIANCE|P7\n", ".tga .pcx .qoi .sgi .ras .jxr .pam .dds"),
}
#: Files with these endings are taken for images, so that a damaged one gets a row.
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".jp2", ".jxl", ".exr"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".npy", ".dcm", ".dicom", ".nii", ".nii.gz"),
    *(".svs", ".ndpi", ".scn", ".qptiff", ".lsm", ".stk", ".btf", ".j2k", ".ima"),
    *(".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd", ".nd2", ".lif", ".lof", ".czi", ".zarr"),
    *(suffix for _, suffixes in _FOREIGN.values() for suffix in suffixes.split()),
)


#: Micro-Manager gives the files of an NDTiff data set such names.
_NDTIFF_NAME = re.compile(r"NDTiffStack(_\d+)?\.tif$")
#: The endings that the OME-TIFF specification prescribes.
_OME_ENDINGS = (".ome.tif", ".ome.tiff", ".ome.btf", ".ome.tf2", ".ome.tf8")
#: The start of a numbered pattern of file names, such as ``slice%03d.raw``.
_NUMBERED = re.compile(r"[^%]*%\d{0,3}[diu]")
#: At most this many bytes of a line in a text header are read at once.
_MAX_LINE = 1 << 16


def reader_name(path: Path) -> str | None:
    """Return the module of `texgauge.io.readers` that reads this file, if there is one."""
    if path.is_dir():
        return "zarr" if zarr_metadata(path) else "dicom" if dicom_files(path) else None
    head = _head(path)
    if head.startswith(b"\0\0\0\x0cjP") and path.suffix.lower() == ".nd2":  # its first version
        return "nikon"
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


def zarr_metadata(folder: Path) -> dict[str, Any]:
    """Return the metadata of an OME-Zarr image, which is empty for any other folder."""
    for name in (".zattrs", "zarr.json"):
        with suppress(OSError, ValueError, AttributeError, TypeError):
            stored = json.loads((folder / name).read_bytes())
            if "multiscales" in (metadata := stored.get("attributes", {}).get("ome", stored)):
                return dict(metadata)
    return {}


def is_dicom(path: Path) -> bool:
    """Return whether a file is DICOM, by its first bytes or, if it is damaged, its name."""
    if path.name.startswith(".") or path.name.lower() == "dicomdir" or not path.is_file():
        return False
    return path.suffix.lower() in (".dcm", ".dicom", ".ima") or reader_name(path) == "dicom"


def dicom_files(folder: Path) -> list[Path]:
    """Return the DICOM files directly in a folder, sorted by name."""
    return sorted(filter(is_dicom, folder.iterdir()))


def stem(name: str) -> str:
    """Return a file name without its image ending, which for ``scan.nii.gz`` is both parts."""
    ending = next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), "")
    return name[: len(name) - len(ending)]


def foreign_format(path: Path) -> str | None:
    """Return the name of the format, if this is an image that no reader takes."""
    head = _head(path)
    for name, (signature, _) in _FOREIGN.items():
        if signature and re.match(signature, head, re.DOTALL):
            return name
    for name, (_, endings) in _FOREIGN.items():
        if path.name.lower().endswith(tuple(endings.split())):
            return name
    return None


def why_unreadable(path: Path) -> str:
    """Return a message that says why a file has no reader."""
    if path.is_dir():
        return "it is a folder that is no OME-Zarr image and has no DICOM slices; name a file in it"
    if known := foreign_format(path):
        return f"texgauge does not read its format ({known}); convert it to TIFF or NIfTI"
    return "it is not an image in a known format; save it as TIFF or PNG"


def source_files(path: str) -> list[str]:
    """Return `path`, and then every other file that its pixels come from.

    These are the files of a DICOM folder or an OME-Zarr, the data files of a MetaImage or NRRD
    header, the file with an OME-TIFF's metadata, and the other files of an NDTiff data set. A data
    file is listed even if it is missing. The name decides whether a file is opened, and a damaged
    or missing one raises nothing.
    """
    files = [path]
    folder, ending = os.path.dirname(path), os.path.splitext(path)[1].lower()
    with suppress(OSError, ValueError, OverflowError):
        if os.path.isdir(path) and zarr_metadata(Path(path)):
            files += sorted(os.path.join(at, n) for at, _, names in os.walk(path) for n in names)
        elif os.path.isdir(path):
            files += [os.path.join(path, file.name) for file in dicom_files(Path(path))]
        elif ending in (".mhd", ".mha") and os.path.isfile(path):
            files += [os.path.join(folder, name) for name in _metaimage_data_files(path)]
        elif ending in (".nhdr", ".nrrd") and os.path.isfile(path):
            files += [os.path.join(folder, name) for name in _nrrd_data_files(path)]
        elif path.lower().endswith(_OME_ENDINGS) and os.path.isfile(path):
            state = os.stat(path)
            name = _companion_of_file(os.path.abspath(path), state.st_size, state.st_mtime_ns)
            # An image of one page can be read without it, so it counts only while it exists.
            if name and os.path.isfile(companion := os.path.join(folder, name)):
                files.append(companion)
        elif _NDTIFF_NAME.search(path):
            names = os.listdir(folder or ".")
            if "NDTiff.index" in names:  # tifffile reads every file that the index lists.
                stacks = sorted(filter(_NDTIFF_NAME.search, names))
                files += [os.path.join(folder, name) for name in ("NDTiff.index", *stacks)]
    return list(dict.fromkeys(files))


def ome_companion(root: ElementTree.Element) -> str | None:
    """Return the name of the file with the metadata, if this OME header only refers to one."""
    link = root.find("{*}BinaryOnly")
    return None if link is None else link.get("MetadataFile")


@lru_cache(maxsize=64)
def _companion_of_file(path: str, size: int, modified: int) -> str | None:
    """Return the `ome_companion` of a file. It is asked for at each page, and so is cached."""
    from tifffile import tiffcomment

    with suppress(Exception):  # tifffile raises all kinds of error on damaged files.
        if "BinaryOnly" in (header := tiffcomment(path) or ""):
            return ome_companion(ElementTree.fromstring(header))
    return None


def nrrd_fields(path: str) -> dict[str, str]:
    """Return the fields of an NRRD header, by their names in lower case and without spaces."""
    lines = (line.partition(": ") for line in takewhile(bool, _header_lines(path)))
    return {name.lower().replace(" ", ""): value.strip() for name, _, value in lines}


def _metaimage_data_files(path: str) -> list[str]:
    """Return the names in ``ElementDataFile``, the last field of a MetaImage header."""
    lines, fields = _header_lines(path), {}
    for line in lines:
        if field := re.fullmatch(r"\s*(\w+)\s*[=:]\s*(.*)", line):
            fields[field[1]] = field[2]
            if field[1] == "ElementDataFile":
                break
    value = fields.get("ElementDataFile", "")
    if value in ("", "LOCAL", "Local", "local"):
        return []
    if value.startswith("LIST"):
        return [name for name in lines if name]
    if _NUMBERED.match(value):
        *_, slices = fields.get("DimSize", "").split()
        return _metaimage_numbered(value, min(int(slices), MAX_PAGES))
    # If the file is missing, ITK looks for a compressed one.
    stated = os.path.join(os.path.dirname(path), value)
    return [value + next((end for end in ("", ".gz", ".Z") if os.path.exists(stated + end)), "")]


def _metaimage_numbered(value: str, slices: int) -> list[str]:
    """Expand ``pattern [first [last [step]]]``, with ITK's defaults for what is left out."""
    pattern, *words = value.rsplit(maxsplit=3)  # With all three numbers, it may hold spaces.
    numbers = [int(word) for word in words]
    first = numbers[0] if numbers else 1
    last = numbers[1] if len(numbers) > 1 else first + slices - 1
    step = numbers[2] if len(numbers) > 2 else max((last - first) // max(slices, 1), 1)
    return _numbered(pattern, first, last, step)[:slices]


def _nrrd_data_files(path: str) -> list[str]:
    """Return the names in the ``data file`` field of an NRRD header, which a blank line ends."""
    lines = _header_lines(path)
    for line in lines:
        if not line:
            break
        if field := re.fullmatch(r"data ?file: \s*(.+)", line, re.IGNORECASE):
            value = field[1]
            if value.startswith("LIST"):
                return [name for name in lines if name]
            if _NUMBERED.match(value):
                pattern, first, last, step = value.split()[:4]
                return _numbered(pattern, int(first), int(last), int(step))
            return [value]
    return []


def _numbered(pattern: str, first: int, last: int, step: int) -> list[str]:
    """Fill a printf pattern with the numbers from `first` to `last`, both included."""
    numbers = range(first, last + (1 if step > 0 else -1), step)[:MAX_PAGES]
    try:
        return [pattern % number for number in numbers]
    except TypeError:  # The pattern asks for more than one number.
        return []


def _header_lines(path: str) -> Iterator[str]:
    """Yield the lines of a text header without trailing space. Binary data ends them."""
    with open(path, "rb") as file:
        for line in islice(iter(lambda: file.readline(_MAX_LINE), b""), 2 * MAX_PAGES):
            if b"\0" in line:
                return
            yield os.fsdecode(line.rstrip())


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2048)
