"""Retrieval scores from divergences: precision at class size, and average precision.

Ties are not broken. Each score is its exact mean over all the orders of the tied images, so a
descriptor that tells nothing apart scores chance, whatever the order of the images.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from texgauge.core.parallel import spans
from texgauge.core.types import Array

#: At most this many divergences are held at once.
_BLOCK = 1 << 20


@dataclass(frozen=True)
class Retrieval:
    """The scores of one experiment. Each is a mean over a class's queries, from 0 to 1."""

    #: The share of the query's class among as many results as that class has images.
    precision: Array
    average_precision: Array
    #: ``[i, j]`` is the share of class j in those results for class i, without the query itself.
    #: It is empty unless it was asked for.
    confusion: Array


def retrieve(
    divergences: Callable[[slice], Array],
    labels: Array,
    groups: Mapping[str, Array],
    *,
    confusion: bool = False,
) -> dict[str, Retrieval]:
    """Score each experiment in `groups`. All groups of one must hold equally many images.

    ``divergences(rows)`` gives those queries' divergences to every image. A query always counts
    as its own first result.
    """
    sizes = np.bincount(labels)
    side = len(sizes) if confusion else 0
    totals = {
        name: Retrieval(np.zeros(len(sizes)), np.zeros(len(sizes)), np.zeros((side, side)))
        for name in groups
    }
    for start, stop in spans(len(labels), _BLOCK // len(labels)):
        block, classes = divergences(slice(start, stop)), labels[start:stop]
        for name, group in groups.items():
            competes = group[classes, None] == group[labels]
            competes[np.arange(len(classes)), np.arange(start, stop)] = False
            rivals = np.nonzero(competes)[1].reshape(len(classes), -1)
            _add_scores(
                totals[name], block[competes].reshape(rivals.shape), labels[rivals], classes, sizes
            )
    return totals


def _add_scores(
    total: Retrieval, divergences: Array, rivals: Array, classes: Array, sizes: Array
) -> None:
    """Add the scores of queries of these `classes`, which rank images of the classes `rivals`."""
    order = np.argsort(divergences, axis=1)
    ranked, rivals = np.take_along_axis(divergences, order, 1), np.take_along_axis(rivals, order, 1)
    ahead, tied = _ties(ranked)
    depth = sizes[classes]
    # This is the chance that an image is among the first `depth` results, the query being one.
    in_top = np.clip((depth[:, None] - 1 - ahead) / tied, 0, 1)
    if total.confusion.size:
        query, rank = np.nonzero(in_top)
        shares = in_top[query, rank] / (depth * (depth - 1))[query]
        np.add.at(total.confusion, (classes[query], rivals[query, rank]), shares)

    relevant = rivals == classes[:, None]
    hits = np.pad(np.cumsum(relevant, axis=1), ((0, 0), (1, 0)))
    query, rank = np.nonzero(relevant)
    ahead, tied = ahead[query, rank], tied[query, rank]
    hits_ahead = hits[query, ahead]
    # At position u of its tie, an image has rank ahead + 1 + u, and on average
    # hits_ahead + 2 + (u − 1)·density of its class are at that rank or better.
    density = (hits[query, ahead + tied] - hits_ahead - 1) / np.maximum(tied - 1, 1)
    harmonic = np.cumsum(1 / np.arange(1, ranked.shape[1] + 2))
    reciprocal = (harmonic[ahead + tied] - harmonic[ahead]) / tied
    precision = density + (hits_ahead + 2 - density * (ahead + 2)) * reciprocal
    for sums, gains in (
        (total.precision, in_top[query, rank]),
        (total.average_precision, precision),
    ):
        np.add.at(sums, classes, (1 + np.bincount(query, gains)) / depth**2)


def _ties(ranked: Array) -> tuple[Array, Array]:
    """Return for each sorted value how many in its row are smaller, and how many are equal."""
    starts = np.ones(ranked.shape, bool)
    starts[:, 1:] = ranked[:, 1:] != ranked[:, :-1]
    run_starts = np.flatnonzero(starts)
    lengths = np.diff(run_starts, append=ranked.size)
    ahead, tied = np.repeat([run_starts % ranked.shape[1], lengths], lengths, axis=1)
    return ahead.reshape(ranked.shape), tied.reshape(ranked.shape)
