"""The global tests of color, contrast and roughness, on the multiscale descriptor's statistics.

An image is reduced to `FEATURES` numbers. Each test is the Mahalanobis distance of some of them
from one Gaussian of the good samples. If a product comes in several colors, each variant has its
own mean, so that the colors between them are not normal.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from texgauge.core import parallel
from texgauge.core.color import ColorImage, Crop
from texgauge.core.types import Array, Box
from texgauge.descriptors.features import hurst_from
from texgauge.descriptors.pyramid import LEVELS, statistics_without_patterns
from texgauge.inspection import parameters as params
from texgauge.inspection.scene import subsample

GlobalTest = Literal["color", "contrast", "roughness"]
GLOBAL_TESTS: tuple[GlobalTest, ...] = get_args(GlobalTest)

#: The first features are the mean CIELAB. All the others are logarithms.
_COLOR = slice(0, 3)
#: The variance of the pixels, and those of the finest second differences in L, a and b.
_VARIANCES = slice(3, 7)
#: The variances of the second differences on each level, along the axes and along the diagonals.
#: They are of L only: rounding and JPEG leave much more noise in a and b, which a change of
#: contrast would expose.
_ENERGIES = slice(7, 7 + 2 * LEVELS)
#: The ratios between the variances in crossing directions.
_ANISOTROPY = slice(_ENERGIES.stop, _ENERGIES.stop + 2)
FEATURES = _ANISOTROPY.stop

#: This is added to every variance. It is a squared ΔE that 8 bits cannot hold.
_MIN_VARIANCE = 1e-3
#: A unit of H adds this to the energies, since those of fractional Brownian motion grow as the lag
#: to the power 2H.
_ENERGY_PER_HURST = 2 * np.log(2) * np.add.outer(np.arange(LEVELS), [0, 0.5]).ravel()
#: The descriptor takes a tile of up to this side in one piece.
_TILE_SIDE = 512
#: Color variants are sought among at most this many samples.
_MAX_CLUSTERED = 256


class Converted(NamedTuple):
    """A surface in CIELAB, with the statistics that were taken during the conversion."""

    #: ``(3, rows, cols)`` float32, NaN outside the region.
    planes: Array
    #: The sums of each tile, for `describe`. Squares that straddle two tiles are in neither.
    sums: list[Array]


def convert(image: ColorImage) -> Converted:
    """Work through a surface in tiles, so that one conversion to CIELAB serves all the tests."""
    planes = np.empty((3, *image.pixels.shape[:2]), np.float32)

    def convert_tile(box: Box) -> Array:
        return _tile_sums(_convert_tile(image, box, planes))

    return Converted(planes, parallel.map_blocks(convert_tile, _tile_boxes(image)))


def lab_planes(image: ColorImage) -> Array:
    """Return the planes of `convert` without its statistics."""
    planes = np.empty((3, *image.pixels.shape[:2]), np.float32)

    def convert_tile(box: Box) -> None:
        _convert_tile(image, box, planes)

    parallel.map_blocks(convert_tile, _tile_boxes(image))
    return planes


def _convert_tile(image: ColorImage, box: Box, planes: Array) -> ColorImage:
    """Fill one box of `planes`, and return the tile, which keeps its conversion."""
    tile, out = Crop(image, box), planes[:, *box]
    out[...] = tile.planes("lab")
    if tile.inside is not None:
        np.copyto(out, np.nan, where=~tile.inside)
    return tile


def sums_within(image: ColorImage, sums: list[Array], kept: Array) -> list[Array]:
    """Return the sums for a part of an image's region. Only tiles that change are read again."""
    result = []
    for box, whole in zip(_tile_boxes(image), sums, strict=True):
        tile, rest = Crop(image, box), kept[box]
        tile.inside = np.array(rest) if tile.inside is None else rest & tile.inside
        result.append(whole if rest.all() else _tile_sums(tile))
    return result


def _tile_boxes(image: ColorImage) -> list[Box]:
    rows, cols = (
        [slice(*span) for span in parallel.spans(length, _TILE_SIDE)]
        for length in image.pixels.shape[:2]
    )
    return list(product(rows, cols))


