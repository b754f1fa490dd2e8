"""How a measure declares a setting, and the settings that several share."""

from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import Any

import numpy as np

from texgauge.core.checks import as_flag, as_real


def option(default: Any, check: Callable[[Any, str], Any], kind: type, help: str) -> Any:
    """Declare a setting. It becomes a keyword, a flag of type `kind`, and a column."""
    return field(default=default, metadata={"check": check, "kind": kind, "help": help})


def as_range(value: Any, name: str) -> tuple[float, float]:
    if np.shape(value) != (2,):
        raise ValueError(f"{name}={value!r} is not a range; pass (low, high)")
    low, high = (int(v) if isinstance(v, int | np.integer) else as_real(v, name) for v in value)
    if not low < high:
        raise ValueError(f"{name}={value!r} is empty; put the lower end first")
    return low, high


def as_base(value: Any, name: str) -> float:
    return as_real(value, name, 1, strict=True)


at_least_zero = partial(as_real, low=0)


def error_option(default: float) -> Any:
    text = "Largest error of an estimate, at 99.7 % confidence; 0 is always exact."
    return option(default, at_least_zero, float, text)


def tolerance_option() -> Any:
    return option(None, at_least_zero, float, "Largest difference that matches, in pixel units.")


def normalize_option() -> Any:
    return option(True, as_flag, bool, "Divide by the largest possible entropy.")
