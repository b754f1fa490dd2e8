"""What instruments and programs write into a TIFF: the pixel size, and what is not specimen."""

import re
from typing import Any

import numpy as np
from tifffile import TiffFile

from texgauge.core.types import Array, Spacing
from texgauge.io.model import as_spacing, stated_length

_MILLIMETERS = {
    **dict.fromkeys(("µm", "μm", "um", "micron", "microns", "micrometer", r"\u00b5m"), 1e-3),
    **dict.fromkeys(("å", r"\u00c5", "angstrom"), 1e-7),
    **dict.fromkeys(("in", "inch", "inches"), 25.4),
    "pm": 1e-9,
    "nm": 1e-6,
    "mm": 1.0,
    "cm": 10.0,
    "dm": 100.0,
    "m": 1e3,
    "meter": 1e3,
}
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
#: Cameras, screens and printers write these whatever the picture shows.
_PRINT_DPI = (72, 96, 180, 240, 300, 350)
_TESCAN = 50431


def millimeters(length: Any, unit: Any) -> float | None:
    """A stated length, if it is a positive number in a known unit."""
    try:
        size, factor = float(length), _MILLIMETERS[str(unit).strip().lower()]
    except (KeyError, TypeError, ValueError):
        return None
    return stated_length(size, factor) if size > 0 else None


def pair(down: Any, across: Any, unit: Any) -> Spacing | None:
    return as_spacing(millimeters(down, unit), millimeters(across, unit))


def resolution(page: Any, unit: str | None = None) -> Spacing | None:
    """From the resolution tags, in their own unit or in `unit`."""
    unit = unit or _RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit"))
    sizes = []
    for name in ("YResolution", "XResolution"):
        count, per = (*np.ravel(page.tags.valueof(name, 0)).tolist(), 1)[:2]
        size = millimeters(per / count, unit) if count and count != per else None
        printed = size and any(abs(25.4 / size / dpi - 1) < 0.002 for dpi in _PRINT_DPI)
        if not size or (printed and _MILLIMETERS[str(unit).strip().lower()] >= 10):
            return None
        sizes.append(size)
    return sizes[0], sizes[1]


def pixel_size(file: TiffFile) -> Spacing | None:
    """From the header of a slide scanner or a microscope, or from ImageJ's."""
    page = file.pages.first
    if fei := file.fei_metadata:
        scan = fei.get("Scan", {})
        return pair(scan.get("PixelHeight"), scan.get("PixelWidth"), "m")
    if zeiss := file.sem_metadata:
        _, *stated = zeiss.get("ap_image_pixel_size") or zeiss.get("ap_pixel_size") or ("",)
        return pair(stated[0], *stated) if len(stated) == 2 else None
    if tescan := _tescan(file):
        return pair(tescan.get("PixelSizeY"), tescan.get("PixelSizeX"), "m")
    if lsm := file.lsm_metadata:
        return pair(lsm.get("VoxelSizeY"), lsm.get("VoxelSizeX"), "m")
    if aperio := re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", page.description):
        size = aperio[1].replace(",", ".")
        return pair(size, size, "um")
    if (plane := (file.metaseries_metadata or {}).get("PlaneInfo", {})).get(
        "spatial-calibration-state"
    ):
        sizes = (plane.get(f"spatial-calibration-{name}") for name in ("y", "x", "units"))
        return pair(*sizes)
    if (stk := file.stk_metadata or {}).get("SpatialCalibration"):
        return pair(stk.get("YCalibration"), stk.get("XCalibration"), stk.get("CalibrationUnits"))
    if unit := (imagej := file.imagej_metadata or {}).get("unit"):
        across, down = resolution(page, unit), resolution(page, imagej.get("yunit", unit))
        return across and down and (down[0], across[1])
    return None


def slice_spacing(file: TiffFile) -> float | None:
    if lsm := file.lsm_metadata:
        return millimeters(lsm.get("VoxelSizeZ"), "m")
    imagej = file.imagej_metadata or {}
    return millimeters(imagej.get("spacing"), imagej.get("zunit", imagej.get("unit")))


def channel_names(file: TiffFile, series: Any, count: int) -> list[str]:
    if lsm := file.lsm_metadata:
        return list(lsm.get("ChannelColors", {}).get("ColorNames", []))
    if series.kind == "qpi":
        texts = (page.aspage().description for page in series)
        tags = (dict(re.findall(r"<(Biomarker|Name)>([^<]+)<", text)[::-1]) for text in texts)
        return [own.get("Biomarker") or own.get("Name", "") for own in tags]
    labels = np.ravel((file.imagej_metadata or {}).get("Labels", [])).tolist()
    # ImageJ labels each plane, often by its place or its source file, which names no channel.
    if not labels or labels != labels[:count] * (len(labels) // count):
        return []
    automatic = any(re.match(r"c:\d|.*(\n|\.[a-z]{2,4}\d?$)", label) for label in labels[:count])
    return [] if automatic else labels[:count]


def not_specimen(file: TiffFile, stored: Array) -> dict[str, Any]:
    """The `excluded` pixels of a picture, and its `exclusion`."""
    rows, fei = len(stored), file.fei_metadata or {}
    bar = fei.get("PrivateFei", {}).get("DatabarHeight") or _tescan(file).get("ImageStripSize", 0)
    scanned = int(fei.get("Image", {}).get("ResolutionY") or rows - int(bar))
    if 0 < scanned < rows:
        below = np.broadcast_to(np.arange(rows)[:, None] >= scanned, stored.shape[:2])
        return {"excluded": below, "exclusion": "the information bar"}
    if text := file.pages.first.tags.valueof("GDAL_NODATA"):
        value = float(text.replace(",", "."))
        if stored.dtype.kind == "f":  # the text may be rounded, as -3.40282e+38 is
            limits = np.finfo(stored.dtype)
            value = min(max(value, float(limits.min)), float(limits.max))
            missing = np.isclose(stored, np.float64(value), rtol=2e-6 * (abs(value) > 1e30), atol=0)
            missing |= stored == stored.dtype.type(value)
        else:
            missing = stored == value
        return {"excluded": missing.all(axis=2), "exclusion": "the area marked as no data"}
    return {}


def _tescan(file: TiffFile) -> dict[str, str]:
    header = file.pages.first.tags.valueof(_TESCAN)
    text = header.decode("latin-1") if isinstance(header, bytes) else ""
    return dict(re.findall(r"(PixelSize[XY]|ImageStripSize)=([\d.eE+-]+)", text))
