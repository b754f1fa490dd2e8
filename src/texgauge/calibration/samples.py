"""The images of a calibration: generated fractals, or photographs with a subfolder per class.

A sample only says how to get its pixels. It is small and picklable, so the image is made or read
by the worker that describes it.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from texgauge.core.color import quantize
from texgauge.core.types import Array, PathName, Seed
from texgauge.io.discovery import find_images
from texgauge.io.files import stamp
from texgauge.io.loader import LoadOptions, Page, load_color, opened, select_pages
from texgauge.synthesis.color import mix_into_color
from texgauge.synthesis.fractal import standard_fields

# Every generator is seeded with (the run's seed, one of these purposes, the repeat, the image), so
# no two uses share random numbers.
TEXTURE, SCATTER, LADDER, ORDER, RESAMPLING, DEGRADATION = range(6)

#: Every image is compared with every other, and confusions are kept for every pair of classes.
MAX_IMAGES, MAX_CLASSES = 20_000, 4_000

# Measuring resolution gives many colors in a row to the same three surfaces.
_cached_fields = lru_cache(maxsize=1)(standard_fields)


class Sample(Protocol):
    """An image that can be loaded on demand; its ``repr`` changes whenever the image would."""

    @property
    def name(self) -> str:
        """The name by which errors refer to it."""

    def load(self) -> Array:
        """Return gray or sRGB pixels."""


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
    #: With 8, the image is clipped and rounded as in an 8-bit file.
    bits: int | None = None

    @property
    def name(self) -> str:
        mean = ", ".join(f"{value:.4g}" for value in self.mean)
        return f"{self.label} (mean {mean}; hurst {self.hurst:g}; rng {list(self.rng)})"

    def unclipped(self) -> Array:
        """Return sRGB floats, which keep the colors outside the gamut."""
        fields = _cached_fields(3, self.shape, self.hurst, self.method, self.rng)
        return mix_into_color(fields, np.array(self.mean), np.array(self.covariance), self.spread)

    def load(self) -> Array:
        return quantize(self.unclipped()) if self.bits else self.unclipped()


@dataclass(frozen=True)
class Collection:
    """Images in classes, and the experiments that they allow."""

    name: str
    samples: list[Sample]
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
    """Return one integer that stands for `rng`. This advances a generator."""
    if isinstance(rng, int | np.integer) and rng >= 0:
        return int(rng)
    try:
        return int(np.random.default_rng(rng).integers(1 << 63))
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"rng={rng!r} is not a seed; pass an integer from 0 up, or a NumPy generator"
        ) from error


def as_tuples(numbers: Array) -> Any:
    """Return an array as nested tuples, which can be hashed and compared."""
    return tuple(numbers.tolist() if numbers.ndim == 1 else map(as_tuples, numbers))


@dataclass(frozen=True)
class Photograph:
    """One page of a file."""

    name: str
    path: str
    page: int
    #: The file's size and time, which keep saved work on an older version from being reused.
    stamp: tuple[int, int] | None
    loading: LoadOptions

    def load(self) -> Array:
        pixels, inside = load_color(Page.of(self.path, self.page), None, self.loading)
        return pixels if inside is None else np.where(inside[..., None], pixels, np.nan)


def folder_collection(folder: PathName, loading: LoadOptions) -> Collection:
    """Return every page of every image below `folder`, classed by its topmost subfolder."""
    if not Path(folder).is_dir():
        raise ValueError(f"folder={str(folder)!r} is not a folder; name one that exists")
    classes: dict[str, list[Sample]] = {}
    unreadable = []
    entries = find_images(folder).entries
    check_size(str(folder), len(entries))
    for entry in entries:
        label, *below = Path(entry.relative).parts
        if not below:
            raise ValueError(f"{entry.name} has no class; move it into a subfolder of {folder}")
        try:
            with opened(entry.path) as file:
                pages = select_pages(file, loading)
        except (OSError, ValueError) as error:
            unreadable.append(str(error))
            continue
        for page in pages:
            name = entry.name if file.pages == 1 else f"{entry.name}, page {page}"
            classes.setdefault(label, []).append(
                Photograph(name, entry.path, page, stamp(entry.path), loading)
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
        f"{Path(folder).resolve().name}/",  # The slash tells it from a scale of that name.
        [photograph for members in classes.values() for photograph in members],
        np.repeat(np.arange(len(sizes)), sizes),
        list(classes),
        {"all": np.zeros(len(sizes), int)},
    )


def unreadable_error(messages: list[str]) -> OSError:
    """Return one error for all bad files, since a score without them would be another score."""
    listing = "".join(f"\n  {message}" for message in sorted(messages)[:20])
    if len(messages) > 20:
        listing += f"\n  and {len(messages) - 20:,} more"
    return OSError(f"some images could not be read; mend or remove them:{listing}")
