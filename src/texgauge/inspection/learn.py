"""The first pass: which samples can be used, and what the global tests need of each.

Choose the framing: what the options of `learn` ask for, and what a few samples show.

Learn a reference from photographs of good parts.
"""

import json
import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from texgauge.batch.engine import CRASHED, Job, Runner, pack_arrays, unpack_arrays
from texgauge.core.color import ColorImage, Crop
from texgauge.core.errors import BadMaskError, UnreadableError, unexpected
from texgauge.core.text import with_article
from texgauge.core.types import Array
from texgauge.core.validation import as_array, one_of
from texgauge.descriptors.network import NetworkWeights
from texgauge.inspection import capture, conformal, model, sensitivity
from texgauge.inspection.cross_fit import teach
from texgauge.inspection.detectors import overall
from texgauge.inspection.detectors.registry import detectors_for
from texgauge.inspection.framing import Framing, PackedMask, Rectangle, UnusableError, is_16_bit
from texgauge.inspection.part_finder import Outline, Sighting, sight
from texgauge.inspection.photos import Observation, Photo, measure
from texgauge.inspection.reference import Reference, Remark
from texgauge.inspection.samples import (
    GoodImage,
    digests,
    number_parts,
    spread,
    thumbnail,
)
from texgauge.inspection.verdict import global_words
from texgauge.inspection.web import SIDES, sides_with_backdrop
from texgauge.io.loader import Page, is_path, pages_of


class Observed(NamedTuple):
    """A page that can be used."""

    sample: Observation
    #: The share of the frame that is inspected.
    share: float
    thumbnail: Array


@dataclass(frozen=True)
class Observing(Job[GoodImage, list[Observed | str]]):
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

    def key(self, item: GoodImage) -> str | None:
        return item.identity and f"{self.framing!r} {item.identity}"

    def encode(self, result: list[Observed | str]) -> bytes | None:
        rows = [(*page.sample, *page[1:]) for page in result if isinstance(page, Observed)]
        if len(rows) < len(result):
            return None
        features, facts, *others = zip(*rows, strict=True)
        return pack_arrays([features, [*map(json.dumps, facts)], *others])

    def decode(self, data: bytes) -> list[Observed]:
        features, facts, sides, shares, thumbnails = unpack_arrays(data)
        samples = map(Observation, features, map(json.loads, facts), sides.tolist())
        return list(map(Observed, samples, shares.tolist(), thumbnails))

    def _observed(self, photo: Photo) -> Observed | str:
        try:
            measured = measure(photo, self.framing)
        except UnusableError as error:
            return str(error)
        share = measured.sample.side**2 / math.prod(np.shape(photo.pixels)[:2])
        return Observed(measured.sample, share, thumbnail(measured.scene.pyramid[0][0]))


Seen = TypeVar("Seen")

_PREVIEWED = 9  # images that decide the framing
_MOST = 0.75  # of them must agree
_DEPTHS = (8, 10, 12, 14, 16)


def framing_for(
    items: Sequence[GoodImage], runner: Runner, mask: Any, crop: Any, part: str, gray_card: Any
) -> Framing:
    one_of(part, "part", ("auto", "find", "web", "frame"))
    own_masks = any(item.mask is not None or item.mask_problem for item in items)
    if part in ("find", "web") and (own_masks or mask is not None):
        raise ValueError(
            f"a mask says where the part is, and part={part!r} looks for it; choose one"
        )
    previewed = spread(items, _PREVIEWED)
    deep = any(_Depth()(item) == 16 for item in previewed)
    framing = Framing(
        crop=Rectangle.of(crop, "crop"),
        gray_card=Rectangle.of(gray_card, "gray_card"),
        bits=16 if deep else max(runner.map(_Depth(), items), default=0) or 16,
    )

    def first_page(item: GoodImage) -> ColorImage:
        return ColorImage(framing.exposed(Photo.of_page(Page.of(item.image, 0), None).pixels))

    def from_each(look: Callable[[ColorImage], Seen]) -> list[Seen]:
        """Faults are passed over here, and reported when all samples are measured."""
        found = []
        for item in previewed:
            with suppress(OSError, ValueError):
                found.append(look(first_page(item)))
        return found

    def searched(image: ColorImage) -> ColorImage:
        if framing.gray_card:
            image.inside = framing.without_card(image)
        return Crop(image, framing.crop.box(image, "the crop")) if framing.crop else image

    if framing.gray_card and items:
        cards = from_each(framing.card) or [framing.card(first_page(items[0]))]  # which says why
        framing = replace(framing, card_color=tuple(np.median(cards, axis=0).tolist()))
    if own_masks:
        return replace(framing, part="masks")
    if mask is not None:
        if is_path(mask):
            mask = Page.of(mask).inside(mask)
        return replace(framing, part="mask", mask=PackedMask.of(mask))
    if part == "frame":
        return framing
    sightings = [] if part == "web" else from_each(lambda image: sight(searched(image)))
    # What the finder sees running right across the frame is a web, or the backdrop beside one.
    across = sum(each is None or each.spans_the_frame for each in sightings) >= len(sightings) / 2
    if part != "find" and across:
        sides = from_each(lambda image: sides_with_backdrop(searched(image)))
        if edges := _edges(sides):
            return replace(framing, part="web", edges=edges)
    if part == "web":
        raise ValueError("no plain backdrop was found beside a web; use a crop or a mask")
    return _finding(framing, sightings, part == "find") or framing


