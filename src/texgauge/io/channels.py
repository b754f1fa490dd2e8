"""Which planes of a file a choice of channel means, and what rows call them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from texgauge.core.errors import SettingError
from texgauge.core.gray import CHANNELS, COLORS, channel_of
from texgauge.core.text import first_few
from texgauge.core.types import Array, Row
from texgauge.core.validation import as_int, mask_pixels
from texgauge.io.files import ImageFile
from texgauge.io.model import CHANNEL, UNNAMED, Picture, Series

EACH, JOINT = "each", "joint"
_CONVERTED = "color converted to gray"


class View(NamedTuple):
    """One channel of one page: gray values, masked where there is no specimen."""

    channel: str
    image: Array
    note: str = ""


def as_channel(channel: str | int | None) -> str | None:
    """Return a caller's choice as text, as the command line would give it."""
    if channel is None or isinstance(channel, str):
        return (channel or "").strip() or None
    return str(as_int(channel, "channel", 0))


def chosen_pages(file: ImageFile, channel: str | None) -> list[int]:
    """Return the pages that hold the channel: all, unless it is one of several in the file."""
    channel = EACH if channel == JOINT else channel
    pages: list[int] = []
    names: dict[str, None] = {}
    for at, series in enumerate(file.series):
        axis = channel_axis(series, channel)
        in_series = [
            series.channel_name(number) for number in range(series.length(axis or CHANNEL))
        ]
        wanted = None if axis is None else _number(in_series, channel)
        if axis is None or (wanted is None and channel in (None, EACH, "gray")):
            pages += [file.page_of(at, number) for number in range(len(series))]
            continue
        names |= dict.fromkeys(in_series)
        pages += [
            file.page_of(at, number)
            for number in range(len(series))
            if getattr(series.place(number), axis) == wanted
        ]
    if not pages:
        raise _unknown(channel, list(names))
    return pages


def views(file: ImageFile, page: int, picture: Picture, channel: str | None) -> Iterator[View]:
    """Yield the chosen channels of a page that `chosen_pages` gave."""
    channel = EACH if channel == JOINT else channel
    series, _, number = file.locate(page)
    axis = channel_axis(series, channel)
    if axis is not None:
        name, image = series.channel_name(getattr(series.place(number), axis)), picture.image
        yield View(name, channel_of(image), _CONVERTED * (image.ndim == 3))
    elif picture.ambiguous_alpha and picture.alpha is not None and channel not in (None, *CHANNELS):
        planes = [*picture.pixels.transpose(2, 0, 1), picture.alpha]
        for at in _chosen_numbers(["0", "1", "2", "3"], channel):
            yield View(str(at), mask_pixels(planes[at], picture.excluded))
    else:
        image = (
            replace(picture, ambiguous_alpha=False)
            if picture.ambiguous_alpha and channel
            else picture
        ).image
        stored = series.channel_name(0) if any(series.channels[:1]) else "gray"
        if channel is None or channel in CHANNELS:
            converted = image.ndim == 3 and channel in (None, "gray")
            name = stored if image.ndim == 2 and channel in (None, "gray") else channel or "gray"
            yield View(name, channel_of(image, channel or "gray"), _CONVERTED * converted)
        elif image.ndim == 2:
            yield from (View(stored, image) for _ in _chosen_numbers([stored], channel))
        else:
            initial = {color[0]: color for color in COLORS}.get(channel.casefold(), channel)
            yield from (
                View(COLORS[at], image[..., at]) for at in _chosen_numbers(list(COLORS), initial)
            )


def page_coordinates(file: ImageFile, page: int) -> Row:
    """Return the cells that say which series, time and slice a page is."""
    series, at, number = file.locate(page)
    place, name = series.place(number), None
    if len(file.series) > 1:
        alone = series.name and sum(other.name == series.name for other in file.series) == 1
        name = series.name if alone else str(at)
    return {"series": name, "time": place.time, "slice": place.slice}


def channel_axis(series: Series, channel: str | None) -> str | None:
    """Return the axis of the channels. For `each` or a number, a plain stack's one axis is that."""
    if series.length(CHANNEL) > 1:
        return CHANNEL
    stacked = [name for name, length in series.axes if length > 1]
    asked = channel is not None and (channel in (EACH, JOINT) or channel.isdecimal())
    return UNNAMED if asked and stacked == [UNNAMED] else None


def _number(names: list[str], channel: str | None) -> int | None:
    """Return a channel's index. Names are tried first, since they are often wavelengths."""
    if channel is None:
        return None
    if channel in names:
        return names.index(channel)
    alike = [at for at, name in enumerate(names) if name.casefold() == channel.casefold()]
    if len(alike) == 1:
        return alike[0]
    return int(channel) if channel.isdecimal() and int(channel) < len(names) else None


def _chosen_numbers(names: list[str], channel: str | None) -> range | list[int]:
    if channel == EACH:
        return range(len(names))
    if (number := _number(names, channel)) is None:
        raise _unknown(channel, names)
    return [number]


def _unknown(channel: str | None, names: list[str]) -> SettingError:
    return SettingError(
        f"it has no channel {channel}; choose each, or one of {first_few(names, 20)}"
    )