def _tile_sums(tile: ColorImage) -> Array:
    """Return the descriptor's statistics of a region, in a form that adds up over regions.

    The first row holds the count, the sums and the summed squares of the pixels. Each level's row
    holds its count of squares, and their sums by channel and by direction.
    """
    stats = statistics_without_patterns(tile)
    variances = stats.moments.diagonal(axis1=2, axis2=3).reshape(LEVELS, 6)
    means = np.zeros((1 + LEVELS, 11))
    means[:, 0] = 1
    means[0, 1:5] = *stats.mean, stats.covariance.trace() + stats.mean @ stats.mean
    means[1:, 1:] = np.hstack([variances, stats.directions])
    return np.asarray(means * np.append(stats.pixels, stats.squares)[:, None])


def describe(sums: Sequence[Array]) -> Array | None:
    """Return the features of a surface from its tiles' sums; None if it holds no 3 × 3 square."""
    total = np.sum(sums, axis=0)
    depth = np.count_nonzero(total[1:, 0])
    if not depth:
        return None
    # The coarsest level that the surface has stands in for those that it is too small for.
    filled = total[np.minimum(np.arange(1 + LEVELS), depth)]
    means = filled[:, 1:] / filled[:, :1]
    color, moments = means[0, :3], means[1:, :6].reshape(LEVELS, 2, 3)
    variances = [means[0, 3] - color @ color, *moments[0].mean(axis=0), *moments[..., 0].ravel()]
    directions = np.log(means[1, 6:] + _MIN_VARIANCE)
    logs = np.log(np.maximum(variances, 0) + _MIN_VARIANCE)
    return np.concatenate([color, logs, directions[:2] - directions[2:]])


def pixel_std(features: Array) -> float:
    """Return the root mean square ΔE of an image's pixels from their mean."""
    return float(np.exp(features[_VARIANCES][0] / 2))


def is_colored(features: Array) -> bool:
    """Return whether any image in a stack of features is not gray."""
    return bool(np.abs(features[:, _COLOR][:, 1:]).max() > 0)


def delta_e2000(lab1: Array, lab2: Array) -> float:
    """Return the CIEDE2000 difference between two CIELAB colors."""
    from skimage.color import deltaE_ciede2000

    return float(deltaE_ciede2000(lab1, lab2))


def simulate_change(features: Array, test: GlobalTest, size: float, axes: Array) -> Array:
    """Return a stack of features after one kind of change, as ``(directions, n, FEATURES)``.

    The color moves by a ΔE of `size` along each of `axes`; the contrast changes by the factor
    ``1 + size``; or H changes by `size` at the same fine contrast. Each goes both ways.
    """
    if test == "contrast":
        scaled = slice(_VARIANCES.start, _ENERGIES.stop)
        variances = np.maximum(np.exp(features[:, scaled]) - _MIN_VARIANCE, 0)  # gray stays gray
        both = np.array([features, features])
        both[..., scaled] = np.log([variances * (1 + size) ** k + _MIN_VARIANCE for k in (2, -2)])
        return both
    steps = np.zeros((len(axes) if test == "color" else 1, FEATURES))
    if test == "color":
        steps[:, _COLOR] = size * axes
    else:
        steps[:, _ENERGIES] = size * (_ENERGY_PER_HURST - _ENERGY_PER_HURST[:2].mean())
    return features + np.vstack([steps, -steps])[:, None]


class Change(NamedTuple):
    """How a whole surface differs from the mean of the good samples, in a `Verdict`.

    Attributes
    ----------
    delta_e : float
        Between the mean colors, by CIE 1976.
    delta_e00 : float
        The same by CIEDE2000.
    delta_lab : tuple of float
        Its parts along L, a and b.
    detail_ratio : float
        The root mean square of the finest detail in L, over that of the samples.
    delta_h : float
        Of the Hurst value; above 0 is smoother.

    Examples
    --------
    >>> import texgauge as tg
    >>> good = [0.5 + tg.fbm(48, 0.5, rng=seed) / 100 for seed in range(19)]
    >>> reference = tg.learn(good)
    >>> round(reference.check(good[0] + 0.02).change.delta_e)
    2
    """

    delta_e: float
    delta_lab: tuple[float, ...]
    detail_ratio: float
    delta_h: float
    #: The samples' mean color in CIELAB.
    usual_lab: tuple[float, ...]
    #: The image's features less the samples' mean features.
    away: tuple[float, ...]

    @property
    def delta_e00(self) -> float:
        """The difference between the mean colors, by CIEDE2000."""
        return delta_e2000(np.array(self.usual_lab), np.add(self.usual_lab, self.delta_lab))


