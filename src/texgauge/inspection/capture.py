"""Facts about how a photograph was taken, and whether they differ from those of the samples.

A change fails a part if it could hide a fault from the tests: another scale hides a wrong size,
another exposure a wrong color, and much coarser compression a faint mark. Others are only told.
"""

import math
import struct
from collections.abc import Mapping, Sequence
from typing import BinaryIO, NamedTuple

from texgauge.core.types import Spacing
from texgauge.inspection import parameters as params
from texgauge.io.model import Picture


class _Fact(NamedTuple):
    """How a fact is named in a message, and how it is compared."""

    label: str
    #: A smaller change is ignored. If the fact is `relative`, this is the logarithm of a ratio.
    slack: float
    relative: bool = True
    unit: str = ""


Facts = dict[str, float]
#: The lowest and highest value of each fact among the samples.
Ranges = Mapping[str, Sequence[float]]

#: This JPEG quality stands for a lossless file.
LOSSLESS = 110.0
#: These facts change only the amount of light, which a gray card corrects.
LIGHT = ("ExposureTime", "PhotographicSensitivity", "ExposureBiasValue")

#: Cameras set the exposure in thirds of a stop, so half of such a step is no change.
_SIXTH_STOP = math.log(2) / 6
FACTS = {
    "width": _Fact("the width", 0, unit=" pixels"),
    "height": _Fact("the height", 0, unit=" pixels"),
    "field_width": _Fact("the width", 0.02, unit=" mm"),
    "field_height": _Fact("the height", 0.02, unit=" mm"),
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
#: The exposure is proportional to the product of these facts, each to its power.
_EXPOSURE_POWERS = {"ExposureTime": 1, "PhotographicSensitivity": 1, "FNumber": -2}
_PIXEL_SIDES = ("pixel_height", "pixel_width")
#: The sum of the luminance quantization table in Annex K of ITU-T T.81.
_STANDARD_TABLE_SUM = 3688


def file_facts(picture: Picture, quality: float | None) -> Facts:
    """Return the exposure settings, pixel size and JPEG quality, as far as a file tells them."""
    facts = {
        name: float(value)
        for name, value in picture.exif.items()
        if isinstance(value, int | float) and math.isfinite(value)
        if name in FACTS and (value > 0 or not FACTS[name].relative)
    }
    facts |= zip(_PIXEL_SIDES, picture.spacing or (), strict=False)
    return facts if quality is None else facts | {"jpeg_quality": quality}


def jpeg_quality(file: BinaryIO) -> float | None:
    """Return the libjpeg quality that gives about the first quantization table of a JPEG file."""
    if file.read(2) != b"\xff\xd8":
        return None
    while len(head := file.read(4)) == 4:
        marker, length = struct.unpack(">HH", head)
        segment = file.read(max(length - 2, 0))
        if marker == 0xFFDB and len(segment) > 64:
            is_16_bit = segment[0] >> 4 and len(segment) > 128
            table = struct.unpack_from(">64H" if is_16_bit else "64B", segment, 1)
            percent = 100 * sum(table) / _STANDARD_TABLE_SUM
            return float(round(100 - percent / 2 if percent <= 100 else 5000 / percent))
    return None


def spacing(facts: Facts) -> Spacing | None:
    """Return the size of a pixel, if it is among the facts."""
    return (facts["pixel_height"], facts["pixel_width"]) if "pixel_height" in facts else None


def shared_spacing(known: Ranges) -> Spacing | None:
    """Return the size of a pixel, if the samples agree on it."""
    sides = {name: known[name] for name in _PIXEL_SIDES if name in known}
    if any(math.log(high / low) > FACTS[name].slack for name, (low, high) in sides.items()):
        return None
    return spacing({name: (low + high) / 2 for name, (low, high) in sides.items()})


def ranges(samples: Sequence[Facts]) -> Ranges:
    """Return the range of each fact that at least half of the samples tell."""
    known = {}
    for name in FACTS:
        values = [facts[name] for facts in samples if name in facts]
        if values and 2 * len(values) >= len(samples):
            known[name] = [min(values), max(values)]
    return known


def changes(facts: Facts, known: Ranges) -> list[str]:
    """Return a sentence for each changed fact that could hide a fault, and so fails a part."""
    changed = _changed(facts, known)
    return [text for name, text in changed.items() if not _is_harmless(name, facts, known)]


def harmless_changes(facts: Facts, known: Ranges) -> list[str]:
    """Return a sentence for each other changed fact. The tests of texture see what those do."""
    changed = _changed(facts, known)
    return [text for name, text in changed.items() if _is_harmless(name, facts, known)]


def _is_harmless(name: str, facts: Facts, known: Ranges) -> bool:
    if name == "jpeg_quality":
        coarsest = params.MAX_JPEG_COARSENING * _jpeg_scale(known[name][0])
        return facts[name] >= params.SAFE_JPEG_QUALITY or _jpeg_scale(facts[name]) <= coarsest
    if name not in _EXPOSURE_POWERS:
        return False
    # Settings that make up for each other leave the image as bright as it was.
    log_ratio = sum(
        power * math.log(facts[setting] / math.sqrt(math.prod(known[setting])))
        for setting, power in _EXPOSURE_POWERS.items()
        if setting in facts and setting in known
    )
    return abs(log_ratio) <= _SIXTH_STOP


def _jpeg_scale(quality: float) -> float:
    """Return libjpeg's steps of quantization at a quality, in percent of the standard table."""
    return 5000 / max(quality, 1) if quality < 50 else 200 - 2 * quality


def _changed(facts: Facts, known: Ranges) -> dict[str, str]:
    """Return a sentence for each fact that is outside its range by more than half the width."""
    sentences = {}
    for name, fact in FACTS.items():
        # A lossless copy of a JPEG has lost nothing more, so it is no change.
        if name not in facts or name not in known or _is_lossless(name, facts[name]):
            continue
        numbers = (facts[name], *known[name])
        value, low, high = map(math.log, numbers) if fact.relative else numbers
        if max(low - value, value - high) > (high - low) / 2 + fact.slack:
            ends = " to ".join(dict.fromkeys(_format(name, end) for end in known[name]))
            sentences[name] = f"{fact.label} is {_format(name, facts[name])}{fact.unit}, not {ends}"
    return sentences


def _is_lossless(name: str, value: float) -> bool:
    return name == "jpeg_quality" and value == LOSSLESS


def _format(name: str, value: float) -> str:
    if _is_lossless(name, value):
        return "lossless"
    if name == "ExposureTime" and value < 0.3:
        return f"1/{1 / value:.0f}"
    return f"{value:.0f}" if value >= 50 else f"{value:.2g}"
