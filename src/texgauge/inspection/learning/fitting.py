"""Learn a reference from photographs of good parts."""

from collections.abc import Hashable, Sequence
from itertools import compress

import numpy as np

from texgauge.core.text import with_article
from texgauge.core.types import Array
from texgauge.inspection import capture, conformal, model
from texgauge.inspection.detectors import overall
from texgauge.inspection.detectors.dinov2 import NetworkWeights
from texgauge.inspection.detectors.registry import detectors_for
from texgauge.inspection.framing.surface import Framing
from texgauge.inspection.learning import sensitivity
from texgauge.inspection.learning.observing import Observed, Observing
from texgauge.inspection.learning.parts import digests, number_parts
from texgauge.inspection.learning.samples import GoodImage, Passes
from texgauge.inspection.learning.teaching import teach
from texgauge.inspection.photos import Observation, measure
from texgauge.inspection.reference import Reference, Remark
from texgauge.inspection.words import global_words

_FEWEST = 8  # parts, to estimate a spread


def learn_items(
    items: Sequence[GoodImage],
    framing: Framing,
    passes: Passes,
    *,
    false_reject: float,
    strict: bool,
    weights: NetworkWeights | None,
    pixel_size: float | None,
) -> Reference:
    """`learn`, once its arguments are checked. Unreadable files are left out, unless `strict`."""
    kept, unused = _pages(items, passes.map(Observing(framing, strict), items))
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
        detectors_for(side, colored, weights), images, features, folds, framing, passes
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
            *sensitivity.local_faults(hosts, threshold, framing, side, colored, passes),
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
