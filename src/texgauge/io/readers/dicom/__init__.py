"""DICOM, through pydicom. Only geometry, pixels and the names of regions leave this package."""

from contextlib import ExitStack
from pathlib import Path

from texgauge.io.model import Series
from texgauge.io.readers.dicom import drawn, folders, planes


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """A plane per frame or file, with MONOCHROME1 inverted and the modality rescale applied."""
    if path.is_dir():
        return folders.open_folder(path)
    data = planes.header(path)
    return [drawn.open_drawn(data) if drawn.is_drawn(data) else planes.series_of(path, data)]
