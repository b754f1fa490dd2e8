"""Recipes for images. They are small and picklable, so each image is made where it is described.

A folder of photographs, one subfolder per class, in place of a scale.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from texgauge.core.color import quantize
from texgauge.core.types import Array, PathName, Seed
from texgauge.io.discovery import find_images
from texgauge.io.files import ImageFile, stamp
from texgauge.io.reading import read_color
from texgauge.synthesis.color import colored
from texgauge.synthesis.fractal import standard_fields

# A seed is (the run's, one of these, the repeat, the image), so no two uses share numbers.
TEXTURE, SCATTER, LADDER, ORDER, RESAMPLING, DEGRADATION = range(6)

#: Every image is compared with every other, and confusions are kept for every pair of classes.
MAX_IMAGES, MAX_CLASSES = 20_000, 4_000

_last_fields = lru_cache(maxsize=1)(standard_fields)  # a ladder recolors one draw many times


class Recipe(Protocol):
    """An image that can be loaded on demand; its ``repr`` changes whenever the image would."""

    @property
    def name(self) -> str:
        """How errors refer to it."""

    def load(self) -> Array:
        """Gray or sRGB pixels."""


@dataclass(frozen=True)
class Fractal:
    """The arguments of one `color_fbm` call."""

    label: str
    shape: tuple[int, int]
    hurst: float
    mean: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    method: str
    spread: str
    rng: tuple[int, ...]
    #: 8 to clip and round as an 8-bit file would.
    bits: int | None = None

    @property
    def name(self) -> str:
        mean = ", ".join(f"{value:.4g}" for value in self.mean)
        return f"{self.label} (mean {mean}; hurst {self.hurst:g}; rng {list(self.rng)})"

    def unclipped(self) -> Array:
        """sRGB floats, with the colors outside the gamut."""
        fields = _last_fields(3, self.shape, self.hurst, self.method, self.rng)
        return colored(fields, np.array(self.mean), np.array(self.covariance), self.spread)

    def load(self) -> Array:
        return quantize(self.unclipped()) if self.bits else self.unclipped()


@dataclass(frozen=True)
class Collection:
    """Images in classes, and the experiments that they allow."""

    name: str
    samples: list[Recipe]
    #: Each sample's index into `classes`.
    labels: Array
    classes: list[str]
    #: For each experiment, a number per class; only classes with the same number compete.
    groups: dict[str, Array]
    #: Each class's Hurst value, where it is known.
    hurst: Array | None = None


def check_size(what: str, images: int, classes: int = 0) -> None:
    """Refuse a collection past the limits."""
    for count, limit, unit in ((images, MAX_IMAGES, "images"), (classes, MAX_CLASSES, "classes")):
        if count > limit:
            raise ValueError(f"{what} has {count:,} {unit}, past the limit of {limit:,}; use fewer")


def as_seed(rng: Seed) -> int:
    """One integer that stands for `rng`; a generator advances."""
    if isinstance(rng, int | np.integer) and rng >= 0:
        return int(rng)
    try:
        return int(np.random.default_rng(rng).integers(1 << 63))
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"rng={rng!r} is not a seed; pass an integer from 0 up, or a NumPy generator"
        ) from error


def frozen(numbers: Array) -> Any:
    """An array as nested tuples of floats."""
    return tuple(numbers.tolist() if numbers.ndim == 1 else map(frozen, numbers))


@dataclass(frozen=True)
class Photograph:
    """One page of a file."""

    name: str
    path: str
    page: int
    #: Size and time, so that saved work on an older file is not reused.
    stamp: tuple[int, int] | None

    def load(self) -> Array:
        return read_color(self.path, page=self.page)


def folder_collection(folder: PathName) -> Collection:
    """Every page of every image below `folder`; its class is the subfolder at the top."""
    if not Path(folder).is_dir():
        raise ValueError(f"folder={str(folder)!r} is not a folder; name one that exists")
    classes: dict[str, list[Recipe]] = {}
    unreadable = []
    entries = find_images(folder).entries
    check_size(str(folder), len(entries))
    for entry in entries:
        label, *below = Path(entry.relative).parts
        if not below:
            raise ValueError(f"{entry.name} has no class; move it into a subfolder of {folder}")
        try:
            with ImageFile(entry.path) as file:
                pages = file.pages
        except (OSError, ValueError) as error:
            unreadable.append(str(error))
            continue
        for page in range(pages):
            name = entry.name if pages == 1 else f"{entry.name}, page {page}"
            classes.setdefault(label, []).append(
                Photograph(name, entry.path, page, stamp(entry.path))
            )
    if unreadable:
        raise unreadable_error(unreadable)
    sizes = [len(members) for members in classes.values()]
    if len(classes) < 2:
        raise ValueError(f"{folder} holds one class; give it a subfolder for each of two or more")
    if alone := [label for label, members in classes.items() if len(members) < 2]:
        raise ValueError(
            f"the class {alone[0]!r} in {folder} has one image, which could only find itself; "
            "add another, or cut it into tiles"
        )
    check_size(str(folder), sum(sizes), len(sizes))
    return Collection(
        f"{Path(folder).resolve().name}/",  # the slash keeps it apart from a scale of that name
        [photograph for members in classes.values() for photograph in members],
        np.repeat(np.arange(len(sizes)), sizes),
        list(classes),
        {"all": np.zeros(len(sizes), int)},
    )


def unreadable_error(messages: list[str]) -> OSError:
    """One error for all the bad files: a score without them would be of another collection."""
    listing = "".join(f"\n  {message}" for message in sorted(messages)[:20])
    if len(messages) > 20:
        listing += f"\n  and {len(messages) - 20:,} more"
    return OSError(f"some images could not be read; mend or remove them:{listing}")
