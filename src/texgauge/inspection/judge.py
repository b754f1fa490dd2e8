"""From a measured image to a verdict: the scores, the heat map, and which cause is to blame."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texgauge.core.types import Array, Spacing
from texgauge.inspection import capture
from texgauge.inspection.cells import enlarged, interpolate
from texgauge.inspection.defects import FoundDefect, list_defects, mask_of_all
from texgauge.inspection.detectors import overall, tiles
from texgauge.inspection.model import Model
from texgauge.inspection.photos import Measured
from texgauge.inspection.verdict import (
    Tolerances,
    Verdict,
    global_words,
    local_words,
    sharpness_words,
)

_CAPTURE = 2.0  # the least score, in thresholds, when the camera changed
_CLEAR_ERRORS = 3.0
#: Chance seldom fails a good sample by this many thresholds. Global scores are squares.
_CLEAR, _CLEAR_LOCAL = 2.0, 2.0**0.5
_STRANGE = 10.0  # thresholds of roughness; defects seldom change the grain that much
_LOCAL = 0.75  # what covers more of a surface is not local


def judge(
    measured: Measured,
    shape: tuple[int, ...],
    model: Model,
    threshold: float,
    tolerances: Tolerances,
    camera: list[str],
    spacing: Spacing | None,
) -> Verdict:
    """`shape` is the frame's, and `camera` says what is known to have changed in the capture.

    `spacing` is the reference's; without it, sizes in millimeters come from the image's own file.
    """
    (features, facts, _), (image, box), scene, _ = measured
    responses, tests = model.respond(scene), _GlobalTests(model, threshold, tolerances)
    local, heat = model.local_score(responses), model.heat(responses, scene)
    scores = tests.scores(features) | {"local": local}
    listed: list[FoundDefect] = []
    lasting = {test for test in overall.TESTS if scores[test] > threshold}
    if local > threshold:
        corner, sized = (box[0].start, box[1].start), spacing or capture.spacing(facts)
        strange = scores["roughness"] > _STRANGE * threshold
        listed, rest = list_defects(scene, responses, model, threshold, corner, sized, strange)
        lengths = [each.defect.length_mm or 0 if spacing else each.defect.length for each in listed]
        if listed and rest <= threshold and tolerances.allow(lengths):
            scores["local"] = rest
            if lasting:  # a defect that may pass must not fail another test
                scores |= tests.excused(scores, _without(measured, listed, None)[0])
            lasting = {test for test in lasting if scores[test] > threshold}
        elif lasting:
            lasting = tests.lasting(scores, *_without(measured, listed, heat))
            if lasting - {"color"}:  # on another texture the detectors cannot be taken on trust
                listed = [x for x in listed if x.distinct and x.defect.score > _CLEAR * threshold]
    defects = tuple(each.defect for each in listed)

    words = tests.words(features, scores, lasting)
    if scores["local"] > threshold and (defects or not words):
        words = _with_local(words, local_words(defects), scores, threshold)
    if camera:
        words = {"capture": "; ".join(camera)} | {t: w for t, w in words.items() if t != "capture"}
    heatmap, mask = np.zeros(shape, np.float32), np.zeros(shape, bool)
    if listed:
        mask[box] = mask_of_all(listed, scene.shape)
    interpolate(heat, scene.cell, heatmap[box])
    if image.inside is not None:
        heatmap[box] *= image.inside
    if peak := heatmap.max():
        heatmap *= local / peak
    return Verdict(
        score=max(*scores.values(), _CAPTURE * threshold * bool(camera)),
        threshold=threshold,
        reason=next(iter(words), None),
        message="; also, ".join(words.values()),
        heatmap=heatmap,
        region=measured.surface.region(shape),
        mask=mask,
        scores=scores,
        change=model.overall.change(features),
        defects=defects,
    )


class _GlobalTests(NamedTuple):
    model: Model
    threshold: float
    tolerances: Tolerances

    def scores(self, features: Array) -> dict[str, float]:
        scores = dict(zip(overall.TESTS, self.model.global_scores(features).tolist(), strict=True))
        if self.tolerances.words():
            shares = self.tolerances.shares(self.model.overall.change(features))
            scores |= {test: share * self.threshold for test, share in shares.items()}
        return scores

    def excused(self, before: dict[str, float], rest: Array) -> dict[str, float]:
        """The scores of the `rest`, where lower. Any hole adds chance, so learned limits relax."""
        after, exact = self.scores(rest), self.tolerances.words()
        return {t: min(before[t], after[t] / (1 if t in exact else _CLEAR)) for t in after}

    def lasting(self, before: dict[str, float], rest: Array, share: float) -> set[str]:
        """The tests that clearly fail on the `rest` too, once defects took `share` of a surface."""
        after, clear = self.scores(rest), _CLEAR * self.threshold
        lasting = {t for t in overall.TESTS if min(before[t], after[t]) > max(before[t] / 4, clear)}
        # Taking any piece out of a mottled surface moves its mean color, by up to about this.
        drift = 1.5 * overall.deviation(rest) * share / (1 - share)
        if self.model.overall.change(rest).delta_e < drift:
            lasting.discard("color")
        if before["local"] < _CLEAR_LOCAL * self.threshold < before["color"]:
            lasting.add("color")  # a faint mark is no excuse for a wrong color
        return lasting

    def words(self, features: Array, scores: dict[str, float], failed: set[str]) -> dict[str, str]:
        """The clear findings, or else all of them, with the likeliest cause first.

        Causes act one way: focus changes the roughness and the contrast, roughness and exposure
        change the contrast, and a change of contrast changes nothing else.
        """
        if not failed:
            return {}
        whole, limits = self.model.overall, self.tolerances.words()
        change = whole.change(features)
        words = {test: global_words(test, change) for test in failed}
        for test in failed & limits.keys():
            words[test] += f", past the tolerance of {limits[test]}"
        clear = {test for test in failed if scores[test] > _CLEAR * self.threshold}
        if texture := failed - {"color"}:
            if factor := whole.sharpness(features):
                words = {test: text for test, text in words.items() if test not in texture}
                words["capture"] = sharpness_words(factor)
                clear |= {"capture"} if clear & texture else set()
            elif abs(whole.slope_errors(features)) > _CLEAR_ERRORS:
                words = {"roughness": global_words("roughness", change)} | words
                clear |= {"roughness"} if clear & texture else set()
        causes = [c for c in ("capture", "color", "roughness", "contrast") if c in words]
        return {cause: words[cause] for cause in [c for c in causes if c in clear] or causes}


def _with_local(
    words: dict[str, str], local: str, scores: dict[str, float], threshold: float
) -> dict[str, str]:
    """A clear defect comes before any change of texture, and after a wrong color."""
    if scores["local"] <= _CLEAR_LOCAL * threshold:
        return words or {"local": local}
    first = {test: text for test, text in words.items() if test == "color"}
    return first | {"local": local} | words


def _without(
    measured: Measured, listed: list[FoundDefect], heat: Array | None
) -> tuple[Array, float]:
    """The features of what the defects leave, and the share of the surface that they take.

    With `heat`, what is hot around them goes too. If too little is left, nothing goes.
    """
    scene = measured.scene
    rows, cols = (np.arange(0, side, scene.cell) for side in scene.shape)
    mask = mask_of_all(listed, scene.shape)
    own = np.logical_or.reduceat(np.logical_or.reduceat(mask, cols, axis=1), rows)
    choices = [ndimage.maximum_filter(own, 3)]
    if heat is not None:
        choices[:0] = [ndimage.binary_dilation(own | (heat > heat.max() / 3), iterations=2)]
    for hot in (each for each in choices if each.mean() <= _LOCAL):
        kept = enlarged(~hot, scene.cell, scene.shape)
        features = overall.describe(tiles.sums_within(scene.image, measured.sums, kept))
        if features is not None:
            return features, float(hot.mean())
    return measured.sample.features, 0.0
