"""Six numbers: the simplest descriptor, which any other has to beat to earn its cost."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from texgauge.core.color import ColorImage
from texgauge.core.types import Array
from texgauge.descriptors.protocol import BuiltIn, as_stack, too_small


@dataclass(frozen=True)
class SixNumbers(BuiltIn):
    """Mean L, a and b, and the logarithm of each one's mean squared horizontal second difference.

    10⁻⁶ is added before the natural logarithm, which keeps it finite for gray and flat images.
    """

    @property
    def name(self) -> str:
        return "Six numbers"

    def signature(self, image: ColorImage) -> Array:
        inside = image.inside
        whole = ... if inside is None else inside[:, 2:] & inside[:, 1:-1] & inside[:, :-2]
        energies = []
        for plane in image.planes("lab"):
            bends = np.diff(plane, 2)[whole].ravel()
            if not bends.size:
                raise too_small(image, self.name, "three pixels in a row")
            energies.append(np.einsum("i,i->", bends, bends) / bends.size)
        return np.concatenate([image.mean("lab"), np.log(np.add(energies, 1e-6))])

    def divergence(self, a: ArrayLike, b: ArrayLike) -> Array:
        """Euclidean distance, ``(n, k)``."""
        return np.asarray(cdist(as_stack(a, 6), as_stack(b, 6)))
