"""The smallest faults that a reference catches when they are put into its own samples."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texgauge.core.types import Array
from texgauge.inspection.detectors import local, overall, tiles
from texgauge.inspection.framing.surface import Framing
from texgauge.inspection.model import Model
from texgauge.inspection.photos import Photo
from texgauge.io.source import Page, Source

#: A fault counts as caught when this share of the samples fail with it.
CAUGHT = 0.9
#: Spots are put into this many samples, since each try filters a whole image again.
SPOTTED = 10

_DEPTHS = (1, 1.5, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 30, 40)  # in L, which is ΔE
_LARGEST = {"color": 50.0, "contrast": 9.0, "roughness": 1.0}


class Fault(NamedTuple):
    """A kind of fault, and the least amount of it that is caught; None if none tried is."""

    #: ``color``, ``contrast``, ``roughness``, ``spot`` or ``scratch``.
    kind: str
    #: A ΔE; for contrast a factor, and for roughness a change of H.
    amount: float | None
    #: The diameter of a spot or the length of a scratch, in pixels.
    size: int | None = None

    @property
    def words(self) -> tuple[str, str]:
        """The fault, and the amount with its unit."""
        names = {"spot": "a spot {} pixels across", "scratch": "a scratch {} pixels long"}
        name = names.get(self.kind, f"a change of {self.kind}").format(self.size)
        form = {"contrast": "× {:.2f}", "roughness": "H ± {:.2f}"}.get(self.kind, "ΔE {:.3g}")
        if self.amount is not None:
            return name, form.format(round(self.amount, 2))
        most = _LARGEST.get(self.kind, _DEPTHS[-1]) + (self.kind == "contrast")
        return name, f"not reliably, up to {form.format(most)}"


def global_faults(model: Model, threshold: float, features: Array) -> list[Fault]:
    """The changes of the whole surface, each in the direction in which it is hardest to see."""

    def caught(test: str, size: float) -> bool:
        scores = model.global_scores(overall.changed(features, test, size)).max(axis=2)
        return bool((scores > threshold).mean(axis=1).min() >= CAUGHT)

    faults = []
    for test, largest in _LARGEST.items():
        sizes = np.geomspace(largest / 5000, largest, 512).tolist()
        first = bisect_left(sizes, True, key=partial(caught, test))
        amount = sizes[first] + (test == "contrast") if first < len(sizes) else None
        faults.append(Fault(test, amount))
    return faults


@dataclass(frozen=True)
class Spotting:
    """Puts spots and a scratch into a sample. It is pickled and sent to the workers."""

    model: Model
    threshold: float
    framing: Framing
    #: The kinds and sizes of the marks.
    marks: Sequence[tuple[str, int]]

    def __call__(self, item: tuple[int, Source, Source | None, int]) -> list[float]:
        """For each mark the least depth that is caught, or infinity; the number seeds the place."""
        number, image, mask, page = item
        photo = Photo.of_page(Page.of(image, page), mask)
        planes = tiles.convert(self.framing.surface(photo.pixels, photo.mask).image).planes
        rng = np.random.default_rng(number)
        # Marks are dark, unless the surface leaves no room for that.
        sign = -1 if np.nanmean(planes[0]) > _DEPTHS[-1] * 0.75 else 1

        def caught(mark: tuple[Array, ...], depth: float) -> bool:
            before = planes[0][mark]
            planes[0][mark] = np.clip(before + sign * depth, 0, 100)
            score = self.model.local_scores(local.peaks(local.scan(planes))[None])[0]
            planes[0][mark] = before
            return bool(score > self.threshold)

        depths = []
        for kind, size in self.marks:
            mark = _placed(kind, size, ~np.isnan(planes[0]), rng)
            depths.append((*_DEPTHS, np.inf)[bisect_left(_DEPTHS, True, key=partial(caught, mark))])
        return depths

    def faults(self, depths: Sequence[Sequence[float]]) -> list[Fault]:
        """From the results for several samples."""
        needed = np.quantile(depths, CAUGHT, axis=0, method="inverted_cdf").tolist()
        return [
            Fault(kind, depth if depth < np.inf else None, size)
            for (kind, size), depth in zip(self.marks, needed, strict=True)
        ]


def marks_for(side: float) -> list[tuple[str, int]]:
    """Two spots and a scratch, for a surface of about this side."""
    small = max(round(side / 100), 3)
    return [("spot", small), ("spot", 4 * small), ("scratch", 10 * small)]


def _placed(kind: str, size: int, inside: Array, rng: np.random.Generator) -> tuple[Array, ...]:
    """The pixels of a mark, at a random place in the inner part of the region."""
    step = max(min(inside.shape) // 64, 1)
    depth = ndimage.distance_transform_cdt(np.pad(inside[::step, ::step], 1))[1:-1, 1:-1]
    center = rng.choice(np.argwhere(depth >= depth.max() / 3)) * step
    down, right = np.mgrid[:size, :size] - (size - 1) / 2
    drawn = np.hypot(down, right) <= size / 2
    if kind == "scratch":
        angle = rng.uniform(0, np.pi)
        drawn &= np.abs(down * np.cos(angle) - right * np.sin(angle)) <= size / 60
    at = np.argwhere(drawn) + center - size // 2
    return tuple(at[((at >= 0) & (at < inside.shape)).all(axis=1)].T)
