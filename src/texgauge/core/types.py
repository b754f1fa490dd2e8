"""Type names shared by the whole package."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, SupportsIndex, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
Box: TypeAlias = tuple[slice, ...]
Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Seed: TypeAlias = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None
PathName: TypeAlias = str | PathLike[str]
#: Millimeters between rows and between columns.
Spacing: TypeAlias = tuple[float, float]
#: An array, or the path of a file that holds one.
Source: TypeAlias = ArrayLike | PathName
Paths: TypeAlias = PathName | Iterable[PathName]
#: A row of any table. Each table also has a `TypedDict` that states its columns.
Row: TypeAlias = dict[str, Any]


def is_path(value: Any) -> TypeGuard[PathName]:
    return isinstance(value, str | PathLike)
