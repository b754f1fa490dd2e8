"""Learn a reference from photographs of good parts.

`learn_items` measures the samples, groups them into parts, fits the model, sets the threshold, and
finds the smallest faults caught.
Each pass over the samples is a job of the batch engine, so it runs in parallel and can be resumed.
"""

import json
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from texgauge.batch.engine import CRASHED, Job, Runner, pack_arrays, unpack_arrays
from texgauge.core.errors import BadMaskError, SettingError, UnreadableError, unexpected
from texgauge.core.text import with_article
from texgauge.core.types import Array
from texgauge.descriptors.network import NetworkWeights
from texgauge.inspection import capture, conformal, sensitivity
from texgauge.inspection import parameters as params
from texgauge.inspection.cross_fit import FOLDS, cross_fit
from texgauge.inspection.detectors.overall import is_colored
from texgauge.inspection.framing import Framing, UnusableError
from texgauge.inspection.model import TESTS, detectors_for
from texgauge.inspection.photos import Observation, Photo, measure, scene_of
from texgauge.inspection.reference import Reference, Remark
from texgauge.inspection.samples import GoodImage, content_keys, number_parts, thumbnail
from texgauge.inspection.verdict import global_message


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
            detections = unseen.detect(scene_of(images[index].photo(framing), framing))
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
