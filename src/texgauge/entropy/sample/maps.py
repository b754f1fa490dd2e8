"""Maps of sample entropy, which count the pairs of many windows at once with `window_counts`."""

import math

import numpy as np

from texgauge.core.types import Array, Box
from texgauge.entropy.templates import Templates
from texgauge.entropy.window_counts import (
    CountWithin,
    map_tiles,
    pairs_per_window,
    templates_per_window,
    window_stats,
)
from texgauge.entropy.windows import REMEASURE, Windows


def sample_map(
    templates: Templates, windows: Windows, r: float, tolerance: float | None
) -> dict[str, Array] | None:
    """Return the map in nats, or `None` if measuring each window is quicker.

    Without a `tolerance`, each window takes `r` times its own standard deviation.
    """
    count = math.prod(windows.positions(templates))
    if 4 * pairs_per_window(templates, windows) > 8e4 + count * (60 + count / 100):
        return None
    stats = window_stats(templates.image, windows)
    remeasure = stats.on_grid
    limits = r * stats.deviation if tolerance is None else np.full(windows.shape, float(tolerance))
    if templates.image.discrete:
        if tolerance is None:  # only exact arithmetic can tell on which side of a level these lie
            near_level = np.abs(limits - np.rint(limits)) < 1e-10 * (limits + stats.high)
            remeasure |= near_level & (limits > 0.5)
        limits = np.floor(limits) + 0.5
    flat = stats.low == stats.high
    remeasure |= (limits == 0) & ~flat
    limits = np.where(flat, 0, np.nan_to_num(limits))

    def tile(box: Box, count_within: CountWithin) -> Array:
        tile_limits = limits[box][..., None].copy()
        b = count_within(tile_limits, templates.inner)[..., 0]
        a = count_within(tile_limits, templates.depth)[..., 0]
        return np.asarray(np.log(np.divide(b, a, np.full(a.shape, np.nan), where=a > 0)))

    values = map_tiles(templates, windows, tile)
    values[flat & (templates_per_window(templates, windows) > 1)] = 0
    return {"value": values, REMEASURE: remeasure}
