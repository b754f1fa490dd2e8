"""The Hurst value of the fractal whose pyramid is most like a texture's.

From the statistics of a pyramid to the named features in a `Multiscale` signature.

Features are logarithms, ratios and square roots of shares, so that a difference means about the
same at any value, and plain Euclidean distance can compare each group.
"""

from functools import cache

import numpy as np

from texgauge.core.types import Array
from texgauge.descriptors.pyramid import LEVELS, Statistics

# Second differences tell H apart up to 2. The grid steps over 1, where the energies vanish.
_GRID = np.linspace(1e-6, 2 - 1e-6, 100)


def hurst_from(energies: Array) -> float:
    """H from ``(levels, 2)`` logarithms of mean squared second differences, along the axes and
    along the diagonals of a pyramid of 2 × 2 means.

    It is 0 for white noise, and between 1 and 2 for images smoother than any fractal,
    such as blurred ones.
    """
    weights, slopes = _ruler(len(energies))
    return float(np.interp((energies * weights).sum(), slopes, _GRID))


@cache
def _ruler(levels: int) -> tuple[Array, Array]:
    """Weights that give the slope over the logarithm of the lag, and that slope for each H."""
    level, diagonal = np.indices((levels, 2))
    lag, trust = level + diagonal / 2, 0.5**level
    weights = trust * (lag - np.average(lag, weights=trust))
    expected = [[_energy(1 << j, step) for step in ((0, 1), (1, 1))] for j in range(levels)]
    return weights, np.einsum("jd,jdh->h", weights, np.log(expected))


def _energy(block: int, step: tuple[int, int]) -> Array:
    """For each H, the mean squared second difference of block means, up to a factor."""
    down, right = np.mgrid[1 - block : block, 1 - block : block].reshape(2, -1)
    share = (block - abs(down)) * (block - abs(right)) / block**4  # of pixel pairs at this offset

    def variogram(lag: int) -> Array:
        squared = (down + lag * block * step[0]) ** 2 + (right + lag * block * step[1]) ** 2
        return np.asarray((share * squared ** _GRID[:, None]).sum(axis=1))

    return np.asarray(abs(4 * variogram(1) - variogram(2) - 3 * variogram(0)))


#: The squared ΔE below which there is no texture.
FLAT = 1e-6
_FAINT = 1e-3  # a channel with less than this share of the variance is treated as gray
_UPPER = np.triu_indices(3, 1)
_IDENTITY = np.eye(3)

#: Features are scaled by these, so that a group's squared distance is a mean over the levels. The
#: coarsest level has the fewest pixels, and counts half.
_SHARES = np.array([2, 2, 2, 1]) / 7
_SCALES = np.sqrt(_SHARES)[:, None]

# Weights on the log energies, by level, along the axes and the diagonals. They are the generalized
# least squares estimates, rounded, of the energy and of H in fractional Brownian motion near
# H = 0.5. The second set weighs axes and diagonals alike, since a turn by 45° swaps them.
_GRAIN = {
    False: np.array([[0.68, 0.25], [0.04, 0.03], [0, 0], [0, 0]]),
    True: np.array([[0.47, 0.47], [0.03, 0.03], [0, 0], [0, 0]]),
}
_SLOPE = {
    False: np.array([[-0.73, 0.53], [0.05, 0.11], [0, 0.03], [0, 0.01]]),
    True: np.array([[-0.2, -0.2], [0.17, 0.17], [0.02, 0.02], [0.01, 0.01]]),
}


@cache
def layout(invariant: bool) -> dict[str, slice]:
    """Where each group of features is in a signature."""
    classes = _pattern_classes(invariant).max() + 1
    sizes = {
        "lightness": 1,
        "chroma": 2,
        "variances": 3,
        "balance": 3,
        "correlations": 3,
        "detail_color": 6 * LEVELS,
        "grain": 1,
        "slope": 1,
        "profile": LEVELS,
        "peakedness": LEVELS,
        "skew": LEVELS,
        "orientation": LEVELS * (1 if invariant else 4),
        "fine_patterns": classes,
        "coarse_patterns": 2 * classes,
        "chroma_patterns": 20,
        "deviation": 1,
        "hurst": 1,
        "noise": 1,
    }
    ends = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}


