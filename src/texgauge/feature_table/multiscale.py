"""The multiscale signature of one channel of measured values, which needs no white level."""

import math
from dataclasses import replace

import numpy as np

from texgauge.core.types import Array
from texgauge.descriptors.features import LEVEL_SCALES, features, layout
from texgauge.descriptors.pyramid import LEVELS, gray_statistics
from texgauge.feature_table.catalog import PATTERN_SCALES, SCALES, features_of

#: Values are scaled to this deviation, about that of a photograph's lightness.
_DEVIATION = 10.0
#: A level with fewer 3 × 3 squares gives no features: they would mostly tell how few it has.
_MIN_SQUARES = 8
#: The level that each feature needs, in the order of `catalog`.
_NEEDS = np.array(
    [-1, -1, 0, 0, 0, *range(1, LEVELS), *[*range(LEVELS)] * 3]
    + [level for level in range(len(PATTERN_SCALES)) for _ in range(10)]
)


def multiscale_features(values: Array, inside: Array) -> tuple[Array, str]:
    """Return the features of a region of a volume, and why some are NaN."""
    out = np.full(len(features_of("multiscale")), np.nan)
    region = values[inside]
    out[0], deviation = region.mean(), region.std()
    if region.min() == region.max():
        return out, "it is flat"
    out[1] = math.log(deviation)
    stats = gray_statistics(
        np.where(inside, (values - out[0]) * (_DEVIATION / deviation), 0), inside
    )
    depth = int(np.cumprod(stats.squares >= _MIN_SQUARES).sum())
    if depth:
        signature = features(
            replace(stats, squares=stats.squares * (np.arange(LEVELS) < depth)), True
        )
        group = {name: signature[span] for name, span in layout(True).items()}
        profile, *by_level = (
            group[name] / LEVEL_SCALES[:, 0]
            for name in ("profile", "peakedness", "skew", "orientation")
        )
        grain = np.log(stats.moments[0, :, 0, 0].mean() / _DEVIATION**2 + 1e-12)
        overall = grain, group["slope"], group["hurst"], profile[1:] - profile[0]
        patterns = group["fine_patterns"], group["coarse_patterns"]
        out[2:] = np.concatenate([*overall, *by_level, *patterns], axis=None)
        out[depth <= _NEEDS] = np.nan
    return out, f"it is too small for the scale of {SCALES[depth % LEVELS]} px"
