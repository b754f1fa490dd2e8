"""One Gaussian for the 4 × 4 patches of each pyramid level, over all their channels together.

On a real surface L, a and b move together with the shading, and neighbors with the weave. A stain
or a stray thread can be within the range of each, and still far from the Gaussian of all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from texgauge.core.pyramid import halved
from texgauge.core.types import Array
from texgauge.inspection.cells import interpolate
from texgauge.inspection.detectors import calibrated
from texgauge.inspection.detectors.base import Detector, Level, Scene, chance, patches, scattered
from texgauge.inspection.detectors.whitening_kernels import PATCH, distances, pooled

#: Each is a plane of `distances`, and the reach in patches of the squares that it is averaged over.
_CHANNELS = np.array([(0, 0), (0, 1), (0, 3), (1, 0), (1, 1), (2, 0)])
_NEIGHBORHOOD = 19  # patches across
_NOTED = 2000  # patches of a level, from each sample
_ROUNDING = 0.02  # a variance in CIELAB that 8 bits add to anything
_FLATTEST = 0.05  # no image counts as having less of the samples' variance than this share
#: Distances are relative to their median on the image, so that a change of the whole surface is
#: left to the global tests. A defect can fill a level of fewer patches, so there the median
#: counts only up to the samples' mean.
_ROOMY = 1000
#: Shading is the median color of blocks: at most this many along a side, of at least these pixels.
_BLOCKS, _BLOCK = 16, 96
_SAMPLED = 20  # pixels along a block
_GAIN = 4  # so that the log(1 + response) of the peaks is nearly a logarithm


@dataclass(frozen=True, eq=False)
class Whitening(Detector):
    """Mahalanobis distances of each patch, its mean color and its middle."""

    NAME, LEVELS, ZONES, AGREEING = "whitening", 8, calibrated.ZONES, 3
    FINDS = tuple(("unusual pattern", "stain", "speck")[plane] for plane, _ in _CHANNELS)
    # Strong edges in a good part blind it, so it only speaks when it is sure.
    DOUBT = 2.0

    #: 3, or 1 if the samples are gray.
    channels: int

    def note(self, scene: Scene) -> list[Array]:
        """Each level's second moments about the shading; NaN if it has no patch."""
        size = self.channels * PATCH**2
        moments = np.full((self.LEVELS, size, size), np.nan, np.float32)
        for into, planes in zip(moments, self._flattened(scene), strict=False):
            if len(found := patches(planes, PATCH, _NOTED)):
                away = found.reshape(len(found), size).astype(float)
                into[:] = away.T @ away / len(away)
        return [moments]

    def fit(self, notes: Sequence[list[Array]]) -> Self:
        moments = np.array([note[0] for note in notes])
        counts = np.count_nonzero(~np.isnan(moments[..., 0, 0]), axis=0)
        depth = np.count_nonzero(counts)
        mean = np.nansum(moments[:, :depth], axis=0, dtype=float) / counts[:depth, None, None]
        mean += _floor(mean)
        whole, middle = np.ones((PATCH, PATCH)) / PATCH**2, np.pad(np.ones((2, 2)), 1)
        color, spot = (np.kron(np.eye(self.channels), each.ravel()) for each in (whole, middle))
        # The best linear test for a small spot is its shape, filtered by the inverse covariance.
        probes = np.stack(np.broadcast_arrays(color, spot @ np.linalg.inv(mean)), axis=1)
        probes = _whitening(probes @ mean[:, None] @ probes.mT) @ probes
        learned = {"pattern": _whitening(mean), "probes": probes}
        return replace(self, learned={k: v.astype(np.float32, "C") for k, v in learned.items()})

    def scan(self, scene: Scene) -> list[Level]:
        levels, typical = [], np.full(3, _FLATTEST)
        matrices = zip(
            self._flattened(scene), self.learned["pattern"], self.learned["probes"], strict=False
        )
        for number, (planes, pattern, probes) in enumerate(matrices):
            if min(planes.shape[1:]) < PATCH:
                break
            squares = distances(planes, pattern, probes)
            own = _median(squares)
            most = np.inf if not number or squares[0].size >= _ROOMY else 1
            typical = np.maximum(np.minimum(np.maximum(own, own[0]), most), typical)
            cell = max(scene.cell >> (number + 1), 1)
            tops = pooled(squares, _CHANNELS, cell)
            inside = tops[0] >= 0
            gains = _GAIN / np.sqrt(typical) / chance(4 * int(inside.sum()) * cell**2)
            tops *= gains[_CHANNELS[:, 0], None, None].astype(np.float32) * _evening(tops, cell)
            side, reach = 2 * cell << number, (2 * int(_CHANNELS.max()) + PATCH // 2) << number
            levels.append(Level(tops, calibrated.zones(inside), (side, side), reach))
        return levels

    def _flattened(self, scene: Scene) -> Iterator[Array]:
        """The pyramid without the shading, which would hide a faint stain."""
        planes = scene.pyramid[0][: self.channels]
        side = max(max(scene.shape) // _BLOCKS, _BLOCK)
        rows, cols = (max(length // side, 1) for length in scene.shape)
        if rows == cols == 1:
            flat = planes - _median(planes)[:, None, None]
        else:
            flat = np.empty_like(planes)
            for blocks, into in zip(_medians(planes, rows, cols), flat, strict=True):
                interpolate(blocks, np.divide(scene.shape, blocks.shape), into)
            np.subtract(planes, flat, out=flat)
        for number in range(len(scene.pyramid)):
            yield (flat := halved(flat) if number else flat)


def _evening(tops: Array, cell: int) -> Array:
    """Factors that even out the strength of the pattern, which varies with focus and light."""
    inside = tops[2] >= 0
    if not inside.any():
        return np.ones(inside.shape, np.float32)
    strength = np.square(tops[2])
    usual = _median(strength[inside][None, None]).item() + 1e-9
    around = ndimage.uniform_filter(np.where(inside, strength, usual), _NEIGHBORHOOD // cell | 1)
    return np.asarray(np.sqrt(1.5 * usual / (np.maximum(around, 0) + usual / 2)))


def _floor(moments: Array) -> Array:
    """Added to a stack of them, so that no direction counts as free of noise."""
    variance = _ROUNDING + 1e-6 * np.trace(moments, axis1=1, axis2=2)
    return np.asarray(variance[:, None, None] * np.eye(moments.shape[1]))


def _whitening(moments: Array) -> Array:
    """Lower triangles that give values whose squares sum to 1 on average."""
    return np.asarray(
        np.tril(np.linalg.inv(np.linalg.cholesky(moments))) / np.sqrt(moments.shape[-1])
    )


def _median(planes: Array) -> Array:
    """Of each plane, from about a thousand values that are not NaN; 0 if there are none."""
    values = planes.reshape(len(planes), -1)
    values = np.sort(values[:, scattered(values.shape[1], 1000)])  # NaN sorts last
    known = np.count_nonzero(values[0] == values[0])
    return values[:, known // 2] if known else np.zeros(len(planes), np.float32)


def _medians(planes: Array, rows: int, cols: int) -> Array:
    """Of each plane in `rows` × `cols` blocks, from some hundreds of values that are not NaN.

    A block without any takes the nearest block's.
    """
    down, right = (
        scattered(length, min(length // blocks, _SAMPLED) * blocks)
        for length, blocks in zip(planes.shape[1:], (rows, cols), strict=True)
    )
    values = planes[:, down[:, None], right].reshape(
        len(planes), rows, -1, cols, len(right) // cols
    )
    values = np.sort(values.swapaxes(2, 3).reshape(len(planes), rows, cols, -1))  # NaN sorts last
    known = np.count_nonzero(values[0] == values[0], axis=-1)
    medians = np.take_along_axis(values, known[None, ..., None] // 2, axis=-1)[..., 0]
    if known.all() or not known.any():
        return np.asarray(np.nan_to_num(medians))
    nearest = ndimage.distance_transform_edt(
        known == 0, return_distances=False, return_indices=True
    )
    return np.asarray(medians[:, *nearest])
