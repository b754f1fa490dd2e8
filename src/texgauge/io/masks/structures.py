"""The named regions of a mask: what is known of each, and the choice among them by name."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from texgauge.core.text import first_few
from texgauge.core.types import Array, Box
from texgauge.io.model import without_position


class Structure(NamedTuple):
    """A contoured structure, a segment or a drawn object, as it fits one image."""

    name: str
    category: str | None = None
    #: Why it cannot be measured on that image.
    problem: str | None = None
    note: str = ""
    #: The label value of a segment.
    label: str | None = None


class Patch(NamedTuple):
    """Some pixels or voxels of an image: `inside` has the shape of ``image[box]``."""

    box: Box
    inside: Array


class PlacedStructures(Protocol):
    """The structures of a mask on one series of an image."""

    structures: list[Structure]
    #: Whether a structure has a row even for a volume in which it marks nothing.
    in_every_volume: bool

    def patches(self, number: int, names: Container[str]) -> Iterator[tuple[str, Patch]]:
        """Yield the parts that the structures of these `names` have on a plane of the series."""


def choose(structures: Sequence[Structure], names: Sequence[str]) -> Sequence[Structure]:
    """Return the structures that `names` pick, or all. A name that picks none is a faulty one.

    Each picks by name, failing that by class, and failing that by label value.
    """
    if not names:
        return structures
    picked, lacking = set[Structure](), []
    for name in names:
        matches = (
            [item for item in structures if name in (item.name, without_position(item.name))]
            or [item for item in structures if name == item.category]
            or [item for item in structures if name == item.label]
        )
        picked.update(matches)
        if not matches:
            problem = f"the mask has no region {name!r}; it has {_listed(structures)}"
            lacking.append(Structure(name, problem=problem))
    return [item for item in structures if item in picked] + lacking


def _listed(structures: Sequence[Structure]) -> str:
    names = first_few([item.name for item in structures], 50) or "none"
    classes = sorted({item.category for item in structures if item.category})
    return f"{names}, and the classes {first_few(classes, 50)}" if classes else names


def union_of(patches: Sequence[Patch], axes: int = 2) -> Patch:
    """Return the union of patches, in the box around them."""
    patches = [patch for patch in patches if patch.inside.size]
    if len(patches) < 2:
        return patches[0] if patches else Patch((slice(0, 0),) * axes, np.zeros((0,) * axes, bool))
    box = tuple(
        slice(min(span.start for span in spans), max(span.stop for span in spans))
        for spans in zip(*(patch.box for patch in patches), strict=True)
    )
    union = Patch(box, np.zeros([span.stop - span.start for span in box], bool))
    for patch in patches:
        part_of(union, patch.box)[...] |= patch.inside
    return union


def part_of(patch: Patch, box: Box) -> Array:
    """Return a view of a patch's pixels in a box that lies within its own."""
    spans = zip(box, patch.box, strict=True)
    return patch.inside[*(slice(b.start - own.start, b.stop - own.start) for b, own in spans)]
