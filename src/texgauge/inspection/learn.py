"""Learn a reference from photographs of good parts.

`choose_framing` chooses the framing from a few samples. `learn_items` then measures all of them,
groups them into parts, fits the model, sets the threshold, and finds the smallest faults caught.
Each pass over the samples is a job of the batch engine, so it runs in parallel and can be resumed.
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
from texgauge.core.color import ColorImage
from texgauge.core.errors import BadMaskError, UnreadableError, unexpected
from texgauge.core.text import with_article
from texgauge.core.types import Array
from texgauge.core.validation import one_of
from texgauge.descriptors.network import NetworkWeights
from texgauge.inspection import capture, conformal, sensitivity
from texgauge.inspection import parameters as params
from texgauge.inspection.cross_fit import FOLDS, cross_fit
from texgauge.inspection.detectors.overall import is_colored
from texgauge.inspection.framing import Framing, PackedMask, Rectangle, UnusableError
from texgauge.inspection.model import TESTS, detectors_for
from texgauge.inspection.part_finder import Foreground, Outline, find_foreground
from texgauge.inspection.photos import Observation, Photo, measure, read_mask, scene_of
from texgauge.inspection.reference import Reference, Remark
from texgauge.inspection.samples import GoodImage, content_keys, number_parts, spread, thumbnail
from texgauge.inspection.verdict import global_message
from texgauge.inspection.web import shared_edges, sides_with_backdrop

Result = TypeVar("Result")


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
    """Do the work of `learn` on checked arguments. Unless `strict`, bad files are left out."""
    usable, unusable = _split_pages(items, runner.map(_MeasureJob(framing, strict), items))
    left_out = tuple(Remark(image.name, message) for image, message in unusable)
    keys = content_keys(np.array([page.sample.features for _, page in usable]))
    thumbnails = np.array([page.thumbnail for _, page in usable])
    parts = number_parts([image.group for image, _ in usable], keys, thumbnails)
    _require_enough(parts, false_reject, left_out)

    # In this order, the result does not depend on how the samples were listed.
    order = sorted(range(len(usable)), key=lambda index: (parts[index], keys[index]))
    images = [usable[index][0] for index in order]
    samples = [usable[index][1].sample for index in order]
    parts = parts[order]
    folds = parts % FOLDS
    features = np.array([sample.features for sample in samples])
    side, colored = float(np.median([sample.side for sample in samples])), is_colored(features)
    detectors = detectors_for(side, colored, weights)
    fit, outliers = cross_fit(detectors, images, features, folds, framing, runner)

    scores, camera = fit.scores.max(axis=1), _capture_changes(samples, folds)
    refused = np.array([bool(changes) for changes in camera])
    held_out = _with_unusable(conformal.HeldOut(scores, parts, refused), images, unusable)
    threshold, rate, interval = held_out.cutoff(false_reject)

    def explain(index: int) -> Remark:
        """Say why a sample is unlike the rest."""
        test, unseen = TESTS[int(fit.scores[index].argmax())], fit.without[folds[index]]
        if camera[index]:
            message = "; ".join(camera[index])
        elif test == "local":
            detections = unseen.detect(scene_of(images[index].photo(), framing))
            message = with_article(unseen.label(detections))
        else:
            message = global_message(test, fit.model.overall.change(features[index]))
        return Remark(images[index].name, message)

    # Faults are simulated only on samples that pass, since the others would catch any fault.
    passing = np.flatnonzero((scores <= threshold) & ~outliers)
    to_mark = [
        sensitivity.HeldOutSample(images[i], fit.without[folds[i]], fit.statistics[i])
        for i in passing
    ]
    faults = sensitivity.global_faults(fit, threshold, features[passing], folds[passing])
    faults += sensitivity.local_faults(to_mark, threshold, framing, side, colored, runner)

    ranges = capture.ranges([sample.facts for sample in compress(samples, ~refused)])
    worst_first = np.argsort(-scores, kind="stable")
    return Reference(
        false_reject=false_reject,
        expected_rate=rate,
        interval=interval,
        threshold=threshold,
        images=len(samples),
        parts=int(parts.max()) + 1,
        framing=framing,
        inspected=float(np.median([page.share for _, page in usable])),
        spacing=(pixel_size, pixel_size) if pixel_size else capture.shared_spacing(ranges),
        sensitivity=tuple(faults),
        odd=tuple(explain(i) for i in worst_first if outliers[i] or refused[i]),
        left_out=left_out,
        model=fit.model,
        ranges=ranges,
        features=features,
        held_out=held_out,
    )


class _UsablePage(NamedTuple):
    sample: Observation
    #: The share of the frame that is inspected.
    share: float
    thumbnail: Array


@dataclass(frozen=True)
class _MeasureJob(Job[GoodImage, list[_UsablePage | str]]):
    """Measure each page of a sample, or say why it cannot be used."""

    framing: Framing
    #: Whether a file that cannot be read raises.
    strict: bool

    def __call__(self, item: GoodImage) -> list[_UsablePage | str]:
        results: list[_UsablePage | str] = []
        try:
            for photo in item.photos():
                results.append(self._measure(photo))
        except (OSError, UnreadableError, BadMaskError) as error:
            if self.strict:
                raise
            results.append(str(error).replace(str(item.image), item.name))
        except ValueError as error:
            if not item.is_file:  # the caller's array is not an image
                raise ValueError(f"{item.name}: {error}") from error
            with unexpected(item.name):
                raise
        return results

    def crashed(self, item: GoodImage) -> list[_UsablePage | str]:
        return [CRASHED]

    def key(self, item: GoodImage) -> str | None:
        return item.identity and f"{self.framing!r} {item.identity}"

    def encode(self, result: list[_UsablePage | str]) -> bytes | None:
        pages = [page for page in result if isinstance(page, _UsablePage)]
        if len(pages) < len(result):
            return None
        samples, shares, thumbnails = zip(*pages, strict=True)
        features, facts, sides = zip(*samples, strict=True)
        return pack_arrays([features, list(map(json.dumps, facts)), sides, shares, thumbnails])

    def decode(self, data: bytes) -> list[_UsablePage]:
        features, facts, sides, shares, thumbnails = unpack_arrays(data)
        samples = map(Observation, features, map(json.loads, facts), sides.tolist())
        return list(map(_UsablePage, samples, shares.tolist(), thumbnails))

    def _measure(self, photo: Photo) -> _UsablePage | str:
        try:
            measured = measure(photo, self.framing)
        except UnusableError as error:
            return str(error)
        share = measured.sample.side**2 / math.prod(np.shape(photo.pixels)[:2])
        return _UsablePage(measured.sample, share, thumbnail(measured.scene.pyramid[0][0]))


def _split_pages(
    items: Sequence[GoodImage], results: Sequence[list[_UsablePage | str]]
) -> tuple[list[tuple[GoodImage, _UsablePage]], list[tuple[GoodImage, str]]]:
    """Return the pages that can be used, and the others with the reason."""
    usable, unusable = [], []
    for item, pages in zip(items, results, strict=True):
        for page, result in enumerate(pages):
            name = f"{item.name}, page {page}" if len(pages) > 1 else item.name
            image = item._replace(name=name, page=page)
            if isinstance(result, str):
                unusable.append((image, result))
            else:
                usable.append((image, result))
    return usable, unusable


def _require_enough(parts: Array, false_reject: float, left_out: Sequence[Remark]) -> None:
    """Raise if there are too few parts for the rate, and say how many more are needed."""
    count = len(np.unique(parts))
    needed = max(conformal.parts_needed(false_reject), params.MIN_PARTS)
    if count >= needed:
        return
    message = f"false_reject={false_reject:g} needs at least {needed:,} images of different parts"
    message += f", and there are {count:,}"
    if len(parts) > count:
        message += f" (among {len(parts):,} images; a group counts once, and so do copies of an "
        message += "image, also flipped or turned)"
    message += f"; add {needed - count:,} more"
    if count >= params.MIN_PARTS:
        message += f", or accept a rate of {conformal.lowest_rate(count):g}"
    if left_out:
        name, reason = left_out[0]
        message += f". {len(left_out)} could not be used, such as {name}: {reason}"
    raise ValueError(message)


def _capture_changes(samples: Sequence[Observation], folds: Array) -> list[list[str]]:
    """Return what would fail each sample as ``capture``, against the samples of the other folds."""
    known = {
        fold: capture.ranges([s.facts for s in compress(samples, folds != fold)])
        for fold in np.unique(folds)
    }
    return [capture.changes(s.facts, known[fold]) for s, fold in zip(samples, folds, strict=True)]


def _with_unusable(
    held_out: conformal.HeldOut,
    images: Sequence[GoodImage],
    unusable: Sequence[tuple[GoodImage, str]],
) -> conformal.HeldOut:
    """Add the samples that could not be used. They would have failed, so they use up the rate."""
    groups = (image.group for image in images)
    part_of_group: dict[Hashable, int] = dict(zip(groups, held_out.parts, strict=True))
    parts, next_part = [], int(held_out.parts.max()) + 1
    for image, _ in unusable:
        if image.group is None or image.group not in part_of_group:
            part_of_group[image.group] = next_part
            next_part += 1
        parts.append(part_of_group[image.group])
    return conformal.HeldOut(
        np.append(held_out.scores, np.zeros(len(parts))),
        np.append(held_out.parts, np.array(parts, int)),
        np.append(held_out.refused, np.ones(len(parts), bool)),
    )


def choose_framing(
    items: Sequence[GoodImage],
    runner: Runner,
    mask: Any,
    crop: Sequence[int] | None,
    part: str,
    gray_card: Sequence[int] | None,
) -> Framing:
    """Choose the framing, from the options of `learn` and from what a few samples show."""
    one_of(part, "part", ("auto", "find", "web", "frame"))
    has_masks = any(item.mask is not None or item.mask_problem for item in items)
    if part in ("find", "web") and (has_masks or mask is not None):
        raise ValueError(
            f"a mask says where the part is, and part={part!r} looks for it; choose one"
        )
    previews = spread(items, params.FRAMING_PREVIEWS)
    framing = Framing(
        crop=Rectangle.of(crop, "crop"), gray_card=Rectangle.of(gray_card, "gray_card")
    )
    if all(item.bit_depth() < 16 for item in previews):
        framing = replace(framing, bits=max(runner.map(_BitDepthJob(), items), default=0) or 16)

    def read(item: GoodImage) -> ColorImage:
        return ColorImage(framing.stretch_bits(item.preview().pixels))

    def on_previews(function: Callable[[ColorImage], Result]) -> list[Result]:
        """Apply a function to each preview. Faults are reported later, with all the samples."""
        results = []
        for item in previews:
            with suppress(OSError, ValueError):
                results.append(function(read(item)))
        return results

    if framing.gray_card and items:
        # If no card could be measured, trying again on the first sample raises and says why.
        cards = on_previews(framing.measure_card) or [framing.measure_card(read(items[0]))]
        framing = replace(framing, card_color=tuple(np.median(cards, axis=0).tolist()))
    if has_masks:
        return replace(framing, part="masks")
    if mask is not None:
        return replace(framing, part="mask", mask=PackedMask.of(read_mask(mask)))
    if part == "frame":
        return framing

    foregrounds = []
    if part != "web":
        foregrounds = on_previews(lambda image: find_foreground(framing.search_area(image).image))
    # What runs right across the frame is a web, or the backdrop beside one.
    spanning = sum(shape is None or shape.spans_the_frame for shape in foregrounds)
    if part != "find" and spanning >= len(foregrounds) / 2:
        sides = on_previews(lambda image: sides_with_backdrop(framing.search_area(image).image))
        if edges := shared_edges(sides):
            return replace(framing, part="web", edges=edges)
    if part == "web":
        raise ValueError("no plain backdrop was found beside a web; use a crop or a mask")
    return _with_part_finder(framing, foregrounds, required=part == "find")


def _with_part_finder(
    framing: Framing, foregrounds: list[Foreground | None], required: bool
) -> Framing:
    """Make the framing look for a part, if that is `required` or if most previews show one."""
    visible = [shape for shape in foregrounds if shape]
    parts = [shape for shape in visible if not shape.is_highlight]
    if required and len(parts) < len(visible) / 2:
        raise ValueError(
            "only a highlight stands out from the background, and not the whole part; use a mask, "
            "a crop, or part='frame' (--part frame)"
        )
    if not required and len(parts) < max(params.FRAMING_AGREEMENT * len(foregrounds), 1):
        return framing
    convex = sum(not part.notches.any() for part in parts) >= params.FRAMING_AGREEMENT * len(parts)
    outline = Outline.shared_by([part.mask for part in parts])
    return replace(framing, part="find", convex=convex, outline=outline)


class _BitDepthJob(Job[GoodImage, int]):
    def __call__(self, item: GoodImage) -> int:
        return item.bit_depth()

    def crashed(self, item: GoodImage) -> int:
        return 0
