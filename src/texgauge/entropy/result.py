"""What a measurement returns, or why it returns no value."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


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
    status: str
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
    """The counts give no value; the message says what to change."""
