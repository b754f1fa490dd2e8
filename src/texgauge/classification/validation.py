"""Cross-validation by subject: the accuracy, and the calibration of the answers."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from texgauge.classification.discriminant import OF_IMAGES, Discriminant, probabilities
from texgauge.core.types import Array

FOLDS = 10
#: A small study is dealt into folds again until it has about this many verdicts, at most 3 times.
_VERDICTS = 200
#: This share of the held-out examples is called unknown. The whole model knows more, and calls
#: fewer.
_UNKNOWN_SHARE = 0.048
#: At most this many signatures are kept, to which a new one is compared.
MAX_EXEMPLARS = 3000


class HeldOut(NamedTuple):
    """What models that never saw its subject made of each example, in each dealing of folds."""

    labels: Array
    #: ``(dealings, examples, classes)``
    squares: Array
    strangeness: Array

    @property
    def confusion(self) -> Array:
        """For each true class, the share of its examples that was given each class."""
        counts = np.zeros((self.squares.shape[2],) * 2)
        np.add.at(counts, (self.labels, self.squares.argmin(axis=2)), 1)
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))

    @property
    def accuracy(self) -> float:
        return float(self.confusion.diagonal().mean())

    @property
    def temperature(self) -> float:
        """The temperature that makes the probabilities fit best (Guo and others 2017).

        As in Platt's method, a little doubt is added, so that a few right answers give no
        certainty.
        """
        from scipy.optimize import minimize_scalar

        count, classes = self.squares.shape[1:]
        doubt = 0.25 / (count + 2)
        weights = 1 / np.bincount(self.labels)[self.labels]

        def loss(log_temperature: float) -> float:
            chances = probabilities(self.squares, np.exp(log_temperature))
            right = np.take_along_axis(chances, self.labels[None, :, None], 2)[..., 0]
            floor = doubt / classes  # A mislabeled example must not decide the fit.
            costs = (1 - doubt) * np.log(right + floor) + doubt * np.log(1 - right + 1e-300)
            return float(-costs.mean(axis=0) @ weights)

        return float(np.exp(minimize_scalar(loss, bounds=(-5, 5), method="bounded").x))

    @property
    def limit(self) -> float:
        """The strangeness above which an image is unknown. Few examples understate it."""
        count = len(self.labels)
        share = (1 - _UNKNOWN_SHARE) * (count + 0.5) / count
        return float(np.quantile(self.strangeness, min(share, 1)) * max(1, 20 / count))


def fit(signatures: Array, labels: Array) -> tuple[Discriminant, Array]:
    """Fit to ``(examples, views, features)``, and return the signatures to compare new ones to."""
    rows = signatures.reshape(-1, signatures.shape[2])
    exemplars = rows if len(rows) <= MAX_EXEMPLARS else signatures[:, 0]
    kept = np.linspace(0, len(exemplars) - 1, min(len(exemplars), MAX_EXEMPLARS)).astype(int)
    return Discriminant.fit(rows, labels.repeat(signatures.shape[1]), OF_IMAGES), exemplars[kept]


def fewest_subjects(labels: Array, subjects: Array) -> int:
    """Return the number of subjects of the class that has the fewest."""
    return int(np.bincount(np.unique([labels, subjects], axis=1)[0]).min())


def cross_validate(
    signatures: Array, labels: Array, subjects: Array, per_class: int | None = None
) -> HeldOut:
    """Judge each example without its subject, by a model of up to `per_class` of each class."""
    dealings = int(np.clip(_VERDICTS // len(labels), 1, 3))
    squares = np.full((dealings, len(labels), labels.max() + 1), np.inf)
    strangeness, rng = np.zeros(squares.shape[:2]), np.random.default_rng(0)
    for dealing in range(dealings):
        for used, held in _folds(labels, subjects, dealing):
            if per_class:
                used = np.concatenate(
                    [
                        _of_some(used[labels[used] == c], subjects, per_class, rng)
                        for c in np.unique(labels)
                    ]
                )
            if len(present := np.unique(labels[used])) < 2:
                squares[dealing, held] = 0
                continue
            model, exemplars = fit(signatures[used], labels[used])
            own = signatures[held, 0]
            squares[dealing, held[:, None], present] = model.squares(model.project(own))
            strangeness[dealing, held] = model.strangeness(own, model.directions(exemplars))
    return HeldOut(labels, squares, strangeness)


def _of_some(examples: Array, subjects: Array, count: int, rng: np.random.Generator) -> Array:
    chosen = rng.permutation(np.unique(subjects[examples]))[:count]
    return np.asarray(examples[np.isin(subjects[examples], chosen)])


def _folds(labels: Array, subjects: Array, seed: int) -> Iterator[tuple[Array, Array]]:
    from sklearn.model_selection import StratifiedGroupKFold

    count = min(FOLDS, fewest_subjects(labels, subjects))
    # Its own shuffling would spoil the balance of the classes, so the subjects are renumbered.
    dealt = np.random.default_rng(seed).permutation(subjects.max() + 1)[subjects]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        folds = list(StratifiedGroupKFold(count).split(labels, labels, dealt))
    return ((used, held) for used, held in folds if len(held))
