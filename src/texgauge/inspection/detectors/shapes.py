"""A memory of the coarse shapes in good samples, for parts with bars, holes and ribs.

One Gaussian cannot know that a dark line is normal along the rows and a crack across them. The
distance to the nearest patch of the samples can, as in PatchCore (Roth and others 2022), here on
the pixels themselves.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from texgauge.core.jit import kernel
from texgauge.core.types import Array
from texgauge.inspection.detectors.base import Detector, Level, Scene, scattered

_PIXELS = 2400  # at most, on the level that is looked at
_PATCH, _COMPONENTS = 7, 15
_NOTED, _REMEMBERED = 400, 1024  # patches of each sample, and of all
_FEWEST_EACH = 16  # noted patches that a remembered one stands for
_SOFTENING = 5  # a patch is divided by its strength, but a faint one by this many median ones
_WIDTHS = (3, 7)
_GAIN = 100  # so that the log(1 + response) of the peaks is nearly a logarithm


@dataclass(frozen=True, eq=False)
class Shapes(Detector):
    """Distances of 7 × 7 patches of lightness from the nearest that it remembers."""

    NAME, FINDS, AGREEING = "shapes", ("unusual shape",) * len(_WIDTHS), len(_WIDTHS)
    # On a random texture there is no shape to remember, so it only speaks when it is sure.
    DOUBT = 2.0

    #: Of the pyramid.
    level: int

    @classmethod
    def for_side(cls, side: float) -> Self:
        """For surfaces of about ``side × side`` pixels."""
        return cls(max(math.ceil(math.log(side**2 / _PIXELS, 4)), 0))

    def note(self, scene: Scene) -> list[Array]:
        found, _ = self._patches(scene)
        return [found[scattered(len(found), _NOTED)]]

    def fit(self, notes: Sequence[list[Array]]) -> Self:
        patches = [note[0] for note in notes if len(note[0])]
        if not patches:
            return self
        found = np.concatenate(patches)
        energy = float(np.median(np.einsum("ij,ij->i", found, found))) + 1e-6
        found = _scaled(found, energy)
        axes = np.linalg.eigh((found.T @ found).astype(float))[1][:, -_COMPONENTS:].T
        codes = _encoded(found, axes := axes.astype(np.float32, "C"))
        chosen, left = _farthest(codes, min(_REMEMBERED, len(found) // _FEWEST_EACH + 1))
        each = np.split(left, np.cumsum([*map(len, patches)])[:-1])
        high = np.quantile([np.median(own) for own in each], 0.9) + 1e-9
        learned = {"axes": axes, "memory": codes[:, chosen].T.copy()}
        return replace(self, learned=learned | {"scales": np.array([energy, high], np.float32)})

    def scan(self, scene: Scene) -> list[Level]:
        found, known = self._patches(scene)
        if not (len(found) and self.learned):
            return []
        memory, (energy, high) = self.learned["memory"], self.learned["scales"]
        if memory.shape[1:] != (_COMPONENTS + 1,):
            raise ValueError("the remembered shapes are of another size")
        squares = _nearest(_encoded(_scaled(found, energy), self.learned["axes"]), memory)
        # What is unfamiliar all over is left to the global tests.
        squares /= max(np.median(squares) / high, 1)
        away = np.zeros(known.shape, np.float32)
        away[known] = _GAIN * np.sqrt(squares)
        means = np.array([ndimage.uniform_filter(away, width) for width in _WIDTHS])
        responses = np.where(known, np.maximum(means, 0), np.float32(-1))
        side, reach = 1 << self.level, (_PATCH + _WIDTHS[-1]) // 2 << self.level
        return [Level(responses, np.zeros(known.shape, np.uint8), (side, side), reach)]

    def _patches(self, scene: Scene) -> tuple[Array, Array]:
        """A row for each patch, without its mean; and where their centers are."""
        if self.level >= len(scene.pyramid) or min(scene.pyramid[self.level].shape[1:]) < _PATCH:
            return np.empty((0, _PATCH**2), np.float32), np.zeros((0, 0), bool)
        light = np.log(np.maximum(scene.pyramid[self.level][0], 0) + 16)  # exposure only adds
        windows = sliding_window_view(light, (_PATCH, _PATCH))
        found = windows.reshape(-1, _PATCH**2)
        found = found - found.mean(axis=1, keepdims=True)
        whole, known = ~np.isnan(found[:, 0]), np.zeros(light.shape, bool)
        known[_PATCH // 2 : -(_PATCH // 2), _PATCH // 2 : -(_PATCH // 2)] = whole.reshape(
            windows.shape[:2]
        )
        return found[whole], known


def _scaled(found: Array, usual: float) -> Array:
    """Strong patches to about unit length; `usual` is the energy of a median one."""
    energy = np.einsum("ij,ij->i", found, found)
    return np.asarray(found / np.sqrt(energy + _SOFTENING * usual)[:, None], np.float32)


def _encoded(found: Array, axes: Array) -> Array:
    """``(components + 1, n)``: along the main axes, and the length of what those leave out."""
    along = np.einsum("ij,kj->ik", axes, found)
    rest = np.einsum("ij,ij->i", found, found) - np.einsum("ij,ij->j", along, along)
    return np.ascontiguousarray(np.vstack([along, np.sqrt(np.maximum(rest, 0))]))


@kernel
def _approach(codes: Array, point: Array, partial: Array, least: Array) -> None:
    """Lower each of `least` to the squared distance of its column of `codes` from `point`."""
    partial[:] = 0
    for k in range(0, len(codes), 4):
        p, q, r, s = point[k], point[k + 1], point[k + 2], point[k + 3]
        for at in range(len(least)):
            a, b, c, d = (
                codes[k, at] - p,
                codes[k + 1, at] - q,
                codes[k + 2, at] - r,
                codes[k + 3, at] - s,
            )
            partial[at] += (a * a + b * b) + (c * c + d * d)
    for at in range(len(least)):
        least[at] = partial[at] if partial[at] < least[at] else least[at]


@kernel
def _nearest(codes: Array, memory: Array) -> Array:
    """For each column of `codes`, the squared distance to the nearest row of `memory`."""
    least, partial = (
        np.full(codes.shape[1], np.inf, np.float32),
        np.empty(codes.shape[1], np.float32),
    )
    for point in memory:
        _approach(codes, point, partial, least)
    return least


@kernel
def _farthest(codes: Array, count: int) -> tuple[Array, Array]:
    """Columns that cover all others, and the squared distances that are left.

    Each is the farthest from those before (Gonzalez 1985).
    """
    least, partial = (
        np.full(codes.shape[1], np.inf, np.float32),
        np.empty(codes.shape[1], np.float32),
    )
    chosen = np.zeros(count, np.int64)
    for step in range(1, count):
        _approach(codes, codes[:, chosen[step - 1]].copy(), partial, least)
        # The bits of floats that are not negative sort as they do, and as integers they vectorize.
        bits, largest = least.view(np.int32), np.int32(0)
        for at in range(len(bits)):
            largest = max(largest, bits[at])
        while bits[chosen[step]] != largest:
            chosen[step] += 1
    return chosen, least
