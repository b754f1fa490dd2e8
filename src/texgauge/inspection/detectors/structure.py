"""A memory of the edges in good samples and of their places, for parts with a fixed design.

A tread or a printed grid has so many shapes that nearly any patch is like one of them somewhere.
So a patch is compared only with those that the samples have near its own place. It is described by
a histogram of oriented gradients (Dalal and Triggs 2005), which a shift of a pixel hardly changes.
The memory is a coreset, as in `shapes`.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.detectors.base import Detector, ResponseMap
from texgauge.inspection.detectors.kernels import (
    farthest_points,
    gaussian_smooth,
    gradient_histograms,
    nearest_squared_distances,
)
from texgauge.inspection.detectors.shapes import GAIN, encode, energies, log_lightness, normalize
from texgauge.inspection.scene import Scene, subsample

#: A patch has this many cells a side, and a cell this many pixels and directions.
_CELLS, _CELL, _DIRECTIONS = 3, 4, 8
#: The memory is kept in this many bands of rows. A patch is sought in its own and the two next.
_BANDS = 8


@dataclass(frozen=True, eq=False)
class Structure(Detector):
    """The response is the distance of each patch, with its place, from the nearest in memory."""

    NAME = "structure"
    LABELS = ("unusual shape",) * len(params.STRUCTURE_WIDTHS)
    TOP_K = len(LABELS)
    WEIGHT = params.STRUCTURE_WEIGHT
    HEAT_SHARE = params.STRUCTURE_HEAT_SHARE

    #: The level of the pyramid that it looks at.
    level: int

    @classmethod
    def for_side(cls, side: float) -> Self:
        """Return a detector for surfaces of about ``side × side`` pixels."""
        return cls(max(math.ceil(math.log(side**2 / params.STRUCTURE_MAX_PIXELS, 4)), 0))

    def design_share(self, scenes: Iterable[Scene]) -> float:
        """Return the share of the variance of the samples' edges that their place explains."""
        # The outermost cells lack the gradients at the edge of the frame.
        grids = [cells for scene in scenes if (cells := self._cells(scene)[:, 2:-2, 2:-2]).size]
        if len(grids) < params.MIN_PARTS:
            return 0
        # Parts of unlike proportions share no design, though all have a rim in the same place.
        proportions = [math.log(grid.shape[1] / grid.shape[2]) for grid in grids]
        if np.ptp(proportions) > math.log(params.STRUCTURE_MAX_STRETCH):
            return 0
        rows, cols = np.min([grid.shape[1:] for grid in grids], axis=0)
        stack = np.array(
            [
                grid[:, subsample(grid.shape[1], rows)][..., subsample(grid.shape[2], cols)]
                for grid in grids
            ]
        )
        stack = stack[..., ~np.isnan(stack).any(axis=(0, 1))]
        if not stack.size:
            return 0
        stack -= stack.mean(axis=2, keepdims=True)
        # By chance alone, the mean of n samples has the share 1 / n of their variance.
        share = stack.mean(axis=0).var() / (stack.var() + 1e-12)
        return float((share * len(grids) - 1) / (len(grids) - 1))

    def summarize(self, scene: Scene) -> list[Array]:
        patches, places, _ = self._patches(scene)
        chosen = subsample(len(patches), params.STRUCTURE_PER_SAMPLE)
        return [patches[chosen], places[chosen]]

    def fit(self, summaries: Sequence[list[Array]]) -> Self:
        patches, places = map(np.concatenate, zip(*summaries, strict=True))
        if not len(patches):
            return self
        energy = float(np.median(energies(patches))) + 1e-6
        patches = normalize(patches, params.STRUCTURE_SOFTENING * energy)
        mean = patches.mean(axis=0)
        patches -= mean
        variances, vectors = np.linalg.eigh((patches.T @ patches).astype(float) / len(patches))
        axes = vectors[:, -params.STRUCTURE_COMPONENTS :].T.astype(np.float32, "C")
        weight = params.STRUCTURE_PLACE_WEIGHT * math.sqrt(variances.sum())
        codes, bands = _with_places(encode(patches, axes), places, weight)
        memory = []
        for band in np.unique(bands):
            own = np.ascontiguousarray(codes[:, bands == band])
            count = own.shape[1] // params.STRUCTURE_MIN_PATCHES_PER_ENTRY + 1
            coreset = farthest_points(own, min(count, params.STRUCTURE_MEMORY // _BANDS))[0]
            memory.append(own[:, coreset].T)
        learned = {"axes": axes, "mean": mean, "memory": np.concatenate(memory)}
        return replace(self, learned=learned | {"scales": np.array([energy, weight], np.float32)})

    def scan(self, scene: Scene) -> list[ResponseMap]:
        patches, places, centers = self._patches(scene)
        if not (len(patches) and self.learned):
            return []
        memory, (energy, weight) = self.learned["memory"], self.learned["scales"]
        if memory.shape[1:] != (params.STRUCTURE_COMPONENTS + 3,):
            raise ValueError("the remembered edges are of another size")
        patches = normalize(patches, params.STRUCTURE_SOFTENING * energy) - self.learned["mean"]
        codes, bands = _with_places(encode(patches, self.learned["axes"]), places, weight)
        remembered, squares = _band_of(memory[:, -2] / weight), np.empty(len(bands), np.float32)
        for band in np.unique(bands):
            gaps = np.abs(remembered - band)
            own = np.ascontiguousarray(codes[:, bands == band])
            near = memory[gaps <= max(gaps.min(), 1)]
            squares[bands == band] = nearest_squared_distances(own, near)
        distances = np.zeros(centers.shape, np.float32)
        distances[centers] = GAIN * np.sqrt(squares)
        means = np.array([ndimage.uniform_filter(distances, w) for w in params.STRUCTURE_WIDTHS])
        responses = np.where(centers, np.maximum(means, 0), np.float32(-1))
        side = _CELL << self.level
        radius = (_CELLS + params.STRUCTURE_WIDTHS[-1]) // 2 * side
        return [ResponseMap(responses, np.zeros(centers.shape, np.uint8), (side, side), radius)]

    def _cells(self, scene: Scene) -> Array:
        """Return ``(directions, rows, cols)``: the root of the gradient in each cell, or NaN."""
        if self.level >= len(scene.pyramid):
            return np.empty((_DIRECTIONS, 0, 0), np.float32)
        histograms = gradient_histograms(log_lightness(scene.pyramid[self.level]), _CELL)
        return np.sqrt(gaussian_smooth(histograms, 0.5)) if histograms.size else histograms

    def _patches(self, scene: Scene) -> tuple[Array, Array, Array]:
        """Return a row and a place from 0 to 1 for each patch in the region, and their centers."""
        cells, size = self._cells(scene), _DIRECTIONS * _CELLS**2
        centers = np.zeros(cells.shape[1:], bool)
        if min(centers.shape) < _CELLS:
            return np.empty((0, size), np.float32), np.empty((0, 2), np.float32), centers
        windows = sliding_window_view(cells, (_CELLS, _CELLS), (1, 2))
        patches = windows.transpose(1, 2, 0, 3, 4).reshape(-1, size)
        complete = ~np.isnan(patches.sum(axis=1))
        centers[1:-1, 1:-1] = complete.reshape(windows.shape[1:3])
        places = (np.argwhere(centers) + 0.5) / centers.shape
        return patches[complete], places.astype(np.float32), centers


def _band_of(rows: Array) -> Array:
    return np.asarray(rows * _BANDS, int)


def _with_places(codes: Array, places: Array, weight: float) -> tuple[Array, Array]:
    """Return the codes with two more rows for their weighted places, and the band of each."""
    return np.vstack([codes, np.float32(weight) * places.T]), _band_of(places[:, 0])
