"""Gray-level co-occurrence features (Haralick and others 1973), as IBSI defines them.

One symmetric matrix counts the neighbors in all directions at distance 1. The formulas are in
`feature_table.catalog`, in the order in which they are computed here.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.color import ColorImage
from texgauge.core.jit import kernel
from texgauge.core.types import Array
from texgauge.core.validation import as_int
from texgauge.descriptors.protocol import BuiltIn, as_stack, too_small

FEATURES = 25
#: The matrix has a cell for each pair of levels, so their number is limited.
MAX_LEVELS = 4096
#: One of each two opposite steps to a neighbor. The first four stay within a slice.
_STEPS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


def cooccurrence_features(
    values: Array,
    inside: Array,
    levels: int,
    bin_width: float | None = None,
    floor: float | None = None,
    spans_slices: bool = False,
) -> Array:
    """Return the features of a region of a volume; all are NaN if it has no two neighbors.

    The region's range is cut into `levels`, or else into bins of `bin_width` from its lowest value
    or from `floor`. Raises `OverflowError` if those are more than `MAX_LEVELS`.
    """
    low, high = _range(values, inside)
    if bin_width:
        low = low if floor is None else floor
        if (high - low) / bin_width >= MAX_LEVELS:
            raise OverflowError
        levels = int((high - low) / bin_width) + 1
    padded = np.zeros(np.add(values.shape, (spans_slices, 2, 2)), np.uint16)
    factor, divisor = (1.0, bin_width) if bin_width else (float(levels), (high - low) or 1.0)
    _discretize(values, inside, low, factor, divisor, levels, padded)
    counts, out = np.zeros((levels + 1, levels + 1), np.int64), np.full(FEATURES, np.nan)
    _count_pairs(padded, len(values), _STEPS if spans_slices else _STEPS[:4], counts)
    _evaluate(counts, np.zeros((3, 2 * levels + 1)), out)
    return out


@glossary.documented()
@dataclass(frozen=True)
class Cooccurrence(BuiltIn):
    """Haralick's co-occurrence features of the lightness, as IBSI defines them [1]_.

    The signature holds the 25 ``glcm`` columns of `features`. It sees neither color nor contrast,
    since the levels span each image's own range.

    Parameters
    ----------
    levels : int
        The number of gray levels, 2 to 4,096.

    Methods
    -------
    describe(image, mask=None)
        The signature of an image.
    divergence(a, b)
        How far signatures are apart.

    References
    ----------
    .. [1] A. Zwanenburg and others, "The Image Biomarker Standardization Initiative", Radiology
           295, 2020.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.Cooccurrence().describe(0.5 + tg.fbm(32, 0.5, rng=0) / 100).shape
    (25,)
    """

    levels: int = 32

    def __post_init__(self) -> None:
        as_int(self.levels, "levels", 2, MAX_LEVELS)

    @property
    def name(self) -> str:
        return "Co-occurrence"

    def signature(self, image: ColorImage) -> Array:
        lightness = image.planes("lab")[:1]
        inside = np.ones(lightness.shape, bool) if image.inside is None else image.inside[None]
        signature = cooccurrence_features(lightness, inside, self.levels)
        if np.isnan(signature[0]):
            raise too_small(image, self.name, "two pixels that touch")
        return np.nan_to_num(signature)  # A flat image has no correlation.

    @glossary.documented(glossary.IN_COLOR)
    def divergence(self, a: ArrayLike, b: ArrayLike) -> Array:
        """The Canberra distance, in which features of any unit count alike.

        Returns
        -------
        numpy.ndarray
            ``(n, k)``, for stacks of n and k signatures.
        """
        from scipy.spatial.distance import cdist

        return np.asarray(cdist(as_stack(a, FEATURES), as_stack(b, FEATURES), "canberra"))


@kernel
def _range(values: Array, inside: Array) -> tuple[float, float]:
    flat, counted, low, high = values.ravel(), inside.ravel(), np.inf, -np.inf
    for at in range(len(flat)):
        if counted[at]:
            low, high = min(low, flat[at]), max(high, flat[at])
    return low, high


@kernel
def _discretize(
    values: Array, inside: Array, low: float, factor: float, divisor: float, levels: int, out: Array
) -> None:
    """Write each pixel's level from 1 into `out`, which has a rim. Outside the region it is 0."""
    for depth in range(values.shape[0]):
        for row in range(values.shape[1]):
            for col in range(values.shape[2]):
                scaled = factor * (values[depth, row, col] - low) / divisor
                scaled = scaled if inside[depth, row, col] else -1.0
                out[depth, row + 1, col + 1] = min(np.int32(np.floor(scaled)) + 1, levels)


