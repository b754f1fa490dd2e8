"""The threshold that rejects a chosen share of good parts, from the scores of held-out samples.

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
    """The samples' scores, which a reference keeps so that its threshold can be moved."""

    scores: Array
    #: The number of each sample's part, from 0. The images of a part share one vote.
    parts: Array
    #: Whether each sample fails whatever its score. An unusable one also has the score 0.
    refused: Array
    #: Whether each was taken for a bad part. Since it may be good, it counts in the rate.
    set_aside: Array

    def cutoff(self, false_reject: float) -> Cutoff:
        """Return the lowest threshold within a rate. Refused samples use up some of the rate.

        Those that were set aside have no part in the threshold, and so come on top of the rate.
        """
        counts = np.bincount(self.parts)
        weights = 1 / counts[self.parts]
        aside = float(weights[self.set_aside].sum())
        kept = ~self.set_aside
        scores, refused, weights = self.scores[kept], self.refused[kept], weights[kept]
        order = np.argsort(-scores, kind="stable")
        votes = np.where(refused, 0, weights)[order]
        # The rank of a score as the threshold counts the new part, and all that would be rejected.
        ranks = 1 + weights[refused].sum() + np.cumsum(votes) - votes
        budget = false_reject * (len(counts) - aside + 1)
        allowed = np.searchsorted(ranks, budget + _ROUNDING, "right")
        chosen = max(int(allowed) - 1, 0)
        # An unusable sample has no score that could be the threshold.
        while chosen > 0 and refused[order[chosen]] and not scores[order[chosen]]:
            chosen -= 1
        rank = min(float(ranks[chosen]) + aside, len(counts))
        tail = (1 - CONFIDENCE) / 2
        low, high = betaincinv(rank, len(counts) + 1 - rank, [tail, 1 - tail]).tolist()
        return Cutoff(float(scores[order[chosen]]), rank / (len(counts) + 1), (low, high))


def parts_needed(false_reject: float) -> int:
    """Return the fewest parts for which the highest score is a threshold with at most this rate."""
    return math.ceil(1 / false_reject - 1 - _ROUNDING)


def lowest_rate(parts: int) -> float:
    """Return the lowest rate that this many parts allow, rounded up."""
    return math.ceil(1000 / (parts + 1)) / 1000
