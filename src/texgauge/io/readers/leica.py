"""Read Leica's LIF files through liffile."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import liffile
import numpy as np

from texgauge.core.validation import check_pixels
from texgauge.io.model import Picture, Series, as_spacing, from_samples, maximum_of, stated_length
from texgauge.io.readers.axes import microscope_series


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """Return the images. A plane is the two innermost axes: Z and X in a vertical section."""
    file = resources.enter_context(liffile.LifFile(path))
    images = (image for image in file.images if not image.is_flim and len(image.sizes) > 1)
    return [series for image in images for series in _series(image)]


def _series(image: Any) -> list[Series]:
    sizes = dict(image.sizes)
    samples = sizes.pop("S", 1)
    *_, rows, cols = sizes
    shape = sizes.pop(rows), sizes.pop(cols), samples
    check_pixels(*shape[:2])
    steps = {
        axis: stated_length(coordinates[1] - coordinates[0], 1e3)
        for axis, coordinates in image.coords.items()
        if axis in "XYZ" and len(coordinates) > 1
    }
    channels = image.xml_element.findall("Data/Image/ImageDescription/Channels/ChannelDescription")
    channels.sort(key=lambda channel: int(channel.get("BytesInc")))

    def read(place: dict[str, int]) -> Picture:
        values = np.reshape(image.frame(**place), shape)
        bits = int(channels[place.get("C", 0) * samples].get("Resolution"))
        spacing = as_spacing(steps.get(rows), steps.get(cols))
        return from_samples(values, maximum=maximum_of(values, bits), spacing=spacing)

    spectral = [axis for axis in sizes if axis in "CλΛ"]
    names: list[str | None] = []
    if spectral in (["λ"], ["Λ"]):
        names = [f"{meters * 1e9:.4g} nm" for meters in image.coords[spectral[0]]]
    slice_spacing = next((steps.get(axis) for axis in sizes if axis in "XYZ"), None)
    return microscope_series(sizes, read, image.path, names, slice_spacing)
