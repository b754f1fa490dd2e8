"""Parse what instruments and programs write into a TIFF.

That is the pixel size, the names of channels, the areas that are not specimen, and the axes of OME
and Micro-Manager files.
"""

import math
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, tiffcomment

from texgauge.core.types import Array, Spacing
from texgauge.core.validation import check_pages
from texgauge.io.model import CHANNEL, MILLIMETERS, SLICE, TIME, as_spacing, stated_length
from texgauge.io.readers import zeiss_sem
from texgauge.io.readers.formats import ome_companion, reader_name

_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
#: Cameras, screens, printers and JEOL's microscopes (93) write these whatever the picture shows.
_PRINT_DPI = (72, 93, 96, 180, 240, 300, 350)
_TESCAN_TAG = 50431

AXIS_LETTERS = {"T": TIME, "Z": SLICE, "C": CHANNEL}


def _millimeters(length: Any, unit: Any) -> float | None:
    """Convert a length to millimeters, or None unless it is a positive number in a known unit."""
    try:
        size, factor = float(length), MILLIMETERS[str(unit).strip().lower()]
    except (KeyError, TypeError, ValueError):
        return None
    return stated_length(size, factor) if size > 0 else None


def _spacing_in(down: Any, across: Any, unit: Any) -> Spacing | None:
    return as_spacing(_millimeters(down, unit), _millimeters(across, unit))


def resolution_spacing(page: Any, unit: str | None = None) -> Spacing | None:
    """Return the pixel size from the resolution tags, in their own unit or in `unit`."""
    unit = unit or _RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit"))
    # Writers fill in 1 or a printer's resolution, but in inches or centimeters only.
    may_be_default = MILLIMETERS.get(str(unit).strip().lower(), 0) >= 10
    sizes = []
    for name in ("YResolution", "XResolution"):
        pixels, length = (*np.ravel(page.tags.valueof(name, 0)).tolist(), 1)[:2]
        if not (size := pixels and _millimeters(length / pixels, unit)):
            return None
        is_print_dpi = any(abs(25.4 / size / dpi - 1) < 0.002 for dpi in _PRINT_DPI)
        if may_be_default and (is_print_dpi or pixels == length):
            return None
        sizes.append(size)
    return sizes[0], sizes[1]


def pixel_size(file: TiffFile) -> Spacing | None:
    """Return the pixel size from the header of a slide scanner, a microscope or ImageJ."""
    page = file.pages.first
    if fei := file.fei_metadata:
        scan = fei.get("Scan", {})
        return _spacing_in(scan.get("PixelHeight"), scan.get("PixelWidth"), "m")
    if zeiss := file.sem_metadata:
        side, unit = zeiss_sem.pixel_size(zeiss, page.imagewidth)
        return _spacing_in(side, side, unit)
    if tescan := _tescan_header(file):
        return _spacing_in(tescan.get("PixelSizeY"), tescan.get("PixelSizeX"), "m")
    if lsm := file.lsm_metadata:
        return _spacing_in(lsm.get("VoxelSizeY"), lsm.get("VoxelSizeX"), "m")
    if aperio := re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", page.description):
        size = aperio[1].replace(",", ".")
        return _spacing_in(size, size, "um")
    plane = (file.metaseries_metadata or {}).get("PlaneInfo", {})
    if plane.get("spatial-calibration-state"):
        sizes = (plane.get(f"spatial-calibration-{name}") for name in ("y", "x", "units"))
        return _spacing_in(*sizes)
    stk = file.stk_metadata or {}
    if stk.get("SpatialCalibration"):
        return _spacing_in(
            stk.get("YCalibration"), stk.get("XCalibration"), stk.get("CalibrationUnits")
        )
    imagej = file.imagej_metadata or {}
    if unit := imagej.get("unit"):
        across, down = (
            resolution_spacing(page, unit),
            resolution_spacing(page, imagej.get("yunit", unit)),
        )
        return across and down and (down[0], across[1])
    return None


