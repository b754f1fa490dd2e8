"""The threshold that rejects a chosen share of good parts, from scores of held-out samples.

Among n exchangeable parts and a new one, the new one is equally likely to have any rank (Vovk,
Gammerman and Shafer 2005). So it exceeds the k-th highest of the n with probability k / (n + 1),
and for one set of samples that probability has the distribution Beta(k, n + 1 − k).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from texgauge.core.types import Array

CONFIDENCE = 0.9
_ROUNDING = 1e-9


class Cutoff(NamedTuple):
    threshold: float
    #: The false-reject rate to expect, and the interval that holds the true one with `CONFIDENCE`.
    rate: float
    interval: tuple[float, float]


class HeldOut(NamedTuple):
    """The samples as `cutoff` takes them; a reference keeps them to move its threshold."""

    scores: Array
    parts: Array
    refused: Array


def parts_needed(false_reject: float) -> int:
    """The fewest parts for which the highest score is a threshold with at most this rate."""
    return math.ceil(1 / false_reject - 1 - _ROUNDING)


def lowest_rate(parts: int) -> float:
    """The least rate that this many parts allow, rounded up."""
    return math.ceil(1000 / (parts + 1)) / 1000


def cutoff(scores: Array, parts: Array, refused: Array, false_reject: float) -> Cutoff:
    """`parts` numbers the samples' parts from 0; each part counts once, shared by its images.

    Samples that are `refused` whatever their score use up some of the rate.
    """
    counts = np.bincount(parts)
    weights = 1 / counts[parts]
    order = np.argsort(-scores, kind="stable")
    spent = np.where(refused, 0, weights)[order]
    # The rank of each score as a threshold: the new part, and all that would be rejected.
    ranks = 1 + weights[refused].sum() + np.cumsum(spent) - spent
    allowed = np.searchsorted(ranks, false_reject * (len(counts) + 1) + _ROUNDING, "right")
    chosen = int(allowed) - 1
    while chosen > 0 and refused[order[chosen]] and not scores[order[chosen]]:  # it has no score
        chosen -= 1
    chosen = max(chosen, 0)
    rank = min(float(ranks[chosen]), len(counts))
    tail = (1 - CONFIDENCE) / 2
    low, high = betaincinv(rank, len(counts) + 1 - rank, [tail, 1 - tail]).tolist()
    return Cutoff(float(scores[order[chosen]]), rank / (len(counts) + 1), (low, high))
