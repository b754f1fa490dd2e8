"""What the experiments of the entropy paper share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from texgauge.core.types import Array, Row
from texgauge.entropy.registry import measure


@dataclass
class Experiment:
    title: str
    method: str
    #: What the paper says; whether it holds here, or `None` if it could not be run; what we found.
    claims: list[tuple[str, bool | None, str]]
    table: list[Row] = field(default_factory=list)
    figure: str | None = None


@dataclass(frozen=True)
class Setting:
    data: Path | None
    draws: int
    rng: np.random.Generator


def values_of(images: Iterable[Array], name: str = "distribution", **options: Any) -> Array:
    return np.array([measure(image, name, **options).value for image in images])


def rises(values: Iterable[float]) -> bool:
    return all(low < high for low, high in pairwise(values))


def listed(values: Iterable[float]) -> str:
    return ", ".join(f"{value:.3f}" for value in values)
