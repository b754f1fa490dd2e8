"""A memory of the coarse shapes in good samples, for parts with bars, holes and ribs.

One Gaussian cannot know that a dark line is normal along the rows and a crack across them. The
distance to the nearest patch of the samples can, as in PatchCore (Roth and others 2022), here on
the pixels themselves. Patches of lightness are reduced to their principal components, and a
coreset of them is remembered.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.detectors.base import Detector, ResponseMap
from texgauge.inspection.detectors.kernels import farthest_points, nearest_squared_distances
from texgauge.inspection.scene import Scene, subsample

#: Responses are multiplied by this, so that the log(1 + response) of a peak is nearly a logarithm.
GAIN = 100


@dataclass(frozen=True, eq=False)
class Shapes(Detector):
    """The response is the distance of each patch from the nearest one in memory."""

    NAME = "shapes"
    LABELS = ("unusual shape",) * len(params.SHAPES_WIDTHS)
    TOP_K = len(LABELS)
    Z_FLOOR = params.SHAPES_Z_FLOOR

    #: The level of the pyramid that it looks at.
    level: int

    @classmethod
    def for_side(cls, side: float) -> Self:
        """Return a detector for surfaces of about ``side × side`` pixels."""
        return cls(max(math.ceil(math.log(side**2 / params.SHAPES_MAX_PIXELS, 4)), 0))

    def summarize(self, scene: Scene) -> list[Array]:
        patches, _ = self._patches(scene)
        return [patches[subsample(len(patches), params.SHAPES_PER_SAMPLE)]]

    def fit(self, summaries: Sequence[list[Array]]) -> Self:
        by_sample = [summary[0] for summary in summaries if len(summary[0])]
        if not by_sample:
            return self
        patches = np.concatenate(by_sample)
        energy = float(_median(energies(patches))) + 1e-6
        patches = normalize(patches, params.SHAPES_SOFTENING * energy)
        eigenvectors = np.linalg.eigh((patches.T @ patches).astype(float))[1]
        axes = eigenvectors[:, -params.SHAPES_COMPONENTS :].T.astype(np.float32, "C")
        codes = encode(patches, axes)
        count = min(params.SHAPES_MEMORY, len(patches) // params.SHAPES_MIN_PATCHES_PER_ENTRY + 1)
        coreset, squares = farthest_points(codes, count)
        ends = np.cumsum([len(sample) for sample in by_sample])
        medians = [_median(sample) for sample in np.split(squares, ends[:-1])]
        high_median = np.quantile(medians, 0.9) + 1e-9
        learned = {
            "axes": axes,
            "memory": codes[:, coreset].T.copy(),
            "scales": np.array([energy, high_median], np.float32),
        }
        return replace(self, learned=learned)

    def scan(self, scene: Scene) -> list[ResponseMap]:
        patches, centers = self._patches(scene)
        if not (len(patches) and self.learned):
            return []
        memory, (energy, high_median) = self.learned["memory"], self.learned["scales"]
        if memory.shape[1:] != (params.SHAPES_COMPONENTS + 1,):
            raise ValueError("the remembered shapes are of another size")
        codes = encode(normalize(patches, params.SHAPES_SOFTENING * energy), self.learned["axes"])
        squares = nearest_squared_distances(codes, memory)
        # A surface that is unfamiliar all over is left to the global tests.
        squares /= max(_median(squares) / high_median, 1)
        distances = np.zeros(centers.shape, np.float32)
        distances[centers] = GAIN * np.sqrt(squares)
        means = np.array([ndimage.uniform_filter(distances, w) for w in params.SHAPES_WIDTHS])
        responses = np.where(centers, np.maximum(means, 0), np.float32(-1))
        side = 1 << self.level
        radius = (params.SHAPES_PATCH + params.SHAPES_WIDTHS[-1]) // 2 * side
        return [ResponseMap(responses, np.zeros(centers.shape, np.uint8), (side, side), radius)]

    def _patches(self, scene: Scene) -> tuple[Array, Array]:
        """Return a row for each patch in the region, less its mean, and a mask of their centers."""
        side = params.SHAPES_PATCH
        if self.level >= len(scene.pyramid) or min(scene.pyramid[self.level].shape[1:]) < side:
            return np.empty((0, side**2), np.float32), np.zeros((0, 0), bool)
        lightness = log_lightness(scene.pyramid[self.level])
        windows = sliding_window_view(lightness, (side, side))
        patches = windows.reshape(-1, side**2)
        patches = patches - patches.mean(axis=1, keepdims=True)
        complete = ~np.isnan(patches[:, 0])
        centers, inner = np.zeros(lightness.shape, bool), slice(side // 2, -(side // 2))
        centers[inner, inner] = complete.reshape(windows.shape[:2])
        return patches[complete], centers


def log_lightness(planes: Array) -> Array:
    """Return the logarithm of L + 16, to which a change of exposure only adds a constant."""
    return np.asarray(np.log(np.maximum(planes[0], 0) + 16))


def _median(values: Array) -> Any:
    """Return what `np.median` does for finite values, at a fraction of its cost on short arrays."""
    ordered = np.sort(values)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def energies(patches: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", patches, patches))


def normalize(patches: Array, faint_energy: float) -> Array:
    """Scale strong patches to about unit length, and faint ones to less."""
    lengths = np.sqrt(energies(patches) + faint_energy)
    return np.asarray(patches / lengths[:, None], np.float32)


def encode(patches: Array, axes: Array) -> Array:
    """Return a column for each patch: its principal components, and the length of the residual."""
    components = np.einsum("ij,kj->ik", axes, patches)
    residuals = energies(patches) - np.einsum("ij,ij->j", components, components)
    return np.ascontiguousarray(np.vstack([components, np.sqrt(np.maximum(residuals, 0))]))
