"""A detector on the features of a pretrained network, for parts with a structure of their own.

The network turns each 14 × 14 square into a vector, its token. The responses are a token's distance
from the nearest token of the samples, and its Mahalanobis distance from the Gaussian of those.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Self

import numpy as np
from PIL import Image
from scipy import ndimage

from texgauge.core import progress
from texgauge.core.color import Crop
from texgauge.core.types import Array
from texgauge.descriptors import network
from texgauge.descriptors.dinov2 import TOKEN
from texgauge.descriptors.network import NetworkWeights
from texgauge.descriptors.runtime import dot_products
from texgauge.inspection import parameters as params
from texgauge.inspection.detectors.base import Detector, ResponseMap
from texgauge.inspection.scene import Scene, subsample

#: Responses are multiplied by this, so that the log(1 + response) of a peak is nearly a logarithm.
_GAIN = 100


@dataclass(frozen=True, eq=False)
class Network(Detector):
    """Its four channels are the two distances, as they are and smoothed."""

    NAME = "network"
    LABELS = ("unusual structure",) * 4
    LEVELS = 2
    TOP_K = 4
    WEIGHT = params.NETWORK_WEIGHT
    SLOW = True

    weights: NetworkWeights
    #: The factors by which a surface is resized for each view, finest first.
    scales: tuple[float, ...]

    def __post_init__(self) -> None:
        # A reference file holds both as lists.
        object.__setattr__(self, "weights", NetworkWeights(*self.weights))
        object.__setattr__(self, "scales", tuple(map(float, self.scales)))

    @classmethod
    def for_side(cls, side: float, weights: NetworkWeights) -> Self:
        """Return a detector for surfaces of about ``side × side`` pixels."""
        pixels = min(max(side**2, params.NETWORK_MIN_PIXELS), params.NETWORK_MAX_PIXELS)
        whole, detail = math.sqrt(pixels) / side, params.NETWORK_DETAIL_SCALE
        return cls(weights, (detail, whole) if 1.5 * whole < detail else (max(whole, detail),))

    def summarize(self, scene: Scene) -> list[Array]:
        views = (self.tokens(scene, scale)[0] for scale in self.scales)
        return [
            tokens[subsample(len(tokens), params.NETWORK_PER_SAMPLE)].astype(np.float16)
            for tokens in views
        ]

    def fit(self, summaries: Sequence[list[Array]]) -> Self:
        learned = {}
        for view, by_sample in enumerate(zip(*summaries, strict=True)):
            tokens = np.concatenate(by_sample)
            mean = tokens.mean(axis=0, dtype=np.float32)
            centered = tokens - mean
            covariance = (centered.T @ centered).astype(float) / len(tokens)
            ridge = params.NETWORK_RIDGE * covariance.diagonal().mean() + 1e-9
            covariance += ridge * np.eye(len(mean))
            whitening = np.linalg.inv(np.linalg.cholesky(covariance)) / np.sqrt(len(mean))
            learned[f"memory{view}"] = tokens[subsample(len(tokens), params.NETWORK_MEMORY)]
            learned[f"mean{view}"] = mean
            learned[f"whitening{view}"] = whitening.astype(np.float32)
        return replace(self, learned=learned)

    def scan(self, scene: Scene) -> list[ResponseMap]:
        levels = []
        for view, scale in enumerate(self.scales):
            tokens, inside = self.tokens(scene, scale)
            memory, mean, whitening = (
                self.learned[f"{name}{view}"] for name in ("memory", "mean", "whitening")
            )
            distances = np.zeros((2, *inside.shape), np.float32)
            distances[0, inside] = network.nearest(tokens, memory)
            distances[1, inside] = np.linalg.norm(dot_products(tokens - mean, whitening), axis=1)
            smooth = ndimage.correlate1d(distances, [0.25, 0.5, 0.25], axis=1)
            smooth = ndimage.correlate1d(smooth, [0.25, 0.5, 0.25], axis=2)
            responses = _GAIN * np.concatenate([distances, smooth])
            responses[:, ~inside] = -1
            height, width = np.divide(scene.shape, inside.shape).tolist()
            zones = np.zeros(inside.shape, np.uint8)
            levels.append(ResponseMap(responses, zones, (height, width), 3 * max(height, width)))
        return levels

    def tokens(self, scene: Scene, scale: float) -> tuple[Array, Array]:
        """Return the tokens that are mostly inside the region, as unit vectors, and their mask."""
        grid = [max(round(side * scale / TOKEN), 1) for side in scene.shape]
        pixels, region = _resize(scene, grid[0] * TOKEN, grid[1] * TOKEN)
        share = region.reshape(grid[0], TOKEN, grid[1], TOKEN).mean(axis=(1, 3))
        inside = share >= share.max() / 2
        fits = math.prod(grid) <= params.NETWORK_MAX_TOKENS
        max_side = max(grid) if fits else params.NETWORK_TILE_SIDE
        tiles = list(product(*(_tiles(length, max_side) for length in grid)))
        tokens = None
        for done, ((rows, kept_rows), (cols, kept_cols)) in enumerate(tiles):
            if inside[rows, cols][kept_rows, kept_cols].any():
                box = (slice(span.start * TOKEN, span.stop * TOKEN) for span in (rows, cols))
                tile = network.tokens(self.weights, pixels[*box])
                if tokens is None:
                    tokens = np.empty((*grid, tile.shape[2]), np.float32)
                tokens[rows, cols][kept_rows, kept_cols] = tile[kept_rows, kept_cols]
            progress.report(done / len(tiles))
        assert tokens is not None
        tokens = tokens[inside]
        return tokens / np.linalg.norm(tokens, axis=1, keepdims=True), inside


def _tiles(length: int, max_side: int) -> list[tuple[slice, slice]]:
    """Cover an axis with overlapping tiles of one size. Return each with the part that is kept."""
    if length <= max_side:
        return [(slice(0, length), slice(None))]
    overlap = 2 * params.NETWORK_TILE_OVERLAP
    count = math.ceil((length - overlap) / (max_side - overlap))
    size = math.ceil((length - overlap) / count) + overlap
    starts = np.linspace(0, length - size, count).round().astype(int).tolist()
    seams = [0, *((a + size + b) // 2 for a, b in pairwise(starts)), length]
    return [
        (slice(start, start + size), slice(low - start, high - start))
        for start, (low, high) in zip(starts, pairwise(seams), strict=True)
    ]


def _resize(scene: Scene, rows: int, cols: int) -> tuple[Array, Array]:
    """Return the surface as sRGB floats with its mean color around it, and its region."""
    image = scene.image
    inside = np.ones(scene.shape, bool) if image.inside is None else image.inside

    def resize(plane: Array, method: Image.Resampling) -> Array:
        return np.asarray(Image.fromarray(plane).resize((cols, rows), method))

    planes = np.empty((3, *scene.shape), np.float32)
    for top in range(0, len(inside), 256):
        strip = slice(top, top + 256)
        planes[:, strip] = Crop(image, (strip, slice(None))).srgb().transpose(2, 0, 1)
    if image.inside is not None:
        for plane in planes:
            plane[~inside] = plane[inside].mean()
    pixels = np.dstack([resize(plane, Image.Resampling.BICUBIC) for plane in planes])
    return pixels, resize(inside.astype(np.float32), Image.Resampling.BOX)
