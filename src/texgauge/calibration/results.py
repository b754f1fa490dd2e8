"""The outcome of a calibration: scores, their intervals, and where the descriptor fails."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import scipy.special

from texgauge import glossary
from texgauge.calibration.retrieval import Retrieval
from texgauge.calibration.samples import RESAMPLING, Collection
from texgauge.core.types import Array, Row
from texgauge.core.validation import one_of

Interval = tuple[float, float]
#: For each repeat, each experiment's results.
Repeats = Sequence[Mapping[str, Retrieval]]

_RESAMPLES = 2000


@dataclass(frozen=True)
class Score:
    """One experiment of a `Calibration`. All numbers are from 0 to 1.

    Attributes
    ----------
    precision : float
        The share of the query's class among as many results as it has images: MP@5 on the built-in
        scales.
    interval : tuple of float
        At 95 %, from resampling whole classes.
    chance : float
        The precision of a descriptor that sees nothing.
    baseline : float
        That of `SixNumbers` on the same images.
    map : float
        The mean average precision.
    map_interval : tuple of float
        Its interval.
    map_chance : float
        Its chance.
    map_baseline : float
        Its baseline.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> scale = tg.Scale([(50, 5, 10), (55, 5, 10)], [np.diag([16, 4, 4])], [0.3, 0.7], size=32)
    >>> score = tg.calibrate("rc2o", scale).score("mean")
    >>> score.precision > score.chance
    True
    """

    precision: float
    interval: Interval
    chance: float
    baseline: float
    map: float
    map_interval: Interval
    map_chance: float
    map_baseline: float


@dataclass(frozen=True)
class Difference:
    """One precision less another.

    Attributes
    ----------
    value : float
        From −1 to 1.
    interval : tuple of float
        Paired, at 95 %.
    significant : bool
        Whether the interval leaves out 0.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.Difference(0.04, (-0.01, 0.09)).significant
    False
    """

    value: float
    interval: Interval

    @property
    def significant(self) -> bool:
        """Whether the interval leaves out 0."""
        return self.interval[0] > 0 or self.interval[1] < 0


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What one descriptor can tell apart on one scale or folder, from `calibrate`.

    Attributes
    ----------
    descriptor : str
        Its name.
    scale : str
        The name of the scale or folder.
    experiments : tuple of str
        Those of ``"mean"``, ``"covariance"`` and ``"hurst"`` that vary, then ``"all"``.
    classes : list of str
        Their names, in the order of `confusion`.

    Methods
    -------
    score(experiment="all")
        Precision, beside chance and the baseline.
    precision(experiment="all")
        The precision alone.
    difference(other, experiment="all")
        This precision less another's.
    by_class(experiment="all")
        Precision by class.
    by_hurst(experiment="all")
        Precision by Hurst value.
    by_distance(experiment="all")
        Precision of C2O by distance.
    by_angle(experiment="all")
        Precision of C2O by angle.
    confusion(experiment="all")
        Which classes are found for which.
    confused(experiment="all", count=10)
        The commonest mistakes.
    robustness(experiment="all")
        The cost of noise, blur, JPEG, exposure and rotation.
    rows()
        A table of the scores.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> scale = tg.Scale([(50, 5, 10), (55, 5, 10)], [np.diag([16, 4, 4])], [0.3, 0.7], size=32)
    >>> result = tg.calibrate("multiscale", scale)
    >>> result.experiments, list(result.by_hurst())
    (('mean', 'hurst', 'all'), [0.3, 0.7])
    """

    descriptor: str
    #: The images of the first repeat.
    collection: Collection
    seed: int
    results: Repeats
    baseline: Repeats
    chance: Repeats
    #: The results of C2O at one ``("distance", pixels)`` or ``("angle", degrees)``.
    offsets: Mapping[tuple[str, float], Repeats] = field(default_factory=dict)
    #: The results of the first repeat with degraded queries, by the degradation's name.
    degraded: Mapping[str, Repeats] = field(default_factory=dict)

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {self.precision(name):.1%}" for name in self.experiments)
        return f"<Calibration of {self.descriptor} on {self.scale}: {scores}>"

    @property
    def scale(self) -> str:
        """The name of the scale or folder."""
        return self.collection.name

    @property
    def experiments(self) -> tuple[str, ...]:
        """Those of ``mean``, ``covariance`` and ``hurst`` that vary, then ``all``."""
        return tuple(self.collection.groups)

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of `confusion`."""
        return self.collection.classes

    @glossary.documented(glossary.CALIBRATING)
    def precision(self, experiment: str = "all") -> float:
        """Return the precision of `score`, without the work of an interval.

        Returns
        -------
        float
            From 0 to 1.
        """
        return self._mean(self._table(self.results, experiment))

    @glossary.documented(glossary.CALIBRATING)
    def score(self, experiment: str = "all") -> Score:
        """Return precision and mean average precision, beside chance and the baseline.

        Returns
        -------
        Score
            With intervals.
        """
        figures: list[tuple[float, Interval, float, float]] = []
        for kind in ("precision", "average_precision"):
            scores = self._table(self.results, experiment, kind)
            chance = self._mean(self._table(self.chance, experiment, kind))
            baseline = self._mean(self._table(self.baseline, experiment, kind))
            figures.append((self._mean(scores), self._interval(scores), chance, baseline))
        return Score(*figures[0], *figures[1])

    @glossary.documented(glossary.CALIBRATING)
    def difference(self, other: Calibration, experiment: str = "all") -> Difference:
        """Return this precision less that of another descriptor.

        With repeats, the interval is Student's over the draws of the scale. With one draw it
        resamples classes, and cannot tell how much a new draw would move the difference.

        Parameters
        ----------
        other : Calibration
            Made with the same scale, ``rng`` and ``repeats``.

        Returns
        -------
        Difference
            With a paired interval.

        Raises
        ------
        ValueError
            If the two saw different images.
        """
        same_images = self.collection.samples == other.collection.samples
        if not same_images or len(self.results) != len(other.results):
            raise ValueError(
                f"{self.descriptor} and {other.descriptor} saw different images; calibrate both "
                "with the same scale, rng and repeats"
            )
        gaps = self._table(self.results, experiment) - self._table(other.results, experiment)
        value = self._mean(gaps)
        if len(gaps) == 1:
            return Difference(value, self._interval(gaps))
        error = np.std([self._mean(gap[None]) for gap in gaps], ddof=1) / np.sqrt(len(gaps))
        margin = float(scipy.special.stdtrit(len(gaps) - 1, 0.975) * error)
        return Difference(value, (value - margin, value + margin))

    @glossary.documented(glossary.CALIBRATING)
    def by_class(self, experiment: str = "all") -> dict[str, float]:
        """Return the precision of each class's queries.

        Returns
        -------
        dict
            From 0 to 1, by the class's name.
        """
        means = self._table(self.results, experiment).mean(axis=0)
        return dict(zip(self.classes, means.round(12).tolist(), strict=True))

    @glossary.documented(glossary.CALIBRATING)
    def by_hurst(self, experiment: str = "all") -> dict[float, float]:
        """Return the precision of the queries at each Hurst value.

        Returns
        -------
        dict
            From 0 to 1, by H.

        Raises
        ------
        ValueError
            For a folder, which has no Hurst values.
        """
        hurst = self.collection.hurst
        if hurst is None:
            raise ValueError(f"{self.scale} has no Hurst values; use by_class")
        table = self._table(self.results, experiment)
        return {float(h): round(float(table[:, hurst == h].mean()), 12) for h in np.unique(hurst)}

    @glossary.documented(glossary.CALIBRATING)
    def by_distance(self, experiment: str = "all") -> dict[float, float]:
        """Return the precision of C2O or RC2O at each single distance, over all of its angles.

        Returns
        -------
        dict
            From 0 to 1, by pixels.

        Raises
        ------
        ValueError
            Unless it was calibrated with ``by_offset``.
        """
        return self._by_offset("distance", experiment)

    @glossary.documented(glossary.CALIBRATING)
    def by_angle(self, experiment: str = "all") -> dict[float, float]:
        """Return the precision of C2O or RC2O at each single angle, over all of its distances.

        Returns
        -------
        dict
            From 0 to 1, by degrees.

        Raises
        ------
        ValueError
            Unless it was calibrated with ``by_offset``.
        """
        return self._by_offset("angle", experiment)

    @glossary.documented(glossary.CALIBRATING)
    def confusion(self, experiment: str = "all") -> Array:
        """Return which classes are found for which.

        Returns
        -------
        numpy.ndarray
            ``[i, j]`` is the share of class j in the first results of class i, without the query.
        """
        return np.asarray(self._table(self.results, experiment, "confusion").mean(axis=0))

    @glossary.documented(glossary.CALIBRATING)
    def confused(self, experiment: str = "all", count: int = 10) -> list[tuple[str, str, float]]:
        """Return the commonest mistakes.

        Parameters
        ----------
        count : int
            The most to list.

        Returns
        -------
        list of tuple
            The query's class, the class found, and its share.
        """
        shares = self.confusion(experiment).round(12)
        np.fill_diagonal(shares, 0)
        worst = np.unravel_index(
            np.argsort(-shares, axis=None, kind="stable")[:count], shares.shape
        )
        pairs = [(i, j) for i, j in zip(*worst, strict=True) if shares[i, j] > 0]
        return [(self.classes[i], self.classes[j], float(shares[i, j])) for i, j in pairs]

    @glossary.documented(glossary.CALIBRATING)
    def robustness(self, experiment: str = "all") -> dict[str, Difference]:
        """Return the change in precision when each query is degraded and the other images are not.

        Returns
        -------
        dict of Difference
            By degradation, on the first repeat.

        Raises
        ------
        ValueError
            Unless it was calibrated with ``robustness``.
        """
        if not self.degraded:
            raise ValueError("robustness was not measured; calibrate with robustness=True")
        clean = self._table(self.results[:1], experiment)
        costs = {}
        for degradation, results in self.degraded.items():
            gaps = self._table(results, experiment) - clean
            costs[degradation] = Difference(self._mean(gaps), self._interval(gaps))
        return costs

    def rows(self) -> list[Row]:
        """Return a table of the scores.

        Returns
        -------
        list of dict
            A row for each experiment, as in ``scores.csv``.
        """
        rows: list[Row] = []
        for experiment in self.experiments:
            score = self.score(experiment)
            rows.append(
                {
                    "descriptor": self.descriptor,
                    "scale": self.scale,
                    "experiment": experiment,
                    "precision": score.precision,
                    "precision_low": score.interval[0],
                    "precision_high": score.interval[1],
                    "chance": score.chance,
                    "baseline": score.baseline,
                    "map": score.map,
                    "map_low": score.map_interval[0],
                    "map_high": score.map_interval[1],
                    "map_chance": score.map_chance,
                    "map_baseline": score.map_baseline,
                }
            )
        return rows

    def _by_offset(self, kind: str, experiment: str) -> dict[float, float]:
        if not self.offsets:
            raise ValueError(
                f"{self.descriptor} has no results by {kind}; calibrate C2O or RC2O with "
                "by_offset=True"
            )
        return {
            value: self._mean(self._table(results, experiment))
            for (offset_kind, value), results in self.offsets.items()
            if offset_kind == kind
        }

    def _table(self, results: Repeats, experiment: str, kind: str = "precision") -> Array:
        """Return one kind of score as an array ``(repeats, classes, ...)``."""
        one_of(experiment, "experiment", self.experiments)
        return np.array([getattr(repeat[experiment], kind) for repeat in results])

    def _mean(self, table: Array) -> float:
        """Return the mean over all queries, rounded so that it can equal chance or 1 exactly."""
        sizes = np.bincount(self.collection.labels)
        return round(float(np.average(table.mean(axis=0), weights=sizes)), 12)

    def _interval(self, table: Array) -> Interval:
        """Return the 95 % interval of the mean, from a bootstrap over whole classes."""
        sizes, means = np.bincount(self.collection.labels), table.mean(axis=0)
        picks = _bootstrap_picks(self.seed, len(sizes))
        draws = np.average(means[picks], axis=1, weights=sizes[picks])
        low, high = np.quantile(draws, [0.025, 0.975]).round(12).tolist()
        return low, high


@lru_cache(maxsize=1)
def _bootstrap_picks(seed: int, classes: int) -> Array:
    """Return the classes of each resample. All intervals of a calibration use the same ones."""
    generator = np.random.default_rng((seed, RESAMPLING, 0, 0))
    return generator.integers(classes, size=(_RESAMPLES, classes))
