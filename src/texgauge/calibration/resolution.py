"""Resolution: the smallest change in color, contrast and roughness that a descriptor detects.

A change δ is detected when ``D(A, A′) < D(A, B)`` in 95 % of triplets of independent textures,
where A and A′ share their parameters and B differs by δ. A tie is not a detection.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.calibration.job import Describer
from texgauge.calibration.results import Interval
from texgauge.calibration.samples import LADDER, RESAMPLING, Fractal, as_seed, frozen
from texgauge.calibration.scales import PLAIN_COVARIANCE, PLAIN_MEAN
from texgauge.core import progress
from texgauge.core.types import Array, Row, Seed, Shape
from texgauge.core.validation import as_int, as_real, as_shape, one_of
from texgauge.descriptors.registry import Metric
from texgauge.synthesis.color import SPREADS, as_covariance, as_mean

DETECTED = 0.95
_RESAMPLES = 200
_SIZE, _HURST, _DRAWS = 256, 0.5, 36


@dataclasses.dataclass(frozen=True)
class Threshold:
    """The detection of one kind of change, in a `Resolution`.

    Attributes
    ----------
    value : float
        From this change up, all are detected. Infinite if even the largest of `changes` is not, and
        the smallest of them if all are.
    interval : tuple of float
        At 95 %, from resampling the textures.
    changes : tuple of float
        The changes that were tried.
    shares : tuple of float
        For each, the share of triplets in which it was detected.

    Examples
    --------
    >>> import texgauge as tg
    >>> found = tg.resolution("six-numbers", size=16, draws=6)
    >>> found.thresholds["color"].changes[:3]
    (0.02, 0.04, 0.08)
    """

    value: float
    interval: Interval
    changes: tuple[float, ...]
    shares: tuple[float, ...]


@dataclasses.dataclass(frozen=True)
class Resolution:
    """The smallest changes that a descriptor detects, from `resolution`.

    Attributes
    ----------
    descriptor : str
        Its name.
    spread : str
        As given.
    color : float
        ΔE (CIE 1976), along L, a or b.
    contrast : float
        The relative rise in all three deviations: 0.1 is × 1.1.
    hurst : float
        ΔH.
    thresholds : mapping of Threshold
        The same three by name, with their intervals and curves.

    Examples
    --------
    >>> import texgauge as tg
    >>> found = tg.resolution("six-numbers", size=16, draws=6)
    >>> list(found.thresholds)
    ['color', 'contrast', 'hurst']
    """

    descriptor: str
    spread: str
    thresholds: Mapping[str, Threshold] = dataclasses.field(repr=False)
    color: float
    contrast: float
    hurst: float

    def rows(self) -> list[Row]:
        """One table row per kind of change."""
        return [
            {
                "descriptor": self.descriptor,
                "spread": self.spread,
                "change": change,
                "resolution": found.value,
                "low": found.interval[0],
                "high": found.interval[1],
                "smallest_tried": found.changes[0],
                "largest_tried": found.changes[-1],
            }
            for change, found in self.thresholds.items()
        ]


@glossary.documented(glossary.IN_COLOR, glossary.FRACTAL, glossary.CALIBRATING)
def resolution(
    descriptor: Any,
    *,
    spread: str = "ensemble",
    size: Shape = _SIZE,
    hurst: float = _HURST,
    mean: ArrayLike = PLAIN_MEAN,
    covariance: ArrayLike = PLAIN_COVARIANCE,
    draws: int = _DRAWS,
    rng: Seed = 0,
    input: str = "float",
    metric: Metric | None = None,
    standardize: bool = False,
    executor: Executor | None = None,
) -> Resolution:
    """The smallest changes of color, contrast and roughness that a descriptor detects.

    A change is detected if ``D(A, A′) < D(A, B)`` in 95 % of triplets, where A and A′ are two draws
    of one exact `color_fbm` and B differs by it. Each is tried on a ladder of doubling sizes, and
    the threshold is interpolated.

    Parameters
    ----------
    mean : array_like
        The mean color as L, a and b; by default (50, 5, 10).
    covariance : array_like
        3 × 3, of L, a and b; by default with the deviations (6, 3, 3).
    draws : int
        Textures for each change, 6 to 120. All their triplets are used.

    Returns
    -------
    Resolution
        The three thresholds.

    Raises
    ------
    ValueError
        If a setting is wrong, or a descriptor raises or returns what cannot be ranked; it names the
        image.

    Examples
    --------
    >>> import texgauge as tg
    >>> found = tg.resolution("six-numbers", size=16, draws=6)
    >>> found.color < 5
    True
    """
    describer = Describer(
        [descriptor], metric=metric, standardize=standardize, input=input, executor=executor
    )
    texture: dict[str, Any] = {"size": size, "hurst": hurst, "mean": mean, "covariance": covariance}
    return resolution_all(describer, spreads=[spread], draws=draws, rng=rng, **texture)[0]


def resolution_all(
    describer: Describer,
    *,
    spreads: Sequence[str] = SPREADS,
    size: Shape = _SIZE,
    hurst: float = _HURST,
    mean: ArrayLike = PLAIN_MEAN,
    covariance: ArrayLike = PLAIN_COVARIANCE,
    draws: int = _DRAWS,
    rng: Seed = 0,
) -> list[Resolution]:
    """The `resolution` of each descriptor under each spread; each image is made once."""
    spreads = [one_of(spread, "spread", SPREADS) for spread in spreads]
    seed, draws = as_seed(rng), as_int(draws, "draws", 6, 120)
    base = Fractal(
        "resolution",
        as_shape(size, "size"),
        as_real(hurst, "hurst", 0, 1, strict=True),
        frozen(as_mean(mean)),
        frozen(as_covariance(covariance)),
        "exact",
        "ensemble",
        (),
    )
    ladders = _ladders(base.hurst)
    steps = [("color", 0.0), *((kind, d) for kind, ladder in ladders.items() for d in ladder)]
    samples = [
        _changed(dataclasses.replace(base, spread=spread, rng=(seed, LADDER, 0, draw)), draw, *step)
        for draw in range(draws)
        for step in steps
        for spread in spreads
    ]
    stacks = describer.signatures(samples, batch=len(steps) * len(spreads))
    places = np.arange(len(samples)).reshape(draws, len(steps), len(spreads)).T
    generator = np.random.default_rng((seed, RESAMPLING, 0, 0))
    resampled = generator.multinomial(draws, np.full(draws, 1 / draws), _RESAMPLES)
    weights = np.vstack([np.ones(draws), resampled])

    def measure(name: str, spread: str, rungs: Array) -> Resolution:
        stack, origins = stacks[name][0], [samples[i] for i in rungs[0]]
        same, *different = (
            describer.divergences(
                name, stack[rungs[0]], stack[rung], origins, [samples[i] for i in rung]
            )
            for rung in rungs
        )
        shares = iter(_detected(same, each, weights) for each in different)
        found = {
            kind: _threshold(ladder, np.array([next(shares) for _ in ladder]))
            for kind, ladder in ladders.items()
        }
        return Resolution(name, spread, found, **{kind: t.value for kind, t in found.items()})

    with progress.listening(None):
        return [
            measure(name, *each) for name in stacks for each in zip(spreads, places, strict=True)
        ]


def _ladders(hurst: float) -> dict[str, Array]:
    """The changes to try. H moves toward the farther end of its range, and stops short of it."""
    doubling = 2.0 ** np.arange(11)
    room = 0.9 * max(hurst, 1 - hurst)
    return {
        "color": 0.02 * doubling,
        "contrast": 0.002 * doubling,
        "hurst": np.append(0.001 * doubling[:9], room),
    }


def _changed(base: Fractal, draw: int, kind: str, change: float) -> Fractal:
    base = dataclasses.replace(base, label=f"{base.label}/{kind}+{change:g}/{draw + 1}")
    if kind == "hurst":
        return dataclasses.replace(base, hurst=base.hurst + math.copysign(change, 0.5 - base.hurst))
    if kind == "contrast":
        covariance = np.array(base.covariance) * (1 + change) ** 2
        return dataclasses.replace(base, covariance=frozen(covariance))
    # Along L, a and b in turn, toward middle gray, which keeps the color inside the gamut.
    axis, mean = draw % 3, np.array(base.mean)
    mean[axis] += math.copysign(change, (50, 0, 0)[axis] - mean[axis])
    return dataclasses.replace(base, mean=frozen(mean))


def _detected(same: Array, different: Array, weights: Array) -> Array:
    """The share of triplets of distinct draws that detect the change, for each row of weights."""
    a, twin, b = np.ogrid[: len(same), : len(same), : len(same)]
    distinct = (a != twin) & (a != b) & (twin != b)
    wins = distinct & (same[:, :, None] < different[:, None, :])
    won, total = (
        np.einsum("ijr,ri,rj->r", cube @ weights.T, weights, weights) for cube in (wins, distinct)
    )
    return np.asarray(won / np.maximum(total, 1))


def _threshold(changes: Array, shares: Array) -> Threshold:
    """`shares` has a row per change; its first column is the measurement, the rest resamples."""
    value, *resampled = (_crossing(changes, column) for column in shares.T)
    low, high = np.quantile(resampled, [0.025, 0.975], method="nearest").tolist()
    return Threshold(value, (low, high), tuple(changes.tolist()), tuple(shares[:, 0].tolist()))


def _crossing(changes: Array, shares: Array) -> float:
    """Where the share last rises through 95 %; its probit is close to linear in the change."""
    missed = np.flatnonzero(shares < DETECTED)
    if not len(missed):
        return float(changes[0])
    if missed[-1] == len(changes) - 1:
        return math.inf
    around = slice(missed[-1], missed[-1] + 2)
    probits = scipy.special.ndtri(np.clip(shares[around], 1e-4, 1 - 1e-4))
    return float(np.interp(scipy.special.ndtri(DETECTED), probits, changes[around]))
