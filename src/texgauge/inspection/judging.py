"""From a measured image to a verdict: the scores, the heat map, and which cause is to blame."""

import numpy as np
from scipy import ndimage

from texgauge.core.types import Array
from texgauge.descriptors.pyramid import Crop
from texgauge.inspection import overall
from texgauge.inspection.local import enlarged, lab_planes
from texgauge.inspection.model import TESTS, Model
from texgauge.inspection.photos import Measured
from texgauge.inspection.verdict import (
    Spot,
    Tolerances,
    Verdict,
    global_words,
    sharpness_words,
    spot_words,
)

_CAPTURE = 2.0  # the least score, in thresholds, when the camera changed
_CLEAR_ERRORS = 3.0
#: Chance seldom fails a good sample by this many thresholds. Global scores are squares.
_CLEAR = dict.fromkeys(overall.TESTS, 2.0) | {"local": 2.0**0.5}


def judge(
    measured: Measured,
    shape: tuple[int, ...],
    model: Model,
    threshold: float,
    tolerances: Tolerances,
    camera: list[str],
) -> Verdict:
    """`shape` is the frame's, and `camera` says what is known to have changed in the capture."""
    (features, peaks, *_), (image, box), levels = measured
    change = model.overall.change(features)
    scores = dict(zip(TESTS, model.scores(features[None], peaks[None])[0].tolist(), strict=True))
    scores |= {test: share * threshold for test, share in tolerances.shares(change).items()}

    side = levels[0].side
    heat = model.local.heat(levels)
    heatmap, region = np.zeros(shape, np.float32), np.zeros(shape, bool)
    region[box] = True if image.inside is None else image.inside
    heatmap[box] = _smoothly_enlarged(heat, side, image.pixels.shape)
    if image.inside is not None:
        heatmap[box] *= image.inside
    y, x = divmod(int(heatmap.argmax()), shape[1])
    if heatmap[y, x]:
        heatmap *= scores["local"] / heatmap[y, x]

    failed = [test for test in TESTS if scores[test] > threshold]
    clear = {test for test in failed if scores[test] > _CLEAR[test] * threshold}
    words = {test: global_words(test, change) for test in failed if test != "local"}
    for test, limit in tolerances.words().items():
        if test in words:
            words[test] += f", past the tolerance of {limit}"
    spot = None
    if "local" in failed:
        labels, _ = ndimage.label(heat >= heat.max() / 2)
        hot = labels == labels.flat[heat.argmax()]
        spot = Spot(model.local.leading(peaks), x, y, *_extent(measured, hot))
        words["local"] = spot_words(spot)
        strong = [test for test in failed[:-1] if test in clear]
        if len(failed) > 1 and _explains(measured, heat, model, strong or failed[:-1]):
            words = {"local": words["local"]}
    words = _by_cause(words, clear, features, model)
    if camera:
        words = {"capture": "; ".join(camera)} | {t: w for t, w in words.items() if t != "capture"}
    score = max(*scores.values(), _CAPTURE * threshold * bool(camera))
    message = "; also, ".join(words.values())
    return Verdict(
        score, threshold, next(iter(words), None), message, heatmap, region, scores, change, spot
    )


def _by_cause(
    words: dict[str, str], clear: set[str], features: Array, model: Model
) -> dict[str, str]:
    """The findings, with the likeliest cause among the `clear` ones first.

    Causes act one way: focus changes the roughness and the contrast, roughness and exposure change
    the contrast, and a change of contrast changes nothing else.
    """
    if whole := words.keys() & {"contrast", "roughness"}:
        if factor := model.overall.sharpness(features):
            words = {test: text for test, text in words.items() if test not in whole}
            words["capture"] = sharpness_words(factor)
            clear = clear | {"capture"} if clear & whole else clear
        elif abs(model.overall.slope_errors(features)) > _CLEAR_ERRORS:
            words = {"roughness": global_words("roughness", model.overall.change(features))} | words
            clear = clear | {"roughness"} if clear & whole else clear
    causes = [c for c in ("capture", "color", "roughness", "contrast", "local") if c in words]
    return {cause: words[cause] for cause in sorted(causes, key=lambda cause: cause not in clear)}


def _explains(measured: Measured, heat: Array, model: Model, failed: list[str]) -> bool:
    """Whether most of each global change goes away with the hot places."""
    image = Crop(measured.surface.image, (slice(None), slice(None)))
    hot = ndimage.binary_dilation(heat > heat.max() / 3, iterations=2)
    if hot.mean() > 0.75:
        return False
    rest = enlarged(~hot, measured.levels[0].side, image.pixels.shape)
    image.inside = rest if image.inside is None else rest & image.inside
    if (features := overall.describe(image)) is None:
        return False
    before, after = model.global_scores(np.array([measured.sample.features, features]))
    return all(after[k] < before[k] / 4 for k in map(TESTS.index, failed))


def _extent(measured: Measured, hot: Array) -> tuple[int, float]:
    """The size of what stands out in the hot cells, and its largest ΔE from what is around them."""
    side = measured.levels[0].side
    ((rows, cols),) = ndimage.find_objects(hot.astype(np.uint8))
    near = [slice(max(at.start - 2, 0), at.stop + 2) for at in (rows, cols)]
    down, across = (slice(at.start * side, at.stop * side) for at in near)
    lab = lab_planes(Crop(measured.surface.image, (down, across)))
    known = ~np.isnan(lab[0])
    within = enlarged(hot[*near], side, known.shape) & known
    around = known & ~within if (known & ~within).any() else known
    usual = lab[:, around].sum(axis=1, keepdims=True) / max(around.sum(), 1)
    away = np.linalg.norm(lab[:, within] - usual, axis=0)
    if not len(away):
        return side, 0.0
    return int(np.ptp(np.argwhere(within)[away >= away.max() / 2], axis=0).max()) + 1, float(
        away.max()
    )


def _smoothly_enlarged(cells: Array, side: int, shape: tuple[int, ...]) -> Array:
    """Interpolate between the centers of the cells."""
    for axis in (1, 0):
        at = np.clip((np.arange(shape[axis]) + 0.5) / side - 0.5, 0, cells.shape[axis] - 1)
        below = at.astype(int)
        steps = np.diff(cells, axis=axis, append=np.float32(0))
        grown = np.take(steps, below, axis=axis)
        grown *= np.expand_dims((at - below).astype(np.float32), 1 - axis)
        grown += np.take(cells, below, axis=axis)
        cells = grown
    return cells