def slice_spacing(file: TiffFile) -> float | None:
    """Return the millimeters between slices from an LSM or ImageJ header."""
    if lsm := file.lsm_metadata:
        return _millimeters(lsm.get("VoxelSizeZ"), "m")
    imagej = file.imagej_metadata or {}
    # ImageJ leaves out a step of 1 in a calibrated stack.
    default = 1 if imagej.get("slices", 1) > 1 and pixel_size(file) else None
    return _millimeters(imagej.get("spacing", default), imagej.get("zunit", imagej.get("unit")))


def channel_names(file: TiffFile, series: Any, count: int) -> list[str]:
    """Return the names of `count` channels from an LSM, QPTIFF or ImageJ header, if it has any."""
    if lsm := file.lsm_metadata:
        return list(lsm.get("ChannelColors", {}).get("ColorNames", []))
    if series.kind == "qpi":
        texts = (page.aspage().description for page in series)
        tags = (dict(re.findall(r"<(Biomarker|Name)>([^<]+)<", text)[::-1]) for text in texts)
        return [fields.get("Biomarker") or fields.get("Name", "") for fields in tags]
    labels = np.ravel((file.imagej_metadata or {}).get("Labels", [])).tolist()
    # ImageJ labels each plane, often by its place or its source file, which names no channel.
    if not labels or labels != labels[:count] * (len(labels) // count):
        return []
    automatic = any(re.match(r"c:\d|.*(\n|\.[a-z]{2,4}\d?$)", label) for label in labels[:count])
    return [] if automatic else labels[:count]


def excluded_area(file: TiffFile, page: Any, stored: Array) -> dict[str, Any]:
    """Return the `excluded` and `exclusion` fields of a `Picture`, if the file marks any.

    They cover an electron microscope's information bar, or the no-data value of a GeoTIFF.
    """
    if file.is_sem:
        palette = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
        drawn = zeiss_sem.drawn_area(stored, palette)
        return {"excluded": drawn, "exclusion": "the information bar or annotation"}
    rows, fei = len(stored), file.fei_metadata or {}
    bar = fei.get("PrivateFei", {}).get("DatabarHeight") or _tescan_header(file).get(
        "ImageStripSize", 0
    )
    scanned = int(fei.get("Image", {}).get("ResolutionY") or rows - int(bar))
    if 0 < scanned < rows:
        below = np.broadcast_to(np.arange(rows)[:, None] >= scanned, stored.shape[:2])
        return {"excluded": below, "exclusion": "the information bar"}
    if text := file.pages.first.tags.valueof("GDAL_NODATA"):
        value = float(text.replace(",", "."))
        if stored.dtype.kind == "f":  # the text may be rounded, as -3.40282e+38 is
            limits = np.finfo(stored.dtype)
            value = min(max(value, float(limits.min)), float(limits.max))
            rtol = 2e-6 if abs(value) > 1e30 else 0.0
            missing = np.isclose(stored, np.float64(value), rtol=rtol, atol=0)
            missing |= stored == stored.dtype.type(value)
        else:
            missing = stored == value
        return {"excluded": missing.all(axis=2), "exclusion": "the area marked as no data"}
    return {}


def _tescan_header(file: TiffFile) -> dict[str, str]:
    header = file.pages.first.tags.valueof(_TESCAN_TAG)
    text = header.decode("latin-1") if isinstance(header, bytes) else ""
    return dict(re.findall(r"(PixelSize[XY]|ImageStripSize)=([\d.eE+-]+)", text))


class Acquisition(NamedTuple):
    """One image of an OME or Micro-Manager header.

    `pages` maps each of its pages in this file to a flat index on `axes`.
    """

    pages: dict[int, int]
    axes: list[tuple[str, int]]
    name: str | None
    channels: list[str | None]
    spacing: Spacing | None
    slice_spacing: float | None


def acquisitions(file: TiffFile) -> list[Acquisition]:
    """Return the images of an OME or Micro-Manager header, with the pages that this file holds.

    Such a header describes a whole acquisition, which may be spread over many files. tifffile would
    open them all, and a folder would then be measured several times over.
    """
    manager, first = file.micromanager_metadata or {}, file.pages.first
    is_indexed = len(manager.get("IndexMap", ())) == len(file.pages)
    try:
        root = ElementTree.fromstring(first.description if first.is_ome else "<OME/>")
    except ElementTree.ParseError:
        root = ElementTree.Element("OME")
    companion = ome_companion(root)
    header = _companion_header(Path(file.filehandle.dirname, companion)) if companion else root
    if described := _from_ome(file, header, root.get("UUID"), bool(companion)):
        return described
    if is_indexed:
        return _from_index(manager["IndexMap"], manager.get("Summary", {}))
    if companion and len(file.pages) > 1:
        raise ValueError(
            f"only {companion} says which of its pages are channels, slices or times, and that "
            "file is missing, damaged or of other images; put it beside this one"
        )
    return []


def _companion_header(path: Path) -> ElementTree.Element:
    """Return the OME-XML of a companion file or of another OME-TIFF, or else an empty header."""
    if not os.path.isfile(path):
        return ElementTree.Element("OME")
    return _parsed_companion(path, (state := path.stat()).st_size, state.st_mtime_ns)


@lru_cache(maxsize=1)
def _parsed_companion(path: Path, size: int, modified: int) -> ElementTree.Element:
    """Parse a companion once for all of its files, of which a plate has thousands."""
    try:
        if reader_name(path) == "tiff":
            return ElementTree.fromstring(tiffcomment(path) or "")
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError):
        return ElementTree.Element("OME")