def _finding(framing: Framing, sightings: list[Sighting | None], asked: bool) -> Framing | None:
    seen = [each for each in sightings if each]
    parts = [each for each in seen if not each.is_highlight]
    if asked and len(parts) < len(seen) / 2:
        raise ValueError(
            "only a highlight stands out from the background, and not the whole part; use a mask, "
            "a crop, or part='frame' (--part frame)"
        )
    if not asked and len(parts) < max(_MOST * len(sightings), 1):
        return None
    convex = sum(not each.notches.any() for each in parts) >= _MOST * len(parts)
    outline = Outline.shared_by([each.part for each in parts])
    return replace(framing, part="find", convex=convex, outline=outline)


def _edges(seen: list[set[str]]) -> tuple[str, ...]:
    """A web has them on one axis; on both, it is a part that fills most of the frame."""
    shares = {side: np.mean([side in each for each in seen] or 0) for side in SIDES}
    for own, others in ((SIDES[:2], SIDES[2:]), (SIDES[2:], SIDES[:2])):
        edges = tuple(side for side in own if shares[side] >= _MOST)
        if edges and max(shares[side] for side in others) < 1 - _MOST:
            return edges
    return ()


class _Depth(Job[GoodImage, int]):
    """How many bits an image fills; 16 if its pixels are of another type, and 0 if unreadable.

    Cameras save 10 to 14 bits in 16-bit files without saying so, which looks nearly black.
    """

    def __call__(self, item: GoodImage) -> int:
        largest = 0
        try:
            for page in pages_of(item.image):
                if page.picture.white or not is_16_bit(pixels := as_array(page.picture.image)):
                    return 16
                largest = max(largest, int(np.ma.filled(pixels, 0).max(initial=0)))
        except (OSError, ValueError):
            return 0
        return next(bits for bits in _DEPTHS if largest < 2**bits)

    def crashed(self, item: GoodImage) -> int:
        return 0


_FEWEST = 8  # parts, to estimate a spread


