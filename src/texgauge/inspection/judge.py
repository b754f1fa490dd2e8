"""From a measured image to a verdict: the scores, the heat map, and which cause is to blame.

A local defect also moves the global statistics. So when both kinds of test fail, the global tests
are run again on the surface without its defects, and only those that still fail are reported.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texgauge.core.types import Array, Spacing
from texgauge.inspection import capture
from texgauge.inspection import parameters as params
from texgauge.inspection.defects import ListedDefect, combined_mask, list_defects
from texgauge.inspection.detectors import overall
from texgauge.inspection.detectors.overall import GLOBAL_TESTS, GlobalTest
from texgauge.inspection.marks import without_marks
from texgauge.inspection.model import Model, Test, statistics_of
from texgauge.inspection.photos import Measured
from texgauge.inspection.scene import upsample_bilinear, upsample_nearest
from texgauge.inspection.verdict import (
    Defect,
    Reason,
    Tolerances,
    Verdict,
    global_message,
    local_message,
    sharpness_message,
)

_Scores = dict[Test, float]
#: A sentence for each cause. The first cause is the reason of the verdict.
_Findings = dict[Reason, str]

#: Each cause can bring about the later ones, but not the earlier: focus changes the roughness and
#: the contrast, roughness and exposure change the contrast, and contrast changes nothing else.
_CAUSES: tuple[Reason, ...] = ("capture", "color", "roughness", "contrast")


class Judge(NamedTuple):
    """The settings of a check."""

    model: Model
    threshold: float
    tolerances: Tolerances
    #: The reference's pixel size. Without it, sizes in millimeters come from an image's own file.
    spacing: Spacing | None

    def verdict(
        self, measured: Measured, shape: tuple[int, ...], camera: list[str], harmless: list[str]
    ) -> Verdict:
        """Judge a surface in a frame of this `shape`.

        The changes of capture in `camera` fail it. The `harmless` ones are told, and take the blame
        only if the texture as a whole has failed.
        """
        model, threshold = self.model, self.threshold
        features, surface, scene = measured.sample.features, measured.surface, measured.scene
        scores = self._global_scores(features)
        if len(model.lessons.marks):
            detections, marks, taken = without_marks(scene, model, threshold, model.lessons.accepts)
            if marks and max(scores.values()) > threshold:  # They move the global statistics too.
                scores = self._excused_scores(scores, _without_pixels(measured, [taken], None)[0])
        else:
            detections = model.detect(scene)
        local = model.local_score(statistics_of(detections))
        heat = model.heat(detections, scene)
        scores["local"] = local
        failed = {test for test in GLOBAL_TESTS if scores[test] > threshold}

        listed: list[ListedDefect] = []
        if local > threshold:
            corner = surface.box[0].start, surface.box[1].start
            spacing = self.spacing or capture.spacing(measured.sample.facts)
            max_faint = params.MAX_FAINT_PLACES
            if scores["roughness"] > params.OTHER_TEXTURE_SCORE * threshold:
                max_faint = params.MAX_FAINT_PLACES_OTHER_TEXTURE
            max_misses = params.MAX_MISSES_IF_TOLERATED if self.tolerances.allow([0]) else 1
            listed, remaining = list_defects(
                scene, detections, heat, model, threshold, corner, spacing, max_faint, max_misses
            )
            if remaining <= threshold and self._tolerates(listed, shape):
                scores["local"] = remaining
                if failed:  # a defect that may pass must not fail another test
                    rest, _ = _without_pixels(measured, _masks_of(listed, scene.shape), None)
                    scores |= self._excused_scores(scores, rest)
                failed = {test for test in failed if scores[test] > threshold}
            elif failed:
                masks = _masks_of(listed, scene.shape)
                failed = self._still_failing(scores, *_without_pixels(measured, masks, heat))
                if failed - {"color"}:
                    # On another texture the detectors respond all over, so only clear defects stay.
                    clear = params.CLEAR_FAILURE * threshold
                    listed = [
                        d
                        for d in listed
                        if (d.distinct or (d is listed[0] and _spans(d.defect, scene.shape)))
                        and d.defect.score > clear
                    ]
        defects = tuple(entry.defect for entry in listed)

        findings = self._global_findings(features, scores, failed)
        if scores["local"] > threshold and (defects or not findings):
            message = local_message(defects)
            if self.tolerances.max_size and any(_leaves_frame(d, shape) for d in defects):
                message += "; a line runs out of the image, so it may be longer than the limit"
            findings = self._with_local(findings, message, scores["local"])
        score = max(scores.values())
        if camera:
            findings.pop("capture", None)
            findings = {"capture": "; ".join(camera), **findings}
            score = max(score, params.CAPTURE_SCORE * threshold)
        elif harmless and findings.keys() & {"capture", "contrast", "roughness"}:
            effects = "; also, ".join(findings.values())
            findings, harmless = {"capture": f"{'; '.join(harmless)}; also, {effects}"}, []

        mask = np.zeros(shape, bool)
        if listed:
            mask[surface.box] = combined_mask(listed, scene.shape)
        return Verdict(
            score=score,
            threshold=threshold,
            reason=next(iter(findings), None),
            message="; also, ".join([*findings.values(), *harmless]),
            heatmap=_frame_heatmap(heat, measured, shape, local),
            region=surface.region(shape),
            mask=mask,
            scores=scores,
            change=model.overall.change(features),
            defects=defects,
        )

    def _tolerates(self, listed: list[ListedDefect], shape: tuple[int, ...]) -> bool:
        """Return whether there are defects, and the tolerances let them pass."""
        defects = [entry.defect for entry in listed]
        lengths = [(d.length_mm or 0) if self.spacing else d.length for d in defects]
        if self.tolerances.max_size and any(_leaves_frame(d, shape) for d in defects):
            return False
        return bool(defects) and self.tolerances.allow(lengths)

    def _global_scores(self, features: Array) -> _Scores:
        """Return the scores of the global tests. A tolerance replaces the learned limit."""
        learned = self.model.global_scores(features).tolist()
        scores: _Scores = dict(zip(GLOBAL_TESTS, learned, strict=True))
        if self.tolerances.words():
            for test, share in self.tolerances.shares(self.model.overall.change(features)).items():
                scores[test] = share * self.threshold
        return scores

    def _excused_scores(self, whole: _Scores, rest: Array) -> _Scores:
        """Return the global scores of the `rest` of a surface, where they are below the `whole`.

        Any hole in a surface adds chance, so the learned limits are relaxed. Tolerances are not.
        """
        tolerated = self.tolerances.words()
        return {
            test: min(whole[test], score if test in tolerated else score / params.CLEAR_FAILURE)
            for test, score in self._global_scores(rest).items()
        }

    def _still_failing(self, whole: _Scores, rest: Array, share: float) -> set[GlobalTest]:
        """Return the tests that clearly fail on the `rest` too, after defects took a `share`."""
        scores, clear = self._global_scores(rest), params.CLEAR_FAILURE * self.threshold
        failing = {
            test
            for test in GLOBAL_TESTS
            if min(whole[test], scores[test]) > max(whole[test] / 4, clear)
        }
        # Taking any piece out of a mottled surface moves its mean color, by up to about this.
        chance_delta_e = 1.5 * overall.pixel_std(rest) * share / (1 - share)
        if self.model.overall.change(rest).delta_e < chance_delta_e:
            failing.discard("color")
        if whole["local"] < params.CLEAR_LOCAL_FAILURE * self.threshold < whole["color"]:
            failing.add("color")  # a faint mark is no excuse for a wrong color
        return failing

    def _global_findings(
        self, features: Array, scores: _Scores, failed: set[GlobalTest]
    ) -> _Findings:
        """Return the clear findings, or else all of them, with the likeliest cause first."""
        if not failed:
            return {}
        gaussian, limits = self.model.overall, self.tolerances.words()
        change = gaussian.change(features)
        findings: _Findings = {test: global_message(test, change) for test in failed}
        for test in failed & limits.keys():
            findings[test] += f", past the tolerance of {limits[test]}"
        clear_score = params.CLEAR_FAILURE * self.threshold
        clear: set[Reason] = {test for test in failed if scores[test] > clear_score}

        # A failed contrast or roughness may have its cause in the focus, or in a change of H.
        if texture := failed - {"color"}:
            cause: Reason | None = None
            if factor := gaussian.sharpness(features):
                cause = "capture"
                findings = {test: text for test, text in findings.items() if test not in texture}
                findings[cause] = sharpness_message(factor)
            elif abs(gaussian.hurst_z(features)) > params.CLEAR_HURST_Z:
                cause = "roughness"
                findings.setdefault(cause, global_message("roughness", change))
            if cause and clear & texture:
                clear.add(cause)
        causes = [cause for cause in _CAUSES if cause in findings]
        clear_causes = [cause for cause in causes if cause in clear]
        return {cause: findings[cause] for cause in clear_causes or causes}

    def _with_local(self, findings: _Findings, message: str, score: float) -> _Findings:
        """Add the local finding: after a wrong color, and before any change of texture.

        A defect that is not clear is reported only if there is nothing else.
        """
        if score <= params.CLEAR_LOCAL_FAILURE * self.threshold:
            return findings or {"local": message}
        color: _Findings = {"color": findings["color"]} if "color" in findings else {}
        return {**color, "local": message, **findings}


def _spans(defect: Defect, shape: tuple[int, ...]) -> bool:
    """Return whether a defect is a line over much of a surface, as a crease is."""
    is_line = defect.length**2 > params.LINE_ASPECT * defect.area
    return is_line and defect.length > params.LONG_LINE * min(shape)


def _leaves_frame(defect: Defect, shape: tuple[int, ...]) -> bool:
    """Return whether a defect is a line with an end outside the frame, and so of unknown length."""
    x, y, width, height = defect.box
    start, side, frame = (x, width, shape[1]) if width > height else (y, height, shape[0])
    is_line = defect.length**2 > params.FOLLOW_ASPECT * defect.area
    return is_line and (start == 0 or start + side == frame)


def _frame_heatmap(heat: Array, measured: Measured, shape: tuple[int, ...], peak: float) -> Array:
    """Return the heat of every pixel of the frame: 0 outside the region, and at most `peak`."""
    image, box = measured.surface
    heatmap = np.zeros(shape, np.float32)
    upsample_bilinear(heat, measured.scene.cell, heatmap[box])
    if image.inside is not None:
        heatmap[box] *= image.inside
    if highest := heatmap.max():
        heatmap *= peak / highest
    return heatmap


def _masks_of(listed: list[ListedDefect], shape: tuple[int, ...]) -> list[Array]:
    """Return the mask of all defects, and then that of the worst if it is distinct."""
    choices = [listed, listed[:1]] if len(listed) > 1 and listed[0].distinct else [listed]
    return [combined_mask(entries, shape) for entries in choices]


def _without_pixels(
    measured: Measured, masks: list[Array], heat: Array | None
) -> tuple[Array, float]:
    """Return the features of what the first of the `masks` leaves, and the share that it takes.

    With `heat`, the hot cells are taken out too. If that leaves too little then each mask is tried
    alone, and at last nothing is taken out.
    """
    scene = measured.scene
    rows, cols = (np.arange(0, side, scene.cell) for side in scene.shape)

    def cells_of(mask: Array) -> Array:
        return np.logical_or.reduceat(np.logical_or.reduceat(mask, cols, axis=1), rows)

    cells = cells_of(masks[0])
    choices = [ndimage.maximum_filter(cells, 3)]
    if heat is not None:
        choices.insert(0, ndimage.binary_dilation(cells | (heat > heat.max() / 3), iterations=2))
    choices += [ndimage.maximum_filter(cells_of(mask), 3) for mask in masks[1:]]
    for removed in choices:
        if removed.mean() <= params.MAX_LOCAL_SHARE:
            kept = upsample_nearest(~removed, scene.cell, scene.shape)
            features = overall.describe(overall.sums_within(scene.image, measured.sums, kept))
            if features is not None:
                return features, float(removed.mean())
    return measured.sample.features, 0.0
