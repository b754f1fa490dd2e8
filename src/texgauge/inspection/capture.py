"""Facts about how a photograph was taken, and whether they differ from the samples'."""

import math
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from texgauge.core.types import PathName, Spacing
from texgauge.io.model import Picture

Facts = dict[str, float]
#: The lowest and highest value of each fact among the samples.
Ranges = Mapping[str, Sequence[float]]

_LOSSLESS = 110.0  # as a JPEG quality
_LOSSLESS_FACT = ("jpeg_quality", _LOSSLESS)
_STANDARD_TABLE = 3688  # the sum of the luminance table in Annex K of ITU-T T.81


class _Fact(NamedTuple):
    label: str
    #: A change smaller than this is none; a ratio's logarithm if the fact is `relative`.
    slack: float
    relative: bool = True
    unit: str = ""


_SIXTH_STOP = math.log(2) / 6
_FACTS = {
    "width": _Fact("the width", 0, unit=" pixels"),
    "height": _Fact("the height", 0, unit=" pixels"),
    "part_size": _Fact("the size of the part", 0.1, unit=" pixels"),
    "web_width": _Fact("the width of the web", 0.1, unit=" pixels"),
    "pixel_height": _Fact("the pixel height", 0.02, unit=" mm"),
    "pixel_width": _Fact("the pixel width", 0.02, unit=" mm"),
    "ExposureTime": _Fact("the exposure time", _SIXTH_STOP, unit=" s"),
    "FNumber": _Fact("the f-number", _SIXTH_STOP / 2),
    "PhotographicSensitivity": _Fact("the ISO speed", _SIXTH_STOP),
    "ExposureBiasValue": _Fact("the exposure bias", 1 / 6, relative=False, unit=" EV"),
    "jpeg_quality": _Fact("the JPEG quality", 2, relative=False),
}
_PIXEL = ("pixel_height", "pixel_width")
NAMES = frozenset(_FACTS)
#: These change only the amount of light, which a gray card corrects.
LIGHT = ("ExposureTime", "PhotographicSensitivity", "ExposureBiasValue")


def file_facts(path: PathName, picture: Picture) -> Facts:
    """The exposure settings and the compression of a page of a file, as far as it tells them."""
    facts = {
        name: float(value)
        for name, value in picture.exif.items()
        if isinstance(value, int | float) and math.isfinite(value)
        if name in _FACTS and (value > 0 or not _FACTS[name].relative)
    }
    facts |= zip(_PIXEL, picture.spacing or (), strict=False)
    quality = _jpeg_quality(path) if picture.lossy else _LOSSLESS
    return facts if quality is None else facts | {"jpeg_quality": quality}


def spacing(facts: Facts) -> Spacing | None:
    """The size of a pixel, if a file tells it."""
    return (facts[_PIXEL[0]], facts[_PIXEL[1]]) if _PIXEL[0] in facts else None


def shared_spacing(known: Ranges) -> Spacing | None:
    """The size of a pixel, if the samples agree on it."""
    ends = {name: known[name] for name in _PIXEL if name in known}
    agree = all(math.log(high / low) <= _FACTS[name].slack for name, (low, high) in ends.items())
    return spacing({name: sum(both) / 2 for name, both in ends.items()}) if agree else None


def ranges(samples: Sequence[Facts]) -> Ranges:
    """The range of each fact that at least half of the samples tell."""
    told = {name: [facts[name] for facts in samples if name in facts] for name in _FACTS}
    return {name: [min(v), max(v)] for name, v in told.items() if v and 2 * len(v) >= len(samples)}


def changes(facts: Facts, known: Ranges) -> list[str]:
    """A sentence for each fact that is outside the samples' range by more than half its width."""
    found = []
    for name, fact in _FACTS.items():
        # A lossless copy of a JPEG has lost nothing more.
        if name not in facts or name not in known or (name, facts[name]) == _LOSSLESS_FACT:
            continue
        given = (facts[name], *known[name])
        value, low, high = map(math.log, given) if fact.relative else given
        if max(low - value, value - high) > (high - low) / 2 + fact.slack:
            ends = " to ".join(dict.fromkeys(_shown(name, end) for end in known[name]))
            found.append(f"{fact.label} is {_shown(name, facts[name])}{fact.unit}, not {ends}")
    return found


def _shown(name: str, value: float) -> str:
    if (name, value) == _LOSSLESS_FACT:
        return "lossless"
    if name == "ExposureTime" and value < 0.3:
        return f"1/{1 / value:.0f}"
    return f"{value:.0f}" if value >= 50 else f"{value:.2g}"


def _jpeg_quality(path: PathName) -> float | None:
    """The libjpeg quality that gives about the first quantization table, in a JPEG file."""
    with open(path, "rb") as file:
        if file.read(2) != b"\xff\xd8":
            return None
        while len(head := file.read(4)) == 4:
            marker, length = struct.unpack(">HH", head)
            segment = file.read(max(length - 2, 0))
            if marker == 0xFFDB and len(segment) > 64:
                wide = segment[0] >> 4 and len(segment) > 128
                table = struct.unpack_from(">64H" if wide else "64B", segment, 1)
                percent = 100 * sum(table) / _STANDARD_TABLE
                return float(round(100 - percent / 2 if percent <= 100 else 5000 / percent))
    return None
