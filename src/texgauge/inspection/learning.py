"""Learn a reference from photographs of good parts."""

import hashlib
import os
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from texgauge.core.checks import as_real, one_of
from texgauge.core.color import ColorImage
from texgauge.core.threads import limited
from texgauge.core.types import Array, PathName
from texgauge.inspection import capture, conformal, model, sensitivity
from texgauge.inspection.framing.surface import Framing, PackedMask, Rectangle, UnusableError
from texgauge.inspection.photos import BadMaskError, Observation, Photo, Source, measure, pages_of
from texgauge.inspection.reference import Reference, Remark
from texgauge.inspection.verdict import global_words
from texgauge.io.finding import find_images
from texgauge.io.images import UnreadableError, open_image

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


def learn(
    images: Source | Iterable[Source],
    *,
    false_reject: float = 0.05,
    mask: Source | Sequence[Source] | None = None,
    groups: Iterable[Hashable] | None = None,
    crop: Sequence[int] | None = None,
    part: str = "auto",
    gray_card: Sequence[int] | None = None,
    threads: int | None = None,
) -> Reference:
    """Learn what good surfaces look like, from gray or sRGB arrays, files, or a folder.

    The reference rejects about the share `false_reject` of good parts, which takes at least
    ``1 / false_reject − 1`` of them. `groups` has a label for each image; those with one label show
    the same part.

    `mask` is one array or file for all images, which is stored, or a list with one for each.
    `crop` and `gray_card` are ``(x, y, width, height)`` in pixels. Without a mask, `part` is
    ``"find"`` to look for the part on a plain background, ``"frame"`` to take every pixel, or
    ``"auto"`` to find it if the samples show one. A blank or saturated sample is left out with a
    warning; an unreadable file raises `OSError` or `ValueError`.

    >>> from texgauge import fbm
    >>> good = [0.5 + fbm(64, 0.5, rng=seed) / 100 for seed in range(40)]
    >>> reference = learn(good)
    >>> reference.check(good[0] + 0.02).reason
    'color'
    """
    sources = _listed(images)
    each = _one_for_each(mask)
    masks: list[Any] = [None] * len(sources) if each is None else list(each)
    labels: list[Any] = [None] * len(sources) if groups is None else list(groups)
    for name, given in (("mask", masks), ("groups", labels)):
        if len(given) != len(sources):
            raise ValueError(
                f"{name} has {len(given)} entries for {len(sources)} images; give one for each"
            )
    items = [
        GoodImage(
            os.path.basename(image) if _is_path(image) else f"image {number}", image, own, label
        )
        for number, (image, own, label) in enumerate(zip(sources, masks, labels, strict=True))
    ]
    with limited(threads):
        framing = framing_for(items, None if each else mask, crop, part, gray_card)
        reference = learn_items(items, framing, false_reject, strict=True)
    for name, message in reference.left_out:
        warnings.warn(f"{name} was left out: {message}", stacklevel=2)
    return reference


def framing_for(
    items: Sequence[GoodImage], mask: Any, crop: Any, part: str, gray_card: Any
) -> Framing:
    """The framing that the options of `learn` ask for; a few samples settle the rest."""
    one_of(part, "part", ("auto", "find", "frame"))
    own_masks = any(item.mask is not None for item in items)
    if part == "find" and (own_masks or mask is not None):
        raise ValueError("a mask says where the part is, and part='find' looks for it; choose one")
    framing = Framing(
        crop=Rectangle.of(crop, "crop"), gray_card=Rectangle.of(gray_card, "gray_card")
    )
    previewed = _spread(items, _PREVIEWED)

    def from_each(look: Callable[[Photo], Any]) -> list[Any]:
        """Faults are passed over here, and reported when all samples are measured."""
        found = []
        for item in previewed:
            with suppress(OSError, ValueError):
                found.append(look(next(pages_of(item.image, None))))
        return found

    def card(photo: Photo) -> Array:
        return framing.card(ColorImage(photo.pixels))

    if framing.gray_card and items:
        cards = from_each(card) or [card(next(pages_of(items[0].image, None)))]  # which says why
        framing = replace(framing, card_color=tuple(np.median(cards, axis=0).tolist()))
    if own_masks:
        return replace(framing, part="masks")
    if mask is not None:
        if _is_path(mask):
            with open_image(mask) as file:
                mask = Photo.of(file.read().pixels, mask).mask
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
    mapper: Mapper = lambda task, items, crashed: list(map(task, items)),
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
            for photo in pages_of(item.image, item.mask):
                try:
                    results.append(measure(photo, self.framing).sample)
                except UnusableError as error:
                    results.append(str(error))
        except _FILE_FAULTS as error:
            if self.strict:
                raise
            results.append(str(error).replace(str(item.image), item.name))
        except ValueError as error:
            raise ValueError(f"{item.name}: {error}") from error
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


def _listed(images: Any) -> list[Source]:
    if _is_path(images):
        return [entry.path for entry in find_images(images).entries]
    if isinstance(images, np.ndarray) and (images.ndim < 3 or images.shape[2:] == (3,)):
        raise ValueError(f"an array of shape {images.shape} is one image; pass a list of images")
    return list(images)


def _one_for_each(mask: Any) -> Sequence[Source] | None:
    """`mask` if it is a list or a stack of masks, and not one mask."""
    several = isinstance(mask, list | tuple | np.ndarray) and len(mask)
    return list(mask) if several and (_is_path(mask[0]) or np.ndim(mask[0]) == 2) else None


def _is_path(value: Any) -> TypeGuard[PathName]:
    return isinstance(value, str | os.PathLike)


def _spread(items: Sequence[Any], count: int) -> list[Any]:
    """At most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[step * len(items) // count] for step in range(count)]
