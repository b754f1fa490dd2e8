"""Mahalanobis distances of 4 × 4 color patches from one Gaussian for each pyramid level.

On a real surface L, a and b move together with the shading, and neighbors with the weave. A stain
or a stray thread can be within the range of each, and still be far from the Gaussian of all.

Shading is taken out first. Distances are then relative to their median on the image, so that a
change of the whole surface is left to the global tests.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from texgauge.core.pyramid import downsample
from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.detectors.base import (
    ZONES,
    Detector,
    ResponseMap,
    expected_maximum,
    zone_map,
)
from texgauge.inspection.detectors.kernels import PATCH, max_pooled_roots, patch_distances
from texgauge.inspection.scene import Scene, subsample, upsample_bilinear

_CHANNELS = np.array(params.WHITENING_CHANNELS)
#: Responses are multiplied by this, so that the log(1 + response) of a peak is nearly a logarithm.
_GAIN = 4


@dataclass(frozen=True, eq=False)
class Whitening(Detector):
    """The distances are those of each whole patch, of its mean color, and of its middle."""

    NAME = "whitening"
    LABELS = tuple(("unusual pattern", "stain", "speck")[plane] for plane, _ in _CHANNELS)
    LEVELS = 8
    ZONES = ZONES
    TOP_K = params.WHITENING_TOP_K
    Z_FLOOR = params.WHITENING_Z_FLOOR

    #: The number of color channels: 3, or 1 if the samples are gray.
    channels: int

    def summarize(self, scene: Scene) -> list[Array]:
        """Return the second moments of each level's patches; NaN for a level without any."""
        size = self.channels * PATCH**2
        moments = np.full((self.LEVELS, size, size), np.nan, np.float32)
        for out, planes in zip(moments, self._without_shading(scene), strict=False):
            if len(patches := _sample_patches(planes)):
                vectors = patches.reshape(len(patches), size).astype(float)
                out[:] = vectors.T @ vectors / len(vectors)
        return [moments]

    def fit(self, summaries: Sequence[list[Array]]) -> Self:
        moments = np.array([summary[0] for summary in summaries])
        counts = np.count_nonzero(~np.isnan(moments[..., 0, 0]), axis=0)
        depth = np.count_nonzero(counts)
        covariance = np.nansum(moments[:, :depth], 0, dtype=float) / counts[:depth, None, None]
        covariance += _noise_floor(covariance)
        whole, middle = np.ones((PATCH, PATCH)) / PATCH**2, np.pad(np.ones((2, 2)), 1)
        color, spot = (np.kron(np.eye(self.channels), shape.ravel()) for shape in (whole, middle))
        # The best linear test for a small spot is the matched filter: its shape, multiplied by the
        # inverse covariance.
        probes = np.stack(np.broadcast_arrays(color, spot @ np.linalg.inv(covariance)), axis=1)
        probes = _whitening(probes @ covariance[:, None] @ probes.mT) @ probes
        learned = {"pattern": _whitening(covariance), "probes": probes}
        return replace(self, learned={k: v.astype(np.float32, "C") for k, v in learned.items()})

    def scan(self, scene: Scene) -> list[ResponseMap]:
        levels = []
        variances = np.full(3, params.WHITENING_MIN_VARIANCE_SHARE)
        patterns, all_probes = self.learned["pattern"], self.learned["probes"]
        per_level = zip(self._without_shading(scene), patterns, all_probes, strict=False)
        for number, (planes, pattern, probes) in enumerate(per_level):
            if min(planes.shape[1:]) < PATCH:
                break
            squares = patch_distances(planes, pattern, probes)
            medians = _medians(squares)
            trusted = number == 0 or squares[0].size >= params.WHITENING_MIN_PATCHES_FOR_MEDIAN
            medians = np.minimum(np.maximum(medians, medians[0]), np.inf if trusted else 1)
            variances = np.maximum(medians, variances)
            cell = max(scene.cell >> (number + 1), 1)
            maxima = max_pooled_roots(squares, _CHANNELS, cell)
            inside = maxima[0] >= 0
            gains = _GAIN / np.sqrt(variances) / expected_maximum(4 * int(inside.sum()) * cell**2)
            gains = gains[_CHANNELS[:, 0], None, None].astype(np.float32)
            maxima *= gains * _local_gain(maxima[2], cell)
            side = (2 * cell) << number
            radius = (2 * int(_CHANNELS.max()) + PATCH // 2) << number
            levels.append(ResponseMap(maxima, zone_map(inside), (side, side), radius))
        return levels

    def _without_shading(self, scene: Scene) -> Iterator[Array]:
        """Yield the levels of the pyramid without the shading, which would hide a faint stain."""
        planes = scene.pyramid[0][: self.channels]
        side = max(max(scene.shape) // params.SHADING_MAX_BLOCKS, params.SHADING_MIN_BLOCK_SIDE)
        rows, cols = (max(length // side, 1) for length in scene.shape)
        if rows == cols == 1:
            flat = planes - _medians(planes)[:, None, None]
        else:
            flat = np.empty_like(planes)
            for blocks, out in zip(_block_medians(planes, rows, cols), flat, strict=True):
                upsample_bilinear(blocks, np.divide(scene.shape, blocks.shape), out)
            np.subtract(planes, flat, out=flat)
        yield flat
        for _ in scene.pyramid[1:]:
            flat = downsample(flat)
            yield flat


def _sample_patches(planes: Array) -> Array:
    """Return ``(n, channels, PATCH, PATCH)`` patches from all over the planes, none with a NaN."""
    if min(planes.shape[1:]) < PATCH:
        return np.empty((0, len(planes), PATCH, PATCH), planes.dtype)
    windows = sliding_window_view(planes, (PATCH, PATCH), (1, 2)).transpose(1, 2, 0, 3, 4)
    rows, cols = windows.shape[:2]
    patches = windows[np.divmod(subsample(rows * cols, params.WHITENING_PATCHES), cols)]
    return np.asarray(patches[~np.isnan(patches[:, 0]).any(axis=(1, 2))])


def _local_gain(pattern: Array, cell: int) -> Array:
    """Return factors that even out the pattern's strength, which varies with focus and light."""
    inside = pattern >= 0
    if not inside.any():
        return np.ones(inside.shape, np.float32)
    energy = np.square(pattern)
    median = _medians(energy[inside][None, None]).item() + 1e-9
    width = params.WHITENING_NEIGHBORHOOD // cell | 1
    nearby = ndimage.uniform_filter(np.where(inside, energy, median), width)
    return np.asarray(np.sqrt(1.5 * median / (np.maximum(nearby, 0) + median / 2)))


def _noise_floor(covariances: Array) -> Array:
    """Return what is added to a stack of covariances, so that every direction has some noise."""
    variance = params.WHITENING_ROUNDING_VARIANCE + 1e-6 * np.trace(covariances, axis1=1, axis2=2)
    return np.asarray(variance[:, None, None] * np.eye(covariances.shape[1]))


def _whitening(covariances: Array) -> Array:
    """Return lower triangular matrices that give vectors of a mean squared length of 1."""
    inverse_roots = np.tril(np.linalg.inv(np.linalg.cholesky(covariances)))
    return np.asarray(inverse_roots / np.sqrt(covariances.shape[-1]))


def _medians(planes: Array) -> Array:
    """Return each plane's median over up to 1,000 values that are not NaN; 0 if there are none."""
    values = planes.reshape(len(planes), -1)
    values = np.sort(values[:, subsample(values.shape[1], 1000)])  # NaN sorts last
    count = np.count_nonzero(~np.isnan(values[0]))
    return values[:, count // 2] if count else np.zeros(len(planes), np.float32)


def _block_medians(planes: Array, rows: int, cols: int) -> Array:
    """Return each plane's median in `rows` × `cols` blocks, over some hundreds of values each.

    NaN is left out, and a block that has nothing else takes the median of the nearest block.
    """
    ys, xs = (
        subsample(length, min(length // blocks, params.SHADING_SAMPLED) * blocks)
        for length, blocks in zip(planes.shape[1:], (rows, cols), strict=True)
    )
    values = planes[:, ys[:, None], xs].reshape(len(planes), rows, -1, cols, len(xs) // cols)
    values = np.sort(values.swapaxes(2, 3).reshape(len(planes), rows, cols, -1))  # NaN sorts last
    counts = np.count_nonzero(~np.isnan(values[0]), axis=-1)
    medians = np.take_along_axis(values, counts[None, ..., None] // 2, axis=-1)[..., 0]
    if counts.all() or not counts.any():
        return np.asarray(np.nan_to_num(medians))
    nearest = ndimage.distance_transform_edt(
        counts == 0, return_distances=False, return_indices=True
    )
    return np.asarray(medians[:, *nearest])
