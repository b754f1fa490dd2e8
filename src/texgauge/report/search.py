"""The contact sheet of a search, as a figure and as a page, in true colors and contrast."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from texgauge.core.color import ColorImage, Crop
from texgauge.core.text import printable
from texgauge.core.types import Array
from texgauge.io.loader import LoadOptions
from texgauge.report.page import image_uri, literal, new_figure, render
from texgauge.search.comparison import Texture
from texgauge.search.index import COLUMNS, IndexedPage

_SAMPLES = 4  # averaged along each side of a thumbnail's pixel, at most


def thumbnail(image: ColorImage, side: int) -> Array:
    """The whole image as sRGB floats, at most `side` across, and white outside its region."""
    shrink = -(-max(image.pixels.shape[:2]) // side)
    stride = -(-shrink // _SAMPLES)
    every = slice(None, None, stride)
    pixels: Array = np.clip(np.nan_to_num(Crop(image, (every, every)).srgb(), nan=1), 0, 1)
    for axis in (0, 1):
        length = pixels.shape[axis]
        starts = np.arange(0, length, -(-shrink // stride))
        counts = np.expand_dims(np.diff(starts, append=length), (1 - axis, 2))
        pixels = np.add.reduceat(pixels, starts, axis) / counts
    return pixels


def draw(axes: Axes, pixels: Array, title: str, name: str) -> None:
    """Show a thumbnail, with a file's name below it; a long name loses its start."""
    axes.imshow(pixels)
    shown = printable(name)
    axes.set_title(title, fontsize=10)
    axes.set_xlabel(literal(shown if len(shown) <= 26 else f"…{shown[-25:]}"), fontsize=8)
    axes.set(xticks=[], yticks=[])


#: A sheet shows this many results; its table has them all.
MAX_SHOWN = 100
_SIDE, _ACROSS = 240, 6
_FORMATS = {
    **dict.fromkeys(("color", "contrast", "roughness"), ".1f"),
    "divergence": "#.4g",
    "delta_e": ".2f",
    **dict.fromkeys(("contrast_ratio", "detail_ratio"), ".3f"),
    "delta_h": "+z.3f",
}


@dataclass(frozen=True)
class ContactSheet:
    """The query, then the `results` of `TextureIndex.nearest` among `searched` images."""

    query: Texture
    results: Sequence[tuple[IndexedPage, Mapping[str, Any]]]
    failures: Sequence[Mapping[str, Any]]
    searched: int
    descriptor: str
    loading: LoadOptions

    def figure(self) -> Figure:
        across = min(len(self._cells), _ACROSS)
        down = -(-len(self._cells) // across)
        figure = new_figure(2 * across, 2.35 * down)
        for place, (pixels, title, name) in enumerate(self._cells, 1):
            draw(figure.add_subplot(down, across, place), pixels, title, name)
        return figure

    def page(self) -> str:
        rows = [row for _, row in self.results]
        names = [name for name in COLUMNS if any(row[name] is not None for row in rows)]
        hidden = ("status",) if any(row["page"] for row in rows) else ("status", "page")
        names = [name for name in names if name not in hidden]
        return render(
            "search.html",
            sheet=self,
            cells=[(image_uri(pixels, _SIDE), title, name) for pixels, title, name in self._cells],
            rows=[{name: _cell(name, row[name]) for name in names} for row in rows],
        )

    @cached_property
    def _cells(self) -> list[tuple[Array, str, str]]:
        cells = [(thumbnail(self.query.image, _SIDE), "Query", self.query.name)]
        for (entry, page), row in self.results[:MAX_SHOWN]:
            texture = Texture.load(entry.path, entry.name, self.loading, page)
            name = texture.name.replace(entry.path, entry.name)
            title = f"{row['rank']}: {row['divergence']:.4g}"
            cells.append((thumbnail(texture.image, _SIDE), title, name))
        return cells


def _cell(name: str, value: object) -> object:
    return format(value, _FORMATS[name]) if name in _FORMATS and value == value else value