def _from_index(index: Any, summary: dict[str, Any]) -> list[Acquisition]:
    """Return an image for each stage position in Micro-Manager's index map."""
    channel, z, time, position = index[np.argsort(index[:, 4]), :4].T.astype(int)
    lengths = [int(axis.max()) + 1 for axis in (time, z, channel)]
    flat = np.ravel_multi_index((time, z, channel), lengths)
    size = summary.get("PixelSize_um")
    return [
        Acquisition(
            {int(page): int(flat[page]) for page in np.flatnonzero(position == number)},
            list(zip((TIME, SLICE, CHANNEL), lengths, strict=True)),
            f"Pos{number}",
            list(summary.get("ChNames") or []),
            _spacing_in(size, size, "um"),
            _millimeters(abs(summary.get("z-step_um") or 0), "um"),
        )
        for number in np.unique(position)
    ]


def _from_ome(
    file: TiffFile, root: ElementTree.Element, uuid: str | None, is_companion: bool
) -> list[Acquisition]:
    """Return the images of an OME header that have pages in the file with this `uuid`."""
    uuids = {link.text for link in root.iterfind(".//{*}TiffData/{*}UUID")}

    def is_this_file(link: ElementTree.Element | None) -> bool:
        if link is None or (len(uuids) == 1 and not is_companion):
            return True
        if uuid in uuids:
            return link.text == uuid
        return link.get("FileName") == file.filename

    images = []
    for image in root.iterfind("{*}Image"):
        if (pixels := image.find("{*}Pixels")) is None:
            continue
        channels = pixels.findall("{*}Channel")
        samples = int(channels[0].get("SamplesPerPixel", 1)) if channels else 1
        order = pixels.get("DimensionOrder", "XYCZT")[:1:-1]
        lengths = [
            max(int(pixels.get(f"Size{letter}", 1)) // (samples if letter == "C" else 1), 1)
            for letter in order
        ]
        pages: dict[int, int] = {}
        for data in pixels.iterfind("{*}TiffData"):
            if is_this_file(data.find("{*}UUID")):
                starts = [int(data.get(f"First{letter}", 0)) for letter in order]
                first_plane, page = (
                    int(np.ravel_multi_index(starts, lengths)),
                    int(data.get("IFD", 0)),
                )
                default_count = 1 if "IFD" in data.attrib else len(file.pages)
                count = int(data.get("PlaneCount") or data.get("NumPlanes") or default_count)
                count = min(count, math.prod(lengths) - first_plane)
                check_pages(count)
                pages |= {page + step: first_plane + step for step in range(count)}
        across, down, deep = (
            _millimeters(
                pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um")
            )
            for axis in "XYZ"
        )
        if pages:
            axes = [
                (AXIS_LETTERS[letter], length)
                for letter, length in zip(order, lengths, strict=True)
            ]
            names = [channel.get("Name") for channel in channels]
            spacing = _spacing_in(down or across, across, "mm")
            images.append(Acquisition(pages, axes, image.get("Name"), names, spacing, deep))
    return images
