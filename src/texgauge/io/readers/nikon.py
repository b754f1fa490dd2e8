"""Read Nikon's ND2 files through the nd2 library."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from texgauge.core.validation import check_pixels
from texgauge.io.model import Picture, Series, as_spacing, from_samples, maximum_of, stated_length
from texgauge.io.readers.axes import microscope_series


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """Return a series for each stage position."""
    file: Any = resources.enter_context(nd2.ND2File(path))
    sizes = dict(file.sizes)
    shape = sizes.pop("Y", 1), sizes.pop("X", 1), sizes.pop("S", 1)
    check_pixels(*shape[:2])
    loops = {axis: length for axis, length in sizes.items() if axis != "C"}
    channels = [] if file.is_legacy else file.metadata.channels or []
    known = channels[0].volume.axesCalibrated if channels else (False,) * 3
    x, y, z = (
        stated_length(size, 1e-3) if calibrated else None
        for size, calibrated in zip(file.voxel_size(), known, strict=True)
    )
    bits = file.attributes.bitsPerComponentSignificant

    def read(place: dict[str, int]) -> Picture:
        frame = (
            np.ravel_multi_index([place[axis] for axis in loops], [*loops.values()]) if loops else 0
        )
        samples = np.array(file.read_frame(int(frame)).reshape(-1, *shape)[place.get("C", 0)])
        if not file.is_legacy:  # Raw frames hold blue first, and the library leaves them so.
            samples = samples[..., ::-1]
        return from_samples(samples, maximum=maximum_of(samples, bits), spacing=as_spacing(y, x))

    names = [entry.channel.name for entry in channels]
    return microscope_series(sizes, read, None, names, z if "Z" in sizes else None)
