"""Find the colors that a product comes in, so that the colors between them are not normal.

The global tests: color, contrast and roughness, from the multiscale descriptor's statistics.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from texgauge.core.color import ColorImage
from texgauge.core.types import Array
from texgauge.descriptors.features import hurst_from
from texgauge.descriptors.pyramid import LEVELS, statistics_without_patterns
from texgauge.inspection.detectors.base import scattered

_MOST, _FEWEST_SAMPLES = 8, 3
#: Two variants are at least this many of their own deviations apart, and this ΔE. Halving an even
#: spread of colors gives 3.5 deviations.
_DEVIATIONS, _DELTA_E = 8.0, 2.0
_MIN_VARIANT_STD = 0.05  # ΔE
_CLUSTERED = 256  # samples


def variant_colors(colors: Array) -> Array:
    """The centers of the clearly separate groups among ``(n, 3)`` CIELAB; most often just one."""
    from scipy.cluster.hierarchy import fcluster, linkage

    colors = colors[np.lexsort(colors.T)][scattered(len(colors), _CLUSTERED)]
    if len(colors) < 2 * _FEWEST_SAMPLES or np.linalg.norm(np.ptp(colors, axis=0)) < _DELTA_E:
        return np.array([colors.mean(axis=0)])
    labels = fcluster(
        linkage(colors, "ward"), min(_MOST, len(colors) // _FEWEST_SAMPLES), "maxclust"
    )
    groups = [colors[labels == label] for label in np.unique(labels)]
    while len(groups) > 1:
        first, second, apart = _closest(groups)
        if apart >= 1:
            break
        groups[first] = np.vstack([groups[first], groups.pop(second)])
    large = [group for group in groups if len(group) >= _FEWEST_SAMPLES] or [colors]
    return np.array([group.mean(axis=0) for group in large])


def _closest(groups: list[Array]) -> tuple[int, int, float]:
    """The pair that is least apart, and by what share of the distance that variants need."""
    centers = np.array([group.mean(axis=0) for group in groups])
    away = np.vstack([group - center for group, center in zip(groups, centers, strict=True)])
    covariance = away.T @ away / (len(away) - len(groups)) + _MIN_VARIANT_STD**2 * np.eye(3)
    first, second = np.triu_indices(len(groups), 1)
    steps = centers[first] - centers[second]
    deviations = np.sqrt((steps * np.linalg.solve(covariance, steps.T).T).sum(axis=1))
    apart = np.minimum(deviations / _DEVIATIONS, np.linalg.norm(steps, axis=1) / _DELTA_E)
    pair = apart.argmin()
    return int(first[pair]), int(second[pair]), float(apart[pair])


TESTS = ("color", "contrast", "roughness")

# Where each group is among an image's features. All but the color are logarithms of variances:
# of the pixels; of the finest second differences in L, a and b; of those in L, by level, along the
# axes and the diagonals; and the ratios between crossing directions. Roughness is read from L only:
# rounding and JPEG leave much more noise in a and b, which a change of contrast would expose.
_COLOR, _VARIANCES, _ENERGIES = slice(0, 3), slice(3, 7), slice(7, 7 + 2 * LEVELS)
_CROSSING = slice(_ENERGIES.stop, _ENERGIES.stop + 2)
FEATURES = _CROSSING.stop

_FLAT = 1e-3  # a squared ΔE that 8 bits cannot hold
#: No test is trusted to repeat better than this: in ΔE, and as a share of a variance.
_STEADIEST = {"color": 0.05, "contrast": 0.005, "roughness": 0.005}
#: What a unit of H adds to the energies, which grow as the lag to the power 2H.
_PER_HURST = 2 * np.log(2) * np.add.outer(np.arange(LEVELS), [0, 0.5]).ravel()


def _views() -> dict[str, Array]:
    """For each test, the matrix from the features to what it looks at."""
    each = np.eye(FEATURES)
    axes, diagonals = each[_ENERGIES][::2], each[_ENERGIES][1::2]
    # Only ratios, so that a change of contrast leaves the roughness alone.
    ratios = [diagonals[:1] - axes[:1], np.diff(axes + diagonals, axis=0) / 2, each[_CROSSING]]
    return dict(zip(TESTS, (each[_COLOR], each[_VARIANCES], np.vstack(ratios)), strict=True))


_VIEWS = _views()


def sums(tile: ColorImage) -> Array:
    """The descriptor's statistics of a region, in a form that adds up over several regions.

    The first row holds the count, the sums and the summed squares of the pixels. Each level's row
    holds its count of squares, and their sums by channel and by direction.
    """
    found = statistics_without_patterns(tile)
    variances = found.moments.diagonal(axis1=2, axis2=3).reshape(LEVELS, 6)
    means = np.zeros((1 + LEVELS, 11))
    means[:, 0] = 1
    means[0, 1:5] = *found.mean, found.covariance.trace() + found.mean @ found.mean
    means[1:, 1:] = np.hstack([variances, found.directions])
    return np.asarray(means * np.append(found.pixels, found.squares)[:, None])


def describe(tiles: Sequence[Array]) -> Array | None:
    """The `FEATURES` numbers from the `sums` of a surface; None if it holds no 3 × 3 square."""
    total = np.sum(tiles, axis=0)
    if not (depth := np.count_nonzero(total[1:, 0])):
        return None
    filled = total[np.minimum(np.arange(1 + LEVELS), depth)]  # the coarsest stands in for the rest
    means = filled[:, 1:] / filled[:, :1]
    color, moments = means[0, :3], means[1:, :6].reshape(LEVELS, 2, 3)
    variances = [means[0, 3] - color @ color, *moments[0].mean(axis=0), *moments[..., 0].ravel()]
    directions = np.log(means[1, 6:] + _FLAT)
    logs = np.log(np.maximum(variances, 0) + _FLAT)
    return np.concatenate([color, logs, directions[:2] - directions[2:]])


def deviation(features: Array) -> float:
    """The root mean square ΔE of the pixels from their mean."""
    return float(np.exp(features[_VARIANCES][0] / 2))


def is_colored(features: Array) -> bool:
    """Whether any in a stack of features is of an image that is not gray."""
    return bool(np.abs(features[:, _COLOR][:, 1:]).max() > 0)


def delta_e2000(first: Array, second: Array) -> float:
    """CIEDE2000 between two CIELAB colors."""
    from skimage.color import deltaE_ciede2000

    return float(deltaE_ciede2000(first, second))


def changed(features: Array, test: str, size: float, axes: Array) -> Array:
    """What a stack of features becomes, as ``(ways, n, FEATURES)``, under one kind of change.

    The color moves by a ΔE of `size` along each of `axes`; the contrast changes by the factor
    ``1 + size``; or H changes by `size` at the same fine contrast. Each goes both ways.
    """
    if test == "contrast":
        scaled = slice(_VARIANCES.start, _ENERGIES.stop)
        variances = np.maximum(np.exp(features[:, scaled]) - _FLAT, 0)  # gray stays gray
        ways = np.array([features, features])
        ways[..., scaled] = np.log([variances * (1 + size) ** k + _FLAT for k in (2, -2)])
        return ways
    steps = np.zeros((len(axes) if test == "color" else 1, FEATURES))
    if test == "color":
        steps[:, _COLOR] = size * axes
    else:
        steps[:, _ENERGIES] = size * (_PER_HURST - _PER_HURST[:2].mean())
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
    #: The samples' mean color in CIELAB, and all the features less theirs.
    usual_lab: tuple[float, ...]
    away: tuple[float, ...]

    @property
    def delta_e00(self) -> float:
        """Between the mean colors, by CIEDE2000."""
        return delta_e2000(np.array(self.usual_lab), np.add(self.usual_lab, self.delta_lab))


@dataclass(frozen=True)
class OverallModel:
    """The mean features of each color variant, the covariance about them, and of how many."""

    means: Array
    covariance: Array
    samples: int

    @classmethod
    def fit(cls, features: Array) -> Self:
        variant = _nearest(features, variant_colors(features[:, _COLOR]))
        found, variant = np.unique(variant, return_inverse=True)
        means = np.array([features[variant == k].mean(axis=0) for k in range(len(found))])
        centered = features - means[variant]
        products = np.einsum("ni,nj->ij", centered, centered)
        return cls(means, products / max(len(features) - len(means), 1), len(features))

    def mean(self, features: Array) -> Array:
        """That of the variant whose color is nearest, for one image's features or a stack."""
        return np.asarray(self.means[_nearest(features, self.means[:, _COLOR])])

    def drift_view(self) -> tuple[Array, Array]:
        """The matrix from features to what may drift, and the covariance of that among good parts.

        That is L, a and b; and the logarithms of the finest detail and of a factor on all contrast.
        """
        each, whitening = np.eye(FEATURES), self._whitenings["contrast"]
        scaled = 2.0 * (self.means[0] > np.log(2 * _FLAT))  # gray stays gray
        direction = whitening @ scaled
        factor = direction @ whitening / max(direction @ direction, 1e-9)
        view = np.vstack([each[_COLOR], each[_ENERGIES][:2].mean(axis=0) / 2, factor])
        floor = np.square([*[_STEADIEST["color"]] * 3, *[_STEADIEST["contrast"] / 2] * 2])
        return view, view @ self.covariance @ view.T + np.diag(floor)

    def color_axes(self) -> Array:
        """Unit rows: L, a and b, and the directions in which the samples vary most and least."""
        return np.vstack([np.eye(3), np.linalg.eigh(self.covariance[_COLOR, _COLOR])[1].T])

    def distances(self, features: Array) -> Array:
        """Mahalanobis distances of a stack of features, with a last axis for the `TESTS`."""
        away = features - self.mean(features)
        whitened = (np.einsum("...i,ji", away, self._whitenings[test]) for test in TESTS)
        return np.stack([np.linalg.norm(values, axis=-1) for values in whitened], axis=-1)

    def change(self, features: Array) -> Change:
        away = features - (mean := self.mean(features))
        hurst = [hurst_from(f[_ENERGIES].reshape(LEVELS, 2)) for f in (features, mean)]
        return Change(
            float(np.linalg.norm(away[_COLOR])),
            tuple(away[_COLOR].tolist()),
            float(np.exp(away[_ENERGIES][:2].mean() / 2)),
            hurst[0] - hurst[1],
            tuple(mean[_COLOR].tolist()),
            tuple(away.tolist()),
        )

    def slope_errors(self, features: Array) -> float:
        """By how many standard errors H differs: the best test for that one change."""
        whitening = self._whitenings["roughness"]
        direction = whitening[:, _ENERGIES] @ _PER_HURST
        return float(
            direction @ whitening @ (features - self.mean(features)) / np.linalg.norm(direction)
        )

    def sharpness(self, features: Array) -> float | None:
        """The factor on the finest detail, if coarse detail is as before; a lens does that.

        A rougher or smoother surface changes every octave, in a straight line. Blur, sharpening
        and sensor noise change the finest octaves most and bend it.
        """
        levels = np.zeros((LEVELS, FEATURES))
        levels[:, _ENERGIES] = np.repeat(np.eye(LEVELS), 2, axis=1) / 2
        away = levels @ (features - self.mean(features))
        bend = np.array([1, -1, -1, 1]) @ levels
        bent = abs(bend @ (features - self.mean(features))) > 2 * np.sqrt(
            bend @ self.covariance @ bend
        )
        coarse_kept = abs(away[-1]) < abs(away[0]) / 4
        return float(np.exp(away[0] / 2)) if bent and coarse_kept else None

    @cached_property
    def _whitenings(self) -> dict[str, Array]:
        return {test: self._whitening(test) for test in TESTS}

    def _whitening(self, test: str) -> Array:
        view = _VIEWS[test]
        covariance = view @ self.covariance @ view.T
        # Few samples overstate correlations, so these shrink toward 0.
        shrink = len(view) / (len(view) + self.samples)
        diagonal = np.diag(shrink * covariance.diagonal() + _STEADIEST[test] ** 2)
        return np.linalg.solve(np.linalg.cholesky((1 - shrink) * covariance + diagonal), view)


def _nearest(features: Array, colors: Array) -> Array:
    return np.asarray(np.square(features[..., None, _COLOR] - colors).sum(axis=-1).argmin(axis=-1))
