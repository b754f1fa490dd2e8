"""Type names shared by the whole package."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Box: TypeAlias = tuple[slice, ...]
Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Seed: TypeAlias = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None
PathName: TypeAlias = str | PathLike[str]
#: Millimeters between rows and between columns.
Spacing: TypeAlias = tuple[float, float]
Row: TypeAlias = dict[str, Any]