def learn_items(
    items: Sequence[GoodImage],
    framing: Framing,
    runner: Runner,
    *,
    false_reject: float,
    strict: bool,
    weights: NetworkWeights | None,
    pixel_size: float | None,
) -> Reference:
    """`learn`, once its arguments are checked. Unreadable files are left out, unless `strict`."""
    kept, unused = _pages(items, runner.map(Observing(framing, strict), items))
    left_out = tuple(Remark(image.name, message) for image, message in unused)
    keys = digests(np.array([page.sample.features for _, page in kept]))
    thumbnails = np.array([page.thumbnail for _, page in kept])
    parts = number_parts([image.group for image, _ in kept], keys, thumbnails)
    _require_enough(parts, false_reject, left_out)

    order = sorted(range(len(kept)), key=lambda index: (parts[index], keys[index]))
    images, samples = [kept[i][0] for i in order], [kept[i][1].sample for i in order]
    parts, features = parts[order], np.array([sample.features for sample in samples])
    folds, colored = parts % model.FOLDS, overall.is_colored(features)
    side = float(np.median([sample.side for sample in samples]))
    fit, odd = teach(
        detectors_for(side, colored, weights), images, features, folds, framing, runner
    )

    scores, camera = fit.scores.max(axis=1), _camera_changes(samples, folds)
    refused = np.array([bool(changes) for changes in camera])
    held_out = _with_unused(conformal.HeldOut(scores, parts, refused), images, unused)
    threshold, rate, interval = conformal.cutoff(*held_out, false_reject)

    def remark(index: int) -> Remark:
        test, unseen = model.TESTS[fit.scores[index].argmax()], fit.without[folds[index]]
        if test == "local":
            responses = unseen.respond(measure(images[index].photo(), framing).scene)
            finding = with_article(unseen.finding(responses))
        else:
            finding = global_words(test, fit.model.overall.change(features[index]))
        return Remark(images[index].name, "; ".join(camera[index]) or finding)

    # A sample that fails as it is would count as a catch of any fault.
    sound = np.flatnonzero((scores <= threshold) & ~odd)
    hosts = [sensitivity.Host(images[i], fit.without[folds[i]], fit.excesses[i]) for i in sound]
    ranges = capture.ranges([sample.facts for sample in compress(samples, ~refused)])
    return Reference(
        false_reject=false_reject,
        expected_rate=rate,
        interval=interval,
        threshold=threshold,
        images=len(samples),
        parts=int(parts.max()) + 1,
        framing=framing,
        inspected=float(np.median([page.share for _, page in kept])),
        spacing=(pixel_size, pixel_size) if pixel_size else capture.shared_spacing(ranges),
        sensitivity=(
            *sensitivity.global_faults(fit, threshold, features[sound], folds[sound]),
            *sensitivity.local_faults(hosts, threshold, framing, side, colored, runner),
        ),
        odd=tuple(remark(i) for i in np.argsort(-scores, kind="stable") if odd[i] or refused[i]),
        left_out=left_out,
        model=fit.model,
        ranges=ranges,
        features=features,
        held_out=held_out,
    )


def _pages(
    items: Sequence[GoodImage], results: Sequence[list[Observed | str]]
) -> tuple[list[tuple[GoodImage, Observed]], list[tuple[GoodImage, str]]]:
    """Those that can be used, and the others with the reason."""
    kept, unused = [], []
    for item, pages in zip(items, results, strict=True):
        for page, result in enumerate(pages):
            name = f"{item.name}, page {page}" if len(pages) > 1 else item.name
            image = item._replace(name=name, page=page)
            if isinstance(result, str):
                unused.append((image, result))
            else:
                kept.append((image, result))
    return kept, unused


def _with_unused(
    used: conformal.HeldOut, images: Sequence[GoodImage], unused: Sequence[tuple[GoodImage, str]]
) -> conformal.HeldOut:
    """A good part that could not be used would have failed, so it counts against the rate."""
    known: dict[Hashable, int] = {i.group: p for i, p in zip(images, used.parts, strict=True)}
    parts, count = [], int(used.parts.max()) + 1
    for image, _ in unused:
        if image.group is None or image.group not in known:
            known[image.group], count = count, count + 1
        parts.append(known[image.group])
    return conformal.HeldOut(
        np.append(used.scores, np.zeros(len(parts))),
        np.append(used.parts, np.array(parts, int)),
        np.append(used.refused, np.ones(len(parts), bool)),
    )


def _require_enough(parts: Array, false_reject: float, left_out: Sequence[Remark]) -> None:
    count, needed = len(np.unique(parts)), max(conformal.parts_needed(false_reject), _FEWEST)
    if count >= needed:
        return
    message = f"false_reject={false_reject:g} needs at least {needed:,} images of different parts"
    message += f", and there are {count:,}"
    if len(parts) > count:
        message += f" (among {len(parts):,} images; a group counts once, and so do copies of an "
        message += "image, also flipped or turned)"
    message += f"; add {needed - count:,} more"
    if count >= _FEWEST:
        message += f", or accept a rate of {conformal.lowest_rate(count):g}"
    if left_out:
        message += ". {} could not be used, such as {}: {}".format(len(left_out), *left_out[0])
    raise ValueError(message)


def _camera_changes(samples: Sequence[Observation], folds: Array) -> list[list[str]]:
    """What would fail each sample as ``capture``, against the samples of the other folds."""
    known = {
        fold: capture.ranges([s.facts for s in compress(samples, folds != fold)])
        for fold in np.unique(folds)
    }
    return [capture.changes(s.facts, known[fold]) for s, fold in zip(samples, folds, strict=True)]