def features(found: Statistics, invariant: bool) -> Array:
    """The signature of a region with at least one 3 × 3 square, in the order of `layout`."""
    depth = np.count_nonzero(found.squares)
    filled = np.minimum(np.arange(LEVELS), depth - 1)  # the coarsest level stands in for the rest
    moments = found.moments[filled]
    matrices = [found.covariance[None], moments.sum(axis=1) / 2, moments.reshape(-1, 3, 3)]
    stacked = np.concatenate(matrices)
    totals = np.maximum(stacked.trace(axis1=1, axis2=2), 0)
    stacked += (_FAINT * totals + FLAT)[:, None, None] * _IDENTITY
    colors = stacked[: 1 + LEVELS]
    energies = np.log(np.linalg.det(stacked[1 + LEVELS :])).reshape(LEVELS, 2) / 3

    variances = colors.diagonal(axis1=1, axis2=2)
    logs = np.log(variances)
    balance = logs - logs.sum(axis=1, keepdims=True) / 3
    spreads = np.sqrt(variances[:, _UPPER[0]] * variances[:, _UPPER[1]])
    correlations = np.arctanh(colors[:, *_UPPER] / spreads)

    directions = found.directions[filled] + FLAT
    profile = np.log(directions[:, :2] + directions[:, 2:]).sum(axis=1, keepdims=True) / 2
    square, absolute, signed = found.laplacian[filled].T[..., None]
    patterns = found.patterns[[*filled[:3], 3, 4]]
    groups = {
        "lightness": found.mean[:1],
        "chroma": found.mean[1:],
        "variances": logs[0],
        "balance": balance[0],
        "correlations": correlations[0],
        "detail_color": np.hstack([correlations[1:], balance[1:] / 2]) * _SCALES,
        "grain": np.vdot(energies, _GRAIN[invariant]),
        "slope": np.vdot(energies, _SLOPE[invariant]),
        "profile": (profile - _SHARES @ profile) * _SCALES,
        "peakedness": np.log((square + FLAT) / (absolute**2 + FLAT)) * _SCALES,
        "skew": signed / (square + FLAT) * _SCALES,
        "orientation": _orientation(directions, invariant) * _SCALES,
        "fine_patterns": _roots(patterns[:1], invariant),
        "coarse_patterns": _roots(patterns[1:3], invariant),
        "chroma_patterns": _roots(patterns[3:], True),
        "deviation": np.log(totals[0] + FLAT) / 2,
        "hurst": hurst_from(np.log(totals[1 + LEVELS :] + FLAT).reshape(LEVELS, 2)[:depth]),
        "noise": 1 / found.squares[0],
    }
    return np.concatenate([groups[name] for name in layout(invariant)], axis=None)


def log_detail(signature: Array, invariant: bool) -> float:
    """The log root mean square of the finest second differences in L, up to a constant.

    A signature holds only ratios of these energies, and `grain`, their level over all three
    channels. Taking the colors' share out of that gives L's, exactly so for a gray image.
    """
    group = {
        name: signature[at].reshape(LEVELS, -1) / _SCALES
        for name, at in layout(invariant).items()
        if name in ("detail_color", "profile", "orientation")
    }
    correlations, balance = np.tanh(group["detail_color"][:, :3]), 2 * group["detail_color"][:, 3:]
    determinants = 1 - np.square(correlations).sum(axis=1) + 2 * correlations.prod(axis=1)
    variances = np.exp(balance)
    light = variances[:, 0] - _FAINT / (1 + 3 * _FAINT) * variances.sum(axis=1)
    energies = (
        group["profile"] + (np.log(determinants) / 3 - np.log(np.maximum(light, FLAT)))[:, None]
    )
    lean = np.zeros(LEVELS)  # of the axes over the diagonals
    if not invariant:
        directions = np.exp(group["orientation"])
        lean = np.log(directions[:, ::2].sum(axis=1) / directions[:, 1::2].sum(axis=1)) / 2
    grain = signature[layout(invariant)["grain"]].item()
    offset = grain - np.vdot(energies + np.outer(lean, [1, -1]), _GRAIN[invariant])
    return float(group["profile"][0, 0] + offset) / 2


def _orientation(directions: Array, invariant: bool) -> Array:
    """The log energy in each direction less their mean; or only how unequal they are."""
    logs = np.log(directions)
    if invariant:
        return np.asarray(np.hypot(*(logs[:, :2] - logs[:, 2:]).T)[:, None] / np.sqrt(2))
    return np.asarray(logs - logs.sum(axis=1, keepdims=True) / 4)


def _roots(counts: Array, invariant: bool) -> Array:
    """The square roots of each class's share, which make Euclidean distance Hellinger's."""
    merged = np.array([np.bincount(_pattern_classes(invariant), row) for row in counts])
    return np.asarray(np.sqrt(merged / merged.sum(axis=1, keepdims=True)))


@cache
def _pattern_classes(invariant: bool) -> Array:
    """The class of each of the 256 patterns (Ojala, Pietikäinen and Mäenpää 2002).

    Those whose set bits do not form one arc share a class. Each of the other 58 has its own, or
    with `invariant`, the class of its arc's length.
    """
    codes = np.arange(256, dtype=np.uint8)
    one_arc = np.bitwise_count(codes ^ (codes >> 1 | codes << 7)) <= 2
    keys = np.bitwise_count(codes) if invariant else codes
    return np.unique(np.where(one_arc, keys.astype(int), -1), return_inverse=True)[1]
