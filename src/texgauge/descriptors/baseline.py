"""The six-number descriptor: mean color and detail energy, as a baseline for the others."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.color import ColorImage
from texgauge.core.types import Array
from texgauge.descriptors.protocol import BuiltIn, as_stack, too_small


@dataclass(frozen=True)
class SixNumbers(BuiltIn):
    """The baseline, which any other descriptor has to beat to earn its cost.

    Its signature is the mean L, a and b, and the natural logarithm of each one's mean squared
    horizontal second difference. 10⁻⁶ is added first, which keeps that finite for gray and flat
    images.

    Methods
    -------
    describe(image, mask=None)
        The signature of an image.
    divergence(a, b)
        How far signatures are apart.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> tg.SixNumbers().describe(np.ones((8, 8)))[:3].round(6).tolist()
    [100.0, 0.0, 0.0]
    """

    @property
    def name(self) -> str:
        return "Six numbers"

    def signature(self, image: ColorImage) -> Array:
        inside = image.inside
        valid = ... if inside is None else inside[:, 2:] & inside[:, 1:-1] & inside[:, :-2]
        energies = []
        for plane in image.planes("lab"):
            second_differences = np.diff(plane, 2)[valid].ravel()
            if not second_differences.size:
                raise too_small(image, self.name, "three pixels in a row")
            squares = np.einsum("i,i->", second_differences, second_differences)
            energies.append(squares / second_differences.size)
        return np.concatenate([image.mean("lab"), np.log(np.add(energies, 1e-6))])

    @glossary.documented(glossary.IN_COLOR)
    def divergence(self, a: ArrayLike, b: ArrayLike) -> Array:
        """The Euclidean distance.

        Returns
        -------
        numpy.ndarray
            ``(n, k)``: symmetric, and 0 for equal signatures.

        Raises
        ------
        ValueError
            If the signatures are not this descriptor's.
        """
        return np.asarray(scipy.spatial.distance.cdist(as_stack(a, 6), as_stack(b, 6)))