@dataclass(frozen=True)
class OverallModel:
    """The Gaussian of the good samples' features."""

    #: A row for each color variant.
    means: Array
    #: The covariance about those means, and the number of samples that it is from.
    covariance: Array
    samples: int

    @classmethod
    def fit(cls, features: Array, variants: Array) -> Self:
        """Fit to the samples' features, given their `color_variants`."""
        used, variant = np.unique(variants, return_inverse=True)
        means = np.array([features[variant == k].mean(axis=0) for k in range(len(used))])
        centered = features - means[variant]
        products = np.einsum("ni,nj->ij", centered, centered)
        return cls(means, products / max(len(features) - len(means), 1), len(features))

    def mean(self, features: Array) -> Array:
        """Return the mean of the variant with the nearest color, for one image or a stack."""
        return np.asarray(self.means[_nearest_color(features, self.means[:, _COLOR])])

    def distances(self, features: Array, center: Array | None = None) -> Array:
        """Return the Mahalanobis distances, with a last axis for the `GLOBAL_TESTS`.

        They are from the nearest mean, unless another `center` is given.
        """
        centered = features - (self.mean(features) if center is None else center)
        whitened = (np.einsum("...i,ji", centered, self._whitenings[t]) for t in GLOBAL_TESTS)
        return np.stack([np.linalg.norm(values, axis=-1) for values in whitened], axis=-1)

    def change(self, features: Array) -> Change:
        mean = self.mean(features)
        centered = features - mean
        hurst, mean_hurst = (hurst_from(f[_ENERGIES].reshape(LEVELS, 2)) for f in (features, mean))
        return Change(
            delta_e=float(np.linalg.norm(centered[_COLOR])),
            delta_lab=tuple(centered[_COLOR].tolist()),
            detail_ratio=float(np.exp(centered[_ENERGIES][:2].mean() / 2)),
            delta_h=hurst - mean_hurst,
            usual_lab=tuple(mean[_COLOR].tolist()),
            away=tuple(centered.tolist()),
        )

    def hurst_z(self, features: Array) -> float:
        """Return by how many standard errors H differs. This is the best test for that change."""
        whitening = self._whitenings["roughness"]
        direction = whitening[:, _ENERGIES] @ _ENERGY_PER_HURST
        centered = features - self.mean(features)
        return float(direction @ whitening @ centered / np.linalg.norm(direction))

    def sharpness(self, features: Array) -> float | None:
        """Return the factor on the finest detail if only that changed, as by a lens; else None.

        A rougher or smoother surface changes the log energy of every octave, along a straight
        line. Blur, sharpening and sensor noise change the finest octaves most, and bend the line.
        """
        to_octaves = np.zeros((LEVELS, FEATURES))
        to_octaves[:, _ENERGIES] = np.repeat(np.eye(LEVELS), 2, axis=1) / 2
        to_bend = np.array([1, -1, -1, 1]) @ to_octaves
        centered = features - self.mean(features)
        octaves = to_octaves @ centered
        bent = abs(to_bend @ centered) > 2 * np.sqrt(to_bend @ self.covariance @ to_bend)
        coarse_kept = abs(octaves[-1]) < abs(octaves[0]) / 4
        return float(np.exp(octaves[0] / 2)) if bent and coarse_kept else None

    def color_axes(self) -> Array:
        """Return unit rows: L, a and b, and the principal axes of the samples' colors."""
        return np.vstack([np.eye(3), np.linalg.eigh(self.covariance[_COLOR, _COLOR])[1].T])

    def drift_projection(self) -> tuple[Array, Array]:
        """Return the matrix from features to what may drift, and the covariance of that.

        What may drift is L, a and b, the logarithm of the finest detail, and the logarithm of a
        factor on all contrast.
        """
        identity, whitening = np.eye(FEATURES), self._whitenings["contrast"]
        scaled = 2.0 * (self.means[0] > np.log(2 * _MIN_VARIANCE))  # gray stays gray
        direction = whitening @ scaled
        contrast = direction @ whitening / max(direction @ direction, 1e-9)
        detail = identity[_ENERGIES][:2].mean(axis=0) / 2
        projection = np.vstack([identity[_COLOR], detail, contrast])
        min_std = [params.MIN_GLOBAL_STD["color"]] * 3 + [params.MIN_GLOBAL_STD["contrast"] / 2] * 2
        covariance = projection @ self.covariance @ projection.T
        return projection, covariance + np.diag(np.square(min_std))

    @cached_property
    def _whitenings(self) -> dict[GlobalTest, Array]:
        """For each test, the matrix from centered features to independent unit variables."""
        whitenings = {}
        for test, projection in _projections().items():
            covariance = projection @ self.covariance @ projection.T
            # Few samples overstate correlations, so these are shrunk toward 0.
            shrink = len(projection) / (len(projection) + self.samples)
            diagonal = np.diag(shrink * covariance.diagonal() + params.MIN_GLOBAL_STD[test] ** 2)
            root = np.linalg.cholesky((1 - shrink) * covariance + diagonal)
            whitenings[test] = np.linalg.solve(root, projection)
        return whitenings


