"""A plain function from an image to a vector, made a descriptor by a metric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from texgauge.core.types import Array

Metric = str | Callable[[Array, Array], float]


@dataclass(frozen=True)
class FunctionDescriptor:
    """Compare a function's vectors by `metric`: a name that SciPy's `cdist` knows, or a function
    of two vectors.

    With `standardize`, calibration first scales each feature to mean 0 and deviation 1 over the
    images it compares.
    """

    function: Callable[[Array], ArrayLike]
    metric: Metric = "euclidean"
    standardize: bool = False

    def __post_init__(self) -> None:
        if callable(self.metric):
            return
        if self.metric in ("seuclidean", "se", "s", "mahalanobis", "mahal", "mah"):
            raise ValueError(
                f"metric={self.metric!r} would be fitted anew to each block of images; "
                "use standardize=True"
            )
        try:
            cdist(np.eye(2), np.eye(2), self.metric)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"metric={self.metric!r} is unknown; choose one of SciPy's, such as euclidean, "
                "cityblock, cosine or jensenshannon"
            ) from error

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", type(self.function).__name__))

    def describe(self, image: Array) -> Any:
        return self.function(image)

    def divergence(self, a: Array, b: Array) -> Array:
        return np.asarray(cdist(np.atleast_2d(a), np.atleast_2d(b), self.metric))
