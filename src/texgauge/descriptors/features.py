"""The features of a `Multiscale` signature, computed from the statistics of a pyramid.

Features are logarithms, ratios and square roots of shares, so that a difference means about the
same at any value, and plain Euclidean distance can compare each group. The Hurst exponent is that
of the fractional Brownian motion whose pyramid is most like the texture's.
"""

from functools import cache

import numpy as np

from texgauge.core.types import Array
from texgauge.descriptors.pyramid import LEVELS, Statistics

# Second differences tell H apart up to 2. The grid steps over 1, where the energies vanish.
_HURST_GRID = np.linspace(1e-6, 2 - 1e-6, 100)

#: The squared ΔE below which there is no texture.
FLAT = 1e-6
#: This share of the total variance is added to each channel's, so a fainter one counts as gray.
_RELATIVE_RIDGE = 1e-3
_UPPER = np.triu_indices(3, 1)

#: Features are scaled by these, so that a group's squared distance is a mean over the levels. The
#: coarsest level has the fewest pixels, and counts half.
_LEVEL_WEIGHTS = np.array([2, 2, 2, 1]) / 7
LEVEL_SCALES = np.sqrt(_LEVEL_WEIGHTS)[:, None]

# Weights on the log energies, by level, along the axes and the diagonals. They are the generalized
# least squares estimates, rounded, of the energy and of H in fractional Brownian motion near
# H = 0.5. The rotation-invariant set, under the key True, weights axes and diagonals alike, since
# a rotation by 45° swaps them.
_GRAIN_WEIGHTS = {
    False: np.array([[0.68, 0.25], [0.04, 0.03], [0, 0], [0, 0]]),
    True: np.array([[0.47, 0.47], [0.03, 0.03], [0, 0], [0, 0]]),
}
_SLOPE_WEIGHTS = {
    False: np.array([[-0.73, 0.53], [0.05, 0.11], [0, 0.03], [0, 0.01]]),
    True: np.array([[-0.2, -0.2], [0.17, 0.17], [0.02, 0.02], [0.01, 0.01]]),
}


def hurst_from(energies: Array) -> float:
    """Estimate the Hurst exponent H from the energies of a pyramid of 2 × 2 means.

    `energies` is ``(levels, 2)``: the logarithms of the mean squared second differences along the
    axes and along the diagonals. H is 0 for white noise, and between 1 and 2 for images smoother
    than any fractal, such as blurred ones.
    """
    return float(_hurst(energies))


def _hurst(energies: Array) -> Array:
    weights, slopes = _slope_table(energies.shape[-2])
    return np.asarray(np.interp((energies * weights).sum(axis=(-2, -1)), slopes, _HURST_GRID))


@cache
def _slope_table(levels: int) -> tuple[Array, Array]:
    """Return the weights of a regression on the log lag, and the slope it gives for each H."""
    level, diagonal = np.indices((levels, 2))
    lag, precision = level + diagonal / 2, 0.5**level
    weights = precision * (lag - np.average(lag, weights=precision))
    expected = [
        [_expected_energy(1 << j, step) for step in ((0, 1), (1, 1))] for j in range(levels)
    ]
    return weights, np.einsum("jd,jdh->h", weights, np.log(expected))


def _expected_energy(block: int, step: tuple[int, int]) -> Array:
    """Return, for each H, the mean squared second difference of block means, up to a factor."""
    down, right = np.mgrid[1 - block : block, 1 - block : block].reshape(2, -1)
    # This is the share of the pixel pairs of two blocks that lie at each offset.
    share = (block - abs(down)) * (block - abs(right)) / block**4

    def variogram(lag: int) -> Array:
        squared = (down + lag * block * step[0]) ** 2 + (right + lag * block * step[1]) ** 2
        return np.asarray((share * squared ** _HURST_GRID[:, None]).sum(axis=1))

    return np.asarray(abs(4 * variogram(1) - variogram(2) - 3 * variogram(0)))


@cache
def layout(invariant: bool) -> dict[str, slice]:
    """Return the slice of a signature that holds each group of features."""
    classes = pattern_classes(invariant).max() + 1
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


