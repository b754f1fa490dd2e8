"""The one place that calls a descriptor, which may be a user's code."""

import traceback
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from texgauge.core.arrays import without
from texgauge.core.color import ColorImage
from texgauge.core.types import Array
from texgauge.descriptors.function import FunctionDescriptor
from texgauge.descriptors.protocol import BuiltIn, Descriptor
from texgauge.descriptors.registry import as_descriptor

_named = lru_cache(maxsize=32)(as_descriptor)


class DescriptorError(ValueError):
    """A descriptor raised, or returned something that cannot be ranked."""


def resolved(descriptor: Any) -> Descriptor:
    """`as_descriptor`, which loads a name once in each process."""
    return _named(descriptor) if isinstance(descriptor, str) else as_descriptor(descriptor)


def is_built_in(descriptor: object, method: str) -> bool:
    """Whether this method is the package's own, and not a subclass's replacement."""
    owner = getattr(getattr(descriptor, method), "__module__", None) or ""
    return isinstance(descriptor, BuiltIn) and owner.startswith("texgauge.")


def signature_of(
    name: str, descriptor: Any, image: ColorImage, label: str, form: str = "float"
) -> Array:
    """The checked signature. Errors call the descriptor `name` and the image `label`.

    Users' code gets ``(rows, cols, 3)`` in `form`: sRGB floats from 0 to 1, ``uint8`` or ``lab``.
    """
    try:
        if is_built_in(descriptor, "describe"):
            returned = descriptor.signature(image)
        else:
            returned = descriptor.describe(_delivered(image, form))
        numbers = np.asarray(returned)
    except Exception as error:
        if isinstance(error, ValueError) and is_built_in(descriptor, "describe"):  # its refusal
            raise DescriptorError(f"{label}: {error}") from error
        raise failure(name, label, error) from error
    if numbers.dtype.kind not in "buif" or numbers.size == 0:
        raise DescriptorError(f"{name} returned {returned!r:.60} for {label}; return real numbers")
    signature = np.array(numbers, np.float64, ndmin=1)
    if np.ma.is_masked(returned) or not np.isfinite(signature).all():
        raise DescriptorError(f"{name} returned NaN or infinity for {label}; return finite numbers")
    return signature.ravel() if isinstance(descriptor, FunctionDescriptor) else signature


def _delivered(image: ColorImage, form: str) -> Array:
    """A copy that the descriptor may change; masked where the image has a region."""
    if form == "uint8":
        pixels = np.array(image.pixels, order="C")
    else:
        pixels = image.converted("lab") if form == "lab" else image.srgb().clip(0, 1)
    if image.inside is None:
        return pixels
    pixels[~image.inside] = 0
    return without(pixels, ~image.inside)


def failure(who: str, label: str, error: Exception) -> DescriptorError:
    """The error for an exception in a descriptor, with the first line outside this package."""
    package = Path(__file__).parents[1]
    frames = traceback.extract_tb(error.__traceback__)
    places = [
        f" ({f.filename}, line {f.lineno})"
        for f in frames
        if package not in Path(f.filename).parents
    ]
    cause = f"{type(error).__name__}: {error}{''.join(places[:1])}"
    return DescriptorError(f"{who} failed on the image {label}: {cause}")


def check_shape(name: str, label: str, shape: tuple[int, ...], usual: tuple[int, ...]) -> None:
    """Refuse a signature that cannot be stacked with the others."""
    if shape != usual:
        raise DescriptorError(
            f"{name} returned a signature of shape {shape} for {label}, and of {usual} for other "
            "images; return the same length for all"
        )
