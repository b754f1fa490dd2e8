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
    "itk": rb"NRRD000|(Comment\s*=[^\n]*\s+)?(ObjectType\s*=\s*Image|NDims\s*=)",
    "nikon": rb"\xda\xce\xbe\x0a",
    "leica": rb"\x70\0\0\0....\x2a",
    "zeiss": rb"ZISRAWFILE",
}
#: For the readers that are optional: what they read, and the extra that has their libraries.
EXTRAS = {
    **dict.fromkeys(("dicom", "nifti", "itk"), ("DICOM, NIfTI, NRRD and MetaImage", "medical")),
    **dict.fromkeys(("nikon", "leica", "zeiss"), ("ND2, LIF and CZI", "microscopy")),
}
#: Image formats that cannot be read, by name: a row that says so serves better than silence.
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
    *(".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd", ".nd2", ".lif", ".lof", ".czi"),
    *(suffix for _, suffixes in _FOREIGN.values() for suffix in suffixes.split()),
)


def reader_name(path: Path) -> str | None:
    """The module of `texgauge.io.readers` that reads this file, if there is one."""
    if path.is_dir():
        return "dicom" if dicom_files(path) else None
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


def is_dicom(path: Path) -> bool:
    """By its name or its first bytes, so that a damaged slice counts."""
    if path.name.startswith(".") or path.name.lower() == "dicomdir" or not path.is_file():
        return False
    return path.suffix.lower() in (".dcm", ".dicom", ".ima") or reader_name(path) == "dicom"


def dicom_files(folder: Path) -> list[Path]:
    """Those directly in a folder."""
    return sorted(filter(is_dicom, folder.iterdir()))


def stem(name: str) -> str:
    """A file name without its image ending, which for ``scan.nii.gz`` is both parts."""
    ending = next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), "")
    return name[: len(name) - len(ending)]


def foreign_format(path: Path) -> str | None:
    """The name of the format, if this is an image that no reader takes."""
    head, name = _head(path), path.name.lower()
    by_content = (k for k, (start, _) in _FOREIGN.items() if start and re.match(start, head, re.S))
    by_name = (k for k, (_, endings) in _FOREIGN.items() if name.endswith(tuple(endings.split())))
    return next(by_content, None) or next(by_name, None)


def refusal(path: Path) -> str:
    """Why a file has no reader."""
    if path.is_dir():
        return "it is a folder without DICOM slices; name a file in it"
    if known := foreign_format(path):
        return f"texgauge does not read its format ({known}); convert it to TIFF or NIfTI"
    return "it is not an image in a known format; save it as TIFF or PNG"


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2048)
