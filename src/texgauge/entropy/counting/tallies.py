"""The counts that lie between an image and its entropy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from texgauge.core.types import Array
from texgauge.entropy import kernels


class Tally(NamedTuple):
    """Counts that add up across images of one range. Estimates are scaled to all pairs."""

    counts: Array
    #: The bound on the error, or `None` if the counts are exact.
    error: float | None = None
    #: What each count is of, where that is not its position.
    keys: Array | None = None


def shannon(counts: Array) -> float:
    """The entropy of a histogram, in nats."""
    return kernels.histograms.shannon(np.ascontiguousarray(counts, np.float64))


def merged(keys: Sequence[Array], counts: Sequence[Array]) -> tuple[Array, Array]:
    """One sparse histogram from several."""
    if len(keys) == 1:
        return keys[0], counts[0]
    distinct, which = np.unique(np.concatenate(keys), return_inverse=True)
    return distinct, np.bincount(which, np.concatenate(counts))


def pooled(tallies: Sequence[Tally]) -> Tally:
    """The tally of several images together."""
    if len(tallies) == 1:
        return tallies[0]
    error = max((tally.error for tally in tallies if tally.error is not None), default=None)
    counts = [tally.counts for tally in tallies]
    if keys := [tally.keys for tally in tallies if tally.keys is not None]:
        return Tally(merged(keys, counts)[1], error)
    return Tally(np.sum(np.broadcast_arrays(*counts), axis=0), error)
