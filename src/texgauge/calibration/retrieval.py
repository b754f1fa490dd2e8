"""Retrieval scores from divergences.

Ties are not broken. Each score is its exact mean over all the orders of the tied images, so a
descriptor that tells nothing apart scores chance, whatever the order of the images.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from texgauge.core.parallel import spans
from texgauge.core.types import Array

_BLOCK = 1 << 20  # divergences held at once


@dataclass(frozen=True)
class Retrieval:
    """Means over each class's queries, from 0 to 1."""

    #: The share of the query's class among as many results as that class has images.
    precision: Array
    average_precision: Array
    #: ``[i, j]``: the share of class j in those results for class i, without the query itself.
    #: Empty unless it was asked for.
    confusion: Array


def retrieve(
    divergences: Callable[[slice], Array],
    labels: Array,
    groups: Mapping[str, Array],
    *,
    confusion: bool = False,
) -> dict[str, Retrieval]:
    """Run each experiment in `groups`, where all of its groups hold equally many images.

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
        block, own = divergences(slice(start, stop)), labels[start:stop]
        for name, group in groups.items():
            competes = group[own, None] == group[labels]
            competes[np.arange(len(own)), np.arange(start, stop)] = False
            rivals = np.nonzero(competes)[1].reshape(len(own), -1)
            _add(totals[name], block[competes].reshape(rivals.shape), labels[rivals], own, sizes)
    return totals


def _add(total: Retrieval, divergences: Array, rivals: Array, own: Array, sizes: Array) -> None:
    """Add queries of the classes `own`; `rivals` are the classes of the images they rank."""
    order = np.argsort(divergences, axis=1)
    ranked, rivals = np.take_along_axis(divergences, order, 1), np.take_along_axis(rivals, order, 1)
    ahead, tied = _ties(ranked)
    depth = sizes[own]
    # The odds that an image is among the first `depth` results, of which the query is one.
    shown = np.clip((depth[:, None] - 1 - ahead) / tied, 0, 1)
    if total.confusion.size:
        query, place = np.nonzero(shown)
        shares = shown[query, place] / (depth * (depth - 1))[query]
        np.add.at(total.confusion, (own[query], rivals[query, place]), shares)

    relevant = rivals == own[:, None]
    found = np.pad(np.cumsum(relevant, axis=1), ((0, 0), (1, 0)))
    query, place = np.nonzero(relevant)
    ahead, tied = ahead[query, place], tied[query, place]
    found_ahead = found[query, ahead]
    # At place u of its tie, an image has rank ahead + 1 + u, and on average
    # found_ahead + 2 + (u − 1)·density of its class are at that rank or better.
    density = (found[query, ahead + tied] - found_ahead - 1) / np.maximum(tied - 1, 1)
    harmonic = np.cumsum(1 / np.arange(1, ranked.shape[1] + 2))
    reciprocal = (harmonic[ahead + tied] - harmonic[ahead]) / tied
    precision = density + (found_ahead + 2 - density * (ahead + 2)) * reciprocal
    for sums, gains in (
        (total.precision, shown[query, place]),
        (total.average_precision, precision),
    ):
        np.add.at(sums, own, (1 + np.bincount(query, gains)) / depth**2)


def _ties(ranked: Array) -> tuple[Array, Array]:
    """For each of the sorted values, how many in its row are smaller, and how many equal."""
    starts = np.ones(ranked.shape, bool)
    starts[:, 1:] = ranked[:, 1:] != ranked[:, :-1]
    first = np.flatnonzero(starts)
    lengths = np.diff(first, append=ranked.size)
    ahead, tied = np.repeat([first % ranked.shape[1], lengths], lengths, axis=1)
    return ahead.reshape(ranked.shape), tied.reshape(ranked.shape)