def features(stats: Statistics, invariant: bool) -> Array:
    """Return the signature of a region with at least one 3 × 3 square, ordered as `layout`.

    The statistics of many windows, along further first axes, give a signature for each.
    """
    many, depth = stats.mean.shape[:-1], np.count_nonzero(stats.squares)
    # In a small region, the coarsest level that exists stands in for those that do not.
    filled = np.minimum(np.arange(LEVELS), depth - 1)
    moments = stats.moments.take(filled, -4)
    matrices = stats.covariance[..., None, :, :], moments.sum(axis=-3) / 2
    stacked = np.concatenate([*matrices, moments.reshape(*many, -1, 3, 3)], axis=-3)
    diagonals, crossed = stacked.diagonal(axis1=-2, axis2=-1), stacked[..., _UPPER[0], _UPPER[1]]
    totals = np.maximum(diagonals @ np.ones(3), 0)
    diagonals = diagonals + (_RELATIVE_RIDGE * totals + FLAT)[..., None]
    correlations = crossed / np.sqrt(diagonals[..., _UPPER[0]] * diagonals[..., _UPPER[1]])
    logs = np.log(diagonals)
    mean_logs = logs @ np.ones(3) / 3
    balance = logs - mean_logs[..., None]
    determinants = _determinants(correlations[..., 1 + LEVELS :, :])
    energies = mean_logs[..., 1 + LEVELS :] + np.log(determinants) / 3
    correlations = np.arctanh(correlations[..., : 1 + LEVELS, :])
    details = correlations[..., 1:, :], balance[..., 1 : 1 + LEVELS, :] / 2
    plain_energies = np.log(totals[..., 1 + LEVELS :] + FLAT).reshape(*many, LEVELS, 2)

    scales = LEVEL_SCALES[:, 0]
    directions = stats.directions.take(filled, -2) + FLAT
    profile = np.log(directions[..., :2] + directions[..., 2:]) @ np.full(2, 0.5)
    square, absolute, signed = np.moveaxis(stats.laplacian.take(filled, -2), -1, 0)
    patterns = stats.patterns.take([*filled[:3], 3, 4], -2)
    groups = {
        "lightness": stats.mean[..., :1],
        "chroma": stats.mean[..., 1:],
        "variances": logs[..., 0, :],
        "balance": balance[..., 0, :],
        "correlations": correlations[..., 0, :],
        "detail_color": np.concatenate(details, axis=-1) * LEVEL_SCALES,
        "grain": energies @ _GRAIN_WEIGHTS[invariant].ravel(),
        "slope": energies @ _SLOPE_WEIGHTS[invariant].ravel(),
        "profile": (profile - (profile @ _LEVEL_WEIGHTS)[..., None]) * scales,
        "peakedness": np.log((square + FLAT) / (absolute**2 + FLAT)) * scales,
        "skew": signed / (square + FLAT) * scales,
        "orientation": _orientation(directions, invariant) * LEVEL_SCALES,
        "fine_patterns": _root_shares(patterns[..., :1, :], invariant),
        "coarse_patterns": _root_shares(patterns[..., 1:3, :], invariant),
        "chroma_patterns": _root_shares(patterns[..., 3:, :], True),
        "deviation": np.log(totals[..., 0] + FLAT) / 2,
        "hurst": _hurst(plain_energies[..., :depth, :]),
        "noise": np.full(many, 1 / stats.squares[0]),
    }
    return np.concatenate([groups[name].reshape(*many, -1) for name in layout(invariant)], axis=-1)


def _determinants(correlations: Array) -> Array:
    """Return the determinants of 3 × 3 correlation matrices, from their upper triangles."""
    a, b, c = correlations[..., 0], correlations[..., 1], correlations[..., 2]
    return np.asarray(1 - a * a - b * b - c * c + 2 * a * b * c)


def log_detail(signature: Array, invariant: bool) -> float:
    """Return the log root mean square of the finest second differences in L, up to a constant.

    A signature holds only ratios of these energies, and `grain`, their level over all three
    channels. Taking the colors' share out of that gives L's, exactly so for a gray image.
    """
    group = {
        name: signature[span].reshape(LEVELS, -1) / LEVEL_SCALES
        for name, span in layout(invariant).items()
        if name in ("detail_color", "profile", "orientation")
    }
    correlations, balance = np.tanh(group["detail_color"][:, :3]), 2 * group["detail_color"][:, 3:]
    determinants = _determinants(correlations)
    variances = np.exp(balance)
    lightness_variance = variances[:, 0] - _RELATIVE_RIDGE / (
        1 + 3 * _RELATIVE_RIDGE
    ) * variances.sum(axis=1)
    energies = (
        group["profile"]
        + (np.log(determinants) / 3 - np.log(np.maximum(lightness_variance, FLAT)))[:, None]
    )
    axis_excess = np.zeros(LEVELS)  # Half the log ratio of the axes' energy to the diagonals'.
    if not invariant:
        directions = np.exp(group["orientation"])
        axis_excess = np.log(directions[:, ::2].sum(axis=1) / directions[:, 1::2].sum(axis=1)) / 2
    grain = signature[layout(invariant)["grain"]].item()
    offset = grain - np.vdot(energies + np.outer(axis_excess, [1, -1]), _GRAIN_WEIGHTS[invariant])
    return float(group["profile"][0, 0] + offset) / 2


def _orientation(directions: Array, invariant: bool) -> Array:
    """Return the centered log energy of each direction, or with `invariant` their anisotropy."""
    logs = np.log(directions)
    if invariant:
        ratios = logs[..., :2] - logs[..., 2:]
        return np.asarray(np.sqrt(np.square(ratios) @ np.full((2, 1), 0.5)))
    return np.asarray(logs - logs.sum(axis=-1, keepdims=True) / 4)


def _root_shares(counts: Array, invariant: bool) -> Array:
    """Return the root of each pattern class's share, so that distances are Hellinger's."""
    if counts.shape[-1] == 256:  # The counts of windows are by class already.
        counts = np.array([np.bincount(pattern_classes(invariant), row) for row in counts])
    return np.asarray(np.sqrt(counts / (counts @ np.ones((counts.shape[-1], 1)))))


@cache
def pattern_classes(invariant: bool) -> Array:
    """Return the class of each of the 256 local binary patterns (Ojala et al. 2002).

    A pattern is uniform if its set bits form one arc. All others share a class. Each of the 58
    uniform ones has its own class, or with `invariant`, the class of its arc's length.
    """
    codes = np.arange(256, dtype=np.uint8)
    uniform = np.bitwise_count(codes ^ (codes >> 1 | codes << 7)) <= 2
    keys = np.bitwise_count(codes) if invariant else codes
    return np.unique(np.where(uniform, keys.astype(int), -1), return_inverse=True)[1]
