"""The result of segmenting, and the files that QuPath opens."""

import json
from collections.abc import Iterator, Sequence
from colorsys import hsv_to_rgb
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from texgauge.classification.segmenting import UNKNOWN
from texgauge.core.types import Array, Spacing

_TILE = 512
#: The colors of the first classes stay apart under the common color-vision deficiencies.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#f0e442", "#cc79a7", "#56b4e9", "#e69f00")
_GRAY = "#555555"


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The result of `segment_file`.

    Attributes
    ----------
    classes : list of str
        Their names.
    labels : numpy.ndarray
        For each square of `step` pixels, an index into `classes`; −1 for glass and what is masked,
        and −2 for what is like no class.
    step : int
        As given.
    shape : tuple of int
        That of the image at the spacing which was used.
    areas : list of dict
        For each ``class``, its ``label`` in the TIFF, its ``pixels`` in the file, its ``area_mm2``,
        and its ``share`` of all that was not left out. What is unknown comes last, if there is any.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> np.save("two.npy", 0.5 + np.hstack([tg.fbm(128, h, rng=0) for h in (0.1, 0.9)]) / 20)
    >>> tg.segment_file("two.npy", clusters=2).labels.shape
    (16, 32)
    """

    classes: list[Any]
    labels: Array = field(repr=False)
    step: int
    shape: tuple[int, ...]
    #: The shape of the image as it is stored, and the size of those pixels.
    stored_shape: tuple[int, ...] = field(repr=False)
    stored_spacing: Spacing | None = field(repr=False)

    @property
    def areas(self) -> list[dict[str, Any]]:
        heights, widths = map(np.diff, self._edges)
        sums = np.zeros(len(self.classes) + 2)
        for height, row in zip(heights, self.labels, strict=True):
            sums += height * np.bincount(row % len(sums), widths, len(sums))
        total, unit = (
            sums[:-1].sum() or 1,
            self.stored_spacing and float(np.prod(self.stored_spacing)),
        )
        return [
            {"class": name, "label": label + 1, "pixels": round(sums[label])}
            | {"area_mm2": unit and unit * float(sums[label]), "share": float(sums[label] / total)}
            for label, name in enumerate(self.names)
        ]

    @property
    def names(self) -> list[str]:
        """The classes, and after them the unknown if there is any."""
        return [*map(str, self.classes), *["unknown"] * bool((self.labels == UNKNOWN).any())]

    @property
    def colors(self) -> list[str]:
        from matplotlib.colors import to_hex

        further = (to_hex(hsv_to_rgb(n * 0.382 % 1, 0.7, 0.9 - n % 2 / 4)) for n in range(250))
        return [*[*_COLORS, *further][: len(self.classes)], _GRAY][: len(self.names)]

    @property
    def numbers(self) -> Array:
        """The labels from 1 in the order of `names`, with 0 for what is left out."""
        count = len(self.classes)
        return np.array([*range(1, count + 2), 0], np.uint8)[self.labels]

    def write_tiff(self, path: Path) -> None:
        """Write `numbers` for each pixel as a pyramidal OME-TIFF, tile by tile."""
        import tifffile

        numbers, depth = self.numbers, max(int(np.ceil(np.log2(max(self.shape) / _TILE))), 1)

        def tiles(shape: Sequence[int], factor: int) -> Iterator[Array]:
            cells = (
                [
                    np.arange(at, min(at + _TILE, side)) * factor // self.step
                    for at in range(0, side, _TILE)
                ]
                for side in shape
            )
            return (numbers.take(rows, 0).take(cols, 1) for rows, cols in product(*cells))

        legend = "; ".join(f"{number} = {name}" for number, name in enumerate(self.names, 1))
        metadata: dict[str, Any] = {"axes": "YX", "Description": f"0 = left out; {legend}"}
        if self.stored_spacing:
            height, width = 1e3 * np.multiply(self.stored_spacing, self.stored_shape) / self.shape
            metadata |= {"PhysicalSizeX": float(width), "PhysicalSizeY": float(height)}
        with tifffile.TiffWriter(path, bigtiff=True, ome=True) as file:
            for level in range(depth + 1):
                shape = [-(-side >> level) for side in self.shape]
                own: Any = {"subfiletype": 1} if level else {"subifds": depth, "metadata": metadata}
                layout: Any = {"shape": shape, "dtype": np.uint8, "tile": (_TILE, _TILE)}
                file.write(tiles(shape, 1 << level), compression="zlib", **layout, **own)

    def write_geojson(self, path: Path) -> None:
        """Write an annotation for each class, in the pixels of the image as it is stored."""
        import shapely

        padded = np.pad(self.numbers, 1)
        y, x = np.nonzero(padded[1:, 1:-1] != padded[:-1, 1:-1])
        across = np.array([[x, y], [x + 1, y]])
        y, x = np.nonzero(padded[1:-1, 1:] != padded[1:-1, :-1])
        borders = np.concatenate([across, [[x, y], [x, y + 1]]], axis=2).transpose(2, 0, 1)
        faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(borders)))
        x, y = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(int).T
        numbers, (down, right) = padded[y + 1, x + 1], (own.round(2) for own in self._edges)

        def placed(corners: Array) -> Array:
            return np.column_stack(
                [right[corners[:, 0].astype(int)], down[corners[:, 1].astype(int)]]
            )

        faces, features = shapely.transform(shapely.simplify(faces, 0), placed), []
        for number, (name, color) in enumerate(zip(self.names, self.colors, strict=True), 1):
            if len(own := faces[numbers == number]):
                kind = {"name": name, "color": list(bytes.fromhex(color[1:]))}
                properties = {"objectType": "annotation", "name": name, "classification": kind}
                geometry = shapely.geometry.mapping(shapely.multipolygons(own))
                features.append({"type": "Feature", "geometry": geometry, "properties": properties})
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8")

    @property
    def _edges(self) -> list[Array]:
        """Where the cells begin and end along each axis, in the pixels of the file."""
        sides = zip(self.labels.shape, self.shape, self.stored_shape, strict=True)
        return [np.minimum(np.arange(n + 1) * self.step, new) * old / new for n, new, old in sides]
