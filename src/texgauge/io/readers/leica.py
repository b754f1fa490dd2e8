"""Leica's LIF, through liffile."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import liffile
import numpy as np

from texgauge.core.validation import check_pixels
from texgauge.io.model import Picture, Series, as_spacing, from_samples, stated_length
from texgauge.io.readers.microscopes import acquired


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """A plane is the two innermost axes, which in a vertical section are Z and X."""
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
        axis: stated_length(places[1] - places[0], 1e3)
        for axis, places in image.coords.items()
        if axis in "XYZ" and len(places) > 1
    }

    def read(place: dict[str, int]) -> Picture:
        values = np.reshape(image.frame(**place), shape)
        return from_samples(values, spacing=as_spacing(steps.get(rows), steps.get(cols)))

    spectral = [axis for axis in sizes if axis in "CλΛ"]
    names: list[str | None] = []
    if spectral in (["λ"], ["Λ"]):
        names = [f"{meters * 1e9:.4g} nm" for meters in image.coords[spectral[0]]]
    between = next((steps.get(axis) for axis in sizes if axis in "XYZ"), None)
    return acquired(sizes, read, image.path, names, between)
