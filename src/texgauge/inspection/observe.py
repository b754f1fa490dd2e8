"""The first pass over the samples: measure each page, and tell which pages show one part."""

import json
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from texgauge.batch.engine import CRASHED, Job, Runner, pack_arrays, unpack_arrays
from texgauge.core.errors import BadMaskError, SettingError, UnreadableError, unexpected
from texgauge.core.text import with_article
from texgauge.core.types import Array
from texgauge.inspection.framing import Framing, UnusableError
from texgauge.inspection.photos import Measured, Observation, Photo, measure
from texgauge.inspection.repeats import detail
from texgauge.inspection.samples import GoodImage, content_keys, number_parts, thumbnail


class UsablePage(NamedTuple):
    """What is kept of a page that could be measured."""

    sample: Observation
    #: The share of the frame that is inspected.
    share: float
    thumbnail: Array
    detail: Array

    @classmethod
    def of(cls, measured: Measured, photo: Photo) -> Self:
        share = measured.sample.side**2 / math.prod(np.shape(photo.pixels)[:2])
        scene = measured.scene
        return cls(measured.sample, share, thumbnail(scene.pyramid[0][0]), detail(scene))


def parts_of(
    labels: Sequence[Hashable | None], pages: Sequence[UsablePage]
) -> tuple[Array, list[bytes]]:
    """Return the number of the part that each page shows, and the key of its content."""
    keys = content_keys(np.array([page.sample.features for page in pages]))
    thumbnails = np.array([page.thumbnail for page in pages])
    return number_parts(labels, keys, thumbnails, np.array([page.detail for page in pages])), keys


def by_part(
    usable: Sequence[tuple[GoodImage, UsablePage]],
) -> tuple[list[GoodImage], list[Observation], Array]:
    """Return the samples and their parts, in an order that is free of how they were listed."""
    parts, keys = parts_of([image.group for image, _ in usable], [page for _, page in usable])
    order = sorted(range(len(usable)), key=lambda index: (parts[index], keys[index]))
    return [usable[i][0] for i in order], [usable[i][1].sample for i in order], parts[order]


@dataclass(frozen=True)
class _MeasureJob(Job[GoodImage, list[UsablePage | str]]):
    """Measure each page of a sample, or say why it cannot be used."""

    framing: Framing
    #: Whether a file that cannot be read raises.
    strict: bool

    def __call__(self, item: GoodImage) -> list[UsablePage | str]:
        results: list[UsablePage | str] = []
        try:
            for photo in item.photos(self.framing):
                results.append(self._measure(photo))
        except (OSError, UnreadableError, BadMaskError, SettingError) as error:
            if self.strict:
                raise
            results.append(str(error).replace(str(item.image), item.name))
        except ValueError as error:
            if not item.is_file:  # the caller's array is not an image
                raise ValueError(f"{item.name}: {error}") from error
            with unexpected(item.name):
                raise
        return results

    def crashed(self, item: GoodImage) -> list[UsablePage | str]:
        return [CRASHED]

    def key(self, item: GoodImage) -> str | None:
        return item.identity and f"{self.framing!r} {item.identity}"

    def encode(self, result: list[UsablePage | str]) -> bytes | None:
        pages = [page for page in result if isinstance(page, UsablePage)]
        if len(pages) < len(result):
            return None
        samples, *others = zip(*pages, strict=True)
        features, facts, sides = zip(*samples, strict=True)
        return pack_arrays([features, list(map(json.dumps, facts)), sides, *others])

    def decode(self, data: bytes) -> list[UsablePage]:
        features, facts, sides, shares, *pictures = unpack_arrays(data)
        samples = map(Observation, features, map(json.loads, facts), sides.tolist())
        return list(map(UsablePage, samples, shares.tolist(), *pictures))

    def _measure(self, photo: Photo) -> UsablePage | str:
        try:
            measured = measure(photo, self.framing)
        except UnusableError as error:
            return str(error)
        if measured.flaws:
            return f"it has {with_article(measured.flaws[0].kind)}"
        return UsablePage.of(measured, photo)


def measure_samples(
    items: Sequence[GoodImage], framing: Framing, runner: Runner, strict: bool
) -> tuple[list[tuple[GoodImage, UsablePage]], list[tuple[GoodImage, str]]]:
    """Return the pages that can be used, and the others with the reason."""
    usable, unusable = [], []
    results = runner.map(_MeasureJob(framing, strict), items) if items else []
    for item, pages in zip(items, results, strict=True):
        for page, result in enumerate(pages):
            name = f"{item.name}, page {page}" if len(pages) > 1 else item.name
            image = item._replace(name=name, page=page)
            if isinstance(result, str):
                unusable.append((image, result))
            else:
                usable.append((image, result))
    return usable, unusable
