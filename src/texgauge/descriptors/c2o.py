"""Color contrast occurrence (C2O) and its variant with the mean color (RC2O).

Both model the color differences between pixels at fixed offsets as one Gaussian. The source is
Chatoux et al. 2021, "A way to calibrate a colour texture feature".
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core import parallel
from texgauge.core.color import ColorImage
from texgauge.core.jit import kernel
from texgauge.core.simd import SUM_LANES, sum_lanes
from texgauge.core.types import Array
from texgauge.core.validation import MAX_PIXELS, as_int, as_real
from texgauge.descriptors.divergences import gaussian_divergence
from texgauge.descriptors.protocol import InSpace, as_stack, too_small

_UPPER = np.triu_indices(3)
#: The index in a signature of each entry of the covariance matrix.
_COVARIANCE = np.array([[3, 4, 5], [4, 6, 7], [5, 7, 8]])
_BLOCK = 1 << 16  # This many pixels stay in cache from one offset to the next.


@glossary.documented(glossary.IN_COLOR)
@dataclass(frozen=True)
class C2O(InSpace):
    """Color contrast occurrence [1]_: the mean and covariance of ``I(x + v) − I(x)``.

    The offsets v are rounded to whole pixels. Those that round alike, such as the diagonals at
    distances 1 and 2, count once; those that do not fit in the region are left out. The signature
    averages the offsets. It has 9 numbers in the units of `space`: the mean, then the covariance's
    upper triangle by rows.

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
    histogram(image, bins=32, *, mask=None)
        The differences themselves, for plotting.

    References
    ----------
    .. [1] H. Chatoux, N. Richard, H. Jebali, F. Lecellier and C. Fernandez-Maloigne, "A way to
       calibrate a colour texture feature", 2021, hal-03124426.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> tg.C2O().describe(np.full((8, 8), 0.5)).tolist()
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    """

    distances: Sequence[float] = (1, 3, 5, 7)
    angles: Sequence[float] = (0, 45, 90, 135)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, low, high in (("distances", 1, MAX_PIXELS), ("angles", -360, 360)):
            values = np.ravel(getattr(self, name)).tolist()
            if not values:
                raise ValueError(f"{name}=() gives no offset; pass at least one value")
            object.__setattr__(
                self, name, tuple(as_real(value, name, low, high) for value in values)
            )

    @cached_property
    def offsets(self) -> tuple[tuple[int, int], ...]:
        """The distinct offsets as (rows down, columns right)."""
        polar = [(d, math.radians(angle)) for d in self.distances for angle in self.angles]
        exact = [(-d * math.sin(angle), d * math.cos(angle)) for d, angle in polar]
        return tuple(dict.fromkeys((_nearest(down), _nearest(right)) for down, right in exact))

    def signature(self, image: ColorImage) -> Array:
        # The sums are cached by offset, for RC2O and for this descriptor with other offsets.
        cached: dict[tuple[int, int], Array]
        cached = image.cached(("difference sums", self.space, repr(self.matrix)), dict)
        if missing := [offset for offset in self.offsets if offset not in cached]:
            computed = _difference_sums(
                image.planes(self.space, self.matrix), image.inside, missing
            )
            cached.update(zip(missing, computed, strict=True))
        sums = np.array([cached[offset] for offset in self.offsets])
        sums = sums[sums[:, 9] > 0]
        if not len(sums):
            raise too_small(image, self.name, f"two pixels {min(self.distances):g} apart")
        moments = sums[:, :9] / sums[:, 9:]
        moments[:, 3:] -= moments[:, _UPPER[0]] * moments[:, _UPPER[1]]
        return np.asarray(moments.mean(axis=0))

    @glossary.documented(glossary.IN_COLOR)
    def divergence(self, a: ArrayLike, b: ArrayLike) -> Array:
        """The symmetric Kullback-Leibler divergence of the Gaussians.

        The variances are raised by 10⁻⁶ in CIELAB and 10⁻¹⁰ in the linear spaces, which keeps it
        finite for gray and flat images.

        Returns
        -------
        numpy.ndarray
            ``(n, k)``, in nats: symmetric, and 0 for equal signatures.

        Raises
        ------
        ValueError
            If the signatures are not this descriptor's.
        """
        ridge = np.eye(3) * (1e-6 if self.space == "lab" else 1e-10)
        a, b = as_stack(a, 9), as_stack(b, 9)
        return gaussian_divergence(
            a[:, :3], a[:, _COVARIANCE] + ridge, b[:, :3], b[:, _COVARIANCE] + ridge
        )

    @glossary.documented(glossary.IN_COLOR)
    def histogram(
        self, image: ArrayLike, bins: int = 32, *, mask: ArrayLike | None = None
    ) -> tuple[Array, list[Array]]:
        """The three-dimensional histogram of the differences at all offsets, for plotting.

        Parameters
        ----------
        bins : int
            Along each channel, 2 to 256.

        Returns
        -------
        counts : numpy.ndarray
            ``(bins, bins, bins)``.
        edges : list of numpy.ndarray
            Along each channel, in the units of the space. They are centered on no difference, or
            for RC2O on the mean color.
        """
        bins = as_int(bins, "bins", 2, 256)
        checked = ColorImage(image, mask)
        self.signature(checked)  # refuses a region without pairs
        planes = checked.planes(self.space, self.matrix)

        def differences(offset: tuple[int, int]) -> Array:
            here, there = _overlap(planes.shape[1:], offset)
            deltas = planes[:, *there] - planes[:, *here]
            if checked.inside is not None:
                deltas = deltas[:, checked.inside[here] & checked.inside[there]]
            return np.asarray(deltas.reshape(3, -1))

        extents = np.max([abs(differences(v)).max(axis=1, initial=1e-6) for v in self.offsets], 0)
        edges = [np.linspace(-end, end, bins + 1) for end in extents]
        counts = sum(np.histogramdd(differences(v).T, edges)[0] for v in self.offsets)
        shifted = [edge + center for edge, center in zip(edges, self._center(checked), strict=True)]
        return np.asarray(counts, dtype=np.int64), shifted

    def _center(self, image: ColorImage) -> Array:
        return np.zeros(3)


@glossary.documented(glossary.IN_COLOR)
@dataclass(frozen=True)
class RC2O(C2O):
    """`C2O` with the image's mean color added to the mean difference, so that it sees color [1]_.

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
    histogram(image, bins=32, *, mask=None)
        The differences themselves, for plotting.

    References
    ----------
    .. [1] H. Chatoux, N. Richard, H. Jebali, F. Lecellier and C. Fernandez-Maloigne, "A way to
       calibrate a colour texture feature", 2021, hal-03124426.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> tg.RC2O().describe(np.ones((8, 8)))[:3].round(6).tolist()
    [100.0, 0.0, 0.0]
    """

    def signature(self, image: ColorImage) -> Array:
        moments = super().signature(image)
        moments[:3] += self._center(image)
        return moments

    def _center(self, image: ColorImage) -> Array:
        return image.mean(self.space, self.matrix)


def _nearest(value: float) -> int:
    """Round to an integer, halves away from 0, allowing for the rounding error of a sine."""
    return int(math.copysign(math.floor(abs(value) + 0.5 + 1e-9), value))


def _overlap(
    shape: tuple[int, ...], offset: tuple[int, int]
) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Return the boxes of x and of x + offset, for all pairs that fit in an image."""
    here, there = (
        tuple(
            slice(max(sign * shift, 0), max(side + min(sign * shift, 0), 0))
            for side, shift in zip(shape, offset, strict=True)
        )
        for sign in (-1, 1)
    )
    return here, there


