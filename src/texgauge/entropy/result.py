"""What a measurement returns: a `Result`, and the `Tally` of counts that it is computed from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from texgauge.core.errors import Failure
from texgauge.core.types import Array
from texgauge.entropy import kernels

Status = Literal["ok", "estimated", "undefined", "too_small", "empty_region", Failure]


class UndefinedEntropyWarning(RuntimeWarning, UserWarning):
    """An entropy has no value, and NaN stands in its place.

    Examples
    --------
    >>> import warnings
    >>> import texgauge as tg
    >>> with warnings.catch_warnings(action="ignore", category=tg.UndefinedEntropyWarning):
    ...     tg.sample_entropy([[1, 2], [3, 4]])
    nan
    """


@dataclass(frozen=True)
class Result:
    """One measurement, from `measure`.

    Attributes
    ----------
    value : float
        The entropy; NaN where there is none.
    status : str
        ``"ok"``, ``"estimated"``, ``"undefined"``, ``"too_small"`` or ``"empty_region"``.
    error : float
        The bound on the error at 99.7 % confidence; 0 for an exact value.
    windows : int
        The number of templates.
    levels_used : int
        The number of distinct gray values.
    message : str
        Why there is no value and what to change, or a remark.
    details : mapping
        Further entries, which are attributes too: ``dequantized`` for distribution entropy, the
        counts ``A`` and ``B`` and the ``tolerance`` for sample entropy, ``complexity`` for
        permutation entropy, ``shuffled`` and ``shuffled_dequantized`` if asked for, and the facts
        about the range that an entropy table has.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage.data import grass
    >>> result = tg.measure(grass()[:100, :100], "sample")
    >>> result.status, result.B > result.A > 0
    ('ok', True)
    """

    value: float
    status: Status
    error: float = math.nan
    windows: int = 0
    levels_used: int = 0
    message: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["details"][name]
        except KeyError:
            raise AttributeError(f"this result has no {name!r}") from None


class Undefined(Exception):
    """Raised if the counts give no value. The message says what to change."""


class Tally(NamedTuple):
    """Counts that can be added over images of one range. Estimates are scaled to all pairs."""

    counts: Array
    #: The bound on the error, or `None` if the counts are exact.
    error: float | None = None
    #: For a sparse histogram, the pattern that each count belongs to.
    keys: Array | None = None


def shannon(counts: Array) -> float:
    """Return the Shannon entropy of a histogram, in nats."""
    return kernels.pixels.shannon(np.ascontiguousarray(counts, np.float64))


def merge_counts(keys: Sequence[Array], counts: Sequence[Array]) -> tuple[Array, Array]:
    """Add up sparse histograms, and return the keys and the counts of the sum."""
    if len(keys) == 1:
        return keys[0], counts[0]
    distinct, which = np.unique(np.concatenate(keys), return_inverse=True)
    return distinct, np.bincount(which, np.concatenate(counts))


def pool_tallies(tallies: Sequence[Tally]) -> Tally:
    """Return the tally of several images together. Its error is the largest of theirs."""
    if len(tallies) == 1:
        return tallies[0]
    error = max((tally.error for tally in tallies if tally.error is not None), default=None)
    counts = [tally.counts for tally in tallies]
    if keys := [tally.keys for tally in tallies if tally.keys is not None]:
        return Tally(merge_counts(keys, counts)[1], error)
    return Tally(np.sum(np.broadcast_arrays(*counts), axis=0), error)
