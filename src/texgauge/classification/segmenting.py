"""A class for each place: overlapping windows are classified, and vote for the cells they cover.

A window across two textures is like neither, so its vote counts for little, and borders stay sharp.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special
from threadpoolctl import threadpool_limits

from texgauge.batch.engine import Runner
from texgauge.batch.tiles import Tile, TileJob
from texgauge.classification.discriminant import OF_WINDOWS, Discriminant
from texgauge.classification.reading import Reading
from texgauge.core import parallel
from texgauge.core.color import ColorImage
from texgauge.core.types import Array, Box
from texgauge.core.validation import as_int
from texgauge.descriptors.material import OWN, standardizing, window_signatures
from texgauge.io.loader import Page
from texgauge.io.masks.regions import Region

#: A classifier learns from windows of these sizes, and takes the nearest for any other.
WINDOWS = (16, 32, 64, 128)
#: The labels of what has no class: what is left out, and what is like none.
LEFT_OUT, UNKNOWN = -1, -2
MAX_CLASSES = 250
#: A map has at most this many cells, since it is held in memory.
MAX_CELLS = 200_000_000

#: Glass is at least this light, and has at most this chroma and deviation, in CIELAB. Where a
#: scanner has skipped a part, that is flat and black.
_GLASS_LIGHTNESS, _GLASS_CHROMA, _GLASS_DEVIATION = 85, 6, 2.5
#: These were chosen on mosaics of the odd VisTex classes.
_TEMPERATURE, _WEIGHT_POWER = 8, 12
#: A cell is unknown if every window on it is this many radii from the nearest class.
_REMOTE = 2.5
#: A tile has about this many cells a side, and at most this many pixels.
_TILE_CELLS, _TILE = 96, 1024
#: Clusters are fitted to about this many windows.
_FOR_CLUSTERS = 20_000


@dataclass(frozen=True)
class Cells:
    """CIELAB planes, cut into squares of `step` pixels. The last ones may be smaller."""

    planes: Array
    inside: Array | None
    step: int
    #: A mask of what is to be labeled. Windows may reach beyond it, but not beyond `inside`.
    wanted: Array | None = None

    @classmethod
    def of(cls, image: ColorImage, step: int) -> Self:
        return cls(image.planes(), image.inside, step)

    @cached_property
    def covered(self) -> Array:
        """The share of each cell that is inside."""
        return self._means(np.ones(self.planes.shape[1:]) if self.inside is None else self.inside)

    @cached_property
    def glass(self) -> Array:
        lightness, a, b = self.planes
        mean, squares = self._means(lightness), self._means(np.square(lightness))
        is_clear = (lightness > _GLASS_LIGHTNESS) & (a * a + b * b < _GLASS_CHROMA**2)
        mostly_clear = self._means(is_clear) > 0.5
        is_plain = mostly_clear & (squares - mean**2 < _GLASS_DEVIATION**2)
        # At the rim of a specimen, a cell is not plain though most of it is glass.
        is_near_plain = _sliding(np.pad(is_plain, 1), 3, np.maximum)
        return np.asarray((mostly_clear & is_near_plain) | ((mean < 1e-3) & (self.covered == 1)))

    @property
    def glass_share(self) -> float:
        return float(self.glass.sum() / max(np.count_nonzero(self.covered == 1), 1))

    def kept(self, keep_glass: bool) -> Array:
        kept = (self.covered >= 0.5) & (keep_glass | ~self.glass)
        return np.asarray(kept if self.wanted is None else kept & (self._means(self.wanted) >= 0.5))

    def sample(self, window: int, count: int, without_glass: bool = False) -> Array:
        """Return the signatures of about `count` windows that lie wholly inside, as rows."""
        if min(self.planes.shape[1:]) < window:
            return np.empty((0, OWN))
        shape = self.window_counts(window)
        usable = self.over_windows(self.covered == 1, window, shape) == 1
        usable &= self.over_windows(self.kept(not without_glass), window, shape) > 0.75
        skip = max(int(math.sqrt(usable.sum() / count)), 1)
        if not (usable := usable[::skip, ::skip]).any():
            return np.empty((0, OWN))
        return np.asarray(window_signatures(self.planes, window, self.step * skip)[usable])

    def window_counts(self, window: int) -> tuple[int, ...]:
        return tuple((side - window) // self.step + 1 for side in self.planes.shape[1:])

    def over_windows(self, values: Array, window: int, shape: Sequence[int]) -> Array:
        """Return the mean of a value of the cells for each window."""
        reach = -(-window // self.step)
        return _sliding(values.astype(float), reach, np.add)[: shape[0], : shape[1]] / reach**2

    def _means(self, values: Array) -> Array:
        starts = [np.arange(0, side, self.step) for side in values.shape[-2:]]
        sums = np.add.reduceat(np.add.reduceat(values, starts[0], -2, float), starts[1], -1)
        sides = (
            np.diff(own, append=side) for own, side in zip(starts, values.shape[-2:], strict=True)
        )
        return np.asarray(sums / np.outer(*sides))


@dataclass(frozen=True, kw_only=True)
class Segmenter:
    """Labels the cells of a page, tile by tile."""

    reading: Reading
    window: int
    step: int
    keep_glass: bool
    #: This is `None` while clusters are still sought.
    model: Discriminant | None = None
    #: Whether a place may be unknown. Clusters are of all that is there.
    may_doubt: bool = True

    def __post_init__(self) -> None:
        as_int(self.step, "step", 1, as_int(self.window, "window", 12, 512))

    def tiles(self, shape: Sequence[int], region: Region) -> list[tuple[Box, Tile]]:
        """Return boxes of cells, each with the tile that holds every window on those."""
        if min(shape) < self.window:
            raise ValueError(f"window={self.window} is larger than the image; use a smaller one")
        if (cells := math.prod(self.grid(shape))) > MAX_CELLS:
            raise ValueError(
                f"{cells:,} cells is past the limit of {MAX_CELLS:,}; use a larger step or spacing"
            )
        # Tiles begin on whole blocks of the coarsest level, so that no seam can show.
        unit = 8 // math.gcd(self.step, 8)
        halo = -(-(self._reach + 2) // unit) * unit
        side = max(min(_TILE_CELLS, _TILE // self.step) // unit, 1) * unit
        axes = [
            [
                (
                    slice(start, stop),
                    slice(max(start - halo, 0) * self.step, min((stop + halo) * self.step, length)),
                )
                for start, stop in parallel.spans(count, max(side, 2 * halo))
            ]
            for count, length in zip(self.grid(shape), shape, strict=True)
        ]
        boxes = (tuple(zip(*pair, strict=True)) for pair in product(*axes))
        return [(own, tile) for own, box in boxes if (tile := Tile.within(box, region))]

    def grid(self, shape: Sequence[int]) -> tuple[int, ...]:
        return tuple(-(-side // self.step) for side in shape)

    def cells(self, page: Page, tile: Tile) -> Cells:
        with self.reading.canvas(page) as canvas:
            image = self.reading.image(page, canvas, tile.box, None)
        cells = Cells.of(image, self.step)
        return cells if tile.region is None else replace(cells, wanted=tile.inside)

    def label(self, page: Page, tile: Tile) -> Array:
        """Return the labels of a tile's cells. Those in its halo lack some of their windows."""
        assert self.model is not None
        cells = self.cells(page, tile)
        kept = cells.kept(self.keep_glass)
        if not kept.any():
            return np.full(kept.shape, LEFT_OUT, np.int16)
        signatures = window_signatures(cells.planes, self.window, self.step)
        squares = self.model.squares(self.model.project(signatures))
        remoteness = self.model.remoteness(squares)
        remoteness[cells.over_windows(cells.covered == 1, self.window, remoteness.shape) < 1] = (
            np.inf
        )
        weights = np.maximum(remoteness, 1)[..., None] ** -_WEIGHT_POWER
        votes = self._on_cells(
            weights * special.softmax(squares / (-2 * _TEMPERATURE), axis=2), 0, np.add, kept.shape
        )
        nearest = self._on_cells(remoteness, np.inf, np.minimum, kept.shape)
        labels = np.where(self.may_doubt & (nearest > _REMOTE), UNKNOWN, votes.argmax(axis=2))
        return np.where(kept & np.isfinite(nearest), labels, LEFT_OUT).astype(np.int16)

    def assemble(
        self,
        shape: Sequence[int],
        tiles: Sequence[tuple[Box, Tile]],
        results: Iterable[tuple[int, Array]],
    ) -> Array:
        labels = np.full(self.grid(shape), LEFT_OUT, np.int16)
        for at, own in results:
            box, tile = tiles[at]
            top, left = (a.start - b.start // self.step for a, b in zip(box, tile.box, strict=True))
            labels[box] = own[top:, left:][: len(labels[box]), : labels[box].shape[1]]
        return labels

    @property
    def _reach(self) -> int:
        """A window covers the middles of this many cells a side."""
        return max(round(self.window / self.step), 1)

    def _on_cells(
        self, of_windows: Array, blank: float, merge: np.ufunc, shape: Sequence[int]
    ) -> Array:
        rest = [(0, 0)] * (of_windows.ndim - 2)
        padded = np.pad(of_windows, [(self._reach - 1,) * 2] * 2 + rest, constant_values=blank)
        merged = _sliding(padded, self._reach, merge)[: shape[0], : shape[1]]
        # The last cells, which no window reaches, go with their neighbors.
        missing = [(0, want - has) for want, has in zip(shape, merged.shape, strict=False)]
        return np.pad(merged, missing + rest, mode="edge")


@dataclass(frozen=True, kw_only=True)
class SegmentJob(TileJob):
    """Gives a tile's labels, or without a model the signatures of some of its windows."""

    segmenter: Segmenter

    def process(self, page: Page, tile: Tile) -> list[Array]:
        own = self.segmenter
        with parallel.one_blas_thread():
            if own.model is not None:
                return [own.label(page, tile)]
            cells = own.cells(page, tile)
            return [cells.sample(own.window, 1500, not own.keep_glass).astype(np.float32)]


def find_clusters(
    job: SegmentJob, tiles: Sequence[Tile], count: int, runner: Runner
) -> Discriminant:
    """Return a model of `count` kinds of window, from the darkest on, by k-means."""
    from sklearn.cluster import KMeans

    rng, found = np.random.default_rng(0), [np.empty((0, OWN))]
    order = rng.permutation(len(tiles))
    for start, stop in parallel.spans(len(tiles), 48):
        if sum(map(len, found)) < _FOR_CLUSTERS:
            found += [own for (own,) in runner.map(job, [tiles[at] for at in order[start:stop]])]
    signatures = rng.permutation(np.concatenate(found))[:_FOR_CLUSTERS]
    mean, scales = standardizing(signatures) if len(signatures) else (0, 0)
    standard = (signatures - mean) * scales
    if len(np.unique(standard, axis=0)) < 2 * count:
        raise ValueError(
            f"it has too little texture for {count} clusters; use fewer or a smaller window, or "
            "keep_glass if it is as light and plain as bare glass"
        )
    with threadpool_limits(1):  # The sums of several threads depend on their number.
        labels = KMeans(count, n_init=4, random_state=0).fit_predict(standard)
    lightness = np.bincount(labels, signatures[:, 0]) / np.bincount(labels)
    return Discriminant.fit(signatures, lightness.argsort().argsort()[labels], OF_WINDOWS)


def _sliding(values: Array, reach: int, merge: np.ufunc) -> Array:
    """Merge each square of `reach` places on the first two axes."""
    for axis in (0, 1):
        values = reduce(merge, np.moveaxis(sliding_window_view(values, reach, axis), -1, 0))
    return values
