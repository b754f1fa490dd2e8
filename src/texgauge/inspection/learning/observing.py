"""The first pass: which samples can be used, and what the global tests need of each."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from texgauge.batch.engine import CRASHED
from texgauge.core.errors import BadMaskError, UnreadableError, unexpected
from texgauge.core.types import Array
from texgauge.inspection.framing.surface import Framing, UnusableError
from texgauge.inspection.learning.parts import thumbnail
from texgauge.inspection.learning.samples import GoodImage, Step
from texgauge.inspection.photos import Observation, Photo, measure
from texgauge.io.source import is_path, pages_of


class Observed(NamedTuple):
    """A page that can be used."""

    sample: Observation
    #: The share of the frame that is inspected.
    share: float
    thumbnail: Array


@dataclass(frozen=True)
class Observing(Step[GoodImage, list[Observed | str]]):
    """For each page what it shows, or why it cannot be used. If `strict`, a bad file raises."""

    framing: Framing
    strict: bool

    def __call__(self, item: GoodImage) -> list[Observed | str]:
        results: list[Observed | str] = []
        try:
            if item.mask_problem:
                raise BadMaskError(item.mask_problem)
            for page in pages_of(item.image):
                results.append(self._observed(Photo.of_page(page, item.mask)))
        except (OSError, UnreadableError, BadMaskError) as error:
            if self.strict:
                raise
            results.append(str(error).replace(str(item.image), item.name))
        except ValueError as error:
            if not is_path(item.image):  # the caller's array is not an image
                raise ValueError(f"{item.name}: {error}") from error
            with unexpected(item.name):
                raise
        return results

    def crashed(self, item: GoodImage) -> list[Observed | str]:
        return [CRASHED]

    def identity(self, item: GoodImage) -> str | None:
        return item.identity and f"{self.framing!r} {item.identity}"

    def packed(self, result: list[Observed | str]) -> Sequence[Array] | None:
        rows = [(*page.sample, *page[1:]) for page in result if isinstance(page, Observed)]
        if len(rows) < len(result):
            return None
        features, facts, *others = zip(*rows, strict=True)
        return [np.array(part) for part in (features, [*map(json.dumps, facts)], *others)]

    def unpacked(self, arrays: list[Array]) -> list[Observed]:
        features, facts, sides, shares, thumbnails = arrays
        samples = map(Observation, features, map(json.loads, facts), sides.tolist())
        return list(map(Observed, samples, shares.tolist(), thumbnails))

    def _observed(self, photo: Photo) -> Observed | str:
        try:
            measured = measure(photo, self.framing)
        except UnusableError as error:
            return str(error)
        share = measured.sample.side**2 / math.prod(np.shape(photo.pixels)[:2])
        return Observed(measured.sample, share, thumbnail(measured.scene.pyramid[0][0]))
