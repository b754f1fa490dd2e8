"""Sums that vectorize. Without fastmath the compiler may not reorder one sum, so each moment has
`LANES` running sums side by side, which are added up at the end."""

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.types import Array

LANES = 264  # a power of two would put all moments on the same cache sets


@kernel
def totals(lanes: Array, used: int) -> Array:
    """The sum of each moment, over its first `used` lanes."""
    sums = np.zeros(len(lanes) // LANES)
    for lane in range(min(used, LANES)):
        for moment in range(len(sums)):
            sums[moment] += lanes[lane + moment * LANES]
    return sums
