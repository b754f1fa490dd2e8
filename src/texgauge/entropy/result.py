"""What a measurement returns, or why it returns no value."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


class UndefinedEntropyWarning(RuntimeWarning, UserWarning):
    """An entropy has no value, and NaN stands in its place."""


@dataclass(frozen=True)
class Result:
    """One measurement. The entries of `details`, such as ``A`` and ``B``, are attributes too."""

    #: NaN where there is none.
    value: float
    #: ``ok``, ``estimated``, ``undefined``, ``too_small`` or ``empty_region``.
    status: str
    #: The bound on the error at 99.7 % confidence; 0 for an exact value.
    error: float = math.nan
    #: The number of templates.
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
