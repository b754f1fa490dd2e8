"""The shuffled control: the same values in a random order, which keeps only their histogram."""

import math
from dataclasses import replace

import numpy as np

from texgauge.entropy.field import Field
from texgauge.entropy.result import Result

_SEED = 2017
#: The entries that the control adds to `Result.details`.
CONTROLS = ("shuffled", "shuffled_dequantized")


def shuffle(field: Field | None) -> Field | None:
    """The region's pixels in a fixed random order. Joined channels stay together."""
    if field is None:
        return None
    channels = len(field.values) if field.values.ndim == 4 else 1
    places = np.arange(field.values.size // channels, dtype=np.uint32)
    if field.inside is not None:
        places = places[field.inside.reshape(channels, -1)[0]]
    order = np.random.default_rng(_SEED).permutation(places)

    def moved(own: Field) -> Field:
        """Stray pixels take along that they are outside."""
        arrays = [None if array is None else array.copy() for array in (own.values, own.inside)]
        for array in arrays:
            for plane in () if array is None else array.reshape(channels, -1):
                plane[places] = plane[order]
        values, inside = arrays
        assert values is not None
        return replace(own, values=values, inside=inside, clean=own.clean and moved(own.clean))

    return moved(field)


def with_control(result: Result, control: Result) -> Result:
    values = control.value, control.details.get("dequantized", math.nan)
    return replace(result, details={**result.details, **dict(zip(CONTROLS, values, strict=True))})
