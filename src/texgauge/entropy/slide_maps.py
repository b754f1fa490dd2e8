"""Map a slide tile by tile. A first pass finds the range and moments that all windows share."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product

import numpy as np

from texgauge.batch.engine import Runner
from texgauge.batch.tiles import Tile, TileJob
from texgauge.core.parallel import spans
from texgauge.core.types import Array, Source
from texgauge.entropy.base import Measure
from texgauge.entropy.image import prepare
from texgauge.entropy.maps import MappedChannel, SharedScale, all_maps
from texgauge.entropy.templates import Sides
from texgauge.io.canvas import Canvas
from texgauge.io.files import stamp
from texgauge.io.image import LoadedImage
from texgauge.io.loader import LoadOptions, Page, channels_in, regions_on_grid
from texgauge.io.masks.regions import Regions

#: A map has at most this many windows, since it is held in memory.
MAX_WINDOWS = 50_000_000
_TILE, _OVERVIEW = 1024, 1500


@dataclass(frozen=True, kw_only=True)
class _Scaling(TileJob):
    """Gives a tile's number of pixels, range, mean and variance, as exact fractions in text."""

    loading: LoadOptions
    measure: Measure
    #: Which of the page's chosen channels is mapped.
    view: int

    def pixels(self, page: Page, tile: Tile) -> Array:
        with page.levels() as levels:
            canvas = Canvas.of(levels, page.sizes, self.loading.spacing)
            return channels_in(page, canvas, tile.box, self.loading)[self.view].image

    def process(self, page: Page, tile: Tile) -> list[Array]:
        _, pixels, inside = self.measure.read(self.pixels(page, tile), tile.inside, None)
        if (image := prepare(pixels, inside, self.measure.value_range)) is None:
            return []
        return [np.array([str(x) for x in (len(image.region), *SharedScale.of(image))])]


@dataclass(frozen=True, kw_only=True)
class _Mapping(_Scaling):
    window: Sides
    step: Sides
    shared: SharedScale | None
    complete: bool

    def process(self, page: Page, tile: Tile) -> list[Array]:
        pixels, sizes = self.pixels(page, tile), (self.window, self.step)
        keep = self.shared or False
        maps = all_maps(pixels, self.measure, *sizes, keep, tile.inside, complete=self.complete)
        return list(maps.values())


def map_slide(
    page: Page,
    mask: Source | None,
    loading: LoadOptions,
    measure: Measure,
    window: Sides,
    step: Sides,
    keep_range: bool,
    drawn: bool,
    runner: Runner,
) -> list[MappedChannel]:
    """Return the maps of the box around the mask. If they are `drawn`, each has an overview."""
    assert page.file is not None
    if keep_range and measure.drop_strays:
        raise ValueError("stray pixels are not sought across a slide; use keep_values instead")
    with page.levels() as levels:
        canvas = Canvas.of(levels, page.sizes, loading.spacing)
        (region,) = regions_on_grid(page, mask, loading, canvas.shape, union=True)
        origin = np.array([part.start for part in region.box])
        size = np.array([part.stop for part in region.box]) - origin
        if (size < window).any():
            raise ValueError(f"window={window} is larger than the region; use a smaller one")
        counts = (size - window) // step + 1
        if counts.prod() > MAX_WINDOWS:
            raise ValueError(
                f"{counts.prod():,} windows is past the limit of {MAX_WINDOWS:,}; use a larger "
                "step, a coarser spacing or a mask"
            )
        shrink = math.ceil(size.max() / _OVERVIEW)
        small = Canvas.overview(levels, max(canvas.shape) // shrink)
        factors = np.divide(small.shape, canvas.shape)
        ends = (np.array([origin, origin + size]) * factors).round().astype(int)
        ends[1] = np.maximum(ends[1], ends[0] + 1) if drawn else ends[0] + 1
        views = channels_in(page, small, tuple(map(slice, *ends.tolist())), loading)

    def tiles(spans_by_axis: list[list[tuple[int, int]]]) -> list[Tile | None]:
        boxes = (
            [slice(*(start + np.array(own)).tolist()) for own in axis]
            for start, axis in zip(origin, spans_by_axis, strict=True)
        )
        return [Tile.within(box, region) for box in product(*boxes)]

    blocks = [spans(count, _TILE // by) for count, by in zip(counts, step, strict=True)]
    overlapping = tiles(
        [
            [(first * by, (stop - 1) * by + side) for first, stop in own]
            for own, by, side in zip(blocks, step, window, strict=True)
        ]
    )
    places = [place for place, tile in zip(product(*blocks), overlapping, strict=True) if tile]
    grid = LoadedImage(np.empty(0), Regions(), page.shape, canvas.shape)
    moved = np.eye(4)
    moved[:2, 3] = origin[::-1]
    panels, path = [], str(page.file.path.absolute())
    for number, view in enumerate(views):
        scaling = _Scaling(
            path=path,
            page=page.number,
            state=stamp(path),
            settings=f"{view.channel} {keep_range} {drawn}",
            loading=loading,
            measure=measure,
            view=number,
        )
        shared = None
        if keep_range:
            apart = [*filter(None, tiles([spans(side, _TILE) for side in size]))]
            parts = [[*map(Fraction, own[0].tolist())] for own in runner.map(scaling, apart) if own]
            shared = _pooled(np.array(parts, object)) if parts else None
        mapping = _Mapping(**vars(scaling), window=window, step=step, shared=shared, complete=drawn)
        names = "value", *(measure.mapped if drawn else ())
        maps = np.full((len(names), *counts), np.nan)
        mapping = replace(mapping, settings=f"{scaling.settings} {shared}")
        for at, values in runner.results(mapping, [*filter(None, overlapping)]):
            maps[:, *(slice(*span) for span in places[at])] = values
        sizes, named = grid.resampled_sizes(page.sizes), dict(zip(names, maps, strict=True))
        placed = grid.to_stored @ moved
        panels.append(
            MappedChannel(
                view.channel, view.image, None, sizes, None, False, named, placed, tuple(size)
            )
        )
    return panels


def _pooled(parts: Array) -> SharedScale:
    counts, lows, highs, means, variances = parts.T
    mean = counts @ means / counts.sum()
    variance = counts @ (variances + (means - mean) ** 2) / counts.sum()
    return SharedScale(lows.min(), highs.max(), mean, variance)
