"""Learn a reference from photographs of good parts.

`learn_items` measures the samples, groups them into parts, sets bad ones aside, fits the model,
sets the threshold, and finds the smallest faults caught.

Each pass over the samples is a job of the batch engine, so it runs in parallel and can be resumed.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from texgauge.batch.engine import Runner
from texgauge.core.text import with_article
from texgauge.core.types import Array
from texgauge.descriptors.network import NetworkWeights
from texgauge.inspection import capture, conformal, sensitivity
from texgauge.inspection import parameters as params
from texgauge.inspection.cross_fit import FOLDS, CrossFit, Scanner, fit_models
from texgauge.inspection.detectors.overall import color_variants, is_colored
from texgauge.inspection.framing import Framing
from texgauge.inspection.known_defects import Defective, fit_with_defects, with_kinds
from texgauge.inspection.model import TESTS, detectors_for
from texgauge.inspection.observe import by_part, measure_samples
from texgauge.inspection.photos import Observation, scene_of
from texgauge.inspection.reference import Reference, Remark
from texgauge.inspection.samples import GoodImage, spread
from texgauge.inspection.set_aside import find_bad_samples
from texgauge.inspection.verdict import global_message


def learn_again(
    old: Reference, items: Sequence[GoodImage], defective: Sequence[GoodImage], runner: Runner
) -> Reference:
    """Learn from samples with an earlier reference's settings, and keep the good parts it knew."""
    new = learn_items(
        items,
        defective,
        old.framing,
        runner,
        false_reject=old.false_reject,
        strict=False,
        keep_all=False,
        weights=old.network_weights,
        pixel_size=old.pixel_size,
    )
    taught = old.model.lessons
    if not (len(taught.marks) or len(taught.surfaces)):
        return new
    channels = [[(c.detector.NAME, c.median.shape) for c in r.model.local] for r in (old, new)]
    if channels[0] != channels[1]:
        raise ValueError(
            "these samples give other detectors than the reference has, so the good parts that it "
            "was taught would be lost; give the samples that it was learned from"
        )
    lessons = replace(new.model.lessons, marks=taught.marks, surfaces=taught.surfaces)
    ranges = {
        name: [min(ends := (*own, *old.ranges.get(name, ()))), max(ends)]
        for name, own in new.ranges.items()
    }
    return replace(new, model=replace(new.model, lessons=lessons), ranges=ranges)


def learn_items(
    items: Sequence[GoodImage],
    defective: Sequence[GoodImage],
    framing: Framing,
    runner: Runner,
    *,
    false_reject: float,
    strict: bool,
    keep_all: bool,
    weights: NetworkWeights | None,
    pixel_size: float | None,
) -> Reference:
    """Do the work of `learn` on checked arguments. Unless `strict`, bad files are left out."""
    usable, unusable = measure_samples(items, framing, runner, strict)
    left_out = tuple(Remark(image.name, message) for image, message in unusable)
    images, samples, parts = by_part(usable)
    _require_enough(parts, false_reject, left_out)
    folds = parts % FOLDS
    features = np.array([sample.features for sample in samples])
    side, colored = float(np.median([sample.side for sample in samples])), is_colored(features)

    first_of_parts = [images[index] for index in np.unique(parts, return_index=True)[1]]
    previews = spread(first_of_parts, params.STRUCTURE_PREVIEWS)
    scenes = (scene_of(image.photo(framing), framing) for image in previews)
    scanner = Scanner(detectors_for(side, colored, weights, scenes), images, folds, framing, runner)
    bad = find_bad_samples(scans := scanner.scan(), features, parts)
    scans = scanner.without(scans, bad)
    aside = bad & (not keep_all)
    camera = _capture_changes(samples, folds)
    refused = np.array([bool(changes) for changes in camera])

    def held_out_of(fit: CrossFit) -> conformal.HeldOut:
        scored = conformal.HeldOut(fit.scores.max(axis=1), parts, refused, aside)
        return _with_unusable(scored, images, unusable)

    def threshold_of(fit: CrossFit) -> float:
        return held_out_of(fit).cutoff(false_reject).threshold

    fit_to = partial(fit_models, scans, features, folds, ~bad, color_variants(features))
    known, skipped = measure_samples(defective, framing, runner, strict)
    left_out += tuple(Remark(image.name, f"{why} (it is a known defect)") for image, why in skipped)
    known_images, known_samples, known_parts = by_part(known)
    if known:
        known_features = np.array([sample.features for sample in known_samples])
        peaks = scanner.peaks_of(known_images, scans)
        fit, known_scores = fit_with_defects(
            fit_to, threshold_of, Defective(known_features, known_parts, peaks)
        )
    else:
        fit, known_scores = fit_to(), np.empty(0)
    scores, held_out = fit.scores.max(axis=1), held_out_of(fit)
    threshold, rate, interval = held_out.cutoff(
        _rate_needed(held_out, false_reject, known_scores, known_parts)
    )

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
    passing = np.flatnonzero((scores <= threshold) & ~bad)
    to_mark = [
        sensitivity.HeldOutSample(images[i], fit.without[folds[i]], fit.statistics[i])
        for i in passing
    ]
    faults = sensitivity.global_faults(fit, threshold, features[passing], folds[passing])
    faults += sensitivity.local_faults(to_mark, threshold, framing, side, colored, runner)

    ranges = capture.ranges([sample.facts for sample in compress(samples, ~refused & ~aside)])
    odd = {i: explain(i) for i in np.argsort(-scores, kind="stable") if bad[i] or refused[i]}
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
        odd=tuple(odd.values()),
        set_aside=tuple(remark for index, remark in odd.items() if aside[index]),
        left_out=left_out,
        known_scores=tuple(known_scores.tolist()),
        model=with_kinds(fit.model, known_images, framing, runner),
        ranges=ranges,
        features=features,
        held_out=held_out,
    )


def _rate_needed(
    held_out: conformal.HeldOut, false_reject: float, known_scores: Array, known_parts: Array
) -> float:
    """Return the lowest rate, up to the one asked for, at which known defects clearly all fail.

    A new defect scores below m known ones with the chance 1 / (m + 1). So the threshold rises only
    if that chance is as small as the rate that was asked for.
    """
    if len(np.unique(known_parts)) >= conformal.parts_needed(false_reject) and len(known_parts):
        for rate in np.arange(1, held_out.parts.max() + 2) / (held_out.parts.max() + 2):
            threshold = held_out.cutoff(rate).threshold
            if rate >= false_reject or params.CLEAR_LOCAL_FAILURE * threshold < known_scores.min():
                return min(float(rate), false_reject)
    return false_reject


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
        message += "image, also flipped or turned, and photographs that share their fine detail; "
        message += "if those are different parts, say so with groups)"
    message += f"; add {needed - count:,} more"
    if count >= params.MIN_PARTS:
        rate = conformal.lowest_rate(count)
        message += f", or for a trial accept a rate of {rate:g} with --false-reject {rate:g}"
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
        np.append(held_out.set_aside, np.zeros(len(parts), bool)),
    )
