"""Local binary patterns in color, within and across channels (Chatoux et al. 2021)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core import parallel
from texgauge.core.color import ColorImage
from texgauge.core.jit import inline, kernel
from texgauge.core.types import Array
from texgauge.descriptors.divergences import histogram_divergence
from texgauge.descriptors.protocol import InSpace, as_stack, too_small

_BLOCK = 1 << 20


@glossary.documented(glossary.IN_COLOR)
@dataclass(frozen=True)
class ColorLBP(InSpace):
    """Local binary patterns in color [1]_: histograms of the 256 patterns of eight neighbors.

    A bit is set where the neighbor is at least the center. Bit 0 is the right neighbor, and the
    others follow counterclockwise. Values that differ only by rounding (10⁻⁹ in CIELAB, 10⁻¹² in
    the linear spaces) are equal. The signature holds each histogram's shares, after half a count is
    added to every bin.

    Parameters
    ----------
    cross : bool
        Without it (CMA) there is one histogram for each channel. With it (CCMA) there are nine:
        number ``3·i + j`` takes the center from channel i and the neighbors from channel j.

    Raises
    ------
    ValueError
        If a setting is unknown or out of range.

    Methods
    -------
    describe(image, mask=None)
        The signature of an image.
    divergence(a, b)
        How far signatures are apart.
    counts(image, mask=None)
        The histograms themselves.

    References
    ----------
    .. [1] H. Chatoux, N. Richard, H. Jebali, F. Lecellier and C. Fernandez-Maloigne, "A way to
       calibrate a colour texture feature", 2021, hal-03124426.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> tg.ColorLBP().counts(np.full((5, 5), 0.5))[:, 255].tolist()
    [9, 9, 9]
    """

    cross: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.cross, bool | np.bool_):
            raise TypeError(f"cross={self.cross!r} is not a truth value; pass True or False")

    @property
    def name(self) -> str:
        return f"{'CCMA' if self.cross else 'CMA'} {self.space}"

    @glossary.documented(glossary.IN_COLOR)
    def counts(self, image: ArrayLike, mask: ArrayLike | None = None) -> Array:
        """How often each pattern occurs.

        Returns
        -------
        numpy.ndarray
            ``(3, 256)`` integers, or ``(9, 256)`` with ``cross``.
        """
        return self._counts(ColorImage(image, mask))

    def signature(self, image: ColorImage) -> Array:
        smoothed = self._counts(image) + 0.5
        return np.asarray(smoothed / smoothed[0].sum()).ravel()

    @glossary.documented(glossary.IN_COLOR)
    def divergence(self, a: ArrayLike, b: ArrayLike) -> Array:
        """The symmetric Kullback-Leibler divergence, summed over the histograms.

        Returns
        -------
        numpy.ndarray
            ``(n, k)``, in nats: symmetric, and 0 for equal signatures.

        Raises
        ------
        ValueError
            If the signatures are not this descriptor's.
        """
        length = 256 * (9 if self.cross else 3)
        return histogram_divergence(as_stack(a, length), as_stack(b, length))

    def _counts(self, image: ColorImage) -> Array:
        planes = image.planes(self.space, self.matrix)
        rows, cols = planes.shape[1:]
        pairs = [(i, j) for i in range(3) for j in range(3) if self.cross or i == j]
        rounding = 1e-9 if self.space == "lab" else 1e-12

        def count(span: tuple[int, int], counts: Array) -> None:
            part = slice(span[0], span[1] + 2)
            inside = None if image.inside is None else image.inside[part]
            for (i, j), histogram in zip(pairs, counts, strict=True):
                count_patterns(planes[i, part], planes[j, part], inside, rounding, histogram)

        blocks = parallel.spans(rows - 2 if cols > 2 else 0, _BLOCK // cols)
        parts = parallel.accumulate(count, blocks, lambda: np.zeros((len(pairs), 256), np.int64))
        counts: Array = np.sum(parts, axis=0)
        if not counts.any():
            raise too_small(image, self.name, "a 3 × 3 square")
        return counts


@kernel
def count_patterns(
    centers: Array, neighbors: Array, inside: Array | None, rounding: float, counts: Array
) -> None:
    """Add to `counts` the 8-bit code of each 3 × 3 square that lies inside."""
    width = centers.shape[1] - 2
    codes = np.empty(width, np.uint8)
    for row in range(1, len(centers) - 1):
        pattern_codes(centers, neighbors, row, rounding, codes)
        for col in range(width):
            valid = True
            if inside is not None:
                for near in range(row - 1, row + 2):
                    valid &= inside[near, col] & inside[near, col + 1] & inside[near, col + 2]
            counts[codes[col]] += valid


@inline
def pattern_codes(
    centers: Array, neighbors: Array, row: int, rounding: float, codes: Array
) -> None:
    """Write the 8-bit code of each 3 × 3 square whose center is in a row."""
    center = centers[row]
    above, middle, below = neighbors[row - 1], neighbors[row], neighbors[row + 1]
    for col in range(len(codes)):
        threshold = center[col + 1] - rounding
        codes[col] = (
            (middle[col + 2] >= threshold)
            | (above[col + 2] >= threshold) << 1
            | (above[col + 1] >= threshold) << 2
            | (above[col] >= threshold) << 3
            | (middle[col] >= threshold) << 4
            | (below[col] >= threshold) << 5
            | (below[col + 1] >= threshold) << 6
            | (below[col + 2] >= threshold) << 7
        )