@kernel
def _count_pairs(padded: Array, slices: int, steps: Array, counts: Array) -> None:
    for depth in range(slices):
        for row in range(1, padded.shape[1] - 1):
            here = padded[depth, row, 1:-1]
            for step in steps:
                there = padded[depth + step[0], row + step[1], 1 + step[2] :]
                for col in range(len(here)):
                    counts[here[col], there[col]] += 1


@kernel
def _evaluate(counts: Array, work: Array, out: Array) -> None:
    """Fill `out` from the pairs of levels, which were counted in one of their two orders."""
    levels, total = len(counts) - 1, 0
    for i in range(1, levels + 1):
        for j in range(1, levels + 1):
            total += 2 * counts[i, j]
    if not total:
        return

    # These are the distributions of a level, of the difference of two, and of their sum.
    single, differences, sums = work[0], work[1], work[2]
    largest = joint_entropy = second_moment = autocorrelation = 0.0
    for i in range(1, levels + 1):
        for j in range(i, levels + 1):
            pairs = counts[i, j] + counts[j, i]
            if pairs:
                p = pairs / total
                both = p if i == j else 2 * p
                largest = max(largest, p)
                joint_entropy -= both * math.log2(p)
                second_moment += both * p
                autocorrelation += both * i * j
                single[i] += both / 2
                single[j] += both / 2
                differences[j - i] += both
                sums[i + j] += both
    mean, variance, entropy = _summary(single)
    out[0], out[1], out[2], out[3] = largest, mean, variance, joint_entropy
    out[4], out[5], out[6] = _summary(differences)
    out[7], out[8], out[9] = _summary(sums)
    out[10], out[11], out[12] = second_moment, out[5] + out[4] ** 2, out[4]
    for feature in (13, 14, 15, 16, 17, 21, 22):
        out[feature] = 0
    for k in range(levels):
        p = differences[k]
        out[13] += p / (1 + k)
        out[14] += p / (1 + k / levels)
        out[15] += p / (1 + k * k)
        out[16] += p / (1 + (k / levels) ** 2)
        out[17] += p / (k * k) if k else 0.0
    out[19], out[20] = autocorrelation, out[8]
    for k in range(len(sums)):
        out[21] += sums[k] * (k - out[7]) ** 3
        out[22] += sums[k] * (k - out[7]) ** 4
    # IBSI's two cross entropies both equal twice the entropy of a level.
    information = max(2 * entropy - joint_entropy, 0.0)
    if variance > 0:
        out[18], out[23] = 1 - out[11] / (2 * variance), -information / entropy
    out[24] = math.sqrt(1 - math.exp(-2 * information))


@kernel
def _summary(shares: Array) -> tuple[float, float, float]:
    """Return the mean, the variance and the entropy in bits of a distribution over 0, 1, 2 …"""
    mean = variance = entropy = 0.0
    for k in range(len(shares)):
        mean += k * shares[k]
    for k in range(len(shares)):
        if shares[k] > 0:
            variance += (k - mean) ** 2 * shares[k]
            entropy -= shares[k] * math.log2(shares[k])
    return mean, variance, entropy
