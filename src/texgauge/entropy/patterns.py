"""Measures that give each template a pattern, and take the entropy of the patterns."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from texgauge.core.threads import map_blocks, spans
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.base import Measure
from texgauge.entropy.counting.tallies import Tally, merged, shannon
from texgauge.entropy.counting.templates import Templates
from texgauge.entropy.field import Field
from texgauge.entropy.maps.windows import Windows
from texgauge.entropy.options import normalize_option

Digits = Iterable[tuple[Array, int]]
Views = Callable[[Array], list[Array]]


@dataclass(frozen=True, kw_only=True)
class PatternMeasure(Measure):
    normalize: bool = normalize_option()

    @abstractmethod
    def digits(self, field: Field, pixels: Array, views: Views) -> Digits:
        """The pattern of each template in `pixels`, a band of the field, as digits and radices."""

    @property
    @abstractmethod
    def possible(self) -> int:
        """How many patterns there can be."""

    @property
    def unit(self) -> float:
        return math.log(self.possible if self.normalize else self.base)

    def tally(self, templates: Templates) -> Tally:
        def count(band: tuple[int, int]) -> tuple[Array, Array]:
            codes = self._codes(templates, *band)
            codes = (
                codes.ravel() if templates.valid is None else codes[templates.valid[slice(*band)]]
            )
            if codes.itemsize > 2:
                return np.unique(codes, return_counts=True)
            counts = np.zeros(int(codes.max(initial=0)) + 1, np.int64)
            kernels.grid.add_histogram(codes, counts)
            keys = np.flatnonzero(counts)
            return keys, counts[keys]

        keys, counts = merged(*zip(*map_blocks(count, _bands(templates)), strict=True))
        return Tally(counts, keys=keys)

    def evaluate(self, tally: Tally, field: Field, details: dict[str, Any]) -> float:
        return shannon(tally.counts) / self.unit

    def sliding_map(self, field: Field, windows: Windows) -> dict[str, Array]:
        """The map for patterns that do not depend on the window, by updating their counts."""
        templates = self.templates_of(field)
        codes = np.concatenate(
            map_blocks(lambda band: self._codes(templates, *band), _bands(templates))
        )
        if codes.itemsize > 2:
            codes = np.unique(codes, return_inverse=True)[1].reshape(codes.shape)
        outside = int(codes.max()) + 1
        codes = codes.astype(np.uint32)
        if templates.valid is not None:
            codes[~templates.valid] = outside
        size = windows.positions(templates)
        table = kernels.sliding.entropy_table(size[0] * size[1])
        rows = windows.map_rows(
            lambda band: kernels.sliding.pattern_row(
                band, outside, size[1], windows.step[1], table
            ),
            codes,
            size[0],
        )
        return {"value": rows / self.unit}

    def _codes(self, templates: Templates, first: int, stop: int) -> Array:
        """One number per position in these rows; a string of bytes where 64 bits are too few."""
        words: list[Array] = []
        room = 2**64
        for digit, radix in self.digits(
            templates.field, templates.band(first, stop), templates.views
        ):
            if room * radix >= 2**64:
                words.append(digit)
                room = radix
            else:
                room *= radix
                words[-1] = words[-1] * np.min_scalar_type(room).type(radix) + digit
        if len(words) == 1:
            return words[0]
        return np.stack(words, axis=-1).astype(np.uint64).view(f"V{8 * len(words)}")[..., 0]


def _bands(templates: Templates) -> list[tuple[int, int]]:
    return spans(templates.grid[0], 2**20 // (templates.grid[1] * templates.depth))
