"""The Hurst value of the fractal whose pyramid is most like a texture's."""

from functools import cache

import numpy as np

from texgauge.core.types import Array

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
