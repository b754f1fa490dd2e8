"""Read NRRD, with 3D Slicer's segmentations, and MetaImage, through SimpleITK."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from texgauge.core.types import Array
from texgauge.core.validation import check_pixels
from texgauge.io.model import (
    CHANNEL,
    MILLIMETERS,
    TIME,
    TO_RAS,
    Segment,
    Series,
    distinct,
    stated_length,
)
from texgauge.io.readers.axes import scan_series
from texgauge.io.readers.formats import nrrd_fields


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """Return one series. A fourth axis is time, and the values of one voxel are channels."""
    reader: Any = SimpleITK.ImageFileReader()
    with path.open("rb") as file:
        nrrd = file.read(4) == b"NRRD"
    reader.SetImageIO("NrrdImageIO" if nrrd else "MetaImageIO")
    reader.SetFileName(str(path))
    with _redact_errors("its header is damaged, or its data file is missing"):
        reader.ReadImageInformation()
    voxels, axes = _Voxels(reader), reader.GetDimension()
    if not 2 <= axes <= 4:
        raise ValueError(f"it has {axes} axes, and is no image or volume")
    check_pixels(*(side for side in voxels.shape if side > 1))  # It can only be read whole.
    steps, affine = np.ones(3), np.eye(3, 4)
    spatial = min(axes, 3)
    steps[:spatial], affine[:spatial, 3] = reader.GetSpacing()[:3], reader.GetOrigin()[:3]
    affine[:spatial, :spatial] = np.reshape(reader.GetDirection(), (axes, axes))[:3, :3]
    affine[:, :3] *= steps
    metadata = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    fields = nrrd_fields(str(path)) if nrrd else {}
    units = _units(fields, metadata, spatial)
    if "spaceunits" in fields:  # These are the units of the coordinates, not of the array's axes.
        affine *= units[:, None]
        steps = np.linalg.norm(affine[:, :3], axis=0)
    else:
        affine, steps = affine * [*units, units[0]], steps * units
    placed = (not nrrd or "NRRD_space" in metadata) and np.isfinite(units).all()
    sizes = [0.0, 0.0, 0.0]
    # ITK fills in steps of 1 where a file states none.
    if placed or (steps != 1).any() or fields.keys() >= {"spacings", "units"}:
        sizes[:spatial] = [stated_length(step) or 0.0 for step in steps[:spatial]]
    series = scan_series(
        voxels, sizes, affine * TO_RAS[:, None] if placed else None, (TIME, CHANNEL)
    )
    if segments := _segments(metadata, voxels.shape[-1]):
        return [replace(series, segments=segments)]
    color = voxels.shape[-1] == 3 and reader.GetPixelID() == SimpleITK.sitkVectorUInt8
    return [replace(series, channels=("R", "G", "B")) if color else series]


def _units(fields: dict[str, str], metadata: dict[str, str], count: int) -> Array:
    """Return the millimeters in each of three units, which ITK does not apply.

    A unit that is not stated is a millimeter, and one that is no length, such as a pixel, is NaN.
    """
    names = [metadata.get("ITK_VoxelUnits", "mm")] * count
    if fields.keys() & {"spacedirections", "spacings"}:
        stated = re.findall(r'"([^"]*)"', fields.get("spaceunits") or fields.get("units", ""))
        names = [name for name in stated if name]  # An axis of colors or layers has none.
    units = np.ones(3)
    for axis, name in enumerate(names[:count]):
        units[axis] = MILLIMETERS.get(name.strip().lower(), np.nan)
    return units


def _segments(metadata: dict[str, str], layers: int) -> list[Segment]:
    """Return the segments of a 3D Slicer segmentation.

    Older files give each segment a layer of its own, and state neither layer nor value.
    """
    numbers = sorted(
        int(match[1]) for key in metadata if (match := re.fullmatch(r"Segment(\d+)_ID", key))
    )
    names = distinct(
        [metadata.get(f"Segment{n}_Name") or metadata[f"Segment{n}_ID"] for n in numbers]
    )
    return [
        Segment(
            name,
            int(metadata.get(f"Segment{n}_Layer", min(n, layers - 1))),
            int(metadata.get(f"Segment{n}_LabelValue", 1)),
        )
        for n, name in zip(numbers, names, strict=True)
    ]


class _Voxels:
    """An array of (x, y, z, time, channel) that is read when it is first indexed."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader
        self.shape = *(*reader.GetSize(), 1, 1)[:4], reader.GetNumberOfComponents()

    def __getitem__(self, index: Any) -> Array:
        return np.asarray(self._values[index])

    @cached_property
    def _values(self) -> Array:
        with _redact_errors("its voxels are cut short, damaged or missing"):
            self._image = self._reader.Execute()  # The view below needs this kept alive.
        values: Array = SimpleITK.GetArrayViewFromImage(self._image)
        return np.moveaxis(values.reshape(*self.shape[3::-1], self.shape[4]).T, 0, -1)


@contextmanager
def _redact_errors(problem: str) -> Iterator[None]:
    """Replace ITK's errors, which quote its source and the header, by ``ValueError(problem)``."""
    try:
        yield
    except RuntimeError:
        raise ValueError(problem) from None
