"""Resolution: the smallest change in color, contrast and roughness that a descriptor detects.

A change δ is detected when ``D(A, A′) < D(A, B)`` in 95 % of triplets of independent textures,
where A and A′ share their parameters and B differs by δ. A tie is not a detection.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.calibration.job import Describer
from texgauge.calibration.results import Interval
from texgauge.calibration.samples import LADDER, RESAMPLING, Fractal, as_seed, as_tuples
from texgauge.calibration.scales import PLAIN_COVARIANCE, PLAIN_MEAN
from texgauge.core import progress
from texgauge.core.types import Array, Row, Seed, Shape
from texgauge.core.validation import as_int, as_real, as_shape, one_of
from texgauge.descriptors.registry import Metric
from texgauge.synthesis.color import SPREADS, as_covariance, as_mean

#: A change is detected if this share of triplets shows it.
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
    >>> result = tg.resolution("six-numbers", size=16, draws=6)
    >>> result.thresholds["color"].changes[:3]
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
    >>> result = tg.resolution("six-numbers", size=16, draws=6)
    >>> list(result.thresholds)
    ['color', 'contrast', 'hurst']
    """

    descriptor: str
    spread: str
    thresholds: Mapping[str, Threshold] = dataclasses.field(repr=False)
    color: float
    contrast: float
    hurst: float

    def rows(self) -> list[Row]:
        """Return one table row per kind of change."""
        return [
            {
                "descriptor": self.descriptor,
                "spread": self.spread,
                "change": change,
                "resolution": threshold.value,
                "low": threshold.interval[0],
                "high": threshold.interval[1],
                "smallest_tried": threshold.changes[0],
                "largest_tried": threshold.changes[-1],
            }
            for change, threshold in self.thresholds.items()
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
    """Find the smallest changes of color, contrast and roughness that a descriptor detects.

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
    >>> result = tg.resolution("six-numbers", size=16, draws=6)
    >>> result.color < 5
    True
    """
    describer = Describer(
        [descriptor], metric=metric, standardize=standardize, input=input, executor=executor
    )
    (result,) = resolution_all(
        describer,
        spreads=[spread],
        size=size,
        hurst=hurst,
        mean=mean,
        covariance=covariance,
        draws=draws,
        rng=rng,
    )
    return result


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
    """Return the `resolution` of each descriptor under each spread, making each image once."""
    spreads = [one_of(spread, "spread", SPREADS) for spread in spreads]
    seed, draws = as_seed(rng), as_int(draws, "draws", 6, 120)
    base = Fractal(
        label="resolution",
        shape=as_shape(size, "size"),
        hurst=as_real(hurst, "hurst", 0, 1, strict=True),
        mean=as_tuples(as_mean(mean)),
        covariance=as_tuples(as_covariance(covariance)),
        method="exact",
        spread="ensemble",
        rng=(),
    )
    ladders = _ladders(base.hurst)
    # The first step changes nothing: it gives the textures A and A′.
    steps = [("color", 0.0)]
    steps += [(kind, change) for kind, ladder in ladders.items() for change in ladder]
    samples = [
        _changed(dataclasses.replace(base, spread=spread, rng=(seed, LADDER, 0, draw)), draw, *step)
        for draw in range(draws)
        for step in steps
        for spread in spreads
    ]
    stacks = describer.signatures(samples, batch=len(steps) * len(spreads))
    # These are the samples' indices by spread, step and draw.
    indices = np.arange(len(samples)).reshape(draws, len(steps), len(spreads)).T
    # A row of weights counts how often each draw is used: first all once, then as bootstrapped.
    generator = np.random.default_rng((seed, RESAMPLING, 0, 0))
    bootstrap = generator.multinomial(draws, np.full(draws, 1 / draws), _RESAMPLES)
    weights = np.vstack([np.ones(draws), bootstrap])

    def resolve(name: str, spread: str, by_step: Array) -> Resolution:
        stack, unchanged = stacks[name][0], by_step[0]
        queries = [samples[i] for i in unchanged]
        same, *different = (
            describer.divergences(
                name, stack[unchanged], stack[step], queries, [samples[i] for i in step]
            )
            for step in by_step
        )
        shares = _detected_shares(same, different, weights)
        thresholds = {
            kind: _threshold(ladder, np.array([next(shares) for _ in ladder]))
            for kind, ladder in ladders.items()
        }
        values = {kind: threshold.value for kind, threshold in thresholds.items()}
        return Resolution(name, spread, thresholds, **values)

    with progress.listening(None):
        return [
            resolve(name, spread, by_step)
            for name in stacks
            for spread, by_step in zip(spreads, indices, strict=True)
        ]


def _ladders(hurst: float) -> dict[str, Array]:
    """Return the changes to try. H moves toward the farther end of its range, and stops short."""
    doubling = 2.0 ** np.arange(11)
    room = 0.9 * max(hurst, 1 - hurst)
    return {
        "color": 0.02 * doubling,
        "contrast": 0.002 * doubling,
        "hurst": np.append(0.001 * doubling[:9], room),
    }


def _changed(base: Fractal, draw: int, kind: str, change: float) -> Fractal:
    """Return the texture with one parameter changed."""
    base = dataclasses.replace(base, label=f"{base.label}/{kind}+{change:g}/{draw + 1}")
    if kind == "hurst":
        return dataclasses.replace(base, hurst=base.hurst + math.copysign(change, 0.5 - base.hurst))
    if kind == "contrast":
        covariance = np.array(base.covariance) * (1 + change) ** 2
        return dataclasses.replace(base, covariance=as_tuples(covariance))
    # The draws move along L, a and b in turn. Moving toward middle gray stays inside the gamut.
    axis, mean = draw % 3, np.array(base.mean)
    mean[axis] += math.copysign(change, (50, 0, 0)[axis] - mean[axis])
    return dataclasses.replace(base, mean=as_tuples(mean))


def _detected_shares(same: Array, changed: Iterable[Array], weights: Array) -> Iterator[Array]:
    """Yield for each change the share of triplets that detect it, under each row of weights.

    `same` holds the divergences D(A, A′), and each matrix in `changed` holds D(A, B). Only
    triplets of three distinct draws count.
    """

    def weighted_count(triplets: Array) -> Array:
        by_pair = triplets.reshape(-1, len(same)).astype(float) @ weights.T
        by_pair = by_pair.reshape(len(same), len(same), -1)
        return np.asarray(np.einsum("ijr,ri,rj->r", by_pair, weights, weights))

    a, twin, b = np.ogrid[: len(same), : len(same), : len(same)]
    distinct = (a != twin) & (a != b) & (twin != b)
    total = np.maximum(weighted_count(distinct), 1)
    for different in changed:
        yield weighted_count(distinct & (same[:, :, None] < different[:, None, :])) / total


def _threshold(changes: Array, shares: Array) -> Threshold:
    """Find the threshold. `shares` has a row per change, and resamples after its first column."""
    value, *resampled = (_crossing(changes, column) for column in shares.T)
    low, high = np.quantile(resampled, [0.025, 0.975], method="nearest").tolist()
    return Threshold(value, (low, high), tuple(changes.tolist()), tuple(shares[:, 0].tolist()))


def _crossing(changes: Array, shares: Array) -> float:
    """Return where the share last rises through 95 %. Its probit is nearly linear in the change."""
    missed = np.flatnonzero(shares < DETECTED)
    if not len(missed):
        return float(changes[0])
    if missed[-1] == len(changes) - 1:
        return math.inf
    around = slice(missed[-1], missed[-1] + 2)
    probits = scipy.special.ndtri(np.clip(shares[around], 1e-4, 1 - 1e-4))
    return float(np.interp(scipy.special.ndtri(DETECTED), probits, changes[around]))