def _projections() -> dict[GlobalTest, Array]:
    """Return for each test the matrix from the features to the numbers that it looks at."""
    identity = np.eye(FEATURES)
    axes, diagonals = identity[_ENERGIES][::2], identity[_ENERGIES][1::2]
    # Roughness takes only ratios, so that a change of contrast leaves it alone.
    octave_ratios = np.diff(axes + diagonals, axis=0) / 2
    ratios = np.vstack([diagonals[:1] - axes[:1], octave_ratios, identity[_ANISOTROPY]])
    return {"color": identity[_COLOR], "contrast": identity[_VARIANCES], "roughness": ratios}


def _nearest_color(features: Array, colors: Array) -> Array:
    return np.asarray(np.square(features[..., None, _COLOR] - colors).sum(axis=-1).argmin(axis=-1))


def color_variants(features: Array) -> Array:
    """Return the number of each sample's color variant, from 0."""
    nearest = _nearest_color(features, variant_colors(features[:, _COLOR]))
    return np.asarray(np.unique(nearest, return_inverse=True)[1])


def variant_colors(colors: Array) -> Array:
    """Return the centers of the clearly separate groups among ``(n, 3)`` CIELAB; most often one.

    Ward's clustering proposes groups, and the closest are merged until all are far enough apart.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    min_size = params.MIN_VARIANT_SAMPLES
    colors = colors[np.lexsort(colors.T)][subsample(len(colors), _MAX_CLUSTERED)]
    span = np.linalg.norm(np.ptp(colors, axis=0))
    if len(colors) < 2 * min_size or span < params.VARIANT_MIN_DELTA_E:
        return np.array([colors.mean(axis=0)])
    max_groups = min(params.MAX_VARIANTS, len(colors) // min_size)
    labels = fcluster(linkage(colors, "ward"), max_groups, "maxclust")
    groups = [colors[labels == label] for label in np.unique(labels)]
    while len(groups) > 1:
        i, j, separation = _closest_pair(groups)
        if separation >= 1:
            break
        groups[i] = np.vstack([groups[i], groups.pop(j)])
    large = [group for group in groups if len(group) >= min_size] or [colors]
    return np.array([group.mean(axis=0) for group in large])


def _closest_pair(groups: list[Array]) -> tuple[int, int, float]:
    """Return the two closest groups, and their distance as a share of that which variants need."""
    centers = np.array([group.mean(axis=0) for group in groups])
    centered = np.vstack([group - center for group, center in zip(groups, centers, strict=True)])
    covariance = centered.T @ centered / (len(centered) - len(groups))
    covariance += params.MIN_VARIANT_STD**2 * np.eye(3)
    i, j = np.triu_indices(len(groups), 1)
    steps = centers[i] - centers[j]
    mahalanobis = np.sqrt((steps * np.linalg.solve(covariance, steps.T).T).sum(axis=1))
    separations = np.minimum(
        mahalanobis / params.VARIANT_MIN_STDS_APART,
        np.linalg.norm(steps, axis=1) / params.VARIANT_MIN_DELTA_E,
    )
    pair = separations.argmin()
    return int(i[pair]), int(j[pair]), float(separations[pair])
