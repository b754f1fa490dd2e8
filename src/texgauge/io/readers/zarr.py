"""Read OME-Zarr, of the versions 0.3 to 0.5, through zarr: only the chunks that a box needs."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from texgauge.core.types import Box
from texgauge.core.validation import check_pixels
from texgauge.io.model import (
    CHANNEL,
    MILLIMETERS,
    SLICE,
    TIME,
    UNNAMED,
    Level,
    Picture,
    Series,
    as_spacing,
    from_samples,
    stated_length,
)
from texgauge.io.readers.formats import zarr_metadata

_AXES = {"t": TIME, "time": TIME, "c": CHANNEL, "channel": CHANNEL, "z": SLICE, "space": SLICE}
_PRIMARIES = ["FF0000", "00FF00", "0000FF"]


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """Return the first multiscale image, which the specification makes the default."""
    metadata = zarr_metadata(path)
    image = metadata["multiscales"][0]
    axes = [{"name": a} if isinstance(a, str) else a for a in image.get("axes", "tczyx")]
    if [axis["name"].lower() for axis in axes[-2:]] != ["y", "x"]:
        raise ValueError("its last two axes are not y and x; save it in the usual order")
    arrays = [zarr.open_array(path / level["path"], mode="r") for level in image["datasets"]]
    scales = np.ones(len(axes))
    for owner in (image, image["datasets"][0]):
        for step in owner.get("coordinateTransformations", ()):
            scales *= step.get("scale", 1)
    sizes = [
        stated_length(float(scale), MILLIMETERS[axis["unit"]])
        if axis.get("unit") in MILLIMETERS
        else None
        for scale, axis in zip(scales, axes, strict=True)
    ]
    names = [_AXES.get(axis.get("type") or axis["name"].lower(), UNNAMED) for axis in axes[:-2]]
    lengths, spacing = arrays[0].shape[:-2], as_spacing(*sizes[-2:])

    def read(array: Any, number: int, box: Box = (slice(None),) * 2) -> Picture:
        plane = array[(*map(int, np.unravel_index(number, lengths)), *box)]
        return from_samples(np.asarray(plane)[..., None], spacing=spacing)

    def read_whole(number: int) -> Picture:
        check_pixels(*arrays[0].shape[-2:])
        return read(arrays[0], number)

    def levels(number: int) -> list[Level]:
        # A level with fewer slices has none that matches this one.
        alike = [array for array in arrays if array.shape[:-2] == lengths]
        return [Level(array.shape[-2:], partial(read, array, number)) for array in alike]

    series = Series(
        read_whole,
        list(zip(names, lengths, strict=True)),
        channels=_channel_names(metadata.get("omero", {}).get("channels", []), arrays[0].dtype),
        slice_spacing=sizes[names.index(SLICE)] if SLICE in names else None,
        levels=levels,
    )
    return [series]


def _channel_names(channels: list[dict[str, Any]], dtype: Any) -> list[str | None]:
    """Converters store a photograph as three 8-bit channels in primary colors, with dummy names."""
    names = [channel.get("label") for channel in channels]
    colors = [str(channel.get("color")).upper() for channel in channels]
    are_dummies = all(not name or name.casefold().startswith("channel") for name in names)
    return [*"RGB"] if colors == _PRIMARIES and dtype == np.uint8 and are_dummies else names
