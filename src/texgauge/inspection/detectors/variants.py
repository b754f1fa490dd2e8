"""Find the colors that a product comes in, so that the colors between them are not normal."""

import numpy as np

from texgauge.core.types import Array
from texgauge.inspection.detectors.sampling import scattered

_MOST, _FEWEST_SAMPLES = 8, 3
#: Two variants are at least this many of their own deviations apart, and this ΔE. Halving an even
#: spread of colors gives 3.5 deviations.
_DEVIATIONS, _DELTA_E = 8.0, 2.0
_STEADIEST = 0.05  # ΔE
_CLUSTERED = 256  # samples


def variant_colors(colors: Array) -> Array:
    """The centers of the clearly separate groups among ``(n, 3)`` CIELAB; most often just one."""
    from scipy.cluster.hierarchy import fcluster, linkage

    colors = colors[np.lexsort(colors.T)][scattered(len(colors), _CLUSTERED)]
    if len(colors) < 2 * _FEWEST_SAMPLES or np.linalg.norm(np.ptp(colors, axis=0)) < _DELTA_E:
        return np.array([colors.mean(axis=0)])
    labels = fcluster(
        linkage(colors, "ward"), min(_MOST, len(colors) // _FEWEST_SAMPLES), "maxclust"
    )
    groups = [colors[labels == label] for label in np.unique(labels)]
    while len(groups) > 1:
        first, second, apart = _closest(groups)
        if apart >= 1:
            break
        groups[first] = np.vstack([groups[first], groups.pop(second)])
    large = [group for group in groups if len(group) >= _FEWEST_SAMPLES] or [colors]
    return np.array([group.mean(axis=0) for group in large])


def _closest(groups: list[Array]) -> tuple[int, int, float]:
    """The pair that is least apart, and by what share of the distance that variants need."""
    centers = np.array([group.mean(axis=0) for group in groups])
    away = np.vstack([group - center for group, center in zip(groups, centers, strict=True)])
    covariance = away.T @ away / (len(away) - len(groups)) + _STEADIEST**2 * np.eye(3)
    first, second = np.triu_indices(len(groups), 1)
    steps = centers[first] - centers[second]
    deviations = np.sqrt((steps * np.linalg.solve(covariance, steps.T).T).sum(axis=1))
    apart = np.minimum(deviations / _DEVIATIONS, np.linalg.norm(steps, axis=1) / _DELTA_E)
    pair = apart.argmin()
    return int(first[pair]), int(second[pair]), float(apart[pair])