def _difference_sums(planes: Array, inside: Array | None, offsets: list[tuple[int, int]]) -> Array:
    """Return, for each offset, the sums of the 3 differences and 6 products, and the pair count."""
    rows, cols = planes.shape[1:]
    steps = np.array(offsets, np.int64)

    def sum_block(span: tuple[int, int]) -> Array:
        sums = np.zeros((len(offsets), 10))
        _sum_rows(planes, inside, steps, *span, sums)
        return sums

    parts = parallel.map_blocks(sum_block, parallel.spans(rows, max(_BLOCK // cols, 16)))
    return sum(parts[1:], parts[0])


@kernel
def _sum_rows(
    planes: Array, inside: Array | None, offsets: Array, start: int, stop: int, sums: Array
) -> None:
    """Fill the zeroed `sums` from the pairs whose first pixel is in rows `start` to `stop`."""
    for index in range(len(offsets)):
        down, right = offsets[index, 0], offsets[index, 1]
        lanes = np.zeros(9 * SUM_LANES)
        pairs = 0
        begin, end = max(-right, 0), planes.shape[2] - max(right, 0)
        for row in range(max(start, -down), min(stop, planes.shape[1] - down)):
            for col in range(begin, end, SUM_LANES):
                for lane in range(min(SUM_LANES, end - col)):
                    # Numba tests signed indices for negative values, which prevents vectorizing.
                    here, there = np.uint64(col + lane), np.uint64(col + right + lane)
                    x = planes[0, row + down, there] - planes[0, row, here]
                    y = planes[1, row + down, there] - planes[1, row, here]
                    z = planes[2, row + down, there] - planes[2, row, here]
                    if inside is None:
                        pairs += 1
                    else:
                        both = inside[row, here] & inside[row + down, there]
                        x, y, z = x * both, y * both, z * both
                        pairs += both
                    lanes[lane] += x
                    lanes[lane + SUM_LANES] += y
                    lanes[lane + 2 * SUM_LANES] += z
                    lanes[lane + 3 * SUM_LANES] += x * x
                    lanes[lane + 4 * SUM_LANES] += x * y
                    lanes[lane + 5 * SUM_LANES] += x * z
                    lanes[lane + 6 * SUM_LANES] += y * y
                    lanes[lane + 7 * SUM_LANES] += y * z
                    lanes[lane + 8 * SUM_LANES] += z * z
        sum_lanes(lanes, end - begin, sums[index])
        sums[index, 9] = pairs
