"""A detector on the features of a pretrained network, for parts with a structure of their own."""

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
from texgauge.descriptors.network import TOKEN, NetworkWeights
from texgauge.inspection.detectors.base import Detector, Level, Scene, scattered

_FEWEST, _MOST = 64_000, 200_000  # pixels in the view of the whole surface
_DETAIL = 0.5  # a large image is also seen in tiles, at this scale
_TILE_TOKENS, _TILE_SIDE, _OVERLAP = 1200, 32, 2  # in tokens
_NOTED, _REMEMBERED = 1024, 16_384  # tokens of each sample, and of all
_RIDGE = 0.01  # of the mean variance
_GAIN = 100  # so that the log(1 + response) of the peaks is nearly a logarithm


@dataclass(frozen=True, eq=False)
class Network(Detector):
    """Each token's distance from the nearest that it remembers, and from the Gaussian of all."""

    NAME, FINDS, LEVELS, AGREEING = "network", ("unusual structure",) * 4, 2, 4
    WEIGHT, SLOW = 3.0, True

    weights: NetworkWeights
    #: The factors by which a surface is resized, finest first.
    scales: tuple[float, ...]

    def __post_init__(self) -> None:  # a file holds them as lists
        object.__setattr__(self, "weights", NetworkWeights(*self.weights))
        object.__setattr__(self, "scales", tuple(map(float, self.scales)))

    @classmethod
    def for_side(cls, side: float, weights: NetworkWeights) -> Self:
        """For surfaces of about ``side × side`` pixels."""
        whole = math.sqrt(min(max(side**2, _FEWEST), _MOST)) / side
        return cls(weights, (_DETAIL, whole) if 1.5 * whole < _DETAIL else (max(whole, _DETAIL),))

    def note(self, scene: Scene) -> list[Array]:
        views = (self.tokens(scene, scale)[0] for scale in self.scales)
        return [found[scattered(len(found), _NOTED)].astype(np.float16) for found in views]

    def fit(self, notes: Sequence[list[Array]]) -> Self:
        learned = {}
        for view, noted in enumerate(zip(*notes, strict=True)):
            found = np.concatenate(noted)
            mean = found.mean(axis=0, dtype=np.float32)
            away = found - mean
            covariance = (away.T @ away).astype(float) / len(found)
            covariance += (_RIDGE * covariance.diagonal().mean() + 1e-9) * np.eye(len(mean))
            whitening = np.linalg.inv(np.linalg.cholesky(covariance)) / np.sqrt(len(mean))
            learned[f"memory{view}"] = found[scattered(len(found), _REMEMBERED)]
            learned[f"mean{view}"], learned[f"whitening{view}"] = mean, whitening.astype(np.float32)
        return replace(self, learned=learned)

    def scan(self, scene: Scene) -> list[Level]:
        levels = []
        for view, scale in enumerate(self.scales):
            found, known = self.tokens(scene, scale)
            memory, mean, whitening = (
                self.learned[f"{name}{view}"] for name in ("memory", "mean", "whitening")
            )
            away = np.zeros((2, *known.shape), np.float32)
            away[0, known] = network.nearest(found, memory)
            away[1, known] = np.linalg.norm((found - mean) @ whitening.T, axis=1)
            means = ndimage.correlate1d(away, [0.25, 0.5, 0.25], axis=1)
            means = ndimage.correlate1d(means, [0.25, 0.5, 0.25], axis=2)
            responses = np.where(known, _GAIN * np.concatenate([away, means]), np.float32(-1))
            height, width = np.divide(scene.shape, known.shape).tolist()
            zones = np.zeros(known.shape, np.uint8)
            levels.append(Level(responses, zones, (height, width), 3 * max(height, width)))
        return levels

    def tokens(self, scene: Scene, scale: float) -> tuple[Array, Array]:
        """The tokens that are mostly of the region, and where they are on their grid."""
        grid = [max(round(side * scale / TOKEN), 1) for side in scene.shape]
        pixels, inside = _resized(scene, grid[0] * TOKEN, grid[1] * TOKEN)
        share = inside.reshape(grid[0], TOKEN, grid[1], TOKEN).mean(axis=(1, 3))
        known = share >= share.max() / 2
        whole = math.prod(grid) <= _TILE_TOKENS
        tiles = list(product(*(_spans(count, count if whole else _TILE_SIDE) for count in grid)))
        found = None
        for done, ((rows, own_rows), (cols, own_cols)) in enumerate(tiles):
            if known[rows, cols][own_rows, own_cols].any():
                box = (slice(at.start * TOKEN, at.stop * TOKEN) for at in (rows, cols))
                tile = network.tokens(self.weights, pixels[*box])
                if found is None:
                    found = np.empty((*grid, tile.shape[2]), np.float32)
                found[rows, cols][own_rows, own_cols] = tile[own_rows, own_cols]
            progress.report(done / len(tiles))
        assert found is not None
        return found[known], known


def _spans(count: int, most: int) -> list[tuple[slice, slice]]:
    """Overlapping tiles of one size along an axis, each with the part of it that it answers for."""
    if count <= most:
        return [(slice(0, count), slice(None))]
    tiles = math.ceil((count - 2 * _OVERLAP) / (most - 2 * _OVERLAP))
    size = math.ceil((count - 2 * _OVERLAP) / tiles) + 2 * _OVERLAP
    starts = np.linspace(0, count - size, tiles).round().astype(int).tolist()
    ends = [0, *((a + size + b) // 2 for a, b in pairwise(starts)), count]
    return [
        (slice(start, start + size), slice(low - start, high - start))
        for start, low, high in zip(starts, ends, ends[1:], strict=False)
    ]


def _resized(scene: Scene, rows: int, cols: int) -> tuple[Array, Array]:
    """The surface as sRGB floats, with its mean color around it; and its region."""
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
