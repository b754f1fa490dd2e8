"""Which planes an OME or Micro-Manager TIFF holds itself.

Their headers describe a whole acquisition, which may be spread over many files. tifffile would
open them all, and a folder would then be measured several times over.
"""

import math
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffFile

from texgauge.core.types import Spacing
from texgauge.core.validation import check_pages
from texgauge.io.model import CHANNEL, SLICE, TIME
from texgauge.io.readers.tiff.instruments import millimeters, pair

LETTERS = {"T": TIME, "Z": SLICE, "C": CHANNEL}


class Acquisition(NamedTuple):
    """One image of a header: its axes, and the flat index on them of each of this file's pages."""

    pages: dict[int, int]
    axes: list[tuple[str, int]]
    name: str | None
    channels: list[str | None]
    spacing: Spacing | None
    slice_spacing: float | None


def acquisitions(file: TiffFile) -> list[Acquisition]:
    """Empty if the file has no such header."""
    manager = file.micromanager_metadata or {}
    described = _from_ome(file) if file.pages.first.is_ome else []
    if len(manager.get("IndexMap", ())) == len(file.pages) and not described:
        return _from_index(manager["IndexMap"], manager.get("Summary", {}))
    return described


def _from_index(index: Any, summary: dict[str, Any]) -> list[Acquisition]:
    channel, at, time, position = index[np.argsort(index[:, 4]), :4].T.astype(int)
    lengths = [int(axis.max()) + 1 for axis in (time, at, channel)]
    flat = np.ravel_multi_index((time, at, channel), lengths)
    size = summary.get("PixelSize_um")
    return [
        Acquisition(
            {int(page): int(flat[page]) for page in np.flatnonzero(position == number)},
            list(zip((TIME, SLICE, CHANNEL), lengths, strict=True)),
            f"Pos{number}",
            list(summary.get("ChNames") or []),
            pair(size, size, "um"),
            millimeters(abs(summary.get("z-step_um") or 0), "um"),
        )
        for number in np.unique(position)
    ]


def _from_ome(file: TiffFile) -> list[Acquisition]:
    try:
        root = ElementTree.fromstring(file.pages.first.description)
    except ElementTree.ParseError:
        return []
    named = {link.text for link in root.iterfind(".//{*}TiffData/{*}UUID")}

    def is_own(link: ElementTree.Element | None) -> bool:
        if link is None or len(named) == 1:
            return True
        if root.get("UUID") in named:
            return link.text == root.get("UUID")
        return link.get("FileName") == file.filename

    found = []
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
            if is_own(data.find("{*}UUID")):
                starts = [int(data.get(f"First{letter}", 0)) for letter in order]
                first, page = int(np.ravel_multi_index(starts, lengths)), int(data.get("IFD", 0))
                unstated = 1 if "IFD" in data.attrib else len(file.pages)
                count = int(data.get("PlaneCount") or data.get("NumPlanes") or unstated)
                check_pages(count := min(count, math.prod(lengths) - first))
                pages |= {page + step: first + step for step in range(count)}
        across, down, deep = (
            millimeters(
                pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um")
            )
            for axis in "XYZ"
        )
        if pages:
            axes = [
                (LETTERS[letter], length) for letter, length in zip(order, lengths, strict=True)
            ]
            names = [channel.get("Name") for channel in channels]
            spacing = pair(down or across, across, "mm")
            found.append(Acquisition(pages, axes, image.get("Name"), names, spacing, deep))
    return found
