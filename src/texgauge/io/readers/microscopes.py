"""What the readers of microscopes' own formats share: from axes by letter to series."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from texgauge.core.validation import check_pages
from texgauge.io.model import CHANNEL, SLICE, TIME, UNNAMED, Picture, Series

_AXES = {"T": TIME, "C": CHANNEL, "λ": CHANNEL, "Λ": CHANNEL, "Z": SLICE, "Y": SLICE, "X": SLICE}


def acquired(
    sizes: Mapping[str, int],
    read: Callable[[dict[str, int]], Picture],
    name: str | None = None,
    channels: Sequence[str | None] = (),
    slice_spacing: float | None = None,
) -> list[Series]:
    """`sizes` are the axes beyond a plane's. Each position (P) or tile (M) is a series."""
    apart = {axis: length for axis, length in sizes.items() if axis in "PM"}
    own = {axis: length for axis, length in sizes.items() if axis not in apart}
    check_pages(int(np.prod([*sizes.values()], dtype=float)))

    def plane(place: dict[str, int], number: int) -> Picture:
        indices = map(int, np.unravel_index(number, tuple(own.values())))
        return read(place | dict(zip(own, indices, strict=True)))

    return [
        Series(
            partial(plane, dict(zip(apart, place, strict=True))),
            [(_AXES.get(axis, UNNAMED), length) for axis, length in own.items()],
            name=" ".join(filter(None, [name, *map(str, place)])) or None,
            channels=channels,
            slice_spacing=slice_spacing,
        )
        for place in np.ndindex(*apart.values())
    ]
