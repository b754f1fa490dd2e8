"""Learn a reference from photographs of good parts."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from texgauge.core.checks import as_real, one_of
from texgauge.core.color import ColorImage
from texgauge.core.errors import BadMaskError, UnreadableError, unexpected
from texgauge.core.types import Array
from texgauge.inspection import capture, conformal, model, sensitivity
from texgauge.inspection.framing.surface import Framing, PackedMask, Rectangle, UnusableError
from texgauge.inspection.photos import Observation, Photo, measure
from texgauge.inspection.reference import Reference, Remark
from texgauge.inspection.verdict import global_words
from texgauge.io.source import Page, Source, is_path, pages_of

#: Applies a task to items and returns the results in their order. Where an item kills its worker,
#: the third argument gives its result.
Mapper = Callable[[Callable[[Any], Any], Sequence[Any], Callable[[Any], Any] | None], list[Any]]

_FEWEST = 8  # parts, to estimate a spread
_PREVIEWED = 9  # images that decide the framing
_FILE_FAULTS = (OSError, UnreadableError, BadMaskError)


class GoodImage(NamedTuple):
    """One array or file to learn from."""

    name: str
    image: Source
    mask: Source | None = None
    #: Images with the same label show one part.
    group: Hashable | None = None
    #: Why it has no mask, although the others have theirs.
    mask_problem: str | None = None


def framing_for(
    items: Sequence[GoodImage], mask: Any, crop: Any, part: str, gray_card: Any
) -> Framing:
    """The framing that the options of `learn` ask for; a few samples settle the rest."""
    one_of(part, "part", ("auto", "find", "frame"))
    own_masks = any(item.mask is not None or item.mask_problem for item in items)
    if part == "find" and (own_masks or mask is not None):
        raise ValueError("a mask says where the part is, and part='find' looks for it; choose one")
    framing = Framing(
        crop=Rectangle.of(crop, "crop"), gray_card=Rectangle.of(gray_card, "gray_card")
    )
    previewed = _spread(items, _PREVIEWED)

    def first_photo(item: GoodImage) -> Photo:
        return Photo.of_page(Page.of(item.image, 0), None)

    def from_each(look: Callable[[Photo], Any]) -> list[Any]:
        """Faults are passed over here, and reported when all samples are measured."""
        found = []
        for item in previewed:
            with suppress(OSError, ValueError):
                found.append(look(first_photo(item)))
        return found

    def card(photo: Photo) -> Array:
        return framing.card(ColorImage(photo.pixels))

    if framing.gray_card and items:
        cards = from_each(card) or [card(first_photo(items[0]))]  # which says why
        framing = replace(framing, card_color=tuple(np.median(cards, axis=0).tolist()))
    if own_masks:
        return replace(framing, part="masks")
    if mask is not None:
        if is_path(mask):
            mask = Page.of(mask).inside(mask)
        return replace(framing, part="mask", mask=PackedMask.of(mask))
    finding = replace(framing, part="find")
    if part == "frame":
        return framing
    convex = replace(finding, convex=True)
    areas = from_each(lambda photo: [way.surface(photo.pixels).area for way in (finding, convex)])
    if part == "auto" and len(areas) < max(0.75 * len(from_each(lambda photo: None)), 1):
        return framing
    return convex if sum(own == hull for own, hull in areas) >= 0.75 * len(areas) else finding


def learn_items(
    items: Sequence[GoodImage],
    framing: Framing,
    false_reject: float,
    mapper: Mapper,
    *,
    strict: bool = False,
) -> Reference:
    """`learn`, through `mapper`. Unreadable files are left out, unless it is `strict`."""
    false_reject = as_real(false_reject, "false_reject", 0, 1, strict=True)
    kept: list[tuple[GoodImage, int, Observation]] = []
    left_out = []
    results = mapper(_Measuring(framing, strict), items, _crashed)
    for item, pages in zip(items, results, strict=True):
        for page, result in enumerate(pages):
            named = item._replace(name=f"{item.name}, page {page}") if len(pages) > 1 else item
            if isinstance(result, str):
                left_out.append(Remark(named.name, result))
            else:
                kept.append((named, page, result))
    parts = _parts([item.group for item, _, _ in kept], [sample for _, _, sample in kept])
    _require_enough(parts, false_reject, left_out)

    samples = [sample for _, _, sample in kept]
    features, peaks = np.array([s.features for s in samples]), np.array([s.peaks for s in samples])
    folds = parts % model.FOLDS
    fitted, held_out, odd = model.fit(features, peaks, folds)
    scores = held_out.max(axis=1)
    camera = _camera_changes(samples, folds)
    refused = np.array([bool(changes) for changes in camera])
    threshold, rate, interval = conformal.calibrate(scores, parts, refused, false_reject)

    def remark(index: int) -> Remark:
        test = model.TESTS[held_out[index].argmax()]
        if test == "local":
            finding = f"an unusual {fitted.local.leading(peaks[index])}"
        else:
            finding = global_words(test, fitted.overall.change(features[index]))
        return Remark(kept[index][0].name, "; ".join(camera[index]) or finding)

    # A sample that fails as it is would count as a catch of any fault.
    sound = np.flatnonzero((scores <= threshold) & ~odd)
    sound = sound[np.argsort(parts[sound], kind="stable")]
    hosts = _spread([kept[i][:2] for i in sound], sensitivity.SPOTTED)
    side = np.median([sample.side for sample in samples])
    spotting = sensitivity.Spotting(fitted, threshold, framing, sensitivity.marks_for(side))
    tries = [(number, item.image, item.mask, page) for number, (item, page) in enumerate(hosts)]
    faults = sensitivity.global_faults(fitted, threshold, features[sound])
    return Reference(
        false_reject=false_reject,
        expected_rate=rate,
        interval=interval,
        threshold=threshold,
        images=len(samples),
        parts=int(parts.max()) + 1,
        framing=framing,
        sensitivity=(*faults, *spotting.faults(mapper(spotting, tries, None))),
        odd=tuple(remark(i) for i in np.argsort(-scores, kind="stable") if odd[i] or refused[i]),
        left_out=tuple(left_out),
        model=fitted,
        ranges=capture.ranges([sample.facts for sample in compress(samples, ~refused)]),
        features=features,
    )


@dataclass(frozen=True)
class _Measuring:
    framing: Framing
    strict: bool

    def __call__(self, item: GoodImage) -> list[Observation | str]:
        """For each page its sample, or why there is none."""
        results: list[Observation | str] = []
        try:
            if item.mask_problem:
                raise BadMaskError(item.mask_problem)
            for page in pages_of(item.image):
                try:
                    results.append(measure(Photo.of_page(page, item.mask), self.framing).sample)
                except UnusableError as error:
                    results.append(str(error))
        except _FILE_FAULTS as error:
            if self.strict:
                raise
            results.append(str(error).replace(str(item.image), item.name))
        except ValueError as error:
            if not is_path(item.image):  # the caller's array is not an image
                raise ValueError(f"{item.name}: {error}") from error
            with unexpected(item.name):
                raise
        return results


def _crashed(item: GoodImage) -> list[str]:
    return ["the worker crashed on this file, or ran out of memory"]


def _parts(labels: Sequence[Hashable | None], samples: Sequence[Observation]) -> Array:
    """Number the parts, in an order that depends on what they show and not on how they were listed.

    Copies of one image are one part, declared or not.
    """
    digests = [hashlib.sha256(sample.features.round(6).tobytes()).digest() for sample in samples]
    lowest: dict[Hashable, bytes] = {}
    for digest, label in sorted(zip(digests, labels, strict=True), key=lambda pair: pair[0]):
        lowest.setdefault(label, digest)
    keys = [d if label is None else lowest[label] for d, label in zip(digests, labels, strict=True)]
    numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
    return np.array([numbers[key] for key in keys], int)


def _require_enough(parts: Array, false_reject: float, left_out: Sequence[Remark]) -> None:
    count, needed = len(np.unique(parts)), max(conformal.parts_needed(false_reject), _FEWEST)
    if count >= needed:
        return
    message = f"false_reject={false_reject:g} needs at least {needed:,} images of different parts"
    message += f", and there are {count:,}"
    if len(parts) > count:
        message += f" (among {len(parts):,} images; a group, or copies of an image, count once)"
    message += f"; add {needed - count:,} more"
    if count >= _FEWEST:
        message += f", or accept a rate of {np.ceil(1000 / (count + 1)) / 1000:g}"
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


def _spread(items: Sequence[Any], count: int) -> list[Any]:
    """At most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[step * len(items) // count] for step in range(count)]
