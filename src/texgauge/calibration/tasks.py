"""One piece of a calibration's work: make a few images, and call each descriptor with care."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from texgauge.calibration.degradations import DEGRADATIONS
from texgauge.calibration.samples import DEGRADATION, Recipe
from texgauge.core import progress
from texgauge.core.color import ColorImage, quantize
from texgauge.core.errors import UnreadableError
from texgauge.core.types import Array
from texgauge.descriptors.calling import check_shape, resolved, signature_of
from texgauge.descriptors.protocol import Descriptor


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


def run_task(sent: Mapping[str, Descriptor | str], form: str, task: Task) -> Described:
    """Describe a task's images, given in `form`; a descriptor sent by name is imported here."""
    descriptors = {name: resolved(d) for name, d in sent.items()}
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
                    found[name].append(signature_of(name, descriptor, image, label, form))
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
