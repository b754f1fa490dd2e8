"""Read Zeiss's CZI files through Zeiss's own pylibCZIrw."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pylibCZIrw import czi

from texgauge.core.validation import check_pixels
from texgauge.io.model import Picture, Series, as_spacing, from_samples, maximum_of, stated_length
from texgauge.io.readers.axes import microscope_series


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """Return a series for each scene, with its tiles stitched at full resolution."""
    file: Any = resources.enter_context(czi.open_czi(str(path)))
    metadata = ElementTree.fromstring(file.raw_metadata)
    x, y, z = (
        stated_length(
            float(metadata.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") or 0), 1e3
        )
        for axis in "XYZ"
    )
    channels = metadata.findall(".//Image/Dimensions/Channels/Channel")
    names = [channel.get("Name") for channel in channels]
    image_bits = metadata.findtext(".//Information/Image/ComponentBitCount")
    channel_bits = dict(enumerate(channel.findtext("ComponentBitCount") for channel in channels))
    bounds = {a: ends for a, ends in file.total_bounding_box.items() if a not in "XYS"}
    sizes = {axis: stop - start for axis, (start, stop) in bounds.items() if stop - start > 1}

    def read(scene: int | None, area: Any, place: dict[str, int]) -> Picture:
        check_pixels(area.h, area.w)
        plane = {axis: start + place.get(axis, 0) for axis, (start, _) in bounds.items()}
        samples, gaps = file.read(area, plane, scene), None
        if not samples.all():  # Pixels that no tile covers take whichever background is asked for.
            on_white = file.read(area, plane, scene, background_pixel=(1, 1, 1))
            gaps = (samples != on_white).any(axis=2)
        bits = int(channel_bits.get(place.get("C", 0)) or image_bits or 0)
        return from_samples(
            samples[..., ::-1],
            maximum=maximum_of(samples, bits),
            spacing=as_spacing(y, x),
            excluded=gaps,
            exclusion="what no tile covers",
        )

    scenes = file.scenes_bounding_rectangle_no_pyramid or {
        None: file.total_bounding_rectangle_no_pyramid
    }
    return [
        series
        for scene, area in scenes.items()
        for series in microscope_series(
            sizes, partial(read, scene, area), None, names, z if "Z" in sizes else None
        )
    ]
