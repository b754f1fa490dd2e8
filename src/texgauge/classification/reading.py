"""How a classifier reads images: its channel, its pixel size, and its scale of values."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.color import ColorImage
from texgauge.core.errors import SettingError
from texgauge.core.types import Array, Box, Source
from texgauge.io.canvas import NEAR, Canvas
from texgauge.io.loader import LoadOptions, Page, channels_in, colors_in, regions_on_grid
from texgauge.io.masks.regions import EVERYTHING, Region
from texgauge.io.model import CHANNEL


@dataclass(frozen=True)
class Reading:
    channel: str | None = None
    #: The millimeters of a pixel. A file that states none, and an array, are taken as they are.
    spacing: float | None = None
    #: The values that count as black and as white, for measured ones such as Hounsfield units.
    value_range: tuple[float, float] | None = None

    def agreeing(self, channel: str | int | None, spacing: float | None) -> "Reading":
        """Return it with a caller's settings, and raise if it was trained with others."""
        asked = LoadOptions.for_color(channel, spacing)
        if asked.channel not in (None, self.channel):
            raise ValueError(
                f"the classifier was trained with channel={self.channel}, not {channel}; leave "
                "channel out, or train again"
            )
        if spacing and self.spacing and not 1 / NEAR <= spacing / self.spacing <= NEAR:
            raise ValueError(
                f"the classifier was trained on pixels of {self.spacing:g} mm, not {spacing:g}; "
                "leave spacing out, or train again with it"
            )
        return replace(self, spacing=self.spacing or spacing)

    @contextmanager
    def canvas(self, page: Page) -> Iterator[Canvas]:
        if (
            page.file
            and not self.channel
            and page.file.locate(page.number).series.length(CHANNEL) > 1
        ):
            raise SettingError("it has several channels; choose one with channel=, also to train")
        with page.levels() as levels:
            yield Canvas.of(levels, page.sizes, self.spacing if page.header.spacing else None)

    def values(self, page: Page, canvas: Canvas, box: Box) -> Array:
        """Return a box as it is stored, with NaN where it has no value."""
        if page.file is None:
            stored = canvas.level.read(box).pixels
        else:
            stored = channels_in(page, canvas, box, LoadOptions(channel=self.channel))[0].image
        return np.asarray(np.ma.filled(stored.astype(np.float64), np.nan))

    def extent(self, page: Page, canvas: Canvas, region: Region) -> list[float]:
        """Return the usual range of deep gray values and the span of their type, or else NaN."""
        stored = page.header.pixels
        if stored.ndim == 2 and stored.itemsize > 1 and not region.problem:
            values = self.values(page, canvas, region.box)
            values = values[
                np.isfinite(values) & (True if region.inside is None else region.inside)
            ]
            full = 1 if stored.dtype.kind == "f" else page.header.white or 256**stored.itemsize
            if values.size:
                return [*np.percentile(values, [0.5, 99.5]), full]
        return [np.nan] * 3

    def for_extents(self, extents: ArrayLike) -> "Reading":
        """Floats beyond the colors, and integers that use little of their type, are measured."""
        lows, highs, spans = np.reshape(extents, (-1, 3)).T
        if not np.isfinite(lows).any():
            return self
        low, high, full = float(np.nanmin(lows)), float(np.nanmax(highs)), np.nanmax(spans)
        are_colors = -0.5 < low < high < 1.5 if full == 1 else high - low >= full / 8
        return self if are_colors or low == high else replace(self, value_range=(low, high))

    def fitted_to(self, page: Page) -> "Reading":
        """Return it with the scale of values of one page. A slide is judged by an overview."""
        with page.levels() as levels:
            canvas = Canvas.overview(levels, 4096)
            return self.for_extents(self.extent(page, canvas, Region(None)))

    def overview(self, page: Page) -> ColorImage:
        with page.levels() as levels:
            return self.image(page, Canvas.overview(levels, 1200), EVERYTHING, None)

    def image(self, page: Page, canvas: Canvas, box: Box, inside: Array | None) -> ColorImage:
        if self.value_range is None:
            return ColorImage(colors_in(page, canvas, box, self.channel), inside)
        low, high = self.value_range
        return ColorImage(
            ((self.values(page, canvas, box) - low) / (high - low)).clip(-1, 2), inside
        )

    def regions(
        self, page: Page, mask: Source | None, loading: LoadOptions
    ) -> Iterator[tuple[Canvas, Region]]:
        """Yield each region of a page. An empty one has a `problem`."""
        with self.canvas(page) as canvas:
            for region in regions_on_grid(page, mask, loading, canvas.shape):
                is_empty = region.inside is not None and not region.inside.any()
                problem = region.problem or ("the region is empty" if is_empty else None)
                yield canvas, region._replace(problem=problem)
