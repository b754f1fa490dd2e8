"""One piece of a calibration's work: make a few images, and call each descriptor with care."""

import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from texgauge.calibration.degradations import DEGRADATIONS
from texgauge.calibration.samples import DEGRADATION, Recipe
from texgauge.core import progress
from texgauge.core.color import ColorImage, quantize
from texgauge.core.types import Array
from texgauge.descriptors.function import FunctionDescriptor
from texgauge.descriptors.protocol import BuiltIn, Descriptor
from texgauge.descriptors.registry import as_descriptor
from texgauge.io.images import UnreadableError


class DescriptorError(ValueError):
    """A descriptor raised, or returned something that cannot be ranked."""


@dataclass(frozen=True)
class Task:
    """Samples from place `start` of a run, to describe as they are and after each degradation."""

    start: int
    samples: tuple[Recipe, ...]
    degradations: tuple[str, ...]
    seed: int


@dataclass(frozen=True)
class Described:
    """A task's result."""

    #: Per descriptor, ``(1 + degradations, samples, ...)``; none if a sample was unreadable.
    signatures: list[Array]
    unreadable: list[str]


_imported = lru_cache(maxsize=32)(as_descriptor)


def run_task(sent: Mapping[str, Descriptor | str], form: str, task: Task) -> Described:
    """Describe a task's images, given in `form`; a descriptor sent by name is imported here."""
    descriptors = {name: _imported(d) if isinstance(d, str) else d for name, d in sent.items()}
    found: dict[str, list[Array]] = {name: [] for name in descriptors}
    unreadable = []
    with progress.listening(None):
        for index, sample in enumerate(task.samples, task.start):
            try:
                original = _as_captured(sample.load(), form)
            except (OSError, ValueError) as error:
                named = isinstance(error, OSError | UnreadableError)
                unreadable.append(str(error) if named else f"{sample.name}: {error}")
                continue
            generator = np.random.default_rng((task.seed, DEGRADATION, 0, index))
            for change in (None, *task.degradations):
                image, label = original, sample.name
                if change:
                    image = _as_captured(DEGRADATIONS[change](original.srgb(), generator), form)
                    label += f" after {change}"
                for name, descriptor in descriptors.items():
                    found[name].append(_signature(name, descriptor, image, label, form))
                    check_shape(name, label, found[name][-1].shape, found[name][0].shape)
                image.forget()
    if unreadable:
        return Described([], unreadable)
    layout = (len(task.samples), 1 + len(task.degradations))
    stacks = [np.reshape(rows, (*layout, *rows[0].shape)) for rows in found.values()]
    return Described([stack.swapaxes(0, 1) for stack in stacks], [])


def _as_captured(pixels: Array, form: str) -> ColorImage:
    """The image as a camera would give it: inside the gamut, and in 8 bits if asked."""
    image = ColorImage(pixels)
    if image.pixels.dtype == np.uint8 or (image.pixels.dtype.kind != "f" and form != "uint8"):
        return image
    clipped = np.clip(image.pixels if image.pixels.dtype.kind == "f" else image.srgb(), 0, 1)
    return ColorImage(
        quantize(np.nan_to_num(clipped)) if form == "uint8" else clipped, image.inside
    )


def is_built_in(descriptor: object, method: str) -> bool:
    """Whether this method is the package's own, and not a subclass's replacement."""
    owner = getattr(getattr(descriptor, method), "__module__", None) or ""
    return isinstance(descriptor, BuiltIn) and owner.startswith("texgauge.")


def _signature(name: str, descriptor: Any, image: ColorImage, label: str, form: str) -> Array:
    try:
        if is_built_in(descriptor, "describe"):
            returned = descriptor.signature(image)
        else:
            returned = descriptor.describe(_delivered(image, form))
        numbers = np.asarray(returned)
    except Exception as error:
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
        pixels = image.converted("lab") if form == "lab" else image.srgb()
    if image.inside is None:
        return pixels
    pixels[~image.inside] = 0
    return np.ma.masked_array(pixels, np.repeat(~image.inside[..., None], 3, axis=2))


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
